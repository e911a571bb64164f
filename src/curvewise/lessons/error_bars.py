"""Error bars and their correlations

When readings differ in precision, weighting each by 1/σ² gives smaller errors than treating all
alike, and χ² then averages the number of points less the number of parameters.

The errors of intercept and slope are correlated, and the tilt of their ellipse depends only on
where x = 0 lies: at the weighted centre of the data it vanishes. If the noise itself must be
estimated from a few values, the error bar is uncertain too, and the Gaussian becomes a Student t
with much heavier tails.
"""

from typing import Annotated

import numpy as np
from matplotlib.axes import Axes

import curvewise as cw
from curvewise import probability, subspaces
from curvewise.kernels.arrays import Array
from curvewise.lessons.kit import Outcome, Seed, Within, draw_data, draw_truth, panels
from curvewise.present import style
from curvewise.present.listing import Listing


def run(
    seed: Seed = 0,
    points: Annotated[int, Within(3, 200)] = 20,
    runs: Annotated[int, Within(10, 100_000)] = 20_000,
) -> Outcome:
    rng = np.random.default_rng(seed)
    x, sigma = np.linspace(0, 5, points), np.linspace(0.2, 2, points)
    ys = 3 * x + sigma * rng.normal(size=(runs, points))
    fit = cw.fit(x, ys[0], "poly:1", sigma=sigma)
    chi2 = [cw.fit(x, y, "poly:1", sigma=sigma).rss for y in ys]
    unweighted = np.linalg.norm(subspaces.pinv(np.column_stack([x**0, x])) * sigma, axis=1)

    figure, (data, ellipses, tails) = panels(3, height=3.8)
    data.errorbar(
        x, ys[0], sigma, fmt="o", color=style.DATA, markersize=3, linewidth=1, label="data ± σ"
    )
    data.plot(x, fit(x), label="weighted fit")
    draw_truth(data, x, 3 * x)
    data.set(title="Precise points count for more", xlabel="x", ylabel="y")
    centre = np.average(x, weights=sigma**-2)
    for origin, dashes in ((0, "-"), (centre, "--"), (2 * centre, "-.")):
        belief = cw.fit(x - origin, ys[0], "poly:1", sigma=sigma).posterior
        outline = belief.ellipse().points() - belief.mean
        ellipses.plot(
            *outline.T, dashes, label=f"origin at {origin:.2g}: ρ = {belief.corr[0, 1]:z.2f}"
        )
    ellipses.set(
        title="The origin sets the tilt (95%)",
        xlabel="error of the intercept",
        ylabel="error of the slope",
    )
    draw_unknown_noise(tails, np.array([1, 3, 4, 8, 9]))
    for ax in (data, ellipses, tails):
        ax.set_ylim(top=ax.get_ylim()[1] + 0.25 * np.ptp(ax.get_ylim()))
        ax.legend(loc="upper left")

    rows = zip(("intercept", "slope"), fit.stderr, unweighted, strict=True)
    numbers = {
        "correlation": fit.corr[0, 1],
        "mean χ²": np.mean(chi2),
        "degrees of freedom": fit.dof,
    }
    return Outcome(figure, numbers, [Listing(["error of", "weighted", "unweighted"], rows)])


def draw_unknown_noise(ax: Axes, values: Array) -> None:
    posterior, grid = probability.mean_posterior(values), np.linspace(-4, 14, 300)
    peak = probability.laplace(posterior.logpdf, values.mean())
    ax.plot(grid, posterior.pdf(grid), label="Student t")
    ax.plot(grid, np.exp(peak.logpdf(grid)), "--", label="Gaussian at its peak")
    draw_data(ax, values, 0 * values)
    ax.set(title="Unknown noise fattens the tails", xlabel="mean of five values", ylabel="density")
