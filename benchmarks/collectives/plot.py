"""Draws the comparisons as one SVG: each contender's speed over the best rival's, by size."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

COLUMNS = 4
WIDTH, HEIGHT = 236, 200  # of a panel
LEFT, RIGHT, TOP, BOTTOM = 44, 22, 30, 36  # its margins
HEADER = 58
COLOURS = ["#c8321e", "#1f6fb2", "#58b0d8", "#777777", "#b3a369", "#e08a1e"]


@dataclass(frozen=True)
class Panel:
    title: str
    sizes: tuple[int, ...]
    times: dict[str, list[float]]  # Rankwise first, and then its rivals

    def speedups(self, rival: str | None = None) -> list[float]:
        """Rankwise's speed over a rival's at each size; by default, over the best one's there."""
        ours, *rivals = self.times.values()
        if rival is not None:
            rivals = [self.times[rival]]
        return [min(theirs) / own for own, *theirs in zip(ours, *rivals, strict=True)]


def size_name(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def line(points: list[tuple[float, float]], colour: str, width: float) -> str:
    listed = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{listed}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def draw_panel(panel: Panel, colours: dict[str, str]) -> Iterator[str]:
    best = [min(times) for times in zip(*list(panel.times.values())[1:], strict=True)]
    doublings = {
        name: [math.log2(rival / own) for rival, own in zip(best, times, strict=True)]
        for name, times in panel.times.items()
    }
    lowest = math.floor(min(-1, *map(min, doublings.values())))
    highest = math.ceil(max(1, *map(max, doublings.values())))

    def x_of(index: int) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * index / max(len(panel.sizes) - 1, 1)

    def y_of(doubling: float) -> float:
        return TOP + (HEIGHT - TOP - BOTTOM) * (highest - doubling) / (highest - lowest)

    yield text((LEFT + WIDTH - RIGHT) / 2, TOP - 12, panel.title, style='font-weight="bold"')
    step = math.ceil((highest - lowest) / 6)
    for doubling in range(lowest, highest + 1):
        if doubling % step == 0:
            y = y_of(doubling)
            yield line([(LEFT, y), (WIDTH - RIGHT, y)], "#e2e2e2" if doubling else "#999999", 1)
            label = str(2**doubling) if doubling >= 0 else f"1/{2**-doubling}"
            yield text(LEFT - 8, y + 4, label, "end")
    for index, size in enumerate(panel.sizes):
        yield text(x_of(index), HEIGHT - BOTTOM + 16, size_name(size), style='font-size="10"')
    for place, (name, values) in reversed(list(enumerate(doublings.items()))):
        points = [(x_of(index), y_of(value)) for index, value in enumerate(values)]
        yield line(points, colours[name], 1.5 if place else 2.5)
        for x, y in points:
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{colours[name]}"/>'


def draw(panels: list[Panel]) -> str:
    names = dict.fromkeys(name for panel in panels for name in panel.times)
    colours = dict(zip(names, COLOURS, strict=False))
    width, height = COLUMNS * WIDTH, HEADER + HEIGHT * math.ceil(len(panels) / COLUMNS)
    heading = "Speed as a multiple of the best rival's at each size (higher is faster)"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(width / 2, 22, heading, style='font-size="14" font-weight="bold"'),
    ]
    for index, (name, colour) in enumerate(colours.items()):
        x = 16 + index * (width - 16) / len(colours)
        parts += [line([(x, 42), (x + 20, 42)], colour, 3), text(x + 26, 46, name, "start")]
    for index, panel in enumerate(panels):
        row, column = divmod(index, COLUMNS)
        parts.append(f'<g transform="translate({column * WIDTH},{HEADER + row * HEIGHT})">')
        parts += [*draw_panel(panel, colours), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
