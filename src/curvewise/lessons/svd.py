"""The singular value decomposition

Every matrix turns a circle into an ellipse. The singular values are its semi-axes, and the singular
vectors are the directions that go to them. Multiplying again and again by A′A finds the leading
directions, and the error shrinks each time by the squared ratio of neighbouring singular values.

Keeping only the k largest terms gives the best approximation of rank k. Its error in the 2-norm is
the first singular value that was left out.
"""

from itertools import islice
from typing import Annotated

import numpy as np
from matplotlib.axes import Axes

from curvewise import subspaces
from curvewise.kernels.arrays import Array
from curvewise.lessons.kit import Outcome, Seed, Within, panels
from curvewise.present import style

SMALL = np.array([[1.0, 2.0], [3.0, 4.0]])


def misses(matrix: Array, start: Array, steps: int) -> list[float]:
    """At each step, the sine of the angle between the iterated span and the true one."""
    true = subspaces.best_fit_subspace(matrix, len(start))
    spans = islice(subspaces.subspace_steps(matrix, start), steps)
    return [float(np.linalg.norm(span - span @ true.T @ true, 2)) for span in spans]


def run(
    seed: Seed = 0,
    rank: Annotated[int, Within(1, 10)] = 3,
    ratio: Annotated[float, Within(0.2, 0.95)] = 0.5,
) -> Outcome:
    rng = np.random.default_rng(seed)
    left, _, right = subspaces.svd(rng.normal(size=(60, 40)))
    large = left * ratio ** np.arange(40) @ right
    power, subspace = misses(SMALL, np.eye(1, 2), 6), misses(large, rng.normal(size=(rank, 40)), 20)
    rests = [large - subspaces.low_rank(large, k) for k in range(1, 13)]
    errors = {
        name: [float(np.linalg.norm(rest, norm)) for rest in rests]
        for name, norm in (("2-norm", 2), ("Frobenius norm", None))
    }

    figure, (shapes, steps, ranks) = panels(3, height=3.8)
    draw_ellipse(shapes)
    steps.semilogy(range(1, 7), power, "o-", label="one vector, 2×2")
    steps.semilogy(range(1, 21), subspace, "s-", label=f"a span of {rank}, 60×40")
    steps.set(
        title="Iteration finds the axes",
        xlabel="steps",
        ylabel="angle to the truth",
        xticks=range(0, 21, 5),
    )
    steps.legend(loc="lower right")
    for (name, values), marks in zip(errors.items(), ("o-", "s--"), strict=True):
        ranks.semilogy(range(1, 13), values, marks, label=name)
    ranks.set(
        title="A few terms are enough",
        xlabel="rank k",
        ylabel="error of the approximation",
        xticks=range(2, 13, 2),
    )
    ranks.legend()

    numbers = {"angle after 4 power steps": power[3], "angle after 20 subspace steps": subspace[-1]}
    numbers |= {
        f"error at rank {rank}, {name}": values[rank - 1] for name, values in errors.items()
    }
    return Outcome(figure, numbers)


def draw_ellipse(ax: Axes) -> None:
    turn = np.linspace(0, 2 * np.pi, 400)
    circle = np.array([np.cos(turn), np.sin(turn)])
    ax.plot(*circle, color=style.GUIDE, linewidth=1)
    ax.plot(*SMALL @ circle, color=style.INK, linewidth=1)
    for j, (vector, colour) in enumerate(
        zip(subspaces.svd(SMALL).Vt, style.PALETTE, strict=False), 1
    ):
        ax.plot(*np.outer(vector, [0, 1]), ":", color=colour, label=f"v{j}")
        ax.plot(*np.outer(SMALL @ vector, [0, 1]), color=colour, label=f"A v{j}")
    ax.set(title="A circle becomes an ellipse", xlabel="x1", ylabel="x2")
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend(loc="upper left")
