"""Plans the compiles of PyCUDA's kernels, which nvcc makes with no flags but the user's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from kernelsight.frontends.api import Build, Context
from kernelsight.frontends.cuda_cpp import site_headers
from kernelsight.frontends.embedded import options
from kernelsight.frontends.embedded.building import ByNvcc, StringBuild, reader_for
from kernelsight.frontends.embedded.definitions import Definition, Library, constructor_of, named_arguments
from kernelsight.frontends.embedded.host import Host
from kernelsight.frontends.embedded.plan import frontend
from kernelsight.frontends.pycuda import elementwise
from kernelsight.frontends.pycuda.calling import PycudaCalling
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol, Value
from kernelsight.model.mapped import MappedText

_OF_MODULE = "source nvcc options keep no_extern_c arch code cache_dir include_dirs"
_OF_ELEMENTWISE = "arguments operation name keep options"
_KEPT = ("no_extern_c", "operation", "name", "preamble", "loop_prep", "after_loop", "**")
_RENAMED = {"source": "code", "arguments": "in_params"} | {each: each for each in _KEPT}


def _arguments(made: Symbol) -> dict[str, Value]:
    given = named_arguments(made, _OF_ELEMENTWISE if constructor_of(made) == "ElementwiseKernel" else _OF_MODULE)
    kept = {new: given[old] for old, new in _RENAMED.items() if old in given}
    named = [f"-arch={given['arch']}"] if isinstance(given.get("arch"), str) else []
    return kept | options.readable(given.get("options", ()), [*named, *options.folders(given.get("include_dirs", ()))])


PYCUDA = Library(
    PycudaCalling(),
    _arguments,
    {"SourceModule": "code", "DynamicSourceModule": "code", "ElementwiseKernel": "in_params operation"},
)


def _by_nvcc(text: MappedText, definition: Definition, context: Context) -> ByNvcc:
    flags = [*definition.given["options"], *["-rdc=true"] * (definition.constructor == "DynamicSourceModule")]
    if "pycuda-" in text and (folder := site_headers.installed(context.settings.python, site_headers.PYCUDA)):
        flags.append(f"-isystem={folder}")
    return ByNvcc.of(text, flags, definition, context)


def _module(definition: Definition, host: Host, context: Context) -> Build:
    text = definition.text("code")
    if not definition.given.get("no_extern_c"):
        text = MappedText.concat(['extern "C" {\n', text, "\n}\n"])
    nvcc = _by_nvcc(text, definition, context)
    return StringBuild(definition, reader_for(nvcc.unit, definition, host, context), nvcc, "bytes", nvcc.notes)


def _elementwise(definition: Definition, host: Host, context: Context) -> Iterator[Build]:
    calls = [event for event in host.run.events if event.parts[0] in definition.made]
    for for_part in sorted({*map(elementwise.takes_part, calls)} or {False}):
        nvcc = _by_nvcc(elementwise.source(definition, for_part), definition, context)
        launches = [elementwise.read_launch(each) for each in calls if elementwise.takes_part(each) == for_part]
        reader = reader_for(nvcc.unit, definition, host, context)
        reader = replace(reader, launches=lambda _declared, _entry, own=launches: list(dict.fromkeys(own)))  # type: ignore[misc]
        yield StringBuild(definition, reader, nvcc, "converted", nvcc.notes)


def _builds(definition: Definition, run: Interpreter, context: Context) -> Iterator[Build]:
    host = Host(run, definition.made, PYCUDA)
    yield from [_module(definition, host, context)] if host.is_raw else _elementwise(definition, host, context)


FRONTEND = frontend(PYCUDA, ("pycuda",), _builds)
