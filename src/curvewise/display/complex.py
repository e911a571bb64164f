"""Nyquist and Bode plots of a complex fit."""

from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from curvewise.data.complex import joined
from curvewise.data.new_rows import as_own_points
from curvewise.display.residuals import residual_label, shown_residuals
from curvewise.display.summary import x_labels, y_label
from curvewise.errors import InputError
from curvewise.inference.fitted import FittedCurve
from curvewise.present import style
from curvewise.present.points import draw_points
from curvewise.present.style import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The panels of each kind of plot, and the size of its figure.
_LAYOUTS: dict[str | None, tuple[Any, tuple[float, float]]] = {
    None: ([["nyquist", "modulus"], ["nyquist", "phase"], ["nyquist", "residual"]], (9.6, 5.2)),
    "nyquist": ([["nyquist"]], (5.4, 4.8)),
    "bode": ([["modulus"], ["phase"], ["residual"]], (6.4, 5.8)),
}
_GRID_POINTS, _MOST_GROUPS = 1000, 14
# Values that span this ratio get a logarithmic axis.
_WIDE = 100


class _Trace(NamedTuple):
    """One group's readings, in order of x, and its curve. A loaded fit has no readings."""

    name: str
    x: Any
    y: Any
    residuals: Any
    grid: Any
    curve: Any


def draw_complex(
    figure: "Figure", fit: FittedCurve, kind: str | None, residuals: bool = True, **look: Any
) -> "Figure":
    mosaic, size = _layout(kind)
    if not (residuals and fit.rows.in_memory):
        mosaic = mosaic[:2]
    figure.set_size_inches(size)
    panels = figure.subplot_mosaic(mosaic, height_ratios=[1, 1, 0.7][: len(mosaic)])
    figure.legend(*_draw(panels, fit, **look), loc="outside upper right", ncols=5)
    figure.align_ylabels([panel for name, panel in panels.items() if name != "nyquist"])
    return figure


def draw_complex_on(axes: list["Axes"], fit: FittedCurve, kind: str | None, **look: Any) -> None:
    """One of the user's axes takes the Nyquist plot, and two take the Bode plot."""
    names = [row[0] for row in _layout(kind or ("bode" if axes[1:] else "nyquist"))[0][:2]]
    if len(names) != len(axes):
        raise InputError("A Nyquist plot takes one ax, and a Bode plot takes two.")
    axes[0].legend(*_draw(dict(zip(names, axes, strict=True)), fit, **look))


def _layout(kind: Any) -> Any:
    if kind not in (None, "nyquist", "bode"):
        raise InputError(f'kind must be "nyquist" or "bode", not {kind!r:.60}.')
    return _LAYOUTS[kind]


def _draw(
    panels: dict[str, "Axes"],
    fit: FittedCurve,
    logx: bool = False,
    logy: bool = False,
    span: Any = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **_unused: Any,
) -> tuple[list[Any], list[str]]:
    """Returns the handles and labels of the legend."""
    rows = fit.rows
    ends = np.array(rows.x_range) if span is None else np.sort(as_own_points(span, rows)[0])
    logx = bool(ends[0] > 0 and (logx or ends[-1] > _WIDE * ends[0]))
    grid = (np.geomspace if logx else np.linspace)(ends[0], ends[-1], _GRID_POINTS)
    names = rows.group_names[:_MOST_GROUPS] or ("",)
    traces = [_trace(fit, code, name, grid) for code, name in enumerate(names)]
    curves = np.concatenate([trace.curve for trace in traces])
    # An impedance lies below the real axis, and is drawn above it by convention.
    sign = -1 if logx and np.nanmean(curves.imag < 0) > 0.5 else 1
    keys: dict[str, Any] = {}
    for trace, colour in zip(traces, cycle(style.PALETTE)):
        phase = np.unwrap(np.angle(np.nan_to_num(trace.curve)))
        # Each reading takes the turn that is nearest the curve.
        near = np.interp(trace.x, trace.grid, phase)
        phases = near + np.angle(trace.y * np.exp(-1j * near))
        points, curve = (each if sign > 0 else each.conj() for each in (trace.y, trace.curve))
        shown = {
            "nyquist": (points.real, points.imag, curve.real, curve.imag),
            "modulus": (trace.x, abs(trace.y), trace.grid, abs(trace.curve)),
            "phase": (trace.x, np.degrees(phases), trace.grid, np.degrees(phase)),
        }
        for name in shown.keys() & panels.keys():
            x, y, *line = shown[name]
            if len(x):
                dots = draw_points(panels[name], x, y, colour if trace.name else style.DATA)
                keys |= {} if trace.name else {"data": dots}
            (keys[trace.name or "fit"],) = panels[name].plot(*line, color=colour, lw=1.4)
        for part, marker, own in (("real", "o", style.DATA), ("imag", "^", style.ALERT)):
            if "residual" in panels:
                values = getattr(trace.residuals, part)
                keys[f"{part} residual"] = draw_points(
                    panels["residual"], trace.x, values, own, marker
                )
    name = y_label(rows) if ylabel is None else ylabel
    if ax := panels.get("nyquist"):
        ax.set(xlabel=plain(f"Re {name}"), ylabel=plain(f"{'−' * (sign < 0)}Im {name}"))
        ax.set_aspect("equal", "datalim")
    if ax := panels.get("residual"):
        ax.axhline(0, color=style.GUIDE, linewidth=0.8)
    is_wide = np.nanmax(abs(curves)) > _WIDE * np.nanmin(abs(curves))
    if (ax := panels.get("modulus")) and (logy or is_wide):
        ax.set_yscale("log")
    labels = {
        "modulus": f"modulus of {name}",
        "phase": "phase (°)",
        "residual": residual_label(fit),
    }
    stacked = {label: panels[key] for key, label in labels.items() if key in panels}
    for index, (label, ax) in enumerate(stacked.items(), 1):
        ax.set(ylabel=plain(label), xscale="log" if logx else "linear")
        if index == len(stacked):
            ax.set_xlabel(plain(x_labels(rows)[0] if xlabel is None else xlabel))
        else:
            ax.tick_params(labelbottom=False)
            ax.xaxis.offsetText.set_visible(False)
    return list(keys.values()), list(map(plain, keys))


def _trace(fit: FittedCurve, group: int, name: str, grid: Any) -> _Trace:
    empty: Any = np.empty(0)
    x = y = residuals = empty
    if fit.rows.in_memory:
        rows = fit.rows.held()
        gaps = shown_residuals(fit, rows)
        places = np.where(rows.groups == group if name else True, rows.x[:, 0], np.nan)
        x, y, residuals = (
            joined(*np.split(rows.in_input_order(values), 2)) for values in (places, rows.y, gaps)
        )
        is_whole = ~np.isnan(x)
        x, y, residuals = x[is_whole].real, y[is_whole], residuals[is_whole]
        some = x[:: len(x) // _GRID_POINTS + 1]
        grid = np.union1d(grid, some[(grid[0] < some) & (some < grid[-1])])
    return _Trace(name, x, y, residuals, grid, fit(grid, name or None))
