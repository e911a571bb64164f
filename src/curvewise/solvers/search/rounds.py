"""The search, on growing samples of the rows."""

from itertools import islice

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.formula.model import Formula
from curvewise.noise.base import in_order_of_x
from curvewise.solvers.constraints import Box
from curvewise.solvers.nonlinear.engines import Engine, engine_for
from curvewise.solvers.nonlinear.levenberg import Optimum
from curvewise.solvers.search.hints import Hints
from curvewise.solvers.search.pool import Pool

# The search runs on samples of these sizes in turn, each begun from the optima of the last.
SAMPLES = (600, 6000, 60_000)


def search(model: Model, rows: Source, box: Box, seed: int = 0) -> list[Optimum]:
    """Distinct least-squares optima, best first. Their objectives are those of a sample.

    Parameters that have a start begin there. If the curve was nowhere finite, the only optimum
    has an infinite objective.
    """
    rng = np.random.default_rng(seed)
    if isinstance(model, Formula) or _is_pointwise(model, rows.held(), box, rng):
        widest = in_order_of_x(rows.sample(SAMPLES[-1]))
        samples = [widest.sample(size) for size in SAMPLES[:-1] if 2 * size <= widest.n]
    else:
        widest, samples = rows.held(), []
    first, *later = *samples, widest
    pool = Pool(engine_to_search(model, first, box, rng), first, widest, rng, None)
    pool.explore()
    for sample in later:
        pool = Pool(pool.engine, sample, widest, rng, pool)
        pool.explore()
    return pool.optima()


def engine_to_search(model: Model, rows: Rows, box: Box, rng: np.random.Generator) -> Engine:
    is_tried = not isinstance(model, Formula) and rows.n
    trials = _blind_points(rows, box, rng) if is_tried else np.empty((0, model.size))
    return engine_for(model, box, rows.x, trials)


def _blind_points(rows: Rows, box: Box, rng: np.random.Generator) -> Array:
    blind = Hints(rows, rows.y - np.median(rows.y), rng).blind(200 * len(box.start))
    return box.starting(np.where(np.isnan(box.start), blind.reshape(200, -1), box.start)).start


def _is_pointwise(model: Model, rows: Rows, box: Box, rng: np.random.Generator) -> bool:
    """Whether a function's value at a row is the same among few rows, in another order."""
    some = rng.integers(rows.n, size=min(rows.n // 2 + 1, 50))
    points = _blind_points(rows.sample(SAMPLES[0]), box, rng)
    curves = ((point, model.evaluate(rows.x, point)[some]) for point in points)
    telling = ((p, curve) for p, curve in curves if np.isfinite(curve).all() and np.ptp(curve))
    try:
        agreements = [
            np.abs(model.evaluate(rows.x[some], point) - curve).max() <= 1e-9 * np.ptp(curve)
            for point, curve in islice(telling, 4)
        ]
    except Exception:  # A function that needs its own rows may raise anything at others.
        return False
    return bool(agreements) and all(agreements)
