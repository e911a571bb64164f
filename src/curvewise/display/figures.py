"""Turns a fit into the plain data that `present` draws."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from curvewise.data.new_rows import as_own_points
from curvewise.data.responses import response_code
from curvewise.data.rows import Rows
from curvewise.data.weighting import first_column
from curvewise.display.complex import draw_complex, draw_complex_on
from curvewise.display.images import draw_image, is_image
from curvewise.display.panels import draw_page
from curvewise.display.residuals import are_standardised, residual_label
from curvewise.display.summary import x_labels, y_label
from curvewise.display.terms import draw_terms
from curvewise.errors import InputError
from curvewise.inference.estimates import BandKind
from curvewise.inference.fitted import FittedCurve
from curvewise.inference.prediction import check_band_kind
from curvewise.inference.terms import terms_of
from curvewise.kernels.arrays import Array
from curvewise.present.curves import Picture, Points, Series, draw_picture
from curvewise.present.style import new_figure, style
from curvewise.present.wording import percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SIZE = (6.4, 5.0)
_MOST_GROUPS = 35
_SAMPLED_ROWS = 20_000
_GRID_POINTS = 1000


def plot_fit(
    fit: FittedCurve, ax: Any, residuals: bool, page: Any, kind: Any, **options: Any
) -> "Figure":
    if page is not None:
        if ax is not None or not fit.rows.group_names:
            raise InputError("page draws a panel for each group. It needs groups, and takes no ax.")
        with style():
            return _draw_groups(fit, page, **options)
    panels = [] if ax is None else np.ravel(ax).tolist()
    if len(panels) > 2 or not all(hasattr(panel, "plot") for panel in panels):
        raise InputError(
            f"ax must be Matplotlib axes, or two for the curve and the residuals, not {ax!r:.60}. "
            "To save the figure, call savefig on what plot returns."
        )
    if not panels:
        draw = drawing_of(fit, residuals, kind, **options)
        with style():
            return draw(new_figure(_SIZE))
    with style():
        if _is_complex_plot(fit, kind, options):
            draw_complex_on(panels, fit, kind, **options)
            return panels[0].figure
        pictures = pictures_of(fit, **options)
        if pictures[1:]:
            raise InputError("ax holds one response. Choose it with response=, or leave ax out.")
        draw_picture(pictures[0], panels[0], panels[1] if len(panels) == 2 else None, False)
    return panels[0].figure


def count_panels(fit: FittedCurve, response: str | None = None) -> int:
    return len(fit.rows.group_names) * (1 if response else len(fit.rows.response_names) or 1)


def _draw_groups(fit: FittedCurve, page: int, response: str | None, **look: Any) -> "Figure":
    responses = (fit.rows.response_names if response is None else ()) or [response]

    def panel(index: int) -> tuple[str, Picture]:
        group, own = divmod(index, len(responses))
        return fit.rows.group_names[group], _picture_of(fit, responses[own], group, **look)

    return draw_page(new_figure(), count_panels(fit, response), page, panel)


def drawing_of(
    fit: FittedCurve, residuals: bool = True, kind: str | None = None, **look: Any
) -> Callable[["Figure"], "Figure"]:
    """What fills an empty figure with the picture that suits the fit."""
    if _is_complex_plot(fit, kind, look):
        return partial(draw_complex, fit=fit, kind=kind, residuals=residuals, **look)
    if is_image(fit):
        return partial(draw_image, fit=fit, residuals=residuals, **look)
    if terms_of(fit) and not any(map(look.get, ("logx", "logy", "components", "response"))):
        check_band_kind(look.get("of", "curve"))
        labels, name = x_labels(fit.rows), look.get("ylabel") or y_label(fit.rows)
        return lambda figure: draw_terms(figure, fit, labels, name, look.get("level", 0.95))
    return partial(_draw_grid, pictures=pictures_of(fit, **look), residuals=residuals)


def _is_complex_plot(fit: FittedCurve, kind: str | None, look: dict[str, Any]) -> bool:
    """Whether both parts of a complex y are drawn together."""
    is_whole = fit.rows.is_complex and fit.rows.own_columns == 1 and look.get("response") is None
    if kind is not None and not is_whole:
        raise InputError("kind is for both parts of a complex y against one x. Leave it out.")
    if is_whole and look.get("of", "curve") != "curve":
        raise InputError('Bands are drawn for one part of a complex y. Pass response="real".')
    if fit.rows.is_complex and look.get("components"):
        raise InputError("Components are not drawn for a complex y. Leave components out.")
    return is_whole


def _draw_grid(figure: "Figure", pictures: list[Picture], residuals: bool = True) -> "Figure":
    """Fill an empty figure. Several pictures share a grid, and the legend of the first."""
    across = math.ceil(math.sqrt(len(pictures))) if len(pictures) != 3 else 3
    down = math.ceil(len(pictures) / across)
    has_residuals = residuals and pictures[0].series[0].points is not None
    stretch = 0.4 + 0.6 * np.array([across, down - 0.2 * (across > 1)])
    figure.set_size_inches(figure.get_size_inches() * stretch * [1, 1 if has_residuals else 0.85])
    grid = figure.add_gridspec(down, across)
    for index, picture in enumerate(pictures):
        cell: Any = grid[index]
        if has_residuals:
            main, below = cell.subgridspec(2, 1, height_ratios=[3.2, 1]).subplots(sharex=True)
            draw_picture(picture, main, below)
            figure.align_ylabels([main, below])
        else:
            draw_picture(picture, figure.add_subplot(cell), None)
        if index:
            figure.legends.pop()
    return figure


def pictures_of(fit: FittedCurve, response: str | None = None, **look: Any) -> list[Picture]:
    """One for each response, or for the one that is named."""
    names = fit.rows.response_names if response is None else ()
    return [_picture_of(fit, name, **look) for name in names or [response]]


def _picture_of(
    fit: FittedCurve,
    response: str | None,
    group: int | None = None,
    level: float = 0.95,
    of: BandKind = "curve",
    logx: bool = False,
    logy: bool = False,
    components: bool = False,
    span: Any = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Picture:
    source = fit.rows
    check_band_kind(of, source)
    if logx and source.origin is not None and source.own_columns == 1:
        raise InputError("Dates have no logarithmic axis. Leave logx out.")
    code = None if response is None else response_code(response, source.response_names)
    picture = Picture([], x_labels(source)[0], y_label(source, code), logx=logx, logy=logy)
    rows = points = None
    shown: Any = True
    if source.can_revisit or source.own_columns > 1:
        rows = source.held() if source.in_memory else source.sample(_SAMPLED_ROWS)
        points, picture.residual_label = _points_of(fit, rows), residual_label(fit)
        if rows.n < source.n:
            picture.data_label = f"{rows.n:,} of {source.n:,} rows"
        shown = _on_log_axes(points, picture) & _in_curve(rows, code, group)
    if source.own_columns > 1:
        _against_fitted(picture, _some(points, shown))
    picture.x_label = picture.x_label if xlabel is None else str(xlabel)
    picture.y_label = picture.y_label if ylabel is None else str(ylabel)
    if source.own_columns > 1:
        return picture
    if rows is not None and (omitted := rows.omitted) is not None:
        x, y = first_column(omitted.x), omitted.y
        own = ((x > 0) | (not logx)) & ((y > 0) | (not logy)) & _in_curve(omitted, code, group)
        picture.omitted = x[own], y[own]
    picture.origin, picture.extrapolates = source.origin, span is not None

    names = source.group_names
    if len(names) > _MOST_GROUPS:
        picture.note = f"first {_MOST_GROUPS} of {len(names):,} groups; page= shows the others"
    chosen = enumerate(names[:_MOST_GROUPS] or [""]) if group is None else [(group, names[group])]
    series, has_population = [], source.has_population and group is None
    for index, name in chosen:
        part = _some(points, shown & (rows.groups == index) if names and rows else shown)
        grid = _grid(fit, part, span, picture)
        if has_population:  # One band for all is easier to read than one for each.
            series.append(Series(name, part, grid, fit(grid, name, response)))
        else:
            series.append(_series(fit, name, response, part, grid, level, of))
    if has_population:
        part = _some(points, shown)
        whole = _series(fit, "", response, part, _grid(fit, part, span, picture), level, of)
        series.append(replace(whole, name="population", points=None, is_population=True))
    if components:
        _add_components(fit, series[0])
    picture.series = series
    return picture


def _in_curve(rows: Rows, response: int | None, group: int | None) -> Any:
    """A mask of the rows of this response and group, or True if neither is given."""
    in_response = response is None or rows.responses == response
    return in_response & (group is None or rows.groups == group)


def _points_of(fit: FittedCurve, rows: Rows) -> Points:
    """With several columns of x, the fitted value stands in for them."""
    residuals = fit.row_residuals if rows is fit.rows else rows.y - fit.curve_at(rows.x)
    x = first_column(rows.x) if rows.own_columns == 1 else rows.y - residuals
    sigma: Any = None
    if rows.sigma_per_row or rows.sigma:
        sigma = np.broadcast_to(rows.errors * _scale_of_sigma(fit), rows.n)
    if are_standardised(fit):
        residuals = (scores := fit.noise.scores(rows, fit.curve_at)).values
        if fit.noise.marginal.is_discrete:
            # From the curve, since a count of zero would show no error of its own.
            bars = fit.noise.deviation(scores.x, scores.mean, rows.errors)
            is_outcome = fit.noise.marginal.has_trials and np.all(rows.errors == 1)
            sigma = None if is_outcome else bars
    marked = fit.discounted if rows is fit.rows else ()
    return Points(x, rows.y, residuals, rows.sigma_x, sigma, rows.censored, marked)


def _scale_of_sigma(fit: FittedCurve) -> float:
    scale = fit.noise.scale
    return scale if fit.problem.rescale and 0 < scale < math.inf else 1.0


def _on_log_axes(points: Points, picture: Picture) -> Any:
    """Which rows can be shown, or True for all. The legend counts the others."""
    shown = np.ones(len(points.x), bool)
    if picture.logy:
        shown &= points.y > 0
    if picture.logx:
        shown &= (points.x >= 0) & (points.x > 0).any()
        if (shown & (points.x == 0)).any():
            picture.linear_below = 10.0 ** np.floor(np.log10(points.x[points.x > 0].min()))
    if shown.all():
        return True
    if not shown.any():
        raise InputError("No row is positive, so a logarithmic axis would show none.")
    picture.note = f"{np.count_nonzero(~shown):,} not shown (not positive)"
    return shown


def _some(points: Points | None, chosen: Any) -> Any:
    if points is None or chosen is True:
        return points
    columns = (None if column is None else column[chosen] for column in points[:-1])
    marked = np.flatnonzero(np.isin(np.flatnonzero(chosen), points.marked))
    return Points._make([*columns, marked])


def _against_fitted(picture: Picture, points: Points) -> None:
    ends = np.linspace(points.x.min(), points.x.max(), 100)
    picture.series = [Series("", points, ends, ends)]
    picture.x_label, picture.y_label = f"fitted {picture.y_label}", f"observed {picture.y_label}"
    picture.curve_label = "observed = fitted"


def _grid(fit: FittedCurve, points: Points | None, span: Any, picture: Picture) -> Array:
    """Even steps, and some of the data's own x, which are dense where the curve needs them."""
    own, logx = points.x if points is not None else np.empty(0), picture.logx
    ends = np.array([own.min(), own.max()] if len(own) else fit.rows.x_range)
    if span is not None:
        ends = np.sort(as_own_points(span, fit.rows)[0])
    elif picture.linear_below and ends[0] == 0:
        edge = picture.linear_below
        steps = np.geomspace(edge, max(ends[1], edge), _GRID_POINTS)
        return np.r_[np.linspace(0, edge, 50)[:-1], steps]
    elif logx and ends[0] <= 0:
        ends[0] = ends[1] / 1000
    if len(ends) != 2 or not np.isfinite(ends).all() or (logx and ends[0] <= 0):
        raise InputError("The plot needs span=(low, high): finite, and positive on a log axis.")
    own = own[:: len(own) // _GRID_POINTS + 1]
    for _, places in fit.model.peaks:  # A peak may be narrower than a step.
        for center, _, width in fit.solution.params[places[:, :3]]:
            own = np.append(own, center + width * np.linspace(-2, 2, 41))
    steps = (np.geomspace if logx else np.linspace)(ends[0], ends[1], _GRID_POINTS)
    return np.union1d(steps, own[(ends[0] <= own) & (own <= ends[1])])


def _series(
    fit: FittedCurve,
    name: str,
    response: str | None,
    points: Points | None,
    grid: Array,
    level: float,
    of: BandKind,
) -> Series:
    band_at = partial(fit.band, grid, level, group=name or None, response=response)
    band = band_at()
    bands = {f"{percent(level)} band": band}
    if of == "group":
        bands[f"{percent(level)} of new groups"] = fit.band(grid, level, of, response=response)
    if of == "data":
        sigma = _sigma_along(grid, fit, points) if fit.rows.sigma_per_row else None
        bands[f"{percent(level)} of new data"] = band_at(of, sigma)
    edges = {
        label + " (unbounded)" * bool(np.isinf(each.upper).all()): (each.lower, each.upper)
        for label, each in bands.items()
        if not np.isnan(each.upper).all()
    }
    return Series(name, points, grid, band.mean, edges)


def _sigma_along(grid: Array, fit: FittedCurve, points: Points | None) -> Any:
    """What a new reading's sigma would be, to judge by its neighbours."""
    if points is None:
        raise InputError('The sigma of each row is not held, so of="data" cannot be drawn.')
    if fit.noise.marginal.has_trials:
        return np.median(fit.rows.held().sigmas)
    order = np.argsort(points.x)
    return np.interp(grid, points.x[order], points.sigma[order]) / _scale_of_sigma(fit)


def _add_components(fit: FittedCurve, series: Series) -> None:
    """Peaks stand on all the rest of the curve, which is their baseline."""
    params, grid = fit.solution.params, series.grid
    if not (curves := fit.model.components(grid, params)):
        raise InputError("Components are drawn only for a formula or a sum, without groups.")
    for peaks, places in fit.model.peaks:
        series.peaks += zip(params[places[:, 0]], peaks.profiles(grid, params[places]), strict=True)
    if series.peaks:
        series.peaks.sort(key=lambda peak: peak[0])
        curves = {"baseline": series.curve - sum(profile for _, profile in series.peaks)}
    series.components = curves
