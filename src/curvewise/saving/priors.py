"""Priors in a file. Readers get the bound model."""

from functools import partial
from typing import Any

from curvewise.models.base import Model
from curvewise.priors.ard import ARD
from curvewise.priors.automatic import Automatic
from curvewise.priors.lasso import Lasso
from curvewise.priors.posterior import Posterior
from curvewise.priors.random_effects import RandomEffects
from curvewise.priors.ridge import Ridge
from curvewise.priors.smoothing import Smoothing
from curvewise.probability.normal import Normal
from curvewise.saving.additive import read_smoothing, write_smoothing
from curvewise.saving.fields import Fields, Kinds, Record

PRIORS: Kinds[Any] = Kinds("prior")


def _write_penalty(prior: Any) -> Record:
    return {
        "lam": None if prior.rule else float(prior.lam),
        "rule": prior.rule,
        "penalize_constant": bool(prior.penalize_constant),
        "standardize": None if prior.standardize is None else bool(prior.standardize),
    }


def _penalty_arguments(fields: Fields) -> Record:
    return {
        "lam": fields.text("rule") if fields.has("rule") else fields.number("lam"),
        "penalize_constant": fields.flag("penalize_constant"),
        "standardize": fields.optional("standardize", fields.flag),
    }


@PRIORS.reader("ridge", Ridge, _write_penalty)
def _read_ridge(fields: Fields, model: Model) -> Ridge:
    return Ridge(**_penalty_arguments(fields))


@PRIORS.reader("lasso", Lasso, lambda prior: _write_penalty(prior) | {"folds": prior.folds})
def _read_lasso(fields: Fields, model: Model) -> Lasso:
    return Lasso(**_penalty_arguments(fields), folds=fields.whole("folds"))


@PRIORS.reader("ard", ARD, lambda prior: {"strengths": prior.strengths})
@PRIORS.reader("automatic", Automatic, lambda prior: {"strengths": prior.strengths})
def _read_strengths(fields: Fields, model: Model) -> ARD | Automatic:
    prior = ARD if fields.text("kind") == "ard" else Automatic
    if not fields.has("strengths"):
        return prior(None)
    if not ((strengths := fields.array("strengths", None, finite=False)) >= 0).all():
        raise fields.wrong("strengths", "zero or more")
    return prior(tuple(strengths.tolist()))


def _write_normal(prior: Normal) -> Record:
    if prior.any_size:
        return {"mean": prior.mean[0], "variance": prior.cov[0, 0], "root": None}
    return {"mean": prior.mean, "variance": None, "root": prior.root}


@PRIORS.reader("normal", Normal, _write_normal)
def _read_normal(fields: Fields, model: Model) -> Normal:
    if not fields.has("root"):
        return Normal(fields.number("mean"), fields.number("variance"))
    mean = fields.array("mean", None)
    return Normal.from_root(mean, fields.array("root", len(mean), None))


def _write_posterior(prior: Posterior) -> Record:
    return {"params": prior.mean, "coefficients": prior.coefficients, "root": prior.factor}


@PRIORS.reader("posterior", Posterior, _write_posterior)
def _read_posterior(fields: Fields, model: Model) -> Posterior:
    params, coefficients = (fields.array(key, model.size) for key in ("params", "coefficients"))
    return Posterior(model, params, coefficients, fields.array("root", model.size, None))


@PRIORS.reader("random effects", RandomEffects, lambda prior: prior.estimates._asdict())
def _read_random(fields: Fields, model: Model) -> RandomEffects:
    size = len(model.random)
    errors, dofs = (fields.array(key, size, finite=False) for key in ("errors", "dofs"))
    return RandomEffects(partial(tuple, [fields.array("cov", size, size), errors, dofs]))


def _write_named(prior: dict[str, Normal]) -> Record:
    return {"normals": {name: PRIORS.write(normal) for name, normal in prior.items()}}


@PRIORS.reader("by name", dict, _write_named)
def _read_named(fields: Fields, model: Model) -> dict[str, Normal]:
    normals = fields.part("normals")
    return {name: _read_normal(normals.part(name), model) for name in normals.record}


PRIORS.add("smoothing", Smoothing, write_smoothing, read_smoothing)
