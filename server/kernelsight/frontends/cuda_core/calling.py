"""How `cuda.core` launches: the interpreter reads `launch(stream, config, kernel, ...)` as a call of the kernel."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence

from kernelsight.frontends.api import Packing, RefusedError
from kernelsight.frontends.embedded.addresses import array_node, inserted, listed_arguments
from kernelsight.frontends.embedded.calling import Calling, Made, written_arguments
from kernelsight.frontends.hostcode.following import Use
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.hostcode.places import Parts
from kernelsight.launches.python.calls import LAUNCHERS
from kernelsight.launches.python.operators import has_gap
from kernelsight.launches.python.trace import dimensions, part_span, shared_bytes
from kernelsight.launches.python.values import Site, Symbol, Value
from kernelsight.model.kernel import Launch
from kernelsight.model.text import Edit, Span
from kernelsight.syntax.python.forms import called
from kernelsight.syntax.python.scopes import Scopes, scopes_of

_CONFIG = "grid cluster block shmem_size"


def _is_its_own(config: Site | None, launch: Site | None) -> bool:
    """Whether a configuration is written in a launch, or just before it and for it alone, and so may be edited."""
    if config is None or launch is None or config.source != launch.source:
        return False
    if launch.span.contains(config.span):
        return True
    file = scopes_of(launch.source)
    assigned = {file.span(each.value): each for each in file.nodes if isinstance(each, ast.Assign)}.get(config.span)
    if assigned is None or not isinstance(name := assigned.targets[0], ast.Name) or assigned.targets[1:]:
        return False
    names = (each for each in ast.walk(file.scope_of(assigned)) if isinstance(each, ast.Name) and each.id == name.id)
    between = Span(launch.source, config.span.end, max(config.span.end, launch.span.start)).text
    return sum(1 for _ in names) == 2 and not re.sub("#.*", "", between).strip()


class CoreCalling(Calling):
    title = "cuda.core"
    home = re.compile(r"cuda\.core(?:\.\w+)*")
    constructors: Mapping[str, Made] = {"Program": "module"}
    lookup = "get_kernel"
    relays = ("compile",)
    scalars = ("numpy", "cupy")
    packing = Packing(host_array="which `cuda.core` refuses. Pass the address of memory that the GPU can read.")
    takes_addresses = True

    def values(self, event: Symbol) -> Sequence[Value]:
        return event.parts[3:]

    def as_written(self, event: Symbol) -> Launch:
        nodes = getattr(event.site and event.site.node, "args", ())[3:]
        given, config = listed_arguments(event.parts[3:], event.site, nodes), event.argument(1, "config")
        is_read = getattr(config, "callee", "").endswith(".LaunchConfig") and not has_gap(config.parts)
        if not is_read or any(each.op == "store" for each in config.effects):
            return Launch(event.span, given, shared=None)
        written = written_arguments(config.site, _CONFIG) if _is_its_own(config.site, event.site) else {}
        # With clusters, the grid counts blocks up to cuda.core 0.3, and clusters after it.
        in_blocks = config.argument(1, "cluster") is None and "**" not in config.keywords
        return Launch(
            event.span,
            given,
            dimensions(config.argument(0, "grid")) if in_blocks else None,
            dimensions(config.argument(2, "block")),
            shared_bytes(config, config.argument(3, "shmem_size")),
            *(part_span(config.site, written.get(name)) for name in ("grid", "block", "shmem_size") if in_blocks),
        )

    def launch_at(self, modules: Modules, use: Use) -> ast.Call | None:
        call = use.passed_to
        is_launch = call and call.args[2:3] == [use.node] and modules.library_name(use.file, call.func) in LAUNCHERS
        return call if is_launch else None

    def parts(self, call: ast.Call) -> Parts:
        if len(call.args) < 3 or any(isinstance(each, ast.Starred) for each in call.args[:3]):
            return None, None, ()
        config = call.args[1]
        inline = isinstance(config, ast.Call) and called(config) == "LaunchConfig"
        named = {each.arg: each.value for each in getattr(config, "keywords", ()) if inline}
        grid = None if "cluster" in named else named.get("grid")
        return grid, named.get("block"), list(map(array_node, call.args[3:]))

    def appended(self, file: Scopes, call: ast.Call, text: str) -> list[Edit]:
        return [inserted(file, call, len(call.args), text)]

    def with_shared(self, launch: Span, size: str) -> Edit:
        raise RefusedError("its `LaunchConfig` names no `shmem_size` that can be edited")

    def opting_in(self, kernel: str, size: str, launch: Site) -> str:
        raise RefusedError("`cuda.core` leaves that to the driver's `cuKernelSetAttribute`")
