"""The lasso by an active-set method, warm-started along falling penalties.

See Osborne, Presnell and Turlach 2000, "A new approach to variable selection in least squares
problems", IMA Journal of Numerical Analysis 20, 389.
"""

import math
from typing import Any

import numpy as np

from curvewise.errors import FitError
from curvewise.kernels import lasso as kernels
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.regression.constraints import Box

# Rounding can stop progress above the kernel's own gap. Beyond this one the fit has failed.
_WORST_GAP = 1e-6
# About how many multiplications the kernel may do before Python looks for Ctrl-C.
_WORK = 1 << 28
TOO_ALIKE = (
    "The lasso cannot close its duality gap, because the columns differ too little for float64. "
    "Use standardize=True or a larger lam, or fit against x - x0 with x0 near the data."
)


class ActiveSet:
    """The lasso for a block, which it destroys, solved at each penalty from the one before.

    The block's lines are the weighted columns and y. The first `spared` have no penalty.
    """

    def __init__(self, block: Array, spared: int) -> None:
        centred, height = block[spared:], block.shape[1]
        self._levels: Any = np.empty((spared, len(centred)))
        if spared == 1:
            kernels.centre(centred, block[0], self._levels[0])
        elif spared:
            self._levels = np.linalg.lstsq(block[:spared].T, centred.T)[0]
            centred -= self._levels.T @ block[:spared]
        self._centred, self._columns, self._target = centred, centred[:-1], centred[-1]
        self._lengths, self._bounds = np.empty((2, len(self._columns)))
        kernels.measure(self._columns, self._target, self._lengths, self._bounds)
        room = min(self._columns.shape) + 1
        self._basis, self._factor = np.empty((room, height)), np.empty((room, room))
        self._state, self._active = np.empty((4, room)), np.empty(room, np.int64)
        self._anchor = self._target.copy()
        self._count, self._budget = 0, 1 + _WORK // (8 * room * height + centred.size + 1)
        # The least penalty that leaves no coefficient.
        self.top = self._lam = float(self._bounds.max(initial=0))

    def solve(self, lam: float) -> Array:
        """The coefficients of all the columns."""
        self._descend(lam)
        spared, active = len(self._levels), self._active[: self._count]
        weights = np.zeros(spared + len(self._columns))
        weights[spared + active] = self._state[kernels.WEIGHT, : self._count]
        weights[:spared] = self._levels[:, -1] - self._levels[:, :-1] @ weights[spared:]
        return weights

    @property
    def rss(self) -> float:
        """The residual sum of the last solution."""
        return self._rss_of(self._centred)

    def hold_out(self, block: Array) -> None:
        """Keep a block of other rows, for `held_out_rss`."""
        spared = len(self._levels)
        self._held_out = block[spared:] - self._levels.T @ block[:spared] if spared else block

    def held_out_rss(self, lam: float) -> float:
        """The residual sum of the held-out rows at this penalty."""
        self._descend(lam)
        return self._rss_of(self._held_out)

    def _rss_of(self, centred: Array) -> float:
        weights, active = self._state[kernels.WEIGHT, : self._count], self._active[: self._count]
        residuals = weights @ centred[active] - centred[-1]
        return float(residuals @ residuals)

    def _descend(self, lam: float) -> None:
        # A long stride would let in many columns that must leave again.
        while self._lam > max(4 * lam, 1e-6 * self.top):
            self._advance(self._lam / 3)
        self._advance(lam)

    def _advance(self, lam: float) -> None:
        problem = self._columns, self._lengths, self._target, lam
        factors = self._basis, self._factor, self._state, self._active, self._bounds, self._anchor
        self._lam = lam
        for _ in range(2 + 100 * len(self._active) // self._budget):
            self._count, gap = kernels.advance(*problem, *factors, self._count, self._budget)
            if gap <= _WORST_GAP:
                return
        raise FitError(TOO_ALIKE)


class BoundedActiveSet:
    """`ActiveSet` for lower <= matrix @ weights <= upper, where the matrix is an upper triangle.

    The objective is quadratic between the places where a variable meets a bound or zero. Each
    step goes to the least of the current piece, or to its edge, where that variable is then held.
    A limit on several weights at once is a bound on a slack variable, which a constraint holds
    equal to their combination.
    """

    def __init__(self, block: Array, spared: int, matrix: Array, box: Box) -> None:
        size, lengths = len(matrix), np.linalg.norm(block[:-1], axis=1)
        # The variables are the weights of columns of unit length, and then the slacks.
        self._lengths = np.where(lengths > 0, lengths, 1)
        matrix, limits = matrix / self._lengths, np.array([box.lower, box.upper])
        is_limited = np.isfinite(limits).any(axis=0)
        has_slack = is_limited & (np.count_nonzero(matrix, axis=1) > 1)
        sizes = np.copysign(np.abs(matrix).max(axis=1), matrix.diagonal())
        matrix, limits = matrix / sizes[:, None], np.sort(limits / sizes, axis=0)
        start, slacks = np.zeros(size), int(has_slack.sum())
        for j in np.flatnonzero(is_limited)[::-1]:
            start[j] = np.clip(0, *(limits[:, j] - matrix[j] @ start) / matrix[j, j])
        own = np.where(has_slack, [[-np.inf], [np.inf]], limits)
        self._lower, self._upper = np.hstack([own, limits[:, has_slack]])
        self._point = np.r_[start, matrix[has_slack] @ start].clip(self._lower, self._upper)
        self._equalities = np.hstack([matrix[has_slack], -np.eye(slacks)])
        self._columns = np.pad(block[:-1] / self._lengths[:, None], ((0, slacks), (0, 0)))
        self._target, self._unit_lams = block[-1], np.zeros(size + slacks)
        self._unit_lams[spared:size] = 1 / self._lengths[spared:]
        self._is_free, self._signs = self._unit_lams == 0, np.zeros(size + slacks)
        self._is_free[:size] &= (self._lower < self._upper)[:size]
        self.solve(2 * math.sqrt(self.rss) * self._lengths.max())
        scores = (self._columns @ self._residuals)[:size] * self._lengths
        self.top = float(np.abs(scores[spared:]).max(initial=0))

    def solve(self, lam: float) -> Array:
        """The coefficients of all the columns."""
        lams, point = lam * self._unit_lams, self._point
        # Rounding can make a variable seem worth releasing that then does not move.
        seen = set()
        for _ in range(100 * len(point) + 100):
            rounding = 64 * EPSILON * (np.linalg.norm(self._target) + np.abs(point).sum())
            if not self._step(lams, rounding):
                continue
            scores, is_free = self._columns @ self._residuals, self._is_free
            unbalanced = (scores - lams * self._signs)[is_free]
            multipliers = np.linalg.lstsq(self._equalities[:, is_free].T, unbalanced)[0]
            scores -= multipliers @ self._equalities
            up = (scores - np.where(point >= 0, lams, -lams)) * (point < self._upper)
            down = (-scores - np.where(point <= 0, lams, -lams)) * (point > self._lower)
            gains = np.maximum(up, down) * ~is_free - 1e-12 * lams
            j, state = gains.argmax(), np.where(is_free, self._signs + 1j, point).tobytes()
            if gains[j] <= rounding or state in seen:
                return point[: len(self._lengths)] / self._lengths
            seen.add(state)
            is_free[j] = True
            self._signs[j] = np.sign(point[j] or up[j] - down[j]) * (self._unit_lams[j] > 0)
        raise FitError(TOO_ALIKE)

    @property
    def rss(self) -> float:
        return float(self._residuals @ self._residuals)

    def hold_out(self, block: Array) -> None:
        self._held_out = block

    def held_out_rss(self, lam: float) -> float:
        residuals = self.solve(lam) @ self._held_out[:-1] - self._held_out[-1]
        return float(residuals @ residuals)

    @property
    def _residuals(self) -> Array:
        return self._target - self._point @ self._columns

    def _step(self, lams: Array, rounding: float) -> bool:
        """Move the free variables, and say whether they reached the least of their piece."""
        free = np.flatnonzero(self._is_free)
        signs, columns = self._signs[free], self._columns[free]
        basis = np.linalg.qr(self._equalities[:, free].T, "complete")[0][:, len(self._equalities) :]
        downhill = (columns @ self._residuals - lams[free] * signs) @ basis
        _, singular, right = np.linalg.svd(columns.T @ basis, full_matrices=False)
        singular, right = singular[singular > 1e-12], right[singular > 1e-12]
        # Along dependent columns the objective is linear, and falls until some variable stops.
        flat = downhill - (right @ downhill) @ right
        is_flat = np.linalg.norm(flat) > rounding + 1e-9 * np.linalg.norm(downhill)
        step = basis @ (flat if is_flat else (right @ downhill / singular**2) @ right)
        step *= np.abs(step) > 4 * EPSILON * np.abs(step).max(initial=0)
        edges = np.where(step > 0, self._upper[free], self._lower[free])
        edges[(signs * step < 0) & (signs * np.sign(edges) < 0)] = 0
        distances = edges - self._point[free]
        shares = np.divide(distances, step, np.full(len(free), np.inf), where=step != 0)
        share = shares.min(initial=np.inf)
        if share == np.inf or (share >= 1 and not is_flat):
            self._point[free] += step
            return True
        self._point[free] += max(share, 0) * step
        stopped = shares.argmin()
        self._point[free[stopped]], self._is_free[free[stopped]] = edges[stopped], False
        return False
