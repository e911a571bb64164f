"""Decides whether the rows of a fit are held in memory or gone through in blocks."""

import os
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from curvewise.data.complex import gather_complex, is_complex
from curvewise.data.images import as_pixels
from curvewise.data.lookup import gather_from, names_in
from curvewise.data.outcomes import LimitCell
from curvewise.data.responses import gather_responses
from curvewise.data.source import Source
from curvewise.errors import InputError

# Files that hold more text than this are not loaded.
LARGE_BYTES = 2**26
# The automatic curve loads up to this many rows, among which it looks for copies and spikes.
FEW_ROWS = 2**20


def find_any(
    data: Any,
    arguments: dict[str, Any],
    origin: Any,
    model: Any,
    are_several: bool,
    takes_factors: bool = False,
) -> Source:
    """`arguments` are those of `gather`, but y may be several responses, complex, or an image.

    `model` is None if the fit needs its rows in memory, as responses and complex y always do.
    """
    arguments, shape = as_pixels(arguments)
    if isinstance(data, str | os.PathLike):
        from curvewise.data.tables import scan

        data = scan(data)
    if are_several or is_complex(arguments["y"], data):
        data = data.read() if _is_scan(data) else data

        def gather(origin: Any = origin, **own: Any) -> Any:
            return _find_rows(data, own, origin, None)

        read = gather_responses if are_several else partial(gather_complex, data=data)
        rows: Source = read(gather, arguments)
    else:
        rows = _find_rows(data, arguments, origin, model, takes_factors)
    if shape:
        rows.labels = rows.labels._replace(y="image", shape=shape)
    return rows


def _find_rows(
    data: Any, arguments: dict[str, Any], origin: Any, model: Any, takes_factors: bool = False
) -> Source:
    """The rows of one real y."""
    if (blocks := _in_blocks(data, arguments, takes_factors)) is not None:
        with suppress(LimitCell):  # Limits such as <0.1 are read only in memory.
            if model is None or any(arguments.get(k) is not None for k in ("groups", "sigma_x")):
                return blocks.load(origin)
            blocks.survey(_first_model(model, arguments["x"]), origin)
            return blocks.held() if model == "auto" and blocks.n <= FEW_ROWS else blocks
    options = {"origin": origin, "takes_limits": True, "takes_factors": takes_factors}
    return gather_from(data, **arguments, **options)


def _in_blocks(data: Any, arguments: dict[str, Any], takes_factors: bool) -> Any:
    """The source of a large file or of Dask collections, if the arguments allow one."""
    if any(arguments.get(name) is not None for name in ("trials", "censored", "cluster")):
        return None
    if not _is_scan(data):
        return _on_dask(data, arguments) if "dask" in sys.modules else None
    has_factors = takes_factors and any(map(data.holds_labels, names_in(arguments["x"])))
    return None if has_factors else _in_files(data, arguments)


def _first_model(model: Any, x: Any) -> Any:
    """The model whose triangle the fit will ask for first, so the first pass can build it."""
    from curvewise.models.short_names import as_model

    if model == "auto":
        from curvewise.inference.averaging.mixture import DEGREE_ODDS

        is_curve = len(names_in(x)) == 1 or getattr(x, "ndim", 0) == 1
        model = f"poly:{len(DEGREE_ODDS) - 1}" if is_curve else "linear"
    if model == "line" and len(names_in(x)) < 2:
        from curvewise.streams.settings import no_rows

        return as_model(model).bind(no_rows(1, None))
    return as_model(model)


def _is_scan(data: Any) -> bool:
    tables = sys.modules.get("curvewise.data.tables")
    return tables is not None and isinstance(data, tables.Scan)


def _split(arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that are columns, and those that are one number for all rows."""
    given = {name: value for name, value in arguments.items() if value is not None}
    shared = [name for name in ("sigma", "sigma_x") if name in given and _is_scalar(given[name])]
    constants: dict[str, Any] = {name: given.pop(name) for name in shared}
    if not {"x", "y"} <= set(given):
        raise InputError("x and y must both be given, as columns or as their names.")
    return given, constants


def _is_scalar(value: Any) -> bool:
    return getattr(value, "ndim", hasattr(value, "__len__")) == 0


def _in_files(scan: Any, arguments: dict[str, Any]) -> Any:
    from curvewise.streams.cluster import connected_client

    if scan.bulk <= LARGE_BYTES and connected_client() is None:
        return None
    named, constants = _split(arguments)
    x_names = names_in(named.pop("x"))
    if not x_names or not all(isinstance(value, str) for value in named.values()):
        return None
    from curvewise.streams.files import FileSource

    return FileSource(scan, x_names, named, constants)


def _on_dask(data: Any, arguments: dict[str, Any]) -> Any:
    from dask import is_dask_collection

    is_frame = is_dask_collection(data) and hasattr(data, "columns")
    if not (is_frame or (data is None and any(map(is_dask_collection, arguments.values())))):
        return None
    from curvewise.streams.partitions import DaskSource

    return DaskSource(data, *_split(arguments))
