"""Fitted noise models in a file. Each field is the attribute of the same name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from curvewise.noise.base import Noise
from curvewise.noise.covariance import Covariance
from curvewise.noise.poisson import Poisson
from curvewise.noise.robust import Robust
from curvewise.noise.serial import Serial
from curvewise.noise.varying import Varying
from curvewise.noise.x_errors import ErrorsInX
from curvewise.results.saving.fields import Fields, Kinds, Record

Getters = dict[str, Callable[[Fields, str], Any]]

NOISES: Kinds[Noise] = Kinds("noise")

# The exponential of a level, or of the gap between two, must not overflow.
_LARGEST_LEVEL = 700


def _any_number(fields: Fields, key: str) -> float:
    return fields.number(key, finite=False)


def _size(fields: Fields, key: str) -> float:
    return fields.number(key, least=0, finite=False)


def _knots(fields: Fields, key: str) -> tuple[float, ...]:
    return tuple(fields.array(key, None).tolist())


def _levels(fields: Fields, key: str) -> tuple[float, ...]:
    levels = fields.array(key, len(_knots(fields, "knots"))).tolist()
    if not all(abs(level) < _LARGEST_LEVEL for level in levels):
        raise fields.wrong(key, "logarithms of variances")
    return tuple(levels)


def _add(kind: str, cls: type[Noise], **own: Callable[[Fields, str], Any]) -> None:
    common: Getters = {
        "is_estimated": Fields.flag,
        "scale": Fields.deviation,
        "sd": Fields.deviation,
        "log_occam": _any_number,
    }
    NOISES.add(kind, cls, partial(_write, common | own), partial(_read, cls, common | own))


def _write(getters: Getters, noise: Noise) -> Record:
    values = {key: getattr(noise, key) for key in getters}
    return {key: float(value) if type(value) is int else value for key, value in values.items()}


def _read(cls: type[Noise], getters: Getters, fields: Fields) -> Noise:
    return cls(**{key: get(fields, key) for key, get in getters.items()})


_add("poisson", Poisson, give=_size, floor=_size, touches_zero=Fields.flag)
_add("robust", Robust, freedom=_size)
_add("ar1", Serial, length=_size, gap=_size, widening=_size, scatter=Fields.deviation)
_add("varying", Varying, knots=_knots, levels=_levels, widening=_size, follows_curve=Fields.flag)
_add("covariance", Covariance)
_add("sigma_x", ErrorsInX, sigma_y=Fields.deviation, least=_size, learns_y=Fields.flag)
