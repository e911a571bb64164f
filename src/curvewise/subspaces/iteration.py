"""Power and subspace iteration, Q ← orthonormal(A'A Q), for teaching: `svd` is faster.

With k vectors, the error shrinks by (s[k] / s[k-1])² a step.
Golub and Van Loan (2013), Matrix Computations, section 8.2.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.probability.arguments import finite, fraction, generator, whole
from curvewise.subspaces.decomposition import TOLERANCE, orient, rayleigh_ritz
from curvewise.subspaces.lanczos import orthonormal
from curvewise.subspaces.matrices import MatrixLike, checked_matrix, component_count


class Iteration(NamedTuple):
    """Singular values, their right vectors as rows, and the relative residual at each step."""

    values: Array
    vectors: Array
    residuals: Array


def subspace_steps(A: MatrixLike, start: ArrayLike) -> Iterator[Array]:
    """The steps Q = orthonormal(A'A Q) of subspace iteration, without end.

    Parameters
    ----------
    A
        As for `svd`.
    start : array_like
        One vector, or several as rows.

    Returns
    -------
    iterator of ndarray
        Each Q, with its vectors as rows.

    Examples
    --------
    >>> abs(next(subspace_steps([[2, 0], [0, 1]], [1, 3]))).round(6)
    array([[0.8, 0.6]])
    """
    matrix = checked_matrix(A, "A")
    vectors = np.atleast_2d(finite(start, "start", 2))
    columns = matrix.shape[1]
    if vectors.shape[1] != columns or not 0 < len(vectors) <= columns or not vectors.any():
        raise InputError(
            f"start has shape {vectors.shape}. Give up to {columns} vectors that are not zero, "
            f"as rows of {columns} numbers."
        )
    return (orthonormal(image) for _, image in _steps(matrix, vectors))


def subspace_iteration(
    A: MatrixLike, k: int, *, tol: float = TOLERANCE, max_steps: int = 10_000, seed: int = 0
) -> Iteration:
    """The k leading right singular vectors, by subspace iteration.

    Parameters
    ----------
    A, k, tol, seed
        As for `svd`.
    max_steps : int
        After this many steps, `FitError` is raised.

    Returns
    -------
    Iteration
        `values`, `vectors` as rows, and the `residuals` step by step.

    Examples
    --------
    >>> subspace_iteration(np.diag([1, 4, 2]), 2).values.round(6)
    array([4., 2.])
    """
    matrix = checked_matrix(A, "A")
    k = component_count(k, min(matrix.shape), f"A has shape {matrix.shape}")
    tol, max_steps = fraction(tol, "tol"), whole(max_steps, "max_steps", 1)
    start = generator(seed).standard_normal((k, matrix.shape[1]))
    residuals = []
    for vectors, image in islice(_steps(matrix, start), max_steps):
        squares, axes = np.linalg.eigh(image @ vectors.T)
        # Only the residual outside the span counts: within it, it is the rounding of large values.
        outside = np.linalg.norm(axes.T @ (image - image @ vectors.T @ vectors), axis=1)
        floor = 16 * EPSILON * squares[-1] / tol or 1.0
        residuals.append((outside / np.maximum(squares, floor)).max())
        if residuals[-1] <= tol:
            basis = orthonormal(image) if image.any() else vectors
            _, values, vectors = rayleigh_ritz(matrix, basis)
            orient(vectors)
            return Iteration(values, vectors, np.array(residuals))
    raise FitError(
        f"The residual is still {residuals[-1]:.2g} after {max_steps:,} steps, because the next "
        "singular value is nearly as large. Use svd(A, k), or raise max_steps."
    )


def power_iteration(
    A: MatrixLike, *, tol: float = TOLERANCE, max_steps: int = 10_000, seed: int = 0
) -> Iteration:
    """The leading right singular vector, by the power method.

    Parameters
    ----------
    A, tol, max_steps, seed
        As for `subspace_iteration`.

    Returns
    -------
    Iteration

    Examples
    --------
    >>> power_iteration([[2, 1], [1, 2]]).values.round(6)
    array([3.])
    """
    return subspace_iteration(A, 1, tol=tol, max_steps=max_steps, seed=seed)


def trim(vector: ArrayLike) -> Array:
    """A leading singular vector with its entries below |vector| / (2 √length) set to zero.

    If A has no negative entries, u'Av keeps at least half of s when both u and v are trimmed.

    Parameters
    ----------
    vector : array_like
        u or v.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> trim([0.9, 0.4, 0.1])
    array([0.9, 0.4, 0. ])
    """
    entries = np.atleast_1d(finite(vector, "vector", 1))
    return np.where(2 * np.sqrt(len(entries)) * abs(entries) < np.linalg.norm(entries), 0, entries)


def _steps(matrix: Any, image: Array) -> Iterator[tuple[Array, Array]]:
    """Each step's orthonormal rows, and their products with A'A."""
    while True:
        vectors = orthonormal(image)
        image = (matrix.T @ (matrix @ vectors.T)).T
        yield vectors, image
