"""Fewer dimensions

Points can be projected on to k random directions, and all their distances survive, each to about
1/√(2k). The k that is needed grows only with the logarithm of the number of points, and not at all
with their dimension.

Principal components choose directions by looking at the data. Two clouds in 100 dimensions overlap
along a random direction, but come apart along the direction of greatest variance.
"""

from typing import Annotated

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial.distance import pdist

import curvewise as cw
from curvewise import probability, subspaces
from curvewise.kernels.arrays import Array
from curvewise.lessons.kit import Outcome, Seed, Within, panels, plain_log_ticks
from curvewise.present import style


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(5, 300)] = 50,
    distortion: Annotated[float, Within(0.1, 0.5)] = 0.2,
    separation: Annotated[float, Within(0, 20)] = 4.0,
) -> Outcome:
    rng = np.random.default_rng(seed)
    figure, (left, middle, right) = panels(3, height=3.8)
    numbers = distances(left, rng.normal(size=(points, 1000)), distortion, seed)
    return Outcome(figure, numbers | two_clouds(middle, right, separation, rng))


def distances(ax: Axes, cloud: Array, distortion: float, seed: int) -> dict[str, float]:
    needed = subspaces.projection_dimension(len(cloud), distortion)
    sizes = np.geomspace(25, needed, 10).round().astype(int)
    projections = (subspaces.random_projection(cloud, k, seed=seed + k) for k in sizes)
    changes = np.array([pdist(projected) for projected in projections]) / pdist(cloud) - 1
    typical, worst = np.sqrt(np.mean(changes**2, axis=1)), abs(changes).max(axis=1)

    ax.loglog(sizes, worst, "^-", color=style.ALERT, label="worst pair")
    ax.loglog(sizes, typical, "o", color=style.CURVE, label="root mean square")
    ax.loglog(sizes, (2 * sizes) ** -0.5, color=style.INK, linewidth=1, label="1/√(2k)")
    ax.axhline(distortion, color=style.GUIDE, linestyle=":", label="allowed")
    ax.set(title="Distances survive", xlabel="dimensions k", ylabel="relative change of distance")
    plain_log_ticks(ax)
    ax.legend(loc="lower left")
    return {
        "dimensions needed": needed,
        "worst distortion there": worst[-1],
        "typical distortion times √(2k)": np.mean(typical * np.sqrt(2 * sizes)),
    }


def two_clouds(
    random: Axes, principal: Axes, separation: float, rng: np.random.Generator
) -> dict[str, float]:
    side = np.repeat([-1, 1], 500)
    apart, by_chance = probability.sample_sphere(2, 100, seed=rng)
    clouds = rng.normal(size=(1000, 100)) + np.outer(side * separation / 2, apart)
    scores = cw.pca(clouds, 1).transform(clouds)[:, 0]

    for ax, values in ((random, clouds @ by_chance), (principal, scores)):
        ax.hist(values[side < 0], 25, alpha=0.6, label="first cloud")
        ax.hist(values[side > 0], 25, alpha=0.6, label="second cloud")
        ax.set(xlabel="score", ylabel="points", ymargin=0.25)
    random.set_title("A random direction")
    principal.set_title("The first principal component")
    principal.legend(loc="upper center", ncols=2, columnspacing=1, handlelength=1)
    agreement = np.mean(np.sign(scores) == side)
    return {"share separated by the first score's sign": max(agreement, 1 - agreement)}
