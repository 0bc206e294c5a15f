"""The chart of the ratios."""

from __future__ import annotations

import statistics
from pathlib import Path


def draw(ratios: dict[str, list[float]], path: Path) -> None:
    """Draw each operation's geometric mean as a bar from 1, and each matrix as a dot."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.27 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    for place, found in enumerate(ratios.values()):
        mean = statistics.geometric_mean(found)
        axes.barh(place, mean - 1, left=1, height=0.6, color="#8db8e0" if mean >= 1 else "#e8a08c")
        axes.plot(found, [place] * len(found), ".", color="#222222", markersize=4)
    ticks = [0.5, 1, 2, 4, 8, 16]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set(
        ylim=(len(ratios) - 0.4, -0.6), xlabel="speed over the fastest peer (bar: geometric mean; dot: one matrix)"
    )
    axes.axvline(1, color="#222222", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
