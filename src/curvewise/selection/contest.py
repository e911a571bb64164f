"""Fits the candidates to the same rows, and scores them."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from curvewise.data.new_rows import gather_more
from curvewise.data.rows import Rows
from curvewise.errors import FitError, InputError
from curvewise.fitting import plain_noise, undecided_within
from curvewise.kernels.arrays import Array
from curvewise.optimise.pipeline import with_chosen_noise
from curvewise.probability.arguments import finite, fraction, whole
from curvewise.regression.folds import deal, hold_out
from curvewise.results.curve import Curve
from curvewise.results.fit import Fit
from curvewise.selection import criteria, validation
from curvewise.selection.candidates import Candidate, Reductions

_MOST_CLUSTER_FOLDS = 20


class Contest:
    """Holds the fits, and works out their errors only if the criterion or the reader needs them.

    `known` has the outcomes, by name, of candidates that were already fitted under `plain_noise`.
    """

    def __init__(
        self,
        rows: Rows,
        candidates: Sequence[Candidate],
        by: str,
        *,
        folds: int,
        test: Any,
        train_weight: float,
        truth: Callable[[Array], Any] | None,
        seed: int,
        known: Mapping[str, Curve | FitError],
    ) -> None:
        self.rows, self.by = rows, criteria.as_criterion(by)
        self.candidates = self._given = candidates
        self.train_weight = float(finite(train_weight, "train_weight", 0))
        self._check(truth, has_test_rows=isinstance(test, tuple | list))
        if rows.clusters is not None and self.by in ("evidence", "loo"):
            # These count each row as independent, so whole clusters are held out instead.
            self.by, folds = "cv", min(len(np.unique(rows.clusters)), _MOST_CLUSTER_FOLDS)
        self.folds: list[Any] = []
        self.test_rows: Rows | None = None
        if self.by == "cv":
            self.folds = deal(rows, whole(folds, "folds", 2), seed)
        elif self.by == "holdout" and isinstance(test, tuple | list):
            self.test_rows = _as_test_rows(test, rows)
        elif self.by == "holdout":
            self.folds = [hold_out(rows, fraction(test, "test"), seed)]
        self._run(plain_noise(rows), truth, known)
        self._choose_noise(truth)

    def _run(self, noise: Any, truth: Any, known: Mapping[str, Curve | FitError]) -> None:
        """Fit and score the candidates, with this noise for those that left it open."""
        candidates = [each.under(noise) for each in self._given]
        reductions = Reductions(self.rows, candidates)
        self.outcomes = [known.get(each.name) or reductions.fit(each) for each in candidates]
        self.candidates = candidates
        self.scores = self._scores(truth)

    def _choose_noise(self, truth: Any) -> None:
        """The best model by least squares chooses for all, or a wrong one could hide in its noise.

        Only the evidence can rank them under that noise. With other criteria they keep their ranks.
        """
        support = criteria.support_of(self.by, self.scores, self.tested, self.estimates_noise)
        fits: list[Any] = self.outcomes
        undecided = [i for i, candidate in enumerate(self._given) if candidate.is_undecided]
        if not (named := [i for i in undecided if isinstance(fits[i], Fit)]):
            return
        best = max(named, key=lambda i: support[i])
        problem = fits[best].problem
        is_plain = problem.noise.argument == "normal" and self.rows.sigma_x is None
        if not is_plain or problem.model.random:
            return
        noise: Any = undecided_within(problem.noise, self.rows, problem.prior, problem.solver)
        problem = replace(problem, noise=noise)
        chosen = Fit(*with_chosen_noise(problem, fits[best].solution))
        fits[best], noise = chosen, chosen.problem.noise
        if self.by == "evidence" and noise.argument not in ("auto", "normal", "misfit"):
            with suppress(InputError):
                self._run(noise, truth, {})

    @property
    def tested(self) -> int:
        """How many rows the test error is taken on, or how many clusters."""
        if (clusters := self.rows.clusters) is not None and self.folds:
            return len(np.unique(clusters[np.concatenate(self.folds)]))
        return self.test_rows.n if self.test_rows else sum(map(len, self.folds)) or self.rows.n

    @property
    def estimates_noise(self) -> bool:
        return not self.rows.has_sigma or any(c.options.get("rescale") for c in self.candidates)

    @cached_property
    def errors(self) -> Array:
        """The training errors, then the test errors: by leaving one out if no rows are held out."""
        if self.folds:
            splits = validation.Splits(self.rows, self.folds, self.candidates)
            return self.each(splits.errors, (math.nan, math.nan)).T
        rows = self.rows.held()
        train = self.each(lambda fit, each: validation.training_error(fit, each, rows))
        return np.array([train, self.each(self._test_error)])

    def each(self, measure: Callable[[Curve, Candidate], Any], failed: Any = math.nan) -> Array:
        pairs = zip(self.outcomes, self.candidates, strict=True)
        return np.array([failed if isinstance(f, FitError) else measure(f, c) for f, c in pairs])

    def _test_error(self, fit: Curve, candidate: Candidate) -> float:
        if self.test_rows is not None:
            return validation.error_on(fit, self.test_rows)
        if self.by == "loo":
            return validation.leave_one_out(fit, candidate, self.rows)
        return validation.quick_leave_one_out(fit, self.rows)

    def _scores(self, truth: Any) -> Array:
        by, rows, weight = self.by, self.rows, self.train_weight
        if by == "evidence":
            return self.each(lambda fit, _: fit.log_evidence)
        if by == "truth":
            return self.each(lambda fit, _: criteria.distance_from(truth, fit, rows))
        if by in criteria.PREDICTIVE:
            train, test = self.errors
            mixed = weight * train + (1 - weight) * test if weight < 1 else train
            return np.maximum(mixed, criteria.rounding_error(rows))
        return self.each(lambda fit, _: criteria.information(fit, rows, by))

    def _check(self, truth: Any, has_test_rows: bool) -> None:
        by = self.by
        if not 0 <= self.train_weight <= 1:
            raise InputError(f"train_weight must lie between 0 and 1, not {self.train_weight:g}.")
        if self.train_weight and by not in criteria.PREDICTIVE:
            raise InputError('train_weight needs a test error. Pass by="holdout", "cv" or "loo".')
        if by in ("aicc", "bic") and self.rows.clusters is not None:
            raise InputError('AICc and BIC count rows as independent. With cluster, pass by="cv".')
        if has_test_rows and (by != "holdout" or self.rows.groups is not None):
            raise InputError('test=(x, y) goes with by="holdout", and without groups.')
        if (by == "truth") != callable(truth):
            raise InputError('by="truth" and a function truth= go together. Pass both or neither.')
        for each in self.candidates:
            is_matrix = getattr(each.options.get("noise"), "name", None) == "covariance"
            if by == "evidence" and not each.prior.has_evidence:
                raise InputError(
                    f'The lasso has no evidence, so "{each.name}" cannot be ranked by it. '
                    'Pass by="cv" or by="loo".'
                )
            if by in ("cv", "holdout") and not has_test_rows and is_matrix:
                raise InputError('Rows cannot be held out of a Covariance. Pass by="evidence".')


def _as_test_rows(test: Any, rows: Rows) -> Rows:
    if len(test) not in (2, 3):
        raise InputError("test must be a share of the rows, (x, y) or (x, y, sigma).")
    x, y, sigma = [*test, None][:3]
    if sigma is not None and not rows.has_sigma:
        raise InputError("The test rows have sigma but the others do not. Give it to both or none.")
    added = gather_more(rows, x, y, sigma)
    if not added.n:
        raise InputError("There are no test rows: they are empty, or every one lacks a value.")
    return added
