"""The best optima so far, and the rounds of draws that try to better them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows
from curvewise.kernels.arrays import Array
from curvewise.models.formula.model import Formula, as_curve
from curvewise.solvers.nonlinear.engines import Descents, Engine, TapeEngine
from curvewise.solvers.nonlinear.levenberg import Optimum
from curvewise.solvers.search.drawing import draw
from curvewise.solvers.search.hints import Hints, is_structured, median
from curvewise.solvers.search.jumps import move_jumps
from curvewise.solvers.search.mirrors import Mirrors, anatomy

_KEPT = 8
# Optima whose residual sums differ by less than this many noise variances count as equally good.
_TIE = 1e-3
# About how many products of columns one call of the kernel may take: a fraction of a second.
_WORK = 3e8
# On more rows than this, a later pool draws nothing unless its residuals are unlike noise.
_CHEAP_ROWS = 12_000
# With fewer rows than this for each parameter, a wrong optimum too leaves residuals like noise.
_ROWS_TO_JUDGE = 6


class Pool:
    """Distinct optima on one sample of the `widest` rows, begun from an `earlier` sample's.

    The parameters that are `open` are drawn. `hits` counts the descents that reached the best.
    """

    def __init__(
        self, engine: Engine, rows: Rows, widest: Rows, rng: Any, earlier: "Pool | None"
    ) -> None:
        self.engine, self.rows, self.widest, self.rng = engine, rows, widest, rng
        self.data, self.is_first = as_curve(rows), earlier is None
        self.open = [j for j in engine.columns[engine.linear :] if np.isnan(engine.box.start[j])]
        self.points, self.rss = np.empty((0, engine.model.size)), np.empty(0)
        self.curves = np.empty((0, rows.n))
        self.rounding = 1e-26 * float(np.square(rows.y / self._sigmas(rows)).sum())
        self.hits, self.tried = 0, engine.box.start
        if earlier is not None and len(earlier.points):
            self._descend(earlier.points[:4])

    @staticmethod
    def _sigmas(rows: Rows) -> Any:
        return rows.sigmas if rows.sigma_per_row else 1.0

    def explore(self) -> None:
        """Draw until several rounds in a row have found nothing better."""
        idle, wider = 0, None if self.widest is self.rows else self._wider
        first = None
        effort = 4 if anatomy(self.engine.model).has_nested_waves else 1
        for round_number in range(effort * (20 + 10 * len(self.open))):
            best, gaps = self.rss.min(initial=math.inf), self._gaps(self.rows)
            has_begun = round_number or not self.is_first
            if has_begun and (best <= self.rounding or idle >= self._patience(gaps)):
                break
            hints = Hints(self.rows, gaps, self.rng, wider, first)
            self._round(hints)
            first = first or hints
            improved = self.rss.min(initial=math.inf) < best * (1 - 0.1 / self.rows.n)
            idle = 0 if improved else idle + 1

    def _patience(self, gaps: Array) -> int:
        """More if the residuals are unlike noise, or if few draws agreed on the best."""
        size, is_doubtful = len(self.open), not len(self.rss) or is_structured(gaps)
        if not size:
            return 0
        if not self.is_first:
            return 2 + size // 4 if is_doubtful else int(self.rows.n <= _CHEAP_ROWS)
        patience = min(size, 20) + 3 if is_doubtful else (size > 1) + size // 3
        if size > 1 and self.rows.n < _ROWS_TO_JUDGE * len(self.engine.columns):
            patience += 2
        if is_doubtful and len((roles := anatomy(self.engine.model)).waves) > 1:
            patience *= 12 if roles.has_nested_waves else 3
        if self.hits < 4:
            patience += 10 if is_doubtful else 2
        # Draws for a function are blind.
        return patience if isinstance(self.engine, TapeEngine) else patience + size

    def _wider(self) -> tuple[Array, Array]:
        return self.widest.x, self._gaps(self.widest)

    def _gaps(self, rows: Rows) -> Array:
        curve = median(rows.y) if not len(self.rss) else self.curves[0] * self._sigmas(self.rows)
        if len(self.rss) and rows is not self.rows:
            curve = self.engine.values(rows.x, self.points[:1])[0, 0]
        gaps = (rows.y - curve) / self._sigmas(rows)
        return np.where(np.isfinite(gaps), gaps, 0.0)

    def _round(self, hints: Hints) -> None:
        size = min(len(self.open), 8)
        count, descents = 32 + 32 * size, 4 + 2 * size
        if not self.is_first:
            count, descents = count // 2, 2 + size // 2
        points = draw(self.engine, hints, self._given(count if size else 1))
        self.tried = points[0]
        screened = [self.engine.project(self.data, part) for part in self._parts(points, 1)]
        points = np.concatenate([found.points for found in screened])
        rss = np.concatenate([found.rss for found in screened])
        # Variations on the best so far start lower than new draws, so each kind has its quota.
        ranked = rss.argsort()[: np.count_nonzero(rss < math.inf)]
        chosen = []
        for kind in range(4):
            members = ranked[ranked % 4 == kind].tolist()
            quota = (descents + 3 - kind) // 4
            # The very best draws are often alike, so later ones come from further down.
            chosen += [members[i * i] for i in range(quota) if i * i < len(members)]
        self._descend(points[chosen])

    def _given(self, count: int) -> Array:
        """Starts with NaN for what to draw. A quarter are wholly new; the rest vary an optimum."""
        given = np.tile(self.engine.box.start, (count, 1))
        if not len(self.rss) or len(self.open) < 2:
            return given
        rng, kinds = self.rng, np.arange(count) % 4
        parents = np.where(kinds == 3, rng.integers(len(self.rss), size=count), 0)
        varied = self.points[parents]
        groups = self._groups()
        for kind in (1, 2, 3):
            # One part of the formula at a time, or the draws that change least would always win.
            redrawn = groups[rng.integers(len(groups))].copy()
            if kind == 2:
                redrawn |= groups[rng.integers(len(groups))]
            varied[kind::4, redrawn] = math.nan
        for j in self.open:
            given[:, j] = np.where(kinds > 0, varied[:, j], math.nan)
        return given

    def _groups(self) -> Any:
        """Masks of the parameters that belong together: those of each term, and each alone."""
        model = self.engine.model
        groups = {(j,) for j in self.open}
        terms = model.program.parts if isinstance(model, Formula) else ()
        parts = {tuple(j for j in self.open if model.names[j] in names) for names in terms}
        parts = {part for part in parts if 1 < len(part) < len(self.open)}
        chosen = sorted(groups) + sorted(parts) * 4
        masks = np.zeros((len(chosen), model.size), bool)
        for mask, group in zip(masks, chosen, strict=True):
            mask[list(group)] = True
        return masks

    def _parts(self, points: Array, iterations: int) -> list[Array]:
        work = self.rows.n * (len(self.engine.columns) + 5) ** 2 * iterations
        step = max(int(_WORK / work), 1)
        return [points[start : start + step] for start in range(0, len(points), step)]

    def _descend(self, points: Array) -> None:
        if not len(points):
            return
        runs = [self.engine.descend(self.data, part, 25, 1e-2) for part in self._parts(points, 25)]
        found = Descents(*map(np.concatenate, zip(*runs, strict=True))) if runs[1:] else runs[0]
        points, rss = found.points, found.rss
        for job in np.argsort(rss)[:2]:
            if not found.converged[job]:
                further = self.engine.descend(self.data, points[job : job + 1], 200, 1e-2)
                points[job], rss[job] = further.points[0], further.rss[0]
        if anatomy(self.engine.model).jumps:
            # The best of a round is often the best so far, whose jumps have been moved already.
            leaders = [
                job for job in np.argsort(rss) if not np.isclose(self.rss, rss[job], 1e-6, 0).any()
            ]
            for job in leaders[:2]:
                move_jumps(self.engine, self.data, found, np.array([job]), 1e-2, far=True)
        self._admit(points[rss < math.inf], rss[rss < math.inf])

    def _admit(self, points: Array, rss: Array) -> None:
        if not len(rss):
            return
        n, best = self.rows.n, min(rss.min(), self.rss.min(initial=math.inf))
        tie = _TIE * best / n + self.rounding
        if len(self.rss) and best < self.rss[0] - 100 * tie:
            self.hits = 0
        self.hits += int((rss <= best + 100 * tie).sum())
        curves = self.engine.values(self.rows.x, points)[:, 0] / self._sigmas(self.rows)
        points, rss = np.concatenate([self.points, points]), np.concatenate([self.rss, rss])
        curves = np.concatenate([self.curves, curves])
        kept: list[int] = []
        left, alike = self._ranked(points, rss, tie), 0.05 * rss / n + self.rounding
        while len(left) and len(kept) < _KEPT:
            kept.append(left[0])
            gaps = curves[left[1:]] - curves[left[0]]
            left = left[1:][np.einsum("ij,ij->i", gaps, gaps) > alike[left[1:]]]
        self.points, self.rss, self.curves = points[kept], rss[kept], curves[kept]

    def _ranked(self, points: Array, rss: Array, tie: float) -> NDArray[np.intp]:
        """Best first; among equals the slowest waves, since evenly spaced rows hide aliases."""
        angles = anatomy(self.engine.model).angles
        if angles is None:
            return rss.argsort(kind="stable")
        ends = angles.evaluate(self.rows.x[[0, -1]], points, len(angles.outputs))
        turns = np.abs(ends[..., 1] - ends[..., 0]).sum(axis=1)
        return np.argsort(rss + 30 * tie * np.log1p(turns), kind="stable")

    def optima(self) -> list[Optimum]:
        if not len(self.rss):
            return [Optimum(self.tried, math.inf, None, False)]
        near = self.rss <= self.rss[0] * (1 + 100 / self.rows.n)
        points = self.points[near]
        Mirrors(self.engine, self.data, points).make_conventional()
        self.points[near] = points
        scale = (self.rows.sigma or 1.0) ** -2
        return [
            Optimum(p, rss * scale) for p, rss in zip(self.points, self.rss.tolist(), strict=True)
        ]
