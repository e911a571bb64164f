"""A fit as one HTML page, which holds its own pictures, runs no script and needs no network."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.display.figures import drawing_of
from curvewise.display.parameters import plot_ellipse
from curvewise.display.summary import estimate_table
from curvewise.inference.estimates import Estimate
from curvewise.inference.fitted import FittedCurve, FittedModel
from curvewise.present.escaping import printable
from curvewise.present.listing import Listing, Rounded
from curvewise.present.style import DPI, style
from curvewise.present.synopsis import Synopsis
from curvewise.present.writing import Location, as_path, write_text
from curvewise.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure


# With more parameters than this, the strongest correlations are listed instead of the matrix.
_LARGEST_MATRIX = 8
_MOST_CORRELATED = 1000
_LISTED_PAIRS, _ELLIPSES = 10, 3
_CURVE_SIZE, _ELLIPSE_SIZE = (6.0, 4.8), (2.9, 2.7)


class Image(NamedTuple):
    address: str
    description: str


class Appendix(NamedTuple):
    """What a page holds besides the summary and the plot."""

    tables: Sequence[Listing] = ()
    correlations: Listing | None = None
    ellipses: Sequence[Image] = ()


def write_report(
    fit: FittedCurve,
    path: Location,
    summary: Synopsis,
    appendix: Appendix,
    call: str,
    estimates: Iterable[Estimate],
    look: dict[str, Any],
) -> None:
    from jinja2 import Environment

    path, tables = as_path(path), [*summary.tables, *appendix.tables]
    estimates = list(estimates)
    for level in dict.fromkeys(each.level for each in estimates):
        alike = [each for each in estimates if each.level == level]
        tables.append(estimate_table(alike, "quantity", level))
    curve = None
    if fit.rows.can_revisit or fit.rows.own_columns == 1:
        curve = _image(drawing_of(fit, **look), _CURVE_SIZE, f"The fitted curve: {summary.title}")
    source = files(__package__).joinpath("report.html").read_text("utf-8")
    template = Environment(autoescape=True, trim_blocks=True, finalize=_tidy).from_string(source)
    parts = {"summary": replace(summary, tables=tables), "curve": curve, "call": call}
    write_text(path, template.render(**appendix._asdict(), **parts, version=__version__))


def _tidy(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _image(draw: Callable[["Figure"], Any], size: tuple[float, float], description: str) -> Image:
    """What `draw` puts on an empty figure, which no window or notebook ever shows."""
    import matplotlib
    from matplotlib.figure import Figure

    content = io.BytesIO()
    # With a fixed salt and no date, the same fit gives the same page.
    settings: dict[Any, Any] = {"svg.hashsalt": "curvewise", "svg.fonttype": "path"}
    with style(), matplotlib.rc_context(settings):
        figure = Figure(size, layout="constrained")
        draw(figure)
        figure.savefig(content, format="svg", dpi=DPI, metadata={"Date": None})
    encoded = base64.b64encode(content.getvalue()).decode()
    return Image(f"data:image/svg+xml;base64,{encoded}", description)


def correlations_of(fit: FittedModel) -> Appendix:
    pairs = _strongest_pairs(fit)
    ellipses = [_ellipse(fit, *pair) for pair in pairs[:_ELLIPSES]]
    return Appendix((), _correlations(fit, pairs) if pairs else None, ellipses)


def _varying(fit: FittedModel) -> NDArray[np.intp]:
    return np.flatnonzero((fit.stderr > 0) & (fit.stderr < np.inf))


def _strongest_pairs(fit: FittedModel) -> list[tuple[int, int]]:
    varying = _varying(fit)
    if not 2 <= len(varying) <= _MOST_CORRELATED:
        return []
    first, second = (varying[index] for index in np.triu_indices(len(varying), 1))
    order = np.argsort(-np.abs(fit.corr[first, second]), kind="stable")[:_LISTED_PAIRS]
    return list(zip(first[order], second[order], strict=True))


def _correlations(fit: FittedModel, pairs: list[tuple[int, int]]) -> Listing:
    def cell(first: int, second: int) -> Rounded:
        return Rounded(fit.corr[first, second], f"{fit.corr[first, second]:z.3f}")

    names, varying = fit.names, _varying(fit)
    if len(varying) > _LARGEST_MATRIX:
        strongest = ([names[i], names[j], cell(i, j)] for i, j in pairs)
        return Listing(["most correlated", "with", "correlation"], strongest)
    across = varying[:-1]
    rows = ([names[i], *(cell(i, j) if j < i else None for j in across)] for i in varying[1:])
    return Listing(["", *(names[j] for j in across)], rows)


def _ellipse(fit: FittedModel, first: int, second: int) -> Image:
    names = fit.names[first], fit.names[second]

    def draw(figure: "Figure") -> None:
        plot_ellipse(fit, *names, (0.68, 0.95), figure.add_subplot())

    return _image(draw, _ELLIPSE_SIZE, "The joint regions of {} and {}".format(*names))
