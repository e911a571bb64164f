"""Keeps users' text as text in terminals, pages, spreadsheets, Markdown and LaTeX."""

import html
import re
import unicodedata

_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])")
_SIGNED_NUMBER = re.compile(r"[+-][\d.]+(e[+-]?\d+)?")
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # At the start of a row, LaTeX would take these for arguments of the line break before.
    **{sign: f"{{{sign}}}" for sign in "[*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "∞": r"$\infty$",
    "−": "$-$",
    "⁻": "$^{-}$",
    "\N{OHM SIGN}": r"$\Omega$",
}


def printable(text: object) -> str:
    """One line, in which control characters are spelt out so that no terminal obeys them."""
    text = str(text)
    return text if text.isprintable() else "".join(map(_visible, text))


def as_html(text: object) -> str:
    # Notebooks typeset whatever lies between two dollar signs of one text node.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def as_spreadsheet_text(text: object) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    text = printable(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula and not _SIGNED_NUMBER.fullmatch(text) else text


def as_markdown(text: object) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", html.escape(printable(text), quote=False))


def as_latex(text: object) -> str:
    return "".join(_LATEX.get(letter) or _greek(letter) for letter in printable(text))


def _visible(letter: str) -> str:
    if letter.isprintable():
        return letter
    return " " if unicodedata.category(letter) == "Zs" else ascii(letter)[1:-1]


def _greek(letter: str) -> str:
    if letter not in _GREEK:
        return letter
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter.isupper() else name}$"
