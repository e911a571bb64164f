"""The lessons as one HTML page that holds its own pictures, runs no script and needs no network."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

from curvewise.present.synopsis import Synopsis


class Page(NamedTuple):
    name: str
    part: str
    summary: Synopsis
    png: bytes
    command: str
    program: str

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


def render_course(pages: Sequence[Page]) -> str:
    from jinja2 import Environment

    source = files(__package__).joinpath("course.html").read_text("utf-8")
    return Environment(autoescape=True, trim_blocks=True).from_string(source).render(pages=pages)
