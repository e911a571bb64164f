"""The candidates of `compare` when it is given none: the laws that suit the data.

A law is passed over if it is undefined at some x, or cannot turn as often as the automatic curve
does. It is dropped if its fit is degenerate, since it is then a simpler law under another name.
"""

import math
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import sample_in_order
from curvewise.errors import FitError, InputError
from curvewise.fitting import fit_rows, pose
from curvewise.models.formula.laws import LAWS, WAVY, Law
from curvewise.optimise.multistart.search import SAMPLES, multistart
from curvewise.regression.constraints import box_of

AUTOMATIC = "auto"
# The automatic curve can mimic any law, so it must lead by this log evidence to beat one.
CLOSE = 3.0
# So many of the best laws are searched for in full. The others start where one run ended.
_SEARCHED = 2


def suitable_laws(rows: Rows, seed: int) -> dict[str, Any]:
    """The entries of `compare`, by name. The last is the automatic curve."""
    if rows.columns > 1 or rows.is_complex or rows.group_names or rows.cluster_names:
        raise InputError(
            "Laws are found for one real y against one x, without groups or clusters. "
            "Give a list of models, or one curve at a time."
        )
    # The screening is by least squares, whatever the noise.
    sample = sample_in_order(rows, SAMPLES[0])
    sample = sample.replace(labels=sample.labels._replace(per_trial=False))
    turns = _turns(sample)
    tried = {
        name: _tried(name, sample, seed) for name, law in LAWS.items() if _suits(law, rows, turns)
    }
    fits = {name: fit for name, fit in tried.items() if fit is not None}
    leaders = sorted(fits, key=lambda name: -fits[name].log_evidence)[:_SEARCHED]
    entries: dict[str, Any] = {"constant": "c"}
    for name, fit in fits.items():
        entries[name] = {"model": name, "bounds": _bounds(LAWS[name])}
        if name not in leaders and not fit.model.is_linear:
            entries[name]["start"] = dict(zip(fit.model.names, fit.params, strict=True))
    return entries | {AUTOMATIC: AUTOMATIC}


def _turns(rows: Rows) -> float | None:
    """How often the automatic curve turns by well more than the noise; None if it sees little."""
    try:
        curve = fit_rows(rows, AUTOMATIC)
    except (FitError, InputError):
        return None
    heights = curve.curve_at(np.sort(rows.x))
    noise = float(np.std(rows.y - curve.curve_at(rows.x)))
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
    """The law's fit from one run of the search, or None if that fails or is degenerate."""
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
        fit = fit_rows(rows, name, start=start, bounds=bounds)
    except (FitError, InputError):
        return None
    return None if is_degenerate(fit) else fit


def is_degenerate(fit: Any) -> bool:
    """Whether a parameter of a law's fit is undetermined, or has gone to zero."""
    is_on_bound = any(finding.code == "at_bound" for finding in fit.solution.findings)
    return is_on_bound or not np.isfinite(fit.stderr).all()
