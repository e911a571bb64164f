"""Maximum likelihood underestimates the variance

The Gaussian that makes a sample most likely is centred on the sample's own mean. The points are
closer to that than to the true mean, so the fitted variance is too small: on average by the factor
(n - 1)/n, which is a half for two points.

Dividing by n - 1 instead of n removes the bias. This is overfitting at its simplest.
"""

from typing import Annotated

import numpy as np

import curvewise as cw
from curvewise import probability
from curvewise.lessons.kit import Outcome, Seed, Within, draw_data, draw_truth, panels


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(2, 50)] = 2,
    samples: Annotated[int, Within(100, 1_000_000)] = 100_000,
) -> Outcome:
    draws = np.random.default_rng(seed).normal(size=(samples, points))
    variances = draws.var(axis=1)
    grid = np.linspace(-3.5, 3.5, 701)

    figure, (*upper, lower) = panels(3, 1, height=2.8)
    # Samples whose spread is on the small side, typical, and on the large side.
    for ax, share in zip(upper, (0.25, 0.5, 0.75), strict=True):
        sample = draws[np.argsort(variances)[int(share * samples)]]
        estimate = probability.gaussian_ml(sample)
        draw_data(ax, sample, np.zeros(points), markersize=6)
        draw_truth(ax, grid, np.exp(cw.Normal(0, 1).logpdf(grid)))
        ax.plot(grid, np.exp(cw.Normal(estimate.mean, estimate.variance).logpdf(grid)), label="fit")
        ax.set(title=f"Fitted variance {estimate.variance:.2f}", xlabel="x", ylabel="density")
    upper[0].legend()
    counts = np.arange(1, samples + 1)
    running, correction = np.cumsum(variances) / counts, points / (points - 1)
    lower.semilogx(counts[9:], running[9:], label="maximum likelihood: divided by n")
    lower.semilogx(counts[9:], correction * running[9:], "-.", label="divided by n − 1")
    draw_truth(lower, [10, samples], [1, 1])
    lower.set(
        title="Averaging does not remove a bias",
        xlabel="samples",
        ylabel="mean variance",
        ylim=(0, None),
    )
    lower.legend(loc="lower right", ncols=3)

    numbers = {
        "mean maximum-likelihood variance": running[-1],
        "(n - 1)/n": 1 / correction,
        "mean unbiased variance": correction * running[-1],
    }
    return Outcome(figure, numbers)
