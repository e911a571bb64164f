"""`compare`: several models of the same rows, ranked."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from curvewise.data.columns import ColumnLike, ColumnsLike
from curvewise.data.frames import DataLike
from curvewise.data.windows import windowed
from curvewise.display.summary import facts_of_rows, title_of
from curvewise.errors import FitError
from curvewise.inference.immutable import Immutable, read_only
from curvewise.kernels.arrays import Array
from curvewise.models.short_names import has_responses
from curvewise.present.choosing import draw_comparison
from curvewise.present.listing import Listing, Rounded
from curvewise.present.numbers import with_error
from curvewise.present.synopsis import Displayed, Synopsis
from curvewise.probability.arguments import whole
from curvewise.results.average import Average
from curvewise.results.curve import Curve
from curvewise.selection.candidates import Entries, as_candidates, origin_of, sweep_of
from curvewise.selection.contest import Contest
from curvewise.selection.criteria import CRITERIA, PREDICTIVE, support_of
from curvewise.selection.laws import AUTOMATIC, CLOSE, objection_to, suitable_laws
from curvewise.streams.sources import find_any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A model with less weight than this is left out of the average.
_NEGLIGIBLE = 1e-9
_SHOWN_LAWS = 5


def compare(
    x: ColumnsLike,
    y: ColumnsLike,
    models: Entries | None = None,
    by: str = "evidence",
    *,
    data: DataLike | None = None,
    sigma: ColumnsLike | None = None,
    sigma_x: ColumnsLike | None = None,
    groups: ColumnLike | None = None,
    trials: ColumnLike | None = None,
    censored: ColumnLike | None = None,
    cluster: ColumnLike | None = None,
    within: ColumnLike | None = None,
    exclude: ColumnLike | None = None,
    folds: int = 5,
    test: float | Sequence[ColumnsLike] = 0.25,
    train_weight: float = 0.0,
    truth: Callable[[Array], ArrayLike] | None = None,
    seed: int = 0,
    **options: Any,
) -> "Comparison":
    """Fit several models to the same rows, and rank them.

    Parameters
    ----------
    x, y, data, sigma, sigma_x, groups, trials, censored, cluster, within, exclude
        As for `fit`.
    models : list or dict, optional
        Entries, or entries by name. An entry is a model, a pair of a model and its prior, or a dict
        such as `{"model": "poly:9", "noise": "robust"}`. By default, every short name that suits
        the data, and the automatic curve.
    by : {"evidence", "loo", "cv", "holdout", "aicc", "bic", "truth"}
        The criterion: the marginal likelihood; the leave-one-out, k-fold or hold-out error; an
        information criterion; or the distance from `truth`.
    folds : int
        How many folds "cv" makes.
    test : float or (x, y)
        For "holdout", the share of the rows to hold out, or other rows.
    train_weight : float
        h in the score h * training error + (1 - h) * test error.
    truth : callable, optional
        For "truth", the function whose distance from each fit is integrated.
    seed : int
        Sets the folds, and whatever is random in the fits.
    **options
        Other arguments of `fit`, for every entry that does not set its own.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> x, y = range(8), [0.1, 0.9, 4.2, 8.8, 16.1, 25.2, 35.8, 49.0]
    >>> cw.compare(x, y, ["poly:1", "poly:2", "poly:4"]).best.model
    Polynomial(2)
    """
    options["seed"] = seed = whole(seed, "seed", 0, 2**63 - 1)
    candidates = [] if models is None else as_candidates(models, options)
    columns = {"x": x, "y": y, "sigma": sigma, "sigma_x": sigma_x, "groups": groups}
    columns |= {"trials": trials, "censored": censored, "cluster": cluster}
    are_several = any(has_responses(candidate.model, y) for candidate in candidates)
    rows = find_any(data, columns, origin_of(candidates), None, are_several).held()
    rows = windowed(rows, within, exclude)
    candidates, known = (candidates, {}) if candidates else suitable_laws(rows, options)
    contest = Contest(
        rows,
        candidates,
        by,
        folds=folds,
        test=test,
        train_weight=train_weight,
        truth=truth,
        seed=seed,
        known=known,
    )
    return LawComparison(contest) if models is None else Comparison(contest)


class Comparison(Immutable, Displayed):
    """Models ranked `by` one criterion. `ranking` has their positions, from the best down.

    `names`, `fits`, `scores`, `weights` and the errors are in the order in which the models were
    given. A model whose fit failed has None in `fits`, a score of NaN and no weight.
    """

    by: str
    names: tuple[str, ...]
    fits: tuple[Curve | None, ...]
    scores: Array
    weights: Array
    ranking: tuple[int, ...]
    _contest: Contest

    def __init__(self, contest: Contest) -> None:
        by, scores = contest.by, contest.scores
        support = support_of(by, scores, contest.tested, contest.estimates_noise)
        if not np.isfinite(support).any():
            errors = [each for each in contest.outcomes if isinstance(each, FitError)]
            reason = errors[0] if errors else "Add rows, or use models with fewer parameters."
            raise FitError(f"No model has a finite {CRITERIA[by]}. {reason}")
        weights = np.exp(support - support.max())
        sizes = contest.each(lambda fit, _: fit.n - fit.dof)
        self.__dict__.update(
            by=by,
            names=tuple(each.name for each in contest.candidates),
            fits=tuple(None if isinstance(each, FitError) else each for each in contest.outcomes),
            scores=read_only(scores),
            weights=read_only(weights / weights.sum()),
            ranking=tuple(np.lexsort([sizes, -scores if by == "evidence" else scores]).tolist()),
            _contest=contest,
        )

    @property
    def best(self) -> Curve:
        """The fit of the best model to all the rows."""
        best = self.fits[self.ranking[0]]
        assert best is not None
        return best

    @cached_property
    def average(self) -> Average:
        """The weighted average of the fits, whose band includes the doubt about the model."""
        pairs = zip(self.fits, self.weights.tolist(), strict=True)
        kept = [(fit, weight) for fit, weight in pairs if fit is not None and weight > _NEGLIGIBLE]
        return Average([fit for fit, _ in kept], [weight for _, weight in kept])

    @property
    def train_error(self) -> Array:
        """The mean squared residual, over sigma, on the rows that were fitted."""
        return read_only(self._contest.errors[0])

    @property
    def test_error(self) -> Array:
        """The same on held-out rows for "cv" and "holdout", and otherwise by leaving one out."""
        return read_only(self._contest.errors[1])

    def table(self) -> Listing:
        """One line for each model, the best first."""
        return self._table(self.ranking)

    def _table(self, shown: Sequence[int]) -> Listing:
        columns: dict[str, Any] = {
            "model": self.names,
            "weight": [Rounded(weight, f"{weight:.3f}") for weight in self.weights.tolist()],
        }
        if self.by not in PREDICTIVE or self._contest.train_weight:
            columns["score" if self.by in PREDICTIVE else CRITERIA[self.by]] = self.scores.tolist()
        columns["parameters"] = [
            None if fit is None else Rounded(fit.n - fit.dof, f"{round(fit.n - fit.dof, 1):g}")
            for fit in self.fits
        ]
        for label, errors in (("train error", self.train_error), ("test error", self.test_error)):
            columns[label] = [_to_four_digits(error) for error in errors.tolist()]
        return Listing(columns, ([cells[i] for cells in columns.values()] for i in shown))

    def summary(self) -> Synopsis:
        contest, first = self._contest, self.ranking[0]
        facts = [
            *facts_of_rows(contest.rows),
            ("ranked by", self._rule()),
            ("best", f"{self.names[first]}, with weight {self.weights[first]:.3f}"),
            ("errors", f"{self._error_label()}; tested {self._test_label()}"),
        ]
        findings = [
            ("failed", f"{name}: {outcome if fit is None else 'A fit to part of the rows failed.'}")
            for name, outcome, fit, score in zip(
                self.names, contest.outcomes, self.fits, self.scores, strict=True
            )
            if math.isnan(score)
        ]
        title = f"Models of {title_of(contest.rows)}"
        return Synopsis(title, facts, [self.table()], findings)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, in the order given. A number that is not finite is None."""
        plain: dict[str, Any] = {"by": self.by, "best": self.names[self.ranking[0]]}
        plain.update(names=list(self.names), ranking=list(self.ranking))
        for name in ("scores", "weights", "train_error", "test_error"):
            plain[name] = [v if math.isfinite(v) else None for v in getattr(self, name).tolist()]
        return plain

    def plot(self) -> "Figure":
        """The training and test error of each model, and its weight."""
        return self._plot(list(range(len(self.names))))

    def _plot(self, shown: list[int]) -> "Figure":
        train, test = self._contest.errors[:, shown]
        errors = {"training": train, f"test, {self._test_label()}": test}
        sweep = sweep_of([self._contest.candidates[i] for i in shown])
        labels = self._error_label(), self._rule()
        return draw_comparison(sweep, errors, self.weights[shown], labels)

    def _rule(self) -> str:
        share = self._contest.train_weight
        mixed = f"{share:g} × train error + {1 - share:g} × test error"
        return mixed if share else CRITERIA[self.by]

    def _error_label(self) -> str:
        return "mean squared residual" + " over sigma" * self._contest.rows.has_sigma

    def _test_label(self) -> str:
        if self.by == "cv":
            whole = " of whole clusters" * bool(self._contest.rows.cluster_names)
            return f"in {len(self._contest.folds)} folds{whole}"
        if self.by == "holdout":
            return f"on {self._contest.tested:,} other rows"
        return "leaving one out"


class LawComparison(Comparison):
    """The laws that suit the data, with the automatic curve as a yardstick."""

    def __init__(self, contest: Contest) -> None:
        # They were screened by least squares, and may fail the same checks under their own noise.
        shape = contest.candidates[-1].options.get("shape")
        for i, outcome in enumerate(contest.outcomes[1:-1], 1):
            if not isinstance(outcome, FitError) and (error := objection_to(outcome, shape)):
                contest.outcomes[i], contest.scores[i] = error, math.nan
        if contest.by == "evidence":
            contest.scores[-1] -= CLOSE
        super().__init__(contest)

    def plot(self) -> "Figure":
        """The training and test error of the best laws, and their weights."""
        return self._plot(self._leaders(2 * _SHOWN_LAWS))

    @property
    def _laws(self) -> list[int]:
        """The positions of the laws that have a fit, from the best down."""
        return [i for i in self.ranking if self.names[i] != AUTOMATIC and self.fits[i] is not None]

    def _leaders(self, count: int) -> list[int]:
        """The positions of the best laws and of the automatic curve, by rank."""
        best = self._laws[:count]
        return [i for i in self.ranking if i in best or self.names[i] == AUTOMATIC]

    def summary(self) -> Synopsis:
        laws = self._laws
        lines = (line for i in laws[:_SHOWN_LAWS] for line in self._lines_of(i))
        tables = [self._table(self._leaders(_SHOWN_LAWS)), Listing(("law", "parameters"), lines)]
        automatic = self.fits[-1].solution.findings if self.fits[-1] else ()
        findings: list[tuple[str, str]] = [each for each in automatic if each.code == "wrong_shape"]
        odds = 1.0 if self.by == "evidence" else math.exp(CLOSE)
        if odds * self.weights[laws[0]] < self.weights[-1]:
            message = (
                "No law comes close to the automatic curve, so none of them describes these data. "
                "Use that curve, or compare formulas of your own."
            )
            findings.append(("no_law", message))
        note = f"These are the best of {len(laws)} laws that suit the data. table() has them all."
        notes = [note] * (len(laws) > _SHOWN_LAWS)
        return replace(super().summary(), tables=tables, findings=findings, notes=notes)

    def _lines_of(self, index: int) -> Iterator[tuple[str, str]]:
        """The law's name and formula, beside one line for each parameter."""
        fit: Any = self.fits[index]
        estimates = zip(fit.model.names, fit.params, fit.stderr, strict=True)
        values = [f"{name} = {' ± '.join(with_error(*pair))}" for name, *pair in estimates]
        return zip_longest([f"{self.names[index]}:", f"  {fit.model}"], values, fillvalue="")


def _to_four_digits(number: float) -> Rounded | float:
    return Rounded(number, f"{number:.4g}") if math.isfinite(number) else number
