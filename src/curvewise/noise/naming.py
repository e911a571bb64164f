"""Turns what users pass as `noise` and `sigma_x` into a noise model."""

from typing import Any

from curvewise.errors import InputError, suggest
from curvewise.noise.base import Noise
from curvewise.noise.poisson import Poisson
from curvewise.noise.robust import Robust
from curvewise.noise.serial import Serial
from curvewise.noise.varying import Varying
from curvewise.noise.x_errors import ErrorsInX

_NAMED = {kind.name: kind() for kind in (Poisson, Robust, Serial, Varying)}
_ERRORS_IN_X = ErrorsInX()


def as_noise(noise: Any, has_sigma_x: bool) -> Noise | None:
    """None stands for independent normal noise in y."""
    if isinstance(noise, str):
        if noise == "normal":
            return _ERRORS_IN_X if has_sigma_x else None
        if noise not in _NAMED:
            choices = suggest(noise.lower(), ["normal", *_NAMED])
            raise InputError(f"There is no noise called {noise!r:.60}. {choices}")
        noise = _NAMED[noise]
    if not isinstance(noise, Noise):
        raise InputError(
            f"noise must be 'normal', {', '.join(map(repr, _NAMED))} or cw.Covariance(matrix), "
            f"not {noise!r:.30}. Wrap a matrix in cw.Covariance; standard deviations go in sigma."
        )
    if has_sigma_x != isinstance(noise, ErrorsInX):
        raise InputError(
            f"sigma_x needs normal noise, and cannot be combined with noise={noise.name!r}. "
            "Leave out one of them."
        )
    return noise
