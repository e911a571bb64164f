"""The truncated singular value decomposition, by whichever route is accurate and fastest."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.probability.arguments import check_cells, fraction, generator
from curvewise.probability.roots import triangle_of
from curvewise.subspaces import lanczos
from curvewise.subspaces.matrices import as_matrix, check_entries, component_count, densified
from curvewise.subspaces.operators import NARROW, Dense, Operator, as_operator
from curvewise.subspaces.spans import combine, overlaps

TOLERANCE = 1e-8
# Below this many multiplications, the route that is always stable costs nothing either.
_CHEAP = 1e6


class SVD(NamedTuple):
    """A ≈ U diag(s) Vt, largest first. Each row of Vt has its largest entry positive."""

    U: Array
    s: Array
    Vt: Array


def svd(A: Any, k: int | None = None, *, tol: float = TOLERANCE, seed: int = 0) -> SVD:
    """The k largest singular triplets of an array, a sparse matrix or a `LinearOperator`.

    Large problems are iterated until every |A'u - s v| is below `tol` times s.
    """
    matrix = as_matrix(A, "A")
    k = component_count(k, min(matrix.shape), f"A has shape {matrix.shape}")
    check_entries(matrix, "A")
    operator = tall_operator(matrix, k, "A")
    left, values, right = triplets(operator, directions(operator, k, tol, seed)[1])
    if operator.shape != matrix.shape:
        left, right = right, left
    orient(right, left)
    return SVD(left.T, values, right)


def low_rank(A: Any, k: int) -> Array:
    """The matrix of rank k that is nearest to A, in both the 2-norm and the Frobenius norm."""
    matrix = as_matrix(A, "A")
    rows, columns = matrix.shape
    check_cells(rows, columns, "The result", "Keep the factors: svd(A, k).")
    U, s, Vt = svd(matrix, k)
    return U * s @ Vt


def best_fit_subspace(A: Any, k: int) -> Array:
    """Orthonormal rows that span the k-dimensional subspace, through 0, nearest to A's rows."""
    return svd(A, k).Vt


def tall_operator(
    matrix: Any, k: int, name: str, mean: Array | None = None, scale: Array | None = None
) -> Operator:
    """The matrix or its transpose, whichever is tall; dense if k leaves no room to iterate."""
    rows, columns = matrix.shape
    if min(rows, columns) < 3 * k + 20:
        matrix = densified(matrix, name)
    if not isinstance(matrix, np.ndarray):
        check_cells(k, max(rows, columns), "The singular vectors", "Lower k.")
    return as_operator(matrix, mean, scale, transposed=rows < columns)


def directions(operator: Operator, k: int, tol: float, seed: int) -> tuple[Array, Array]:
    """The k largest singular values of a tall operator, and their right vectors as rows."""
    tol, rng = fraction(tol, "tol"), generator(seed)
    if tol < 1e-14:
        raise InputError(f"tol is {tol:g}, which rounding puts out of reach. Give 1e-14 or more.")
    rows, columns = operator.shape
    if not isinstance(operator, Dense):
        return lanczos.leading_directions(operator, k, tol, rng)
    if columns > 200 + 15 * k:
        # As many passes over the matrix as forming and factoring A'A would cost.
        patience = columns / 45 + columns**2 / rows / 10
        with suppress(lanczos.SlowConvergence):
            return lanczos.leading_directions(operator, k, tol, rng, patience)
    return _directly(operator, k)


def _directly(operator: Dense, k: int) -> tuple[Array, Array]:
    rows, columns = operator.shape
    if rows * columns**2 > _CHEAP:
        squares, axes = _largest_eigenpairs(operator.gram(), k)
        if squares[-k] > 10 * lanczos.RESOLVED * squares[-1]:
            return np.sqrt(squares[::-1][:k]), axes.T[::-1][:k].copy()
    triangle = np.empty((0, columns))
    for slab in operator.slabs():
        triangle = triangle_of(np.vstack([triangle, slab]))
    _, values, right = np.linalg.svd(triangle)
    return values[:k], right[:k].copy()


def _largest_eigenpairs(upper: Array, k: int) -> tuple[Array, Array]:
    """At least the k largest, in rising order."""
    if len(upper) <= NARROW:
        return np.linalg.eigh(upper, "U")
    from scipy.linalg import eigh

    if 5 * k < len(upper):
        found = eigh(upper, lower=False, subset_by_index=(len(upper) - k, len(upper) - 1))
        if len(found[0]) == k:  # Bisection can lose count among equal values.
            return found
    return eigh(upper, lower=False, driver="evd")


def triplets(operator: Operator, right: Array) -> tuple[Array, Array, Array]:
    """Left vectors, values and right vectors, from the span of the last, which is overwritten."""
    images = operator.times(right)
    if len(right) <= 64:
        gram = overlaps(images, images)
        lengths = np.sqrt(gram.diagonal())
        outer = np.outer(lengths, lengths)
        # Images that are nearly orthogonal lose nothing by being factored through their overlaps.
        if lengths.all() and abs(gram / outer).sum(axis=1).max() < 1.5:
            root = np.linalg.cholesky(gram / outer)
            turn, values, mix = np.linalg.svd(lengths[:, None] * root)
            left = combine(mix @ np.linalg.inv(root) / lengths, images, images)
            return left, values, combine(turn.T, right, right)
    columns, values, turn = np.linalg.svd(images.T, full_matrices=False)
    return columns.T, values, turn @ right


def orient(vectors: Array, partners: Array | None = None) -> None:
    """Make each row's largest entry positive; of entries that tie to rounding, the first."""
    for index, vector in enumerate(vectors):
        sizes = abs(vector)
        if vector[np.argmax(sizes >= (1 - 1e-6) * sizes.max())] < 0:
            vector *= -1
            if partners is not None:
                partners[index] *= -1
