"""Finds the places where a Python file makes a CuPy kernel, and plans their compiles."""

from __future__ import annotations

from collections.abc import Sequence

from kernelsight.frontends.api import Build, Context
from kernelsight.frontends.cupy import generated, jit, raw
from kernelsight.frontends.cupy.definitions import CUPY, KINDS, definitions, owner
from kernelsight.frontends.cupy.jit_slice import DECORATOR
from kernelsight.frontends.embedded.definitions import Definition
from kernelsight.frontends.embedded.plan import Constructions
from kernelsight.frontends.python_host import PythonFrontend, plan_python
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol
from kernelsight.launches.recording import recorded
from kernelsight.model.text import Source

WORDS = {*KINDS, "rawkernel"}
_NAMED = r"(?:__global__\s+void\s+|rawkernel\([^)]*\)\s*def\s+|\b(?=(?:Elementwise|Reduction)Kernel\())(\w+)"


def _watches(name: str) -> bool:
    return name == DECORATOR or CUPY.calling.made(name) is not None


def _builds(source: Source, run: Interpreter, context: Context) -> Sequence[Build]:
    constructions, recording = Constructions(CUPY, source, run), recorded(context.snapshot, source.path)
    everything = [each for made in constructions.by_place.values() for each in made]
    owners = [(entry, owner(entry, everything)) for entry in recording.entries]

    def define(made: Sequence[Symbol]) -> list[Definition]:
        return definitions(made, [entry for entry, each in owners if each in made], recording.note, run)

    found, builds = constructions.read(define, context)
    builds += raw.builds([each for each in found if KINDS[each.constructor] == "raw"], run, context)
    builds += (b for each in found if KINDS[each.constructor] != "raw" for b in generated.builds(each, run, context))
    return [*builds, *jit.builds(source, run, recording, context)]


FRONTEND = PythonFrontend(WORDS, _watches, WORDS, _NAMED, _builds)


def plan(source: Source, context: Context) -> Sequence[Build]:
    return plan_python([FRONTEND], source, context)
