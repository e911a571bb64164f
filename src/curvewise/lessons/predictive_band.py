"""The predictive band

A Bayesian fit predicts a distribution for each new reading. Its variance is the noise plus the
doubt about the curve. A polynomial of degree 9 is given the points one by one, from left to right:
the band is narrow where there are data, and opens where there are none.

A new point can only lower the variance, everywhere, and never below that of the noise. The prior
also keeps the curve from passing through all ten points.
"""

from typing import Annotated

import numpy as np

import curvewise as cw
from curvewise.lessons.kit import (
    GRID,
    Outcome,
    Seed,
    Within,
    draw_band,
    draw_sine_fit,
    panels,
    sine_sample,
)
from curvewise.present import style

NOISE = 0.8 / 3**0.5  # The standard deviation of Uniform(-0.8, 0.8).


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(6, 200)] = 10,
    alpha: Annotated[float, Within(1e-6, 1000)] = 0.005,
) -> Outcome:
    x, y = sine_sample(points, seed)
    fits = [cw.fit(x[:1], y[:1], "poly:9", sigma=NOISE, prior=cw.Normal(0, 1 / alpha))]
    for new_x, new_y in zip(x[1:], y[1:], strict=True):
        fits.append(fits[-1].update(new_x, new_y))
    bands = [fit.band(GRID, of="data") for fit in fits]
    variances = np.array([band.sd**2 for band in bands])

    figure, (*upper, lower) = panels(4, 1, height=3)
    counts = np.linspace(1, points, 4).round().astype(int)
    for ax, count, colour in zip(
        upper, counts, (style.ORANGE, style.PURPLE, style.VERMILION, style.BLUE), strict=True
    ):
        band = bands[count - 1]
        draw_band(ax, GRID, band.lower, band.upper, "95% band")
        draw_sine_fit(ax, fits[count - 1], x[:count], y[:count], f"{count} of {points} points")
        ax.set_ylim(-3.5, 3.5)
        lower.semilogy(
            GRID, variances[count - 1], color=colour, label=f"{count} of {points} points"
        )
    upper[-1].legend(loc="upper right", ncols=2, fontsize=8, handlelength=1.2, columnspacing=0.8)
    lower.axhline(NOISE**2, color=style.GUIDE, linestyle=":", label="noise alone")
    lower.set(
        title="Each point lowers the variance, down to the noise",
        xlabel="x",
        ylabel="predictive variance",
    )
    lower.legend(loc="upper left")

    numbers = {
        "variance of the noise": NOISE**2,
        "least predictive variance": variances.min(),
        "greatest variance after all points": variances[-1].max(),
        "greatest ratio of new variance to old": (variances[1:] / variances[:-1]).max(),
    }
    return Outcome(figure, numbers)
