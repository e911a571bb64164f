"""Learning one point at a time

A line has two parameters, so all that we believe about it can be drawn. One point allows a stripe
of lines: its likelihood. Multiplying by that stripe turns the prior into a posterior, which is the
prior for the next point. Lines drawn from the posterior gather round the truth.

Point by point or all at once, the answer is the same. Its 95% ellipse holds the true line in about
95% of experiments.
"""

from typing import Annotated

import numpy as np
from matplotlib.axes import Axes

import curvewise as cw
from curvewise.kernels.arrays import Array
from curvewise.lessons.kit import Outcome, Seed, Within, draw_data, draw_truth, panels
from curvewise.present import style

PRIOR = cw.Normal([0, 0], 1 / 2)
PLANE = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 201)] * 2), axis=-1)


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(3, 1000)] = 50,
    noise: Annotated[float, Within(0.05, 3)] = 0.5,
    intercept: Annotated[float, Within(-1, 1)] = -0.2,
    slope: Annotated[float, Within(-1, 1)] = 0.5,
    runs: Annotated[int, Within(10, 20_000)] = 4000,
) -> Outcome:
    rng, truth = np.random.default_rng(seed), np.array([intercept, slope])
    xs = rng.uniform(-1, 1, (runs, points))
    ys = intercept + slope * xs + rng.normal(0, noise, xs.shape)
    beliefs = [PRIOR]
    for x, y in zip(xs[0], ys[0], strict=True):
        beliefs.append(beliefs[-1].update([1, x], y, noise**2))
    batches = [
        cw.fit(x, y, "poly:1", sigma=noise, prior=PRIOR).posterior
        for x, y in zip(xs, ys, strict=True)
    ]
    # Inside the 95% ellipse the density is over 5% of its peak.
    covered = [np.diff(batch.logpdf([batch.mean, truth]))[0] > np.log(0.05) for batch in batches]

    figure, axes = panels(4, 4, 4, height=2.6)
    axes[0].set_axis_off()
    for column, count in enumerate((0, 1, 2, points)):
        top, middle, bottom = axes[column::4]
        x, y, belief = xs[0, :count], ys[0, :count], beliefs[count]
        if count:
            misses = (PLANE @ [1, x[-1]] - y[-1]) / noise
            draw_density(top, -(misses**2) / 2, truth, f"Likelihood of point {count}")
        draw_density(
            middle, belief.logpdf(PLANE), truth, f"Posterior after {count}" if count else "Prior"
        )
        ends = np.array([-1, 1])
        bottom.plot(
            ends, (belief.sample(6, seed) @ [[1, 1], ends]).T, color=style.CURVE, linewidth=0.8
        )[0].set_label("drawn line")
        draw_truth(bottom, ends, intercept + slope * ends)
        draw_data(bottom, x, y, markersize=3)
        bottom.set(title="Six lines drawn from it", xlabel="x", ylabel="y", ylim=(-2, 2))
    axes[0].legend(handles=[*middle.lines, *bottom.get_legend_handles_labels()[0]], loc="center")

    sd = np.mean([batch.sd for batch in batches], axis=0)
    numbers = {
        "sequential less batch": abs(beliefs[-1].mean - batches[0].mean).max(),
        "typical sd of the intercept": sd[0],
        "typical sd of the slope": sd[1],
        "share of ellipses that hold the truth": np.mean(covered),
    }
    return Outcome(figure, numbers)


def draw_density(ax: Axes, logs: Array, truth: Array, title: str) -> None:
    ax.imshow(
        np.exp(logs - logs.max()), extent=(-1.5, 1.5, -1.5, 1.5), origin="lower", aspect="auto"
    )
    ax.plot(*truth, "+", color=style.ALERT, markersize=7, label="true parameters")
    ax.set(title=title, xlabel="intercept", ylabel="slope")
