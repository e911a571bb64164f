"""Repeating an experiment

Each repeat draws a few points from a noisy line of slope 3 through the origin, and fits them. Any
one fit is rough, but the mean of k fits settles on the truth.

The standard error says how far off that mean is likely to be. It falls as 1/√k, which is a slope
of -1/2 on logarithmic axes: one more digit costs a hundred times the work.
"""

from typing import Annotated

import numpy as np

import curvewise as cw
from curvewise import probability
from curvewise.lessons.kit import Outcome, Seed, Within, draw_band, draw_truth, fanning_line, panels
from curvewise.present import style


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(5, 1000)] = 10,
    repeats: Annotated[int, Within(200, 100_000)] = 10_000,
) -> Outcome:
    rng = np.random.default_rng(seed)
    params = np.array([cw.fit(*fanning_line(points, rng), "poly:1").params for _ in range(repeats)])
    counts = np.unique(np.geomspace(3, repeats, 120).round().astype(int))
    means = np.array([params[:k].mean(axis=0) for k in counts])
    errors = np.array([probability.standard_error(params[:k]) for k in counts])
    late = counts >= 100
    power = cw.fit(np.log(counts[late]), np.log(errors[late, 1]), "poly:1").params[1]

    figure, (slope, intercept, fall) = panels(3)
    numbers: dict[str, float] = {}
    for ax, name, column, truth in ((slope, "slope", 1, 3), (intercept, "intercept", 0, 0)):
        mean, reach = means[:, column], 2 * errors[:, column]
        draw_band(ax, counts, mean - reach, mean + reach, "± 2 standard errors")
        ax.plot(counts, mean, color=style.CURVE, label="running mean")
        draw_truth(ax, counts[[0, -1]], [truth, truth])
        ax.set(title=f"The mean {name} settles", xlabel="repeats k", ylabel=name, xscale="log")
        fall.loglog(counts, errors[:, column], label=name)
        numbers |= {f"mean {name}": mean[-1], f"standard error of the {name}": errors[-1, column]}
    law = 0.6 * errors[-1, 1] * np.sqrt(repeats / counts)
    fall.loglog(counts, law, ":", color=style.GUIDE, label="∝ 1/√k")
    fall.set(title="The error falls as 1/√k", xlabel="repeats k", ylabel="standard error")
    slope.legend()
    fall.legend()
    return Outcome(figure, numbers | {"log-log slope of the standard error": power})
