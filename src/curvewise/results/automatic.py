"""The result of fitting with no model."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.inference.averaging.noise_choice import solve_automatic
from curvewise.inference.diagnostics.spikes import diagnose_spikes
from curvewise.inference.estimates import Band
from curvewise.kernels.arrays import Array
from curvewise.objective.problem import Problem
from curvewise.optimise.checking import on_rows
from curvewise.priors.automatic import Automatic
from curvewise.priors.base import FLAT
from curvewise.regression.evidence import marginal_of
from curvewise.regression.solution import Finding
from curvewise.results.average import Average
from curvewise.results.fit import Fit

if TYPE_CHECKING:
    from curvewise.saving.fields import Record


class AutomaticFit(Average):
    """The average of the curves that the data support. `request` is the problem as it was posed."""

    request: Problem
    members: tuple[Fit, ...]

    @classmethod
    def of(cls, request: Problem) -> Self:
        if request.shape:
            return cls.of(replace(request, shape=())).with_shape(request.shape)
        _check(request)
        mixture = solve_automatic(replace(request, prior=FLAT))
        members = []
        for problem, solution in mixture.members:
            if request.noise.is_chosen:
                is_plain = problem.noise.is_least_squares
                chosen = request.noise if is_plain else problem.noise.having(is_chosen=True)
                problem = replace(problem, noise=chosen)
            members.append(Fit(problem, solution))
        fit = cls(members, mixture.weights)
        vars(fit).update(request=request, log_evidence=mixture.log_evidence)
        return fit

    def with_shape(self, shape: tuple[str, ...]) -> Self:
        """The curve of that shape, as an average of one spline."""
        from curvewise.inference.averaging.shaped import shaped_average

        problem, solution = shaped_average(self, shape)
        evidence = self.log_evidence + marginal_of(solution).log_density  # type: ignore[union-attr]
        fit = type(self)([Fit(problem, solution)], [1.0])
        vars(fit.best)["log_evidence"] = evidence
        vars(fit).update(request=replace(self.request, shape=shape), log_evidence=evidence)
        return fit

    def curve_at(self, points: Array) -> Array:
        return self._clipped(super().curve_at(points))

    def draw_curves(self, count: int, points: Array, rng: np.random.Generator) -> Array:
        return self._clipped(super().draw_curves(count, points, rng))

    def _band(self, x: Any, level: float, of: str, sigma: Any, group: Any) -> Band:
        band = super()._band(x, level, of, sigma, group)
        mean, lower, upper = map(self._clipped, (band.mean, band.lower, band.upper))
        return Band(mean, band.sd, lower, upper, level)

    def _clipped(self, values: Any) -> Any:
        """To the range of a probability or of a count's mean, which the members ignore."""
        low, high = self.solution.noise.marginal.support
        return values if low == -np.inf else np.clip(values, low, high)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Those of any curve, and single rows that this one bends to meet."""
        findings = super().findings
        if any(finding.code == "outliers" for finding in findings):
            return findings
        return (*diagnose_spikes(self), *findings)

    def refit(self, rows: Source) -> Self:
        """Choose afresh for other rows."""
        return self.of(on_rows(self.request, rows))

    def _call(self) -> str:
        from curvewise.display.call import fit_call

        return fit_call(self.problem, is_named=False)

    def _records(self) -> tuple["Record", "Record"]:
        from curvewise.saving.fits import write_average, write_briefly

        members = [write_briefly(member) for member in self.members]
        return write_average(self, self.weights, members, automatic=True)


def _check(request: Problem) -> None:
    given = {
        "prior": None if request.prior == Automatic() else request.prior.given,
        "start, bounds or fixed": request.constraints,
        "solver": request.solver,
        "groups": request.rows.groups,
        "sigma_x": request.rows.sigma_x,
    }
    for argument, value in given.items():
        if value is not None:
            raise InputError(
                f"The automatic curve does not take {argument}. "
                'Name a model too, such as "poly:3" or "splines:20", or leave that out.'
            )
