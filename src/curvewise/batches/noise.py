"""The noise of a batch: some of the curves choose its kind, and many more settle its shape."""

import math
import statistics
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from curvewise.batches.batch import Batch
from curvewise.batches.inputs import Inputs
from curvewise.batches.sampling import at_even_ranks, typical_curves
from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import AUTO, GAUSSIAN, Likelihood
from curvewise.likelihoods.misfit import Misfit
from curvewise.likelihoods.relative import Relative
from curvewise.likelihoods.screen import ALL_ROWS, departures
from curvewise.optimise.pipeline import is_in_doubt, with_chosen_noise
from curvewise.results.fits import Numbers

# More curves are screened only if two of the first few fail.
_FIRST, _VOTERS = 8, 24
# Fewer curves than this each learn their own shape. Of more, about so many values settle it.
_FEWEST_POOLED, _POOLED_VALUES = 50, 1 << 13
# The z score of all the voters together at which the noise grows with the curve.
_GROWING = 3.5


def pooled_noise(
    noise: Likelihood, inputs: Inputs, model: Any, options: Any, starts: Any
) -> Likelihood | None:
    """With the shape that curves from all over the batch share; None if each is to have its own."""
    is_open = noise.is_normal and not (noise.is_known or noise.is_pooled)
    if not is_open or inputs.count < _FEWEST_POOLED:
        return None
    jobs = typical_curves(inputs, max(_POOLED_VALUES // inputs.y.shape[-1], _VOTERS))
    if not len(jobs):
        return None
    some, starts = inputs.take(jobs), None if starts is None else starts[jobs]
    with suppress(FitError, InputError):
        pooled = Batch(some, model, options).pooled_noise(starts)
        # With the levels of several responses settled, the kind of noise is still to be chosen.
        return pooled.having(inner=AUTO) if pooled and noise.name == "auto" else pooled
    return None


def common_noise(curves: Any, numbers: Numbers) -> Likelihood:
    """From the `numbers` of least squares, which stands unless a fifth of the curves reject it."""
    doubted: list[int] = []
    count, growth = len(numbers.ok), 0.0
    # Voters are picked by the rank of their residual sums, whatever the order of the curves.
    rss, stride = np.where(numbers.ok, numbers.rss, 0), _VOTERS // _FIRST
    jobs = at_even_ranks(_VOTERS, rss, *numbers.params.T)[::-1].tolist()
    jobs = [job for first in range(stride) for job in jobs[first::stride]]
    for some in jobs[:_FIRST], jobs[_FIRST:]:
        for job, is_doubted, score in _screened(curves, numbers, some, count >= 4 * _FEWEST_POOLED):
            doubted, growth = doubted + [job] * is_doubted, growth + score
        if len(doubted) < 2 and growth < 2 * math.sqrt(_FIRST):
            break
    # Noise that grows too little for one curve to show it can be plain in many.
    is_growing = growth > _GROWING * math.sqrt(_VOTERS)
    unelected = Relative().having(is_chosen=True) if is_growing else GAUSSIAN
    quorum = 0.2 * len(jobs) + 0.75
    votes: dict[str, list[Any]] = {}
    for job in doubted if len(doubted) >= quorum else ():
        with suppress(FitError, InputError):
            fit = curves.fit_of(job, numbers.params[job])
            noise = with_chosen_noise(fit.problem, fit.solution)[0].noise
            if noise.argument not in ("auto", "normal"):
                votes.setdefault(str(noise.argument), []).append(noise)
        if max(map(len, votes.values()), default=0) >= quorum + 1:
            break
    if sum(map(len, votes.values())) < quorum:
        return unelected
    name, alike = max(votes.items(), key=lambda vote: len(vote[1]))
    if len(alike) < 2 < len(jobs):  # Stray votes for different noises are no agreement.
        return unelected
    if name != Misfit.name:
        return alike[0]
    return alike[0].having(widening=statistics.median(each.widening for each in alike))


def _screened(
    curves: Any, numbers: Numbers, jobs: list[int], scores_growth: bool
) -> Iterator[tuple[int, bool, float]]:
    """Each curve, whether its residuals fail the screen, and the `_growth` of their size."""
    size, shared = curves.problem.model.size, curves.projection
    if shared and shared.rows.n <= ALL_ROWS and (numbers.n[jobs] == shared.rows.n).all() and jobs:
        # These need no fits of their own.
        y = curves.stack.y[jobs]
        means, effective = shared.curves(y), shared.zero.effective
        doubts = [
            departures(shared.rows, *each, effective) > 0 for each in zip(y, means, strict=True)
        ]
        scores = _growth(y, means, size) if scores_growth else np.zeros(len(jobs))
        yield from zip(jobs, doubts, scores.tolist(), strict=True)
        return
    for job in jobs:
        with suppress(FitError, InputError):
            fit, score = curves.fit_of(job, numbers.params[job]), 0.0
            if scores_growth and fit.problem.noise.is_least_squares:
                rows = fit.rows.held()
                score = float(_growth(rows.y, fit.curve_at(rows.x), size))
            yield job, is_in_doubt(fit.problem, fit.solution), score


def _growth(y: Array, mean: Array, size: int) -> Array:
    """For each curve, the z score of the correlation between its size and that of its residuals."""
    count, both = y.shape[-1], np.abs([y - mean, mean])
    both -= both.sum(axis=-1, keepdims=True) / count
    spread = np.sqrt(np.vecdot(both, both)).prod(axis=0)
    # Among few rows, leverage alone sets the size of a residual. Mere rounding says nothing.
    is_telling = (np.ptp(both[0], axis=-1) > 1e-7 * np.ptp(mean, axis=-1)) & (count >= 5 * size)
    return np.vecdot(*both) * math.sqrt(count) / np.where(is_telling & (spread > 0), spread, np.inf)
