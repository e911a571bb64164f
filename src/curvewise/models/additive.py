"""The additive model: f(x) = mean + f1(x1) + f2(x2) + ..., where each term averages zero.

Hastie and Tibshirani (1986), "Generalized additive models", Statistical Science 1, 297.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source, plain_variables
from curvewise.errors import InputError
from curvewise.kernels import hermite
from curvewise.kernels.arrays import Array, IntVector
from curvewise.models.base import Model, as_matrix
from curvewise.models.effects import Effect, factor, smooth

# The knots of all the smooths together, the rows that a column needs to bend, and the columns.
_MOST_KNOTS, _ROWS_PER_COLUMN, _MOST_COLUMNS = 600, 5, 150
_SAMPLED_ROWS = 1 << 16


class Additive(Model):
    """A sum of one smooth curve for each column of x. It is the default for several columns.

    The evidence may make each curve straight, or drop it. A column of text is a factor.

    Examples
    --------
    >>> x = np.random.default_rng(0).random((200, 3))
    >>> fit = cw.fit(x, np.sin(6 * x[:, 0]) + x[:, 1], cw.Additive(), sigma=0.1)
    >>> [term.form for term in fit.terms.values()]
    ['curved', 'straight', 'absent']
    """

    has_constant = is_linear = is_additive = True
    curve_rows, gram_rows = 1 << 13, 1 << 16
    # The term of each column, with the place of its coefficients.
    effects: list[tuple[Effect, slice]]
    # All of them as `kernels.hermite` takes them, and the map from coefficients to its entries.
    knots: Array
    edges: IntVector
    mixing: Array

    @staticmethod
    def can_bend(rows: Source) -> bool:
        """Whether there are enough rows, and few enough columns, to look for curves."""
        return rows.columns <= min(rows.n / _ROWS_PER_COLUMN - 1, _MOST_COLUMNS)

    def bind(self, rows: Source) -> Self:
        names = rows.labels.x or plain_variables(rows.columns)
        levels = rows.labels.levels or ((),) * rows.columns
        if self.is_bound:
            self._require_columns(rows.labels.x, levels)
            return self
        x = as_matrix((rows.held() if rows.in_memory else rows.sample(_SAMPLED_ROWS)).x)
        most = min(max(round(5 * rows.n**0.22), 8), 40, _MOST_KNOTS // rows.columns)
        most = most if self.can_bend(rows) else 2
        effects = [
            factor(name, values, own) if own else smooth(name, values, most)
            for name, values, own in zip(names, x.T, levels, strict=True)
        ]
        return self.of(effects, rows.origin)

    def _require_columns(self, names: tuple[str, ...], levels: tuple[tuple[str, ...], ...]) -> None:
        own = tuple(effect.name for effect, _ in self.effects)
        is_mixed_up = names != own and not set(names).isdisjoint(own)
        if is_mixed_up or levels != tuple(effect.levels for effect, _ in self.effects):
            raise InputError(
                f"The model was fitted to the columns {list(own)}. Pass the same ones in the same "
                "order, and the same levels of each factor, or use update."
            )

    @classmethod
    def of(cls, effects: Sequence[Effect], origin: np.datetime64 | None) -> Self:
        """The bound model with these terms."""
        model, names = cls(), [name for effect in effects for name in effect.names]
        model.names = ("mean" + "_" * ("mean" in names), *names)
        if len(set(model.names)) < model.size:
            raise InputError("The columns of x need distinct names. Rename them.")
        stops = accumulate((effect.size for effect in effects), initial=1)
        model.effects = [(e, slice(j, j + e.size)) for e, j in zip(effects, stops, strict=False)]
        model.knots = np.concatenate([effect.knots for effect in effects])
        model.edges = np.cumsum([0, *(len(effect.knots) for effect in effects)])
        # The first spline carries the constant.
        model.mixing = np.zeros((2 * len(model.knots), model.size))
        model.mixing[: 2 * model.edges[1] : 2, 0] = 1
        model.conversion = np.zeros((2, model.size, model.size))
        np.fill_diagonal(model.conversion[0], 1)
        for (effect, place), first in zip(model.effects, 2 * model.edges, strict=False):
            model.mixing[first : first + len(effect.entries), place] = effect.entries
            plain = slice(place.start, place.start + effect.plain)
            model.conversion[0, plain, plain] = effect.conversion
        model.is_bound, model.origin = True, origin
        return model

    @property
    def needs_range(self) -> bool:
        return not self.is_bound

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        curve, entries = np.zeros(len(x)), self.mixing[:, 1:] @ coefficients[1:]
        hermite.evaluate(curve, as_matrix(x), self.knots, self.edges, entries)
        return curve + coefficients[0]

    def jacobian(self, x: Array, coefficients: Array) -> Array:
        block = np.ones((self.size, len(x)))
        for (effect, place), column in zip(self.effects, as_matrix(x).T, strict=True):
            block[place] = effect.at(column)
        return block

    def less_known(self, x: Array, y: Array) -> Array:
        return y

    def gram_part(self, coefficients: Array, rows: Rows) -> Array:
        is_level = not coefficients[1:].any()
        y = rows.y - (coefficients[0] if is_level else self.evaluate(rows.x, coefficients))
        sums = np.zeros((len(self.mixing) + 1,) * 2)
        hermite.accumulate(sums, as_matrix(rows.x), y, rows.sigmas, self.knots, self.edges)
        upper, products = np.triu(sums[:-1, :-1]), np.empty((self.size + 1,) * 2)
        products[:-1, :-1] = self.mixing.T @ (upper + np.triu(upper, 1).T) @ self.mixing
        products[:-1, -1], products[-1] = sums[:-1, -1] @ self.mixing, sums[-1, -1]
        return np.triu(products)
