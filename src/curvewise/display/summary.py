"""Puts a fit into words and tables."""

import math
from collections.abc import Iterable

import numpy as np

from curvewise.data.source import Source
from curvewise.inference.estimates import Estimate
from curvewise.inference.fitted import FittedCurve, FittedModel
from curvewise.inference.peaks import FittedPeaks
from curvewise.inference.prediction import x_names
from curvewise.inference.terms import FittedTerm, terms_of
from curvewise.models.polynomial import Polynomial
from curvewise.present.listing import MOST_ROWS, Listing, Rounded, rounded, shown_rows
from curvewise.present.numbers import plain_number
from curvewise.present.synopsis import Synopsis
from curvewise.present.wording import counted, listed, percent
from curvewise.priors.short_names import as_prior

Fact = tuple[str, str]
TablesAndNotes = tuple[list[Listing], list[str]]

_LONGEST_POLYNOMIAL = 6
NOT_CHECKED = (
    "The rows are not held, so the residuals were not checked for a missing term, outliers, "
    "correlation or uneven noise. The errors assume that there is none."
)
NO_NEIGHBOURS = "With several columns of x, the residuals were not checked for correlation."


def summarise(fit: FittedModel, level: float) -> Synopsis:
    facts = [("model", describe_model(fit)), *facts_of_curve(fit)]
    facts += facts_of_rows(fit.rows) + facts_of_noise(fit)
    if fit.prior is not None and not fit.model.random:
        facts.append(("prior", describe_prior(fit)))
    facts += facts_of_shape(fit) + facts_of_constraints(fit)
    if fit.model.random:
        facts += _facts_of_correlations(fit)
        tables, own = _mixed_tables(fit, level)
    elif terms := terms_of(fit):
        tables, own = _term_tables(fit, terms, level)
    else:
        tables, own = _parameter_tables(fit, level)
    return Synopsis(title_of(fit.rows), facts, tables, fit.findings, own + notes_on_checks(fit))


def _parameter_tables(fit: FittedModel, level: float) -> TablesAndNotes:
    tables = [shown_parameters(fit, level)]
    is_abridged = len(tables[0].rows) < len(fit.names)
    if any(len(places) for _, places in fit.model.peaks):
        peaks = FittedPeaks(fit.intervals).table()
        tables = [peaks, *tables] if tables[0].rows else [peaks]
    return tables, [f"fit.table().to_text() lists all {len(fit.names):,}."] * is_abridged


def _term_tables(fit: FittedModel, terms: dict[str, FittedTerm], level: float) -> TablesAndNotes:
    """Each term's share, and the slopes and levels. The coefficients of bends mean little."""
    lines, names, notes = [], [fit.names[0]], list[str]()
    for name, term in terms.items():
        share = Rounded(term.share, f"{term.share:.1%}")
        lines.append([name, term.form, share, Rounded(term.effective, f"{term.effective:.1f}")])
        if term.form in ("straight", "factor"):
            names += term.effect.names[: term.effect.plain]
        if term.form == "factor":
            notes.insert(0, f"The levels of {name} are compared with {term.effect.levels[0]}.")
    shares = Listing(("term", "form", "share", "effective parameters"), lines)
    return [shares, _named_table(fit, names, "parameter", level)], notes


def _mixed_tables(fit: FittedModel, level: float) -> TablesAndNotes:
    """The population's values and the spreads about them. The groups' own would bury those."""
    count = len(fit.names) - len(fit.model.random) * len(fit.model.groups)
    population = _named_table(fit, fit.names[:count], "population", level)
    note = f"The table of parameters also has each group's own, such as {fit.names[count]}."
    spreads = estimate_table(fit.spreads(level).values(), "sd between groups", level)
    return [population, spreads], [note]


def _facts_of_correlations(fit: FittedModel) -> list[Fact]:
    names, corr = fit.model.random, fit.prior.corr
    pairs = np.argwhere(np.triu(corr, 1))
    words = [f"{names[i]} with {names[j]} {corr[i, j]:z.2f}" for i, j in pairs]
    return [("correlated", listed(words, 6))] if words else []


def _named_table(fit: FittedModel, names: Iterable[str], heading: str, level: float) -> Listing:
    return estimate_table((fit.estimate(name, level) for name in names), heading, level)


def parameter_table(fit: FittedModel, level: float) -> Listing:
    columns = zip(fit.params, fit.stderr, fit.interval(level), strict=True)
    estimates = (Estimate(name, *row, level) for name, row in zip(fit.names, columns, strict=True))
    return estimate_table(estimates, "parameter", level)


def shown_parameters(fit: FittedModel, level: float = 0.95) -> Listing:
    """A long table has shared parameters first, and only the ends of the rest.

    Each peak's own are left to the table of peaks, but for the form of its line.
    """
    model, names = fit.model, fit.names
    first = set(model.common_names)
    tabled = {names[j] for _, places in model.peaks for j in places[:, :3].flat} - first
    rest = [name for name in names if name not in tabled]
    leading = [name for name in rest if name in first] if len(rest) > MOST_ROWS else []
    rest = [name for name in rest if name not in leading] if leading else rest
    shown = [*leading, *(rest[index] for index in shown_rows(len(rest)))]
    table = _named_table(fit, shown, "parameter", level)
    return Listing(table.header, table.rows, len(leading) + len(rest))


def estimate_table(estimates: Iterable[Estimate], heading: str, level: float = 0.95) -> Listing:
    return Listing(
        (heading, "value", "stderr", f"lower {percent(level)}", f"upper {percent(level)}"),
        ([each.name, *rounded(each.value, each.stderr, *each.interval)] for each in estimates),
    )


def x_labels(rows: Source) -> list[str]:
    """The name of each column of x, with its unit."""
    return list(map(_with_unit, x_names(rows), rows.labels.x_units or [""] * rows.own_columns))


def y_label(rows: Source, response: int | None = None) -> str:
    name, unit = rows.labels.y or "y", rows.labels.y_unit
    if rows.is_complex:
        return _with_unit(name if response is None else f"{('Re', 'Im')[response]} {name}", unit)
    if rows.response_names:
        labels = list(map(_with_unit, rows.response_names, rows.response_units))
        return listed(labels, 6) if response is None else labels[response]
    return _with_unit(name, unit) + " / trials" * rows.labels.per_trial


def title_of(rows: Source) -> str:
    return f"{y_label(rows)} against {listed(x_labels(rows), 6)}"


def facts_of_curve(fit: FittedModel) -> list[Fact]:
    """A short polynomial written out, with enough digits to reproduce the curve."""
    if not isinstance(fit.model, Polynomial) or fit.model.degree > _LONGEST_POLYNOMIAL:
        return []
    rows, (x,) = fit.rows, x_names(fit.rows)
    x = "days" if rows.origin is not None else x if x.isidentifier() else "x"
    with np.errstate(all="ignore"):
        largest = np.polyval(np.abs(fit.params[::-1]), np.abs(rows.x_range).max())
        # Rounding should move the curve by far less than its error, if that is known.
        allowed = np.min([fit.noise_sd / math.sqrt(rows.n or 1), np.ptp(rows.y_range)]) / 100
        digits = int(np.clip(np.nan_to_num(np.log10(largest / allowed), nan=0) + 2, 6, 15))
    powers = ["", f"*{x}", *(f"*{x}^{power}" for power in range(2, len(fit.params)))]
    terms = (f"{value:z.{digits}g}{powers[j]}" for j, value in enumerate(fit.params))
    return [("curve", " + ".join(terms).replace("+ -", "- "))]


def facts_of_rows(rows: Source) -> list[Fact]:
    count = f"{rows.n:,}" if isinstance(rows.n, int) else f"{rows.n:,.1f} after forgetting"
    count += " real and imaginary parts" * rows.is_complex
    if groups := rows.group_names:
        count += f" in {counted(len(groups), 'group')}"
    if clusters := rows.cluster_names:
        count += f" in {counted(len(clusters), 'cluster')}, which the errors allow for"
    if rows.excluded:
        count += f", and {rows.excluded:,} left out by within or exclude"
    if missing := rows.dropped - rows.excluded:
        count += f", and {missing:,} dropped for a missing value"
    if rows.skipped:
        count += f"; {counted(rows.skipped, 'line')} skipped as comment or footer"
    facts = [("rows", count)]
    if rows.origin is not None:
        since = np.datetime_as_string(rows.origin, unit="auto").replace("T", " ")
        facts.append(("dates", f"counted in days since {since}"))
    return facts


def facts_of_noise(fit: FittedCurve) -> list[Fact]:
    rows, noise = fit.rows, fit.solution.noise
    freedom = f"{round(fit.dof, 1):,.12g} degree{'s' * (fit.dof != 1)} of freedom"
    residual_sum = f"{plain_number(fit.rss)} on {freedom}"
    chosen = "; chosen by the data" * fit.problem.noise.is_chosen
    if not noise.is_least_squares:
        return [("noise", f"{noise}{chosen}"), ("rss", residual_sum)]
    if not math.isfinite(fit.solution.scale):
        return [("noise", "unknown: no degree of freedom is left to estimate it")]
    if not rows.has_sigma:
        size = f"{plain_number(fit.noise_sd, 4)} {rows.labels.y_unit}".strip()
        return [
            ("noise", "constant; " * bool(chosen) + f"standard deviation {size}, estimated"),
            ("rss", residual_sum + _r2(fit)),
        ]
    given = "sigma of each row" if rows.sigma_per_row else f"sigma {rows.sigma:g}"
    use = f"rescaled by {fit.solution.scale:.4g}" if fit.problem.rescale else "as given"
    return [("noise", f"{given}, {use}"), ("chi-square", residual_sum)]


def _r2(fit: FittedCurve) -> str:
    """With three digits of what is left unexplained, unless it would cost a pass over a file."""
    rows = fit.rows
    if not (rows.in_memory or "totals" in vars(rows)) or not rows.totals.squares_about_mean:
        return ""
    places = 2 - math.floor(math.log10(np.clip(1 - fit.r_squared, 1e-7, 0.1)))
    return f"; R² = {fit.r_squared:z.{places}f}"


def facts_of_shape(fit: FittedCurve) -> list[Fact]:
    return [("shape", " and ".join(fit.problem.shape))] if fit.problem.shape else []


def facts_of_constraints(fit: FittedModel) -> list[Fact]:
    if (constraints := fit.problem.constraints) is None:
        return []
    bounds = [
        f"{name} from {plain_number(low)} to {plain_number(high)}"
        for name, (low, high) in constraints.beyond(fit.model.domain).items()
    ]
    ties = [f"{name} = {formula}" for name, formula in constraints.ties.items()]
    given = [("bounds", bounds), ("fixed", list(constraints.fixed)), ("tied", ties)]
    return [(label, listed(each)) for label, each in given if each]


def notes_on_checks(fit: FittedCurve) -> list[str]:
    if not fit.residuals_checked:
        return [NOT_CHECKED]
    has_no_neighbours = fit.rows.own_columns > 1 and not fit.rows.labels.shape
    return [NO_NEIGHBOURS] * (has_no_neighbours and fit.solution.noise.is_independent)


def describe_model(fit: FittedCurve) -> str:
    model = fit.model
    if not isinstance(model, Polynomial):
        return str(model)
    terms = ["c0", "c1*x", *(f"c{power}*x^{power}" for power in range(2, model.degree + 1))]
    shown = terms[: model.size] if model.size < 7 else [*terms[:3], "...", terms[-1]]
    return f"{model!r}: {' + '.join(shown)}"


def describe_prior(fit: FittedModel) -> str:
    words = as_prior(fit.prior).describe()
    if rule := fit.problem.prior.rule:
        words += f", chosen by {rule}"
    return f"{words}; {fit.solution.effective:.1f} effective parameters of {len(fit.names)}"


def _with_unit(name: str, unit: str) -> str:
    """Columns that differ only in their units have these in their names already."""
    return name if not unit or name.endswith((f"({unit})", f"[{unit}]")) else f"{name} ({unit})"
