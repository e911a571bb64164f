"""Reads a formula into a graph. Python's parser finds the structure; nothing is executed."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple, NoReturn

from curvewise.errors import InputError, suggest
from curvewise.models.formula.complex import lowered
from curvewise.models.formula.functions import COMPARISONS, FUNCTIONS, both, either
from curvewise.models.formula.graph import Node, imaginary, number, parameter

MAX_LENGTH = 10_000
MAX_NESTING = 40
MAX_VALUES = 1500
TAKE_A_PART = "Take its real(), imag(), abs() or angle()."

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# A module's name before a function is dropped, so that pasted NumPy code works.
_NAME = r"(?:(?:np|numpy|math)\.)?[^\W\d]\w*"
_MISSING = "an operator is missing here. Write a product with *."
_TYPESET = {"^": "**", "−": "-", "×": "*", "·": "*"}
_ARITHMETIC: dict[type, Callable[[Node, Node], Node]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Mod: FUNCTIONS["mod"].build,
    ast.BitAnd: both,
    ast.BitOr: either,
}
_COMPARISONS: dict[type, Callable[[Node, Node], Node]] = {
    ast.Lt: COMPARISONS["less"],
    ast.LtE: COMPARISONS["less_equal"],
    ast.Gt: COMPARISONS["greater"],
    ast.GtE: COMPARISONS["greater_equal"],
    ast.Eq: COMPARISONS["equal"],
    ast.NotEq: COMPARISONS["not_equal"],
}


class Parsed(NamedTuple):
    """The graph, and the names that were not `known`, in the order of their first appearance."""

    root: Node
    names: tuple[str, ...]


def parse(
    text: str, known: Mapping[str, Node], *, closed: bool = False, keeps_complex: bool = False
) -> Parsed:
    """Any name that is not `known` is a new parameter, or if `closed` an error.

    Unless it `keeps_complex` nodes, they are lowered, and the value must be real.
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text)} characters; the limit is {MAX_LENGTH}.")
    if not text.strip():
        raise InputError('The formula is empty. Write one such as "a*exp(-x/tau)".')
    reader = _Reader(text, known, closed)
    root = reader.build(reader.tree(), 0)
    if root.is_complex and not keeps_complex:
        raise InputError(f"{text!r:.80} is complex. {TAKE_A_PART}")
    return Parsed(root if keeps_complex else lowered(root, 0), tuple(reader.names))


class _Reader:
    def __init__(self, text: str, known: Mapping[str, Node], closed: bool) -> None:
        self.text, self.known, self.closed = text, known, closed
        self.names: dict[str, None] = {}
        # Python sees every name and number as "q", so its keywords and literals play no part.
        # This maps each character that Python sees to the user's token and its position.
        self.tokens: list[tuple[int, str]] = []

    def fail(self, place: int, problem: str) -> NoReturn:
        shown = "".join(letter if letter.isprintable() else " " for letter in self.text)
        before, after = shown[max(place - 30, 0) : place], shown[place : place + 30]
        raise InputError(
            f"Cannot read the formula at character {place + 1}: {problem}\n"
            f"  {before}{after}\n  {' ' * len(before)}^"
        )

    def fail_at(self, offset: int, problem: str) -> NoReturn:
        self.fail(self.tokens[offset][0] if offset < len(self.tokens) else len(self.text), problem)

    def tree(self) -> ast.expr:
        masked = self._masked(name for name in self.known if not name.isidentifier())
        try:
            return ast.parse(masked, mode="eval").body
        except SyntaxError as error:
            offset = error.offset or len(masked) + 1
            self.fail_at(offset - 1, "an operator or a value is missing here.")
        except (RecursionError, MemoryError):
            self.fail(0, f"it is nested more than {MAX_NESTING} deep.")

    def _masked(self, odd_names: Iterable[str]) -> str:
        odd = "".join(f"{re.escape(name)}|" for name in sorted(odd_names, key=len)[::-1] if name)
        value = rf"{odd}{_NUMBER}(?:[jJ]\b)?|{_NAME}"
        pattern = rf"(?P<value>{value})|(?P<sign>\*\*|[<>=!]=|[-+*/%&|<>(),])|\S"
        masked, opened, last = "", [], ""
        for match in re.finditer(pattern, self.text):
            place, token = match.start(), match.group()
            seen = "q" if match.lastgroup == "value" else _TYPESET.get(token, token)
            if match.lastgroup is None and token not in _TYPESET:
                hint = " Write only what follows the = sign." if token == "=" else ""
                self.fail(place, f"{token!r} has no meaning in a formula.{hint}")
            follows_value = last == ")" or (last == "q" and not self._may_be_called())
            if (seen == "q" and last in ("q", ")")) or (seen == "(" and follows_value):
                self.fail(place, _MISSING)
            if seen == "(":
                opened.append(place)
            elif seen == ")" and not opened:
                self.fail(place, "this bracket was never opened.")
            elif seen == ")":
                opened.pop()
            if len(opened) > MAX_NESTING:
                self.fail(place, f"it is nested more than {MAX_NESTING} deep.")
            masked, last = f"{masked}{seen} ", seen
            self.tokens += [(place, token)] * (len(seen) + 1)
        if opened:
            self.fail(opened[-1], "this bracket is never closed.")
        if masked.count("q") > MAX_VALUES:
            self.fail(0, f"it has more than {MAX_VALUES} names and numbers.")
        return masked

    def _may_be_called(self) -> bool:
        token = self.tokens[-1][1]
        return token in FUNCTIONS or not (token in self.known or re.match(_NUMBER, token))

    def build(self, tree: ast.expr, depth: int) -> Node:
        if depth > 4 * MAX_NESTING:
            self.fail_at(tree.col_offset, f"it is nested more than {MAX_NESTING} deep.")
        # A long sum parses as a deep left-hand tree, which should not count as nesting.
        chain = []
        while isinstance(tree, ast.BinOp) and type(tree.op) in _ARITHMETIC:
            chain.append(tree)
            tree = tree.left
        node = self._operand(tree, depth + 1)
        for link in reversed(chain):
            node = _ARITHMETIC[type(link.op)](node, self.build(link.right, depth + 1))
        return node

    def _operand(self, tree: ast.expr, depth: int) -> Node:
        if isinstance(tree, ast.Name):
            return self._leaf(*self.tokens[tree.col_offset])
        if isinstance(tree, ast.UnaryOp):
            operand = self.build(tree.operand, depth)
            return -operand if isinstance(tree.op, ast.USub) else operand
        if isinstance(tree, ast.Compare):
            sides = [self.build(side, depth) for side in (tree.left, *tree.comparators)]
            tests = (_COMPARISONS[type(op)](*sides[i : i + 2]) for i, op in enumerate(tree.ops))
            return reduce(operator.mul, tests)
        if not isinstance(tree, ast.Call):
            self.fail_at(tree.col_offset, "this is not one value. Decimals take a point.")
        return self._call(tree, depth)

    def _leaf(self, place: int, token: str) -> Node:
        if token in self.known:
            return self.known[token]
        if re.match(_NUMBER, token):
            if not math.isfinite(value := float(token.rstrip("jJ"))):
                self.fail(place, "this number is too large for float64.")
            return imaginary(value) if token[-1] in "jJ" else number(value)
        module, _, name = token.rpartition(".")
        if name in ("pi", "π") or (module and name == "e"):
            return number(math.e if name == "e" else math.pi)
        if self.closed:
            self.fail(place, f"there is no parameter {token!r}. {suggest(token, self.known)}")
        if module or not name.isidentifier():
            self.fail(place, f"{token!r} cannot name a parameter. Write a power with ** or ^.")
        self.names[name] = None
        return parameter(name)

    def _call(self, tree: ast.Call, depth: int) -> Node:
        place, token = self.tokens[tree.func.col_offset]
        name = token.rpartition(".")[2]
        if name not in FUNCTIONS:
            advice = suggest(name.lower(), FUNCTIONS)
            advice = advice if advice.endswith("?") else "If this is a product, write it with *."
            self.fail(place, f"there is no function {name!r}. {advice}")
        build, least, most = FUNCTIONS[name]
        if tree.keywords or not least <= len(tree.args) <= most:
            wanted = f"{least} argument{'s' * (least > 1)}{' or more' * (most > least)}"
            self.fail(place, f"{name} takes {wanted}, not {len(tree.args)}.")
        operands = [self.build(argument, depth) for argument in tree.args]
        if name in ("imag", "angle") and not operands[0].is_complex:
            self.fail(place, f"{name} is given a real value. Write the imaginary unit as 1j.")
        return build(*operands)
