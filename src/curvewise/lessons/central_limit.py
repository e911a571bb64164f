"""Why Gaussians are everywhere

The mean of many draws is nearly Gaussian, however lopsided each draw is. So is a posterior after
many observations, with a variance of one over their Fisher information.

The approximation is worst in the tails. There, bounds hold for any sample size: Markov's needs only
the mean, Chebyshev's the variance, and Chernoff's all the moments. The more a bound is told, the
faster it falls.
"""

from typing import Annotated

import numpy as np

from curvewise import probability
from curvewise.lessons.kit import Outcome, Seed, Within, draw_data, panels
from curvewise.present import style

Z = np.linspace(-4, 4, 1601)


def run(
    seed: Seed = 0,
    draws: Annotated[int, Within(1, 100)] = 10,
    samples: Annotated[int, Within(1000, 1_000_000)] = 100_000,
) -> Outcome:
    from scipy import stats

    figure, (means, coins, tails) = panels(3, height=3.8)
    numbers = {}
    for count, tosses in ((1, 16), (10, 256), (100, 4096)):
        mean, sd = stats.gamma(count, scale=1 / count), count**-0.5
        means.plot(Z, sd * mean.pdf(1 + sd * Z), linewidth=1.3, label=f"mean of {count}")
        gap = abs(mean.cdf(1 + sd * Z) - stats.norm.cdf(Z)).max()
        numbers[f"largest cdf gap, mean of {count}"] = gap
        posterior = probability.coin_posterior(tosses // 4, tosses)
        sd = (tosses * probability.fisher_information(stats.bernoulli, 0.25)) ** -0.5
        coins.plot(Z, sd * posterior.pdf(0.25 + sd * Z), linewidth=1.3, label=f"{tosses} tosses")
        gap = abs(posterior.cdf(0.25 + sd * Z) - stats.norm.cdf(Z)).max()
        numbers[f"largest cdf gap, {tosses} tosses"] = gap
    for ax, title, top in (
        (means, "Means of exponential draws", 1.05),
        (coins, "Posteriors of a coin", 0.6),
    ):
        ax.plot(Z, stats.norm.pdf(Z), "--", color=style.INK, linewidth=1.3, label="Gaussian")
        ax.set(title=title, xlabel="standard deviations", ylabel="density", ylim=(0, top))
        ax.legend(loc="upper right")

    excess = np.linspace(0.01, 6 / draws**0.5, 40)
    exact = stats.gamma(draws, scale=1 / draws).sf(1 + excess)
    bounds = {
        "Markov": [probability.markov_bound(1, 1 + t) for t in excess],
        "Chebyshev": [probability.chebyshev_bound(1, t, draws) for t in excess],
        "Chernoff": [probability.chernoff_bound(log_mgf, t, draws) for t in excess],
    }
    for (name, bound), dashes in zip(bounds.items(), ("-", "--", "-."), strict=True):
        tails.semilogy(excess, bound, dashes, label=name)
        numbers[f"greatest ratio of the tail to {name}'s bound"] = (exact / bound).max()
    simulated = np.random.default_rng(seed).gamma(draws, 1 / draws, samples)
    tails.plot(excess, exact, color=style.INK, linewidth=1, label="exact")
    draw_data(
        tails, excess[::3], [np.mean(simulated >= 1 + t) for t in excess[::3]], label="simulated"
    )
    tails.set(title="Bounds on the tail", xlabel="t", ylabel=f"P(mean of {draws} ≥ 1 + t)")
    tails.legend(loc="lower left")
    return Outcome(
        figure,
        dict(sorted(numbers.items(), key=lambda item: ("bound" in item[0], "tosses" in item[0]))),
    )


def log_mgf(lam: float) -> float:
    """Of an exponential draw less its mean of 1."""
    return -lam - np.log1p(-lam)
