"""What all the candidates share: the binned rows, and how a residual sum becomes an evidence.

With m residuals, a penalised residual sum S and an Occam factor O, the log evidence is

    -S/2 - O                if the noise is known,
    -(m/2) log(S) - O       if it is not,

less a constant. Correlated rows are whitened first, which is generalised least squares.

MacKay (1992), Bayesian interpolation, Neural Computation 4, 415.
"""

import math

import numpy as np

from curvewise.inference.averaging.binning import bin_rows
from curvewise.inference.averaging.ties import NO_TIES, Ties
from curvewise.kernels.arrays import EPSILON
from curvewise.objective.problem import Problem
from curvewise.regression.evidence import log_density


class Readings:
    """`count` rows tell of the noise. No curve can bring their residual sum below `least`."""

    def __init__(self, problem: Problem, ties: Ties = NO_TIES) -> None:
        rows, noise = problem.rows, problem.noise
        self.problem, self.count = problem, ties.share * rows.n
        self.binned = data = bin_rows(rows)
        self.squares, self.log_volume = data.squares, rows.n * math.log(data.unit)
        # Sums of squares below the precision of y itself say nothing.
        self.floor = data.weight * (8 * EPSILON * max(map(abs, rows.y_range))) ** 2
        self.least = data.weight * ties.rounding**2 * problem.estimates_noise
        if not noise.is_independent:
            held = rows.held()
            lines = np.array([np.ones(rows.n), held.y - data.level]) / held.errors
            level, y = noise.whiten(held, lines)
            self.count = len(y)
            self.squares = float(np.square(y - level * (level @ y) / (level @ level)).sum())
            self.log_volume += noise.log_determinant(held)
            self.least *= len(y) / rows.n
        if ties.informative is not None and problem.estimates_noise:
            tied = rows.held().take(~ties.informative)
            self.count *= 1 - tied.n / rows.n
            self.log_volume -= tied.totals.log_sigmas

    def log_density(self, occam: float, misfit: float, spared: int) -> float:
        """That of the weighted y, with a flat prior on `spared` curves."""
        misfit, is_known = max(misfit, self.least), not self.problem.estimates_noise
        return float(log_density(occam, misfit, self.count - spared, is_known))

    def scale(self, misfit: float, residuals: float) -> float:
        return math.sqrt(max(misfit / residuals, self.least / self.count))
