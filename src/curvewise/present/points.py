"""Draws any number of points quickly, without losing the stray ones."""

from typing import TYPE_CHECKING, Any

import numpy as np

from curvewise.present.style import DATA

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ERROR_BARS = 300
# More points than this become an image in vector files, and a density beyond the second limit.
MOST_VECTOR_POINTS, MOST_POINTS = 1000, 20_000
_CELLS = (360, 200)
_BLOCK = 1 << 16


def draw_points(
    ax: "Axes",
    x: Any,
    y: Any,
    colour: str = DATA,
    marker: str = "o",
    errors: tuple[Any, Any] = (None, None),
    count: int | None = None,
) -> Any:
    """Returns a handle for the legend. `errors` are of x and y; `count` is of the whole panel."""
    count = len(x) if count is None else count
    look: dict[str, Any] = {"color": colour, "marker": marker, "linestyle": "", "mew": 0}
    if len(x) > MOST_POINTS:
        _draw_density(ax, x, y, colour)
        return ax.plot([], [], "s", color=colour, alpha=0.5, markersize=7, mew=0)[0]
    look["markersize"] = float(np.clip(13 / max(count, 1) ** 0.25, 1.6, 4.8))
    if count <= MOST_ERROR_BARS and any(error is not None for error in errors):
        return ax.errorbar(x, y, errors[1], errors[0], elinewidth=0.8, zorder=2.5, **look)
    few = count <= MOST_VECTOR_POINTS
    look |= {
        "alpha": 0.85 if few else 16 / count**0.5,
        "zorder": 2.5 if count <= MOST_ERROR_BARS else 1.2,
    }
    return ax.plot(x, y, rasterized=not few, **look)[0]


def _draw_density(ax: "Axes", x: Any, y: Any, colour: str) -> None:
    """Shade each small cell by the logarithm of its count, and mark lone points with dots."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba

    scales = ax.xaxis.get_transform(), ax.yaxis.get_transform()
    x, y = scales[0].transform(x), scales[1].transform(y)
    tallness = min(ax.get_position().height / 0.6, 1)
    across, up = _edges(x, _CELLS[0]), _edges(y, max(int(_CELLS[1] * tallness), 20))
    counts = np.zeros((len(up) - 1, len(across) - 1))
    for start in range(0, len(x), _BLOCK):
        block = slice(start, start + _BLOCK)
        cells = _cell_of(y[block], up) * counts.shape[1] + _cell_of(x[block], across)
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    shades = LinearSegmentedColormap.from_list("", [to_rgba(colour, 0.3), to_rgba(colour, 0.7)])
    across, up = scales[0].inverted().transform(across), scales[1].inverted().transform(up)
    mesh = ax.pcolormesh(
        across,
        up,
        np.ma.masked_equal(counts, 0),
        cmap=shades,
        norm=LogNorm(1, max(counts.max(), 2)),
        rasterized=True,
        zorder=0.5,
    )
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 2), (5, 5)).sum(axis=(2, 3))
    row, column = np.nonzero((counts > 0) & (nearby <= 2))
    strays = (across[column] + across[column + 1]) / 2, (up[row] + up[row + 1]) / 2
    ax.plot(*strays, "o", color=colour, markersize=2, mew=0, alpha=0.6, rasterized=True, zorder=1)


def _edges(values: Any, cells: int) -> Any:
    low, high = values.min(), values.max()
    margin = 0 if low < high else 0.05 * abs(low) or 1.0
    return np.linspace(low - margin, high + margin, cells + 1)


def _cell_of(values: Any, edges: Any) -> Any:
    cells = len(edges) - 1
    places = ((values - edges[0]) * (cells / (edges[-1] - edges[0]))).astype(np.intp)
    return np.minimum(places, cells - 1, out=places)
