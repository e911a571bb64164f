"""Draws the fit of an image: the data, the fit and the residuals, side by side."""

from typing import TYPE_CHECKING, Any

import numpy as np

from curvewise.display.residuals import residual_label, shown_residuals
from curvewise.display.summary import x_labels
from curvewise.inference.fitted import FittedCurve
from curvewise.present.style import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Rows that were not given as an image are drawn as one if they fill a grid of this many a side.
_LEAST_SIDE = 8
_MISSING = "0.75"


def is_image(fit: FittedCurve) -> bool:
    rows = fit.rows
    if not rows.in_memory or rows.columns != 2 or rows.own_columns != 2:
        return False
    sides = [len(np.unique(column)) for column in rows.held().x.T]
    is_filled = rows.n <= sides[0] * sides[1] <= 2 * (rows.n + rows.dropped)
    return bool(rows.labels.shape) or (is_filled and min(sides) >= _LEAST_SIDE)


def draw_image(
    figure: "Figure",
    fit: FittedCurve,
    residuals: bool = True,
    logy: bool = False,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **_unused: Any,
) -> "Figure":
    """`logy` makes the colours logarithmic."""
    from matplotlib import colormaps
    from matplotlib.colors import CenteredNorm, LogNorm, Normalize

    rows = fit.rows.held()
    x, y, spread = _grids(rows)
    data, curve = spread(rows.y), fit.curve_at(np.column_stack([x.ravel(), y.ravel()]))
    norm = (LogNorm if logy else Normalize)()
    norm.autoscale(np.r_[rows.y, curve[np.isfinite(curve)]])
    panels = {"data": (data, norm, "viridis"), "fit": (curve.reshape(x.shape), norm, "viridis")}
    if residuals:
        panels[residual_label(fit)] = spread(shown_residuals(fit, rows)), CenteredNorm(), "RdBu_r"
    tallness = float(np.clip(x.shape[0] / x.shape[1], 0.4, 1.6))
    figure.set_size_inches(0.6 + 2.7 * len(panels), 1.5 + 2.6 * tallness)
    axes = figure.subplots(1, len(panels), sharex=True, sharey=True)
    labels = x_labels(rows)
    for ax, (title, (values, scale, colours)) in zip(axes, panels.items(), strict=True):
        shades = colormaps[colours].with_extremes(bad=_MISSING)
        mesh = ax.pcolormesh(x, y, values, norm=scale, cmap=shades, rasterized=True)
        ax.set(title=title, xlabel=plain(labels[0] if xlabel is None else xlabel))
        ax.set_box_aspect(tallness)
        figure.colorbar(mesh, ax=ax, location="bottom", aspect=16, pad=0.03)
    axes[0].set_ylabel(plain(labels[1] if ylabel is None else ylabel))
    return figure


def _grids(rows: Any) -> Any:
    """x and y at each pixel, and a function that lays out a value for each row in that shape."""
    given = rows.x if rows.given_x is None else rows.given_x
    given = given[np.isfinite(given).all(axis=1)]
    across, up = (np.unique(column) for column in given.T)
    if (shape := rows.labels.shape) and len(across) * len(up) > len(given) == np.prod(shape):
        x, y = given.T.reshape(2, *shape)  # The grid is turned or bent.
        return x, y, lambda values: rows.in_input_order(values).reshape(shape)

    def spread(values: Any) -> Any:
        image = np.full((len(up), len(across)), np.nan)
        image[up.searchsorted(rows.x[:, 1]), across.searchsorted(rows.x[:, 0])] = values
        return image

    return *np.meshgrid(across, up), spread
