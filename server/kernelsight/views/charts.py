"""Small SVG charts. They carry classes and no colours, so that a style sheet can theme them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

_WIDTH, _HEIGHT = 400, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 42, 384, 22, 152


def text(x: float, y: float, content: object, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" class="{style}">{escape(str(content))}</text>'


def svg(height: int, description: str, parts: Sequence[str]) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{escape(description)}">{"".join(parts)}</svg>'


def percent_curve(points: Mapping[int, int], present: tuple[int, int], ticks: Sequence[int], unit: str) -> str:
    """Each value holds from the point before it up to its own. The axis ends at the last tick."""

    def x(value: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * min(value / ticks[-1], 1)

    def y(percent: int) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * percent / 100

    parts = [text(x(tick), _BOTTOM + 16, tick) for tick in ticks]
    for percent in range(0, 101, 25):
        parts += [f'<path class="grid" d="M{_LEFT} {y(percent)}H{_RIGHT}"/>']
        parts += [text(_LEFT - 6, y(percent) + 4, f"{percent}%", "end")]
    steps = "".join(f"V{y(percent):.1f}H{x(value):.1f}" for value, percent in points.items())
    at, label = (x(present[0]), y(present[1])), f"{present[1]}% at {present[0]}"
    parts += [
        f'<path class="curve" d="M{_LEFT} {y(next(iter(points.values()))):.1f}{steps}"/>',
        f'<circle class="present" cx="{at[0]:.1f}" cy="{at[1]:.1f}" r="4.5"/>',
        text(min(max(at[0], _LEFT + 36), _RIGHT - 40), at[1] - 10, label, style="mark"),
        text((_LEFT + _RIGHT) / 2, _HEIGHT - 4, unit),
    ]
    return svg(_HEIGHT, f"Occupancy by {unit}: now {label}", parts)


def bars(amounts: Mapping[str, int]) -> str:
    most, total, parts = max(1, *amounts.values()), max(1, sum(amounts.values())), []
    for row, (name, amount) in enumerate(amounts.items()):
        top, length = 22 * row + 2, 250 * amount / most
        parts += [
            text(58, top + 12, name, "end"),
            f'<rect class="bar" x="66" y="{top}" width="{length:.1f}" height="15" rx="2"/>',
            text(72 + length, top + 12, f"{amount:,} ({amount / total:.0%})", "start"),
        ]
    return svg(22 * len(amounts), ", ".join(f"{amount} {name}" for name, amount in amounts.items()), parts)
