"""The chart: each peer's time as a multiple of loopwise's, on a logarithmic axis."""

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.contenders import CONTENDERS, PEERS

MARKS = {
    "jax": ("o", "#0072b2"),
    "numba": ("s", "#009e73"),
    "drjit": ("D", "#d55e00"),
    "tensorflow": ("^", "#e69f00"),
    "python": ("x", "#777777"),
}
# Text stays text, and the same figures give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "loopwise", "font.size": 10}


@mpl.rc_context(STYLE)
def draw(suite, path):
    workloads = suite.workloads()
    chart = Figure(figsize=(8, 1.3 + 0.36 * len(workloads)), layout="constrained")
    axes = chart.subplots()
    axes.axvline(1, color="black", linewidth=1.5, label="loopwise")
    contenders = suite.among(*PEERS, "python")
    for place, name in enumerate(contenders):
        shift = 0.09 * (place - (len(contenders) - 1) / 2)  # So that ties do not hide each other.
        leads = [(suite.lead(x, name), row + shift) for row, x in enumerate(workloads)]
        if points := [point for point in leads if point[0]]:
            marker, color = MARKS[name]
            label = CONTENDERS[name].title
            axes.plot(*zip(*points, strict=True), marker, color=color, label=label)
    for row in range(0, len(workloads), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", zorder=0)
    axes.set_xscale("log")
    axes.set_xlim(left=min(0.5, axes.get_xlim()[0]))
    axes.set_ylim(len(workloads) - 0.5, -0.5)
    axes.set_yticks(range(len(workloads)), [x.name for x in workloads])
    axes.set_xlabel("Time as a multiple of loopwise's: to the right of the line is slower")
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:,g}")
    axes.xaxis.set_minor_formatter("")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#dddddd")
    axes.spines[["top", "left", "right"]].set_visible(False)
    chart.legend(loc="outside upper center", ncols=6, frameon=False, columnspacing=1.2)
    chart.savefig(path, metadata={"Date": None})
