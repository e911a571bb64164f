"""The candidates of `compare` when it is given none: the laws that suit the data.

A law is passed over if it is undefined at some x, or cannot turn as often as the automatic curve
does. It is dropped if its fit is degenerate, since it is then a simpler law under another name, or
if it lacks the `shape` that was asked for.
"""

import math
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import sample_in_order
from curvewise.errors import FitError, InputError
from curvewise.fitting import fit_rows, plain_noise, pose
from curvewise.models.formula.laws import LAWS, WAVY, Law
from curvewise.optimise.multistart.search import SAMPLES, multistart
from curvewise.optimise.shapes import SHAPES, as_shape
from curvewise.regression.constraints import box_of
from curvewise.results.curve import Curve
from curvewise.selection.candidates import Candidate, Reductions, as_candidates

AUTOMATIC = "auto"
# The automatic curve can mimic any law, so it must lead by this log evidence to beat one.
CLOSE = 3.0
# So many of the best laws are searched for in full. The others start where one run ended.
_SEARCHED = 2


def suitable_laws(
    rows: Rows, options: dict[str, Any]
) -> tuple[list[Candidate], dict[str, Curve | FitError]]:
    """The candidates, of which the last is the automatic curve; and its outcome, by its name."""
    if rows.columns > 1 or rows.is_complex or rows.group_names or rows.cluster_names:
        raise InputError(
            "Laws are found for one real y against one x, without groups or clusters. "
            "Give a list of models, or one curve at a time."
        )
    (automatic,) = as_candidates([AUTOMATIC], options)
    curve = Reductions(rows, [automatic]).fit(automatic.under(plain_noise(rows)))
    # The screening is by least squares, whatever the noise.
    sample = sample_in_order(rows, SAMPLES[0])
    sample = sample.replace(labels=sample.labels._replace(per_trial=False))
    turns = None if isinstance(curve, FitError) else _turns(curve, sample)
    suitable = (name for name, law in LAWS.items() if _suits(law, rows, turns))
    tried = ((name, _tried(name, sample, options["seed"])) for name in suitable)
    fits = {name: fit for name, fit in tried if fit and not objection_to(fit, options.get("shape"))}
    leaders = sorted(fits, key=lambda name: -fits[name].log_evidence)[:_SEARCHED]
    entries: dict[str, Any] = {"constant": "c"}
    for name, fit in fits.items():
        entries[name] = {"model": name, "bounds": _bounds(LAWS[name])}
        if name not in leaders and not fit.model.is_linear:
            entries[name]["start"] = dict(zip(fit.model.names, fit.params, strict=True))
    return [*as_candidates(entries, options | {"shape": None}), automatic], {AUTOMATIC: curve}


def _turns(curve: Curve, rows: Rows) -> float | None:
    """How often the automatic curve turns by well more than the noise; None if it sees little."""
    heights = curve.curve_at(rows.x)
    noise = float(np.std(rows.y - heights))
    if np.std(heights) < 2 * noise:
        return None
    least = max(5 * noise, 0.1 * np.ptp(heights))
    low = high = heights[0]
    direction = legs = 0
    for height in heights.tolist():
        low, high = min(low, height), max(high, height)
        if direction <= 0 and height > low + least:
            direction, legs, high = 1, legs + 1, height
        elif direction >= 0 and height < high - least:
            direction, legs, low = -1, legs + 1, height
    return max(legs - 1, 0)


def _suits(law: Law, rows: Rows, turns: float | None) -> bool:
    lowest = rows.x_range[0]
    if not {"any": True, "x >= 0": lowest >= 0, "x > 0": lowest > 0, "plane": False}[law.domain]:
        return False
    # Half a turn of a wave resembles any smooth rise, and says nothing.
    return turns is None or (turns <= law.turns and (turns > 0 or law.turns != WAVY))


def _bounds(law: Law) -> dict[str, Any] | None:
    return dict.fromkeys(law.positive.split(), (0, None)) or None


def _tried(name: str, rows: Rows, seed: int) -> Any:
    """The law's fit from one run of the search, or None if that fails."""
    bounds = _bounds(LAWS[name])
    try:
        problem = pose(rows, name, bounds=bounds)
        model, start = problem.model, None
        if rows.n < model.size + 2:
            return None
        if not model.is_linear:
            box = box_of(problem.constraints, model.names)
            best = multistart(model, rows, box, seed, hasty=True).distinct[0]
            if best.objective == math.inf:
                return None
            start = dict(zip(model.names, best.point, strict=True))
        return fit_rows(rows, name, start=start, bounds=bounds)
    except (FitError, InputError):
        return None


def objection_to(fit: Any, shape: Any) -> FitError | None:
    """Why a law's fit is dropped: a parameter is undetermined or zero, or its shape is wrong."""
    is_on_bound = any(finding.code == "at_bound" for finding in fit.solution.findings)
    if is_on_bound or not np.isfinite(fit.stderr).all():
        return FitError("It is degenerate.")
    low, high = fit.rows.x_range
    for name in () if shape is None else as_shape(shape):
        (order, sign), curve = SHAPES[name], fit.curve_at(np.linspace(low, high, 513))
        if (sign * np.diff(curve, order)).min() < -1e-12 * np.abs(curve).max():
            return FitError(f"It is not {name}.")
    return None
