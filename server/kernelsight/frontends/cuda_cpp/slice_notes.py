"""Says of each kernel of a slice what was left out, and why it has no counts if it has none."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelsight.frontends.api import Subject
from kernelsight.frontends.cuda_cpp import torch_headers
from kernelsight.frontends.cuda_cpp.host_code import PLACEHOLDER
from kernelsight.frontends.cuda_cpp.slices import Slice
from kernelsight.frontends.outcomes import noted
from kernelsight.model.kernel import Kernel


def _doubts(kernel: Kernel, cut: Slice) -> list[str]:
    """Which of its instantiations may be missing."""
    own = [each for each in cut.wanted if each.kernel.span == kernel.span and cut.refers_to(each)]
    if not own and cut.host and kernel.name in cut.host.doubtful:
        return ["Some of its instantiations may be missing, as host code that names it does not compile."]
    return [
        f"The instantiation for the launch on line {each.launch.shown_line} of {each.launch.path.name} may be"
        " missing, as its template arguments are not evident; a `kernelsight: instantiate` comment can name it."
        for each in own
        if each.launch
    ]


def _takes_a_placeholder(kernel: Kernel, cut: Slice) -> bool:
    """A lambda is named after the function that it stands in, whose parameters are not its own."""
    types = re.findall(r"\w+", re.sub(r"\([^()]*\)::\{lambda", "", kernel.signature))
    return kernel.binary is not None and not {*cut.altered, PLACEHOLDER}.isdisjoint(types)


def _refused(subjects: Sequence[Subject], cut: Slice) -> Iterator[Subject]:
    for instance, reason in cut.refused.items():
        base = next(
            (each.kernel for each in subjects if each.kernel.span == instance.kernel.span and each.listed), None
        )
        if base and instance.kernel.template and instance.kernel.name not in cut.lacking:
            blank = Kernel(base.name, base.span, base.target, base.extent, instance.name or "", notes=base.notes)
            yield Subject(replace(blank, reason=f"this instantiation is not compiled: {reason}"))


def labelled(subjects: Sequence[Subject], cut: Slice, nvrtc: bool, why: str) -> list[Subject]:
    by = "NVRTC, whose counts can differ from nvcc's" if nvrtc else "nvcc"
    end = "" if nvrtc else "."  # it would be copied with the command that installs nvcc
    label = f"Only a device-only slice was compiled, by {by}, and host code is not checked: {why}{end}"
    lost = [
        (cut.unit.texts[part.path].locate(part.item.start, part.item.end), need)
        for part, need in cut.casualties.items()
    ]
    way_out = "; install that header, or name its folder with `-I` in the setting `flags`" if cut.missing else ""
    found = []
    for subject in subjects:
        kernel, doubts = subject.kernel, _doubts(subject.kernel, cut)
        stands_in = cut.stands_in and (cut.device_code_uses_torch or torch_headers.NAMES.search(kernel.signature))
        subject = noted(subject, [label, *([torch_headers.NOTE] if stands_in else []), *doubts])
        if need := next((need for span, need in lost if span and span.contains(kernel.span)), None):
            subject = replace(subject, pins=()).updated(reason=f"it needs {need}, which is not available{way_out}")
        elif _takes_a_placeholder(kernel, cut):
            subject = subject.updated(binary=None, reason=f"the layout of a type that it takes is not known: {why}")
        elif not kernel.binary and not subject.problems and doubts:
            subject = subject.updated(reason=f"its template arguments are not evident without the host code: {why}")
        elif not kernel.binary and subject.pins and cut.missing:
            subject = subject.updated(reason=f"{why}, and in the rest {kernel.reason}")
        found.append(subject.updated(signature=kernel.signature.replace(PLACEHOLDER, "?")))
    return [*found, *_refused(found, cut)]
