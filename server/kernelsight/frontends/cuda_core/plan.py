"""Plans the compiles of `cuda.core`'s `Program`, which NVRTC makes with no options but the user's."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kernelsight.agent.messages.nvrtc import NvrtcRequest
from kernelsight.frontends.api import Build, Compiler, Context, NoCompile, Outcome
from kernelsight.frontends.cuda_core import program_options
from kernelsight.frontends.cuda_core.calling import CoreCalling
from kernelsight.frontends.cuda_cpp import absent, flags, targets
from kernelsight.frontends.cuda_cpp.errors import parse_errors
from kernelsight.frontends.cuda_cpp.guard import compile_guarded
from kernelsight.frontends.cuda_cpp.kernels import Reader
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.embedded import name_expressions, options
from kernelsight.frontends.embedded.building import StringBuild, reader_for
from kernelsight.frontends.embedded.definitions import Definition, Library, named_arguments
from kernelsight.frontends.embedded.host import Host
from kernelsight.frontends.embedded.lasting import with_lasting
from kernelsight.frontends.embedded.placing import nul_character
from kernelsight.frontends.embedded.plan import frontend
from kernelsight.frontends.embedded.text import FILE, unit_of
from kernelsight.frontends.outcomes import excused
from kernelsight.frontends.reasons import reason
from kernelsight.launches.python.assuming import assume
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol, Value, library_name
from kernelsight.model.jobs import AgentJob, NvccJob
from kernelsight.model.kernel import Kernel

_BY_DRIVER = "The program compiles to PTX, so the driver's compiler has the last word. These counts are NVRTC's."


def _spelt(choice: Value) -> str:
    """A string, or a member of one of `cuda.core`'s enums. Empty if it is not known."""
    text = choice if isinstance(choice, str) else library_name(choice).rpartition(".")[2].replace("CXX", "c++")
    return text.lower()


def _arguments(made: Symbol) -> dict[str, Value]:
    given = named_arguments(made, "code code_type options")
    kept = {name: given[name] for name in ("code", "**") if name in given}
    return kept | {"language": _spelt(given.get("code_type")) or "c++"} | program_options.read(given.get("options"))


CORE = Library(CoreCalling(), _arguments, {"Program": "code"})


@dataclass(frozen=True)
class _ByNvrtc:
    names: Sequence[str]
    shortened: Mapping[str, str]
    lacks_folders: bool

    def _job(self, unit: Unit) -> AgentJob:
        request = NvrtcRequest(
            arch=unit.arch,
            source=str(unit.texts[FILE]),
            headers={str(path): str(text) for path, text in unit.texts.items() if path != FILE},
            options=list(unit.flags),
            file=str(FILE),
            name_expressions=list(self.names),
        )
        return AgentJob("nvrtc", json.dumps(request))

    async def __call__(self, reader: Reader, compiler: Compiler) -> Outcome:
        unit, text = reader.unit, reader.unit.texts[FILE]
        if refused := nul_character(text, reader.anchor):
            return refused
        # NVRTC gives no remarks on loops, so nvcc is the probe.
        texts = {**unit.texts, FILE: text + name_expressions.references(self.names)}
        files, allowed = (
            tuple((path, str(each)) for path, each in texts.items()),
            flags.sift(unit.flags, FILE.parent)[0],
        )
        probe = NvccJob(FILE, files, tuple(allowed), unit.arch, "probe")
        guarded = await compile_guarded(compiler, unit, reader.target, self._job, probe)
        outcome = await asyncio.to_thread(reader.outcome, guarded)
        if guarded.result.cubin:
            return name_expressions.with_notes(outcome, self.shortened)
        if self.lacks_folders and any(map(absent.missing_header, parse_errors(guarded.result))):
            return excused(outcome, "without the include folders that are known only at run time", "write them out")
        return replace(outcome, problems=with_lasting(outcome.problems, guarded.result, text, reader.anchor))


def _builds(definition: Definition, run: Interpreter, context: Context) -> Iterator[Build]:
    given, host, anchor = definition.given, Host(run, definition.made, CORE), definition.anchor
    if given["language"] != "c++":
        why = reason(f"its source is {given['language']}", anchor, "only C++ is read")
        yield NoCompile([Kernel(definition.label, anchor, context.target, reason=why)])
        return
    settings = given["settings"]
    kept, notes = options.sift([*program_options.flags(settings), *given["options"]], "nvrtc", anchor.path)
    unit = unit_of(definition.text("code"), kept, context.snapshot)
    named = flags.architectures([f"-arch={settings.get('arch')}"])
    unit = replace(unit, arch=targets.at_first(context.target, named, unit.texts.values()))
    reader = replace(reader_for(unit, definition, host, context), uninstantiated=name_expressions.UNINSTANTIATED)
    outputs = {_spelt(each.argument(0, "target_type")) for each in host.calls_of("compile", definition.made)}
    if "ltoir" in outputs or settings.get("link_time_optimization"):
        why = reason("its code is optimised only when it is linked", anchor, "a `Linker`'s result is not read")
        yield NoCompile([replace(each, span=anchor, reason=why) for each in reader.kernels])
        return
    guesses = [each.value for each in map(assume, host.name_expressions or ()) if each and not each.assumptions]
    launched = {name for name, _ in host.named_launches()}
    names, shortened = name_expressions.chosen([str(each) for each in guesses if isinstance(each, str)], launched)
    if host.name_expressions is None or len(guesses) < len(host.name_expressions):
        reader = replace(reader, uninstantiated="its `name_expressions` cannot be read without running the program")
    notes += (_BY_DRIVER,) if outputs == {"ptx"} else ()
    if "__global__" in "".join(unit.texts.values()) or not settings.get("relocatable_device_code"):
        yield StringBuild(definition, reader, _ByNvrtc(names, shortened, "lacks_folders" in given), "bytes", notes)


FRONTEND = frontend(CORE, ("cuda.core", "cuda import core"), _builds)
