"""Finds the launch to time: that of a comment, a recorded one, or one that the host code spells out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kernelsight.agent.messages.record import NotedArgument, NotedLaunch
from kernelsight.launches.recording import constant, recorded
from kernelsight.measuring import comments, elementwise
from kernelsight.measuring.inputs import Array, Inputs, Number, UnmeasurableError, Value
from kernelsight.measuring.parameters import Parameter
from kernelsight.model.kernel import Argument, Kernel, Launch
from kernelsight.model.snapshot import Snapshot
from kernelsight.recording import store
from kernelsight.syntax import directives

Candidate = tuple[str, Callable[[], Inputs]]
"""What it is called, and how it is read."""


def made_up(argument: Argument, name: str) -> Array:
    """Integers may be subscripts, so they are 0 unless the host code bounds them."""
    if argument.shape is None or argument.size is None:
        raise UnmeasurableError(f"the size of `{name}` is not known")
    array = Array(tuple(each or 0 for each in argument.shape), "random", dtype=argument.dtype, layout=argument.layout)
    if argument.bounds:
        return replace(array, fill="integers", numbers=(argument.bounds[0], argument.bounds[1] + 1))
    return replace(array, fill="full", numbers=(0,)) if "int" in (argument.dtype or "int") else array


def _on_contents(values: Sequence[Value]) -> tuple[str, ...]:
    fills = {each.fill for each in values if isinstance(each, Array)} - {"file"}
    said = {
        "random": "random fractions",
        "integers": "random integers in their known range",
        "full": "zeros for integers",
    }
    return (f"The arrays' contents are made up: {', '.join(said[each] for each in said if each in fills)}.",) * bool(
        fills
    )


def static_value(argument: Argument, name: str) -> Number | Array:
    """Raises UnmeasurableError."""
    if argument.shape != ():
        if argument.layout == "A":
            raise UnmeasurableError(f"the strides of `{name}` are not known")
        return made_up(argument, name)
    if argument.bounds and argument.bounds[0] == argument.bounds[1]:
        return Number(argument.bounds[0], argument.dtype)
    if argument.span is None or (written := comments.read_number(argument.span.text)) is None:
        raise UnmeasurableError(f"the value of `{name}` is not known")
    return Number(written, argument.dtype)


def _static(launch: Launch, parameters: Sequence[Parameter], origin: str) -> Inputs:
    if launch.arguments is None or launch.shared is None:
        raise UnmeasurableError("its arguments or its shared memory are not known")
    names = [each.name for each in parameters] + [""] * len(launch.arguments)
    values = tuple(map(static_value, launch.arguments, names))
    return Inputs(origin, values, launch.grid or (), launch.block or (), launch.shared, _on_contents(values))


def _noted_values(arguments: Sequence[NotedArgument], folder: Path | None) -> tuple[Value, ...]:
    values: list[Value] = []
    for at, noted in enumerate(arguments):
        if "same_as" in noted:
            values.append(values[noted["same_as"]])
        elif "items" in noted:
            values.append(_noted_values(noted["items"], None))
        elif "layout" in noted:
            array = made_up(Argument(None, noted["dtype"], tuple(noted["shape"]), noted["layout"]), "")
            kept = folder and 0 not in array.shape and folder / str(at)
            array = replace(array, strides=tuple(noted.get("strides", ())))
            values.append(replace(array, fill="file", file=kept) if kept else array)
        elif isinstance(value := constant(noted.get("value"), Path()), int | float | complex):
            values.append(Number(value, noted.get("dtype")))
        else:
            raise UnmeasurableError(f"its argument {at + 1} is neither a number nor an array")
    return tuple(values)


def _recorded(launch: NotedLaunch, folder: Path | None, origin: str) -> Inputs:
    values = _noted_values(launch["arguments"], folder)
    keywords = launch.get("keywords", {})
    grid, block = (
        launch.get("grid", ()),
        [keywords["block_size"]] if "block_size" in keywords else launch.get("block", ()),
    )
    shared, size = launch.get("shared", 0), keywords.get("size")
    return Inputs(origin, values, tuple(grid), tuple(block), shared, _on_contents(values), size)


def _from_recording(kernel: Kernel, snapshot: Snapshot, path: Path) -> Iterator[Candidate]:
    """Those with kept values first. Of a factory's kernels, only the one that this is."""
    named = re.compile(rf"(?:.*[.:])?{re.escape(kernel.name)}(?:<.*>)?")
    entries = [entry for entry in recorded(snapshot, path).entries if named.fullmatch(entry.name)]
    entries = [each for each in entries if each.earlier_namesakes == kernel.earlier_namesakes] or entries
    found = []
    shown = {each.arguments for each in kernel.launches}
    for entry in [
        each for each in entries if any(launch.arguments in shown for launch in each.likely_launches)
    ] or entries:
        assert entry.noted
        found += [store.kept(path, entry.noted, launch) or (launch, None) for launch in entry.noted["launches"]]
    for launch, folder in sorted(found, key=lambda each: each[1] is None):
        origin = "a recorded launch, with its kept values" if folder else "a recorded launch"
        yield origin, partial(_recorded, launch, folder, origin)


def _candidates(kernel: Kernel, parameters: Sequence[Parameter], snapshot: Snapshot, path: Path) -> Iterator[Candidate]:
    """A comment is the user's own choice, so nothing else is tried where there is one."""
    definition = kernel.extent[0] if kernel.extent else kernel.span
    pinned = [*directives.above(definition, kernel.span.line + 1, "launch")]
    for span in pinned:
        origin = f"the launch comment on line {span.shown_line}"
        yield origin, partial(comments.read_launch, span.text, origin)
    if not pinned:
        yield from _from_recording(kernel, snapshot, path)
        for launch in kernel.launches:
            if launch.span:
                origin = f"the launch on line {launch.span.shown_line} of {launch.span.path.name}"
                yield origin, partial(_static, launch, parameters, origin)


def find_inputs(
    kernel: Kernel, parameters: Sequence[Parameter], snapshot: Snapshot, path: Path, fits: Callable[[Inputs], object]
) -> Inputs:
    """The first that `fits` does not refuse. Raises UnmeasurableError."""
    refusals = []
    for origin, read in _candidates(kernel, parameters, snapshot, path):
        try:
            fits(inputs := elementwise.completed(read(), parameters, kernel))
        except UnmeasurableError as error:
            refusals.append(f"in {origin}, {error}")
        else:
            return inputs
    if refusals and refusals[0].startswith("in the launch comment"):
        raise UnmeasurableError(refusals[0])
    python = kernel.statements[0].is_python if kernel.statements else kernel.span.is_python
    cure = f"describe one above it, as in `{'#' if python else '//'} {comments.EXAMPLE}`"
    cure += ", or run `kernelsight record --keep-values 512 -- python ...`" * python
    raise UnmeasurableError(f"{refusals[0] if refusals else 'no launch of it is known'}; {cure}")
