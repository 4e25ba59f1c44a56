"""The kernel that PyCUDA writes around the operation of an `ElementwiseKernel`."""

from __future__ import annotations

import re
from dataclasses import replace

from kernelsight.frontends.embedded.addresses import listed_arguments
from kernelsight.frontends.embedded.definitions import Definition
from kernelsight.frontends.embedded.text import standing_for
from kernelsight.launches.python import strings
from kernelsight.launches.python.certainty import judged
from kernelsight.launches.python.values import Symbol
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.mapped import MappedText

_HEAD = """%(preamble)s
extern "C" __global__ void %(name)s(%(in_params)s, {bounds})
{{
size_t tid = threadIdx.x;
size_t total_threads = gridDim.x*blockDim.x;
size_t cta_start = blockDim.x*blockIdx.x;
{index} i;
%(loop_prep)s;
{loops}
%(after_loop)s;
}}
"""
_BODY = "{\n%(operation)s;\n}"
_STEPPED = "for (i = start + (cta_start + tid)*step; i {} stop; i += total_threads*step) "
_WHOLE = _HEAD.format(
    bounds="unsigned long n", index="size_t", loops=f"for (i = cta_start + tid; i < n; i += total_threads) {_BODY}"
)
_PART = _HEAD.format(
    bounds="long start, long stop, long step",
    index="long",
    loops=f"if (step < 0) {{ {_STEPPED.format('>')}{_BODY} }} else {{ {_STEPPED.format('<')}{_BODY} }}",
)
_DROPPED = re.compile(r"\b(?:const|volatile|__restrict__|restrict)\b")
"""PyCUDA keeps only the type and the name of each parameter."""


def takes_part(event: Symbol) -> bool:
    """Whether a call is for a range of the elements, which is another kernel."""
    return any(event.keywords.get(each) is not None for each in ("range", "slice"))


def source(definition: Definition, for_part: bool) -> MappedText:
    texts: dict[str, str] = {
        each: definition.text(each) for each in ("preamble", "loop_prep", "operation", "after_loop")
    }
    listed = definition.text("in_params")
    edges = [0, *(at for found in _DROPPED.finditer(listed) for at in found.span()), len(listed)]
    texts["in_params"] = MappedText.concat(listed.cut(*each) for each in zip(edges[::2], edges[1::2], strict=True))
    texts["name"] = standing_for(definition.text("name") or "kernel", definition.anchor)
    header = "#include <pycuda-complex.hpp>\n" if "pycuda::" in "".join(texts.values()) else ""
    return strings.mapped(strings.percent(header + (_PART if for_part else _WHOLE), texts))


def _as_written(event: Symbol) -> Launch:
    """Its grid and block depend on the GPU. Scalars are converted, and the first array gives the length."""
    given = listed_arguments(event.parts[1:], event.site, getattr(event.site and event.site.node, "args", ()))
    if given is None or takes_part(event):
        return Launch(event.span)
    first = next((each for each in given if not each.is_scalar), Argument())
    length = Argument(dtype="uint64", shape=(), bounds=(first.size, first.size) if first.size else None)
    return Launch(event.span, (*(replace(each, python=False) for each in given), length))


def read_launch(event: Symbol) -> Launch:
    return judged(event, _as_written)
