"""Writes the Python call that gives a fit."""

import inspect
import math
from textwrap import indent
from typing import Any

import numpy as np

from curvewise.data.outcomes import trials_of
from curvewise.data.source import Source
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.convolved import Convolved
from curvewise.models.formula.function import PythonFunction
from curvewise.models.formula.model import Formula
from curvewise.models.grouped import Grouped
from curvewise.models.mixed import Mixed
from curvewise.models.responses import Responses
from curvewise.objective.problem import Problem
from curvewise.regression.constraints import Constraints

_LONGEST_ARRAY, _LONGEST_LINE, _INDENT = 64, 70, "    "
_NOISES = {"covariance": "cw.Covariance(matrix)"}


def script_of(call: str, rows: Source) -> str:
    """Columns, functions and large arrays are not kept by name, so variables stand for them."""
    lines = ["import curvewise as cw", ""]
    if call.startswith("Average("):
        lines.insert(1, "from curvewise.results.average import Average")
    if not isinstance(rows.n, int):
        lines.append("# For the same weights, add the rows to a Stream with forget= instead.")
    return "\n".join([*lines, f"fit = {call}"])


def average_call(members: list[str], weights: Array) -> str:
    listed = indent(",\n".join(members), _INDENT)
    return _call("Average", [f"[\n{listed},\n]", repr(weights.tolist())])


def fit_call(problem: Problem, is_named: bool = True) -> str:
    """The call of `fit`. Unless the model `is_named`, it and its prior are left to the data."""
    rows = problem.rows
    x, y = rows.labels.x, rows.labels.y
    arguments = [repr(x[0] if len(x) == 1 else list(x)) if x else "x", repr(y) if y else "y"]
    if (names := rows.response_names) and not rows.is_complex:
        arguments[1] = repr(list(names)) if x else "y"
    model = problem.model.model if isinstance(problem.model, Grouped) else problem.model
    if is_named:
        arguments.append(_model(model))
    noise = problem.noise.argument
    is_stated = problem.rows.has_sigma or problem.prior.is_textbook or problem.solver is not None
    is_default = problem.noise.is_chosen or (noise == "normal" and is_stated)
    keywords = {
        "data": "data" if x or y else None,
        **_errors(rows),
        "censored": rows.censored is not None and "censored",
        "rescale": problem.rescale,
        "sigma_x": _sigma_x(rows.sigma_x) if rows.sigma_x is not None else None,
        "groups": "groups" if rows.group_names else None,
        "shared": type(problem.model) is Grouped and list(problem.model.shared),
        "random": isinstance(problem.model, Mixed) and _code(problem.model.arguments[0]),
        "cluster": "cluster" if rows.cluster_names else None,
        "noise": None if is_default else _NOISES.get(str(noise), repr(noise)),
        "prior": is_named
        and problem.prior.given
        and (problem.prior.code or _code(problem.prior.given)),
        **{name: _code(given) for name, given in _requested(problem).items() if given},
        "shape": problem.shape and _code(problem.shape if problem.shape[1:] else problem.shape[0]),
        "solver": problem.solver and _code(problem.solver),
        "seed": problem.seed,
    }
    arguments += [f"{name}={value}" for name, value in keywords.items() if value]
    return _call("cw.fit", arguments)


def _requested(problem: Problem) -> dict[str, Any]:
    limits, rows = problem.constraints or Constraints(), problem.rows
    given = {
        "start": limits.start,
        "bounds": limits.beyond(problem.model.domain),
        "fixed": limits.fixed | limits.ties,
    }
    for name, stretches in rows.window._asdict().items() if rows.window else ():
        given[name] = [[_position(end, rows) for end in ends] for ends in stretches.tolist()]
    return given


def _position(x: float, rows: Source) -> Any:
    if math.isinf(x):
        return None
    return x if rows.origin is None else str(rows.origin + np.timedelta64(round(x * 864e8), "us"))


def _call(name: str, arguments: list[str]) -> str:
    line = f"{name}({', '.join(arguments)})"
    if len(line) <= _LONGEST_LINE:
        return line
    return "{}(\n{})".format(name, "".join(f"{indent(each, _INDENT)},\n" for each in arguments))


def _errors(rows: Source) -> dict[str, Any]:
    if rows.labels.per_trial:
        return {"trials": "trials" if rows.sigma_per_row else f"{trials_of(rows.sigma):.0f}"}
    return {"sigma": "sigma" if rows.sigma_per_row else rows.has_sigma and repr(rows.sigma)}


def _sigma_x(errors: Array | None) -> str:
    return "sigma_x" if errors is None or np.ptp(errors) else _code(errors[0])


def _model(model: Model) -> str:
    if len(terms := (model := model.untied.written).summands) > 1:
        first, *others = map(_model, terms)
        return " + ".join([f"cw.Formula({first})" if first[0] in "'\"" else first, *others])
    model = terms[0]
    if isinstance(model, Responses):
        return "{" + ", ".join(f"{n!r}: {_model(m)}" for n, m in model.models.items()) + "}"
    if isinstance(model, Convolved):
        return f"cw.Convolved({_model(model.model)}, response)"
    if isinstance(model, Formula):
        return _code(model.text)
    return _code(model.function if isinstance(model, PythonFunction) else model)


def _code(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return "array" if value.size > _LONGEST_ARRAY else _code(value.tolist())
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_code(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_code, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if callable(value):
        name = getattr(value, "__name__", "")
        return name if name.isidentifier() else "function"
    return _constructor(value) if type(value).__module__.startswith("curvewise.") else repr(value)


def _constructor(value: Any) -> str:
    """Each of the library's objects keeps the arguments that made it, under their own names."""
    arguments: list[str] = []
    for name, parameter in inspect.signature(type(value)).parameters.items():
        setting = getattr(value, name)
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments += map(_code, setting)
        elif parameter.default is parameter.empty:
            arguments.append(_code(setting))
        elif _code(setting) != _code(parameter.default):
            arguments.append(f"{name}={_code(setting)}")
    return f"cw.{type(value).__name__}({', '.join(arguments)})"
