"""One least-squares descent from a start, by the fastest route for the model and the rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.data.triangle import Triangle
from curvewise.kernels.arrays import Array
from curvewise.kernels.curves import OUTCOME, RSS
from curvewise.kernels.levenberg import CONVERGED
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.models.formula.model import Formula, as_curve
from curvewise.solvers.constraints import Box
from curvewise.solvers.linear.reduction import reduce
from curvewise.solvers.nonlinear.engines import Descents, engine_for, report_of
from curvewise.solvers.nonlinear.levenberg import TOLERANCE, Dense, Optimum, minimise

# Up to these many rows, and products in one pass, a descent is short enough for one kernel call.
_FEW_ROWS, _FEW_PRODUCTS = 1 << 15, 1 << 22
_PILOT_ROWS = 4096
# With many rows, the last step, which is taken unseen, gains several digits on this.
_BIG_TOLERANCE = 1e-5


class Local(NamedTuple):
    """A stack of one descent, over the free parameters `columns`. The first are `linear`."""

    found: Descents
    columns: NDArray[np.intp]
    linear: int

    @property
    def triangle(self) -> Triangle:
        return Triangle(self.found.triangles[0], int(self.found.n[0]))


def descend(
    model: Model, rows: Source, box: Box, tolerance: float = TOLERANCE, *, is_near: bool = False
) -> Optimum:
    """The optimum nearest to `box.start`. Its point is in parameters, and it has a `Local`.

    Many rows are approached through a sample, unless the start `is_near` already.
    """
    if isinstance(model, Basis):
        triangle = reduce(model, rows).dense()
        triangle = triangle.transformed(model.to_coefficients(np.eye(model.size)))
        return _driven(lambda point: triangle.shifted(-point), box, box.free, rows, tolerance)
    if not isinstance(model, Formula):
        return _at_once(model, rows.held(), box, tolerance)
    if isinstance(rows, Rows) and rows.n <= min(_FEW_ROWS, _FEW_PRODUCTS // (model.size + 1) ** 2):
        return _at_once(model, rows, box, tolerance)
    if rows.n > _FEW_ROWS and not is_near and tolerance <= TOLERANCE:
        box = _approach(model, rows.sample(_PILOT_ROWS), box)
    linearise = partial(model.linearise, rows)
    linear = model.program.linear_among(box.free)
    return _driven(linearise, box, linear, rows, max(tolerance, _BIG_TOLERANCE))


def _at_once(model: Model, rows: Rows, box: Box, tolerance: float) -> Optimum:
    starts = box.start[None]
    engine = engine_for(model, box, rows.x, starts)
    found = engine.from_starts(as_curve(rows), starts, tolerance)
    if rows.sigma is not None:
        found.triangles[:] /= rows.sigma
        found.rss[:] /= rows.sigma**2
        found.magnitude[:] /= rows.sigma
    local, report = Local(found, engine.columns, engine.linear), found.report
    return Optimum(found.points[0], report.item(RSS), local, report.item(OUTCOME) == CONVERGED)


def _approach(model: Model, sample: Rows, box: Box) -> Box:
    """Start from the sample's optimum, unless the sample may have missed a narrow feature."""
    pilot = _at_once(model, sample, box, 1e-2)
    before = Dense(model.linearise(sample, box.start)).rss
    is_clearly_better = before > pilot.objective * (1 + (50 + 5 * model.size) / sample.n)
    return box.starting(pilot.point) if is_clearly_better else box


def _driven(
    linearise: Callable[[Array], Triangle],
    box: Box,
    linear: NDArray[np.bool_],
    rows: Source,
    tolerance: float,
) -> Optimum:
    largest = max(map(abs, rows.y_range))
    is_known = largest < math.inf and not rows.sigma_per_row
    magnitude = largest * math.sqrt(rows.n) / (rows.sigma or 1.0) if is_known else 0.0
    best = minimise(linearise, box, linear=linear, tolerance=tolerance, magnitude=magnitude)
    columns = np.r_[np.flatnonzero(linear), np.flatnonzero(box.free & ~linear)]
    with np.errstate(all="ignore"):
        triangle = best.local.triangle.transformed(np.eye(len(linear))[:, columns])
    report = np.array([report_of(best, rows.n, 0.0, magnitude)])
    found = Descents(best.point[None], triangle.matrix[None], report)
    return best._replace(local=Local(found, columns, int(linear.sum())))
