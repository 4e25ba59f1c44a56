"""Fills in, from a recording, the closure and global values that the source does not give."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence

from kernelsight.frontends.numba.discovery import Dispatcher, python_function
from kernelsight.frontends.numba.slicer import Slicer
from kernelsight.launches import recording
from kernelsight.launches.python import arrays, dtypes
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import MISSING, Function, Symbol, Value, is_known
from kernelsight.launches.recording import Constant, FunctionValue, Recorded, Recording
from kernelsight.syntax.python.module import earlier_namesakes, qualified_name


def _name(function: Function) -> str:
    return qualified_name(function.scope.source, function.node)


def _agrees(run: Interpreter, kernel: Dispatcher, entry: Recorded) -> bool:
    found = {name: run.evaluate.lookup(name, kernel.function.scope) for name in entry.closure}
    return all(value == entry.closure[name] for name, value in found.items() if is_known(value))


def paired(
    run: Interpreter, kernels: Sequence[Dispatcher], recorded: Recording
) -> Iterator[tuple[Dispatcher, Recorded | None]]:
    """The kernels that were made from one `def`, with each recorded compile; then those that have none."""
    unused = dict.fromkeys(kernels)
    above = earlier_namesakes(kernels[0].function.scope.source, kernels[0].node)
    for entry in (e for e in recorded.named("numba", _name(kernels[0].function)) if e.earlier_namesakes == above):
        kernel = next((each for each in kernels if _agrees(run, each, entry)), kernels[0])
        if _agrees(run, kernel, entry) or not kernel.launches:
            unused.pop(kernel, None)
        yield kernel, entry
    yield from ((kernel, None) for kernel in unused)


def _is_written_out(function: Function, name: str) -> bool:
    """Whether a factory sets a variable to a literal, which may have been edited since the recording."""
    owner = function.scope.owner(name)
    target = owner.at(name, None)[1] if owner and name in owner.history else None
    statements = getattr(owner and owner.function and owner.function.node, "body", None)
    assignments = (each for each in statements if isinstance(each, ast.Assign)) if isinstance(statements, list) else ()
    return any(target in each.targets and isinstance(each.value, ast.Constant) for each in assignments)


class RecordedValues:
    """A lookup for the slicer. A global's value in the source comes first, since it may have been edited."""

    def __init__(self, run: Interpreter, kernel: Function, entry: Recorded | None, changing: Collection[str]) -> None:
        """`changing` are the globals that are assigned again at run time."""
        self._run, self._changing = run, changing
        self._noted: dict[Function, Recorded | FunctionValue] = {kernel: entry} if entry else {}
        self.used: dict[str, Value] = {}

    def __call__(self, user: Function, name: str, value: Value) -> Value:
        noted = self._noted.get(user)
        constants: Mapping[str, Constant] = {**noted.globals, **noted.closure} if noted else {}
        if noted is None or name not in constants:
            return value
        if isinstance(constant := constants[name], FunctionValue):
            return self._function(constant, value)
        passed = name in noted.closure and not _is_written_out(user, name)
        if not (passed or name in self._changing) and Slicer(self._run, None).can_make(value):
            return value
        if (found := self._value(constant)) is MISSING:
            return value
        if is_known(value) and value == found:
            return value
        self.used[name] = found
        return found

    def _function(self, noted: FunctionValue, value: Value) -> Value:
        if source := self._run.project.snapshot.read(noted.file):
            self._run.read(source)
        for each in (value, *self._run.events):
            function = python_function(each)
            if function and (function.scope.source.path, _name(function)) == (noted.file, noted.name):
                self._noted.setdefault(function, noted)
                return each
        return value

    def _value(self, constant: Constant) -> Value:
        """MISSING where the recording does not hold all of it, as of an array."""
        match constant:
            case tuple():
                values = tuple(map(self._value, constant))
                return MISSING if MISSING in values else values
            case recording.Scalar(dtype, number):
                made = Symbol("call", parts=(Symbol("name", f"numpy.{dtype}"), number))
                made.data = arrays.of_call(made)
                return made
            case recording.Dtype(name):
                return dtypes.as_value(name) if name in dtypes.DTYPES else MISSING
            case recording.Named(module, name):
                named = Symbol("name", f"{module}.{name}".rstrip("."))
                return named if Slicer(self._run, None).can_make(named) else MISSING
        return constant if is_known(constant) else MISSING
