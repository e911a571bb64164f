"""Bias and variance

The same flexible model is fitted to many data sets from one source. Under a strong penalty the fits
agree with each other, but their average misses the truth: that is bias. Under a weak one the
average is right, but each fit follows its own noise: that is variance.

The expected squared error is bias² + variance + noise. The penalty trades the first two against
each other, and nothing reduces the third.
"""

from typing import Annotated

import numpy as np

import curvewise as cw
from curvewise.lessons.kit import BUMPS, Outcome, Seed, Within, draw_truth, panels, sine
from curvewise.present import style
from curvewise.present.listing import Listing

SHOWN = (-2.4, -0.31, 2.6)


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(5, 1000)] = 25,
    sets: Annotated[int, Within(20, 2000)] = 100,
    noise: Annotated[float, Within(0.01, 3)] = 0.3,
) -> Outcome:
    logs = sorted([*SHOWN, *np.linspace(-4.5, 3, 16)])
    priors = [cw.Ridge(lam, penalize_constant=True) for lam in np.exp(logs)]
    study = cw.bias_variance(
        (0, 1), sine, BUMPS, prior=priors, n=points, noise_sd=noise, sets=sets, seed=seed
    )
    both = study.bias2 + study.variance

    figure, (*upper, lower) = panels(3, 1, height=3.1)
    rows = []
    for ax, log in zip(upper, SHOWN, strict=True):
        i = logs.index(log)
        ax.plot(study.grid, study.curves[i, :20].T, color=style.BAND, linewidth=0.6)[0].set_label(
            "single fits"
        )
        ax.plot(study.grid, study.averages[i], color=style.CURVE, label="their average")
        draw_truth(ax, study.grid, sine(study.grid))
        ax.set(title=f"ln λ = {log}", xlabel="x", ylabel="y", ylim=(-1.7, 1.7))
        lower.axvline(log, color=style.GUIDE, linewidth=0.8, linestyle=":")
        rows.append([log, study.bias2[i], study.variance[i], both[i]])
    upper[-1].legend(loc="upper right")
    lower.plot(logs, study.bias2, label="bias²")
    lower.plot(logs, study.variance, "--", label="variance")
    lower.plot(logs, both, color=style.INK, label="bias² + variance")
    lower.set(
        title="Bias rises with the penalty as variance falls", xlabel="ln λ", ylabel="squared error"
    )
    lower.legend(loc="upper left", bbox_to_anchor=(0.3, 1))

    numbers = {"best ln λ": logs[np.argmin(both)], "least sum": both.min(), "noise": noise**2}
    return Outcome(figure, numbers, [Listing(["ln λ", "bias²", "variance", "sum"], rows)])
