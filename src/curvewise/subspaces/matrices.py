"""Reads whatever users call a matrix: an array, a frame, a sparse matrix or a linear operator."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from curvewise.data.columns import as_numbers
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.probability.arguments import check_cells, finite, whole

if TYPE_CHECKING:
    from scipy.sparse import sparray, spmatrix
    from scipy.sparse.linalg import LinearOperator

MatrixLike: TypeAlias = "ArrayLike | Mapping[str, ArrayLike] | sparray | spmatrix | LinearOperator"

# The iteration takes fourth powers, which must fit in float64.
_SMALLEST, _LARGEST = 1e-60, 1e60


def as_matrix(matrix: Any, name: str) -> Any:
    """A float64 array, a float64 CSR array, or an operator. The numbers are not yet checked."""
    if is_sparse(matrix) or is_operator(matrix):
        if np.dtype(matrix.dtype).kind == "c":
            raise InputError(f"{name} is complex. Give real numbers.")
    else:
        matrix = _as_array(matrix, name)
    if len(matrix.shape) != 2 or 0 in matrix.shape:
        raise InputError(
            f"{name} must be a matrix with at least one row and one column, "
            f"but has shape {matrix.shape}."
        )
    if not is_sparse(matrix):
        return matrix
    from scipy.sparse import csr_array

    return csr_array(matrix, dtype=np.float64)


def checked_matrix(matrix: Any, name: str) -> Any:
    """`as_matrix`, with its numbers checked."""
    check_entries(matrix := as_matrix(matrix, name), name)
    return matrix


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr") and hasattr(matrix, "nnz")


def is_operator(matrix: Any) -> bool:
    return hasattr(matrix, "matvec") and hasattr(matrix, "rmatmat")


def as_dense(matrix: Any, name: str) -> Array:
    """A new array of finite numbers, for the methods that need every entry."""
    return finite(densified(as_matrix(matrix, name), name), name)


def densified(matrix: Any, name: str) -> Array:
    if isinstance(matrix, np.ndarray):
        return matrix
    rows, columns = matrix.shape
    check_cells(rows, columns, f"{name} as a dense matrix", "Ask for a few components, by k.")
    if is_sparse(matrix):
        return matrix.toarray()
    dense = matrix.matmat(np.eye(columns)) if columns <= rows else matrix.rmatmat(np.eye(rows)).T
    return np.asarray(dense, dtype=np.float64)


def check_entries(matrix: Any, name: str) -> None:
    """Refuse entries that are not finite, or whose powers would not be."""
    if is_operator(matrix):
        entries = _sample_products(matrix, name)
    else:
        entries = matrix.data if is_sparse(matrix) else matrix
    largest = max(entries.max(initial=0), -entries.min(initial=0))
    if not np.isfinite(largest):
        raise InputError(f"{name}{_first_fault(matrix)}. Give finite numbers.")
    if largest and not _SMALLEST < largest < _LARGEST:
        raise InputError(
            f"The largest entry of {name} is {largest:g}. "
            f"Change its units, so that this lies between {_SMALLEST:g} and {_LARGEST:g}."
        )


def is_moderate(squares: float) -> bool:
    """Whether a sum of squared entries shows, without a look at each, that all are usable."""
    return _SMALLEST**2 < squares < _LARGEST**2


def component_count(k: int | None, most: int, why: str) -> int:
    if k is None:
        return most
    if whole(k, "k", 1) > most:
        raise InputError(f"k is {k}, but {why}. Ask for at most {most}.")
    return int(k)


def _as_array(matrix: Any, name: str) -> Array:
    if isinstance(matrix, dict):
        columns = [as_numbers(matrix[label], f"{name} column {label!r}") for label in matrix]
        return as_numbers(columns, name).T
    if hasattr(matrix, "columns") and np.asarray(matrix[:1]).dtype.kind not in "fiub":
        return _as_array({label: matrix[label] for label in matrix.columns}, name)
    return as_numbers(matrix, name)


def _sample_products(operator: Any, name: str) -> Array:
    """Numbers of about the size of an operator's entries."""
    rows, columns = operator.shape
    try:
        return np.append(operator.matvec(np.ones(columns)), operator.rmatvec(np.ones(rows)))
    except NotImplementedError:
        raise InputError(
            f"{name} has no rmatvec. Give it the product with its transpose."
        ) from None


def _first_fault(matrix: Any) -> str:
    if is_operator(matrix):
        return " returns numbers that are not finite"
    if is_sparse(matrix):
        entries = matrix.tocoo()
        at = np.argmin(np.isfinite(entries.data))
        return f"[{entries.row[at]}, {entries.col[at]}] is {entries.data[at]}"
    row, column = np.argwhere(~np.isfinite(matrix))[0]
    return f"[{row}, {column}] is {matrix[row, column]}"
