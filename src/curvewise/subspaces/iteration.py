"""Power and subspace iteration, as the textbook has them. `svd` reaches the same vectors sooner."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.probability.arguments import finite, fraction, generator, whole
from curvewise.subspaces.decomposition import TOLERANCE, orient, triplets
from curvewise.subspaces.matrices import as_matrix, check_entries, component_count
from curvewise.subspaces.operators import Operator, as_operator


class Iteration(NamedTuple):
    """Singular values, their right vectors as rows, and the relative residual at each step."""

    values: Array
    vectors: Array
    residuals: Array


def subspace_steps(A: Any, start: ArrayLike) -> Iterator[Array]:
    """Yield Q = orthonormal(A'A Q) without end. `start` is one vector, or several as rows."""
    operator = _operator(A)
    vectors = np.atleast_2d(finite(start, "start", 2))
    columns = operator.shape[1]
    if vectors.shape[1] != columns or not 0 < len(vectors) <= columns or not vectors.any():
        raise InputError(
            f"start has shape {vectors.shape}. Give up to {columns} vectors that are not zero, "
            f"as rows of {columns} numbers."
        )
    return (_orthonormal(image) for _, image in _steps(operator, vectors))


def subspace_iteration(
    A: Any, k: int, *, tol: float = TOLERANCE, max_steps: int = 10_000, seed: int = 0
) -> Iteration:
    """The k leading right singular vectors, iterated until each |A'A v - s² v| is below `tol` s².

    The error shrinks by (s[k] / s[k-1])² a step.
    """
    operator = _operator(A)
    k = component_count(k, min(operator.shape), f"A has shape {operator.shape}")
    tol, max_steps = fraction(tol, "tol"), whole(max_steps, "max_steps", 1)
    start = generator(seed).standard_normal((k, operator.shape[1]))
    residuals = []
    for vectors, image in islice(_steps(operator, start), max_steps):
        squares, axes = np.linalg.eigh(image @ vectors.T)
        # Leaving out the part within the span leaves out the rounding of the larger values.
        outside = np.linalg.norm(axes.T @ (image - image @ vectors.T @ vectors), axis=1)
        floor = 16 * EPSILON * squares[-1] / tol or 1.0
        residuals.append((outside / np.maximum(squares, floor)).max())
        if residuals[-1] <= tol:
            _, values, vectors = triplets(operator, _orthonormal(image) if image.any() else vectors)
            orient(vectors)
            return Iteration(values, vectors, np.array(residuals))
    raise FitError(
        f"The residual is still {residuals[-1]:.2g} after {max_steps:,} steps, because the next "
        "singular value is nearly as large. Use svd(A, k), or raise max_steps."
    )


def power_iteration(
    A: Any, *, tol: float = TOLERANCE, max_steps: int = 10_000, seed: int = 0
) -> Iteration:
    """`subspace_iteration` with one vector."""
    return subspace_iteration(A, 1, tol=tol, max_steps=max_steps, seed=seed)


def trim(vector: ArrayLike) -> Array:
    """A leading singular vector with its entries below |vector| / (2 √length) set to zero.

    If A has no negative entries, u'Av keeps at least half of s when both u and v are trimmed.
    """
    entries = np.atleast_1d(finite(vector, "vector", 1))
    return np.where(2 * np.sqrt(len(entries)) * abs(entries) < np.linalg.norm(entries), 0, entries)


def _operator(A: Any) -> Operator:
    matrix = as_matrix(A, "A")
    check_entries(matrix, "A")
    return as_operator(matrix)


def _steps(operator: Operator, image: Array) -> Iterator[tuple[Array, Array]]:
    while True:
        vectors, image = _orthonormal(image), np.empty(image.shape)
        operator.gram_times(vectors, image)
        yield vectors, image


def _orthonormal(rows: Array) -> Array:
    basis, triangle = np.linalg.qr(rows.T)
    return np.ascontiguousarray((basis * np.copysign(1, triangle.diagonal())).T)
