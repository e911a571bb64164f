"""Profile likelihood limits of a curve, where the delta method's do not hold.

The delta method gives f(x) ± t sd(x), with sd² = J Σ J' for the Jacobian J at x. It fails where the
curve is far from linear over the parameters' confidence region, as it is about a steep rise. There
the limits are the least and greatest f(x) over that region (Bates and Watts 1988, chapter 6).
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from curvewise.inference.profile.limits import Profile
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model, curve_of
from curvewise.regression.solution import Solution

# At most this many x are profiled. The others get the envelope of the curves that those found.
_ANCHORS = 16
# The share of a band's half-width by which the delta method may be out, and still stand.
_SLIGHT = 0.08


def is_nearly_linear(model: Model, solution: Solution, x: Array, target: float) -> bool:
    """Whether, at each parameter's t limits, the curve is near its linear approximation."""
    if not np.isfinite(solution.stderr).all():
        return False
    params, root = solution.params, target * solution.scale * solution.cov_factor.root
    jacobian, curve = model.jacobian(x, params), model.evaluate(x, params)
    reach = np.linalg.norm(root.T @ jacobian, axis=0)
    # A tail that has all but vanished is never linear, and does not matter.
    allowed = 0.3 * np.maximum(reach, np.median(reach))
    for line in root[root.any(axis=1)]:
        for step in np.outer([-1, 1], root @ line / np.linalg.norm(line)):
            error = abs(model.evaluate(x, params + step) - curve - step @ jacobian)
            if not (error <= allowed).all():
                return False
    return True


def anchors_among(x: Array) -> Array:
    """A few of the distinct x, evenly spread in rank."""
    distinct = np.unique(x[np.isfinite(x).reshape(len(x), -1).all(axis=1)], axis=0)
    count = min(_ANCHORS, len(distinct))
    return distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]


def profile_limits(
    model: Model, x: Array, target: float, profile_of: Callable[..., Profile]
) -> Array:
    """The lower and upper limits at each x, `(2, len(x))`."""
    anchors, limits = anchors_among(x), np.full((2, len(x)), np.nan)

    @cache  # Every anchor's profile looks at the same seeds.
    def block_of(params: tuple[float, ...]) -> Array:
        return model.value_and_columns(anchors, np.array(params), np.arange(model.size))

    def curve_at(index: int, params: Array) -> tuple[float, Array]:
        block = block_of(tuple(params.tolist()))
        return block.item(0, index), block[1:, index]

    for index, anchor in enumerate(anchors):
        profile = profile_of(partial(curve_at, index), x=anchor)
        is_here = (x == anchor).reshape(len(x), -1).all(axis=1)
        ends = zip(profile.interval(target), profile.extremes(), strict=True)
        for side, (limit, params) in enumerate(ends):
            curve = np.where(is_here, limit, curve_of(model, params, x))
            limits[side] = (np.fmin, np.fmax)[side](limits[side], curve)
    return limits


def blended(delta: Array, profile: Array) -> Array:
    """The delta method's limits where they are only slightly out, passing over to the profile's."""
    error = abs(delta - profile) / (0.5 * (profile[1] - profile[0]))
    share = np.clip(error / _SLIGHT - 1, 0, 1)
    mixed = np.where(share < 1, delta + share * (profile - delta), profile)
    return np.where(np.isnan(profile), delta, mixed)
