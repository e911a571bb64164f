"""Fitted noise models in a file. Each field is the attribute of the same name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from curvewise.likelihoods.autoregressive import Autoregressive
from curvewise.likelihoods.base import GAUSSIAN, Likelihood
from curvewise.likelihoods.binomial import Binomial
from curvewise.likelihoods.censored import Censored
from curvewise.likelihoods.covariance import Covariance
from curvewise.likelihoods.errors_in_x import ErrorsInX
from curvewise.likelihoods.heteroscedastic import Heteroscedastic
from curvewise.likelihoods.misfit import Misfit
from curvewise.likelihoods.negative_binomial import NegativeBinomial
from curvewise.likelihoods.poisson import Poisson
from curvewise.likelihoods.relative import Proportional, Relative
from curvewise.likelihoods.replicates import Replicates
from curvewise.likelihoods.responses import PerResponse
from curvewise.likelihoods.robust import Imputed, Robust
from curvewise.saving.fields import Fields, Kinds, Record

Getters = dict[str, Callable[[Fields, str], Any]]

NOISES: Kinds[Likelihood] = Kinds("noise")

# The exponential of a level, or of the gap between two, must not overflow.
_LARGEST_LEVEL = 700
# The attributes whose fields have other names.
_ATTRIBUTES = {"give": "softness", "touches_zero": "is_on_boundary"}


def _size(fields: Fields, key: str) -> float:
    return fields.number(key, least=0, finite=False)


def _share(fields: Fields, key: str) -> float:
    if not (share := _size(fields, key)) < 1:
        raise fields.wrong(key, "below 1")
    return share


def _knots(fields: Fields, key: str) -> tuple[float, ...]:
    return tuple(fields.array(key, None).tolist())


def _levels(fields: Fields, key: str) -> tuple[float, ...]:
    levels = fields.array(key, len(_knots(fields, "knots"))).tolist()
    if not all(abs(level) < _LARGEST_LEVEL for level in levels):
        raise fields.wrong(key, "logarithms of variances")
    return tuple(levels)


def _response_levels(fields: Fields, key: str) -> tuple[float, ...]:
    return tuple(fields.array(key, len(fields.texts("responses")), finite=False).tolist())


def write_noise(noise: Likelihood) -> Record | None:
    return None if noise.is_least_squares else NOISES.write(noise)


def read_noise(fields: Fields, key: str) -> Likelihood:
    return NOISES.read_optional(fields, key) or GAUSSIAN


def _add(kind: str, cls: type[Likelihood], **own: Callable[[Fields, str], Any]) -> None:
    common: Getters = {
        "is_estimated": Fields.flag,
        "scale": Fields.deviation,
        "sd": Fields.deviation,
        "log_occam": partial(Fields.number, finite=False),
    }
    NOISES.add(kind, cls, partial(_write, common | own), partial(_read, cls, common | own))


def _write(getters: Getters, noise: Likelihood) -> Record:
    values = {key: getattr(noise, _ATTRIBUTES.get(key, key)) for key in getters}
    if (inner := values.pop("inner", None)) and (record := write_noise(inner)):
        values["inner"] = record
    return {key: float(value) if type(value) is int else value for key, value in values.items()}


def _read(cls: type[Likelihood], getters: Getters, fields: Fields) -> Likelihood:
    fields = fields.with_defaults(inner=None, by_row=False)
    return cls(**{_ATTRIBUTES.get(key, key): get(fields, key) for key, get in getters.items()})


_COUNTS: Getters = {"give": _size, "floor": _size, "touches_zero": Fields.flag}
_add("poisson", Poisson, **_COUNTS)
_add("negative binomial", NegativeBinomial, dispersion=_size, **_COUNTS)
_add("binomial", Binomial, **_COUNTS)
_add("censored", Censored, inner=read_noise, size=_size, below=_size, above=_size)
_add("robust", Robust, freedom=_size)
_add("robust series", Imputed, freedom=_size)
_add(
    "ar1",
    Autoregressive,
    inner=read_noise,
    length=_size,
    gap=_size,
    widening=_size,
    scatter=Fields.deviation,
    by_row=Fields.flag,
)
_add(
    "varying",
    Heteroscedastic,
    knots=_knots,
    levels=_levels,
    widening=_size,
    follows_curve=Fields.flag,
)
for _kind in (Relative, Proportional):
    _add(_kind.name, _kind, widening=_size, power=_size, floor=_size, reference=_size)
_add(
    "per response",
    PerResponse,
    inner=read_noise,
    responses=Fields.texts,
    levels=_response_levels,
    peaks=_response_levels,
    sizes=_response_levels,
    column=lambda fields, key: int(_size(fields, key)),
)
_add("replicates", Replicates, inner=read_noise, correlation=_share)
_add("misfit", Misfit, widening=_size)
_add("covariance", Covariance)
_add(
    "sigma_x",
    ErrorsInX,
    inner=read_noise,
    sigma_y=Fields.deviation,
    least=_size,
    learns_y=Fields.flag,
)
