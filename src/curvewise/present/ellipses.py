"""Draws the joint confidence regions of two parameters."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from curvewise.present import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_ellipses(
    ax: "Axes",
    names: Sequence[str],
    values: Any,
    errors: Any,
    correlation: float,
    radii: dict[str, float],
) -> None:
    """`radii` are in standard errors, keyed by their labels."""
    turn = np.linspace(0, 2 * np.pi, 200)
    outline = errors * np.column_stack([np.cos(turn), np.cos(turn + math.acos(correlation))])
    for rank, (label, radius) in enumerate(sorted(radii.items(), key=lambda pair: -pair[1]), 1):
        shade = (style.BAND, 0.6 * rank / len(radii))
        ax.fill(*(values + radius * outline).T, fc=shade, ec=style.CURVE, lw=1, label=label)
    ax.plot(*values, "+", color=style.INK, markersize=8)
    ax.set(xlabel=style.plain(names[0]), ylabel=style.plain(names[1]))
    ax.locator_params(nbins=4)
    if errors[0] < max(abs(values[0]), 1) / 100:  # Labels with many digits would run together.
        ax.tick_params("x", labelrotation=30)
    ax.set_title(f"correlation {correlation:.3f}".replace("-", "−"), fontsize=10, loc="right")
    ax.legend(loc="upper left" if correlation > 0 else "upper right", reverse=True, handlelength=1)
