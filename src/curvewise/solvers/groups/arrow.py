"""The block-arrow triangle: a group's rows reach only its own columns and the shared ones."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from curvewise.data.groups import members_of, own_x
from curvewise.data.triangle import Triangle
from curvewise.errors import InputError
from curvewise.kernels import arrow as kernel
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.grouped import Grouped
from curvewise.solvers.laplace import own_spread
from curvewise.solvers.spread import Determined, Spread

# Columns of unit length that come this near to depending on each other do so.
_DEPENDENT = 1e-11
# A covariance of this many parameters takes 800 MB.
MOST_COVARIED = 10_000


def columns_of(model: Grouped) -> tuple[Any, int]:
    """The order of a group's parameters in the stack, and how many are its own."""
    return np.argsort(model.is_shared, kind="stable"), int((~model.is_shared).sum())


class Arrow:
    """The `Quadratic` of a stack, whose columns are the parameters at `places`."""

    def __init__(self, stack: Array, places: Any, own: int, n: int) -> None:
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


class ArrowSpread(Spread):
    """A group's own coefficients are `roots` times noise of their own, plus `ties` times the
    shared ones. They are not determined along the unit vectors in `blind`, after `scales`.
    """

    def __init__(self, model: Grouped, arrow: Arrow, free: Any) -> None:
        self.model, self.places, own = model, arrow.places, arrow.own
        self.arrow = arrow
        self.order, self.own, self.free = columns_of(model)[0], own, free[arrow.places]
        stack = arrow.stack * np.insert(self.free, self.free.shape[1], 1, axis=1)[:, None]
        lengths = np.linalg.norm(stack[:, :, :own], axis=1)
        self.scales = np.where(lengths > 0, lengths, np.where(self.free[:, :own], 1e-100, 1))
        left, singular, right = np.linalg.svd(stack[:, :, :own] / self.scales[:, None])
        seen = singular > _DEPENDENT
        self.blind = right * ~seen[..., None] * self.free[:, None, :own]
        gains = np.divide(1, singular, out=np.zeros_like(singular), where=seen)
        self.roots = right.mT * gains[:, None] * ((lengths > 0) / self.scales)[..., None]
        turned = left.mT @ stack[:, :, own:]
        solved = self.roots @ turned[:, :own]
        turned[:, :own][seen] = 0
        # What a group's own columns leave of a shared one may be mere rounding error.
        whole = np.linalg.norm(stack[:, :, own:-1], axis=1)
        turned[:, :, :-1] *= (np.linalg.norm(turned[:, :, :-1], axis=1) > _DEPENDENT * whole)[
            :, None
        ]
        solved[:, :, :-1] *= (
            abs(solved[:, :, :-1]) * lengths[..., None] > _DEPENDENT * whole[:, None]
        )
        moving = np.append(self.free[0, own:], True)
        joint = Triangle.of_block(turned.reshape(-1, len(moving)).T[moving])
        self.ties = -solved[:, :, :-1][:, :, moving[:-1]]
        self.shared, rank = own_spread(Triangle(joint.matrix, arrow.n), model.model)
        self.rank = rank + int(seen.sum())
        shared = self.shared.root @ ((joint.factor @ self.shared.root).T @ joint.response)
        self.step = np.zeros(model.size)
        self.step[self.places[:, :own]] = solved[:, :, -1] + self.ties @ shared
        self.step[self.places[0, own:][moving[:-1]]] = shared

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
        root[self.places[:, :own], :rank] = self.ties @ self.shared.root
        noises = rank + np.arange(count * own).reshape(count, 1, own)
        root[self.places[:, :own, None], noises] = self.roots
        return np.ascontiguousarray(root[:, root.any(axis=0)])

    @cached_property
    def determined(self) -> Determined | None:  # type: ignore[override]
        from scipy.linalg import null_space

        lost = []
        if self.shared.determined is not None:
            scales, space, _ = self.shared.determined
            for shared in (null_space(space) if len(space) else np.eye(len(scales))).T / scales:
                lost.append(np.zeros(self.model.size))
                lost[-1][self._shared_places] = shared
                lost[-1][self.places[:, : self.own]] = self.ties @ shared
        for group, line in np.argwhere(self.blind.any(axis=2)):
            lost.append(np.zeros(self.model.size))
            lost[-1][self.places[group, : self.own]] = self.blind[group, line] / self.scales[group]
        if not lost:
            return None
        scales = np.ones(self.model.size)
        scales[self.places[:, : self.own]] = self.scales
        if self.shared.determined is not None:
            scales[self._shared_places] = self.shared.determined.scales / np.finfo(float).eps
        scaled = np.array(lost) * scales
        return Determined(scales, null_space(scaled / abs(scaled).max(axis=1)[:, None]).T, 1e-6)

    @property
    def group_roots(self) -> Array:
        """For each group, a root of the covariance of the coefficients in its stack."""
        count, own, rank = len(self.places), self.own, self.shared.root.shape[1]
        roots = np.zeros((count, len(self.order), own + rank))
        roots[:, :own, :own], roots[:, :own, own:] = self.roots, self.ties @ self.shared.root
        roots[:, own + np.flatnonzero(self.free[0, own:]), own:] = self.shared.root
        return roots

    def whiten(self, functionals: Array) -> Array:
        own, shared = self._split(functionals)
        return np.vstack(
            [self.shared.whiten(shared), (self.roots.mT @ own).reshape(-1, own.shape[2])]
        )

    def misses(self, functionals: Array) -> Any:
        own, shared = self._split(functionals)
        missed = self._are_blind(slice(None), own).any(axis=0)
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
        return params, errors, bool(np.isfinite(params).all())

    @property
    def _shared_places(self) -> Any:
        return self.places[0, self.own :][self.free[0, self.own :]]

    def _variance_in(self, groups: slice, functionals: Array) -> Array:
        """For each of these groups, the variance of each functional of what is at its places."""
        own, shared = np.split(functionals[self.order], [self.own])
        variance = np.square(self.roots[groups].mT @ own).sum(axis=1)
        shared = _sum(shared[self.free[0, self.own :]], self.ties[groups].mT @ own)
        if shared.size:
            variance += self.shared.variance_of(np.hstack([*shared])).reshape(variance.shape)
        variance[self._are_blind(groups, own)] = np.inf
        return variance

    def _split(self, functionals: Array) -> tuple[Array, Array]:
        """What they ask of each group's own noise, and in all of the shared coefficients."""
        own = functionals[self.places[:, : self.own]]
        return own, _sum(functionals[self._shared_places], (self.ties.mT @ own).sum(axis=0))

    def _are_blind(self, groups: slice, own: Array) -> Any:
        scaled = own / self.scales[groups, :, None] * self.free[groups, : self.own, None]
        outside = abs(self.blind[groups] @ scaled).max(axis=1, initial=0)
        return outside > 1e-6 * abs(scaled).max(axis=1, initial=0)


def _sum(direct: Array, tied: Array) -> Array:
    """Their sum, which is exactly zero where they cancel to rounding."""
    total = direct + tied
    return total * (abs(total) > _DEPENDENT * abs(direct))
