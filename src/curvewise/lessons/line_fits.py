"""Three ways to fit a line

A line can be placed to minimise its vertical, its perpendicular or its horizontal distances from
the points. Each choice says where the noise is. Here x is exact and y = (3 + e) x is noisy, so only
the vertical fit, ordinary least squares, is right on average.

One sample hardly tells the three apart. Over many samples the other two are plainly too steep, and
more points would not cure them.
"""

from typing import Annotated, Any

import numpy as np

import curvewise as cw
from curvewise.kernels.arrays import Array
from curvewise.lessons.kit import Outcome, Seed, Within, draw_data, draw_truth, fanning_line, panels
from curvewise.present import style

WAYS: dict[str, dict[str, Any]] = {
    "vertical": {"color": style.BLUE, "linewidth": 1.8},
    "perpendicular": {"color": style.ORANGE, "linewidth": 1.8},
    "horizontal": {"color": style.INK, "linewidth": 1.3, "linestyle": ":"},
}


def three_lines(x: Array, y: Array) -> list[cw.Fit]:
    return [
        cw.fit(x, y, "poly:1"),
        cw.fit(x, y, "poly:1", sigma=1, sigma_x=1),
        cw.fit(x, y, "poly:1", sigma=0, sigma_x=1),
    ]


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(5, 1000)] = 50,
    runs: Annotated[int, Within(10, 20_000)] = 2000,
) -> Outcome:
    rng = np.random.default_rng(seed)
    samples = [fanning_line(points, rng) for _ in range(runs)]
    slopes = np.array([[fit.params[1] for fit in three_lines(x, y)] for x, y in samples])

    figure, (one, many) = panels(2, height=4)
    ends = np.array([0.0, 5.0])
    draw_data(one, *samples[0], markersize=3)
    draw_truth(one, ends, 3 * ends)
    bins = np.linspace(np.quantile(slopes, 0.001), np.quantile(slopes, 0.999), 45).tolist()
    for (way, look), fit, values in zip(
        WAYS.items(), three_lines(*samples[0]), slopes.T, strict=True
    ):
        one.plot(ends, fit(ends), label=way, **look)
        many.hist(values, bins, histtype="step", label=way, **look)
    many.axvline(3, color=style.TRUTH, linestyle="--", label="truth")
    one.set(title="One sample", xlabel="x", ylabel="y")
    many.set(
        title="Only the vertical fit is centred on the truth", xlabel="slope", ylabel="samples"
    )
    one.legend()

    numbers = {f"mean slope, {way}": slopes[:, i].mean() for i, way in enumerate(WAYS)}
    return Outcome(figure, numbers | {"sd of the vertical slope": slopes[:, 0].std(ddof=1)})
