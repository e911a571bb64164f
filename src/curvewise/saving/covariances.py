"""The covariance factor in a file, whose field is called "spread". Readers get the bound model."""

from functools import partial
from typing import Any

import numpy as np

from curvewise.inference.averaging.covariance import FlexibleCovariance
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.grouped import Grouped
from curvewise.models.mixed import Mixed
from curvewise.regression.banded import BandedCovariance
from curvewise.regression.block_arrow import Arrow, ArrowCovariance, columns_of
from curvewise.regression.covariance import CovarianceFactor, Determined
from curvewise.regression.mixed import MixedCovariance, Variants
from curvewise.regression.sampled import SampledCovariance
from curvewise.regression.sandwich import ClusterCovariance
from curvewise.saving import flexible
from curvewise.saving.fields import Fields, Kinds, Record

COVARIANCES: Kinds[CovarianceFactor] = Kinds("spread")


def _write_root(cov_factor: CovarianceFactor) -> Record:
    known = cov_factor.determined
    return {
        "root": cov_factor.root,
        "determined": known
        and {"scales": known.scales, "space": known.space, "tolerance": known.tolerance},
    }


@COVARIANCES.reader("root", CovarianceFactor, _write_root)
def _read_root(fields: Fields, model: Model) -> CovarianceFactor:
    determined = None
    if fields.has("determined"):
        known = fields.part("determined")
        scales, space = known.array("scales", model.size), known.array("space", None, model.size)
        determined = Determined(scales, space, known.number("tolerance", least=0))
    return CovarianceFactor(fields.array("root", model.size, None, finite=False), determined)


def _write_arrow(cov_factor: ArrowCovariance) -> Record:
    arrow, names = cov_factor.arrow, cov_factor.model.names
    held = np.unique(cov_factor.places[~cov_factor.free])
    return {"n": arrow.n, "stack": arrow.stack, "held": [names[j] for j in held]}


@COVARIANCES.reader("arrow", ArrowCovariance, _write_arrow)
def _read_arrow(fields: Fields, model: Model) -> CovarianceFactor:
    if not isinstance(model, Grouped):
        raise fields.wrong("kind", "another for a model without groups")
    (order, own), (stack, free) = columns_of(model), _stack_and_free(fields, model)
    places = np.ascontiguousarray(model.places[:, order])
    return ArrowCovariance(model, Arrow(stack, places, own, fields.whole("n")), free)


def _stack_and_free(fields: Fields, model: Grouped) -> tuple[Array, Any]:
    stack = fields.array("stack", len(model.groups), model.model.size + 1, model.model.size + 1)
    if not np.isfinite(np.vdot(stack, stack)):
        raise fields.wrong("stack", "numbers whose squares are finite")
    held = set(fields.texts("held"))
    return stack, np.array([name not in held for name in model.names])


def _write_clusters(cov_factor: ClusterCovariance) -> Record:
    return _write_root(cov_factor) | {"plain": cov_factor.plain, "leverages": cov_factor.leverages}


@COVARIANCES.reader("clusters", ClusterCovariance, _write_clusters)
def _read_clusters(fields: Fields, model: Model) -> CovarianceFactor:
    robust, plain = _read_root(fields, model), fields.array("plain", model.size, None)
    leverages = fields.array("leverages", None, plain.shape[1], plain.shape[1])
    return ClusterCovariance(robust.root, robust.determined, plain, leverages)


def _write_mixed(cov_factor: MixedCovariance) -> Record:
    return _write_arrow(cov_factor) | {
        "stack": cov_factor.stack,
        "rows": cov_factor.rows,
        "variants": cov_factor.variants._asdict(),
    }


@COVARIANCES.reader("mixed", MixedCovariance, _write_mixed)
def _read_mixed(fields: Fields, model: Model) -> CovarianceFactor:
    if not isinstance(model, Mixed):
        raise fields.wrong("kind", "another for a model without random effects")
    (stack, free), size = _stack_and_free(fields, model), len(model.random)
    rows, variants = fields.array("rows", size, size), fields.part("variants")
    if not np.linalg.slogdet(rows)[0]:
        raise fields.wrong("rows", "an invertible matrix")
    steps = variants.array("steps", None)
    others = partial(
        Variants,
        variants.array("rows", len(steps), size, size),
        steps,
        variants.array("log_scales", len(steps)),
        variants.number("dof", least=1, finite=False),
    )
    return MixedCovariance(model, stack, fields.whole("n"), free, rows, others)


def _write_sampled(cov_factor: SampledCovariance) -> Record:
    return _write_root(cov_factor) | {"draws": cov_factor.draws}


@COVARIANCES.reader("sampled", SampledCovariance, _write_sampled)
def _read_sampled(fields: Fields, model: Model) -> CovarianceFactor:
    if not len(draws := fields.array("draws", None, model.size)) or not model.is_linear:
        raise fields.wrong("draws", "the coefficients of at least one spline")
    return SampledCovariance(_read_root(fields, model).root, draws)


COVARIANCES.add("flexible", FlexibleCovariance, flexible.write_covariance, flexible.read_covariance)
COVARIANCES.add("banded", BandedCovariance, flexible.write_band, flexible.read_band)
