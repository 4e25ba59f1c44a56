"""Plans the compile of `load_inline`'s CUDA sources, with the headers and the flags that PyTorch adds."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kernelsight.frontends.api import Build, Context, NoCompile
from kernelsight.frontends.cuda_cpp import instances, torch_headers
from kernelsight.frontends.embedded import options
from kernelsight.frontends.embedded.building import ByNvcc, StringBuild, reader_for
from kernelsight.frontends.embedded.calling import Calling, Made
from kernelsight.frontends.embedded.definitions import Definition, Library, named_arguments
from kernelsight.frontends.embedded.host import Host
from kernelsight.frontends.embedded.plan import frontend
from kernelsight.frontends.reasons import reason
from kernelsight.frontends.torch_inline.edits import InlineDialect
from kernelsight.launches.python import strings
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol, Value, unknown
from kernelsight.model.kernel import Kernel
from kernelsight.model.mapped import MappedText

_HEADERS = "#include <torch/types.h>\n#include <cuda.h>\n#include <cuda_runtime.h>\n"
_FLAGS = (
    "-DTORCH_EXTENSION_NAME=extension",
    "-DTORCH_API_INCLUDE_EXTENSION_H",
    *torch_headers.NO_HALF_OPERATORS,
    torch_headers.ALWAYS,
    "-std=c++20",  # older releases give c++17, whose code this accepts
)


class InlineCalling(Calling):
    """Python only builds the module. Its C++ launches the kernels."""

    title = "PyTorch"
    home = re.compile(r"torch\.utils\.cpp_extension")
    constructors: Mapping[str, Made] = {"load_inline": "extension"}
    host_headers = True


def _joined(sources: Value) -> Value:
    if not isinstance(sources, list | tuple):
        return sources
    if all(isinstance(each, str) for each in sources):
        return strings.join("\n", sources)
    cause = next(each for each in sources if not isinstance(each, str))
    joined = unknown(getattr(cause, "name", "") or "a part of it is not plain text", sources=tuple(sources))
    return replace(joined, recipe=(strings.join, ("\n", sources)))


def _arguments(made: Symbol) -> dict[str, Value]:
    """The order of the parameters after the third differs between releases."""
    given = named_arguments(made, "name cpp_sources cuda_sources")
    kept: dict[str, Value] = {name: given[name] for name in ("name", "no_implicit_headers", "**") if name in given}
    kept |= options.readable(given.get("extra_cuda_cflags", ()), options.folders(given.get("extra_include_paths", ())))
    if isinstance(host := _joined(given.get("cpp_sources", "")), str) and "cuda_sources" not in given:
        kept["for_hip"] = "__global__" in host
    return kept | {"code": _joined(given.get("cuda_sources", ""))} | ({"unread": True} if made.parts[6:] else {})


TORCH = Library(InlineCalling(), _arguments, {"load_inline": "code"})


def _words(flag: str) -> list[str]:
    """PyTorch hands its flags to a shell."""
    try:
        return shlex.split(flag)
    except ValueError:
        return [flag]


def _builds(definition: Definition, run: Interpreter, context: Context) -> Iterator[Build]:
    if definition.given.get("for_hip"):
        why = reason("its kernels are in `cpp_sources`", definition.anchor, "only `cuda_sources` go to nvcc")
        yield NoCompile([Kernel(definition.label, definition.anchor, context.target, reason=why)])
    text = MappedText.concat(["" if definition.given.get("no_implicit_headers") else _HEADERS, definition.text("code")])
    given = [word for flag in definition.given["options"] for word in _words(flag)]
    nvcc, host = ByNvcc.of(text, [*_FLAGS, *given], definition, context), Host(run, definition.made, TORCH)
    unit = nvcc.unit
    reader = replace(
        reader_for(unit, definition, host, context),
        launches=lambda declared, entry: instances.launches_of(unit, declared, entry.name, entry.template),
        dialect=lambda declared: InlineDialect(unit, context.snapshot, declared, host=host),
    )
    if any("__global__" in each for each in unit.texts.values()):
        yield StringBuild(definition, reader, nvcc, "converted", nvcc.notes)


FRONTEND = frontend(TORCH, ("load_inline",), _builds)
