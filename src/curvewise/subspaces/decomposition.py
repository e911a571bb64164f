"""The truncated singular value decomposition A ≈ U diag(s) V'.

For a tall A, V holds the leading eigenvectors of the Gram matrix A'A. They come from LAPACK, or
from Lanczos iteration where A is sparse or large. The SVD of the thin matrix A V then gives U and
s (the Rayleigh–Ritz step). A wide A is transposed first.

Golub and Van Loan (2013), Matrix Computations, sections 8.6 and 10.4.
"""

from typing import Any, NamedTuple

import numpy as np

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.probability.arguments import check_cells, fraction, generator
from curvewise.probability.roots import triangle_of
from curvewise.subspaces.centring import centred_blocks
from curvewise.subspaces.lanczos import RESOLVED, leading_vectors
from curvewise.subspaces.matrices import (
    MatrixLike,
    as_matrix,
    checked_matrix,
    component_count,
    densified,
)

TOLERANCE = 1e-8


class SVD(NamedTuple):
    """A ≈ U diag(s) Vt, largest first. Each row of Vt has its largest entry positive."""

    U: Array
    s: Array
    Vt: Array


def svd(A: MatrixLike, k: int | None = None, *, tol: float = TOLERANCE, seed: int = 0) -> SVD:
    """The largest singular values of a matrix, with their vectors.

    Parameters
    ----------
    A : array_like, sparse matrix or LinearOperator
        The matrix.
    k : int, optional
        How many to find. By default, all.
    tol : float
        Large problems are iterated until every |A'u - s v| is below `tol` times s.
    seed : int
        Seeds the start of the iteration.

    Returns
    -------
    SVD
        `U`, `s` and `Vt`, of shapes (rows, k), (k,) and (k, columns).

    Examples
    --------
    >>> svd([[3, 0], [0, 4]], 1).s
    array([4.])
    """
    matrix = checked_matrix(A, "A")
    k = component_count(k, min(matrix.shape), f"A has shape {matrix.shape}")
    return truncated_svd(matrix, k, checked_tolerance(tol), generator(seed), "A")


def low_rank(A: MatrixLike, k: int) -> Array:
    """The matrix of rank k that is nearest to A, in both the 2-norm and the Frobenius norm.

    Parameters
    ----------
    A, k
        As for `svd`.

    Returns
    -------
    ndarray
        In the shape of A.

    Examples
    --------
    >>> low_rank([[4, 2], [2, 4]], 1).round(6)
    array([[3., 3.],
           [3., 3.]])
    """
    matrix = as_matrix(A, "A")
    rows, columns = matrix.shape
    check_cells(rows, columns, "The result", "Keep the factors: svd(A, k).")
    U, s, Vt = svd(matrix, k)
    return U * s @ Vt


def best_fit_subspace(A: MatrixLike, k: int) -> Array:
    """Orthonormal rows that span the k-dimensional subspace, through 0, nearest to A's rows.

    Parameters
    ----------
    A, k
        As for `svd`.

    Returns
    -------
    ndarray
        Of shape (k, columns).

    Examples
    --------
    >>> best_fit_subspace([[3, 4], [6, 8]], 1).round(6)
    array([[0.6, 0.8]])
    """
    return svd(A, k).Vt


def checked_tolerance(tol: float) -> float:
    if fraction(tol, "tol") < 1e-14:
        raise InputError(f"tol is {tol:g}, which rounding puts out of reach. Give 1e-14 or more.")
    return float(tol)


def truncated_svd(matrix: Any, k: int, tol: float, rng: np.random.Generator, name: str) -> SVD:
    """`svd`, of arguments that are already checked."""
    if min(matrix.shape) < 3 * k + 20:  # Too little room for the Lanczos vectors.
        matrix = densified(matrix, name)
    if not isinstance(matrix, np.ndarray):
        check_cells(k, max(matrix.shape), "The singular vectors", "Lower k.")
    is_wide = matrix.shape[0] < matrix.shape[1]
    tall = matrix.T if is_wide else matrix
    vectors = (
        direct_svd(tall, k)[1] if suits_direct(tall, k) else leading_vectors(tall, k, tol, rng)
    )
    left, values, right = rayleigh_ritz(tall, vectors)
    if is_wide:
        left, right = right, left
    orient(right, left)
    return SVD(left.T, values, right)


def suits_direct(matrix: Any, k: int) -> bool:
    """Whether the matrix is dense and tall, and A'A costs fewer passes over it than Lanczos."""
    rows, columns = matrix.shape
    passes = columns / 40 + columns**2 / rows / 10
    return isinstance(matrix, np.ndarray) and rows >= columns and passes < 100 + 10 * k


def direct_svd(
    x: Array, k: int, mean: Array | float = 0.0, scale: Array | float = 1.0
) -> tuple[Array, Array]:
    """The k largest singular values of a tall `(x - mean) / scale`, and right vectors as rows."""
    rows, columns = x.shape
    if rows * columns**2 > 1e6:  # Below this, QR costs nothing either.
        gram = sum(block.T @ block for block in centred_blocks(x, mean))
        squares, axes = np.linalg.eigh(gram / np.outer(scale, scale))
        if squares[-k] > 10 * RESOLVED * squares[-1]:
            return np.sqrt(squares[::-1][:k]), axes.T[::-1][:k].copy()
    # QR does not square the condition number, so small values keep their digits.
    triangle = np.empty((0, columns))
    for block in centred_blocks(x, mean):
        triangle = triangle_of(np.vstack([triangle, block]))
    _, values, right = np.linalg.svd(triangle / scale)
    return values[:k], right[:k].copy()


def rayleigh_ritz(A: Any, vectors: Array) -> tuple[Array, Array, Array]:
    """Left vectors, values and right vectors of A within the span of orthonormal rows."""
    images: Array = np.asarray(A @ vectors.T, dtype=np.float64)
    left, values, rotation = np.linalg.svd(images, full_matrices=False)
    return left.T, values, rotation @ vectors


def orient(vectors: Array, partners: Array | None = None) -> None:
    """Make each row's largest entry positive; of entries that tie to rounding, the first."""
    for index, vector in enumerate(vectors):
        sizes = abs(vector)
        if vector[np.argmax(sizes >= (1 - 1e-6) * sizes.max())] < 0:
            vector *= -1
            if partners is not None:
                partners[index] *= -1
