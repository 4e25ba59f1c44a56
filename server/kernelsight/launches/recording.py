"""Reads what `kernelsight record` noted of a program's real launches.

A recording is `kernelsight.launches.json` in the project's folder:

    {"version": 1, "files": {"pkg/blur.py": [KERNEL, ...]}}

where each KERNEL is an `agent.messages.record.NotedKernel`. A front end needs only

    recording = recorded(snapshot, source.path)
    for entry in recording.named("numba", "make.<locals>.blur"): ...

and shows `recording.note`, if there is one, among its kernels' notes.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, cast, get_args

from kernelsight.agent.messages.record import NotedArgument, NotedKernel, NotedLaunch
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.snapshot import Snapshot

NAME = "kernelsight.launches.json"
VERSION = 1

Kind = Literal["numba", "raw", "elementwise", "reduction", "jit"]
"""`raw` is a CuPy RawKernel or a function of a RawModule; `jit` is `cupyx.jit.rawkernel`."""


class RecordingError(ValueError):
    """A recording cannot be read. The message is a sentence."""


@dataclass(frozen=True)
class Scalar:
    """A NumPy scalar, such as `np.float32(0.5)`."""

    dtype: str
    value: bool | int | float | complex


@dataclass(frozen=True)
class Dtype:
    """An instance of `np.dtype`."""

    name: str


@dataclass(frozen=True)
class Named:
    """What can be imported: a module (`name` is empty), `numpy.float32`, `math.sin`, a numba type, an enum's member."""

    module: str
    name: str = ""


@dataclass(frozen=True)
class Table:
    """An array. Its contents are never in a recording."""

    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class FunctionValue:
    """A function of the project, decorated or not: a device function that was handed to a factory, say."""

    file: Path
    name: str
    """Its `__qualname__`."""
    closure: Mapping[str, Constant] = field(default_factory=dict)
    globals: Mapping[str, Constant] = field(default_factory=dict)


@dataclass(frozen=True)
class Opaque:
    """Anything else, of which only the name of its type was noted."""

    type: str


Plain = bool | int | float | complex | str | None
Constant = Plain | tuple["Constant", ...] | Scalar | Dtype | Named | Table | FunctionValue | Opaque


@dataclass(frozen=True)
class Recorded:
    """One compile that the program made of a kernel, with the launches that used it.

    A kernel has one entry for each set of argument types, closure values and source that it was launched with.
    """

    kind: Kind
    name: str
    """numba and jit: the function's `__qualname__`, such as `make.<locals>.blur` or `Filter.apply`.
    Otherwise the name given to CuPy: `RawKernel`'s `name`, `get_function`'s argument, an ElementwiseKernel's `name`."""
    scope: str
    """The `__qualname__` of the function whose body defines or constructs it; `<module>` at the top level."""
    line: int
    """From 1: where its definition (with decorators) began, or its constructor was called. Edits move lines, so use
    it only to choose among entries that agree in name and scope."""
    launches: tuple[Launch, ...]
    """The largest first, with no spans. Integer scalars have `bounds` over every launch seen. An Elementwise or
    Reduction launch has the arguments of the call (outputs only if they were passed), and no grid or block."""
    signature: str = ""
    """numba: the argument types as a pin would hold them, `(float32[:, ::1], int64,)`. Empty if one has no spelling."""
    closure: Mapping[str, Constant] = field(default_factory=dict)
    """numba and jit: the free variables, which are the factory's arguments and locals that the kernel uses."""
    globals: Mapping[str, Constant] = field(default_factory=dict)
    """numba and jit: the globals that its code names, as they were at the first launch. An attribute of one of the
    project's modules stands under its dotted name, `config.TILE`. Modules and libraries' functions are left out."""
    definition: Mapping[str, Any] = field(default_factory=dict)
    """CuPy: the constructor's other arguments as JSON values, by CuPy's own names, where they were given: `backend`
    and `translate_cucomplex`; `in_params`, `out_params`, `operation`, `preamble`, `map_expr` and so on.
    `accelerator` is `cub` where CuPy ran a ReductionKernel through CUB, and so compiled another source."""
    source: str = ""
    """CuPy: for `raw`, the `code` as it was passed. Otherwise the whole source that CuPy generated and compiled."""
    options: tuple[str, ...] = ()
    """CuPy: the `options` given. Paths inside the project are absolute again; those outside it were left out."""
    name_expressions: tuple[str, ...] = ()
    noted: NotedKernel | None = field(default=None, repr=False, compare=False)
    """As the file has it. Its launches are in the order of `launches`, and hold scalars' values and the call's
    `keywords` (`axis`, `keepdims`, `size`, `block_size`)."""
    earlier_namesakes: int = 0
    """numba and jit: how many functions of its name a notebook defines above it."""

    @property
    def likely_launches(self) -> tuple[Launch, ...]:
        """Its launches as facts about other runs, which have the same types and blocks, but other data."""
        return tuple(map(_of_another_run, self.launches))


def _of_another_run(launch: Launch) -> Launch:
    types = (replace(a, shape=a.shape and (None,) * len(a.shape), bounds=None) for a in launch.arguments or ())
    return launch.with_proof(replace(launch, arguments=tuple(types), grid=None), "the data is as it was recorded")


@dataclass(frozen=True)
class Recording:
    """What is recorded of the kernels that one file defines."""

    entries: tuple[Recorded, ...] = ()
    note: str = ""
    """A sentence for the user, if a recording was found that cannot be read."""
    path: Path | None = None

    def named(self, kind: Kind, name: str) -> list[Recorded]:
        return [each for each in self.entries if (each.kind, each.name) == (kind, name)]


PROJECT, HOME = "${kernelsight:project}", "${kernelsight:home}"
"""These stand for the project's folder and the user's, in any text of a recording."""


def constant(data: Any, folder: Path) -> Constant:
    """JSON's own values stand for themselves, a list for a tuple, and an object for the rest."""
    match data:
        case list():
            return tuple(constant(each, folder) for each in data)
        case {"float": str(text)}:
            return float(text)
        case {"complex": str(text)}:
            return complex(text)
        case {"scalar": str(dtype), "value": value}:
            return Scalar(dtype, cast(float, constant(value, folder)))
        case {"dtype": str(name)}:
            return Dtype(name)
        case {"module": str(module), "name": str(name)}:
            return Named(module, name)
        case {"array": str(dtype), "shape": list(shape)}:
            return Table(dtype, _integers(shape))
        case {"function": str(name), "file": str(file)}:
            closure, used = (_constants(data.get(part, {}), folder) for part in ("closure", "globals"))
            return FunctionValue(folder / file, name, closure, used)
        case {"opaque": str(name)}:
            return Opaque(name)
        case dict():
            raise TypeError(f"{json.dumps(data)} is no value")
    return cast(Plain, data)


def _constants(data: Mapping[str, Any], folder: Path) -> dict[str, Constant]:
    return {name: constant(value, folder) for name, value in data.items()}


def _integers(values: Any) -> tuple[int, ...]:
    if not all(type(each) is int for each in values):
        raise TypeError(f"{json.dumps(values)} is no list of integers")
    return tuple(values)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{json.dumps(value)} is no string")
    return value


def _argument(noted: NotedArgument) -> Argument:
    value = noted.get("value")
    least, greatest = _integers(noted["range"]) if "range" in noted else (value, value)
    return Argument(
        dtype=_text(noted["dtype"]) if "dtype" in noted else None,
        shape=_integers(noted["shape"]) if "shape" in noted else None,
        layout=_text(noted["layout"]) if "layout" in noted else None,
        bounds=(least, greatest) if type(least) is int and type(greatest) is int else None,
        python=noted.get("python") is True,
        library="unknown" if "layout" in noted and not noted.get("shape") else None,
    )


def _launch(noted: NotedLaunch) -> Launch:
    grid, block = _integers(noted.get("grid", ())), _integers(noted.get("block", ()))
    (shared,) = _integers([noted.get("shared", 0)])
    return Launch(None, tuple(map(_argument, noted["arguments"])), grid or None, block or None, shared)


def _entry(noted: NotedKernel, folder: Path) -> Recorded:
    if noted["kind"] not in get_args(Kind):
        raise TypeError(f"{json.dumps(noted['kind'])} is no kind of kernel")
    return Recorded(
        kind=cast(Kind, noted["kind"]),
        name=_text(noted["name"]),
        scope=_text(noted["scope"]),
        line=_integers([noted["line"]])[0],
        launches=tuple(map(_launch, noted["launches"])),
        signature=_text(noted.get("signature", "")),
        closure=_constants(noted.get("closure", {}), folder),
        globals=_constants(noted.get("globals", {}), folder),
        definition=dict(noted.get("definition", {})),
        source="".join(noted.get("source", ())),
        options=tuple(map(_text, noted.get("options", ()))),
        name_expressions=tuple(map(_text, noted.get("name_expressions", ()))),
        noted=noted,
        earlier_namesakes=_integers([noted.get("earlier_namesakes", 0)])[0],
    )


@lru_cache(maxsize=8)
def parse(text: str, path: Path) -> Mapping[str, tuple[Recorded, ...]]:
    """The entries of the recording at `path`, by the relative path of their file. Raises RecordingError."""
    for name, folder in ((PROJECT, path.parent), (HOME, Path.home())):
        text = text.replace(name, json.dumps(str(folder))[1:-1])
    try:
        data = json.loads(text)
        (version,) = _integers([data["version"]])
        if version == VERSION:
            return {file: tuple(_entry(each, path.parent) for each in noted) for file, noted in data["files"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        why = f"{error} is missing" if isinstance(error, KeyError) else error
        raise RecordingError(f"{NAME} is damaged ({why}). Restore it, or delete it and record again.") from None
    raise RecordingError(f"{NAME} has version {version}, and this Kernelsight reads {VERSION}. Upgrade Kernelsight.")


def recorded(snapshot: Snapshot, path: Path) -> Recording:
    """The recorded kernels that a file defines, from the nearest recording above it that has any.

    Every place looked at becomes a dependency of the analysis, so a new recording refreshes an open file.
    """
    for folder in path.parents:
        if source := snapshot.read(folder / NAME):
            try:
                entries = parse(source.text, source.path).get(path.relative_to(folder).as_posix())
            except RecordingError as error:
                return Recording(note=f"Recorded launches are not used: {error}", path=source.path)
            if entries:
                return Recording(entries, path=source.path)
    return Recording()
