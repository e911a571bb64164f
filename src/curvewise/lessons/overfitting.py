"""Overfitting

Polynomials of degree 0 to 9 are fitted to noisy readings of a sine. Every added power lowers the
error on those readings, and with ten points degree 9 passes through them all. It does so with huge
coefficients of alternating sign, and swings wildly between the points.

What matters is the error on new data, which is least at a middling degree. Five test points give
only a noisy view of it. The distance from the true curve, known here, shows it cleanly.
"""

from typing import Annotated

import numpy as np

import curvewise as cw
from curvewise.lessons.kit import (
    Outcome,
    Seed,
    Within,
    distance_from_sine,
    draw_sine_fit,
    error,
    noisy_sine,
    panels,
    sine_sample,
)
from curvewise.present import style
from curvewise.present.listing import Listing, Rounded


def run(seed: Seed = 0, points: Annotated[int, Within(10, 1000)] = 10) -> Outcome:
    x, y = sine_sample(points, seed)
    rng = np.random.default_rng([seed, 1])
    new_x = rng.random(100_000)
    new_y = noisy_sine(new_x, rng)
    fits = [cw.fit(x, y, cw.Polynomial(degree)) for degree in range(10)]
    errors = {
        "training": [error(fit, x, y) for fit in fits],
        "5 test points": [error(fit, new_x[:5], new_y[:5]) for fit in fits],
        "100,000 test points": [error(fit, new_x, new_y) for fit in fits],
    }
    distances = [distance_from_sine(fit) for fit in fits]

    figure, (*small, left, right) = panels(5, 5, 2, height=2.6)
    for degree, (ax, fit) in enumerate(zip(small, fits, strict=True)):
        draw_sine_fit(ax, fit, x, y, f"Degree {degree}")
    small[0].legend(loc="lower left", fontsize=8, labelspacing=0.1, borderpad=0)
    for (name, values), marks in zip(errors.items(), ("o-", "^:", "s-"), strict=True):
        left.plot(values, marks, label=name)
    left.set(
        title="Training error only falls",
        xlabel="degree",
        ylabel="half mean squared error",
        xticks=range(10),
    )
    left.legend()
    right.plot(distances, "o-", color=style.INK)
    right.set(
        title=f"Degree {np.argmin(distances)} is nearest to the truth",
        xlabel="degree",
        ylabel="∫ |fit − truth| dx",
        xticks=range(10),
    )

    columns = {"degree": range(10), **errors, "distance from truth": distances}
    tables = [coefficients(fits), Listing(columns, zip(*columns.values(), strict=True))]
    numbers = {f"largest coefficient, degree {d}": abs(fits[d].params).max() for d in (3, 9)}
    return Outcome(figure, numbers | {"best degree": int(np.argmin(distances))}, tables)


def coefficients(fits: list[cw.Fit]) -> Listing:
    rows = (
        [
            degree,
            *(Rounded(c, f"{c:z.{2 if abs(c) < 1000 else 0}f}") for c in fit.params),
            *[None] * (9 - degree),
        ]
        for degree, fit in enumerate(fits)
    )
    return Listing(["degree", *fits[-1].names], rows)
