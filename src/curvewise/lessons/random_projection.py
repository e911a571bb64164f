"""Fewer dimensions

Points can be projected on to k random directions, and all their distances survive, each to about
1/√(2k). The k that is needed grows only with the logarithm of the number of points, and not at all
with their dimension.

Principal components choose directions by looking at the data. Two clouds in 100 dimensions overlap
along a random direction, but come apart along the direction of greatest variance.
"""

from typing import Annotated

import numpy as np

import curvewise as cw
from curvewise import probability, subspaces
from curvewise.lessons.kit import Outcome, Seed, Within, panels, plain_log_ticks
from curvewise.present import style


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(5, 300)] = 50,
    distortion: Annotated[float, Within(0.1, 0.5)] = 0.2,
    separation: Annotated[float, Within(0, 20)] = 4.0,
) -> Outcome:
    from scipy.spatial.distance import pdist

    rng = np.random.default_rng(seed)
    cloud = rng.normal(size=(points, 1000))
    needed = subspaces.projection_dimension(points, distortion)
    sizes = np.geomspace(25, needed, 10).round().astype(int)
    projections = (subspaces.random_projection(cloud, k, seed=seed + k) for k in sizes)
    changes = np.array([pdist(projected) for projected in projections]) / pdist(cloud) - 1
    typical, worst = np.sqrt(np.mean(changes**2, axis=1)), abs(changes).max(axis=1)

    side = np.repeat([-1, 1], 500)
    clouds = rng.normal(size=(1000, 100))
    clouds += np.outer(side * separation / 2, probability.sample_sphere(1, 100, seed=rng))
    scores = cw.pca(clouds, 1).transform(clouds)[:, 0]
    by_chance = clouds @ probability.sample_sphere(1, 100, seed=rng)[0]

    figure, (errors, random, principal) = panels(3, height=3.8)
    errors.loglog(sizes, worst, "^-", color=style.ALERT, label="worst pair")
    errors.loglog(sizes, typical, "o", color=style.CURVE, label="root mean square")
    errors.loglog(sizes, (2 * sizes) ** -0.5, color=style.INK, linewidth=1, label="1/√(2k)")
    errors.axhline(distortion, color=style.GUIDE, linestyle=":", label="allowed")
    errors.set(
        title="Distances survive", xlabel="dimensions k", ylabel="relative change of distance"
    )
    plain_log_ticks(errors)
    errors.legend(loc="lower left")
    for ax, values, title in (
        (random, by_chance, "A random direction"),
        (principal, scores, "The first principal component"),
    ):
        for sign, name in ((-1, "first cloud"), (1, "second cloud")):
            ax.hist(values[side == sign], 25, alpha=0.6, label=name)
        ax.set(title=title, xlabel="score", ylabel="points", ymargin=0.25)
    principal.legend(loc="upper center", ncols=2, columnspacing=1, handlelength=1)

    agreement = np.mean(np.sign(scores) == side)
    numbers = {
        "dimensions needed": needed,
        "worst distortion there": worst[-1],
        "typical distortion times √(2k)": np.mean(typical * np.sqrt(2 * sizes)),
        "share separated by the first score's sign": max(agreement, 1 - agreement),
    }
    return Outcome(figure, numbers)
