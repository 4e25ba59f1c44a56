"""How Python code gets a kernel from its source and launches it."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Literal

from kernelsight.frontends.api import Packing, RefusedError
from kernelsight.frontends.hostcode.following import Use
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.hostcode.places import Parts, raw_parts
from kernelsight.frontends.python_names import append_argument, is_primary
from kernelsight.launches.python.certainty import judged
from kernelsight.launches.python.operators import has_gap, items
from kernelsight.launches.python.trace import arguments, at_least_one, dimensions, part_span, shared_bytes
from kernelsight.launches.python.values import Site, Symbol, Value
from kernelsight.model.kernel import Launch
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Type
from kernelsight.syntax.python.scopes import Scopes

Made = Literal["kernel", "module", "generated", "extension"]
"""What a constructor gives: one kernel, a module to look kernels up in, a kernel whose loop the library writes, or a
Python module whose C++ launches its kernels."""


def written_arguments(site: Site | None, positional: str = "") -> dict[str | None, ast.expr]:
    """The text of a call's arguments, by their names."""
    node = site.node if site else None
    found: dict[str | None, ast.expr] = dict(zip(positional.split(), getattr(node, "args", ()), strict=False))
    return found | {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ())}


class Calling:
    """CuPy's ways, which also serve for a `.cu` file that Python loads. Another library overrides what differs."""

    title = "CuPy"
    home = re.compile(r"cupy(?:\.\w+)*")
    """The modules that have the constructors."""
    constructors: Mapping[str, Made] = {
        "RawKernel": "kernel",
        "RawModule": "module",
        "ElementwiseKernel": "generated",
        "ReductionKernel": "generated",
    }
    lookup = "get_function"
    """The method of a module that gives a kernel."""
    relays: Sequence[str] = ()
    """The methods of a module or a kernel whose result stands for the same."""
    other_launches: Sequence[str] = ()
    """The methods of a kernel that launch it in a way that cannot be edited."""
    scalars: Sequence[str] = ("cupy", "numpy")
    """The libraries whose scalar types a launch takes."""
    packing = Packing()
    takes_addresses = False
    """Whether an argument for a pointer may be an address or an allocation, which has no `size` in elements."""
    host_headers = False
    """Whether the compiler reads the host's headers."""
    block_axes = 1
    """The fewest that a block may be written with."""

    def made(self, name: str) -> Made | None:
        """What the library's function of a dotted name makes."""
        home, _, last = name.rpartition(".")
        return self.constructors.get(last) if self.home.fullmatch(home) else None

    def holder(self, value: Symbol) -> Symbol:
        """The module or the kernel that a value stands for."""
        while value.op == "call" and value.parts[0].op == "attribute" and value.parts[0].name in self.relays:
            value = value.parts[0].parts[0]
        return value

    def launched(self, event: Symbol) -> Symbol:
        """The kernel, if the event is a launch."""
        callee: Symbol = event.parts[0]
        return self.holder(
            callee.parts[0] if callee.op == "attribute" and callee.name in self.other_launches else callee
        )

    def values(self, event: Symbol) -> Sequence[Value]:
        """What a launch passes to the kernel."""
        return items(event.argument(2, "args")) or ()

    def read(self, event: Symbol) -> Launch:
        return judged(event, self.as_written)

    def as_written(self, event: Symbol) -> Launch:
        """`kernel(grid, block, args, shared_mem=...)`."""
        if has_gap(event.parts):
            return Launch(event.span, shared=None)
        written = written_arguments(event.site, "grid block args shared_mem")
        listed = written.get("args")
        return Launch(
            event.span,
            arguments(
                event.argument(2, "args"), event.site, listed.elts if isinstance(listed, ast.Tuple | ast.List) else []
            ),
            dimensions(at_least_one(event.argument(0, "grid"))),
            dimensions(at_least_one(event.argument(1, "block"))),
            shared_bytes(event, event.argument(3, "shared_mem")),
            *(part_span(event.site, written.get(name)) for name in ("grid", "block", "shared_mem")),
        )

    def launch_at(self, modules: Modules, use: Use) -> ast.Call | None:
        """The launch that a use of a kernel is."""
        return use.called

    def parts(self, call: ast.Call) -> Parts:
        return raw_parts(call)

    def appended(self, file: Scopes, call: ast.Call, text: str) -> list[Edit]:
        """Pass one more argument. Empty where that cannot be written."""
        listed = next(iter([*call.args[2:3], *(each.value for each in call.keywords if each.arg == "args")]), None)
        if listed is None or any(isinstance(each, ast.Starred) for each in call.args[:3]):
            return []
        span = file.span(listed)
        if isinstance(listed, ast.Tuple | ast.List):
            return [append_argument(span, text)]
        if is_primary(span.text):
            return [span.prepend("(*"), span.append(f", {text})")]
        return [span.prepend("(*("), span.append(f"), {text})")]

    def declaration(self, kind: Type, name: str) -> str:
        """A parameter of a generated kernel."""
        return f"{kind} {name}"

    def with_shared(self, launch: Span, size: str) -> Edit:
        """Give dynamic shared memory to a launch that names none."""
        return append_argument(launch, f"shared_mem={size}")

    def opting_in(self, kernel: str, size: str, launch: Site) -> str:
        """The statement that allows a kernel more dynamic shared memory. Raises RefusedError."""
        if not kernel:
            raise RefusedError("the kernel has no name at its launch")
        return f"{kernel}.max_dynamic_shared_size_bytes = {size}"
