"""The models to choose among, and fits of them all that reduce the rows as seldom as possible."""

import functools
import inspect
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from curvewise.data.rows import Rows
from curvewise.errors import FitError, InputError, suggest
from curvewise.fitting import fit_rows, pose
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import ModelLike
from curvewise.models.basis import Basis
from curvewise.models.polynomial import Polynomial
from curvewise.models.short_names import as_model
from curvewise.optimise.linear import solve_reduced
from curvewise.present.choosing import Sweep
from curvewise.priors.base import Prior
from curvewise.priors.short_names import PriorLike, as_prior
from curvewise.regression.reduction import reduce
from curvewise.results.curve import Curve
from curvewise.results.fit import Fit

# A model, a model with its prior, or a dict of arguments of `fit`.
Entry: TypeAlias = ModelLike | Sequence[ModelLike | PriorLike] | Mapping[str, Any]
Entries: TypeAlias = Iterable[Entry] | Mapping[str, Entry]

MOST_CANDIDATES = 10_000
_OPTIONS = tuple(inspect.signature(pose).parameters)[2:]


class Candidate(NamedTuple):
    """A model with the `options` of its fit. `basis` is set if a triangle is all that it needs."""

    name: str
    model: Any
    options: dict[str, Any]
    basis: Basis | None

    @property
    def prior(self) -> Prior:
        return as_prior(self.options.get("prior"))

    @property
    def is_undecided(self) -> bool:
        """Whether it leaves the noise to the data."""
        return isinstance(noise := self.options.get("noise", "auto"), str) and noise == "auto"

    def needs_only_triangle(self, rows: Rows) -> bool:
        return self.basis is not None and not rows.has_extra_columns

    def under(self, noise: Any) -> "Candidate":
        """With this noise, if it is undecided."""
        if not self.is_undecided:
            return self
        basis = self.basis if isinstance(noise, str) else None
        return self._replace(options=self.options | {"noise": noise}, basis=basis)


def as_candidates(models: Any, options: dict[str, Any]) -> list[Candidate]:
    """From a list of entries, or a dict of them by name. Their own options override `options`."""
    if isinstance(models, str) or not isinstance(models, Iterable):
        raise InputError(f"models must be a list or a dict of models, not {models!r:.60}.")
    given = models.values() if isinstance(models, Mapping) else models
    entries = list(islice(given, MOST_CANDIDATES + 1))
    if not 0 < len(entries) <= MOST_CANDIDATES:
        raise InputError(f"Give between 1 and {MOST_CANDIDATES:,} models.")
    candidates = [_candidate(as_arguments(entry), options) for entry in entries]
    names = map(str, models) if isinstance(models, Mapping) else (c.name for c in candidates)
    seen: Counter[str] = Counter()
    for index, name in enumerate(list(names)):
        seen[name] += 1
        unique = name if seen[name] == 1 else f"{name} ({seen[name]})"
        candidates[index] = candidates[index]._replace(name=unique)
    return candidates


def as_arguments(entry: Any) -> dict[str, Any]:
    """A model, a pair of model and prior, or a dict, as a dict of the arguments of `fit`."""
    if isinstance(entry, tuple) and len(entry) == 2:
        model, rest = entry
        return {"model": model, **(rest if isinstance(rest, Mapping) else {"prior": rest})}
    if not isinstance(entry, Mapping):
        return {"model": entry}
    is_of_responses = len(entry) > 1 and entry.keys().isdisjoint(["model", *_OPTIONS])
    return {"model": entry} if is_of_responses else dict(entry)


def _candidate(own: dict[str, Any], shared: dict[str, Any]) -> Candidate:
    model = own.pop("model", "auto")
    options = {**shared, **own}
    for name in options:
        if name not in _OPTIONS:
            raise InputError(f"A model cannot have {name!r}. {suggest(str(name), _OPTIONS)}")
    special = [name for name, value in options.items() if not _is_plain(name, value)]
    basis = None if special or (isinstance(model, str) and model == "auto") else as_model(model)
    words = [getattr(model, "__name__", None) or str(model)]
    words += [_describe(name, own[name]) for name in ("prior", "noise") if own.get(name)]
    words += [" and ".join(np.ravel(own["shape"]).astype(str))] if own.get("shape") else []
    words += [f"random {own['random']}".replace("'", "")] if own.get("random") else []
    return Candidate(", ".join(words), model, options, basis if isinstance(basis, Basis) else None)


def _is_plain(option: str, value: Any) -> bool:
    if option == "noise":
        return isinstance(value, str) and value in ("auto", "normal")
    return option in ("prior", "rescale", "seed") or value is None


def _describe(option: str, value: Any) -> str:
    if option == "prior" and not isinstance(value, str):
        return as_prior(value).label
    return f"{value if isinstance(value, str) else type(value).__name__} {option}"


def sweep_of(candidates: Sequence[Candidate]) -> Sweep:
    """The penalty or the degree, if that tells the candidates apart, or else their names."""
    names = [each.name for each in candidates]
    lams = [getattr(each.options.get("prior"), "lam", "") for each in candidates]
    degrees = [getattr(each.basis, "degree", "") for each in candidates]
    is_one_model = all(each.model is candidates[0].model for each in candidates)
    for label, values in (("penalty", lams * (is_one_model and all(lams))), ("degree", degrees)):
        if len(set(values)) == len(names) > 1 and not any(isinstance(v, str) for v in values):
            return Sweep(label, np.array(values, float), names)
    return Sweep("", np.arange(len(names), dtype=float), names)


class Reductions:
    """The triangles of some rows. Each basis is reduced once, and all polynomials together."""

    def __init__(self, rows: Rows, candidates: Sequence[Candidate]) -> None:
        self.rows = rows
        bases = (each.basis for each in candidates if each.basis and each.basis.is_polynomial)
        self._degree = max((basis.size - 1 for basis in bases), default=0)
        self._triangles: dict[Any, Any] = {}

    def of(self, candidate: Candidate, bound: Any) -> Any:
        """For the candidate's basis, as it is `bound` to these rows or to all."""
        frozen = candidate.prior.frozen_model
        if frozen is not None or not bound.is_polynomial:
            return self.kept((candidate.basis, frozen), bound)
        if Polynomial not in self._triangles:
            self.kept(Polynomial, Polynomial(self._degree).bind(self.rows))
        highest, size = self._triangles[Polynomial], bound.size
        matrix, rest = highest.matrix[: size + 1, : size + 1].copy(), highest.matrix[size:, -1]
        matrix[:, -1] = highest.matrix[: size + 1, -1]
        matrix[-1, -1] = math.sqrt(rest @ rest)
        return Triangle(matrix, highest.n)

    def kept(self, key: Any, bound: Basis) -> Any:
        if key not in self._triangles:
            self._triangles[key] = self._reduce(key, bound)
        return self._triangles[key]

    def fit(self, candidate: Candidate) -> Curve | FitError:
        """The candidate's fit to these rows, or the reason why there is none."""
        rows = self.rows
        try:
            if not candidate.needs_only_triangle(rows):
                return fit_rows(rows, candidate.model, **candidate.options)
            problem = pose(rows, candidate.basis, **candidate.options)
            triangle = self.of(candidate, problem.model)
            return Fit(problem, solve_reduced(problem, triangle, refine=True))
        except FitError as error:
            return error

    def _reduce(self, key: Any, bound: Basis) -> Any:
        return reduce(bound, self.rows)


class Merged(Reductions):
    """The triangles of several `parts` of the rows together, which cost nothing per row."""

    def __init__(self, parts: Sequence[Reductions], candidates: Sequence[Candidate]) -> None:
        super().__init__(parts[0].rows, candidates)
        self._parts = parts

    def _reduce(self, key: Any, bound: Basis) -> Triangle:
        return functools.reduce(Triangle.merge, (part.kept(key, bound) for part in self._parts))


def origin_of(candidates: Sequence[Candidate]) -> np.datetime64 | None:
    """The date from which an earlier fit counted, if a candidate comes from one."""
    models = (each.prior.frozen_model or each.model for each in candidates)
    origins = {getattr(model, "origin", None) for model in models} - {None}
    if len(origins) > 1:
        raise InputError("The models count dates from different days. Pass unfitted models.")
    return next(iter(origins), None)
