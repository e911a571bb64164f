"""What the lessons share: a form for their results, a grid of panels, and a little data."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike

import curvewise as cw
from curvewise.kernels.arrays import Array
from curvewise.present import style
from curvewise.present.listing import Listing


class Within(NamedTuple):
    """The range of a setting, as in `points: Annotated[int, Within(3, 1000)]`."""

    least: float
    most: float


class Outcome(NamedTuple):
    figure: Figure
    numbers: dict[str, Any]
    tables: Sequence[Listing] = ()


Seed = Annotated[int, Within(0, 2**32 - 1)]

# Midpoints of [0, 1], so that a mean over them is an integral.
GRID = (np.arange(1000) + 0.5) / 1000
BUMPS = cw.Gaussians(centers=np.linspace(0, 1, 24), width=0.1)

# One simulated draw of sine(x) + Uniform(-0.8, 0.8), which the classical tables were made from.
_TEN_VALUES = (
    *(0.07905845, 0.988091696, 1.150262985, 0.938865623, 0.220848878),
    *(-0.107740041, -0.965240854, -0.357653082, 0.098922709, -0.187304487),
)


def sine(x: Array) -> Array:
    return np.sin(2 * np.pi * x)


def noisy_sine(x: Array, rng: np.random.Generator) -> Array:
    return sine(x) + rng.uniform(-0.8, 0.8, len(x))


def sine_sample(points: int, seed: int) -> tuple[Array, Array]:
    """Evenly spaced readings of `noisy_sine`. Ten points with seed 0 are the classical sample."""
    x = np.linspace(0, 1, points)
    classical = (points, seed) == (10, 0)
    return x, np.array(_TEN_VALUES) if classical else noisy_sine(x, np.random.default_rng(seed))


def fanning_line(points: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """y = (3 + e) x, where e has variance 0.3."""
    x = rng.uniform(0, 5, points)
    return x, (3 + rng.normal(0, 0.3**0.5, points)) * x


def error(curve: Callable[[Array], Array], x: Array, y: Array) -> float:
    """Half the mean squared residual."""
    return float(np.mean((curve(x) - y) ** 2) / 2)


def distance_from_sine(curve: Callable[[Array], Array]) -> float:
    """The integral of |curve - sine| from 0 to 1."""
    return float(np.mean(abs(curve(GRID) - sine(GRID))))


def panels(*rows: int, height: float = 3.5) -> tuple[Figure, list[Axes]]:
    """A figure with so many panels in each row, and those panels in reading order."""
    figure = style.new_figure((10.5, height * len(rows)))
    strips = figure.add_gridspec(len(rows))
    grids = [strips[row].subgridspec(1, count) for row, count in enumerate(rows)]
    return figure, [figure.add_subplot(grid[j]) for grid in grids for j in range(grid.ncols)]


def plain_log_ticks(ax: Axes) -> None:
    """Label short logarithmic axes 0.5, 1, 2, 5, rather than with powers of ten."""
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def draw_data(ax: Axes, x: ArrayLike, y: ArrayLike, **look: Any) -> None:
    ax.plot(x, y, "o", **{"color": style.DATA, "label": "data", "zorder": 3, **look})


def draw_band(ax: Axes, x: Array, lower: Array, upper: Array, label: str) -> None:
    ax.fill_between(x, lower, upper, color=style.BAND, alpha=style.BAND_ALPHA, lw=0, label=label)


def draw_truth(ax: Axes, x: ArrayLike, y: ArrayLike) -> None:
    ax.plot(x, y, "--", color=style.TRUTH, label="truth")


def draw_sine_fit(ax: Axes, fit: cw.Fit, x: Array, y: Array, title: str) -> None:
    draw_data(ax, x, y, markersize=4 if len(x) < 50 else 2)
    draw_truth(ax, GRID, sine(GRID))
    ax.plot(GRID, fit(GRID), color=style.CURVE, label="fit")
    ax.set(title=title, xlabel="x", ylabel="y", ylim=(-2, 2))
