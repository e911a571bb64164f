"""Numbers the groups. A joint fit keeps each row's number as the last column of x."""

from typing import Any
from unicodedata import normalize

import numpy as np

from curvewise.data.frames import is_pandas
from curvewise.data.rows import Rows
from curvewise.data.weighting import argsort, edges_of_ties
from curvewise.errors import InputError, suggest
from curvewise.kernels.arrays import Array

_GAPS = ("na", "n/a", "#n/a", "nan", "null", "-", ".", "?")


def with_codes(rows: Rows) -> Rows:
    assert rows.groups is not None
    x = np.column_stack([rows.x, rows.groups])
    return rows.replace(x=x, columns=rows.columns + 1, is_coded=True)


def without_codes(rows: Rows) -> Rows:
    if not rows.is_coded:
        return rows
    return rows.replace(x=own_x(rows.x), columns=rows.columns - 1, is_coded=False)


def own_x(x: Array) -> Array:
    """x less its column of groups."""
    return x[:, 0].copy() if x.shape[1] == 2 else x[:, :-1].copy()


def members_of(codes: Any) -> dict[int, Any]:
    """The positions of the rows of each group that has any."""
    order = argsort(codes := codes.astype(np.intp))
    firsts = edges_of_ties(codes[order])[:-1]
    return dict(zip(codes[order[firsts]].tolist(), np.split(order, firsts[1:]), strict=False))


def rows_of_group(rows: Rows, group: int) -> Rows:
    """One group's rows, as if no others had been given."""
    own = rows.take(np.flatnonzero(rows.groups == group))
    own = without_codes(own).replace(groups=None, group_names=())
    if rows.given_x is None or rows.kept is None:
        return own
    is_member = rows.given_groups == group
    return own.replace(given_x=rows.given_x[is_member], kept=rows.kept[is_member])


def given_codes(rows: Rows, names: tuple[str, ...]) -> Array:
    """The position among `names` of the group of each row that was given, or NaN."""
    positions = {name: index for index, name in enumerate(names)}
    table = np.array([*(positions.get(name, np.nan) for name in rows.group_names), np.nan])
    codes: Any = rows.groups if rows.given_x is None else rows.given_groups
    return table[np.nan_to_num(codes, nan=-1).astype(int)]


def codes_of(group: Any, names: tuple[str, ...], count: int) -> Array:
    """The group of each of `count` points, from one label for all or one for each."""
    if group is None:
        raise InputError(f"The fit has a curve for each group. Choose one: group={names[0]!r}.")
    numbered, labels = number_groups(np.ravel(group))
    if len(numbered) not in (1, count) or np.isnan(numbered).any():
        raise InputError("group must be one label, or one for each x, and none may be missing.")
    positions = {name: index for index, name in enumerate(names)}
    for label in labels:
        # The number 1 means the label "1.0" or "01" of a file, if only one of them is there.
        equal = [] if label in positions else [n for n in names if _value(n) == _value(label)]
        if len(equal) == 1:
            positions[label] = positions[equal[0]]
        if label not in positions:
            raise InputError(f"There is no group {label!r}. {suggest(label, names)}")
    codes = np.array([positions[label] for label in labels])
    return codes[np.broadcast_to(numbered.astype(int), count)]


def number_groups(groups: Any, argument: str = "groups") -> tuple[Array, Any]:
    """Each row's position among the sorted labels (NaN where it has none), and the labels."""
    if is_pandas(groups) and groups.ndim == 1 and groups.dtype != object:
        own, distinct = groups.factorize(use_na_sentinel=False)
        numbered, names = number_groups(np.asarray(distinct), argument)
        return numbered[own], names
    try:
        labels = np.asarray(groups)
    except ValueError:
        raise InputError(f"{argument} must be one column of labels, but holds lists.") from None
    if labels.dtype.kind == "U" and isinstance(groups, list | tuple):
        labels = np.array(groups, dtype=object)  # A NaN among texts stays missing.
    if labels.ndim != 1:
        raise InputError(f"{argument} must be one column of labels, but has shape {labels.shape}.")
    missing = np.ma.getmaskarray(groups) if np.ma.isMaskedArray(groups) else False
    places: Any = slice(None)
    if (kind := labels.dtype.kind) in "OU":
        places, labels = _distinct_texts((groups if np.any(missing) else labels).tolist())
        missing = np.isin(labels, ["nan", "<NA>", "NaT"]) & (kind == "O")
    elif kind == "S":
        labels = np.strings.decode(labels, errors="replace")
    missing = missing | (labels == "" if labels.dtype.kind == "U" else labels != labels)
    distinct, codes = np.unique(labels[~missing], return_inverse=True)
    if labels.dtype.kind == "U":
        distinct, codes = _in_numeric_order(distinct, codes)
    numbered = np.full(len(labels), np.nan)
    numbered[~missing] = codes
    if labels.dtype.kind == "M":
        distinct = np.datetime_as_string(distinct, "auto")
    suffix = ".0" if labels.dtype.kind == "f" else ""
    if suffix:
        distinct[distinct == 0] = 0  # Not -0, whichever came first.
    # NumPy's own integers are slow to write, but its floats know how many digits they have.
    texts = map(str, distinct.tolist() if labels.dtype.kind in "iuU" else distinct)
    return numbered[places], tuple(text.removesuffix(suffix) for text in texts)


def _distinct_texts(cells: list[Any]) -> tuple[Any, Any]:
    """Where each cell is among the texts that they have. Only those are then worked on."""
    if set(map(type, cells)) != {str}:
        cells = ["" if cell is None else str(cell) for cell in cells]
    positions = {text: index for index, text in enumerate(dict.fromkeys(cells))}
    places = np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells))
    return places, np.array([normalize("NFC", text) for text in positions], dtype=str)


def _in_numeric_order(distinct: Any, codes: Any) -> tuple[Any, Any]:
    """If all labels are numerals, "2" goes before "10", and "NA" marks a missing one."""
    values = np.array([_value(label) for label in distinct.tolist()])
    is_gap = np.isin(np.strings.lower(distinct), _GAPS)
    if is_gap.all() or np.isnan(values[~is_gap]).any():
        return distinct, codes
    order = np.argsort(values, kind="stable")
    return distinct[order[: (~is_gap).sum()]], np.where(is_gap, np.nan, order.argsort())[codes]


def _value(label: str) -> float:
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return np.nan
