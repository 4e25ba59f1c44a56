"""The job that compiles some instantiations without the rest of their file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from kernelsight.frontends.cuda_cpp import flags, instances, jobs
from kernelsight.frontends.cuda_cpp.kernels import Entry, read_entry
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import CutJob
from kernelsight.model.kernel import Recipe
from kernelsight.model.machine import Binary

_FUNCTION_ADDRESS = re.compile(r"&\((?:.*?\s)??([\w:]+(?:<.*>)?)\(.*\)\)")


def _spelt(argument: str) -> str:
    """A demangled template argument as C++. The address of a function is demangled with its parameters."""
    found = _FUNCTION_ADDRESS.fullmatch(argument)
    return f"&{found[1]}" if found else argument.replace("decltype(nullptr)0", "nullptr")


def _is_overloaded(name: str, texts: Iterable[str]) -> bool:
    definition = re.compile(rf"\bvoid\s[^;{{}}]{{0,200}}?\b{re.escape(name)}\s*\([^;{{}}]*\{{")
    return sum(len(definition.findall(text)) for text in texts if name in text) > 1


def _reference(at: int, entry: Entry, unit: Unit) -> str:
    name = entry.name + (f"<{', '.join(map(_spelt, entry.template))}>" if entry.template else "")
    if entry.parameters and _is_overloaded(entry.name, unit.texts.values()):
        name = f"*static_cast<void (*){entry.parameters}>(&{name})"
    return instances.reference(f"kernelsight_{at}", name, entry.scope)


def cut_job(unit: Unit, recipe: Recipe, symbols: Sequence[str]) -> CutJob:
    """It reads none of the unit's declarations, so it need not wait for them."""
    unit = replace(unit, flags=tuple(flags.settled([*unit.flags, *recipe.added_flags])), arch=recipe.arch or unit.arch)
    whole = jobs.whole(unit) if recipe.without_headers is None else jobs.slice_for_nvcc(recipe.without_headers, unit)
    entries = sorted(set(map(read_entry, symbols)))
    return CutJob(whole, "".join(_reference(at, entry, unit) for at, entry in enumerate(entries)))


def same_instantiation(symbol: str, binaries: Mapping[str, Binary]) -> Binary | None:
    """A static kernel's symbol holds a hash of its file, and an edit may have changed the parameters."""
    wanted = read_entry(symbol)
    alike = {entry: each for name, each in binaries.items() if (entry := read_entry(name))[:3] == wanted[:3]}
    return alike.get(wanted) or (next(iter(alike.values())) if len(alike) == 1 else None)
