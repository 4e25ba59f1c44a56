"""Watches numba's type inference, to learn each expression's type and where an error arose.

numba's locations have no column, so each is given the position of the bytecode instruction that made it.
"""

from __future__ import annotations

import contextlib
import copy
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

from .messages import Position
from .patches import wrap
from .signatures import spell
from .typed import Mark, Text, Typed, mark_of

_PADDING = 2  # numba puts a NOP before the first instruction

Chain = list[tuple[Position, BaseException]]
"""Where an error arose, then each call that led there."""


@cache
def _positions(code: CodeType) -> list[Any]:
    return list(code.co_positions())


def _position_of(location: Any) -> Position | None:
    mark = mark_of(location)
    return mark and mark.position


class Observer:
    """Its methods wrap numba's own; each is given the original first."""

    def __init__(self) -> None:
        self.reset({})

    def reset(self, sources: dict[str, str]) -> None:
        """Watch only functions from these files."""
        self._sources = sources
        self._codes: dict[str, CodeType] = {}
        self._inferred: list[Typed] = []
        self._rounds: list[list[Chain]] = []
        """The failures so far in the current round of each inference under way, the innermost last."""
        self._escaped: Chain = []
        """The failure that is being raised."""

    def attach(self, interpreter: Any, typeinfer: Any, inference_pass: Any) -> None:
        """Wrap the parts of these modules, and of the pass, that numba-cuda and its successor have in common."""
        wrap(interpreter.Interpreter, "_dispatch", self.mark_position)
        wrap(inference_pass, "run_pass", self.note_types)
        wrap(typeinfer.TypeInferer, "constrain_statement", self.note_statement)
        wrap(typeinfer.ConstraintNetwork, "propagate", self.note_round)
        for name, constraint in vars(typeinfer).items():
            if re.fullmatch(r"\w+Constraint|Propagate", name) and "__call__" in vars(constraint):
                wrap(constraint, "__call__", self.note_constraint)

    def mark_position(self, original: Any, interpreter: Any, instruction: Any, keywords: Any) -> Any:
        code = interpreter.func_id.code
        if code.co_filename in self._sources:
            self._codes.setdefault(code.co_filename, code)
            offset = max(0, instruction.offset - _PADDING)
            line, end_line, column, end_column = _positions(code)[offset // 2]
            if column is not None:
                interpreter.loc = copy.copy(interpreter.loc)
                interpreter.loc.kernelsight_mark = Mark((code.co_filename, line, column, end_line, end_column), offset)
        with self._at(interpreter.loc):
            return original(interpreter, instruction, keywords)

    @contextlib.contextmanager
    def _at(self, location: Any) -> Iterator[None]:
        """Add a place to the chain of whatever fails inside."""
        self._escaped = []
        try:
            yield
        except Exception as error:
            position = _position_of(location)
            if position and position not in (place for place, _ in self._escaped):
                self._escaped = [*self._escaped, (position, error)]
            raise
        self._escaped = []

    def note_statement(self, original: Any, owner: Any, statement: Any) -> Any:
        value = getattr(statement, "value", None) if type(statement).__name__ == "Assign" else None
        with self._at(value.loc if value is not None and type(value).__name__ != "Var" else statement.loc):
            return original(owner, statement)

    def note_constraint(self, original: Any, constraint: Any, inference: Any) -> Any:
        try:
            with self._at(constraint.loc):
                return original(constraint, inference)
        except Exception as error:
            if self._rounds and type(error).__name__ != "ForceLiteralArg":
                self._rounds[-1].append(self._escaped)
            raise

    def note_round(self, original: Any, network: Any, inference: Any) -> Any:
        """Inference goes round until nothing changes, and then raises the first failure of its last round."""
        self._rounds.append([])
        try:
            errors = original(network, inference)
        finally:
            failures = self._rounds.pop()
        self._escaped = failures[0] if failures else []
        return errors

    def explain(self, error: BaseException) -> tuple[BaseException, list[Position]]:
        """The innermost cause of an error in the user's code, and its chain."""
        if self._escaped:
            return self._escaped[0][1], [position for position, _ in self._escaped]
        position = _position_of(getattr(error, "loc", None))
        return error, [position] if position else []

    def note_types(self, original: Any, compiler_pass: Any, state: Any) -> Any:
        result = original(compiler_pass, state)
        self._escaped = []
        if state.func_id.code.co_filename in self._sources:
            self._inferred.append(Typed(state))
        return result

    def types(self, given: tuple[Any, ...] | None = None) -> list[tuple[Position, list[str]]]:
        """Of the kernel and what it calls. Callees are also compiled for types that inference later gives up.

        Where numba builds the kernel around a function, `given` are the argument types to show that for.
        """
        by_key = {each.key: each for each in self._inferred}
        used = self._inferred[-1:]
        used = [by_key.get((each.file, given), each) for each in used] if given else used
        for each in used:
            used += (by_key[key] for key in dict.fromkeys(each.callees) if key in by_key and by_key[key] not in used)
        found: dict[Position, dict[str, None]] = defaultdict(dict)
        for file, code in self._codes.items():
            text = Text(file, self._sources[file], code)
            for position, kind in (typed for each in used if file in each.files for typed in each.types(text)):
                found[position][spell(kind)] = None
        return [(position, list(kinds)) for position, kinds in found.items()]
