"""Residual diagnostics: whether the residuals look like the noise that was assumed.

Each check raises a false alarm in under one clean fit in a hundred. An effect must also be large
enough to matter, since with many rows even a slight one is significant.
"""

import math

import numpy as np

from curvewise.data.images import has_patches
from curvewise.data.rows import Rows
from curvewise.data.weighting import argsort, first_column
from curvewise.inference.diagnostics import patterns
from curvewise.inference.diagnostics.chi_square import diagnose_chi_square, diagnose_counts
from curvewise.inference.diagnostics.interactions import diagnose_interactions
from curvewise.inference.fitted import FittedCurve
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import Scores
from curvewise.likelihoods.series import Series
from curvewise.likelihoods.short_names import NAMED
from curvewise.present.numbers import plain_number
from curvewise.present.wording import listed
from curvewise.regression.folds import Positions, order_by_value
from curvewise.regression.solution import Finding

# Patterns are sought among this many rows at most. Outliers are sought among all.
SAMPLE = 20_000
_FEWEST_DOF, _MOST_PARAMETERS, _MOST_NAMED = 4, 30, 12
_ROBUST = 'To discount outliers, use noise="robust".'


def diagnose_noise(fit: FittedCurve) -> list[Finding]:
    noise = fit.noise
    is_chi_square = noise.marginal.is_normal and not noise.is_estimated
    findings = diagnose_chi_square(fit, fit.rss, fit.dof) if is_chi_square else []
    if noise.marginal.is_on_boundary:
        message = (
            "The curve reaches the end of its range, where counts allow no symmetric error. Trust "
            "the intervals rather than the standard errors, or write a model that stays inside it."
        )
        findings.append(Finding("at_bound", message))
    if noise.marginal.is_separated:
        message = (
            "The curve separates the successes from the failures, and any steeper one fits as "
            "well. Use the intervals and not the values, or add a prior."
        )
        findings.append(Finding("separation", message))
    if not fit.rows.in_memory or not fit.solution.scale < math.inf:
        return findings
    rows = fit.rows.held()
    if noise.marginal.discounts_outliers:
        findings += _diagnose_discounted(fit, rows)
    if fit.dof >= _FEWEST_DOF and fit.solution.scale > 0:
        findings += diagnose_interactions(fit) + _diagnose_residuals(fit, rows)
    if noise.name == "misfit":
        findings = [each for each in findings if each.code not in ("poor_fit", "correlated")]
        message = (
            "The residuals follow a smooth curve, so the model lacks something or the readings "
            "drift. The values are those of least squares, and their errors are "
            f"{plain_number(noise.widening, 2)} times as wide. Add a term, or try another model."
        )
        findings.insert(0, Finding("poor_fit", message))
    return _one_for_each_code(findings)


def _diagnose_discounted(fit: FittedCurve, rows: Rows) -> list[Finding]:
    if not len(far := fit.discounted):
        return []
    message = f"{_name_rows(rows, far)} far from the curve, and hardly counted."
    if 2 * len(far) <= rows.n or fit.noise.is_estimated:
        return [Finding("outliers", message)]
    mismatch = (
        "Most rows are too far from the curve for their sigma. Either the model is wrong, or the "
        "errors are too small and rescale=True would widen them."
    )
    return [Finding("poor_fit", mismatch), Finding("outliers", message)]


def _diagnose_residuals(fit: FittedCurve, rows: Rows) -> list[Finding]:
    noise = fit.noise
    scores = noise.scores(rows, fit.curve_at)
    if _is_rounding(rows, scores):
        return []
    findings, sizes, is_uneven = [], scores.values, False
    if noise.marginal.is_of_counts and not noise.is_estimated:
        findings += diagnose_counts(fit, rows.y, scores.mean)
    if noise.marginal.scores_test_size and not noise.is_estimated:
        values = scores.values[scores.usable]
        findings += diagnose_chi_square(fit, float(values @ values), len(values) * fit.dof / rows.n)
    if rows.labels.shape and has_patches(rows, fit.row_residuals / rows.errors):
        message = (
            "The residuals come in patches, so the model lacks something or neighbouring pixels "
            "share their noise. Either way the errors are too small. Look at the plot."
        )
        findings.append(Finding("poor_fit", message))
    is_independent = noise.is_independent
    if rows.n <= SAMPLE and is_independent:
        sizes = sizes / np.sqrt(np.maximum(1 - fit.leverages, 1e-6))
    far = _outliers(fit, sizes)
    if is_independent:
        usable = np.broadcast_to(scores.usable, rows.n).copy()
        usable[far] = False
        findings += _patterns(fit, rows, scores._replace(usable=usable))
        is_uneven = any(finding.code == "uneven_noise" for finding in findings)
        if len(far) and is_uneven:
            far = patterns.local_outliers(_along(rows, scores), sizes, far)
    elif rows.n <= SAMPLE:
        findings += _lack_of_fit_under_correlation(fit, rows, scores)
    if len(far):
        # Under uneven noise, "robust" would discount the loud rows and trust the rest too much.
        helps = noise.is_least_squares and not is_uneven
        remedy = _ROBUST if helps else "Check for mistakes, or leave them out."
        message = f"{_name_rows(rows, far)} too far from the curve for the noise. {remedy}"
        findings.append(Finding("outliers", message))
    return findings


def _outliers(fit: FittedCurve, values: Array) -> Positions:
    if fit.noise.marginal.discounts_outliers:
        return np.empty(0, np.intp)
    # The scores of limits are small, and would understate the noise.
    is_known = not fit.noise.is_estimated or fit.rows.censored is not None
    return patterns.outliers(values, fit.solution.effective, is_known)


def _patterns(fit: FittedCurve, rows: Rows, scores: Scores) -> list[Finding]:
    """Lack of fit, autocorrelation and heteroscedasticity."""
    picked = neighbours = np.arange(rows.n)
    if rows.n > SAMPLE:
        picked, neighbours = _samples(rows)
    picked = picked[scores.usable[picked]]
    if len(picked) < min(fit.solution.effective + _FEWEST_DOF, SAMPLE / 2):
        return []
    findings, along = [], _along(rows, scores)
    values, near, share = scores.values[picked], scores.values, 0.0
    if (directions := _directions(fit, scores, picked)) is not None:
        lack = patterns.lack_of_fit(along[picked], values, directions)
        values = lack.refitted
        if _is_beyond_noise(fit, lack):
            values, share = lack.rest, lack.share
        if rows.n <= SAMPLE:
            # Outliers have dragged the curve, which would pass for a pattern in the others.
            near = near.copy()
            near[picked] = lack.refitted
    if rows.n <= SAMPLE:
        values = values / np.sqrt(np.maximum(1 - fit.leverages[picked], 1e-6))
    uneven = None
    if not fit.noise.marginal.is_heteroscedastic:
        uneven = patterns.heteroscedasticity(along[picked], values, fit.dof / rows.n)
    # Heteroscedastic noise can mimic a slight lack of fit, so more is demanded then.
    if share > (0.0 if uneven is None else 0.5):
        message = (
            f"The residuals follow a smooth curve, which accounts for {share:.0%} of "
            "their variance, so the model lacks something. Add a term, or try another model."
        )
        findings.append(Finding("poor_fit", message))
    if rows.own_columns == 1 and not rows.cluster_names:
        findings += _correlation(fit, rows, scores._replace(values=near), neighbours)
    return findings if uneven is None or rows.cluster_names else [*findings, _uneven(fit, uneven)]


def _is_beyond_noise(fit: FittedCurve, lack: patterns.LackOfFit) -> bool:
    """Whether a smooth curve in the residuals is also too large for noise of a known size.

    Its F test compares it with what is left, which can be small by chance when few rows remain.
    """
    from scipy.special import chdtrc

    if not lack.share or fit.noise.is_estimated:
        return lack.share > 0
    explained = lack.share * float(lack.refitted @ lack.refitted)
    return bool(chdtrc(lack.terms, explained) < patterns.ALARM)


def _along(rows: Rows, scores: Scores) -> Array:
    """Responses follow one another, since their residuals could cancel at one x."""
    if rows.response_names and rows.own_columns == 1:
        return first_column(scores.x) + 1.01 * np.ptp(rows.x_range) * rows.responses
    return first_column(scores.x) if rows.own_columns == 1 else scores.mean


def _lack_of_fit_under_correlation(fit: FittedCurve, rows: Rows, scores: Scores) -> list[Finding]:
    directions = _directions(fit, scores, np.arange(rows.n))
    if directions is None or fit.noise.count(rows) < len(directions) + _FEWEST_DOF:
        return []

    def whiten(lines: Array) -> Array:
        return fit.noise.whiten(rows, lines * (scores.deviations / rows.errors))

    lack = patterns.lack_of_fit(_along(rows, scores), scores.values, directions, whiten)
    if not _is_beyond_noise(fit, lack):
        return []
    message = (
        "The residuals wander more slowly than this correlation explains, so the model lacks "
        "something and the errors are still too small. Add a term, or try another model."
    )
    return [Finding("poor_fit", message)]


def _correlation(fit: FittedCurve, rows: Rows, scores: Scores, picked: Positions) -> list[Finding]:
    picked = picked[scores.usable[picked]]
    if len(picked) < 8:
        return []
    # Noisy x would order the rows by their residuals, so the fitted x are used.
    part = rows.take(picked).replace(x=scores.x[picked])
    part.x_range = float((x := first_column(part.x)).min()), float(x.max())
    correlation = patterns.autocorrelation(Series.of(part), scores.values[picked])
    if correlation is None:
        return []
    times = math.sqrt((1 + correlation) / (1 - correlation))
    own = fit.noise.marginal
    argument = '"ar1"' if own.is_least_squares else f'["{own.name}", "ar1"]'
    remedy = f"If the model is right, use noise={argument}."
    if rows.sigma_x is not None or own.name not in NAMED:
        remedy = "Average neighbouring rows, or check the model."
    message = (
        f"Neighbouring residuals are correlated ({correlation:.2f}), so the errors may be about "
        f"{plain_number(times, 2)} times too small. {remedy}"
    )
    return [Finding("correlated", message)]


def _uneven(fit: FittedCurve, ratio: float) -> Finding:
    rows = fit.rows
    along = "x" if rows.own_columns == 1 else "the curve"
    remedy = 'Use noise="relative" if they grow with the curve, or else noise="varying".'
    if rows.has_sigma or not fit.noise.is_least_squares:
        remedy = "Pass a sigma for each row that follows it."
        remedy += ' Or use noise="varying" with rescale=True.' * fit.noise.is_least_squares
    message = (
        f"The residuals are about {plain_number(ratio, 2)} times as large in some places "
        f"along {along} as in others, which the errors do not allow for. {remedy}"
    )
    return Finding("uneven_noise", message)


def _directions(fit: FittedCurve, scores: Scores, picked: Positions) -> Array | None:
    """The Jacobian of the standardised residuals; None for a model too flexible to test."""
    if fit.model.size > _MOST_PARAMETERS:
        return None
    if (directions := fit.whitened_jacobian(scores.x[picked])) is None:
        return None
    directions /= np.broadcast_to(scores.deviations, len(scores.values))[picked]
    return directions if np.isfinite(directions).all() else None


def _one_for_each_code(findings: list[Finding]) -> list[Finding]:
    messages: dict[str, list[str]] = {}
    for code, message in findings:
        messages.setdefault(code, []).append(message)
    return [Finding(code, " ".join(parts)) for code, parts in messages.items()]


def _is_rounding(rows: Rows, scores: Scores) -> bool:
    is_exact = not np.abs(rows.y - scores.mean).max() > 1e-13 * max(map(abs, rows.y_range))
    return is_exact or not 1e-9 < np.abs(scores.values).max() < math.inf


def _samples(rows: Rows) -> tuple[Positions, Positions]:
    """A stratified sample, and as many neighbours from the middle of x, in any order of rows."""
    strata = np.arange(SAMPLE) + np.random.default_rng(0).random(SAMPLE)
    order = order_by_value(rows)
    if rows.own_columns == 1 < rows.columns:  # Groups or responses: that order is not along x.
        order = order[argsort(rows.x[order, 0])]
    first = (rows.n - SAMPLE) // 2
    return order[(strata * (rows.n / SAMPLE)).astype(np.intp)], order[first : first + SAMPLE]


def _name_rows(rows: Rows, positions: Positions) -> str:
    """The start of a sentence that names fitted rows by their place in the input."""
    word, numbers = rows.as_given(positions[:_MOST_NAMED])
    numbers += [""] * (len(positions) - len(numbers))
    place = "counting from 0" if rows.places is None or not rows.places.in_file else "of the file"
    if len(positions) <= 4 and rows.columns == 1 and rows.origin is None:
        place += f"; x = {', '.join(map(plain_number, rows.x[positions]))}"
    plural, verb = ("", "is") if len(numbers) == 1 else ("s", "are")
    return f"{word.capitalize()}{plural} {listed(numbers, _MOST_NAMED)} ({place}) {verb}"
