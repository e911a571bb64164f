"""Models in a file, with all that the data froze in them.

Readers bind them to the description of the rows. A stream's model has none until rows arrive.
"""

import copy
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.models.additive import Additive
from curvewise.models.base import MAX_PARAMETERS, Model
from curvewise.models.basis import Basis, Sum
from curvewise.models.bumps import Gaussians, Sigmoids
from curvewise.models.convolved import Convolved
from curvewise.models.flexible import Flexible
from curvewise.models.formula.linear import LinearFormula
from curvewise.models.formula.model import Formula
from curvewise.models.fourier import Fourier
from curvewise.models.grouped import Grouped
from curvewise.models.knotted import Knotted
from curvewise.models.linear import Linear
from curvewise.models.mixed import Mixed
from curvewise.models.ode.model import ODE
from curvewise.models.peaks import Peaks
from curvewise.models.polynomial import Polynomial
from curvewise.models.responses import Responses
from curvewise.models.splines import Splines
from curvewise.models.sums import CalledSum, FormulaSum, ModelSum, sum_of
from curvewise.models.tied import Tied
from curvewise.saving import flexible
from curvewise.saving.additive import read_additive, write_additive
from curvewise.saving.fields import Fields, Kinds, Record, python_code

MODELS: Kinds[Model] = Kinds("model")


def _changed(rows: Source, **changes: Any) -> Source:
    changed = copy.copy(rows)
    vars(changed).update(changes)
    return changed


def _bound(model: Model, rows: Source | None) -> Model:
    return model if rows is None else model.bind(rows)


def _write_polynomial(model: Polynomial) -> Record:
    return {"degree": model.degree, "span": model.span if model.is_bound else None}


@MODELS.reader("polynomial", Polynomial, _write_polynomial)
def _read_polynomial(fields: Fields, rows: Source | None) -> Model:
    spanning = rows and _changed(rows, x_range=fields.span("span"))
    return _bound(Polynomial(fields.whole("degree")), spanning)


def _write_linear(model: Linear) -> Record:
    if not model.is_bound:
        return {"intercept": model.intercept, "columns": None, "centers": None}
    names = model.names[model.intercept :]
    return {"intercept": model.intercept, "columns": names, "centers": model.centres}


@MODELS.reader("linear", Linear, _write_linear)
def _read_linear(fields: Fields, rows: Source | None) -> Model:
    model = Linear(fields.flag("intercept"))
    if rows is None:
        return model
    # It takes its names and centers from the first row that it meets.
    first = Rows(fields.array("centers", rows.columns)[None], np.zeros(1)).replace(
        columns=rows.columns,
        labels=rows.labels._replace(x=fields.texts("columns", rows.columns)),
        origin=rows.origin,
    )
    return model.bind(first)


def _write_bumps(model: Gaussians | Sigmoids) -> Record:
    return {"centers": model.centers, "width": model.width}


@MODELS.reader("gaussians", Gaussians, _write_bumps)
@MODELS.reader("sigmoids", Sigmoids, _write_bumps)
def _read_bumps(fields: Fields, rows: Source | None) -> Model:
    shape = Gaussians if fields.text("kind") == "gaussians" else Sigmoids
    dated = rows is None and fields.holds_texts("centers")
    centers = fields.dates("centers") if dated else fields.array("centers", None)
    return _bound(shape(centers=centers, width=fields.optional("width", fields.positive)), rows)


@MODELS.reader("fourier", Fourier, lambda model: {"harmonics": model.n, "period": model.period})
def _read_fourier(fields: Fields, rows: Source | None) -> Model:
    return _bound(Fourier(fields.whole("harmonics"), fields.positive("period")), rows)


@MODELS.reader("splines", Splines, lambda model: {"count": model.n, "span": model.span})
def _read_splines(fields: Fields, rows: Source | None) -> Model:
    return _bound(Splines(fields.whole("count"), fields.span("span")), rows)


def _write_formula(model: Formula) -> Record:
    if not model.is_bound:
        return {"text": model.text, "variables": None, "parameters": model.parameters}
    try:
        Formula(model.text, model.variables, model.names)
    except InputError:  # A traced function can be larger than the parser allows.
        return python_code(model)
    return {"text": model.text, "variables": model.variables, "parameters": model.names}


@MODELS.reader("formula", Formula, _write_formula)
def _read_formula(fields: Fields, rows: Source | None) -> Formula:
    variables, parameters = (
        fields.optional(key, fields.texts) for key in ("variables", "parameters")
    )
    formula = Formula(fields.text("text"), variables, parameters)
    return formula if rows is None else formula.with_variables(rows)


def _write_linear_formula(model: LinearFormula) -> Record:
    if model.written.summands != (model.written,):
        return {"sum": MODELS.write(model.written), "span": model.span}
    return _write_formula(model.written) | {"span": model.span}


@MODELS.reader("linear formula", LinearFormula, _write_linear_formula)
def _read_linear_formula(fields: Fields, rows: Source | None) -> Model:
    is_sum = "sum" in fields.record
    formula = (
        MODELS.read(fields.part("sum"), rows).written if is_sum else _read_formula(fields, rows)
    )
    if not (formula.is_bound and formula.program and formula.is_linear):
        raise fields.wrong("text", "linear in its parameters")
    return LinearFormula(formula, fields.span("span"))


@MODELS.reader("sum", Sum, lambda model: {"terms": [MODELS.write(basis) for basis in model.bases]})
def _read_sum(fields: Fields, rows: Source | None) -> Model:
    bases, size = [], 0
    for term in fields.parts("terms"):
        basis = None if term.text("kind") == "sum" else MODELS.read(term, rows)
        if not isinstance(basis, Basis) or basis.written is not basis:
            raise term.wrong("kind", "that of a single basis")
        if (size := size + max(len(getattr(basis, "names", ())) - 1, 1)) > MAX_PARAMETERS:
            raise fields.wrong("terms", f"bases with at most {MAX_PARAMETERS} parameters in all")
        bases.append(basis)
    spans = {basis.span for basis in bases if isinstance(basis, Polynomial) and basis.is_bound}
    if not bases or len(spans) > 1:
        raise fields.wrong("terms", "one or more bases, whose polynomials share their span")
    return _bound(Sum(*bases), _changed(rows, x_range=spans.pop()) if rows and spans else rows)


def _write_terms(model: ModelSum) -> Record:
    terms = [{"model": MODELS.write(t), "shares_names": t.shares_names} for t in model.terms]
    return {"terms": terms}


@MODELS.reader("terms", FormulaSum, _write_terms)
@MODELS.reader("terms", CalledSum, _write_terms)
def _read_terms(fields: Fields, rows: Source | None) -> Model:
    terms = [
        MODELS.read(term.part("model"), rows).having(shares_names=term.flag("shares_names"))
        for term in fields.parts("terms")
    ]
    if not terms or rows is None:
        raise fields.wrong("terms", "one or more models, with the rows that they were fitted to")
    return sum_of(terms, rows)


@MODELS.reader("peaks", Peaks, lambda model: model.settings | {"span": model.span})
def _read_peaks(fields: Fields, rows: Source | None) -> Model:
    settings = fields.text("shape"), fields.whole("n"), fields.texts("shared")
    peaks = Peaks(*settings, fields.flag("shirley"), fields.flag("dips"))
    return _bound(peaks.having(span=fields.span("span")), rows)


def _write_tied(model: Tied) -> Record:
    return {"model": MODELS.write(model.untied), "ties": dict(model.formulas)}


@MODELS.reader("tied", Tied, _write_tied)
def _read_tied(fields: Fields, rows: Source | None) -> Model:
    model, ties = MODELS.read(fields.part("model"), rows), fields.part("ties")
    if not model.is_bound:
        raise fields.wrong("model", "one that has been fitted")
    return Tied(model, {name: ties.text(name) for name in ties.record})


def _write_convolved(model: Convolved) -> Record:
    inner = {"model": MODELS.write(model.model), "shares_names": model.shares_names}
    axis = {"first": model.axis[0], "step": model.axis[1], "rounded": model.is_rounded}
    return inner | axis | {"response": model.response}


@MODELS.reader("convolved", Convolved, _write_convolved)
def _read_convolved(fields: Fields, rows: Source | None) -> Model:
    if rows is None or rows.columns != 1:
        raise fields.wrong("kind", "another, without rows of one column")
    axis = fields.number("first"), fields.positive("step")
    blank = Convolved("c", fields.array("response", None)).having(axis=axis, origin=rows.origin)
    blank.is_rounded = fields.flag("rounded")
    inner = MODELS.read(fields.part("model"), blank.lags(rows)).written
    return blank.around(inner.having(shares_names=fields.flag("shares_names")))


def _write_grouped(model: Grouped) -> Record:
    return {"model": MODELS.write(model.model), "shared": model.shared}


@MODELS.reader("grouped", Grouped, _write_grouped)
def _read_grouped(fields: Fields, rows: Source | None) -> Grouped:
    if rows is None or not rows.is_coded:
        raise fields.wrong("kind", "another, since the rows have no groups")
    own = _changed(rows, columns=rows.columns - 1, is_coded=False)
    return Grouped(MODELS.read(fields.part("model"), own), rows.group_names, fields.texts("shared"))


def _write_mixed(model: Mixed) -> Record:
    blocks = model.blocks and [{"names": block} for block in model.blocks]
    return _write_grouped(model) | {"blocks": blocks, "is_plain": model.arguments[1]}


@MODELS.reader("mixed", Mixed, _write_mixed)
def _read_mixed(fields: Fields, rows: Source | None) -> Model:
    apart = _read_grouped(fields, rows)
    random: list[Any] = [name for name in apart.model.names if name not in apart.shared]
    if fields.has("blocks"):
        random = [block.texts("names") for block in fields.parts("blocks")]
    return Mixed(apart.model, apart.groups, random, fields.flag("is_plain"))


def _write_responses(model: Responses) -> Record:
    return {"models": [MODELS.write(each) for each in model.models.values()]}


@MODELS.reader("responses", Responses, _write_responses)
def _read_responses(fields: Fields, rows: Source | None) -> Model:
    parts = fields.parts("models")
    if rows is None or not parts or len(parts) != len(rows.response_names):
        raise fields.wrong("models", "one for each response")
    own = _changed(rows, columns=rows.own_columns, response_names=())
    models = (MODELS.read(part, own) for part in parts)
    return Responses.of_bound(dict(zip(rows.response_names, models, strict=True)))


def _write_ode(model: ODE) -> Record:
    named = model.observe if isinstance(model.observe, dict) else {}
    return {
        "states": list(model.equations),
        "rates": list(model.equations.values()),
        "initial": list(model.initial.values()),
        "observed": list(named) or None,
        "observe": list(named.values()) or model.observe,
        "x0": model.start,
    }


@MODELS.reader("ode", ODE, _write_ode)
def _read_ode(fields: Fields, rows: Source | None) -> Model:
    def named(names: str, formulas: str) -> dict[str, str]:
        keys = fields.texts(names)
        return dict(zip(keys, fields.texts(formulas, len(keys)), strict=True))

    if rows is None:
        raise fields.wrong("kind", "another, since there are no rows")
    is_named = fields.has("observed")
    observe = named("observed", "observe") if is_named else fields.optional("observe", fields.text)
    equations, initial = named("states", "rates"), named("states", "initial")
    return ODE(equations, initial, observe, fields.number("x0")).bind(rows)


MODELS.add("additive", Additive, write_additive, read_additive)
MODELS.add("knotted", Knotted, flexible.write_knots, flexible.read_knots)
MODELS.add("flexible", Flexible, flexible.write_model, flexible.read_model)
