"""The misfit of a curve under any noise, and its linearisation."""

from functools import partial

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.triangle import Triangle
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import run_ranges
from curvewise.models.base import Model
from curvewise.noise.base import Correlated, Noise
from curvewise.solvers.levenberg import Dense

# Correlated noise needs the whole Jacobian at once. This many numbers take 1.6 GB.
MAX_NUMBERS = 200_000_000


def linearise(noise: Noise, model: Model, rows: Rows, coefficients: Array) -> Dense:
    """The triangle whose solution is a step, and the misfit, which may be infinite.

    The noise's own parameters are held. As for least squares, a rise in the misfit of
    `solution.scale²` is one standard error.
    """
    if isinstance(noise, Correlated):
        block = noise.whiten(rows, weighted_block(model, rows, coefficients))
        return Dense(Triangle.of_block(block))
    work = partial(_linearise_part, noise, model, coefficients)
    return Dense(*rows.fold(work, _merge, model.block_rows))


def weighted_block(model: Model, rows: Rows, coefficients: Array) -> Array:
    """`[Jacobian | residuals]` of all the rows, divided by their sigmas."""
    if (model.size + 1) * rows.n > MAX_NUMBERS:
        raise InputError(
            f"Under correlated noise, rows times parameters may be at most {MAX_NUMBERS:,}. "
            "Average neighbouring rows, or use fewer parameters."
        )
    block = np.empty((model.size + 1, rows.n))

    def fill(start: int, stop: int) -> None:
        x = rows.x[start:stop]
        block[:-1, start:stop] = model.jacobian(x, coefficients)
        np.subtract(rows.y[start:stop], model.evaluate(x, coefficients), out=block[-1, start:stop])

    run_ranges(fill, rows.n, model.block_rows)
    if rows.has_sigma:
        block /= rows.errors
    return block


def _linearise_part(
    noise: Noise, model: Model, coefficients: Array, rows: Rows
) -> tuple[Triangle, float]:
    with np.errstate(all="ignore"):
        plain, misfit = noise.steer(rows, lambda x: model.evaluate(x, coefficients))
        return model.reduce_part(coefficients, plain), misfit


def _merge(first: tuple[Triangle, float], second: tuple[Triangle, float]) -> tuple[Triangle, float]:
    return first[0].merge(second[0]), first[1] + second[1]
