"""The report page's pictures of a dry run: a warp's lanes against sectors or banks, and a roofline."""

from __future__ import annotations

from collections import Counter
from math import log10

from kernelsight.binary.devices import Device
from kernelsight.model.dry_run import Access
from kernelsight.views.charts import svg, text

_LEFT, _CELL = 24, 11
_SECTOR = 32
MAX_WAYS = 8
"""Rows that are drawn of one bank's queue."""


def _x(position: float) -> float:
    return _LEFT + _CELL * position


def _cell(position: int, top: float, style: str) -> str:
    return f'<rect class="{style}" x="{_x(position):.1f}" y="{top}" width="{_CELL - 2}" height="{_CELL - 2}"/>'


def lanes(access: Access) -> str:
    """The costliest request: a line from each lane to the sector, or the bank, that it touches."""
    offsets = {lane: offset for lane, offset in enumerate(access.worst) if offset is not None}
    parts = [text(_LEFT, 12, "lanes 0 to 31", "start")]
    parts += (_cell(lane, 18, "bar" if lane in offsets else "idle") for lane in range(32))
    if access.memory.space == "shared":
        target = {lane: offset // 4 % 32 for lane, offset in offsets.items()}
        words = {offset // 4 + step for offset in offsets.values() for step in range(max(1, access.width // 4))}
        queues = Counter(word % 32 for word in words)
        most = max(queues.values())
        parts += (_cell(bank, 84, "idle") for bank in range(32) if bank not in queues)
        parts += (
            _cell(bank, 84 + _CELL * row, "waste" if row >= -(-len(words) // 32) else "bar")
            for bank, depth in queues.items()
            for row in range(min(depth, MAX_WAYS))
        )
        rows, caption = min(most, MAX_WAYS), f"banks 0 to 31: up to {most} different words in one"
        legend = "served at once", "waiting" + f" ({MAX_WAYS} rows are drawn)" * (most > MAX_WAYS)
    else:
        sectors = sorted({offset // _SECTOR for offset in offsets.values()})
        target = {lane: sectors.index(offset // _SECTOR) for lane, offset in offsets.items()}
        used = Counter(offset // _SECTOR for offset in set(offsets.values()))
        for at, sector in enumerate(sectors):
            height = (2 * _CELL - 2) * min(1, used[sector] * access.width / _SECTOR)
            parts += [
                f'<rect class="waste" x="{_x(at):.1f}" y="84" width="{_CELL - 2}" height="{2 * _CELL - 2}"/>',
                f'<rect class="bar" x="{_x(at):.1f}" y="84" width="{_CELL - 2}" height="{height:.1f}"/>',
            ]
        share = used.total() * access.width / (_SECTOR * len(sectors))
        rows, caption = 2, f"{len(sectors)} sectors of 32 bytes, of which {share:.0%} is used"
        legend = "used", "moved for nothing"
    parts += (f'<path class="link" d="M{_x(a + 0.4):.1f} 28L{_x(b + 0.4):.1f} 83"/>' for a, b in target.items())
    bottom = 84 + _CELL * rows + 14
    for position, style, meaning in zip((0, 11), ("bar", "waste"), legend, strict=True):
        parts += [_cell(position, bottom + 9, style), text(_x(position + 1.3), bottom + 18, meaning, "start")]
    return svg(bottom + 24, f"A warp's lanes against {caption}", [*parts, text(_LEFT, bottom, caption, "start")])


def roofline(device: Device, intensities: dict[str, float]) -> str:
    """Both axes are logarithmic. Each intensity is marked where it meets the roof: a bound, not a measured speed."""
    left, right, top, bottom = 52, 384, 22, 152
    peak, bandwidth = device.teraflops * 1000, device.gigabytes

    def point(intensity: float) -> tuple[float, float]:
        intensity = min(max(intensity, 0.01), 1000)
        speed = max(min(peak, bandwidth * intensity), 1)
        return left + (right - left) * (log10(intensity) + 2) / 5, bottom - (bottom - top) * log10(speed) / 5.3

    parts = [text(point(10**power)[0], bottom + 16, f"{10**power:g}") for power in range(-2, 4)]
    for power, name in ((1, "10 G"), (3, "1 T"), (5, "100 T")):
        y = bottom - (bottom - top) * power / 5.3
        parts += [f'<path class="grid" d="M{left} {y:.1f}H{right}"/>', text(left - 6, y + 4, name, "end")]
    corners = "L".join("{:.1f} {:.1f}".format(*point(each)) for each in (0.01, peak / bandwidth, 1000))
    parts.append(f'<path class="curve" d="M{corners}"/>')
    for row, (name, intensity) in enumerate(intensities.items()):
        # A line leads from each mark down to its label, under the roof.
        (x, y), foot = point(intensity), bottom - 4 - 16 * row
        side, anchor = (5, "start") if x < right - 170 else (-5, "end")
        parts += [
            f'<path class="link" d="M{x:.1f} {y:.1f}V{foot}"/>',
            f'<circle class="{"present hollow" if row else "present"}" cx="{x:.1f}" cy="{y:.1f}" r="4.5"/>',
            text(x + side, foot, f"{name}: {intensity:.3g}", anchor, "mark"),
        ]
    parts.append(text((left + right) / 2, 186, f"FLOP per byte, against FLOP/s in FP32 ({device.name})"))
    return svg(
        190, "Roofline: " + ", ".join(f"{value:.3g} FLOP per byte {name}" for name, value in intensities.items()), parts
    )
