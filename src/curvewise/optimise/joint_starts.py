"""Starts for a joint fit, from batches in which each group is a curve of its own."""

from contextlib import suppress

import numpy as np

from curvewise.errors import FitError
from curvewise.kernels.arrays import Array
from curvewise.objective.groups import GroupRows
from curvewise.optimise.batch import Curves, fit_curves
from curvewise.optimise.multistart.search import multistart
from curvewise.optimise.multistart.whiteness import is_structured
from curvewise.regression.constraints import Box

# So many groups, those that determine the shared parameters best, each propose their values.
_PROPOSERS = 3
# Within so many standard errors, a sample has found the optimum of all its group's rows.
_AGREEMENT = 6


class SeparateFits:
    """Fits each group apart from the others."""

    def __init__(self, parts: GroupRows, box: Box, seed: int) -> None:
        self.parts, self.model, self.box, self.seed = parts, parts.model, box, seed
        start, lower, upper = (values[self.model.places] for values in box)
        # A batch has one start pattern and one set of limits, so these are what all groups allow.
        start[:, np.isnan(start).any(axis=0)] = np.nan
        self.each = Box(start, lower.min(axis=0), upper.max(axis=0))
        # The groups whose samples may mislead, as by aliasing a wave or missing a narrow peak.
        self.doubted = list(parts.sampled)

    def starts(self) -> list[Array]:
        """The best few ways to begin. Shared values come from all rows, or from single groups."""
        shared, alone = self.model.is_shared, self._fit(self.each)
        typical = []
        if alone.ok.any():
            typical.append(np.median(alone.params[alone.ok], axis=0))
        if shared.any() or not alone.ok.all():
            with suppress(FitError):
                box = self.each._replace(start=np.median(self.each.start, axis=0))
                found = multistart(self.model.model, self.parts.pooled, box, self.seed)
                typical.append(found.distinct[0].point)
        if not typical:
            raise FitError("No group could be fitted. Give a start, or use a simpler model.")
        if not shared.any():
            return [self._joined(alone, np.tile(typical[-1], (len(alone.ok), 1)))]
        errors = np.nan_to_num(alone.stderr[:, shared], nan=np.inf).max(axis=1)
        typical += [alone.params[g] for g in errors.argsort()[:_PROPOSERS] if alone.ok[g]]
        tried = [self.given(np.tile(values, (len(alone.ok), 1))) for values in typical]
        tried.sort(key=lambda pair: pair[1])
        return [start for start, _ in tried[:2]]

    def given(self, values: Array) -> tuple[Array, tuple[int, float]]:
        """Search each group's own parameters afresh, with the shared ones held at `values`.

        With the start come the number of failures, which keep their `values`, and the rss.
        """
        shared, (start, lower, upper) = self.model.is_shared, self.each
        lower, upper = np.where(shared, values[0], (lower, upper))
        curves = self._fit(Box(np.where(shared, values, start), lower, upper))
        return self._joined(curves, values), (int((~curves.ok).sum()), np.nansum(curves.rss))

    def _fit(self, box: Box) -> Curves:
        """Large groups are fitted on samples. Once a sample has proved right, it is trusted."""
        curves = fit_curves(self.model.model, *self.parts.curves, box, self.seed)
        with np.errstate(all="ignore"):
            found = curves.params.copy()
            margins = _AGREEMENT * curves.stderr * np.sqrt(curves.rss / curves.n)[:, None]
            for group in self.doubted:
                with suppress(FitError):
                    self._check(curves, group, box._replace(start=box.start[group]))
        if box is self.each:
            agrees = (np.abs(curves.params - found) <= margins).all(axis=1)
            self.doubted = [group for group in self.doubted if not agrees[group]]
        return curves

    def _check(self, curves: Curves, group: int, box: Box) -> None:
        """Search all of a group's rows, if the fit to its sample leaves a pattern in them."""
        model, rows, point = self.model.model, self.parts.sampled[group], curves.params[group]

        def residuals() -> Array:
            return (rows.y - model.evaluate(rows.x, point)) / rows.errors

        waves = bool(model.structure.waves)
        if not curves.ok[group] or is_structured(residuals(), z=3.0, waves=waves):
            point[:] = multistart(model, rows, box, self.seed).distinct[0].point
        curves.rss[group] = np.square(residuals()).sum()
        curves.ok[group] = np.isfinite(curves.rss[group])

    def _joined(self, curves: Curves, otherwise: Array) -> Array:
        point = np.empty(self.model.size)
        point[self.model.places] = np.where(curves.ok[:, None], curves.params, otherwise)
        return self.box.starting(point).start
