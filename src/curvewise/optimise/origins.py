"""What x far from 0 does to a formula, whose parameters must be reported in the user's x."""

import math

import numpy as np
from numpy.typing import NDArray

from curvewise.data.source import Source
from curvewise.data.weighting import sample_in_order
from curvewise.errors import FitError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.formula.model import as_curve
from curvewise.objective.backends import backend_for
from curvewise.objective.levenberg import Optimum
from curvewise.objective.objective import Objective
from curvewise.objective.problem import Problem
from curvewise.optimise.multistart.search import multistart
from curvewise.regression.constraints import Box

# x is far from 0 if that is this many times its range.
_FAR = 100
_SAMPLE = 4096


def is_far(rows: Source) -> bool:
    low, high = rows.x_range
    return rows.columns == 1 and 0 < _FAR * (high - low) < min(abs(low), abs(high))


def beyond_float64(rows: Source) -> FitError:
    low = rows.x_range[0]
    example = f", such as {low:.12g}" if rows.columns == 1 and math.isfinite(low) else ""
    return FitError(
        "A parameter or its variance is beyond the range or the precision of float64. "
        f"Write the model in x - x0, with a number x0 near the data{example}."
    )


def from_near_origin(problem: Problem, box: Box, best: Optimum) -> Optimum | None:
    """A better optimum, found by fitting x - x0 and moving back; None if there is none.

    Where the model can absorb the shift and yet that optimum cannot be reached in the user's x,
    float64 cannot hold it, and any other answer would be wrong.
    """
    model, rows = problem.model, problem.rows
    # A grid or an equation's x0 cannot be moved, and peaks are written in x - center already.
    if not model.is_pointwise or model.untied.structure.trajectory or model.peaks:
        return None
    sample, origin = sample_in_order(rows, _SAMPLE), rows.x_range[0]
    near = sample.replace(x=sample.x - origin)
    unstarted = box._replace(start=np.where(box.free, np.nan, box.start))
    found = multistart(model, near, unstarted).distinct[0]
    if found.objective == math.inf:
        return None
    found = Objective(model, near).minimise(box.starting(found.point))
    worth = found.objective * (1 + (1 + 30 * (sample.n < rows.n)) / sample.n)
    if _rss(model, sample, best.point) <= worth + (1e-7 * found.local.found.magnitude[0]) ** 2:
        return None
    drift = _drift(model, near.x, found.point, box.free)
    if drift is None:
        return None
    # The first start suits positions and phases; the second, amplitudes that absorb the shift.
    backend = backend_for(model, box, near.x, found.point[None])
    absorbed = backend.project(as_curve(sample), found.point[None], exactly=True).points[0]
    for start in (found.point - origin * drift, absorbed):
        moved = Objective(model, rows).minimise(box.starting(start))
        if _rss(model, sample, moved.point) <= worth:
            return moved
    raise beyond_float64(rows)


def _rss(model: Model, rows: Source, point: Array) -> float:
    with np.errstate(all="ignore"):
        rss = model.linearise(rows, point).rss(np.zeros(model.size))
    return math.inf if math.isnan(rss) else rss


def _drift(model: Model, x: Array, point: Array, free: NDArray[np.bool_]) -> Array | None:
    """The change of parameters that does what a unit shift of x does, if there is one."""
    if not hasattr(model, "slope"):
        return None
    slope = model.slope().evaluate(x, point)
    columns = model.jacobian(x, point)[free]
    lengths = np.linalg.norm(columns, axis=1)
    if len(x) < len(point) + 2 or not (np.isfinite(slope).all() and 0 < lengths.min() < math.inf):
        return None
    drift = np.zeros(len(point))
    drift[free] = np.linalg.lstsq(columns.T / lengths, slope)[0] / lengths
    if np.linalg.norm(drift[free] @ columns - slope) > 1e-5 * np.linalg.norm(slope):
        return None
    # What is only rounding error would be multiplied by the whole shift.
    drift[free] *= np.abs(drift[free]) * lengths > 1e-5 * np.linalg.norm(slope)
    return drift
