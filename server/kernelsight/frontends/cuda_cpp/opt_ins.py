"""An opt-in to large shared memory may stand in a file that is only linked with the kernel's."""

from __future__ import annotations

import re
from dataclasses import replace

from kernelsight.binary.occupancy import DEFAULT_SHARED_LIMIT
from kernelsight.frontends.cuda_cpp.project import HEADER_SUFFIXES, find_root
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.launches.cpp import opts_in_within
from kernelsight.launches.cpp_opt_ins import WORDS
from kernelsight.model.kernel import Launch
from kernelsight.model.snapshot import Snapshot

_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c", *HEADER_SUFFIXES)


def _may_need_one(launch: Launch, unit: Unit) -> bool:
    if launch.opted_in or not launch.shared:
        return False
    static = (re.search(r"(?<!extern )__shared__", text) for text in unit.texts.values())
    return launch.shared > DEFAULT_SHARED_LIMIT or any(static)


def with_opt_ins_elsewhere(launches: list[Launch], kernel: str, unit: Unit, snapshot: Snapshot) -> list[Launch]:
    """A file that defines a kernel of this name itself is another program."""
    if not any(_may_need_one(each, unit) for each in launches):
        return launches
    root = find_root(unit.main)
    files = snapshot.files(root or unit.main.parent, deep=root is not None)
    paths = snapshot.holding((each for each in files if each.suffix in _SUFFIXES and each not in unit.texts), WORDS)
    defines = re.compile(rf"\bvoid\b[^;{{}}]*?\b{re.escape(kernel)}\s*\([^;{{}}]*\)\s*\{{")
    sources = filter(None, map(snapshot.read, snapshot.holding(paths, [kernel])))
    texts = [each.plain for each in sources if not defines.search(each.plain)]
    if not texts or not opts_in_within(unit.declarations, kernel, texts):
        return launches
    return [replace(each, opted_in=True, proof=each.proof and replace(each.proof, opted_in=True)) for each in launches]
