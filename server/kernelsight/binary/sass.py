"""Parses the output of `nvdisasm -c -gi`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache

from kernelsight.binary.opcodes import category
from kernelsight.model.machine import Instruction, Listing
from kernelsight.model.text import Place

Locator = Callable[[str, int], Place | None]
"""From the compiler's file name and line (from 1) to the user's; None for code that is not the user's."""

_SECTION = re.compile(r'^\s*\.section\s+\.text\.([^,\s]+),"', re.MULTILINE)
_LINE = re.compile(
    r"""^[ \t]*(?:
        /\*(?P<address>[0-9a-f]{4,})\*/[ \t{]+(?P<text>(?:@!?\w+[ ]+)?(?P<opcode>[A-Z][\w.]*).*)
      | //\#\#[ ]File[ ]"(?P<file>.*?)",[ ]line[ ](?P<line>\d+)
      | \.type\s+(?P<function>\S+),@function
      | (?P<label>\.L\w+):
    )""",
    re.MULTILINE | re.VERBOSE,
)
_REFERENCE = re.compile(r"`\(([^)]+)\)")
_HELPER = re.compile(r"\$(?:__internal_\d+_|[^$]*)\$")


@lru_cache(maxsize=4)
def _sections(disassembly: str) -> dict[str, str]:
    parts = _SECTION.split(disassembly)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def is_library_helper(function: str) -> bool:
    """Whether ptxas supplied the function, as it does for division."""
    return function.startswith("__cuda_")


def read_listing(disassembly: str, symbol: str, locate: Locator) -> Listing:
    sections, locate = _sections(disassembly), cache(locate)
    instructions: list[Instruction] = []
    reached = [symbol]
    for name in reached:
        text = sections.get(name, "")
        instructions += _read_section(text, symbol, locate)
        reached += (f for f in dict.fromkeys(_REFERENCE.findall(text)) if f in sections and f not in reached)
    return Listing(tuple(instructions))


def _read_section(text: str, symbol: str, locate: Locator) -> list[Instruction]:
    found: list[Instruction] = []
    addresses: dict[str, int] = {}
    labels: list[str] = []
    chain: list[Place | None] = []
    places: tuple[Place, ...] = ()
    function = ""
    for line in _LINE.finditer(text):
        if line["file"] is not None:
            chain.append(locate(line["file"], int(line["line"])))
        elif line["label"]:
            labels.append(line["label"])
        elif line["function"]:
            # A helper has no line of its own, and must not inherit the kernel's last.
            function, places = "" if line["function"] == symbol else _HELPER.sub("", line["function"]), ()
        else:
            address, opcode = int(line["address"], 16), line["opcode"]
            addresses.update(dict.fromkeys(labels, address))
            if chain:
                places = tuple(place for place in chain if place)
            labels, chain = [], []
            if opcode == "NOP":
                continue
            code, _, note = line["text"].partition("(*")
            code = " ".join(code.rstrip(" ;}").split())
            reference = _REFERENCE.search(code) if opcode.startswith("CAL") else None
            kind = category(opcode, opcode.startswith("HFMA2") and "-RZ, RZ," in code)
            callee = _HELPER.sub("", reference[1]) if reference else ""
            found.append(
                Instruction(address, opcode, code, kind, places, function, callee, None, "SpillRefill" in note)
            )
    for index, instruction in enumerate(found):
        if instruction.mnemonic == "BRA" and (reference := _REFERENCE.search(instruction.text)):
            found[index] = instruction._replace(jump=addresses.get(reference[1]))
    return found
