"""Long-form data, in which labels tell the curves apart, as a stack padded with NaN."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from curvewise.batches.inputs import Inputs, Members, by_name
from curvewise.data.alignment import check_alignment
from curvewise.data.complex import gather_complex, is_complex
from curvewise.data.frames import select
from curvewise.data.groups import number_groups
from curvewise.data.lookup import gather_from, loaded, match_column, names_in
from curvewise.data.weighting import edges_of_ties, order_by
from curvewise.errors import InputError
from curvewise.probability.arguments import check_cells


def arrange_long(data: Any, by: Any, given: dict[str, Any], origin: Any) -> Inputs:
    """`given` has the arguments of `arrange`, whose columns may be names in `data`."""
    if by is None:
        raise InputError("With data=, name the column that tells the curves apart: by=.")
    data, given = None if data is None else loaded(data), dict(given)
    start, fixed, keys = given.pop("start"), given.pop("fixed"), _label_columns(data, by)
    if data is None:
        check_alignment(x=given["x"], y=given["y"], by=keys)
    gather = partial(gather_from, data, origin=origin, takes_limits=True)
    rows = gather_complex(gather, given, data) if is_complex(given["y"], data) else gather(**given)
    codes, names = zip(*map(number_groups, keys.values()), strict=True)
    total = rows.n if rows.kept is None else len(rows.kept)
    count = total // 2 if rows.is_complex else total
    if any(len(each) != count for each in codes):
        raise InputError(f"by needs one label for each of the {count:,} rows.")
    labelled = np.flatnonzero(~np.isnan(codes).any(axis=0))
    if not len(labelled):
        raise InputError("No row has a label in by. Choose another column.")
    order = labelled[order_by(*(each[labelled].astype(np.intp) for each in codes))]
    firsts = edges_of_ties(np.take(codes, order, 1).T)[:-1]
    members, distinct = np.split(order, firsts[1:]), np.take(codes, order[firsts], 1)
    if rows.is_complex:
        members = [np.r_[each, count + each] for each in members]
    width = max(map(len, members))
    check_cells(len(members), width, "The curves, padded,", "Fit the longest ones apart.")
    index = np.full((len(members), width), total)
    for line, own in zip(index, members, strict=True):
        line[: len(own)] = own

    def padded(values: Any) -> Any:
        if values is None:
            return None
        return np.append(rows.in_input_order(np.broadcast_to(values, rows.n)), np.nan)[index]

    x = np.stack(list(map(padded, rows.x.reshape(rows.n, -1).T)), axis=-1)
    sigma = padded(rows.sigmas) if rows.sigma_per_row else rows.sigma and np.array([[rows.sigma]])
    columns = x, padded(rows.y), sigma, padded(rows.sigma_x), padded(rows.censored)
    start, fixed = (
        by_name(start, "start", index.shape[:1]),
        by_name(fixed, "fixed", index.shape[:1]),
    )
    labels = {
        key: np.array(own, object)[chosen]
        for key, own, chosen in zip(keys, names, distinct.astype(int), strict=True)
    }
    long_form = Members(labels, members, rows.places)
    responses = dict(zip(rows.response_names, rows.response_units, strict=True)) or None
    return Inputs(*columns, start, fixed, rows.labels, rows.origin, responses, long_form)


def _label_columns(data: Any, by: Any) -> dict[str, Any]:
    """By name. Without `data`, a list of texts is the labels themselves."""
    if isinstance(by, Mapping):
        return {str(name): column for name, column in by.items()}
    if data is None and isinstance(by, str):
        raise InputError(f"by={by!r:.60} names a column, so pass the table as data=.")
    if data is None or not (names := names_in(by)):
        return {str(getattr(by, "name", None) or "label"): by}
    from curvewise.data.tables import Table

    if isinstance(data, Table):
        return {data.names[data.index(name)]: data.labels(name) for name in names}
    return dict(select(data, [match_column(data, name, "by") for name in names]))
