"""Many curves on one design, each of which chooses the strength of a quadratic penalty.

One decomposition makes the problem diagonal for all of them. Along a direction with the singular
value s, a curve of strength λ keeps the share 1/(1 + λ/s²) of its least-squares fit.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from curvewise.batches.stack import Stack
from curvewise.errors import FitError
from curvewise.kernels.threads import map_ranges
from curvewise.models.base import weighted_block
from curvewise.objective.problem import Problem
from curvewise.priors.leave_one_out import RidgeFamily
from curvewise.regression.reduction import reduce
from curvewise.results.fits import Numbers

_CHUNK_VALUES, _MOST_SHARED = 1 << 14, 1 << 22


def fit_shrunk(problem: Problem, stack: Stack, advance: Callable[[int], None]) -> Numbers | None:
    """None if the curves cannot share one. A curve with gaps is left with `ok` false."""
    model, prior, rows = problem.model, problem.prior, problem.rows.held()
    if (sigmas := stack.shared_sigmas()) is None or problem.is_confined or prior.is_flat:
        return None
    kept = slice(None) if rows.kept is None else rows.kept
    rows = rows.replace(sigma=None, sigmas=sigmas[kept])
    if not (model.size < rows.n <= _MOST_SHARED // model.size and (rows.sigmas > 0).all()):
        return None
    try:
        triangle = reduce(model, rows)
    except FitError:  # The curves may lack the very point at which the model is undefined.
        return None
    if (term := prior.sole_term(model, triangle)) is None or not len(term.rows):
        return None
    family = RidgeFamily(model, triangle.dense(), term)
    if len(family.squares) < model.size:
        return None
    block, to_params = weighted_block(model, rows), model.to_params(family.directions)
    # The weakest directions have lost some of their orthogonality to rounding.
    curves, factor = np.linalg.qr(block[:-1].T @ family.directions)
    curves = (curves * np.sign(factor.diagonal())).T
    numbers = Numbers.blank(model.size, stack.count)
    shared = replace(problem, rows=rows, rescale=problem.estimates_noise)

    @np.errstate(all="ignore")
    def work(first: int, stop: int) -> int:
        y = stack.y[first:stop][:, kept] / rows.sigmas + block[-1]
        along, size = y @ curves.T, np.vecdot(y, y)
        rest = np.square(y - along @ curves).sum(axis=1)
        # A curve that the model meets exactly leaves only rounding to choose by.
        if not len(own := np.flatnonzero(rest > 1e-20 * size)):
            return 0
        jobs, each = first + own, family.of_curves(curves, y[own], along[own], rest[own])
        ratios = prior.strengths_of(shared, triangle, each)[:, None] / family.squares
        shares = 1 / (1 + ratios)
        numbers.params[jobs] = (shares * each.along) @ to_params.T
        numbers.stderr[jobs] = np.sqrt(shares @ np.square(to_params).T)
        numbers.rss[jobs] = rest[own] + np.square(ratios * shares * each.along).sum(axis=1)
        numbers.n[jobs] = rows.n
        numbers.ok[jobs] = (numbers.stderr[jobs] < math.inf).all(axis=1)
        if problem.estimates_noise:
            numbers.estimate_noise(jobs, shares.sum(axis=1))
        return int(np.count_nonzero(numbers.ok[jobs]))

    for finished in map_ranges(work, stack.count, max(_CHUNK_VALUES // rows.n, 1)):
        advance(finished)
    return numbers
