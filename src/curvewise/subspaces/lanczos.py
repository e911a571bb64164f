"""The leading eigenvectors of A'A, by block Lanczos with thick restarts.

One run can miss two things: values too small to resolve beside the largest, and the copies of a
value that repeats more often than the block is wide. Where either may have happened, another run
looks in the space orthogonal to all that was found.
"""

import numpy as np

from curvewise.errors import FitError
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.subspaces.operators import Operator
from curvewise.subspaces.spans import SURVIVING, add_combination, combine, orthonormalise, overlaps

# Eigenvalues above this share of a run's largest are right to ten digits.
RESOLVED = 1e-6
_SAME = 1e-6
_MOST_STEPS = 20_000
# Up to this size, the projected matrix is cheaply solved without waking the threads of BLAS.
_SMALL = 128


class SlowConvergence(FitError):
    """The wanted values lie too close to the others to be separated in the steps allowed."""


def leading_directions(
    operator: Operator, k: int, tol: float, rng: np.random.Generator, patience: float = np.inf
) -> tuple[Array, Array]:
    """The k largest singular values, and their right vectors as rows.

    A run that looks like needing over `patience` further steps raises `SlowConvergence`.
    """
    squares, vectors = np.empty(0), np.empty((0, operator.shape[1]))
    settled = 0
    while settled < k:
        rounding = (8 * EPSILON) ** 2 * squares.max(initial=0)
        more, directions = _Run(operator, vectors, k - settled, tol, rng).converge(
            rounding, patience
        )
        unfound = _bound_on_unfound(more, operator.width) if more[0] > rounding else -np.inf
        if len(squares):
            more, directions = np.append(squares, more), np.vstack([vectors, directions])
            order = np.argsort(-more, kind="stable")[:k]
            more, directions = more[order], directions[order]
        squares, vectors = more, directions
        settled = int(np.count_nonzero(squares >= unfound * (1 - _SAME)))
    return np.sqrt(np.maximum(squares, 0)), vectors


def _bound_on_unfound(squares: Array, width: int) -> float:
    """No eigenvalue that a run missed is larger than this."""
    for value, later in zip(squares, squares[width - 1 :], strict=False):
        if later >= value * (1 - _SAME):
            return value
    return squares[-1]


def _eigenpairs(lower: Array) -> tuple[Array, Array]:
    """Eigenvalues, largest first, and eigenvectors as rows, from a symmetric matrix's lower half.

    LAPACK's routine for bands starts no threads, which would spin on through the next product.
    """
    from scipy.linalg.lapack import dsbev

    if len(lower) > _SMALL:
        squares, axes = np.linalg.eigh(lower)
    else:
        places = np.arange(len(lower))
        squares, axes, _ = dsbev(lower[(places[:, None] + places) % len(lower), places], lower=1)
    return squares[::-1], axes.T[::-1]


class _Run:
    """Rows of `basis`: the vectors found earlier, `count` Lanczos vectors, and the next block."""

    def __init__(
        self, operator: Operator, found: Array, wanted: int, tol: float, rng: np.random.Generator
    ) -> None:
        self.operator, self.wanted, self.tol, self.rng = operator, wanted, tol, rng
        self.width, self.skip, length = operator.width, len(found), operator.shape[1]
        self.room = min(3 * wanted + 66, length - self.skip - self.width)
        self.basis = np.empty((self.skip + self.room + self.width, length))
        self.basis[: self.skip] = found
        self.own = self.basis[self.skip :]
        rng.random(out=self.own[: self.width])
        self.own[: self.width] -= 0.5
        orthonormalise(self.basis[: self.skip + self.width], self.width, rng)
        self.projected = np.zeros((self.room, self.room))
        self.count = 0
        # A random sum of the basis. Its overlap with a new block measures lost orthogonality.
        self.probe = np.zeros((1, length))
        self.drifted = False

    def converge(self, rounding: float, patience: float) -> tuple[Array, Array]:
        """The wanted eigenpairs, or as many as can be resolved. Up to `rounding` they are zero."""
        check_at = self.wanted
        for step in range(_MOST_STEPS):
            coupling = self._step()
            full = self.count + self.width > self.room
            if self.count < check_at and not full:
                continue
            squares, axes = _eigenpairs(self.projected[: self.count, : self.count])
            floor = RESOLVED * squares[0] if squares[0] > rounding else -np.inf
            kept = int(np.count_nonzero(squares[: self.wanted] >= floor))
            residuals = np.linalg.norm(axes[:kept, -self.width :] @ coupling, axis=1)
            noise = np.sqrt(rounding * abs(squares[:kept]))
            allowed = np.maximum(self.tol * max(squares[self.wanted - 1], floor), noise)
            if squares[0] <= rounding or (residuals <= allowed).all():
                return squares[:kept], self._vectors(axes[:kept])
            excess = (residuals / allowed).max()
            if step > 2 * patience or self._steps_left(squares, kept, excess) > patience:
                break
            if full:
                self._restart(squares, axes)
            check_at = int(1.03 * self.count)
        raise SlowConvergence(
            f"The singular vectors did not converge in {step + 1:,} steps, because the values "
            "lie very close together. Raise tol, or change k."
        )

    def _steps_left(self, squares: Array, kept: int, excess: float) -> float:
        """Chebyshev's rate, from the gap to the first value that a block does not cover."""
        if len(squares) < kept + 3 * self.width:
            return 0.0
        last, rival, least = squares[kept - 1], squares[kept - 1 + self.width], squares[-1]
        if not last > rival > least:
            return 0.0
        return float(np.log(excess) / (2 * np.arcsinh(np.sqrt((last - rival) / (rival - least)))))

    def _step(self) -> Array:
        """Take in the next block, and return its image's coefficients on the one after it."""
        start, stop = self.count, self.count + self.width
        self.operator.gram_times(self.own[start:stop], self.own[stop : stop + self.width])
        everything = self.basis[: self.skip + stop + self.width]
        recent = self.own[max(0, start - self.width) : stop + self.width]
        thorough, self.drifted = self.drifted or self.skip > 0, False
        if thorough:
            along, coupling = orthonormalise(everything, self.width, self.rng)
        else:
            # What cancellation leaves behind is far below the drift that is allowed, and watched.
            surviving = min(SURVIVING, max(0.01, 1e6 * EPSILON / self.tol))
            along, coupling = orthonormalise(recent, self.width, self.rng, surviving)
        along = along[:, -stop:]
        self.projected[start:stop, stop - along.shape[1] : stop] = along
        if not thorough and self._drift(stop) > 1e-3 * self.tol:
            coupling = coupling @ orthonormalise(everything, self.width, self.rng)[1]
            self.drifted = True  # The block before has drifted too, and would pass it on.
        if not self.skip:
            self._add_to_probe(self.own[start:stop])
        self.count = stop
        return coupling

    def _drift(self, start: int) -> float:
        return abs(overlaps(self.own[start : start + self.width], self.probe)).max()

    def _add_to_probe(self, rows: Array) -> None:
        add_combination(self.rng.standard_normal(len(rows)), rows, self.probe[0])

    def _restart(self, squares: Array, axes: Array) -> None:
        """Shrink the basis to its best vectors. The next block is coupled to all of them."""
        kept = self.wanted + (self.room - self.wanted) // 5
        combine(axes[:kept], self.own[: self.count], self.own[:kept])
        self.own[kept : kept + self.width] = self.own[self.count : self.count + self.width]
        self.projected[:] = 0
        np.fill_diagonal(self.projected[:kept, :kept], squares[:kept])
        self.probe[:] = 0
        self._add_to_probe(self.own[:kept])
        self.count, self.drifted = kept, True

    def _vectors(self, axes: Array) -> Array:
        vectors = combine(axes, self.own[: self.count], np.empty((len(axes), self.own.shape[1])))
        # One Newton step removes what little orthogonality was lost, and moves no vector further.
        return combine(1.5 * np.eye(len(axes)) - 0.5 * overlaps(vectors, vectors), vectors, vectors)
