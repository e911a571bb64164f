"""High dimensions are strange

The volume of the unit ball peaks in five dimensions and then vanishes. Nearly all of it lies in a
thin shell under the surface, and also, at the same time, near any equator. A Gaussian's mass is not
at its peak but on a thin shell of radius √d.

Two random directions are almost perpendicular, with a cosine of about 1/√d. That is why so many
things can be told apart in high dimensions, and why any sample leaves the space nearly empty.
"""

from typing import Annotated

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from curvewise import probability
from curvewise.kernels.arrays import Array
from curvewise.lessons.kit import Outcome, Seed, Within, panels

SWEEP = np.unique(np.geomspace(2, 2000, 30).astype(int))


def run(
    seed: Seed = 0,
    dimensions: Annotated[int, Within(10, 500)] = 100,
    pairs: Annotated[int, Within(10, 50_000)] = 20_000,
) -> Outcome:
    rng = np.random.default_rng(seed)
    figure, (volume, shares, radii, angles) = panels(2, 2, height=3.2)
    draw_ball(volume, shares)
    draw_gaussian_radii(radii, dimensions)
    draw_cosines(angles, rng)
    numbers = {
        "share of the ball within 0.01 of its surface": probability.shell_share(dimensions, 0.01),
        "mean length of a Gaussian vector": stats.chi(dimensions).mean(),
        "its standard deviation": stats.chi(dimensions).std(),
        "mean |cosine|": cosines(pairs, dimensions, rng).mean(),
        "√(2/(π d))": (2 / (np.pi * dimensions)) ** 0.5,
    }
    return Outcome(figure, numbers)


def cosines(pairs: int, d: int, rng: np.random.Generator) -> Array:
    first, second = probability.sample_sphere(2 * pairs, d, seed=rng).reshape(2, pairs, d)
    return abs(np.sum(first * second, axis=1))


def draw_ball(volume: Axes, shares: Axes) -> None:
    volume.plot(range(1, 26), [probability.ball_volume(d) for d in range(1, 26)], "o-")
    volume.set(title="The unit ball vanishes", xlabel="dimensions d", ylabel="volume")
    shell = [probability.shell_share(d, 0.05) for d in SWEEP]
    equator = [probability.equator_share(d, 0.05) for d in SWEEP]
    shares.semilogx(SWEEP, shell, label="of the surface")
    shares.semilogx(SWEEP, equator, "--", label="of an equator")
    shares.set(
        title="Its volume crowds together", xlabel="dimensions d", ylabel="share within 0.05"
    )
    shares.legend()


def draw_gaussian_radii(ax: Axes, dimensions: int) -> None:
    radius = np.linspace(0, dimensions**0.5 + 3, 400)
    for d in (2, dimensions // 4 + 1, dimensions):
        ax.plot(radius, stats.chi(d).pdf(radius), label=f"d = {d}")
    ax.set(title="A Gaussian lives on a shell", xlabel="distance from the centre", ylabel="density")
    ax.set_ylim(0, 0.75)
    ax.legend(ncols=3, loc="upper center")


def draw_cosines(ax: Axes, rng: np.random.Generator) -> None:
    few = np.concatenate([cosines(10, d, rng) for d in SWEEP])
    ax.loglog(np.repeat(SWEEP, 10), few, ".", alpha=0.5, label="random pairs")
    ax.loglog(SWEEP, SWEEP**-0.5, label="1/√d")
    ax.set(title="Directions are nearly perpendicular", xlabel="dimensions d", ylabel="|cosine|")
    ax.set_ylim(1e-3, 1.3)
    ax.legend(loc="upper right")
