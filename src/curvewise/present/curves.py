"""Draws data, curves, bands and residuals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from curvewise.present import style
from curvewise.present.points import draw_points
from curvewise.present.style import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "os^Dv"
_MOST_LEGEND_ENTRIES = 16
_LEGEND_WIDTH = 80  # Characters.
# How far a curve or band may stretch the axes, as a share of the range of the data.
_STRETCH = 0.4
_OMITTED = "#B0B0B0"
# The width of a digit in a peak's label, as a share of the axes.
_DIGIT = 0.012


class Points(NamedTuple):
    """Rows of data. `marked` holds the indices of outliers, which get a ring.

    `sides` is -1 where the truth is below y and 1 where it is above. A triangle points to it.
    """

    x: Any
    y: Any
    residuals: Any
    sigma_x: Any = None
    sigma: Any = None
    sides: Any = None
    marked: Any = ()


@dataclass
class Series:
    """One group's data and curve. `bands` and `components` are keyed by their labels."""

    name: str
    points: Points | None
    grid: Any
    curve: Any
    bands: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    components: dict[str, Any] = field(default_factory=dict)
    is_population: bool = False
    # The center and curve of each peak, which stands on the component "baseline".
    peaks: list[tuple[float, Any]] = field(default_factory=list)


@dataclass
class Picture:
    """If `origin` is a date, x counts days since then. `note` heads the legend."""

    series: Sequence[Series]
    x_label: str
    y_label: str
    residual_label: str = "residual"
    data_label: str = "data"
    curve_label: str = "fit"
    note: str = ""
    origin: np.datetime64 | None = None
    logx: bool = False
    logy: bool = False
    extrapolates: bool = False
    # The x and y of rows that were left out of the fit.
    omitted: Any = None
    # A logarithmic x turns linear below this, so as to reach the controls at zero.
    linear_below: float = 0.0


def draw_picture(
    picture: Picture, main: "Axes", below: "Axes | None", legend_above: bool = True
) -> None:
    """Draw on `main`, and the residuals on `below`."""
    panels = [main] if below is None else [main, below]
    shift = _set_up_axes(picture, panels)
    grouped = len(picture.series) > 1
    looks = list(zip(picture.series, cycle(style.PALETTE), cycle(_MARKERS)))
    count = sum(len(series.points.x) for series in picture.series if series.points)
    keys: dict[str, Any] = {}
    for series, colour, marker in looks:
        if series.points is not None:
            look = (colour if grouped else style.DATA, marker)
            handle = _draw_data(series.points, panels, shift, look, count, keys)
            keys[series.name if grouped else picture.data_label] = handle
    if picture.omitted is not None and len(picture.omitted[0]):
        x, y = picture.omitted
        keys["not fitted"] = draw_points(main, x + shift, y, _OMITTED, count=count + len(x))
    y_limits = _y_limits(main) if count and not picture.extrapolates else None
    for series, colour, _ in looks:
        drawn = _draw_curve(series, main, shift, colour, y_limits, picture.curve_label, grouped)
        keys = drawn | keys if series.points else keys | drawn
    keys |= _draw_components(picture.series[0], main, shift)
    if picture.series[0].peaks:
        keys["peaks"] = _draw_peaks(picture.series[0], main, shift)
    if below is not None:
        below.axhline(0, color=style.GUIDE, linewidth=0.8, zorder=1.5)
        below.set_ylim(np.array([-1, 1]) * np.abs(below.get_ylim()).max() * 1.05)
    main.autoscale_view()
    if picture.linear_below:
        _thin_decades(picture.linear_below, panels)
    first = [series.name for series in picture.series] if grouped else [picture.data_label]
    keys = {key: keys[key] for key in first if key in keys} | keys
    _add_legend(main, keys, picture.note, legend_above)


def _set_up_axes(picture: Picture, panels: list["Axes"]) -> float:
    """Set scales and labels. Returns what to add to x, for dates."""
    from matplotlib import dates

    if picture.logy:
        panels[0].set_yscale("log")
    for panel, label in zip(panels, [picture.y_label, picture.residual_label], strict=False):
        panel.set_ylabel(plain(label))
        if picture.linear_below:
            panel.set_xscale("symlog", linthresh=picture.linear_below, linscale=0.7)
        elif picture.logx:
            panel.set_xscale("log")
        if picture.origin is not None:
            locator = dates.AutoDateLocator()
            panel.xaxis.set_major_locator(locator)
            panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    panels[-1].set_xlabel(plain(picture.x_label))
    return 0.0 if picture.origin is None else float(dates.date2num(picture.origin))


def _thin_decades(least: float, panels: list["Axes"]) -> None:
    """Label zero, and as many powers of ten as the axis has room for."""
    decades = least * 10.0 ** np.arange(math.log10(panels[0].get_xlim()[1] / least) // 1 + 1)
    inches = panels[0].get_position().width * style.figure_of(panels[0]).get_figwidth()
    stride = math.ceil(0.45 * (len(decades) + 1) / inches)
    for panel in panels:
        panel.set_xticks([0, *decades[stride - 1 :: stride]])
        panel.set_xticks(decades, [""] * len(decades), minor=True)


def _draw_data(
    points: Points,
    panels: list["Axes"],
    shift: float,
    look: tuple[str, str],
    count: int,
    keys: dict[str, Any],
) -> Any:
    x = points.x + shift if shift else points.x
    own = slice(None) if points.sides is None else points.sides == 0
    across, up = (None if each is None else each[own] for each in (points.sigma_x, points.sigma))
    handle = draw_points(panels[0], x[own], points.y[own], *look, (across, up), count)
    for panel in panels[1:]:
        draw_points(panel, x[own], points.residuals[own], *look, count=count)

    def outline(chosen: Any, marker: str, **settings: Any) -> Any:
        for panel, y in zip(panels, (points.y, points.residuals), strict=False):
            (line,) = panel.plot(x[chosen], y[chosen], marker, mfc="none", **settings)
        return line

    for side, marker, label in (-1, "v", "below limit"), (1, "^", "above limit"):
        if points.sides is not None and (own := points.sides == side).any():
            keys[label] = outline(
                own, marker, mec=look[0], mew=0.9, ms=5.5, rasterized=count > 1000
            )
    if len(marked := points.marked):
        size, many = (9, False) if len(marked) < 100 else (3, True)
        keys["discounted"] = outline(marked, "o", mec=style.ALERT, ms=size, rasterized=many)
    return handle


def _y_limits(ax: "Axes") -> Any:
    """The least and greatest y that a curve or band may bring into view."""
    scale = ax.yaxis.get_transform()
    low, high = ax.dataLim.intervaly
    if ax.get_yscale() == "log" and low <= 0:
        low = ax.dataLim.minposy
    ends = scale.transform(np.array([low, high]))
    if not ends[0] < ends[1]:
        return None
    return scale.inverted().transform(ends + _STRETCH * np.ptp(ends) * np.array([-1, 1]))


def _draw_curve(
    series: Series, ax: "Axes", shift: float, colour: str, y_limits: Any, label: str, grouped: bool
) -> dict[str, Any]:
    """Draw a curve and its bands, widening the axes only to `y_limits`. Returns legend handles."""
    x, before = series.grid + shift, ax.dataLim.frozen()
    (line,) = ax.plot(x, series.curve, color=colour, linewidth=_line_width(series.curve), zorder=2)
    if series.is_population:
        line.set(color=(colour := "black"), linewidth=2.5, zorder=4)
    elif grouped and not series.bands:
        line.set(linewidth=0.8, alpha=0.7)
    keys: dict[str, Any] = {series.name if grouped else label: line}
    for depth, (name, (lower, upper)) in enumerate(series.bands.items(), 1):
        alpha = style.BAND_ALPHA / depth / (1 + grouped)
        band = ax.fill_between(
            x, lower, upper, color=colour if grouped else style.BAND, alpha=alpha, lw=0
        )
        keys[name] = ax.fill([], [], color=style.GUIDE, alpha=alpha, lw=0)[0] if grouped else band
    ax.dataLim.set(before)
    shown = np.concatenate([series.curve, *chain(*series.bands.values())])
    shown = shown[np.isfinite(shown) & ((shown > 0) | (ax.get_yscale() != "log"))]
    if len(shown):
        shown = shown if y_limits is None else shown.clip(*y_limits)
        ax.update_datalim([(x[0], shown.min()), (x[-1], shown.max())])
    return keys


def _draw_components(series: Series, ax: "Axes", shift: float) -> dict[str, Any]:
    """Draw each term. One far from the data, such as a season, is shifted to just below them."""
    keys, before = {}, ax.dataLim.frozen()
    low, high = before.intervaly
    for (name, values), colour in zip(series.components.items(), cycle(style.PALETTE[1:])):
        gap = max(low - np.nanmax(values), np.nanmin(values) - high)
        if gap > high - low > 0 and np.ptp(values) and ax.get_yscale() != "log":
            offset = round(low - np.nanmax(values), 1 - math.floor(math.log10(high - low)))
            name, values = f"{name}, moved by {offset:.12g}", values + offset
        width, colour = 0.7 * _line_width(values), style.INK if series.peaks else colour
        (keys[name],) = ax.plot(series.grid + shift, values, "--", color=colour, lw=width)
    # The tail of a peak would pull a log axis down by hundreds of decades.
    if ax.get_yscale() == "log":
        ax.dataLim.set(before)
    return keys


def _draw_peaks(series: Series, ax: "Axes", shift: float) -> Any:
    """Shade each peak over the baseline, and give it its number in the table of peaks."""
    x, baseline, before = series.grid + shift, series.components["baseline"], ax.dataLim.frozen()
    room, free, row = _DIGIT * np.ptp(x), [-math.inf] * 2, 0
    colours = cycle(style.PALETTE[1:-1])
    for number, ((center, curve), colour) in enumerate(zip(series.peaks, colours, strict=False), 1):
        is_seen = np.abs(curve) > 2e-3 * np.abs(curve).max()
        top = np.where(is_seen, baseline + curve, np.nan)
        ax.fill_between(x, baseline, top, color=colour, alpha=0.3, lw=0, zorder=1.6)
        ax.plot(x, top, color=colour, lw=0.8, zorder=1.7)
        if x[0] <= (at := center + shift) <= x[-1]:
            # Numbers run along the top, on a second line where they would touch.
            reach = room * (len(str(number)) + 0.4) / 2
            row = 0 if at - reach > free[0] else int(np.argmin(free))
            free[row], place = at + reach, ax.get_xaxis_transform()
            look: dict[str, Any] = {"color": colour, "transform": place, "clip_on": False}
            ax.plot([at, at], [0.975, 1], lw=1, scalex=False, scaley=False, **look)
            ax.text(at, 1.01 + 0.04 * row, str(number), ha="center", va="bottom", size=7, **look)
    ax.dataLim.set(before)
    return ax.fill([], [], color=style.GUIDE, alpha=0.4, lw=0)[0]


def _line_width(curve: Any) -> float:
    """A curve with many turns would blot out the data at full width."""
    steps = np.diff(curve)
    is_visible = abs(steps) > 1e-6 * np.fmax.reduce(abs(steps), initial=0)
    turns = np.count_nonzero(np.diff(np.sign(steps[is_visible])))
    return 1.8 if turns < 20 else 0.9


def _add_legend(ax: "Axes", keys: dict[str, Any], note: str, above: bool) -> None:
    """Add the legend, keeping the entries of whatever else the user has drawn on the axes."""
    handles, labels = ax.get_legend_handles_labels()
    labels += [plain(key if len(key) <= 60 else f"{key[:59]}…") for key in keys]
    handles += keys.values()
    if len(labels) > _MOST_LEGEND_ENTRIES:
        handles, labels = handles[-1:], labels[-1:]
    look: dict[str, Any] = {"title": plain(note), "title_fontsize": 9, "handletextpad": 0.5}
    if above:
        look |= {"ncols": _columns_that_fit(labels), "columnspacing": 1.2, "borderpad": 0}
        ax.figure.legend(handles, labels, loc="outside upper right", **look)
    else:
        look |= {"ncols": 1 + (len(labels) > 8), "frameon": True, "edgecolor": "0.85"}
        ax.legend(handles, labels, **look)


def _columns_that_fit(labels: list[str]) -> int:
    widths = [len(label) + 6 for label in labels]
    for columns in range(len(labels), 1, -1):
        if sum(map(max, np.array_split(widths, columns))) <= _LEGEND_WIDTH:
            return columns
    return 1
