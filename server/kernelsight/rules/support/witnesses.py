"""Puts the facts of a dry run into the user's names, and finds their places in the source."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

from kernelsight.binary.symbols import without_file_prefix
from kernelsight.frontends.api import Subject
from kernelsight.frontends.layouts import element_bytes
from kernelsight.model.dry_run import Access, Action, DryRun, Event, Fault, FaultKind, Index, Memory
from kernelsight.model.findings import Finding, Severity
from kernelsight.model.kernel import Argument, Launch, Related
from kernelsight.model.text import Place, Span
from kernelsight.model.tree import Node, Variable
from kernelsight.rules.support.launch_findings import graded
from kernelsight.syntax import flow

VERBS: dict[Action, str] = {"read": "reads", "write": "writes", "atomic": "updates"}
_HEDGES = {
    "certain": "",
    "data": " That was seen with made-up data.",
    "assumed": " That was seen with assumed values for what the launch does not show.",
}


def _spelt(index: Index, extents: Index) -> str:
    axes = 3 if extents[2] > 1 else 2 if extents[1] > 1 else 1
    return str(index[0]) if axes == 1 else str(index[:axes])


def _element_bytes(variable: Variable) -> int:
    kind = variable.type
    while kind.element:
        kind = kind.element
    return kind.bits // 8 if kind.kind != "other" else 0


def whole_access(name: Node) -> Node:
    """`a[i][j]` or `*a`, for the name `a` in it."""
    node = name
    while (parent := node.parent) and parent.children[0] is node and parent.kind == "index":
        node = parent
    return node


@dataclass(frozen=True)
class Witness:
    """One dry run of one launch."""

    subject: Subject
    launch: Launch
    run: DryRun

    def faults(self, *kinds: FaultKind) -> list[Fault]:
        return [each for each in self.run.faults if each.kind in kinds]

    @cached_property
    def _nodes(self) -> list[Node]:
        return list(self.subject.program.nodes()) if self.subject.program else []

    def nodes_at(self, mark: int) -> list[Node]:
        """The names and calls on a mark's lines, the innermost line first."""
        simple = [each for each in self._nodes if each.kind in ("name", "call") and not each.implied]
        return [node for place in self.run.places[mark] for node in simple if place in node.places]

    @cached_property
    def _home(self) -> Span:
        """In the file that the kernel is written in, though Python code that reads that file may show it."""
        program = self.subject.program
        return (program and program.definition.span) or self.subject.kernel.span

    def place(self, mark: int) -> Place | None:
        return next((each for each in self.run.places[mark] if each.path == self._home.path), None)

    def line(self, mark: int) -> Span:
        """Without its indent and its comment. The kernel's name stands in for a line that is not in its file."""
        kernel, place = self.subject.kernel, self.place(mark)
        if place is None:
            return kernel.span
        whole = self._home.source.line_span(place.line)
        start = whole.end - len(whole.text.lstrip())
        return Span(whole.source, start, start + len(re.split(r"\s+(?://|#)\s", whole.text.strip())[0]))

    def where(self, mark: int, beside: int | None = None) -> str:
        """Such as ` on line 7`. Empty if that is the line of the mark `beside`."""
        place = self.place(mark)
        if place is None or (beside is not None and place == self.place(beside)):
            return ""
        return f" on line {self._home.shown_line_at(place)}"

    def thread(self, event: Event, with_block: bool = True) -> str:
        thread = f"thread {_spelt(event.thread, self.run.block)}"
        has_blocks = with_block and prod(self.run.grid) > 1
        return f"{thread} of block {_spelt(event.block, self.run.grid)}" if has_blocks else thread

    def argument(self, memory: Memory) -> Argument | None:
        given = self.launch.arguments or ()
        return given[memory.argument] if memory.argument is not None and memory.argument < len(given) else None

    def _on_all_its_lines(self, memory: Memory) -> Variable | None:
        """The one shared array that every line which uses some memory names, in the same way."""

        def named(access: Access) -> set[Variable | None]:
            names = (e for e in self.nodes_at(access.mark) if e.variable and "__shared__" in e.variable.qualifiers)
            return {each.variable for each in names if access.action != "write" or flow.is_target(whole_access(each))}

        found = [each for access in self.run.accesses if access.memory == memory and (each := named(access))]
        common = set.intersection(*found) if found else set()
        return common.pop() if len(common) == 1 else None

    def _declared(self, memory: Memory, mark: int) -> Variable | None:
        """C++ has a variable's name in its symbol. numba only numbers them, in the order in which they are made."""
        arrays = list(
            dict.fromkeys(each.variable for each in self._nodes if each.variable and each.variable.role != "parameter")
        )
        symbol = without_file_prefix(memory.symbol)
        for each in arrays if not memory.dynamic else ():
            if re.fullmatch(rf"(?:_Z.*{len(each.name)})?{re.escape(each.name)}(?:_\d+|E)?", symbol):
                return each
        if memory.space == "shared" and not memory.dynamic and (named := self._on_all_its_lines(memory)):
            return named
        arrays = [
            each
            for each in arrays
            if (each.shape or each.type.kind == "array")
            and ("__shared__" in each.qualifiers) == (memory.space == "shared")
            and (memory.dynamic == (not each.shape or not all(each.shape)))
            and (memory.space != "shared" or memory.dynamic or self._bytes(each) in (memory.size, 0))
        ]
        known = {each.memory for each in self.run.accesses} | {memory}
        symbols = (each.symbol for each in known if each._replace(symbol=memory.symbol) == memory)
        alike = sorted(symbols, key=lambda each: (len(each), each))
        if memory.space == "shared" and len(arrays) == len(alike):
            return arrays[alike.index(memory.symbol)]
        here = [each for each in arrays if any(node.variable is each for node in self.nodes_at(mark))]
        return here[0] if len(here) == 1 and memory.space in ("shared", "local") else None

    @staticmethod
    def _bytes(variable: Variable) -> int:
        return _element_bytes(variable) * prod(each or 0 for each in variable.shape)

    def variable(self, memory: Memory, mark: int) -> Variable | None:
        program = self.subject.program
        if memory.argument is None:
            return self._declared(memory, mark)
        return program.parameters[memory.argument] if program and memory.argument < len(program.parameters) else None

    def _name(self, memory: Memory, mark: int) -> str:
        variable, argument = self.variable(memory, mark), self.argument(memory)
        written = argument.span.text if argument and argument.span else ""
        if (static := re.search(r"^_ZZ.*E(\d+)(\w+)$", memory.symbol)) and len(static[2]) == int(static[1]):
            written = static[2]
        return (variable.name.removeprefix("_raw_") if variable else "") or (written if written.isidentifier() else "")

    def array(self, memory: Memory, mark: int) -> str:
        if name := self._name(memory, mark):
            return f"`{name}`"
        if memory.argument is not None:
            return f"argument {memory.argument + 1}"
        return {"const": "constant memory", "global": "an array"}.get(memory.space, f"{memory.space} memory")

    def geometry(self, memory: Memory, mark: int) -> tuple[int, tuple[int | None, ...]]:
        """The bytes of an element, or 0, and the extents."""
        variable, argument = self.variable(memory, mark), self.argument(memory)
        if memory.argument is not None:
            width = element_bytes(argument.dtype if argument else None) or (_element_bytes(variable) if variable else 0)
            is_shaped = argument and argument.layout == "C" and self.subject.kernel.passing in ("numba", "generated")
            return width, (argument.shape or ()) if argument and is_shaped else ()
        if variable is None or (memory.space == "local" and self._bytes(variable) != memory.size):
            return 0, ()  # all the local arrays of a function are one variable of the PTX
        cells = prod(each or 0 for each in variable.shape)
        return _element_bytes(variable) or ((memory.size or 0) // cells if cells else 0), variable.shape

    def element(self, memory: Memory, event: Event) -> str:
        """Such as `tile[3][4]`, in backticks."""
        name, (width, shape) = self._name(memory, event.mark), self.geometry(memory, event.mark)
        if not name or not width:
            return f"byte {event.offset:,} of {self.array(memory, event.mark)}"
        if memory.argument is None and memory.size == width and not shape and not event.offset:
            return f"`{name}`"
        indices = [event.offset // width]
        for extent in reversed(shape[1:]) if all(shape[1:]) else ():
            indices[:1] = divmod(indices[0], extent or 1)
        is_python = self.subject.kernel.passing in ("numba", "generated")
        return f"`{name}[{(', ' if is_python else '][').join(map(str, indices))}]`"

    def accesses(self, memory: Memory, mark: int, action: Action) -> list[Node]:
        """The expressions that an access may be of. They may go through a pointer that is made from the array."""
        variable, found = self.variable(memory, mark), []
        for name in self.nodes_at(mark):
            if variable and name.variable and any(each.variable is variable for each in flow.origins(name)):
                found += [whole_access(name)] if name.variable is variable or name.type.kind == "array" else []
        found = [each for each in found if not each.parent or not flow.is_shape(each.parent)]

        def misfit(node: Node) -> tuple[bool, bool]:
            updated = flow.is_target(node) and node.parent is not None and node.parent.op != "="
            return node.kind == "name", not updated and flow.is_target(node) != (action == "write")

        return [each for each in found if misfit(each) == min(map(misfit, found))]

    def span(self, memory: Memory, mark: int, action: Action, likely: Callable[[Node], bool] = bool) -> Span:
        """The whole line, where several different accesses on it could be meant."""
        found = self.accesses(memory, mark, action)
        found = list(filter(likely, found)) or found
        return self.within_line(mark, found[0] if len({each.text for each in found}) == 1 else None)

    def within_line(self, mark: int, node: Node | None) -> Span:
        span = node.span if node else None
        return span if span and self.place(mark) in span.places else self.line(mark)

    def call(self, mark: int, pattern: str) -> Node | None:
        return next((each for each in self.nodes_at(mark) if each.kind == "call" and re.search(pattern, each.op)), None)

    def finding(self, rule: str, fault: Fault, span: Span, message: str, severity: Severity = "error") -> Finding:
        """What is not certain is never an error."""
        severity = "warning" if severity == "error" and fault.basis != "certain" else severity
        related = [Related(self.launch.span, "launched here")] if self.launch.span else []
        if fault.second and self.place(fault.second.mark) != self.place(fault.first.mark):
            lines = ((self.line(each.mark), each) for each in (fault.first, fault.second))
            related[:0] = [
                Related(line, f"{self.thread(each)} is here") for line, each in lines if not line.touches(span)
            ]
        return Finding(rule, severity, span, message[0].upper() + message[1:] + _HEDGES[fault.basis], tuple(related))


def shown_run(subject: Subject) -> Witness | None:
    """The run that the kernel's figures are of."""
    return Witness(subject, *subject.kernel.dry_runs[0]) if subject.kernel.dry_runs else None


def of_every_launch(subject: Subject, check: Callable[[Witness], Iterable[Finding]]) -> Iterator[Finding]:
    """Graded by how certain each launch and its facts are. One place has one finding, the most severe."""
    runs = {launch: run for launch, run in subject.kernel.dry_runs if run.faults}
    launches = subject.kernel.launches or tuple(runs)
    minor: list[Finding] = []

    def serious(launch: Launch) -> Iterator[Finding]:
        for finding in check(Witness(subject, launch, runs[launch])) if launch in runs else ():
            if finding.serious:
                yield finding
            else:
                minor.append(finding)

    found = sorted(graded(launches, {"caught", "limits"}, serious), key=lambda each: each.severity != "error")
    return iter({each.span: each for each in reversed([*found, *minor])}.values())
