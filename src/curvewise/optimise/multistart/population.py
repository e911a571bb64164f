"""One run of the multistart: a population of distinct optima, and rounds that try to better it.

Each round draws initial guesses for the nonlinear parameters t, and ranks them by

    S(t) = min over the linear parameters b of |y - f(x; b, t)|^2,

which is the variable projection of Golub and Pereyra (1973), SIAM J. Numer. Anal. 10, 413. The best
few descend. After the first round, most guesses are mutations: an optimum with one of its terms
drawn afresh.
"""

import math
from bisect import bisect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.rows import EMPTY, Rows
from curvewise.data.source import Source
from curvewise.kernels.arrays import Array
from curvewise.kernels.multistart import sift
from curvewise.models.formula.model import as_curve
from curvewise.objective.backends import Backend, Descents
from curvewise.objective.levenberg import Optimum
from curvewise.optimise.multistart.branches import choose_branch
from curvewise.optimise.multistart.change_points import move_change_points
from curvewise.optimise.multistart.initial_guesses import initial_guesses
from curvewise.optimise.multistart.proposals import Proposals, is_narrow
from curvewise.optimise.multistart.symmetries import Symmetries, may_move
from curvewise.optimise.multistart.whiteness import is_structured, strongest_bump

_KEPT, _MOST_TWINS = 8, 24
# Optima whose residual sums differ by less than this many noise variances count as equally good.
_TIE = 1e-3
# About how many products of columns one call of the kernel may take: a fraction of a second.
_WORK = 3e8
# On more rows than this, a later population draws nothing unless its residuals are unlike noise.
_CHEAP_ROWS = 12_000
# With fewer rows than this for each parameter, a wrong optimum too leaves residuals like noise.
_ROWS_TO_JUDGE = 6
# A feature with no more rows than these in a sample may be missed, or misjudged.
FEW_SAMPLED = 20


class Optima(NamedTuple):
    """The `distinct` optima, best first, and a point on another branch with the best's curve."""

    distinct: list[Optimum]
    equivalent: Array | None = None


class Population:
    """Distinct optima on one sample of the `widest` rows, begun from an `earlier` sample's.

    The parameters that are `unknown` are drawn. `best` is the least residual sum, and `residuals`
    are those of the first optimum. `hits` counts the descents that reached the best, `twins` are
    those that did so with other parameters, and `gains` counts the rounds that improved it. Once
    the best `is_clear`, nothing more need be drawn.
    """

    def __init__(
        self, backend: Backend, rows: Rows, widest: Rows, rng: Any, earlier: "Population | None"
    ) -> None:
        self.backend, self.rows, self.widest, self.rng = backend, rows, widest, rng
        self.data, self.is_first = as_curve(rows), earlier is None
        self.structure, start = backend.model.structure, backend.box.start
        self.nonlinear = backend.columns[backend.linear :]
        self.unknown = [j for j in self.nonlinear.tolist() if math.isnan(start[j])]
        self.points = self.twins = np.empty((0, len(start)))
        self.rss, self.best, self.rounding = EMPTY, math.inf, 0.0
        self.hits, self.gains, self.tried, self.is_clear = 0, 0, start, False
        self.is_sparse = rows.n < _ROWS_TO_JUDGE * len(backend.columns)
        self._doubts: dict[tuple[float, float], bool] = {}
        if earlier is not None and len(earlier.points):
            self._follow(earlier)
        if not len(self.rss):
            self.residuals = self.residuals_of(rows)
            # The residual sum that needs no search: a constant's, or later a poor guess's.
            self._poor = float(self.residuals.dot(self.residuals))

    def on(self, rows: Rows) -> "Population":
        """These optima, followed to another sample."""
        widest = max(rows, self.widest, key=lambda sample: sample.n)
        return Population(self.backend, rows, widest, self.rng, self)

    def _follow(self, earlier: "Population") -> None:
        """Descend from a smaller sample's optima.

        A clear optimum stays so if its residual sum grows about as the rows do. A better feature,
        which the smaller sample missed, would have added more to that sum.
        """
        growth = self.rows.n / earlier.rows.n
        self.twins, self._poor = earlier.twins, growth * earlier._poor
        self.descend((earlier._near_best() if earlier.is_clear else earlier.points)[:4])
        expected = growth * earlier.best
        self.is_clear = earlier.is_clear and self.best - expected < 0.25 * (self._poor - expected)

    def explore(self, rival: "Population | None" = None, hasty: bool = False) -> None:
        """Draw until the best is clear, or the `rival`'s, or several rounds have not bettered it.

        A `hasty` run also ends once half of a round's descents agree.
        """
        idle, wider, first = 0, None if self.widest is self.rows else self._wider, None
        size, is_simple = min(len(self.unknown), 8), self.is_first and self.is_simple()
        count, descents = 32 + 32 * size, 4 + 2 * size
        if not self.is_first:
            count, descents = count // 2, max(2 + size // 2, 4)
        elif is_simple and rival is None:
            # A short round is enough for most such curves.
            first = Proposals(self.rows, self.residuals, self.rng, wider)
            self._round(first, self.backend.box.start[None].repeat(count // 2, 0), descents)
            self.is_clear = self._has_clear_best()
        for round_number in range(20 + 10 * len(self.unknown)):
            best, has_begun = self.best, round_number or not self.is_first
            if self.is_clear or (hasty and self.hits >= 2 + len(self.unknown)):
                break
            if has_begun and (best <= self.rounding or idle >= self._patience()):
                break
            if rival is not None and len(self.rss) and self.agrees_with(rival):
                break
            proposals = Proposals(self.rows, self.residuals, self.rng, wider, first)
            given = self.backend.box.start[None].repeat(count if size else 1, 0)
            self._round(proposals, self._mutated(given) if has_begun else given, descents)
            first = first or proposals
            idle = 0 if self.beats(best) or not has_begun else idle + 1
            self.gains += not idle
            self.is_clear = is_simple and self._has_clear_best()

    def beats(self, rss: float) -> bool:
        """Whether the best is lower than `rss` by a tenth of a noise variance."""
        return self.best < rss * (1 - 0.1 / self.rows.n)

    def agrees_with(self, other: "Population") -> bool:
        return not self.beats(other.best) and not other.beats(self.best)

    def is_hard(self) -> bool:
        """Whether the best was hard to find, and its residuals cannot show that it is right.

        They cannot with few rows for each parameter, or where much of y is left unexplained.
        """
        if len(self.unknown) < 3 or (self.gains < 2 and self.hits >= 8):
            return False
        has_few = self.rows.n < 2 * _ROWS_TO_JUDGE * len(self.backend.columns)
        return self.best > 0.25 * self._spread() or (has_few and self.gains > 1)

    def may_miss_feature(self, rows: Source) -> bool:
        """Whether a feature of these rows, too narrow for this sample, could be a better one."""
        if self.structure.has_graph and not self.structure.positions.intersection(self.unknown):
            return False
        if not rows.in_memory:  # Worth another reading only if the best explains next to nothing.
            return self._spread() < self.best * (1 + 4 / math.sqrt(self.rows.n))
        # The most that a missed feature could explain, against what the best explains.
        tallest = np.ptp(rows.y_range) / (self.rows.sigmas.min() if rows.sigma_per_row else 1)
        return not self.is_clear or FEW_SAMPLED * tallest**2 > self._poor - self.best

    def _spread(self) -> float:
        """The residual sum about the mean."""
        return float(np.square(_weighted(self.rows, self.rows.y - self.rows.y.mean())).sum())

    def is_simple(self) -> bool:
        """Whether the curve is one smooth shape, with one unknown, or two and rows enough."""
        structure, size = self.structure, len(self.unknown)
        if structure.waves[1:] or structure.change_points or structure.like_terms:
            return False
        return structure.has_graph and 0 < size <= (1 if self.is_sparse else 2)

    def _has_clear_best(self) -> bool:
        """Whether most descents agree on a curve that is far better than a guess, with no misfit.

        If the model is simple, any better curve would then be much like it.
        """
        if self.best <= self.rounding:
            return True
        if self.hits < 3 + len(self.unknown):
            return False
        # The test of the residuals misses features of under 6 sqrt(n) noise variances, so the best
        # must explain several times that.
        if self._poor < self.best * (1 + 20 / math.sqrt(self.rows.n)):
            return False
        fitted, waves = len(self.backend.columns), bool(self.structure.waves)
        return not is_structured(self.residuals, fitted, 3.0, self.rows.x, waves)

    def is_doubtful(self, z: float = 1.5) -> bool:
        """Whether the best optimum leaves residuals that are unlike noise, or there is none."""
        if not self.unknown or self.best <= self.rounding:
            return False
        if not len(self.rss):
            return True
        # Few rows cannot show a pattern, so there it is enough that much is left unexplained.
        if self.is_sparse and len(self.unknown) > 2 and self.best > 0.25 * self._spread():
            return True
        # The answer stands until the best optimum changes, and is asked for several times.
        if (key := (self.best, z)) not in self._doubts:
            fitted = len(self.backend.columns)
            self._doubts[key] = is_structured(self.residuals, fitted, z, self.rows.x)
        return self._doubts[key]

    def _patience(self) -> int:
        """How many rounds in a row may gain nothing before the run ends."""
        if not (size := len(self.unknown)):
            return 0
        if not self.is_first:
            if not self.is_doubtful():
                return int(self.rows.n <= _CHEAP_ROWS)
            # A narrow bump is likely a feature that the smaller sample missed.
            bump = strongest_bump(self.residuals)
            return 2 + size // 4 + (size if bump and 100 * bump[1] < self.rows.n else 0)
        patience = (size > 1) + size // 3 + 2 * (self.hits < 4)
        if size > 1 and self.is_sparse:
            patience += 2
        if size > 3 and self.is_doubtful():
            patience += min(size, 20) // 2
        # Without a graph the guesses are blind, so more are needed.
        return patience if self.structure.has_graph else patience + size

    def _wider(self) -> tuple[Array, Array]:
        return self.widest.x, self.residuals_of(self.widest)

    def residuals_of(self, rows: Rows) -> Array:
        """Weighted, about the best curve, or else about the median of some rows."""
        if not len(self.rss):
            some = sorted(rows.y[:: 1 + rows.n // 32].tolist())
            return _weighted(rows, rows.y - some[len(some) // 2])
        residuals = _weighted(rows, rows.y - self.backend.values(rows.x, self.points[:1])[0, 0])
        return np.where(np.isfinite(residuals), residuals, 0.0)

    def _round(self, proposals: Proposals, given: Array, descents: int) -> None:
        points = initial_guesses(self.backend, proposals, given)
        self.tried, found = points[0], self._in_chunks(self.backend.project, points)
        # A mutation of the best starts lower than a new guess, so each kind has its own quota.
        rss = found.rss.tolist()
        kinds = [sorted(range(kind, len(rss), 4), key=rss.__getitem__) for kind in range(4)]
        self._poor = min(self._poor, rss[kinds[0][3 * len(rss) // 16]])
        # The very best draws are often alike, so later ones come from further down.
        chosen = [kinds[i % 4][(i // 4) ** 2] for i in range(min(descents, len(rss)))]
        self.descend(found.points.take(chosen, 0))

    def _mutated(self, given: Array) -> Array:
        """Starts with NaN for what to draw. A quarter stay wholly new; the rest vary an optimum."""
        if not len(self.rss) or len(self.unknown) < 2:
            return given
        # Each quarter redraws one part of the formula, or the smallest changes would always win.
        draws, varied = self.rng.random(4 + len(given) // 4), self.points[:1].repeat(len(given), 0)
        varied[3::4] = self.points.take((draws[4:] * len(self.rss)).astype(int), 0)
        groups = _groups(self.structure.parts, tuple(self.backend.model.names), tuple(self.unknown))
        a, b, c, d = groups.take((draws[:4] * len(groups)).astype(int), 0)
        for kind, redrawn in enumerate([a, b | c, d], 1):
            np.copyto(varied[kind::4], math.nan, where=redrawn)
        self._slip_cycles(varied[1::8])
        varied[::4] = math.nan
        for j in self.unknown:
            given[:, j] = varied[:, j]
        return given

    def _slip_cycles(self, points: Array) -> None:
        """Make these the best point, with its delay moved by whole half turns, if it has one.

        On a narrow band of x, a complex wave with no phase of its own has an optimum at each.
        """
        structure, x = self.structure, self.rows.x
        if not (self.backend.model.is_complex and structure.waves and is_narrow(x[:, :-1])):
            return
        angles = structure.angles.evaluate(x[:1], self.points[:1], len(structure.waves)).ravel()
        for wave, angle in zip(structure.waves, np.abs(angles), strict=True):
            if len(wave) == 1 and wave[0] in self.unknown and angle > math.pi:
                signs, sizes = self.rng.choice([-1, 1], len(points)), self.rng.random(len(points))
                points[:] = self.points[0]
                points[:, wave[0]] *= 1 + signs * np.rint((angle / 10) ** sizes) * math.pi / angle

    def _in_chunks(self, run: Callable[..., Descents], points: Array, *limits: Any) -> Descents:
        """`project` or `descend`, in calls of the kernel that do not keep Ctrl-C waiting."""
        work = self.rows.n * (len(self.backend.columns) + 5) ** 2 * (limits[0] if limits else 1)
        if (step := max(int(_WORK / work), 1)) >= len(points):
            return run(self.data, points, *limits)
        runs = [run(self.data, points[i : i + step], *limits) for i in range(0, len(points), step)]
        return Descents(*map(np.concatenate, zip(*runs, strict=True)))

    def descend(self, points: Array) -> None:
        found = self._in_chunks(self.backend.descend, points, 25, 1e-2)
        points, rss = found.points, found.rss
        if not all(converged := found.converged.tolist()):
            for job in rss.argsort()[:2]:
                if not converged[job] and rss[job] < math.inf:
                    further = self.backend.descend(self.data, points[job : job + 1], 200, 1e-2)
                    points[job], rss[job] = further.points[0], further.rss[0]
        if self.structure.change_points:
            # The best of a round is often the best so far, whose change points were moved already.
            leaders = [
                job for job in np.argsort(rss) if not np.isclose(self.rss, rss[job], 1e-6, 0).any()
            ]
            for job in leaders[:2]:
                move_change_points(self.backend, self.data, found, np.array([job]), 1e-2, far=True)
        self.rounding = 1e-26 * (length := found.magnitude.item(0)) * length
        self.admit(points, rss.copy())

    def admit(self, points: Array, rss: Array) -> None:
        """Add these optima, and keep the best few whose curves differ."""
        sums = rss.tolist()
        if (best := min([self.best, *sums])) == math.inf:
            return
        tie = _TIE * best / self.rows.n + self.rounding
        if best + 100 * tie < self.best < math.inf:
            self.hits, self.twins = 0, points[:0]
        self.hits += len([own for own in sums if own <= best + 100 * tie])
        if len(self.rss):
            points, rss = np.concatenate([self.points, points]), np.concatenate([self.rss, rss])
        curves, (_, y, sigmas) = self.backend.values(self.rows.x, points)[:, 0], self.data
        order, keys = np.empty(len(rss), np.int64), self._handicaps(points)
        count, twins = sift(curves, y[0], sigmas[0], points, rss, self.nonlinear, tie, keys, order)
        if twins:
            self.twins = np.concatenate([self.twins, points[order[-twins:]]])[:_MOST_TWINS]
        kept = order[: min(count, _KEPT)]
        self.points, self.rss = points.take(kept, 0), rss.take(kept)
        self.best, self.residuals = min(self.rss.tolist()), curves[kept.item(0)]

    def _handicaps(self, points: Array) -> Array:
        """What each point is ranked down by, in units of `_TIE`, to decide among equals."""
        if (angles := self.structure.angles) is None:
            # Prefer points that are canonical already. Swapped plateaus count as two wrong signs.
            ends = [points[:, j] for j in self.structure.plateaus]
            return np.where(ends[0] > ends[1], 2.0, 0.0) if ends else np.zeros(len(points))
        # The slowest waves win, since evenly spaced rows hide aliases.
        turns = angles.evaluate(self.rows.x[[0, -1]], points, len(angles.outputs))
        with np.errstate(all="ignore"):
            return 30 * np.log1p(np.abs(turns[..., 1] - turns[..., 0]).sum(axis=1))

    def _keep_to_start(self) -> None:
        """Prefer a feature at the started positions to a larger one that a descent slid to.

        It is a feature of its own if it is significant, and the best leaves it in the residuals.
        """
        backend, start, rows = self.backend, self.backend.box.start, self.rows
        placed = [*self.structure.positions.intersection(self.nonlinear.tolist()) - {*self.unknown}]
        if not (placed and len(self.rss)):
            return
        points = self.points[:1].copy()
        points[:, placed] = start[placed]
        local = Population(backend, rows, rows, self.rng, None)
        local.descend(backend.project(self.data, points).points)
        # About the sum of squares of the local feature that is in the residuals of the best.
        left = self.residuals @ (self.residuals - local.residuals)
        if left > max(0.8 * (self._spread() - local.best), 16 * self.best / rows.n) and local.hits:
            self.points, self.rss, self.twins = local.points, local.rss, local.twins

    def _near_best(self) -> Array:
        """A view of the points within a hundred noise variances of the best."""
        return self.points[: bisect(self.rss.tolist(), self.rss.item(0) * (1 + 100 / self.rows.n))]

    def optima(self) -> Optima:
        """The population, with those near the best in canonical form."""
        if len(self.unknown) < len(self.nonlinear):
            self._keep_to_start()
        if not len(self.rss):
            return Optima([Optimum(self.tried, math.inf, None, False)])
        points, rss, n = self.points, self.rss, self.rows.n
        near = self._near_best()
        if may_move(self.backend, self.data, near):
            symmetries = Symmetries(self.backend, self.data, near)
            slowed = np.flatnonzero(symmetries.fold_aliases())
            symmetries.canonicalise()
            if len(slowed):
                rss[slowed] = self.backend.project(self.data, points[slowed], exactly=True).rss
            order = np.argsort(rss + _TIE * rss.min() / n * self._handicaps(points), kind="stable")
            points, rss = points[order], rss[order]
        points[0], equivalent = choose_branch(self.backend, self.data, points[0], self.twins)
        variance = (self.rows.sigma or 1.0) ** 2
        found = [Optimum(points[job], own / variance) for job, own in enumerate(rss.tolist())]
        return Optima(found, equivalent)


def _weighted(rows: Rows, values: Array) -> Array:
    return values / rows.sigmas if rows.sigma_per_row else values


@lru_cache(maxsize=256)
def _groups(terms: frozenset[frozenset[str]], names: Any, unknown: tuple[int, ...]) -> Any:
    """Masks of the parameters that belong together: those of each term, and each alone."""
    parts = {tuple(j for j in unknown if names[j] in term) for term in terms}
    parts = {part for part in parts if 1 < len(part) < len(unknown)}
    chosen = [(j,) for j in unknown] + sorted(parts) * 4
    return np.array([[j in group for j in range(len(names))] for group in chosen])
