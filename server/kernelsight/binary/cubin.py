"""Resources and instruction counts, from a cubin's own sections and the ptxas log. No disassembly is needed."""

from __future__ import annotations

import hashlib
import io
import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from kernelsight.binary.ptx.text import users_of_dynamic_shared
from kernelsight.model.jobs import ToolError
from kernelsight.model.machine import Binary, Resources

_ENTRY = 0x10  # STO_CUDA_ENTRY, in a symbol's st_other
_REGCOUNT, _MAX_THREADS, _MIN_STACK_SIZE = 0x2F, 0x05, 0x12  # EIATTR_*, as `nvdisasm` prints them
_SYMBOL = struct.Struct("<IBBHQQ")


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The records of an .nv.info section that carry a payload."""
    offset = 0
    while offset + 4 <= len(data):
        form, attribute, size = struct.unpack_from("<BBH", data, offset)
        offset += 4
        if form == 4:
            yield attribute, data[offset : offset + size]
            offset += size


def count_instructions(code: bytes, major: int) -> int:
    """The instructions of a .text section, less NOPs."""
    if major >= 7:
        return sum(low & 0xFFF != 0x918 for low, _ in struct.iter_unpack("<QQ", code))
    # Before Volta, every fourth word schedules the three after it.
    return sum(word >> 52 != 0x50B for index, (word,) in enumerate(struct.iter_unpack("<Q", code)) if index % 4)


def _logged(log: str) -> dict[str, str]:
    """What ptxas said of each kernel, up to its line of registers."""
    parts = re.split(r"Function properties for '?([^\s':]+)'?:?\n", log)
    ends = (re.search(r"[Uu]sed \d+ registers.*", said) for said in parts[2::2])
    return {symbol: end.string[: end.end()] for symbol, end in zip(parts[1::2], ends, strict=True) if end}


def _amount(text: str, unit: str) -> int:
    found = re.search(rf"(\d+) {unit}", text)
    return int(found[1]) if found else 0


def _referred(sections: dict[str, Any], names: list[str], function: str) -> list[str]:
    """The symbols that the loader puts into a function's instructions."""
    return [
        names[entry[2]]
        for prefix, layout in ((".rela", "<QIIq"), (".rel", "<QII"))
        if (section := sections.get(f"{prefix}.text.{function}"))
        for entry in struct.iter_unpack(layout, section.data())
    ]


def _called(sections: dict[str, Any], names: list[str], symbol: str) -> list[str]:
    """A kernel and the functions that it reaches in sections of their own, as in relocatable code."""
    found = [symbol]
    for name in found:
        callees = dict.fromkeys(_referred(sections, names, name))
        found += (callee for callee in callees if f".text.{callee}" in sections and callee not in found)
    return found


@lru_cache(maxsize=16)
def read_kernels(cubin: bytes, log: str, major: int, ptx: str = "") -> dict[str, Binary]:
    """Every kernel of a cubin, by symbol. Raises ToolError."""
    try:
        return _read_kernels(cubin, log, major, ptx)
    except (ELFError, LookupError, ValueError, OverflowError, MemoryError, struct.error) as error:
        raise ToolError(f"the compiler's output is no cubin ({error})") from None


def _read_kernels(cubin: bytes, log: str, major: int, ptx: str) -> dict[str, Binary]:
    sections = {section.name: section for section in ELFFile(io.BytesIO(cubin)).iter_sections()}
    symbols = list(_SYMBOL.iter_unpack(sections[".symtab"].data()))
    strings = sections[".strtab"].data()
    names = [strings[entry[0] : strings.index(0, entry[0])].decode(errors="replace") for entry in symbols]

    def data(name: str) -> bytes:
        return bytes(sections[name].data()) if name in sections else b""

    facts = {
        (attribute, names[struct.unpack_from("<I", payload)[0]]): struct.unpack_from("<i", payload, 4)[0]
        for attribute, payload in _attributes(data(".nv.info"))
        if attribute in (_REGCOUNT, _MIN_STACK_SIZE)
    }
    logged, kernels, numbers = _logged(log), {}, {name: at for at, name in enumerate(names)}
    dynamic = users_of_dynamic_shared(ptx)
    for symbol, (_, _, other, *_) in zip(names, symbols, strict=True):
        if other & 0xF0 != _ENTRY or f".text.{symbol}" not in sections:
            continue
        said = logged.get(symbol, "")
        bounds = dict(_attributes(data(f".nv.info.{symbol}"))).get(_MAX_THREADS)
        x, y, z = struct.unpack("<III", bounds) if bounds else (0, 0, 0)
        resources = Resources(
            registers=facts.get((_REGCOUNT, symbol), _amount(said, "registers")),
            spill_stores=_amount(said, "bytes spill stores"),
            spill_loads=_amount(said, "bytes spill loads"),
            stack=max(facts.get((_MIN_STACK_SIZE, symbol), 0), _amount(said, "bytes stack frame")),
            shared=_amount(said, "bytes smem"),  # the section's size would count what the system reserves
            constant=sections[".nv.constant3"].data_size if ".nv.constant3" in sections else 0,
            barriers=_amount(said, "barriers"),
            max_threads=x * y * z or None,
        )
        code = {name: data(f".text.{name}") for name in _called(sections, names, symbol)}
        count = sum(count_instructions(each, major) for each in code.values())
        referred = ascii([_referred(sections, names, name) for name in code]).encode()
        digest = hashlib.sha256(b"".join(code.values()) + referred).hexdigest()
        functions = tuple(numbers[name] for name in code)
        kernels[symbol] = Binary(
            symbol, resources, count, cubin, ptx, digest, functions, dynamic_shared=symbol in dynamic
        )
    return kernels
