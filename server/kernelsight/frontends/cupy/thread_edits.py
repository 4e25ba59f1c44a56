"""Spells the mends of what a dry run finds, for CUDA C++ that Python launches."""

from __future__ import annotations

from kernelsight.frontends.api import required
from kernelsight.frontends.cuda_cpp.thread_edits import CppThreadEdits
from kernelsight.frontends.python_names import append_argument
from kernelsight.model.kernel import Launch
from kernelsight.model.text import Edit


class CupyThreadEdits(CppThreadEdits):
    python_host = True

    def give_shared(self, launch: Launch, size: str) -> list[Edit]:
        if launch.shared_span:
            return [launch.shared_span.replace(size)]
        return required([append_argument(launch.span, f"shared_mem={size}") if launch.span else None])
