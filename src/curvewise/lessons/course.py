"""Finds the lessons, checks their settings, runs them, and writes them out as a page."""

import inspect
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import pyplot
from matplotlib.figure import Figure

from curvewise.errors import InputError, suggest
from curvewise.present.course import Page, render_course
from curvewise.present.listing import Listing, Rounded
from curvewise.present.style import style
from curvewise.present.synopsis import Displayed, Synopsis
from curvewise.present.writing import Location, as_path, replacing, write_text

_PARTS = {
    "Least squares": "line-fits repeats overfitting regularisation bias-variance double-descent "
    "gradient-descent",
    "Probability and Bayes": "coin maximum-likelihood sequential-bayes predictive-band evidence "
    "error-bars central-limit",
    "High dimensions": "high-dimensions sampling random-projection svd",
}
_PART_OF = {name: part for part, names in _PARTS.items() for name in names.split()}


class Setting(NamedTuple):
    default: float
    least: float
    most: float


class Lesson:
    """A lesson before it is run: its `title`, the paragraphs of its `text`, and its `settings`."""

    def __init__(self, name: str) -> None:
        self.name, self.part = name, _PART_OF[name]
        self._module = import_module(f"curvewise.lessons.{name.replace('-', '_')}")
        paragraphs = (" ".join(text.split()) for text in str(self._module.__doc__).split("\n\n"))
        self.title, *self.text = paragraphs
        self.settings = {
            name: Setting(parameter.default, *parameter.annotation.__metadata__[0])
            for name, parameter in inspect.signature(self._module.run).parameters.items()
        }

    @property
    def program(self) -> str:
        """The source code, without the text."""
        return inspect.getsource(self._module).split('"""', 2)[2].strip()

    def run(self, **settings: float) -> "Result":
        for name, value in settings.items():
            self._check(name, value)
        used = {name: setting.default for name, setting in self.settings.items()} | settings
        with style():
            figure, numbers, tables = self._module.run(**used)
        return Result(self, used, numbers, tuple(tables), figure)

    def _check(self, name: str, value: Any) -> None:
        if name not in self.settings:
            raise InputError(f"{self.name} has no setting {name!r}. {suggest(name, self.settings)}")
        default, least, most = self.settings[name]
        kind, word = (Integral, "whole number") if isinstance(default, int) else (Real, "number")
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        if not (is_number and least <= value <= most):
            raise InputError(f"{name} must be a {word} from {least} to {most}, not {value!r}.")

    def __repr__(self) -> str:
        return f"<Lesson {self.name}: {self.title}>"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Displayed):
    """What a lesson found. Printing it gives the text and the numbers."""

    lesson: Lesson
    settings: dict[str, float]
    numbers: dict[str, float]
    tables: tuple[Listing, ...]
    figure: Figure

    def table(self) -> Listing:
        rows = ([name, Rounded(value, f"{value:.6g}")] for name, value in self.numbers.items())
        return Listing(["quantity", "value"], rows)

    def summary(self) -> Synopsis:
        settings = ", ".join(f"{name} {value}" for name, value in self.settings.items())
        facts = [("settings", settings), ("data", "simulated")]
        tables = [*self.tables, self.table()]
        return Synopsis(self.lesson.title, facts, tables, notes=self.lesson.text)

    def save(self, folder: Location) -> Path:
        """Write the figure as NAME.png in the folder, and return its path."""
        picture, path = io.BytesIO(), _made(folder) / f"{self.lesson.name}.png"
        with style():
            self.figure.savefig(picture, format="png", dpi=130)
        with replacing(path) as file:
            file.write(picture.getvalue())
        return path


def catalogue() -> list[Lesson]:
    """All the lessons, in the order of the course."""
    return [Lesson(name) for name in _PART_OF]


def find(name: str) -> Lesson:
    if not isinstance(name, str) or name not in _PART_OF:
        raise InputError(f"There is no lesson {name!r}. {suggest(str(name), _PART_OF)}")
    return Lesson(name)


def run(name: str, **settings: float) -> Result:
    """Run a lesson. Every one has a `seed`; `find(name).settings` lists the rest."""
    return find(name).run(**settings)


def write_course(folder: Location, results: Iterable[Result] | None = None) -> Path:
    """Write each figure as PNG, and index.html, which holds them all. Returns the page's path.

    By default every lesson is run with its own settings. The figures are closed.
    """
    path = _made(folder) / "index.html"
    results = (lesson.run() for lesson in catalogue()) if results is None else results
    write_text(path, render_course(list(_pages(results, path.parent))))
    return path


def _pages(results: Iterable[Result], folder: Path) -> Iterator[Page]:
    for result in results:
        lesson, picture = result.lesson, result.save(folder).read_bytes()
        pyplot.close(result.figure)
        options = "".join(f" --{name} {value}" for name, value in result.settings.items())
        command = f"curvewise lesson {lesson.name}{options}"
        yield Page(lesson.name, lesson.part, result.summary(), picture, command, lesson.program)


def _made(folder: Location) -> Path:
    path = as_path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {path}: {error.strerror}. Choose another."
        ) from None
    return path
