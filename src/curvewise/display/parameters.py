"""Pictures of the parameters: the joint regions of two, and the profile likelihood of one."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from curvewise.errors import InputError
from curvewise.inference.estimates import Estimate, quantile
from curvewise.inference.fitted import FittedModel
from curvewise.kernels.arrays import Array
from curvewise.present import style
from curvewise.present.wording import percent
from curvewise.probability.arguments import fraction

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@style.style()
def plot_ellipse(
    fit: FittedModel, first: str, second: str, levels: Any, ax: "Axes | None"
) -> "Figure":
    if first == second or not all(0 < fit[name].stderr < math.inf for name in (first, second)):
        raise InputError("An ellipse needs two different parameters with finite, non-zero errors.")
    levels = sorted({fraction(level, "level") for level in np.atleast_1d(levels)}, reverse=True)
    i, j = fit.names.index(first), fit.names.index(second)
    values, errors, correlation = fit.params[[i, j]], fit.stderr[[i, j]], fit.corr[i, j]
    turn = np.linspace(0, 2 * np.pi, 200)
    outline = errors * np.column_stack([np.cos(turn), np.cos(turn + math.acos(correlation))])
    ax = style.axes(ax, (4.2, 3.8))
    for rank, level in enumerate(levels, 1):
        edge = values + _radius(level, fit.solution.t_dof) * outline
        shade = (style.BAND, 0.6 * rank / len(levels))
        ax.fill(*edge.T, fc=shade, ec=style.CURVE, lw=1, label=percent(level))
    ax.plot(*values, "+", color=style.INK, markersize=8)
    ax.set(xlabel=style.plain(first), ylabel=style.plain(second))
    ax.locator_params(nbins=4)
    if errors[0] < max(abs(values[0]), 1) / 100:  # Labels with many digits would run together.
        ax.tick_params("x", labelrotation=30)
    ax.set_title(f"correlation {correlation:.3f}".replace("-", "−"), fontsize=10, loc="right")
    ax.legend(loc="upper left" if correlation > 0 else "upper right", reverse=True, handlelength=1)
    return style.figure_of(ax)


def _radius(level: float, dof: float) -> float:
    """The root of twice the quantile of F(2, dof), which has a closed form."""
    square = -2 * math.log1p(-level)
    return math.sqrt(square if dof == math.inf else dof * math.expm1(square / dof))


def plot_profile(fit: FittedModel, name: str, level: float, ax: "Axes | None") -> "Figure":
    """The profile, beside the parabola that the standard error implies."""
    estimate, dofs = fit.estimate(name, level), np.broadcast_to(fit.intervals.dofs, len(fit.names))
    target = quantile(level, dofs[fit.names.index(name)])
    values, scores = _trace(fit, estimate, target)
    ends = np.clip(estimate.interval, values[0], values[-1])
    label = f"{percent(level)} interval" + " (unbounded)" * (
        not np.isfinite(estimate.interval).all()
    )
    with style.style():
        ax = style.axes(ax, (4.8, 3.6))
        ax.plot(values, np.square(scores), color=style.CURVE, label="profile")
        if np.isfinite(estimate.stderr):
            rise = np.square((values - estimate.value) / estimate.stderr)
            rise[rise > 1.7 * target**2] = np.nan  # Leaves room for the legend.
            ax.plot(values, rise, "--", color=style.GUIDE, lw=1.2, label="from the standard error")
        ax.fill_between(
            ends, 0, target**2, color=style.BAND, alpha=style.BAND_ALPHA, lw=0, label=label
        )
        ax.set(xlabel=style.plain(name), ylabel="rise in χ²", ylim=(0, 2.35 * target**2))
        ax.legend(loc="upper center")
    return style.figure_of(ax)


def _trace(fit: FittedModel, estimate: Estimate, target: float) -> Array:
    """Values, and square roots of the rise in χ², which equal `target` at the interval's ends."""
    fit.rows.held()
    value, is_known = estimate.value, estimate.stderr < np.inf or fit.intervals.are_profiled
    if not (estimate.stderr > 0 and is_known):
        raise InputError(f"{estimate.name} has no profile, as it is fixed or its error is unknown.")
    profile = fit.intervals.profile(fit.names.index(estimate.name))
    ends = np.array(profile.interval(1.3 * target))
    ends = np.where(np.isfinite(ends), ends, estimate.interval)
    reaches = abs(ends - value)
    reach = 5 * reaches[np.isfinite(reaches)].max(initial=min(profile.unit, abs(value)))
    lower, upper = (profile.trace(end, 40) for end in ends.clip(value - reach, value + reach))
    return np.array([point[:2] for point in lower[::-1] + upper]).T
