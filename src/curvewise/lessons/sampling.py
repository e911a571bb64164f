"""Sampling balls and spheres

The obvious recipes are wrong. A uniform radius crowds the centre, because there is less room there:
the radius must be a uniform number to the power 1/d. Points of a square, pushed on to the circle,
crowd the diagonals: directions must come from Gaussian vectors, which favour none.

With a right sampler, hard integrals become averages. The mean distance between two points on the
unit sphere in five dimensions is 48/35.
"""

from typing import Annotated

import numpy as np

from curvewise import probability
from curvewise.lessons.kit import Outcome, Seed, Within, panels
from curvewise.present import style


def run(seed: Seed = 0, draws: Annotated[int, Within(2000, 1_000_000)] = 200_000) -> Outcome:
    rng = np.random.default_rng(seed)
    figure, (*scatters, angles, distances) = panels(4, 2, height=3)
    numbers = {}
    for d, shape, axes in ((2, "disc", scatters[:2]), (3, "ball", scatters[2:])):
        samplers = {
            "right": probability.sample_ball(draws, d, seed=rng),
            "naive": probability.sample_sphere(draws, d, seed=rng) * rng.random((draws, 1)),
        }
        for ax, (name, points), colour in zip(axes, samplers.items(), style.PALETTE, strict=False):
            ax.plot(*points[:2000, :2].T, ".", color=colour, markersize=2)
            ax.set(title=f"{shape.capitalize()}, {name}", xlabel="x1", ylabel="x2", aspect="equal")
            inner = np.linalg.norm(points, axis=1) < 0.5
            numbers[f"share within radius 1/2, {shape}, {name}"] = inner.mean()

    sources = {"Gaussian": rng.normal(size=(2, draws)), "square": rng.uniform(-1, 1, (2, draws))}
    for name, (x, y) in sources.items():
        degrees = np.degrees(np.arctan2(y, x)) % 360
        angles.hist(
            degrees, 72, density=True, histtype="step", linewidth=1.5, label=f"from a {name}"
        )
        numbers[f"share within 22.5° of a diagonal, {name}"] = np.mean(
            abs(degrees % 90 - 45) < 22.5
        )
    angles.set(
        title="A square favours its diagonals",
        xlabel="direction (degrees)",
        ylabel="density",
        xticks=range(0, 361, 45),
    )
    angles.legend(loc="lower center", ncols=2)

    sphere = probability.sample_sphere(5 * draws // 2 * 2, 5, seed=rng)
    apart = np.linalg.norm(sphere[::2] - sphere[1::2], axis=1)
    distances.hist(apart, 60, density=True, color=style.BAND)
    distances.axvline(48 / 35, color=style.TRUTH, linestyle="--", label="48/35")
    distances.set(
        title="Pairs on the sphere in five dimensions", xlabel="distance", ylabel="density"
    )
    distances.legend(loc="upper left")
    return Outcome(
        figure, numbers | {"mean distance on the sphere": apart.mean(), "48/35": 48 / 35}
    )
