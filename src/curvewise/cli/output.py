"""What the subcommands print and write."""

import json
import os
import sys
from collections.abc import Iterable
from glob import glob
from pathlib import Path
from typing import Any

import click

from curvewise.errors import InputError
from curvewise.present.escaping import printable
from curvewise.present.listing import Listing
from curvewise.present.synopsis import Displayed, Synopsis

FORMATS = ("text", "csv", "markdown", "latex", "html")
FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="Print only the table, in this form. CSV has every digit.",
)


def say(text: str, colour: bool = False) -> None:
    """Print a result. Signs that the terminal's encoding lacks are spelt out."""
    encoding = sys.stdout.encoding or "utf-8"
    text = text.removesuffix("\n").encode(encoding, "backslashreplace").decode(encoding)
    click.echo(text, color=colour)


def remark(text: str) -> None:
    """One line beside the result, which stays out of pipes."""
    click.echo(printable(text), err=True)


def print_summary(result: Displayed | Synopsis) -> None:
    synopsis = result if isinstance(result, Synopsis) else result.summary()
    colour = (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )
    say(synopsis.to_text(colour), colour)


def print_table(table: Listing, form: str) -> None:
    say(getattr(table, f"to_{form}")())


def print_json(value: Any) -> None:
    say(json.dumps(value, indent=2, allow_nan=False))


def check_outputs(inputs: Iterable[str], **outputs: str | None) -> None:
    """Refuse, before any work, paths that cannot be written or that would overwrite an input.

    Each keyword is the name of an option, such as `plot=path`.
    """
    read = [Path(path) for pattern in inputs for path in (pattern, *glob(pattern, recursive=True))]
    if "-" in inputs:
        read.append(Path("/dev/stdin"))
    taken: dict[Path, str] = {}
    for option, name in outputs.items():
        if name is None:
            continue
        path = Path(name)
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(
                f"--{option} needs the name of a file in a folder that exists, not {name!r}."
            )
        if path.exists() and any(other.exists() and path.samefile(other) for other in read):
            raise InputError(f"--{option} {name} would overwrite the input. Choose another name.")
        if (earlier := taken.setdefault(path.resolve(), option)) != option:
            raise InputError(
                f"--{earlier} and --{option} both name {name}. Give each its own file."
            )
        if option == "plot" and path.suffix.lower() not in FIGURE_SUFFIXES:
            raise InputError(f"--plot {name} must end in one of {', '.join(FIGURE_SUFFIXES)}.")
