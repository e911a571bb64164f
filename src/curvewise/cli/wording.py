"""The library's advice names arguments. On the command line it should name options."""

import re

_ARGUMENTS = (
    "bounds|cluster|fixed|groups?|model|noise|prior|random|readings|rescale|response|"
    "shared|sigma(?:_x)?|solver|span|start"
)
_ALREADY_BOTH = re.compile(r"\b\w+=\S* \((--[^)]+)\)")
_ARGUMENT = re.compile(
    rf"""(?<![\w'"-])({_ARGUMENTS})=(?:True|["']([^"']*)["']|\((low), (high)\)|(?=[\s,.]|$))"""
)
_PHRASES = {
    r'noise=\["(\w+)", "(\w+)"\]': r"--noise \1,\2",
    r"fit\.table\(\)(\.to_text\(\))?": "--format text",
    r"Use fit\.best for .*": "Name a model with --model.",
    r"those of fit\.best": "those of that model",
}


def as_options(message: str) -> str:
    def option(match: re.Match[str]) -> str:
        name, *values = filter(None, match.groups())
        return " ".join([f"--{name.replace('_', '-')}", *values])

    for phrase, words in _PHRASES.items():
        message = re.sub(phrase, words, message)
    return _ARGUMENT.sub(option, _ALREADY_BOTH.sub(r"\1", message))
