"""A spy plot that stays readable at any size: entries are counted in bins, and the counts shaded on a log scale."""

from __future__ import annotations

import importlib.util
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._contract.errors import OptionError, UnsupportedError
from .._csr.converting.picture import binned
from .._csr.tensor import CsrTensor
from .._io.atomic import replacing

_MOST_BINS = 400


def bin_counts(a: CsrTensor[Any]) -> tuple[NDArray[np.intp], list[int]]:
    rows, columns, _ = a.to_coo()
    return binned(rows, columns, a.shape, _MOST_BINS)


def plot_pattern(a: CsrTensor[Any], source: str, path: str) -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise UnsupportedError('--plot needs matplotlib. In the sparsecore clone, run: pip install ".[plot]"')
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap, LogNorm
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in ("png", "pdf", "svg"):
        raise OptionError(f"--plot: the name must end in .png, .pdf or .svg; got {path!r}.")
    (counts, steps), (rows, columns) = bin_counts(a), (max(size, 1) for size in a.shape)
    aspect = min(max(rows / columns, 0.25), 4)
    figure = Figure(figsize=(8, 1.2 + 6 * min(aspect, 1)), dpi=150, layout="compressed")
    axes = figure.subplots()
    image = axes.imshow(
        np.ma.masked_equal(counts, 0),
        # Without its palest end, so that a lone entry shows against white.
        cmap=ListedColormap(colormaps["viridis_r"](np.linspace(0.2, 1, 256))),
        norm=LogNorm(1, max(counts.max(), 2)),
        extent=(-0.5, counts.shape[1] * steps[1] - 0.5, counts.shape[0] * steps[0] - 0.5, -0.5),
        interpolation="nearest",
        aspect="auto",
    )
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), xlabel="column", ylabel="row", box_aspect=aspect)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    # A file name is text, even with dollar signs in it.
    axes.set_title(f"{Path(source).name}: {a.nnz:,} entries", parse_math=False)
    if counts.max() > 1:
        figure.colorbar(image, label=f"entries in a bin of {steps[0]:,} x {steps[1]:,}", shrink=0.8)
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=kind)
