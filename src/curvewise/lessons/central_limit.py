"""Why Gaussians are everywhere

The mean of many draws is nearly Gaussian, however lopsided each draw is. So is a posterior after
many observations, with a variance of one over their Fisher information.

The approximation is worst in the tails. There, bounds hold for any sample size: Markov's needs only
the mean, Chebyshev's the variance, and Chernoff's all the moments. The more a bound is told, the
faster it falls.
"""

from typing import Annotated, Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from curvewise import probability
from curvewise.kernels.arrays import Array
from curvewise.lessons.kit import Outcome, Seed, Within, draw_data, panels
from curvewise.present import style

Z = np.linspace(-4, 4, 1601)


def run(
    seed: Seed = 0,
    draws: Annotated[int, Within(1, 100)] = 10,
    samples: Annotated[int, Within(1000, 1_000_000)] = 100_000,
) -> Outcome:
    figure, (means, coins, tails) = panels(3, height=3.8)
    numbers: dict[str, float] = {}
    for count in (1, 10, 100):
        numbers |= against_gaussian(means, f"mean of {count}", mean_of(count), 1, count**-0.5)
    information = float(probability.fisher_information(stats.bernoulli, 0.25))
    for tosses in (16, 256, 4096):
        posterior, sd = (
            probability.coin_posterior(tosses // 4, tosses),
            (tosses * information) ** -0.5,
        )
        numbers |= against_gaussian(coins, f"{tosses} tosses", posterior, 0.25, sd)
    means.set(title="Means of exponential draws", ylim=(0, 1.05))
    coins.set(title="Posteriors of a coin", ylim=(0, 0.6))
    for ax in (means, coins):
        ax.plot(Z, stats.norm.pdf(Z), "--", color=style.INK, linewidth=1.3, label="Gaussian")
        ax.set(xlabel="standard deviations", ylabel="density")
        ax.legend(loc="upper right")
    simulated = mean_of(draws).rvs(samples, random_state=seed)
    return Outcome(figure, numbers | tail_bounds(tails, draws, simulated))


def mean_of(count: int) -> Any:
    """The distribution of the mean of so many exponential draws, each of mean and variance 1."""
    return stats.gamma(count, scale=1 / count)


def against_gaussian(ax: Axes, name: str, exact: Any, centre: float, sd: float) -> dict[str, float]:
    ax.plot(Z, sd * exact.pdf(centre + sd * Z), linewidth=1.3, label=name)
    return {f"largest cdf gap, {name}": abs(exact.cdf(centre + sd * Z) - stats.norm.cdf(Z)).max()}


def tail_bounds(ax: Axes, draws: int, simulated: Array) -> dict[str, float]:
    def log_mgf(lam: float) -> float:
        return -lam - np.log1p(-lam)

    excess = np.linspace(0.01, 6 / draws**0.5, 40)
    exact = mean_of(draws).sf(1 + excess)
    bounds = {
        "Markov": [probability.markov_bound(1, 1 + t) for t in excess],
        "Chebyshev": [probability.chebyshev_bound(1, t, draws) for t in excess],
        "Chernoff": [probability.chernoff_bound(log_mgf, t, draws) for t in excess],
    }
    numbers = {}
    for (name, bound), dashes in zip(bounds.items(), ("-", "--", "-."), strict=True):
        ax.semilogy(excess, bound, dashes, label=name)
        numbers[f"greatest ratio of the tail to {name}'s bound"] = (exact / bound).max()
    ax.plot(excess, exact, color=style.INK, linewidth=1, label="exact")
    few = excess[::3]
    draw_data(ax, few, [np.mean(simulated >= 1 + t) for t in few], label="simulated")
    ax.set(title="Bounds on the tail", xlabel="t", ylabel=f"P(mean of {draws} ≥ 1 + t)")
    ax.legend(loc="lower left")
    return numbers
