"""Random projection, x → G x / √k with G standard normal, which nearly keeps distances.

Johnson and Lindenstrauss (1984), Extensions of Lipschitz mappings into a Hilbert space.
"""

import math

import numpy as np

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.probability.arguments import check_cells, fraction, generator, whole
from curvewise.subspaces.matrices import MatrixLike, checked_matrix


def projection_dimension(points: int, distortion: float) -> int:
    """The k that keeps all distances within 1 ± distortion, with probability 1 - 1/points.

    Parameters
    ----------
    points, distortion
        How many points, and the relative change in their distances to allow.

    Returns
    -------
    int
        The Johnson–Lindenstrauss dimension 6 log(points) / distortion², rounded up.

    Examples
    --------
    >>> projection_dimension(1000, 0.2)
    1037
    """
    return math.ceil(
        6 * math.log(whole(points, "points", 2)) / fraction(distortion, "distortion") ** 2
    )


def random_projection(
    X: MatrixLike,
    k: int | None = None,
    *,
    distortion: float | None = None,
    seed: int | np.random.Generator = 0,
) -> Array:
    """Project the rows of X into k random dimensions.

    Parameters
    ----------
    X : array_like, sparse matrix or LinearOperator
        A row for each point.
    k, distortion : optional
        Either the number of dimensions, or the relative change in distances to allow.
    seed : int or Generator
        The same k and seed give the same projection for new rows.

    Returns
    -------
    ndarray
        Of shape (rows, k).

    Examples
    --------
    >>> random_projection(np.eye(50), 10).shape
    (50, 10)
    """
    matrix = checked_matrix(X, "X")
    rows, columns = matrix.shape
    if k is None and distortion is not None:
        k = projection_dimension(max(rows, 2), distortion)
        if k >= columns:
            raise InputError(
                f"A distortion of {distortion:g} among {rows:,} points needs {k:,} dimensions, "
                f"and X has only {columns:,}. Use X as it is, or allow more distortion."
            )
    elif k is None or distortion is not None:
        raise InputError("Give either k or distortion.")
    check_cells(max(rows, columns), whole(k, "k", 1), "The projection", "Lower k.")
    # A stream of its own: data simulated from the same seed must not be the projection itself.
    gaussian = generator(seed).spawn(1)[0].standard_normal((columns, k))
    return np.asarray(matrix @ gaussian) / math.sqrt(k)
