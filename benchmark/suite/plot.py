"""Speed against footprint on the traces, as SVG."""

import io
import statistics

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from results import Results

COLOURS = {
    "cistern": "#1f7ae0",
    "declared": "#0f9aa8",
    "native": "#123f8c",
    "driver": "#3f9b2f",
    "pytorch": "#d9542b",
    "expandable": "#b8820a",
    "rmm": "#9560e0",
    "umf": "#7d8590",
    "umf-ur": "#3d444d",
    "umpire": "#d6409f",
}


def draw(results: Results) -> str:
    rows = results.group("trace")
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    for key, colour in COLOURS.items():
        if not (held := results.each(key, rows, "held")):
            continue
        ns = results.each(key, rows)
        axes.plot(held, ns, "o", color=colour, markersize=5, alpha=0.35)
        mean = statistics.geometric_mean(held), statistics.geometric_mean(ns)
        dot = {"label": results.titles[key], "gid": key, "zorder": 4 if key == "cistern" else 3}
        axes.plot(*mean, "o", color=colour, markersize=11, markeredgecolor="white", **dot)
    if not axes.lines:
        raise ValueError("the results hold no trace that was replayed on a GPU")

    hardware = results.hardware.split(",")[0]
    figure.suptitle("Speed against footprint: lower left is better", fontweight="bold")
    axes.set_title(f"{hardware}. Small dots are traces; large, their mean.", fontsize="medium")
    axes.set(xlabel="Peak held / peak requested", ylabel="ns per warm event")
    for axis, ticks in (axes.xaxis, (1, 1.25, 1.5, 2, 3, 4, 6)), (axes.yaxis, (1, 2, 5)):
        axis.set_major_locator(LogLocator(subs=ticks))
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_locator(NullLocator())
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    image = io.StringIO()
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cistern"}):
        figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue().rstrip()
