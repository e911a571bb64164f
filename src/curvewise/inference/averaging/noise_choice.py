"""Finds the noise of the automatic curve.

Constant, independent noise stands unless the screen of its residuals doubts it, and another
noise, learned together with its own curve, then has more evidence. The size of the noise is
chosen first, and its correlation second.

Kass and Raftery (1995), Bayes factors, J. Am. Statist. Assoc. 90, 773.
"""

import math
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import in_order_of_x
from curvewise.inference.averaging.binning import BINS
from curvewise.inference.averaging.families import RESOLUTION
from curvewise.inference.averaging.irls import Learner, MixtureFit, Trial, pseudo_residuals
from curvewise.inference.averaging.mixture import Mixture, is_degenerate, solve_average
from curvewise.inference.averaging.ties import NO_TIES, ties_of, without_repeats
from curvewise.kernels.arrays import Array
from curvewise.kernels.screening import CORRELATED, UNEVEN
from curvewise.likelihoods.autoregressive import Autoregressive
from curvewise.likelihoods.base import AUTO, GAUSSIAN
from curvewise.likelihoods.binomial import Binomial
from curvewise.likelihoods.heteroscedastic import Heteroscedastic
from curvewise.likelihoods.outcomes import for_outcomes
from curvewise.likelihoods.poisson import Poisson
from curvewise.likelihoods.relative import Relative
from curvewise.likelihoods.replicates import Replicates
from curvewise.likelihoods.screen import departures, samples
from curvewise.likelihoods.series import Series
from curvewise.models.base import curve_of
from curvewise.objective.problem import Problem

# With fewer rows no noise is chosen, and with fewer distinct x no serial correlation.
_FEWEST_ROWS, _FEWEST_IN_SERIES, _SHORT_SERIES = 10, 20, 35
# The log Bayes factors that uneven noise, and a correlation, need.
_UNEVEN_BAR, _CORRELATED_BAR = 2.0, 0.3
# The prior odds of a noise grow as this power of the factor by which it simplifies the curve.
_PARSIMONY = 2.0
# A correlation whose first round falls short by more log evidence than this is given up.
_HOPELESS = 4.0
# A weaker correlation does little harm. One over a larger share of x is part of the curve.
_WEAKEST, _LONGEST = 0.2, 0.15
# The screen's bars are lower by this many standard deviations, since the curve hides some noise.
# They are higher for pseudo-residuals, which overlap.
_SLACK, _PSEUDO_SLACK = 0.2, -0.8
# The curve hides more of a correlation, in proportion to its effective parameters for each x.
_SLACK_PER_SHARE = 10.0
# A curve with this many effective parameters for each row may have swallowed the noise.
_SUPPLE = 0.4
# Uneven noise needs this much more evidence if it takes over this share of the variance of y,
# most of which the curve explained before: a peak of a few rows can pass for such noise.
_TAKEOVER_BAR, _TAKEOVER = 8.0, 0.04
# Counts have a variance within these multiples of their mean.
_DISPERSIONS = 0.6, 1.4


def solve_automatic(problem: Problem) -> Mixture:
    """The automatic curve under the problem's noise, or under the likeliest if that is "auto"."""
    source, noise = problem.rows, problem.noise
    if source.censored is not None and noise.argument == "auto":
        return _beside_limits(problem)
    may_choose = noise.name == "auto" and source.n >= _FEWEST_ROWS
    if may_choose and _are_outcomes(source):
        noise = Binomial()
    problem = replace(problem, noise=GAUSSIAN if noise.is_least_squares else noise)
    if is_degenerate(problem):
        return solve_average(problem)
    if noise.is_least_squares and (source.n > 2 * BINS or not source.in_memory):
        # So many rows are not sorted unless a sample of them gives cause.
        mixture = solve_average(problem)
        if not (source.in_memory and _has_cause(problem, mixture, may_choose)):
            return mixture
    noise = problem.noise.bind(source.held(), problem.rescale)
    learner = _learner(problem, noise)
    if not noise.is_least_squares:
        return learner.conclude(learner.fit(noise.stabilised(source.held())))
    first = learner.fitter(noise)(learner.rows)
    if may_choose and _shows_noise(learner.rows, first):
        learner, trial = _choose_size(learner, Trial(first.mixture.log_evidence, noise, first))
        trial = _choose_correlation(learner, trial)
        if not trial.noise.is_least_squares:
            return learner.conclude(trial)
    repeats, members = source.n / learner.rows.n, []
    for own, solved in first.mixture.members:
        solution = (
            replace(solved, rss=solved.rss * repeats, triangle=None) if repeats > 1 else solved
        )
        members.append((replace(problem, model=own.model, prior=own.prior), solution))
    return first.mixture._replace(members=members)


def _beside_limits(problem: Problem) -> Mixture:
    """The rows that are clear of the limits choose the noise, and then all rows are fitted."""
    rows = problem.rows.held()
    plain = solve_automatic(replace(problem, noise=for_outcomes(GAUSSIAN, rows)))
    best, solved = plain.members[0]
    clear = solved.noise.as_measured(rows, partial(curve_of, best.model, solved.coefficients))
    if clear.n < _FEWEST_ROWS:
        return plain
    noise = solve_automatic(replace(problem, rows=clear, noise=AUTO)).members[0][1].noise
    if noise.is_least_squares or not noise.marginal.is_normal:
        return plain
    return solve_automatic(replace(problem, noise=for_outcomes(noise, rows)))


def _learner(problem: Problem, noise: Any) -> Learner:
    rows, marginal = problem.rows.held(), noise.marginal
    if not (noise.is_independent or noise.is_local):
        return Learner(problem, rows, NO_TIES)
    rows = in_order_of_x(rows)
    # Equal readings are no surprise in counts, and no danger if the noise is known.
    if not noise.is_estimated or not (noise.is_normal or marginal.discounts_outliers):
        return Learner(problem, rows, NO_TIES)
    if not (rows.y[1:] == rows.y[:-1]).any():
        return Learner(problem, rows, NO_TIES)
    rows = without_repeats(rows) or rows
    return Learner(problem, rows, ties_of(rows))


def _has_cause(problem: Problem, mixture: Mixture, may_choose: bool) -> bool:
    rows: Any = problem.rows
    picked = reduce(np.union1d, samples(rows))
    sample, (best, solved) = in_order_of_x(rows.take(picked)), mixture.members[0]
    if problem.estimates_noise and without_repeats(sample):
        return True
    mean, effective = curve_of(best.model, solved.coefficients, sample.x), solved.effective
    return may_choose and departures(sample, sample.y, mean, effective * sample.n / rows.n) > 0


def _screen(learner: Learner, fit: MixtureFit, slack: float, residuals: Array | None = None) -> int:
    """The departures of the weighted residuals, or of others in their place."""
    rows, kept = learner.rows, learner.ties.informative
    mean = fit.curve(rows.x)
    y = mean + (rows.y - mean if residuals is None else residuals) / fit.rows.errors
    if kept is not None:
        rows, y, mean = rows.take(kept), y[kept], mean[kept]
    return departures(rows, y, mean, min(fit.effective, _SUPPLE * rows.n), slack)


def _choose_size(learner: Learner, constant: Trial) -> tuple[Learner, Trial]:
    rows, first = learner.rows, constant.fit
    is_uneven = _screen(learner, first, _SLACK) & UNEVEN
    is_supple = first.effective > min(_SUPPLE * rows.n, _FEWEST_ROWS)
    if is_supple and not is_uneven and rows.n >= _FEWEST_IN_SERIES:
        # The curve may have swallowed the noise where it is largest. Pseudo-residuals show that,
        # unless they are far larger than the noise, and so mostly show the curve's bends.
        pseudo = pseudo_residuals(rows)
        if first.effective > _SUPPLE * rows.n or np.abs(pseudo).mean() < 2 * first.scale:
            is_uneven = _screen(learner, first, _PSEUDO_SLACK, pseudo) & UNEVEN
    if (is_uneven or learner.ties is not NO_TIES) and _are_counts(rows):
        learner = Learner(replace(learner.problem, noise=Poisson()), rows, NO_TIES)
        return learner, learner.fit(Poisson().bind(rows, False).stabilised(rows))
    if not is_uneven:
        return learner, constant
    sizes = Relative(), Heteroscedastic()
    trials = (learner.fit(size, first) for size in sizes)
    before = np.square(rows.y - first.curve(rows.x)).sum()

    def odds(trial: Trial) -> float:
        after = np.square(rows.y - trial.fit.curve(rows.x)).sum()
        takes_over = after > max(3 * before, _TAKEOVER * rows.totals.squares_about_mean)
        return _log_odds(constant, trial) - _TAKEOVER_BAR * takes_over

    best = max(trials, key=odds)
    return learner, best if odds(best) > _UNEVEN_BAR else constant


def _choose_correlation(learner: Learner, independent: Trial) -> Trial:
    rows, last, best = learner.rows, independent.fit, independent
    if not independent.noise.is_normal:
        return independent
    gaps = Series.of(rows).gaps
    # Among few x, a curve that is merely sharp often passes for a correlation.
    bar = _CORRELATED_BAR + (_SHORT_SERIES / len(gaps)) ** 2
    slack = _SLACK_PER_SHARE * max(last.effective - 4, 0) / len(gaps) * (len(gaps) > _SHORT_SERIES)
    is_flagged = _screen(learner, last, slack) & CORRELATED
    if 3 * len(gaps) <= 2 * rows.n:
        if is_flagged or last.effective > _SUPPLE * len(gaps):
            best = _correlated(learner, independent, best, [Replicates()], _CORRELATED_BAR)
        bar += _UNEVEN_BAR * (best is not independent)
    if is_flagged and len(gaps) >= _FEWEST_IN_SERIES:
        clocks = (False, True) if gaps[1:].max() > 1.5 * gaps.min() else (False,)
        kinds = [Autoregressive(by_row=by_row) for by_row in clocks]
        best = _correlated(learner, independent, best, kinds, bar)
    return best


def _correlated(learner: Learner, independent: Trial, best: Trial, kinds: Any, bar: float) -> Trial:
    """The best of these kinds of correlation, if it beats the `best` so far by the `bar`."""
    rows, odds = learner.rows, partial(_log_odds, best)
    starts = (each for kind in kinds for each in kind.having(inner=independent.noise).starts(rows))
    first = max((learner.learn(start, independent.fit, 1) for start in starts), key=odds)
    if odds(first) < bar - _HOPELESS:
        return best
    # Further rounds may hand the noise back to the curve, and then the first has its say.
    for trial in learner.learn(first.updated, first.fit), first:
        is_short = trial.noise.reach < _LONGEST * (rows.x_range[1] - rows.x_range[0])
        if odds(trial) > bar and trial.noise.correlation > _WEAKEST and is_short:
            return trial
    return best


def _log_odds(simpler: Trial, trial: Trial) -> float:
    """Those of a trial against one whose noise is simpler, and whose curve may be less so."""
    parsimony = _PARSIMONY * math.log(simpler.fit.effective / trial.fit.effective)
    return trial.log_evidence - simpler.log_evidence + parsimony


def _shows_noise(rows: Rows, fit: MixtureFit) -> bool:
    """Not if a curve meets the rows as closely as it can, and has freedom to spare."""
    largest = np.abs(rows.y - fit.curve(rows.x)).max()
    is_close = largest <= 5 * RESOLUTION * (rows.y_range[1] - rows.y_range[0])
    return rows.n >= _FEWEST_ROWS and not (is_close and fit.effective < 0.6 * rows.n)


def _are_outcomes(rows: Any) -> bool:
    return tuple(rows.y_range) == (0, 1) and not ((y := rows.held().y) * (1 - y)).any()


def _are_counts(rows: Rows) -> bool:
    """Whether they are whole numbers whose variance is about their mean."""
    if rows.y_range[0] < 0 or (rows.y != np.rint(rows.y)).any():
        return False
    means = np.convolve(rows.y, np.full(3, 1 / 3), "valid")
    dispersion = np.mean(np.square(pseudo_residuals(rows)[1:-1][means > 0]) / means[means > 0])
    return _DISPERSIONS[0] < dispersion < _DISPERSIONS[1]
