"""Whether the effect of one column depends on another, which no additive model can show.

For each pair of columns, a score test asks whether the residuals follow products of their smoothest
functions. Its variance is the sandwich estimate, so that uneven noise does not pass for one.
"""

from itertools import combinations

import numpy as np

from curvewise.data.weighting import sample_in_order
from curvewise.inference.fitted import FittedCurve
from curvewise.inference.terms import terms_of
from curvewise.present.wording import listed
from curvewise.regression.solution import Finding

# The chance of a false alarm over all pairs, and the least share of the residuals that matters.
_ALARM, _LEAST_SHARE = 0.01, 0.01
_MOST_ROWS, _MOST_TERMS, _MOST_CONTRASTS = 5000, 20, 6


def diagnose_interactions(fit: FittedCurve) -> list[Finding]:
    from scipy.special import chdtrc

    terms = sorted(terms_of(fit).values(), key=lambda term: -term.share)[:_MOST_TERMS]
    if not (terms[1:] and fit.rows.in_memory and fit.noise.is_independent and fit.dof > 10):
        return []
    rows = fit.noise.fisher_rows(sample_in_order(fit.rows, _MOST_ROWS), fit.curve_at)
    weights, residuals = 1 / rows.errors, rows.y - fit.curve_at(rows.x)
    if not np.abs(residuals).max() > 1e-8 * np.abs(rows.y).max():  # Only rounding is left.
        return []
    residuals *= weights
    residuals /= np.abs(residuals).max()
    # `fitted @ fitted.T` is the hat matrix, as if there were no other rows than these.
    fitted = np.transpose(fit.whitened_jacobian(rows.x) * weights)
    fitted *= np.sqrt(fit.solution.effective / np.square(fitted).sum())
    functions = {}
    for term in sorted(terms, key=lambda term: term.column):
        count = _MOST_CONTRASTS if term.effect.levels else 2
        functions[term.effect.name] = term.effect.at(rows.x[:, term.column])[:count]
    pairs, found = list(combinations(functions, 2)), []
    for first, second in pairs:
        products = (functions[first][:, None] * functions[second] * weights).reshape(-1, rows.n)
        unexplained = products - products @ fitted @ fitted.T
        _, sizes, basis = np.linalg.svd(unexplained, full_matrices=False)
        basis = basis[sizes > 1e-6 * np.linalg.norm(products)]
        score, by_row = basis @ residuals, basis * residuals
        statistic = score @ np.linalg.pinv(by_row @ by_row.T, hermitian=True) @ score
        share = score @ score / (residuals @ residuals)
        if share > _LEAST_SHARE and chdtrc(len(basis), statistic) * len(pairs) < _ALARM:
            found.append((share, f"{first} with {second} ({share:.0%})"))
    if not found:
        return []
    message = (
        "The effect of one column depends on another, which a sum of curves cannot show. By share "
        f"of the residuals' variance: {listed([text for _, text in sorted(found)[::-1]], 3)}. Add "
        "their product as a column, fit the logarithm of y, or write a formula."
    )
    return [Finding("interaction", message)]
