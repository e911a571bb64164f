"""Is the coin fair?

Bayes' rule turns tosses into a density for H, the chance of heads. From a flat prior, a head gives
2H, a second head 3H², and then a tail 12H²(1 - H). As tosses accumulate, the posterior narrows
round the truth.

The second observer starts nearly sure that the coin is fair. That matters for the first dozens of
tosses. In the end the data outweigh any prior that did not rule the truth out.
"""

from typing import Annotated

import numpy as np

from curvewise import probability
from curvewise.lessons.kit import Outcome, Seed, Within, panels
from curvewise.present import style

PRIORS = {"flat prior": (1, 1), "believes it fair": (20, 20)}


def run(
    seed: Seed = 0,
    chance: Annotated[float, Within(0.01, 0.99)] = 0.25,
    tosses: Annotated[int, Within(64, 100_000)] = 4096,
) -> Outcome:
    heads = np.random.default_rng(seed).random(tosses) < chance
    heads[:3] = True, True, False
    counts = [0, 1, 2, 3, *np.geomspace(16, tosses, 4).round().astype(int)]
    grid = np.linspace(0, 1, 2001)

    figure, axes = panels(4, 4, height=2.6)
    for ax, count in zip(axes, counts, strict=True):
        seen = heads[:count].sum()
        posteriors = [probability.coin_posterior(seen, count, prior) for prior in PRIORS.values()]
        for name, posterior, dashes in zip(PRIORS, posteriors, ("-", "-."), strict=True):
            ax.plot(grid, posterior.pdf(grid), dashes, label=name)
        ax.axvline(chance, color=style.TRUTH, linestyle="--", linewidth=1, label="truth")
        ax.set(title=f"Heads: {seen} of {count}", xlabel="H", ylabel="density", ylim=(0, None))
    axes[-1].legend(loc="upper right", handlelength=1.5, fontsize=8)

    numbers = {"most probable H, flat prior": heads.mean()}
    numbers |= {f"mean, {name}": last.mean() for name, last in zip(PRIORS, posteriors, strict=True)}
    return Outcome(figure, numbers | {"sd, flat prior": posteriors[0].std()})
