"""A posterior that is not normal, and is known by draws from it."""

from collections.abc import Callable

import numpy as np

from curvewise.kernels.arrays import Array
from curvewise.regression.covariance import CovarianceFactor

# A quantile is the mean of those at these multiples of its normal score, which steadies it.
_NEARBY = np.linspace(0.875, 1.125, 5)
# The draws resolve normal scores up to this. Beyond it the limits widen in proportion.
_FARTHEST = 2.2
_BLOCK = 2048


class SampledCovariance(CovarianceFactor):
    """`draws` has coefficients in each line. They are widened by `widening`, and `root` is not."""

    def __init__(self, root: Array, draws: Array) -> None:
        super().__init__(np.ascontiguousarray(root))
        self.draws = draws

    def limits(
        self, functionals: Callable[[Array], Array], x: Array, mean: Array, level: float, dof: float
    ) -> tuple[Array, Array]:
        """Each side reaches as far as the farther quantile, but not beyond all the draws.

        Draws that a constraint has moved lean one way, and the truth may lie the other.
        """
        from scipy.special import ndtr, stdtrit

        score = stdtrit(dof, (1 + level) / 2) / widening(dof)
        resolved = min(score, _FARTHEST)
        ranks = (ndtr(np.outer([-resolved, resolved], _NEARBY)) * len(self.draws)).astype(int)

        def sides(block: Array, centre: Array) -> Array:
            gaps = np.sort(functionals(block).T @ self.draws.T) - centre[:, None]
            reach = np.abs(gaps[:, ranks].mean(axis=2)).max(axis=1)
            return np.clip([-gaps[:, 0], gaps[:, -1]], 0, reach) * (score / resolved)

        cuts = range(_BLOCK, len(x), _BLOCK)
        below, above = np.hstack(list(map(sides, np.split(x, cuts), np.split(mean, cuts))))
        return mean - below, mean + above

    def draw(self, count: int, rng: np.random.Generator, mean: Array, scale: float) -> Array:
        return self.draws[np.resize(rng.permutation(len(self.draws)), count)]


def widening(dof: float) -> float:
    """The factor that gives normal draws the 95% limits of Student's t."""
    from scipy.special import ndtri, stdtrit

    return float(stdtrit(dof, 0.975) / ndtri(0.975))
