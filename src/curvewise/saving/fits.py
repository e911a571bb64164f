"""Whole fits in a file: what people read at the top, and then what predictions need."""

from collections.abc import Callable

import numpy as np

from curvewise.data.rows import EMPTY
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.inference.fitted import FittedCurve, FittedModel
from curvewise.inference.forecast import Forecast
from curvewise.inference.updating import can_continue
from curvewise.kernels.arrays import Array
from curvewise.models.grouped import Grouped
from curvewise.objective.problem import Problem
from curvewise.optimise.shapes import as_shape
from curvewise.priors.random_effects import RandomEffects
from curvewise.priors.short_names import as_prior
from curvewise.regression.constraints import Constraints
from curvewise.regression.solution import Finding, Solution
from curvewise.saving.covariances import COVARIANCES
from curvewise.saving.fields import Fields, Record
from curvewise.saving.models import MODELS
from curvewise.saving.noises import read_noise, write_noise
from curvewise.saving.priors import PRIORS
from curvewise.saving.rows import TRIANGLES, write_source
from curvewise.saving.text import as_document

FORMAT = "curvewise.fit"


def fit_document(rows: Source, results: Record, curve: Record) -> Record:
    return as_document(FORMAT, results | write_source(rows) | curve)


def is_coherent(fit: FittedModel) -> bool:
    """Whether the parameters that a file shows are those of the curve that it draws."""
    implied = fit.solution.cov_factor.report(fit.model, fit.solution.coefficients, EMPTY)[0]
    # A lasso has no errors, and its zeros come back as rounding error.
    slack = np.nan_to_num(1e-6 * fit.stderr, nan=1e-9 * np.abs(fit.params).max())
    return bool((np.abs(implied - fit.params) <= 1e-6 * np.abs(implied) + slack).all())


def write_parameters(fit: FittedModel) -> Record:
    record = {"names": fit.names, "params": fit.params, "stderr": fit.stderr}
    return record | {"interval": fit.interval()}


def read_results(fields: Fields) -> Record:
    """What was computed from the rows, by the name of the lazy attribute that it fills."""
    findings = (Finding(f.text("code"), f.text("message")) for f in fields.parts("findings"))
    known = {"findings": tuple(findings), "residuals_checked": fields.flag("residuals_checked")}
    return known | ({"loo": fields.number("loo", finite=False)} if fields.has("loo") else {})


def write_results(fit: FittedCurve) -> Record:
    return {
        "rss": fit.rss,
        "dof": fit.dof,
        "noise_sd": fit.noise_sd,
        "log_evidence": _if_known(lambda: fit.log_evidence),
        # It would bring all the rows of a large file into memory.
        "loo": _if_known(lambda: fit.loo) if fit.rows.in_memory else vars(fit).get("loo"),
        "findings": [{"code": each.code, "message": each.message} for each in fit.findings],
        "residuals_checked": fit.residuals_checked,
    }


def _if_known(measure: Callable[[], float]) -> float | None:
    try:
        return measure()
    except InputError:
        return None


def write_model(fit: FittedModel) -> Record:
    problem, solution = fit.problem, fit.solution
    return {
        "model": MODELS.write(fit.model),
        "prior": PRIORS.write(solution.prior),
        "noise": write_noise(solution.noise),
        "request": {
            "prior": PRIORS.write(problem.prior.given),
            "rescale": problem.rescale,
            "chooses_noise": problem.noise.is_chosen,
            "seed": problem.seed,
            "constraints": _write_constraints(problem.constraints),
        }
        | ({"shape": problem.shape} if problem.shape else {}),
        "solution": {
            "coefficients": solution.coefficients,
            "scale": solution.scale,
            "effective": solution.effective,
            "t_dof": solution.t_dof,
            "spread": COVARIANCES.write(solution.cov_factor),
            "triangle": TRIANGLES.write(solution.triangle if can_continue(fit) else None),
        },
    } | ({} if fit.forecast is None else {"forecast": fit.forecast._asdict()})


def write_average(
    fit: FittedCurve, weights: Array, members: list[Record], *, automatic: bool
) -> tuple[Record, Record]:
    empty: Record = {key: [] for key in ("names", "params", "stderr", "interval")}
    curve = {"automatic": automatic, "weights": weights, "members": members}
    return empty | write_results(fit), curve


def write_briefly(fit: FittedModel) -> Record:
    """A member of the automatic curve, less its findings and intervals."""
    keys = "names", "params", "stderr", "rss", "log_evidence"
    return {key: getattr(fit, key) for key in keys} | write_model(fit)


def read_model(fields: Fields, rows: Source) -> tuple[Problem, Solution]:
    model = MODELS.read(fields.part("model"), rows)
    if rows.is_coded and not isinstance(model, Grouped):
        raise fields.wrong("model", "grouped, since the rows have groups")
    if rows.has_population != bool(model.random):
        raise fields.wrong("model", "mixed exactly if the rows have a population")
    if fields.texts("names") != model.names:
        raise fields.wrong("names", "those of the model's parameters")
    request = fields.part("request").with_defaults(chooses_noise=False, shape=[])
    solved, noise = fields.part("solution"), read_noise(fields, "noise")
    problem = Problem(
        rows,
        model,
        prior=RandomEffects()
        if model.random
        else as_prior(PRIORS.read_optional(request, "prior", model)),
        rescale=request.flag("rescale"),
        seed=request.whole("seed"),
        noise=noise.having(is_chosen=True) if request.flag("chooses_noise") else noise,
        constraints=_read_constraints(request),
        shape=as_shape(shape) if (shape := request.texts("shape")) else (),
    )
    solution = Solution(
        coefficients=solved.array("coefficients", model.size),
        params=fields.array("params", model.size),
        stderr=fields.array("stderr", model.size, finite=False),
        cov_factor=COVARIANCES.read(solved.part("spread"), model),
        scale=solved.deviation("scale"),
        rss=fields.number("rss"),
        effective=solved.count("effective"),
        t_dof=solved.count("t_dof", finite=False),
        triangle=TRIANGLES.read_optional(solved, "triangle", model),
        prior=PRIORS.read_optional(fields, "prior", model),
        noise=noise,
    )
    return problem, solution


def read_forecast(fields: Fields, rows: Source, size: int) -> Forecast | None:
    """Each field is the array of the same name."""
    if "forecast" not in fields.record:
        return None
    own = fields.part("forecast")
    r = own.array("root", size, None).shape[1]
    s, k = (len(own.array(key, None)) for key in ("last", "weights"))
    shapes: list[tuple[int, ...]] = [(size, r), (s, rows.columns - 1), (s,), *[(k,)] * 4]
    shapes += [(k, r), (k, r, r), (k, s, 2, r + 1), (k, s, 2, 2)]
    pairs = zip(Forecast._fields, shapes, strict=True)
    return Forecast._make(own.array(key, *shape) for key, shape in pairs)


def _write_constraints(given: Constraints | None) -> Record | None:
    if given is None:
        return None
    return {"start": given.start, "bounds": given.bounds, "fixed": given.fixed | given.ties}


def _read_constraints(request: Fields) -> Constraints | None:
    if not request.has("constraints"):
        return None
    start, bounds, fixed = map(request.part("constraints").part, ("start", "bounds", "fixed"))
    return Constraints(
        {name: start.number(name) for name in start.record},
        {name: bounds.array(name, 2, finite=False) for name in bounds.record},
        {k: v if isinstance(v, str) else fixed.number(k) for k, v in fixed.record.items()},
    )
