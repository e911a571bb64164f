"""What the subcommands print and write."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import Any

import click

from curvewise.cli.options import option, section
from curvewise.cli.wording import as_options
from curvewise.errors import InputError
from curvewise.present.escaping import printable
from curvewise.present.listing import Listing
from curvewise.present.style import style
from curvewise.present.synopsis import Displayed, Synopsis
from curvewise.present.writing import as_path, replacing

FORMATS = ("text", "csv", "markdown", "latex", "html")
FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")

PRINT_DPI = 300

FORMAT = option(
    "--format form",
    "FORM",
    "Print only the table: text, csv, markdown, latex or html. CSV has every digit.",
    type=click.Choice(FORMATS, case_sensitive=False),
)
format_option = section("Output", FORMAT)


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
    findings = [(code, as_options(message)) for code, message in synopsis.findings]
    notes = list(map(as_options, synopsis.notes))
    say(replace(synopsis, findings=findings, notes=notes).to_text(colour), colour)


def print_table(table: Listing, form: str) -> None:
    say(written(table, form))


def written(table: Listing, form: str) -> str:
    return getattr(table, f"to_{form}")().removesuffix("\n")


def print_json(value: dict[str, Any] | list[dict[str, Any]]) -> None:
    from curvewise.results.saving.text import as_text

    if isinstance(value, dict):
        say(as_text(value))
    else:
        say("[{}]".format(", ".join(as_text(record).strip() for record in value)))


def as_record(fit: Any, answers: list[Any], **more: Any) -> dict[str, Any]:
    """`to_dict()`. With anything added it still loads, but has no checksum."""
    from curvewise.results.saving.fields import plain

    record, fields = fit.to_dict(), ("name", "value", "stderr", "lower", "upper", "level")
    if answers:
        more["answers"] = [{field: getattr(each, field) for field in fields} for each in answers]
    if more:
        del record["checksum"]
    return plain(more) | record


def refuse_two_forms(options: dict[str, Any]) -> None:
    if options["as_json"] and options["form"]:
        raise InputError("--json and --format each set what is printed. Keep one.")


def draw_off_screen() -> None:
    import matplotlib

    matplotlib.use("agg")


def save_figure(draw: Callable[[], Any], path: str) -> None:
    """Write the figure that `draw` returns."""
    from matplotlib import pyplot

    draw_off_screen()
    figure = draw()
    with style(), replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=PRINT_DPI)
    pyplot.close(figure)


def check_outputs(inputs: Iterable[str], **outputs: str | list[str] | None) -> None:
    """Refuse, before any work, paths that cannot be written or that would overwrite an input.

    Each keyword is the name of an option, with its path or paths.
    """
    read = {identity for pattern in inputs for identity in _identities(pattern)}
    taken: dict[Path, str] = {}
    for flag, names in outputs.items():
        for name in [names] if isinstance(names, str) else names or []:
            path = as_path(name)
            if path.is_dir() or not path.parent.is_dir():
                raise InputError(f"--{flag} needs a file in a folder that exists, not {name!r}.")
            if path.is_file() and _identity(path.stat()) in read:
                raise InputError(f"--{flag} {name} would overwrite an input. Choose another name.")
            if earlier := taken.get(path.resolve()):
                raise InputError(f"--{earlier} and --{flag} would both write {name}. Rename one.")
            if (
                flag in ("plot", "profile", "ellipse")
                and path.suffix.lower() not in FIGURE_SUFFIXES
            ):
                raise InputError(
                    f"--{flag} {name} must end in one of {', '.join(FIGURE_SUFFIXES)}."
                )
            taken[path.resolve()] = flag


def _identities(pattern: str) -> list[tuple[int, int]]:
    """Of the files that a path or pattern means, by which links to them are known too."""
    if pattern == "-":
        with suppress(OSError):
            return [_identity(os.fstat(sys.stdin.fileno()))]
    pattern = os.path.expanduser(pattern)
    paths = filter(os.path.exists, [pattern, *glob(pattern, recursive=True)])
    return [_identity(os.stat(path)) for path in paths]


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
