"""One HTML page that holds its own pictures, runs no script and needs no network."""

import base64
import io
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from curvewise.present.escaping import printable
from curvewise.present.listing import Listing
from curvewise.present.style import DPI, style
from curvewise.present.synopsis import Synopsis

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Image(NamedTuple):
    address: str
    description: str


def image_of(draw: Callable[["Figure"], Any], size: tuple[float, float], description: str) -> Image:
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


def render_report(
    summary: Synopsis,
    curve: Image | None,
    correlations: Listing | None,
    ellipses: Sequence[Image],
    call: str,
    version: str,
) -> str:
    from jinja2 import Environment

    def tidy(value: Any) -> Any:
        return printable(value) if type(value) is str else value

    source = files(__package__).joinpath("report.html").read_text("utf-8")
    template = Environment(autoescape=True, trim_blocks=True, finalize=tidy).from_string(source)
    return template.render(
        summary=summary,
        curve=curve,
        correlations=correlations,
        ellipses=ellipses,
        call=call,
        version=version,
    )
