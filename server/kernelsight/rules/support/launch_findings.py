"""Grades a launch's faults by how certain they are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Guard, Launch


def _hedged(finding: Finding, sentence: str, safe: bool) -> Finding:
    proposals = tuple(replace(each, safe=each.safe and safe) for each in finding.proposals)
    return replace(finding, severity="warning", message=f"{finding.message} {sentence}", proposals=proposals)


def graded(
    launches: Sequence[Launch], guards: set[Guard], check: Callable[[Launch], Iterable[Finding]]
) -> Iterator[Finding]:
    """A fault is an error only if the launch and the facts are certain. Behind one of `guards` it is no fault."""
    guarded = [each for each in launches if not each.guards.isdisjoint(guards)]
    best: dict[object, tuple[int, Finding]] = {}

    def keep(rank: int, finding: Finding, shown: Finding) -> None:
        key = finding.span, finding.message
        if key not in best or rank < best[key][0]:
            best[key] = rank, shown

    for launch in launches:
        # A recording does not say which of the launches it saw.
        if not launch.guards.isdisjoint(guards) or (launch.span is None and any(each.block for each in guarded)):
            continue
        for finding in check(launch.proved):
            if launch.certain:
                keep(0, finding, finding)
            else:
                keep(1, finding, _hedged(finding, "That is if the launch happens, which is decided at run time.", True))
        for finding in check(launch) if launch.rests_on else ():
            keep(2, finding, _hedged(finding, f"That is if {launch.rests_on}.", False))
    return (finding for _, finding in best.values())
