"""The evidence chooses the prior

How strong should the prior be? The evidence is the probability of the data with the coefficients
integrated out. A prior that is too tight cannot reach the data, and one that is too loose spreads
its bets over curves that did not occur. The peak lies between, and finding it needs no test set.

The same peak estimates the noise, and says how many of the 25 coefficients the data determine.
"""

from typing import Annotated

import numpy as np

import curvewise as cw
from curvewise.lessons.kit import BUMPS, Outcome, Seed, Within, draw_sine_fit, panels, sine
from curvewise.present import style


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(30, 5000)] = 200,
    noise: Annotated[float, Within(0.01, 1)] = 0.3,
) -> Outcome:
    rng = np.random.default_rng(seed)
    x = rng.random(points)
    y = sine(x) + rng.normal(0, noise, points)
    best = cw.fit(
        x, y, BUMPS, prior=cw.Ridge("evidence", penalize_constant=True, standardize=False)
    )
    alpha = best.prior.lam / best.noise_sd**2

    def fit_with(precision: float) -> cw.Fit:
        return cw.fit(x, y, BUMPS, sigma=best.noise_sd, prior=cw.Normal(0, 1 / precision))

    figure, (*upper, lower) = panels(3, 1, height=3)
    alphas = alpha * np.geomspace(1e-9, 400, 80)
    lower.semilogx(alphas, [fit_with(each).log_evidence for each in alphas])
    shown = {"Too loose": 1e-8 * alpha, "Greatest evidence": alpha, "Too tight": 200 * alpha}
    for ax, (name, precision) in zip(upper, shown.items(), strict=True):
        fit = fit_with(precision)
        draw_sine_fit(ax, fit, x, y, name)
        lower.plot(precision, fit.log_evidence, "o", color=style.ALERT, markersize=6)
        lower.annotate(
            name.lower(),
            (precision, fit.log_evidence),
            (-8, -14),
            textcoords="offset points",
            ha="right" if precision > alpha else "center",
        )
    upper[-1].legend(loc="upper right")
    lower.set(
        title="The evidence peaks in between",
        xlabel="precision α of the prior",
        ylabel="log evidence",
    )

    numbers = {
        "best α": alpha,
        "log evidence there": fit_with(alpha).log_evidence,
        "noise sd": best.noise_sd,
        "coefficients that the data determine": best.n - best.dof,
    }
    return Outcome(figure, numbers)
