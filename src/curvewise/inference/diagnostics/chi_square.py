"""Goodness of fit: whether the residuals are as large as the given errors, or counts, imply.

The statistic sum((y - f)² / variance) is compared with chi-square on the residual degrees of
freedom (Pearson 1900).
"""

import math

import numpy as np

from curvewise.inference.fitted import FittedCurve
from curvewise.kernels.arrays import Array
from curvewise.present.numbers import plain_number
from curvewise.regression.solution import Finding

_NEARLY_NONE, _LEAST_MEANS = 0.1, (3.0, 0.5)


def diagnose_counts(fit: FittedCurve, counts: Array, mean: Array) -> list[Finding]:
    """Pearson's chi-square, which unlike the deviance keeps its mean where counts are few."""
    from scipy.special import pdtrc

    empty = mean < _NEARLY_NONE
    seen, expected = counts[empty].sum(), mean[empty].sum()
    if seen > 1.25 * expected and pdtrc(seen - 1, expected) < 0.003:
        message = (
            f"Where the curve is near zero the counts add up to {seen:.0f}, but it expects "
            f"{plain_number(expected, 2)}. Add a background to the model."
        )
        return [Finding("poor_fit", message)]
    # Rows with large means are tested alone first, as many sparse rows would dilute the test.
    for least in _LEAST_MEANS:
        if (usable := mean >= least).any():
            chi_square = float((np.square(counts - mean)[usable] / mean[usable]).sum())
            dof = np.count_nonzero(usable) - fit.solution.effective
            inflation = 1 + float(np.mean(0.5 / mean[usable]))
            if found := diagnose_chi_square(fit, chi_square, dof, inflation):
                return found
    return []


def diagnose_chi_square(
    fit: FittedCurve, chi_square: float, dof: float, inflation: float = 1.0
) -> list[Finding]:
    """`inflation` is the variance of the statistic over that of a true chi-square."""
    from scipy.special import chdtr, chdtrc

    if not dof >= 1:
        return []
    ratio, noise = chi_square / dof, fit.noise
    factor = plain_number(math.sqrt(ratio), 2)
    opening = f"Chi-square is {chi_square:.4g} on {dof:.0f} degrees of freedom: the scatter is"
    if ratio > 1.25 and chdtrc(dof / inflation, chi_square / inflation) < 0.005:
        message = (
            f"{opening} {factor} times what {noise.marginal.basis} allow. Either the model is "
            "wrong, or the errors are too small and rescale=True would widen them."
        )
    elif noise.is_least_squares and ratio < 0.6 and chdtr(dof, chi_square) < 0.001:
        message = (
            f"{opening} only {factor} of what sigma says. Unless sigma holds errors that all rows "
            "share, it is too large, and rescale=True would narrow it."
        )
    else:
        return []
    return [Finding("poor_fit", message)]
