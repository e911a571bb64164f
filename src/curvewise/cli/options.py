"""Options in titled sections, so that a long --help can be read."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import click

Decorator = Callable[[Any], Any]
# What was typed, by the name of each option.
Options = dict[str, Any]


class _Option(click.Option):
    def __init__(self, *arguments: Any, title: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.title = title


class Command(click.Command):
    """Lists its options by section."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(context) if isinstance(each, click.Option)]
        for title, members in groupby(options, lambda each: getattr(each, "title", "Other")):
            with formatter.section(title):
                formatter.write_dl(
                    list(filter(None, (m.get_help_record(context) for m in members)))
                )


def option(flags: str, metavar: str | None, text: str, **settings: Any) -> dict[str, Any]:
    """The arguments of one option of a `section`. `flags` are separated by spaces."""
    return {"param_decls": flags.split(), "metavar": metavar, "help": text, **settings}


def section(title: str, *options: dict[str, Any]) -> Decorator:
    def add(command: Any) -> Any:
        for settings in map(dict, reversed(options)):
            flags = settings.pop("param_decls")
            command = click.option(*flags, cls=_Option, title=title, **settings)(command)
        return command

    return add
