"""The block-arrow triangle: a group's rows reach only its own columns and the shared ones."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvewise.data.groups import members_of, own_x
from curvewise.errors import InputError
from curvewise.kernels import arrow as kernel
from curvewise.kernels.arrays import EPSILON, Array, IntMatrix
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.models.grouped import Grouped
from curvewise.regression.covariance import CovarianceFactor, Determined
from curvewise.regression.subspace import own_covariance

# Columns of unit length that come this near to depending on each other do so.
_DEPENDENT = 1e-11
# A covariance of this many parameters takes 800 MB.
MOST_COVARIED = 10_000


def columns_of(model: Grouped) -> tuple[NDArray[np.intp], int]:
    """The order of a group's parameters in the stack, and how many are its own."""
    return np.argsort(model.is_shared, kind="stable"), int((~model.is_shared).sum())


class Arrow:
    """The `Quadratic` of a stack, whose columns are the parameters at `places`."""

    def __init__(self, stack: Array, places: IntMatrix, own: int, n: int) -> None:
        self.stack, self.places, self.own, self.n = stack, places, own, n
        sums = np.zeros((2, places[-1].max() + 1))
        rss = kernel.add_up(sums, stack, places)
        self.lengths, self.downhill = np.sqrt(sums[0]), sums[1]
        self.objective = self.rss = rss if rss + self.lengths.sum() < math.inf else math.inf

    def step(self, damping: Array, low: Array, high: Array) -> tuple[Array, float, float]:
        """What would cross a limit is held there, and the rest are solved for again."""
        # A trace of damping keeps dependent columns from magnifying rounding error.
        damping, step = np.maximum(damping, 1e-14 * self.lengths), np.zeros(len(low))
        held = np.where(self.downhill > 0, high, low) == 0
        while True:
            damping[held] = -1
            fall, rest = kernel.solve(step, self.stack, self.places, self.own, damping)
            if not (held := (step < low) | (step > high)).any():
                return step, fall, rest
            step = step.clip(low, high)


def penalised(model: Any, stack: Array, n: int, rows: Array, point: Array) -> Arrow:
    """The arrow of a `Mixed` model, whose `rows` hold each group's own coefficients near to the
    population's. Those become further shared columns, which no row of data reaches.
    """
    (count, height, _), own = stack.shape, len(rows)
    wider = np.zeros((count, height + own, height + own))
    wider[:, :height, : height - 1], wider[:, :height, -1] = stack[:, :, :-1], stack[:, :, -1]
    wider[:, height:, :own], wider[:, height:, height - 1 : -1] = rows, -rows
    wider[:, height:, -1] = model.deviations(point) @ -rows.T
    arrow, sums = Arrow(wider, model.arrow_places, own, n), np.zeros((2, model.size))
    # Steps are damped by the data's columns alone. A small spread makes the penalty's so long
    # that the groups could not move together.
    kernel.add_up(sums, stack, model.arrow_places[:, : height - 1].copy())
    arrow.lengths = np.sqrt(sums[0])
    return arrow


class ArrowCovariance(CovarianceFactor):
    """A group's own coefficients are `roots` times noise of their own, plus `coupling` times the
    shared ones. The unit vectors in `null` span the null space of its columns over `scales`.
    """

    def __init__(self, model: Grouped, arrow: Arrow, free: NDArray[np.bool_]) -> None:
        self.model, self.arrow, self.places, self.own = model, arrow, arrow.places, arrow.own
        self.order, self.free = columns_of(model)[0], free[arrow.places]
        own, is_free = self.own, self.free
        self._is_own_free, self._is_shared_free = is_free[:, :own], is_free[0, own:]
        self._own_places = self.places[:, :own]
        self._shared_places = self.places[0, own:][self._is_shared_free]

        stack = arrow.stack * np.insert(is_free, is_free.shape[1], 1, axis=1)[:, None]
        solved, left_over, own_rank = self._eliminate(stack[:, :, :own], stack[:, :, own:])
        self.coupling = -solved[:, :, :-1][:, :, self._is_shared_free]

        moving = np.append(self._is_shared_free, True)
        joint = Triangle.of_block(left_over.reshape(-1, len(moving)).T[moving])
        self.shared, shared_rank = own_covariance(Triangle(joint.matrix, arrow.n), model.model)
        self.rank = own_rank + shared_rank

        shared_step = self.shared.root @ ((joint.factor @ self.shared.root).T @ joint.response)
        self.step = np.zeros(model.size)
        self.step[self._own_places] = solved[:, :, -1] + self.coupling @ shared_step
        self.step[self._shared_places] = shared_step

    def _eliminate(self, columns: Array, others: Array) -> tuple[Array, Array, int]:
        """Fit the `others`, the shared columns and y, by each group's own `columns`.

        Sets `scales`, `null` and `roots`. Returns the coefficients, what is left, and the rank.
        """
        lengths = np.linalg.norm(columns, axis=1)
        self.scales = np.where(lengths > 0, lengths, np.where(self._is_own_free, 1e-100, 1))
        left, singular, right = np.linalg.svd(columns / self.scales[:, None])
        seen = singular > _DEPENDENT
        self.null = right * ~seen[..., None] * self._is_own_free[:, None]
        gains = np.divide(1, singular, out=np.zeros_like(singular), where=seen)
        self.roots = right.mT * gains[:, None] * ((lengths > 0) / self.scales)[..., None]

        left_over = left.mT @ others
        solved = self.roots @ left_over[:, : self.own]
        left_over[:, : self.own][seen] = 0

        # What a group's own columns take or leave of a shared one may be mere rounding error.
        rounding = _DEPENDENT * np.linalg.norm(others[:, :, :-1], axis=1, keepdims=True)
        taken, rest = solved[:, :, :-1], left_over[:, :, :-1]
        taken *= abs(taken) * lengths[..., None] > rounding
        rest *= np.linalg.norm(rest, axis=1, keepdims=True) > rounding
        return solved, left_over, int(seen.sum())

    @cached_property
    def root(self) -> Array:  # type: ignore[override]
        if self.model.size > MOST_COVARIED:
            raise InputError(
                f"The covariance of {self.model.size:,} parameters is too large to build: the "
                f"limit is {MOST_COVARIED:,}. Use stderr, derive or band, which do not need it."
            )
        count, own, rank = len(self.places), self.own, self.shared.root.shape[1]
        root = np.zeros((self.model.size, rank + count * own))
        root[self._shared_places, :rank] = self.shared.root
        root[self._own_places, :rank] = self.coupling @ self.shared.root
        noises = rank + np.arange(count * own).reshape(count, 1, own)
        root[self._own_places[..., None], noises] = self.roots
        return np.ascontiguousarray(root[:, root.any(axis=0)])

    @cached_property
    def determined(self) -> Determined | None:  # type: ignore[override]
        from scipy.linalg import null_space

        lost = list(self._lost_directions())
        if not lost:
            return None
        scales = np.ones(self.model.size)
        scales[self._own_places] = self.scales
        if self.shared.determined is not None:
            scales[self._shared_places] = self.shared.determined.scales / EPSILON
        scaled = np.array(lost) * scales
        return Determined(scales, null_space(scaled / abs(scaled).max(axis=1)[:, None]).T, 1e-6)

    @property
    def group_roots(self) -> Array:
        """For each group, a root of the covariance of the coefficients in its stack."""
        count, own, rank = len(self.places), self.own, self.shared.root.shape[1]
        roots = np.zeros((count, len(self.order), own + rank))
        roots[:, :own, :own], roots[:, :own, own:] = self.roots, self.coupling @ self.shared.root
        roots[:, own + np.flatnonzero(self._is_shared_free), own:] = self.shared.root
        return roots

    def whiten(self, functionals: Array) -> Array:
        own, shared = self._split(functionals)
        whitened = (self.roots.mT @ own).reshape(-1, own.shape[2])
        return np.vstack([self.shared.whiten(shared), whitened])

    def misses(self, functionals: Array) -> NDArray[np.bool_]:
        own, shared = self._split(functionals)
        missed = np.logical_or.reduce(self._are_undetermined(slice(None), own))
        return missed | self.shared.misses(shared) if shared.size else missed

    def curve_variance(self, model: Model, x: Array, coefficients: Array) -> Array:
        variance, own = np.empty(len(x)), own_x(x)
        for group, rows in members_of(x[:, -1]).items():
            functionals = self.model.own_jacobian(own[rows], coefficients, group)
            variance[rows] = self._variance_in(slice(group, group + 1), functionals)[0]
        return variance

    def block_rows(self, model: Model) -> int:
        return model.curve_rows

    def report(self, model: Model, high: Array, low: Array) -> tuple[Array, Array, bool]:
        places, conversion = self.model.places, self.model.to_own_params
        params, errors = np.empty(len(high)), np.empty(len(high))
        params[places] = high[places] @ conversion.T
        # High powers of a small x have errors whose squares overflow.
        sizes = np.abs(conversion).max(axis=1)
        errors[places] = sizes * np.sqrt(self._variance_in(slice(None), conversion.T / sizes))
        return model.as_named(params), model.as_named(errors), bool(np.isfinite(params).all())

    def _lost_directions(self) -> Iterator[Array]:
        """The changes of the coefficients that leave the curve at the rows as it is."""
        if (determined := self.shared.determined) is not None:
            for shared in determined.null_space.T / determined.scales:
                direction = np.zeros(self.model.size)
                direction[self._shared_places] = shared
                direction[self._own_places] = self.coupling @ shared
                yield direction
        for group, line in np.argwhere(self.null.any(axis=2)):
            direction = np.zeros(self.model.size)
            direction[self._own_places[group]] = self.null[group, line] / self.scales[group]
            yield direction

    def _variance_in(self, groups: slice, functionals: Array) -> Array:
        """For each of these groups, the variance of each functional of what is at its places."""
        own, shared = np.split(functionals[self.order], [self.own])
        variance = np.square(self.roots[groups].mT @ own).sum(axis=1)
        shared = _sum(shared[self._is_shared_free], self.coupling[groups].mT @ own)
        if shared.size:
            variance += self.shared.variance_of(np.hstack([*shared])).reshape(variance.shape)
        variance[self._are_undetermined(groups, own)] = np.inf
        return variance

    def _split(self, functionals: Array) -> tuple[Array, Array]:
        """What they ask of each group's own noise, and in all of the shared coefficients."""
        own = functionals[self._own_places]
        return own, _sum(functionals[self._shared_places], (self.coupling.mT @ own).sum(axis=0))

    def _are_undetermined(self, groups: slice, own: Array) -> NDArray[np.bool_]:
        scaled = own / self.scales[groups, :, None] * self._is_own_free[groups, :, None]
        outside = abs(self.null[groups] @ scaled).max(axis=1, initial=0)
        return outside > 1e-6 * abs(scaled).max(axis=1, initial=0)


def _sum(direct: Array, coupled: Array) -> Array:
    """Their sum, which is exactly zero where they cancel to rounding."""
    total = direct + coupled
    return total * (abs(total) > _DEPENDENT * abs(direct))
