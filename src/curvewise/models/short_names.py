"""Turns what users pass as a model into a `Model`."""

import re
from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import groupby
from operator import add
from typing import Any

from curvewise.errors import InputError, suggest
from curvewise.models.base import Model, Terms
from curvewise.models.bumps import Gaussians, Sigmoids
from curvewise.models.fourier import Fourier
from curvewise.models.linear import Linear
from curvewise.models.polynomial import Polynomial
from curvewise.models.splines import Splines

# Each short name, with what makes the basis from the numbers after it, and an example.
SHORT_NAMES: dict[str, tuple[Callable[..., Model], str]] = {
    "poly": (Polynomial, "poly:3"),
    "linear": (lambda: Linear(), "linear"),
    "splines": (lambda n: Splines(n), "splines:20"),
    "gaussians": (lambda n, width=None: Gaussians(n, width), "gaussians:12"),
    "sigmoids": (lambda n, width=None: Sigmoids(n, width), "sigmoids:12"),
    "fourier": (Fourier, "fourier:2:365.25"),
    "peaks": (lambda *settings: _peaks(*settings), "peaks:voigt:3"),
}


def as_model(model: Any) -> Model:
    """A model from itself, a short name such as "poly:2+fourier:2:12", a formula or a function."""
    if type(model) is Terms or getattr(model, "is_summand", False):
        from curvewise.models.sums import ModelSum

        terms = (each if isinstance(each, Model) else as_model(each) for each in model.summands)
        return ModelSum(*(term for each in terms for term in each.summands))
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        return as_model(_from_text(model))
    if isinstance(model, dict) and model:
        from curvewise.models.responses import Responses

        if any(isinstance(each, str) and each == "auto" for each in model.values()):
            raise InputError('Each response needs a model with parameters, such as "splines:8".')
        return Responses({name: as_model(each) for name, each in model.items()})
    if isinstance(model, type) and issubclass(model, Model):
        raise InputError(f"model is the class {model.__name__}. Call it: {model.__name__}(...).")
    if not callable(model):
        raise InputError(
            f"model must be a basis, a formula, a short name or a function, not {model!r:.60}. "
            'For a polynomial write cw.Polynomial(3) or "poly:3".'
        )
    from curvewise.models.formula.function import PythonFunction

    return PythonFunction(model)


def has_responses(model: Any, y: Any) -> bool:
    """Whether what a user passes is a fit of named responses."""
    if isinstance(y, dict) and (len(y) > 1 or hasattr(model, "outputs")):
        return True
    return isinstance(model, dict) or getattr(model, "has_responses", False)


@lru_cache(maxsize=256)
def _from_text(text: str) -> Model:
    terms = [term.strip() for term in re.split(r"\+(?=\s*[A-Za-z])", text)]
    if not any(":" in term for term in terms) and not {*map(str.lower, terms)} <= {*SHORT_NAMES}:
        from curvewise.models.formula.model import Formula

        return Formula(text)
    # Whatever is not a short name is the text of a formula, or a part of it.
    pieces: list[Any] = []
    for is_named, run in groupby(terms, lambda term: ":" in term or term.lower() in SHORT_NAMES):
        texts = list(run)
        pieces += [_one_term(text.lower()) for text in texts] if is_named else [" + ".join(texts)]
    return reduce(add, pieces)


def _peaks(*settings: Any) -> Model:
    """From a shape and then, in any order, a count, what is shared, "shirley" and "dips"."""
    from curvewise.models.peaks import Peaks

    shape, *rest = settings or ["gaussian"]
    words = [word for word in rest if isinstance(word, str)]
    counts: list[Any] = [number for number in rest if number not in words]
    (count,) = counts or [None]
    shared = [word for word in words if word not in ("shirley", "dips")]
    return Peaks(shape, count, shared, "shirley" in words, "dips" in words)


def _one_term(term: str) -> Model:
    name, *settings = (piece.strip() for piece in term.split(":"))
    if name not in SHORT_NAMES:
        raise InputError(f"There is no basis called {name!r:.60}. {suggest(name, SHORT_NAMES)}")
    make, example = SHORT_NAMES[name]
    try:
        other = str if name == "peaks" else float
        return make(*(int(text) if text.isdecimal() else other(text) for text in settings))
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"Cannot read the model {term!r:.60}. Write it like {example}.") from None
