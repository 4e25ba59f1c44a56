"""The instantiations that NVRTC is asked for by name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kernelsight.frontends.api import Outcome
from kernelsight.frontends.outcomes import noted

UNINSTANTIATED = "no entry of `name_expressions` instantiates this template"
MAX_INSTANTIATIONS = 8
"""Of one template. A module that lists every pair of dtypes would take minutes."""


def chosen(names: Sequence[str], launched: set[str]) -> tuple[list[str], dict[str, str]]:
    """The name expressions to compile, those that are launched first, and a note for each template that has more."""
    templates: dict[str, list[str]] = defaultdict(list)
    for name in sorted(dict.fromkeys(names), key=lambda each: each not in launched):
        templates[name.partition("<")[0].rpartition("::")[2].strip()].append(name)
    notes = {
        template: f"{MAX_INSTANTIATIONS} of the {len(each)} instantiations in `name_expressions` are compiled."
        for template, each in templates.items()
        if len(each) > MAX_INSTANTIATIONS
    }
    return [name for each in templates.values() for name in each[:MAX_INSTANTIATIONS]], notes


def with_notes(outcome: Outcome, notes: Mapping[str, str]) -> Outcome:
    subjects = [
        noted(each, [notes[each.kernel.name]]) if each.kernel.name in notes else each for each in outcome.subjects
    ]
    return replace(outcome, subjects=subjects)


def references(names: Sequence[str]) -> str:
    """C++ that makes nvcc emit the same."""
    return "".join(f"\nauto* kernelsight_{at} = &{name};" for at, name in enumerate(names))
