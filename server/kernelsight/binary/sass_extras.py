"""What a reader of SASS wants beyond the listing: where labels are, and how many registers are live."""

from __future__ import annotations

import re

from kernelsight.binary.sass import read_listing

_LABEL_OR_ADDRESS = re.compile(r"^[ \t]*(?:(\.L\w+):|/\*([0-9a-f]{4,})\*/)", re.MULTILINE)
_ANNOTATION = re.compile(r"\(\*.*?\*\)")  # it stands before the columns, and the listing drops all after it
_FIRST_COLUMN = re.compile(r"// \|\s*(\d*)\s*\|")


def label_addresses(disassembly: str) -> dict[str, int]:
    found: dict[str, int] = {}
    waiting: list[str] = []
    for label, address in _LABEL_OR_ADDRESS.findall(disassembly):
        if label:
            waiting.append(label)
        else:
            found |= dict.fromkeys(waiting, int(address, 16))
            waiting = []
    return found


def live_registers(life_ranges: str, symbol: str) -> list[int]:
    """General registers in use at each instruction of a kernel's listing, from `nvdisasm -c -lrm count`."""
    instructions = read_listing(_ANNOTATION.sub("", life_ranges), symbol, lambda _file, _line: None).instructions
    return [int(column[1] or 0) for each in instructions if (column := _FIRST_COLUMN.search(each.text))]
