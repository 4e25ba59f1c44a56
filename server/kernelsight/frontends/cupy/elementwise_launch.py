"""The grid and the parameters that CuPy makes of a call of an elementwise kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelsight.frontends.cupy.parameters import Parameter
from kernelsight.frontends.layouts import cupy_array
from kernelsight.model.dry_run import Field
from kernelsight.model.kernel import Argument, Launch


def with_geometry(launch: Launch, parameters: Sequence[Parameter], size: int | None) -> Launch:
    """Only where all is contiguous and nothing is broadcast, so that CuPy makes one axis. `size` is the keyword."""
    pairs = list(zip(parameters, launch.arguments or (), strict=False))
    looped = [argument for parameter, argument in pairs if not parameter.raw and not argument.is_scalar]
    if len({each.shape for each in looped}) > 1 or any(each.layout != "C" for each in looped):
        return launch
    size = looped[0].size if looped else size
    if not size or not launch.threads or size < launch.threads or launch.arguments is None:
        return launch
    given = [each if parameter.raw or each.is_scalar else replace(each, shape=(size,)) for parameter, each in pairs]
    made = [Argument(shape=(size,), layout="C")] * (len(parameters) - len(given))
    indexer = tuple(Field("integer", len(parameters), 8 * at, value) for at, value in enumerate((size, size, 0)))
    fields = (*(cupy_array(*each) for each in enumerate(given + made)), indexer)
    return replace(launch, grid=(-(-size // launch.threads),), fields=fields)
