"""Regularisation

A polynomial of degree 9 overfits ten points by using huge coefficients. Ridge regression charges
λ/2 times their sum of squares. Even a tiny λ calms the curve, while a large one flattens it: the
training error rises all the way, and the error on new data is least in between.

The lasso charges λ times the sum of their absolute values. It sets some coefficients to exactly
zero, and so chooses which powers to keep.
"""

from typing import Annotated

import numpy as np

import curvewise as cw
from curvewise.lessons.kit import (
    GRID,
    Outcome,
    Seed,
    Within,
    distance_from_sine,
    draw_sine_fit,
    error,
    noisy_sine,
    panels,
    sine_sample,
)
from curvewise.present import style
from curvewise.present.listing import Listing


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(10, 1000)] = 10,
    lasso: Annotated[float, Within(1e-4, 100)] = 0.1,
) -> Outcome:
    x, y = sine_sample(points, seed)
    new_y = noisy_sine(GRID, np.random.default_rng([seed, 1]))

    def ridge(lam: float) -> cw.Fit:
        return cw.fit(x, y, "poly:9", prior=cw.Ridge(lam, penalize_constant=True))

    weak, strong = ridge(1e-12), ridge(1)
    sparse = cw.fit(x, y, "poly:9", prior=cw.Lasso(lasso, penalize_constant=True))
    logs = np.linspace(-38, 12, 101)
    sweep = [ridge(lam) for lam in np.exp(logs)]
    training = [error(fit, x, y) for fit in sweep]

    figure, (first, second, third, errors, sizes) = panels(3, 2, height=3.1)
    draw_sine_fit(first, weak, x, y, "Ridge, λ = 1e-12")
    draw_sine_fit(second, strong, x, y, "Ridge, λ = 1")
    draw_sine_fit(third, sparse, x, y, f"Lasso, λ = {lasso:g}")
    second.legend(loc="upper right")
    errors.plot(logs, training, label="training")
    errors.plot(logs, [error(fit, GRID, new_y) for fit in sweep], "--", label="new data")
    errors.set(title="Some penalty is best", xlabel="ln λ", ylabel="half mean squared error")
    errors.legend(loc="upper center")
    sizes.bar(np.arange(10) - 0.2, strong.params, 0.4, label="ridge, λ = 1")
    sizes.bar(np.arange(10) + 0.2, sparse.params, 0.4, label="lasso")
    sizes.axhline(0, color=style.GUIDE, linewidth=0.8)
    sizes.set(
        title="The lasso drops powers", xlabel="power of x", ylabel="coefficient", xticks=range(10)
    )
    sizes.legend(loc="lower right")

    rows = zip(range(10), weak.params, strong.params, sparse.params, strict=True)
    numbers = {
        "largest coefficient at λ = 1e-12": abs(weak.params).max(),
        "distance from truth at λ = 1e-12": distance_from_sine(weak),
        "training error at the largest λ": training[-1],
    }
    return Outcome(figure, numbers, [Listing(["power", "ridge 1e-12", "ridge 1", "lasso"], rows)])
