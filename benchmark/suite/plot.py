"""Speed against footprint on the traces, as SVG."""

import math
import statistics
from dataclasses import dataclass
from html import escape

from results import Results

WIDTH, HEIGHT = 760, 440
LEFT, RIGHT, TOP, BOTTOM = 68, WIDTH - 24, 60, HEIGHT - 54
LETTER, LINE = 7.4, 16  # about the size of a label's character

# It brings its own background, since an image cannot know the colour of its page.
STYLE = """
text { font: 13px system-ui, "DejaVu Sans", sans-serif; fill: #1f2328 }
.page { fill: #ffffff; stroke: #d1d9e0 } .grid { stroke: #e3e7eb } .note { fill: #59636e }
.title { font-size: 16px; font-weight: 600 } .faint { opacity: 0.35 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117; stroke: #3d444d }
  .grid { stroke: #262c36 } .note { fill: #9198a1 }
}"""

# Each has a contrast of 3 to 1 or more on both backgrounds.
COLOURS = {
    "cistern": "#1f7ae0",
    "declared": "#0f9aa8",
    "driver": "#3f9b2f",
    "pytorch": "#d9542b",
    "expandable": "#b8820a",
    "rmm": "#9560e0",
    "umf": "#7d8590",
}

Point = tuple[float, float]
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Axis:
    """Logarithmic, from the first tick to the last."""

    ticks: list[float]
    start: float
    end: float

    def place(self, value: float) -> float:
        share = math.log(value / self.ticks[0]) / math.log(self.ticks[-1] / self.ticks[0])
        return self.start + share * (self.end - self.start)


def around(values: list[float], steps: list[float]) -> list[float]:
    low = max((step for step in steps if step <= min(values)), default=steps[0])
    high = min((step for step in steps if step > max(values)), default=steps[-1])
    return [step for step in steps if low <= step <= high]


def text(x: float, y: float, words: str, attributes: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def frame(across: Axis, up: Axis, hardware: str) -> list[str]:
    middle = 'text-anchor="middle"'
    parts = [
        f'<rect class="page" x="0.5" y="0.5" width="{WIDTH - 1}" height="{HEIGHT - 1}" rx="6"/>',
        text(LEFT, 26, "Speed against footprint: lower left is better", 'class="title"'),
        text(LEFT, 45, f"{hardware}. Small dots are traces; large, their mean.", 'class="note"'),
        text((LEFT + RIGHT) / 2, HEIGHT - 14, "Peak held / peak requested", middle),
        text(-(TOP + BOTTOM) / 2, 20, "ns per warm event", f'{middle} transform="rotate(-90)"'),
    ]
    for tick in across.ticks:
        x = across.place(tick)
        parts.append(f'<path class="grid" d="M{x:.0f} {TOP}V{BOTTOM}"/>')
        parts.append(text(x, BOTTOM + 18, f"{tick:g}", f'class="note" {middle}'))
    for tick in up.ticks:
        y = up.place(tick)
        parts.append(f'<path class="grid" d="M{LEFT} {y:.0f}H{RIGHT}"/>')
        parts.append(text(LEFT - 10, y + 4, f"{tick:,g}", 'class="note" text-anchor="end"'))
    return parts


def overlap(one: Box, other: Box) -> float:
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    return max(width, 0) * max(height, 0)


def square(centre: Point, radius: float) -> Box:
    return centre[0] - radius, centre[1] - radius, centre[0] + radius, centre[1] + radius


def free_place(centre: Point, title: str, taken: list[Box]) -> Box:
    """Where beside its dot a label covers the least."""
    width = LETTER * len(title)
    choices = [
        (x, y, x + width, y + LINE)
        for y in (centre[1] - LINE / 2, centre[1] - LINE - 4, centre[1] + 4)
        for x in (centre[0] + 12, centre[0] - 12 - width)
        if x >= LEFT and x + width <= RIGHT
    ]
    return min(choices, key=lambda box: sum(overlap(box, other) for other in taken))


def draw(results: Results) -> str:
    rows = results.group("trace")
    figures = {
        key: list(zip(held, results.each(key, rows), strict=True))
        for key in COLOURS
        if (held := results.each(key, rows, "held"))
    }
    if not figures:
        raise ValueError("the results hold no trace that was replayed on a GPU")
    every = [point for points in figures.values() for point in points]
    ratios = [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 20, 50, 100, 1e3, 1e6]
    times = [digit * 10.0**power for power in range(8) for digit in (1, 2, 5)]
    across = Axis(around([1, *(held for held, _ in every)], ratios), LEFT + 12, RIGHT)
    up = Axis(around([ns for _, ns in every], times), BOTTOM, TOP)

    parts = frame(across, up, results.hardware.split(",")[0])
    centres = {}
    taken = []
    for key, points in figures.items():
        dots = [(across.place(held), up.place(ns)) for held, ns in points]
        for x, y in dots:
            parts.append(
                f'<circle class="faint" cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{COLOURS[key]}"/>'
            )
        # On logarithmic axes the geometric mean lies at the centre.
        centres[key] = statistics.mean(x for x, _ in dots), statistics.mean(y for _, y in dots)
        taken += [square(centres[key], 10), *(square(dot, 3) for dot in dots)]
    for key, (x, y) in centres.items():
        box = free_place((x, y), results.titles[key], taken)
        taken.append(box)
        parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="7" fill="{COLOURS[key]}"/>')
        edge, anchor = (box[0], "start") if box[0] > x else (box[2], "end")
        style = f'text-anchor="{anchor}" style="fill: {COLOURS[key]}; font-weight: 600"'
        parts.append(text(edge, box[3] - 3, results.titles[key], style))
    size = f'width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">'
    title = "<title>Time per event against peak memory held, for Cistern and its peers</title>"
    return "\n".join([opening, title, f"<style>{STYLE}\n</style>", *parts, "</svg>"])
