"""What is left of a module's state when a function is called at a time that is not known, or by another program."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING

from kernelsight.launches.python import mentions
from kernelsight.launches.python.forgetting import unseen
from kernelsight.launches.python.values import Class, Instance, Scope, Symbol, Value, clock, is_known, members

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter


class Sharing:
    """For the wary reading. Any of the project's other functions may have run before."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter
        self._entered_at: int | None = None
        self._assigned_from_outside = cache(self._is_assigned_from_outside)

    def enter(self) -> None:
        self._entered_at = next(clock)

    def _changes(self, name: str) -> list[mentions.Changes]:
        return [mentions.changes(tree) for source, tree in list(self._run.trees.values()) if name in source.text]

    def _is_assigned_from_outside(self, name: str) -> bool:
        assignment = rf"(?<!self)\.{name}[ \t]*(?:[-+*/|&%]|//|<<|>>)?=(?!=)|setattr\(.*\b{name}\b"
        texts = (source.text for source, _ in list(self._run.trees.values()) if name in source.text)
        return any(re.search(assignment, text) for text in texts) or bool(self._run.project.holding(name, assignment))

    def _is_shared(self, scope: Scope) -> bool:
        if self._entered_at is None:
            return False
        return scope.finished is not None if scope.parent is None else scope.time < self._entered_at

    def variable(self, scope: Scope, name: str, value: Value) -> Value:
        """What reading a variable gives."""
        forgetting, shared, is_global = self._run.forgetting, self._is_shared(scope), scope.parent is None
        if not (shared or name in scope.volatile or (is_global and name in forgetting.stored)):
            return value
        if self._run.is_watched(value) or name.startswith("__"):
            return value
        variables = mentions.changes(self._run.tree(scope.source)).variables
        if forgetting.is_code(value):
            return self._lost(value) if name in variables or (not is_global and name in scope.volatile) else value
        if name in scope.volatile or name in variables:
            return self._lost(value)
        if is_global and (name in forgetting.stored or "*" in variables or self._assigned_from_outside(name)):
            return self._lost(value)
        self.loosen(name, value)
        return value

    def _lost(self, value: Value) -> Symbol:
        self._run.forgetting.forget(value)
        return unseen(value)

    def attribute(self, holder: Instance | Class, name: str, value: Value) -> Value:
        """What reading an attribute that is not a method gives."""
        kind = holder.kind if isinstance(holder, Instance) else holder
        own = isinstance(holder, Instance) and name in holder.attributes
        if self._run.is_watched(value):
            return value
        if (isinstance(holder, Instance) and holder.forgotten) or (
            not own and any(name in each.scope.volatile for each in kind.order)
        ):
            return self._lost(value)
        if (isinstance(holder, Instance) and holder.shared) or (not own and self._entered_at is not None):
            if any(name in each.attributes or "*" in each.attributes for each in self._changes(name)):
                return self._lost(value)
            self.loosen(name, value)
        return value

    def loosen(self, name: str, value: Value) -> None:
        """Other code may have changed a value in place."""
        if isinstance(value, Instance):
            value.shared = True
        elif isinstance(value, Symbol):
            self._run.forgetting.written(value)
        elif isinstance(value, tuple):
            for each in members(value):
                self.loosen("", each)
        elif isinstance(value, list | dict | set):
            flat = all(is_known(each) and isinstance(each, tuple) for each in members(value))
            if not name or not flat or any(name in each.containers for each in self._changes(name)):
                self._run.forgetting.forget(value)
