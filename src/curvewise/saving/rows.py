"""What a file keeps of the rows: their description, their sums and their triangle."""

from typing import Any

from curvewise.data.source import Labels, Source, Totals
from curvewise.data.windows import Window
from curvewise.errors import InputError
from curvewise.linalg.banded import BandedTriangle
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import MAX_PARAMETERS, Model
from curvewise.saving.fields import Fields, Kinds, Record

TRIANGLES: Kinds[Triangle | BandedTriangle] = Kinds("triangle")
# The fields of "data" that are left out while they are empty or false.
_DEFAULTS: Record = {
    **{key: [] for key in ("responses", "response_units", "clusters", "factors", "image")},
    **dict.fromkeys(("has_population", "per_trial", "complex"), False),
}


def write_source(rows: Source) -> Record:
    if not rows.n:
        raise InputError("A fit of no rows is only its prior. Add rows, or save the stream.")
    labels, totals = rows.labels, rows.totals
    data = {
        "columns": rows.own_columns,
        "groups": rows.group_names,
        "responses": rows.response_names,
        "response_units": rows.response_names and rows.response_units,
        "clusters": rows.cluster_names,
        "has_population": rows.has_population,
        "x_names": labels.x,
        "x_units": labels.x_units,
        "factors": [{"levels": each} for each in labels.levels],
        "x_range": rows.x_range,
        "origin": rows.origin,
        "y_name": labels.y,
        "y_unit": labels.y_unit,
        "per_trial": labels.per_trial,
        "complex": rows.is_complex,
        "image": labels.shape,
        "y_range": rows.y_range,
        "sigma": rows.sigma,
        "sigma_per_row": rows.sigma_per_row,
        "weight": totals.weight,
        "y_mean": totals.mean,
        "y_squares": totals.squares_about_mean,
        "log_sigmas": totals.log_sigmas,
        "variances": totals.variances,
    }
    return {
        "n": rows.n,
        "dropped": rows.dropped,
        **({"skipped": rows.skipped} if rows.skipped else {}),
        **({"excluded": rows.excluded, **rows.window._asdict()} if rows.window else {}),
        "data": {key: value for key, value in data.items() if key not in _DEFAULTS or value},
    }


def read_source(fields: Fields) -> Source:
    rows, data = Source(), fields.part("data").with_defaults(**_DEFAULTS)
    rows.n, rows.dropped = _row_count(fields), fields.whole("dropped")
    rows.skipped = fields.with_defaults(skipped=0).whole("skipped")
    if "excluded" in fields.record:
        rows.excluded = fields.whole("excluded", 0, rows.dropped)
        rows.window = Window(*(fields.array(key, None, 2, finite=False) for key in Window._fields))
    columns, rows.group_names = data.whole("columns", 1, MAX_PARAMETERS), data.texts("groups")
    rows.is_coded = bool(rows.group_names)
    rows.cluster_names, rows.has_population = data.texts("clusters"), data.flag("has_population")
    rows.response_names = data.texts("responses")
    rows.response_units = data.texts("response_units", len(rows.response_names))
    rows.columns = columns + rows.is_coded + bool(rows.response_names)
    rows.x_range, rows.y_range = data.span("x_range"), data.span("y_range")
    levels = tuple(each.texts("levels") for each in data.parts("factors"))
    if len(levels) not in (0, columns):
        raise data.wrong("factors", "one for each column of x")
    rows.labels = Labels(
        data.texts("x_names", 0, columns),
        data.text("y_name"),
        data.texts("x_units", 0, columns),
        data.text("y_unit"),
        data.flag("per_trial"),
        data.flag("complex"),
        tuple(map(int, data.array("image", None))),
        levels,
    )
    rows.origin = data.optional("origin", data.date)
    rows.sigma = data.optional("sigma", data.deviation)
    rows.sigma_per_row = data.flag("sigma_per_row")
    rows.totals = Totals(
        data.positive("weight"),
        data.number("y_mean"),
        data.number("y_squares", least=0, finite=False),
        data.number("log_sigmas"),
        data.number("variances", least=0),
    )
    return rows


def _row_count(fields: Fields) -> Any:
    if (count := fields.count("n")) < 1:
        raise fields.wrong("n", "at least 1")
    return count


def _write_dense(triangle: Triangle) -> Record:
    return {"n": triangle.n, "lines": [line[j:] for j, line in enumerate(triangle.matrix)]}


@TRIANGLES.reader("dense", Triangle, _write_dense)
def _read_dense(fields: Fields, model: Model) -> Triangle:
    return Triangle(fields.upper_triangle("lines", model.size + 1), _row_count(fields))


def _write_banded(triangle: BandedTriangle) -> Record:
    return {"n": triangle.n, "lines": triangle.band, "rss": triangle.least_rss}


@TRIANGLES.reader("banded", BandedTriangle, _write_banded)
def read_banded(fields: Fields, model: Model) -> BandedTriangle:
    if not model.is_banded:
        raise fields.wrong("kind", "dense for a model other than splines")
    band = fields.array("lines", model.size, 5)
    return BandedTriangle(band, fields.number("rss", least=0), _row_count(fields))
