"""The automatic curve under noise that reweights the rows."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.solvers.automatic.averaging import Mixture, solve_average
from curvewise.solvers.noisy.evidence import evidence_shift
from curvewise.solvers.noisy.solving import reweight, settle, with_verdict
from curvewise.solvers.noisy.trials import ModelTrial
from curvewise.solvers.problem import Problem

# In standard errors. Each round chooses the curves afresh, so they never settle exactly.
_TOLERANCE, _ROUNDS = 0.1, 6


class _MixtureTrial:
    """A `Trial` of the automatic curve."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        self.rows, self.mixture = rows, solve_average(replace(problem, rows=rows))
        self.members = [ModelTrial(own, rows, solved) for own, solved in self.mixture.members]
        each = [(trial.effective, trial.rss, trial.dof, trial.scale) for trial in self.members]
        self.effective, self.rss, self.dof, self.scale = (
            float(self.mixture.weights @ values) for values in np.transpose(each)
        )

    def curve(self, x: Array) -> Array:
        return self.mixture.weights @ np.array([member.curve(x) for member in self.members])

    def variance(self, x: Array) -> Array:
        return self.mixture.weights @ np.array([member.variance(x) for member in self.members])


def solve_noisy_average(problem: Problem) -> Mixture:
    assert problem.noise is not None
    if not problem.noise.is_independent:
        raise InputError(
            f"The automatic curve does not take noise={problem.noise.name!r}, since it could not "
            'tell curve from noise. Name a model too, such as "splines:20" with prior="auto".'
        )
    given = problem.rows.held()
    noise = problem.noise.bind(given, problem.rescale).inexact(given)
    rows, plain = noise.arrange(given), replace(problem, noise=None, rescale=noise.is_estimated)

    def fit(rows: Rows, near: Any = None) -> Any:
        return _MixtureTrial(plain, rows)

    advance = partial(reweight, rows, fit, _TOLERANCE)
    verdict, trial = settle(noise.open(rows, None, fit), rows, advance, _ROUNDS)
    widening = verdict.scale / trial.scale if 0 < trial.scale < math.inf else 1.0
    members = [
        (replace(problem, model=own.model), with_verdict(solved, verdict, widening * solved.scale))
        for own, solved in trial.mixture.members
    ]
    shift = evidence_shift(verdict.noise, rows, trial.rows, trial.curve)
    return Mixture(members, trial.mixture.weights, trial.mixture.log_evidence + shift)
