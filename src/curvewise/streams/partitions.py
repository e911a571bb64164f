"""The rows of Dask frames and arrays, reduced where each partition lies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np

from curvewise.data.alignment import Axis, require_aligned, row_axes
from curvewise.data.columns import as_errors, read_column
from curvewise.data.frames import column_keys, column_names, is_pandas, is_xarray
from curvewise.data.lookup import match_column, names_in
from curvewise.data.source import Labels, Part
from curvewise.data.units import DAYS, split_unit
from curvewise.errors import InputError
from curvewise.streams.blocks import Block, BlockSource
from curvewise.streams.cluster import fold_tasks


class DaskSource(BlockSource):
    """`columns` holds a Dask collection or an array for each argument of `gather`.

    With a `frame`, it may hold the names of that frame's columns instead.
    """

    def __init__(self, frame: Any, columns: dict[str, Any], constants: dict[str, Any]) -> None:
        picks = {} if frame is None else _picks(frame, columns)
        columns = columns | {argument: frame[pick] for argument, pick in picks.items()}
        _check_alignment(columns)
        # A Dask array's `name` is that of its task.
        x_names, y_names = (
            column_names(each) if hasattr(each, "index") or is_xarray(each) else ()
            for each in (columns["x"], columns["y"])
        )
        columns, constants, units = _without_units(columns, constants)
        x = columns["x"]
        self._dated = any(dtype.kind == "M" for dtype in _dtypes(x))
        x_units = (units["x"],) * (x.shape[1] if x.ndim == 2 else 1) if units["x"] else ()
        self._labels = Labels(x_names, "".join(y_names), x_units, units["y"])
        if len(picks) == len(columns):  # Keep the columns of a partition on one worker.
            needed = [*picks["x"], *(pick for argument, pick in picks.items() if argument != "x")]
            self._parts = [[part] for part in frame[list(dict.fromkeys(needed))].to_delayed()]
            self._block = partial(_picked_block, picks, constants)
        else:
            self._parts = list(map(list, zip(*_partitions(columns), strict=True)))
            self._block = partial(_block, list(columns), constants)

    def fold_blocks(
        self, work: Callable[[Block], Part], merge: Callable[[Part, Part], Part]
    ) -> Part:
        task = dask.delayed(partial(_work_on, work, self._block))
        return fold_tasks([task(index, *parts) for index, parts in enumerate(self._parts)], merge)

    def likely_origin(self) -> np.datetime64 | None:
        if not self._dated:
            return None
        first = dask.delayed(_work_on)(Block.earliest, self._block, 0, *self._parts[0]).compute()
        return np.datetime64(0, "us") if first is None else first

    def labelled(self, labels: Labels) -> Labels:
        """The units taken off the collections, or else those that blocks of durations found."""
        own = self._labels
        return Labels(own.x, own.y, own.x_units or labels.x_units, own.y_unit or labels.y_unit)


def _picks(frame: Any, columns: dict[str, Any]) -> dict[str, Any]:
    """What to index the frame with, for each argument that names columns."""
    picks: dict[str, Any] = {}
    for argument, value in columns.items():
        if names := [match_column(frame, name, argument) for name in names_in(value)]:
            picks[argument] = names if argument == "x" else names[0]
    return picks


def _dtypes(column: Any) -> Any:
    return [column.dtype] if column_keys(column) is None else column.dtypes


def _check_alignment(columns: dict[str, Any]) -> None:
    """Compare the labels that are in memory. Dask's own are compared in each partition."""
    axes = [pair for each in columns.items() for pair in row_axes(*each)]
    require_aligned(axes)
    for argument, column in columns.items() if axes else ():
        if hasattr(type(column), "divisions"):
            require_aligned([*axes, (argument, Axis(column.index.compute()))], strict=False)


def _without_units(
    columns: dict[str, Any], constants: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], dict[str, str]]:
    """Bare columns and constants, with errors in the units of x and y; and those units."""
    columns, constants, units = dict(columns), dict(constants), {}
    for argument, errors in (("x", "sigma_x"), ("y", "sigma")):
        values, unit = _bare(columns[argument], argument)
        columns[argument], units[argument] = values, unit.text if unit else ""
        is_time = all(dtype.kind in "mM" for dtype in _dtypes(values))
        target = DAYS if is_time else units[argument]
        if errors in constants:
            constants[errors] = as_errors(constants[errors], errors, target)
        elif errors in columns:
            values, unit = _bare(columns[errors], errors)
            columns[errors] = unit.to(target, values, errors, True) if unit else values
    return columns, constants, units


def _bare(values: Any, argument: str) -> tuple[Any, Any]:
    bare, unit = split_unit(values)
    if dask.is_dask_collection(bare):
        return bare, unit
    column = read_column(values, argument)
    if column.sigma is not None:
        raise InputError(f"Beside Dask columns, pass the values and errors of {argument} apart.")
    return column.values, column.unit


def _partitions(columns: dict[str, Any]) -> list[list[Any]]:
    """For each column, its delayed partitions, all cut at the same rows."""
    values = list(columns.values())
    if all(hasattr(value, "divisions") for value in values):
        if len({value.divisions for value in values}) > 1:
            raise InputError(
                "The Dask columns are partitioned differently, so it is unclear which values "
                "belong together. Put them in one frame, and pass it as data=."
            )
        return list(map(_as_cut, values))
    arrays = {argument: _as_dask_array(value, argument) for argument, value in columns.items()}
    chunks = next(
        a.chunks[0] for name, a in arrays.items() if dask.is_dask_collection(columns[name])
    )
    for argument, array in arrays.items():
        if len(array) != sum(chunks):
            raise InputError(
                f"{argument} has {len(array)} rows, but other columns have {sum(chunks)}. "
                "Give each row one value of each."
            )
    return [list(a.rechunk((chunks, -1)[: a.ndim]).to_delayed().ravel()) for a in arrays.values()]


def _as_cut(frame: Any) -> list[Any]:
    """The delayed partitions of a frame or series, cut as its `divisions` say.

    Dask's full optimiser joins small Parquet files, the more the fewer columns it reads.
    """
    return frame.simplify().to_delayed(optimize_graph=False)


def _as_dask_array(value: Any, argument: str) -> Any:
    import dask.array

    if hasattr(value, "to_dask_array"):
        from dask.dataframe import from_delayed

        # Asked directly, Dask counts the rows of other partitions than those it returns.
        value = from_delayed(_as_cut(value)).to_dask_array(lengths=True)
    array = dask.array.asanyarray(value if dask.is_dask_collection(value) else np.asarray(value))
    if not 0 < array.ndim < 3:
        raise InputError(f"{argument} must have shape (n,) or (n, k), not {array.shape}.")
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _work_on(work: Callable[[Block], Part], block: Callable[..., Block], *parts: Any) -> Part:
    return work(block(*parts))


def _picked_block(picks: dict[str, Any], constants: dict[str, Any], index: int, part: Any) -> Block:
    return _block(list(picks), constants, index, *(part[pick] for pick in picks.values()))


def _block(arguments: list[str], constants: dict[str, Any], index: int, *parts: Any) -> Block:
    columns = dict(zip(arguments, parts, strict=True))
    indexes = [part.index for part in parts if is_pandas(part)]
    if not all(other.equals(indexes[0]) for other in indexes[1:]):
        raise InputError(
            f"The indexes of the columns differ in partition {index}, so it is unclear which "
            "values belong together. Put them in one frame, and pass it as data=."
        )
    if names := column_names(x := columns["x"]):
        columns["x"] = {name: x[name] for name in names} if hasattr(x, "columns") else {names[0]: x}
    return Block(columns, constants, f"row {{}} of partition {index}".format)
