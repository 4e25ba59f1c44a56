"""What the times and outputs of a run amount to."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kernelsight.agent.messages.measure import MeasureReply
from kernelsight.engine.verdicts import Verdict
from kernelsight.model.findings import Fix
from kernelsight.model.kernel import Kernel

NOISE = 1.02
"""A change by less than this factor is not called one: where memory lies can make as much."""
RESOLUTION = 0.5e-6
"""Seconds that CUDA's events can tell apart."""


def duration(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * factor:.{2 if seconds * factor < 10 else 1}f} {unit}"


@dataclass(frozen=True)
class Speed:
    """Of the fixed kernel, as a multiple of the original's: the quartiles of the rounds' ratios."""

    low: float
    ratio: float
    high: float
    outcome: Literal["faster", "slower", "within noise"]

    @staticmethod
    def of(before: Sequence[float], after: Sequence[float]) -> Speed:
        ratios = [max(a, RESOLUTION) / max(b, RESOLUTION) for a, b in zip(before, after, strict=True)]
        low, ratio, high = statistics.quantiles(ratios, n=4, method="inclusive")
        if abs(statistics.median(before) - statistics.median(after)) <= RESOLUTION:
            return Speed(low, ratio, high, "within noise")
        faster, slower = low > 1 and ratio >= NOISE, high < 1 and ratio <= 1 / NOISE
        return Speed(low, ratio, high, "faster" if faster else "slower" if slower else "within noise")

    def __str__(self) -> str:
        factor = 1 / self.ratio if self.outcome == "slower" else self.ratio
        return self.outcome if self.outcome == "within noise" else f"{factor:.2f}x {self.outcome}"


@dataclass(frozen=True)
class Measurement:
    """Of a fix against the original, or of a kernel alone."""

    kernel: Kernel
    fix: Fix | None
    reply: MeasureReply
    origin: str = ""
    notes: tuple[str, ...] = ()
    comparable: bool = True

    @property
    def error(self) -> str | None:
        return self.reply.get("error")

    @property
    def medians(self) -> list[float]:
        return [statistics.median(each) for each in self.reply.get("times", ())]

    @property
    def speed(self) -> Speed | None:
        return Speed.of(*self.reply["times"]) if self.fix and not self.error else None

    @property
    def verdict(self) -> Verdict | None:
        speed = self.speed
        return Verdict(speed.outcome == "slower", f"measured {speed} on {self.reply['device']}") if speed else None

    @property
    def timing(self) -> str:
        rounds, medians = self.reply["times"][0], " -> ".join(map(duration, self.medians))
        if (speed := self.speed) is None:
            low, _, high = statistics.quantiles(rounds, n=4, method="inclusive")
            return f"{medians} (the middle half of {len(rounds)} runs: {duration(low)} to {duration(high)})"
        low, high = (1 / speed.high, 1 / speed.low) if speed.outcome == "slower" else (speed.low, speed.high)
        return f"{speed} ({medians}; the middle half of {len(rounds)} rounds: {low:.2f}x to {high:.2f}x)"

    @property
    def outputs(self) -> str:
        if not self.comparable:
            return "not compared"
        if (difference := self.reply.get("difference")) is None:
            return "identical"
        text = f"differ by up to {difference['absolute']:.3g} in `{difference['name']}`"
        text += f", whose largest value is {difference['scale']:.3g}"
        return text if self.reply["repeats"] else f"{text}; so do two runs of the original"

    def sentences(self) -> list[str]:
        if self.error:
            return [f"Not measured: {self.error}."]
        found = [f"On {self.reply['device']}: {self.timing}."]
        found += [f"Outputs{'' if self.outputs.startswith('differ') else ' are'} {self.outputs}."] if self.fix else []
        found += [f"Inputs are those of {self.origin}.", *self.notes]
        return found if self.reply["writes"] else [*found, "With these inputs, the kernel changes none of its arrays."]
