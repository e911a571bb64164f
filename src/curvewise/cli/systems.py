"""Several responses, or differential equations, typed as statements with semicolons between.

A = a0*exp(-k*x); B = a0*(1 - exp(-k*x))
A' = -k1*A; B' = k1*A - k2*B; A(0) = A0; B(0) = 0; y = A + B
"""

import os
import re
from typing import Any

import curvewise as cw
from curvewise.cli.columns import column_arguments, open_table, position_of
from curvewise.cli.options import Options
from curvewise.cli.parsing import by_name, position
from curvewise.errors import InputError
from curvewise.present.wording import listed

_STATEMENT = re.compile(r"\s*([^=]*?)\s*(?:(['′’])|\(([^()=]*)\))?\s*=(?!=)(.*)", re.DOTALL)


def model_of(text: str) -> Any:
    """An `ODE`, a dict of models, or else the text itself."""
    if ";" not in text and not re.match(r"\s*\w+\s*['′’]\s*=", text):
        return text
    kinds: list[dict[str, str]] = [{}, {}, {}]
    (rates, initial, observed), starts = kinds, set()
    for statement in filter(str.strip, text.split(";")):
        if not (match := _STATEMENT.fullmatch(statement)):
            raise InputError(
                f"Cannot read {statement.strip()!r:.60} in --model. Write a rate as A' = -k*A, an "
                "initial value as A(0) = 1, and a response as B = a*x."
            )
        name, prime, start, formula = match.groups()
        kind = rates if prime else observed if start is None else initial
        if name in kind:
            raise InputError(f"--model defines {name} twice. Remove one.")
        kind[name] = formula.strip()
        starts |= set() if start is None else {position(start, "An initial value's x")}
    if len(starts) > 1:
        raise InputError("The initial values in --model must all be at one x.")
    if not (rates or initial):
        return observed
    observe = observed["y"] if list(observed) == ["y"] else observed or None
    return cw.ODE(rates, initial, observe, starts.pop() if starts else None)


def columns_for(model: Any, table: Any, options: Options) -> list[dict[str, Any]]:
    """`column_arguments`, as one set if the model has responses."""
    names = list(model if isinstance(model, dict) else getattr(model, "outputs", ()))
    if isinstance(model, str) and _is_complex(model, table.names):
        return [_as_complex(table, options)]
    typed, chosen = options["y"], {}
    if names and any("=" in text and text not in table for text in typed):
        chosen = by_name(typed, "-y", "A=first,B=second", lambda column, _: column) or {}
    elif len(names) < 2 and not isinstance(model, dict):
        return column_arguments(table, options)
    found = _named_after(names, table)
    if not (found or typed):
        raise InputError(
            f"No column is called {' or '.join(names)}. Say which column holds each, as in "
            f"-y {names[0]}=2; or for differential equations add what -y measures, as in y = B."
        )
    each = column_arguments(table, options | {"y": tuple(chosen.values() or typed or found)})
    columns = [columns["y"] for columns in each]
    responses = list(chosen) or _responses_of(columns, names, found, typed != ("all",))
    if len(responses) != len(each):
        raise InputError("-y needs one column for each name, as in A=first,B=second.")
    own = [argument for argument in ("y", "sigma") if each[0][argument] is not None]
    parts = dict(zip(responses, each, strict=True))
    return [each[0] | {a: {name: part[a] for name, part in parts.items()} for a in own}]


def _named_after(names: list[str], table: Any) -> dict[str, str]:
    """The response that each column is named after. The state T is not the first column, t."""
    found = {table.column(name): name for name in names if name in table}
    first = [table.names[i] for i in table.data_columns[:1]]
    return {column: name for column, name in found.items() if column == name or column not in first}


def _responses_of(
    columns: list[str], names: list[str], found: dict[str, str], in_order: bool
) -> list[str]:
    """Columns go by their names, or else, if there is one for each response, by their order."""
    if all(column in found for column in columns):
        return [found[column] for column in columns]
    in_order &= len(columns) == len(names)
    if in_order and all(found.get(c, name) == name for c, name in zip(columns, names, strict=True)):
        return names
    raise InputError(
        f"It is unclear which of {listed(names)} the columns of -y hold. Say so, as in "
        f"-y {names[0]}={columns[0]}."
    )


def convolved(model: Any, table: Any, options: Options) -> Any:
    """The model with what --convolve asks for, if anything."""
    if (typed := options["convolve"]) is None:
        return model
    if typed not in table and os.path.exists(typed):
        table = open_table(typed, options)
        column = table.data_columns[-1]
    else:
        column = position_of(table, typed)
    return cw.Convolved(model, table.read().numbers(column)) + cw.Polynomial(0)


def _is_complex(text: str, columns: Any) -> bool:
    if not re.search(r"[0-9.][jJ]\b", text):
        return False
    from curvewise.models.formula.graph import column
    from curvewise.models.formula.parsing import parse

    return parse(text, dict.fromkeys(columns, column(0)), keeps_complex=True).root.is_complex


def _as_complex(table: Any, options: Options) -> dict[str, Any]:
    """Two columns as the real and imaginary parts of one y; by default the two after x."""
    each = column_arguments(table, {**options, "y": options["y"] or ("all",)})
    if len(each) < 2 or (options["y"] and each[2:]):
        raise InputError("The model is complex, so -y needs two columns: real,imaginary.")
    real, imag, *_ = each
    sigma = None if real["sigma"] is None else {"real": real["sigma"], "imag": imag["sigma"]}
    return real | {"y": [real["y"], imag["y"]], "sigma": sigma}
