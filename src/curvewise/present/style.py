"""The one figure style: colour-blind-safe, and fit for a paper.

Draw inside `with style():`. Settings are read when an artist is made, so a figure keeps its look
afterwards, and the user's own Matplotlib settings are never left changed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from curvewise.present.escaping import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, less its yellow, which is too faint on white.
BLUE, VERMILION, GREEN = "#0072B2", "#D55E00", "#009E73"
ORANGE, PURPLE, SKY = "#E69F00", "#CC79A7", "#56B4E9"
INK = "#222222"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)

DATA = INK
CURVE = BLUE
BAND = SKY
ALERT = VERMILION  # Outliers, and whatever else the eye should go to.
GUIDE = "#8C8C8C"  # Zero lines, thresholds and bounds.
BAND_ALPHA = 0.35

SIZE = (6.4, 4.2)
DPI = 150

_SETTINGS: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": INK,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.use_mathtext": True,
    "axes.grid": False,
    "axes.labelcolor": INK,
    "axes.labelsize": 11,
    "axes.linewidth": 0.8,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "date.converter": "concise",
    "font.size": 10,
    "image.cmap": "viridis",
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    "text.color": INK,
    "text.parse_math": True,  # `plain` relies on these two.
    "text.usetex": False,
    "xtick.color": INK,
    "xtick.labelsize": 9.5,
    "ytick.color": INK,
    "ytick.labelsize": 9.5,
}


@contextmanager
def style() -> Iterator[None]:
    """Apply the style within a `with` block, or to a function as `@style()`."""
    import matplotlib as mpl
    import matplotlib.pyplot as plt
    from matplotlib.rcsetup import cycler

    from curvewise.present.figure import SETTINGS_LOCK

    with SETTINGS_LOCK:
        # A notebook's backend changes settings as it starts, which must not be undone on exit.
        plt.draw_if_interactive()
        with mpl.rc_context({**_SETTINGS, "axes.prop_cycle": cycler(color=PALETTE)}):
            yield


def new_figure(size: tuple[float, float] = SIZE) -> "Figure":
    """An empty figure, `size` in inches, that `plt.show()` and notebooks will display."""
    import matplotlib.pyplot as plt

    from curvewise.present import figure

    return plt.figure(figsize=size, dpi=DPI, layout="constrained", FigureClass=figure.Figure)


def axes(ax: "Axes | None" = None, size: tuple[float, float] = SIZE) -> "Axes":
    """The axes that the user passed, or else those of a new figure."""
    return new_figure(size).add_subplot() if ax is None else ax


def figure_of(ax: "Axes") -> "Figure":
    """The whole figure, even of axes in a subfigure."""
    return cast("Figure", ax.get_figure(root=True))


def plain(text: object) -> str:
    """Users' text, made safe for a label: never read as mathematics, nor hidden from a legend."""
    escaped = printable(text).replace("$", r"\$")
    # Legends skip labels that begin with an underscore.
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped
