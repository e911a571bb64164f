"""Puts an average of fits into words."""

from collections.abc import Sequence

from curvewise.display.summary import (
    describe_model,
    facts_of_curve,
    facts_of_noise,
    facts_of_rows,
    facts_of_shape,
    notes_on_checks,
    shown_parameters,
    title_of,
)
from curvewise.inference.fitted import FittedCurve, FittedModel
from curvewise.kernels.arrays import Array
from curvewise.models.flexible import Flexible
from curvewise.models.knotted import Knotted
from curvewise.models.polynomial import Polynomial
from curvewise.present.listing import Listing, Rounded
from curvewise.present.synopsis import Synopsis
from curvewise.present.wording import counted

_POLYNOMIALS = ("a constant", "a straight line", "a parabola", "a cubic", "a quartic")
# A simple model is named as the choice if it is the heaviest, and either has this share of the
# weight or is about as simple as the average.
_CLEAR = 0.25


def summarise_average(
    fit: FittedCurve, members: Sequence[FittedCurve], weights: Array, level: float
) -> Synopsis:
    best, weight, count = fit.weighted_models()[0][1], weights[0], len(members)
    tables, facts = [], []
    is_simple = best is members[0] and not isinstance(best.model, Flexible | Knotted)
    if is_simple and (weight > _CLEAR or abs(fit.dof - best.dof) < 2):
        facts.append(("model", f"{_simple_in_words(best)} ({weight:.0%} of the weight)"))
        facts += facts_of_curve(best)
        tables.append(shown_parameters(best, level))
    else:
        facts.append(("model", describe_average(fit, members, weights)))
    if all(member.problem.shape == fit.problem.shape for member in members):
        facts += facts_of_shape(fit)
    notes = notes_on_checks(fit)
    if count > 1:
        whose = "The parameters are those of fit.best alone. " * len(tables)
        listing = "which fit.table() lists"
        notes.insert(0, f"{whose}The curve and its band average {count} models, {listing}.")
    facts += [*facts_of_rows(fit.rows), *facts_of_noise(fit)]
    return Synopsis(title_of(fit.rows), facts, tables, fit.findings, notes)


def member_table(names: list[str], members: Sequence[FittedCurve], weights: Array) -> Listing:
    effective = [member.solution.effective for member in members]
    rows = (
        [name, Rounded(weight, f"{weight:.3f}"), Rounded(count, f"{count:.1f}")]
        for name, weight, count in zip(names, weights.tolist(), effective, strict=True)
    )
    return Listing(("model", "weight", "effective parameters"), rows)


def _simple_in_words(fit: FittedModel) -> str:
    model = fit.model
    if isinstance(model, Polynomial) and model.degree < len(_POLYNOMIALS):
        return f"{_POLYNOMIALS[model.degree]}: {describe_model(fit).partition(': ')[2]}"
    return describe_model(fit)


def describe_average(fit: FittedCurve, members: Sequence[FittedCurve], weights: Array) -> str:
    parameters = f"about {counted(round(fit.solution.effective), 'effective parameter')}"
    if not any(isinstance(member.model, Flexible | Knotted) for member in members):
        return f"an average of {len(members)} models, with {parameters}"
    steps = [isinstance(m.model, Flexible) and m.model.form.is_sharp for m in members]
    if weights[steps].sum() > 0.5:
        return f"a curve with sharp changes and {parameters}"
    return f"a smooth curve with {parameters}"
