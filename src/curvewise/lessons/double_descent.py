"""Double descent

A few noisy points are fitted with more and more random features. The error on new data peaks where
there are just as many features as points: exactly one curve then passes through the data, and it
needs huge weights to do so.

With still more features many curves pass through the data. The pseudo-inverse picks the one with
the smallest weights, which acts like a penalty, and the error falls a second time.
"""

from typing import Annotated

import numpy as np

from curvewise import subspaces
from curvewise.kernels.arrays import Array
from curvewise.lessons.kit import Outcome, Seed, Within, panels, plain_log_ticks
from curvewise.present import style

DIMENSIONS = 5


def trial(counts: Array, points: int, noise: float, rng: np.random.Generator) -> Array:
    """The error against the truth, and the length of the weights, for each count of features."""
    x = rng.normal(size=(points + 200, DIMENSIONS))
    truth = x.sum(axis=1) / DIMENSIONS**0.5
    y = truth[:points] + rng.normal(0, noise, points)
    features = np.maximum(0, x @ rng.normal(0, DIMENSIONS**-0.5, (DIMENSIONS, counts[-1])))
    results = []
    for count in counts:
        weights = subspaces.pinv(features[:points, :count]) @ y
        misses = features[points:, :count] @ weights - truth[points:]
        results.append([np.mean(misses**2), np.linalg.norm(weights)])
    return np.array(results)


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(10, 50)] = 20,
    trials: Annotated[int, Within(10, 1000)] = 200,
    noise: Annotated[float, Within(0, 3)] = 0.2,
) -> Outcome:
    rng = np.random.default_rng(seed)
    ratios = np.array([0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1, 1.15, 1.4, 2, 3, 5, 10, 20])
    counts = np.round(ratios * points).astype(int)
    errors, lengths = np.median(
        [trial(counts, points, noise, rng) for _ in range(trials)], axis=0
    ).T

    figure, (left, right) = panels(2, height=3.8)
    for ax, values in ((left, errors), (right, lengths)):
        ax.loglog(counts, values, "o-")
        plain_log_ticks(ax)
        ax.axvline(points, color=style.GUIDE, linestyle=":", label="features = points")
    left.set(
        title="The error peaks, then falls again", xlabel="features", ylabel="median squared error"
    )
    right.set(title="So do the weights", xlabel="features", ylabel="median length of the weights")
    left.legend()

    shown = np.isin(ratios, [0.5, 1, 20])
    return Outcome(
        figure,
        {
            f"error with {count} features": value
            for count, value in zip(counts[shown], errors[shown], strict=True)
        },
    )
