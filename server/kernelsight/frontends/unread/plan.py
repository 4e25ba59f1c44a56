"""Lists the kernels of libraries that are not read, so that their file does not pass for clean."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from kernelsight.frontends.api import Build, Context, NoCompile, RefusedError
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.forms import called
from kernelsight.syntax.python.module import PythonSyntaxError, as_python, definition_span, name_span
from kernelsight.syntax.python.scopes import Scopes, scopes_of

SIGNS = re.compile(r"\btriton\b|\bwarp\b|\btile\b|\bfuse\b|\bpycuda\b|nvrtcCreateProgram|_compile_kernel")
_TRITON = "Triton kernels"
_MAKERS = {
    r"triton(?:\.\w+)*\.jit": _TRITON,
    r"warp(?:\.\w+)*\.[kK]ernel": "Warp kernels",
    r"cuda\.tile\.kernel": "cuTile kernels",
    r"cupy(?:\.\w+)*\.fuse": "`cupy.fuse` kernels",
    r"pycuda\.(?:reduction\.ReductionKernel|scan\.\w*ScanKernel)": "PyCUDA's reductions and scans",
    r"cuda(?:\.bindings)?\.nvrtc\.nvrtcCreateProgram|torch\.cuda\._compile_kernel": "sources that go straight to NVRTC",
}
_WORDS = re.compile(r"jit|\w*[kK]ernel|fuse|nvrtcCreateProgram")
_DECORATED = re.compile(r"@(?:triton\.jit|(?:wp|warp|ct)\.kernel|(?:cp|cupy)\.fuse)\b[^@]*?\bdef\s+(\w+)")
"""For text that is not parsed."""


def _kind(modules: Modules, file: Scopes, maker: ast.expr) -> str:
    """Of `name` and of `name(options)`. Empty for anything else."""
    written = maker.func if isinstance(maker, ast.Call) else maker
    try:
        name = modules.library_name(file, written)
    except RefusedError:  # it is imported from a file that does not parse
        return ""
    return next((kind for pattern, kind in _MAKERS.items() if re.fullmatch(pattern, name)), "")


def _is_helper(function: ast.FunctionDef, called_in_kernels: set[str]) -> bool:
    """Triton has one decorator for kernels and for what they call."""
    returns = (each for each in ast.walk(function) if isinstance(each, ast.Return))
    return function.name in called_in_kernels or any(each.value for each in returns)


def _kernels(modules: Modules, file: Scopes, context: Context) -> Iterator[Kernel]:
    def listed(name: str, span: Span, extent: Span, kind: str) -> Kernel:
        return Kernel(name, span, context.target, (extent,), reason=f"{kind} are not checked", passing="unknown")

    functions = [each for each in file.nodes if isinstance(each, ast.FunctionDef)]
    kinds = {f: kind for f in functions for each in f.decorator_list if (kind := _kind(modules, file, each))}
    inner = {called(node) for function in kinds for node in ast.walk(function)}
    helpers = {each for each, kind in kinds.items() if kind == _TRITON and _is_helper(each, inner)}
    for function in kinds if len(helpers) == len(kinds) else (each for each in kinds if each not in helpers):
        yield listed(
            function.name, name_span(file.source, function), definition_span(file.source, function), kinds[function]
        )
    decorators = {each for function in functions for each in function.decorator_list}
    for call in (each for each in file.nodes if isinstance(each, ast.Call) and each not in decorators):
        given = [*call.args, *(each.value for each in call.keywords if each.arg in ("fn", "func", "reduce_expr"))]
        if given and _WORDS.fullmatch(called(call) or called(call.func)) and (kind := _kind(modules, file, call.func)):
            given_name = getattr(given[0], "id", "")
            name = given_name if any(each.name == given_name for each in functions) else called(call) or "kernel"
            yield listed(name, file.span(call.func), file.span(call), kind)


def _unparsed(source: Source, parts: Iterable[Span], context: Context) -> list[Kernel]:
    found = (each for part in parts for each in _DECORATED.finditer(source.plain, part.start, part.end))
    why = "its library's kernels are not checked"
    return [Kernel(each[1], Span(source, *each.span(1)), context.target, reason=why) for each in found]


def plan(source: Source, context: Context) -> list[Build]:
    if not SIGNS.search(source.text):
        return []
    try:
        file = scopes_of(source)
    except PythonSyntaxError:
        kernels = _unparsed(source, [Span(source, 0, len(source.text))], context)
    else:
        set_aside = [each.statement for each in as_python(source).mistakes]
        set_aside += (Span(source, each.body, each.end) for each in source.cells if each.language == "other")
        kernels = [*_kernels(Modules(context.snapshot, source.path), file, context)]
        kernels += _unparsed(source, set_aside, context)
    return [NoCompile(kernels)] if kernels else []
