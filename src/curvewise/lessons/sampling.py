"""Sampling balls and spheres

The obvious recipes are wrong. A uniform radius crowds the centre, because there is less room there:
the radius must be a uniform number to the power 1/d. Points of a square, pushed on to the circle,
crowd the diagonals: directions must come from Gaussian vectors, which favour none.

With a right sampler, hard integrals become averages. The mean distance between two points on the
unit sphere in five dimensions is 48/35.
"""

from typing import Annotated

import numpy as np
from matplotlib.axes import Axes

from curvewise import probability
from curvewise.lessons.kit import Outcome, Seed, Within, panels
from curvewise.present import style


def run(seed: Seed = 0, draws: Annotated[int, Within(2000, 1_000_000)] = 200_000) -> Outcome:
    rng = np.random.default_rng(seed)
    figure, axes = panels(4, 2, height=3)
    numbers = radii(axes[:2], "disc", 2, draws, rng) | radii(axes[2:4], "ball", 3, draws, rng)
    numbers |= directions(axes[4], draws, rng) | distances(axes[5], 5 * draws // 2, rng)
    return Outcome(figure, numbers)


def radii(
    axes: list[Axes], shape: str, d: int, draws: int, rng: np.random.Generator
) -> dict[str, float]:
    samplers = {
        "right": probability.sample_ball(draws, d, seed=rng),
        "naive": probability.sample_sphere(draws, d, seed=rng) * rng.random((draws, 1)),
    }
    numbers = {}
    for ax, (name, points), colour in zip(axes, samplers.items(), style.PALETTE, strict=False):
        ax.plot(*points[:2000, :2].T, ".", color=colour, markersize=2)
        ax.set(title=f"{shape.capitalize()}, {name}", xlabel="x1", ylabel="x2", aspect="equal")
        inner = np.linalg.norm(points, axis=1) < 0.5
        numbers[f"share within radius 1/2, {shape}, {name}"] = inner.mean()
    return numbers


def directions(ax: Axes, draws: int, rng: np.random.Generator) -> dict[str, float]:
    sources = {"Gaussian": rng.normal(size=(2, draws)), "square": rng.uniform(-1, 1, (2, draws))}
    numbers = {}
    for name, (x, y) in sources.items():
        degrees = np.degrees(np.arctan2(y, x)) % 360
        ax.hist(degrees, 72, density=True, histtype="step", linewidth=1.5, label=f"from a {name}")
        diagonal = abs(degrees % 90 - 45) < 22.5
        numbers[f"share within 22.5° of a diagonal, {name}"] = diagonal.mean()
    ax.set(title="A square favours its diagonals", xlabel="direction (degrees)", ylabel="density")
    ax.set_xticks(range(0, 361, 45))
    ax.legend(loc="lower center", ncols=2)
    return numbers


def distances(ax: Axes, pairs: int, rng: np.random.Generator) -> dict[str, float]:
    sphere = probability.sample_sphere(2 * pairs, 5, seed=rng)
    apart = np.linalg.norm(sphere[::2] - sphere[1::2], axis=1)
    ax.hist(apart, 60, density=True, color=style.BAND)
    ax.axvline(48 / 35, color=style.TRUTH, linestyle="--", label="48/35")
    ax.set(title="Pairs on the sphere in five dimensions", xlabel="distance", ylabel="density")
    ax.legend(loc="upper left")
    return {"mean distance on the sphere": apart.mean(), "48/35": 48 / 35}
