"""Sets of long vectors, held as the rows of an array, and how to make them orthonormal."""

import numpy as np

from curvewise.errors import FitError
from curvewise.kernels import spans
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.kernels.threads import map_ranges, run_ranges

_STEP = 1 << 17
# Squared lengths found by subtraction mean nothing below this share of the terms.
_RESOLVED = 1e-10
# A pass that leaves this share of every squared length has lost nothing to cancellation.
SURVIVING = 0.7


def overlaps(block: Array, rows: Array) -> Array:
    """`block @ rows.T`."""

    def work(start: int, stop: int) -> Array:
        part = np.zeros((len(block), len(rows)))
        spans.add_overlaps(part, block, rows, start, stop)
        return part

    return np.sum(list(map_ranges(work, rows.shape[1], _STEP)), axis=0)


def combine(weights: Array, rows: Array, out: Array) -> Array:
    """Write `weights @ rows` to `out`, which may be some of those rows."""
    weights = np.ascontiguousarray(weights)
    run_ranges(
        lambda start, stop: spans.combine(out, weights, rows, start, stop), rows.shape[1], _STEP
    )
    return out


def add_combination(weights: Array, rows: Array, out: Array) -> None:
    """Add `weights @ rows` to the vector `out`."""
    run_ranges(
        lambda start, stop: spans.add_combination(out, weights, rows, start, stop), len(out), _STEP
    )


def orthonormalise(
    rows: Array, width: int, rng: np.random.Generator, surviving: float = SURVIVING
) -> tuple[Array, Array]:
    """Make the last `width` rows orthonormal, and orthogonal to the others, which are so already.

    Returns `along` and `factor`, where old block = along @ others + factor @ new block. Each pass
    reads the rows twice, whatever the width. Passes repeat until one leaves the share `surviving`.
    """
    block, others = rows[-width:], len(rows) - width
    along, factor = np.zeros((width, others)), np.eye(width)
    for done in range(16):
        products = overlaps(block, rows)
        shared, gram = products[:, :others], products[:, others:]
        size = gram.diagonal().max()
        if size == 0:
            block[:], factor = rng.standard_normal(block.shape), 0 * factor
            continue
        squares, axes = np.linalg.eigh(gram - shared @ shared.T)
        if done and squares[0] < _RESOLVED * size:
            # The block adds too few directions. Noise at the level of rounding supplies new ones.
            block += EPSILON * np.sqrt(size / block.shape[1]) * rng.standard_normal(block.shape)
        lengths = np.sqrt(np.maximum(squares, _RESOLVED * size))
        whiten = (axes / lengths).T
        combine(np.hstack([-whiten @ shared, whiten]), rows, block)
        along += factor @ shared
        factor = factor @ (axes * lengths)
        if squares[0] > surviving * size:
            return along, factor
    raise FitError("The vectors could not be made orthogonal. Check the matrix's magnitude.")
