"""How PyCUDA launches a kernel: `kernel(a, b, block=..., grid=...)`."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence

from kernelsight.frontends.api import Packing, RefusedError
from kernelsight.frontends.embedded.addresses import array_node, inserted, listed_arguments
from kernelsight.frontends.embedded.calling import Calling, Made, written_arguments
from kernelsight.frontends.hostcode.places import Parts
from kernelsight.frontends.python_names import append_argument, spell_library
from kernelsight.launches.python.operators import has_gap
from kernelsight.launches.python.trace import dimensions, part_span, shared_bytes
from kernelsight.launches.python.values import Site, Symbol, Value
from kernelsight.model.kernel import Launch
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Type
from kernelsight.syntax.cpp import types
from kernelsight.syntax.python.forms import called
from kernelsight.syntax.python.scopes import Scopes


class PycudaCalling(Calling):
    title = "PyCUDA"
    home = re.compile(r"pycuda(?:\.\w+)*")
    constructors: Mapping[str, Made] = {
        "SourceModule": "module",
        "DynamicSourceModule": "module",
        "ElementwiseKernel": "generated",
    }
    relays = ("prepare",)
    other_launches = ("prepared_call", "prepared_async_call", "prepared_timed_call")
    scalars = ("numpy",)
    packing = Packing(
        host_array="whose bytes PyCUDA passes in place of a pointer. Wrap it in `pycuda.driver.In`, `Out` or `InOut`.",
        host_structures=True,
        python_number="which PyCUDA refuses, as it has no width.",
        padded=True,
    )
    takes_addresses = host_headers = True
    block_axes = 3

    def values(self, event: Symbol) -> Sequence[Value]:
        return () if event.parts[0].op == "attribute" else event.parts[1:]

    def as_written(self, event: Symbol) -> Launch:
        if event.parts[0].op == "attribute":
            return self._prepared(event)
        written, given = written_arguments(event.site), event.keywords
        return Launch(
            event.span,
            listed_arguments(event.parts[1:], event.site, getattr(event.site and event.site.node, "args", ())),
            dimensions(given.get("grid", None if "**" in given else (1, 1))),
            dimensions(given.get("block")),
            shared_bytes(event, given.get("shared")),
            *(part_span(event.site, written.get(name)) for name in ("grid", "block", "shared")),
        )

    def _prepared(self, event: Symbol) -> Launch:
        """`kernel.prepared_call(grid, block, ...)` converts its arguments by a format, so they are not judged."""
        if has_gap(event.parts[:3]):
            return Launch(event.span, shared=None)
        grid, block = dimensions(event.argument(0, "grid")), dimensions(event.argument(1, "block"))
        return Launch(event.span, None, grid, block, shared_bytes(event, event.keywords.get("shared_size")))

    def parts(self, call: ast.Call) -> Parts:
        named = {each.arg: each.value for each in call.keywords}
        listed = () if called(call) in self.other_launches else list(map(array_node, call.args))
        return named.get("grid"), named.get("block"), listed

    def appended(self, file: Scopes, call: ast.Call, text: str) -> list[Edit]:
        late = any(each.lineno > first.lineno for each in call.args for first in call.keywords[:1])
        return [] if late else [inserted(file, call, len(call.args), text)]

    def declaration(self, kind: Type, name: str) -> str:
        if (spelling := types.spell(kind)) is None:
            raise RefusedError("its type is not known")
        return f"{spelling} {name}"

    def with_shared(self, launch: Span, size: str) -> Edit:
        if ".prepared_" in launch.text:
            return append_argument(launch, f"shared_size={size}")
        return append_argument(launch, f"shared={size}")

    def opting_in(self, kernel: str, size: str, launch: Site) -> str:
        attributes = (
            spell_library(launch.scope, ["pycuda.driver.function_attribute"], launch.span) if launch.scope else None
        )
        if not kernel or not attributes:
            raise RefusedError("the kernel has no name at its launch, or the file does not import `pycuda.driver`")
        return f"{kernel}.set_attribute({attributes}.MAX_DYNAMIC_SHARED_SIZE_BYTES, {size})"
