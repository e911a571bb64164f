"""What every model provides."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from curvewise.data.columns import as_numbers
from curvewise.data.gathering import gather
from curvewise.data.predictors import as_predictors
from curvewise.data.rows import EMPTY, Rows
from curvewise.data.source import Source
from curvewise.errors import InputError, suggest
from curvewise.kernels import gram
from curvewise.kernels.arrays import Array
from curvewise.kernels.householder import complete_block
from curvewise.kernels.threads import in_blocks, run_ranges
from curvewise.linalg.banded import BandedTriangle
from curvewise.linalg.triangle import Triangle
from curvewise.models.structure import Structure

# A dense triangle of this many parameters takes 200 MB.
MAX_PARAMETERS = 5000
# The numbers in one block of columns: enough to hide the cost of a call, few enough for cache.
BLOCK_NUMBERS = 1 << 17


class Model:
    """A family of curves f(x; u).

    A model of your own sets `names` and defines `value_and_jacobian`. It then works with every
    noise, prior, bound and interval, in groups and in batches. Set `is_linear` if the curve is
    linear in its parameters.

    Notes
    -----
    The coefficients u are the well-conditioned form in which a model computes. Users see the
    parameters `conversion[0] @ u`, where `conversion` holds the high and low parts of an upper
    triangle, or u itself where that is None. If they are named in another order, `param_places`
    says where each is in that product. Only a model that `bind` returned can compute.

    Examples
    --------
    >>> class Growth(cw.Model):
    ...     names = ("a", "k")
    ...     def value_and_jacobian(self, x, theta):
    ...         shape = np.exp(theta[1] * x)
    ...         return theta[0] * shape, np.column_stack([shape, theta[0] * x * shape])
    >>> cw.fit([0, 1, 2, 3], [1.0, 2.0, 4.0, 8.0], Growth()).params.round(3)
    array([1.   , 0.693])
    """

    # The formula's graph, if it has one. That allows compiling, and starts from its structure.
    program: Any = None
    # The error of a column of the Jacobian as a share of its length, if that exceeds rounding.
    jacobian_error: float = 0.0
    # A step shorter than this many standard errors is lost in the error of its own values.
    precision: float = 1e-8
    names: tuple[str, ...]
    conversion: Array | None = None
    param_places: NDArray[np.intp] | None = None
    origin: np.datetime64 | None = None
    is_bound: bool = False
    # Whether the first coefficient multiplies a column of ones.
    has_constant: bool = False
    # Whether the curve is linear in its coefficients, so that its Jacobian is the same everywhere.
    is_linear: bool = False
    # Whether it must be given all of x in one call, and so on one thread.
    needs_all_x: bool = False
    # Whether its value at a row depends on that row alone. If not, `bind` keeps a `Grid`.
    is_pointwise: bool = True
    # Whether each row reaches only a few neighbouring columns, as `reduce_banded` needs.
    is_banded: bool = False
    # Whether it is just 1, x, x², ... in the Chebyshev coefficients of `Polynomial`.
    is_polynomial: bool = False
    # Whether it is a sum of one term for each column. Once bound, it has them as `effects`.
    is_additive: bool = False
    effects: Sequence[tuple[Any, slice]] = ()
    # The labels of the groups, if it has a curve for each.
    groups: tuple[str, ...] = ()
    # The parameters that vary normally between its groups.
    random: tuple[str, ...] = ()
    # Whether its names mean the same parameters in other terms of a sum, as a formula's do.
    shares_names: bool = False
    # Whether it is fitted as a term of a sum, even if it is the only one.
    is_summand: bool = False
    # A start that was found along with the number of its peaks.
    guess: Array | None = None
    # The parameters that follow the free ones, each with its formula: as written, and as a `Node`.
    formulas: Mapping[str, str] = {}
    ties: Mapping[str, Any] = {}
    # Whether it gives several named responses, and so takes x in the form of `data.responses`.
    has_responses: bool = False
    # Whether, once bound, it gives the two parts of a complex curve, as if they were responses.
    is_complex: bool = False

    def bind(self, rows: Source) -> "Model":
        """A copy that is set up for these rows. It keeps whatever earlier rows have frozen."""
        return self.having(is_bound=True, origin=rows.origin)

    def check_complex(self, rows: Source) -> None:
        """Refuse a complex y, unless the model is complex too."""
        if rows.is_complex and not self.is_complex:
            raise InputError(
                f"y is complex, or a pair of columns, but the model {str(self)!r:.80} is real. "
                'Write the imaginary unit as 1j, as in "R/(1 + 2j*pi*x*tau)", or fit one real y.'
            )

    def value_and_jacobian(self, x: Array, theta: Array) -> tuple[Array, Array]:
        """The curve and its derivatives.

        Parameters
        ----------
        x : ndarray
            Any rows of x, `(n,)` or `(n, k)`, in any order.
        theta : ndarray
            The parameters, in the order of `names`.

        Returns
        -------
        value : ndarray
            The curve, `(n,)`. NaN marks parameters outside the model's domain.
        jacobian : ndarray
            Its derivatives, `(n, len(names))`.
        """
        raise InputError(f"{type(self).__name__} must define value_and_jacobian(x, theta).")

    def value_and_columns(self, x: Array, coefficients: Array, columns: Any) -> Array:
        """The curve, and then a line for its derivative in each of these coefficients."""
        if type(self).value_and_jacobian is Model.value_and_jacobian:
            lines = self.jacobian(x, coefficients)[columns] if len(columns) else ()
            return np.array([self.evaluate(x, coefficients), *lines])
        with np.errstate(all="ignore"):
            value, jacobian = self.value_and_jacobian(x, coefficients.copy())
        if np.shape(value) != (len(x),) or np.shape(jacobian) != (len(x), self.size):
            raise InputError(
                f"{self!r} must return a value of the shape ({len(x)},) and a Jacobian of the "
                f"shape ({len(x)}, {self.size}), not {np.shape(value)} and {np.shape(jacobian)}."
            )
        return np.array([value, *np.asarray(jacobian).T[columns]], float)

    def checked(self, rows: Source, params: Array) -> "Model":
        """Itself if what it assumed holds at these parameters, or else the model to fit instead.

        After a fit that failed they are its start, with NaN for what had none.
        """
        return self

    def frozen(self, rows: Source, params: Array) -> "Model":
        """The model for a finished fit to keep, which nothing outside it can change."""
        return self

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        """The curve at a block of x."""
        return np.array(self.value_and_jacobian(x, coefficients.copy())[0], float)

    def jacobian(self, x: Array, coefficients: Array) -> Array:
        """The derivatives at a block of x, one line for each coefficient: `(size, len(x))`."""
        return np.asarray(self.value_and_jacobian(x, coefficients.copy())[1], float).T.copy()

    def graph(self) -> Any:
        """The curve as a formula `Node` of its named parameters, or None if it has none."""
        return self.program and self.program.written

    def sketch(self) -> Any:
        """`graph`, or else one in which the parameters have the same roles, to guide a search."""
        return self.graph()

    @property
    def knot_vector(self) -> Array | None:
        """If it is one cubic spline: the knots of its B-splines, in any unit and from any zero."""
        return None

    @property
    def summands(self) -> tuple[Any, ...]:
        """The models that were added to make it."""
        return (self,)

    def __add__(self, other: Any) -> "Model":
        if not (isinstance(other, Model | str) or callable(other)):
            return NotImplemented
        return Terms(*self.summands, *getattr(other, "summands", [other]))

    def __radd__(self, other: Any) -> "Model":
        if not (isinstance(other, str) or callable(other)):
            return NotImplemented
        return Terms(other, *self.summands)

    def components(self, x: Array, params: Array) -> dict[str, Array]:
        """The terms whose sum is the curve, by name; none if it is not a sum."""
        return {}

    @property
    def peaks(self) -> Any:
        """Each `Peaks` among its terms, with the positions of each peak's parameters."""
        return []

    @property
    def common_names(self) -> Sequence[str]:
        """The parameters that belong to no one group or peak, which a summary never hides."""
        own = {j for peaks, places in self.peaks for j in places[:, ~peaks.is_shared].flat}
        return [name for j, name in enumerate(self.names) if j not in own] if own else []

    @property
    def lacks_count(self) -> bool:
        """Whether the data have yet to choose the number of its peaks."""
        return False

    @property
    def domain(self) -> dict[str, tuple[float, float]]:
        """The bounds that parameters have unless the user gives others."""
        return {}

    @property
    def untied(self) -> Any:
        """The model without its `ties`."""
        return self

    def in_new_group(self, points: Array) -> Array:
        """The points, with those that stand for a population moved to a new group drawn from it."""
        return points

    def why_undefined(self, x: Array, coefficients: Array) -> str:
        """Advice for a curve that is not finite at some of x."""
        return "Check its logarithms, powers and divisions, and whether it should be in x - x0."

    def design_matrix(self, x: ArrayLike) -> Array:
        """The design matrix Φ of a model that is linear in its parameters: Φ[i, j] = φ_j(x_i).

        Parameters
        ----------
        x : array_like
            `(n,)` or `(n, k)`. What no fit has frozen, such as knots, is placed by this x.

        Returns
        -------
        ndarray
            `(n, p)`, with columns in the order of `names`. A missing x gives a row of NaN.

        Examples
        --------
        >>> import curvewise as cw
        >>> cw.Polynomial(2).design_matrix([2, 3])
        array([[1., 2., 4.],
               [1., 3., 9.]])
        """
        if self.groups:
            raise InputError("A joint fit has a design matrix for each group. Fit one group.")
        x = np.atleast_1d(x) if np.isscalar(x) else x
        count = len(np.atleast_1d(as_predictors(x, self.origin).values))
        rows = gather(x, np.zeros(count), origin=self.origin)
        model = self.bind(rows)
        if not model.is_linear:
            raise InputError(
                f"{self} is not linear in its parameters, so it has no design matrix. "
                "Use a basis, such as Polynomial(3) or Functions(...)."
            )
        matrix = np.full((count, model.size), np.nan)
        matrix[slice(None) if rows.kept is None else rows.kept] = model.param_columns(rows.x)
        return matrix

    def param_columns(self, x: Array) -> Array:
        """`design_matrix` at checked x."""
        lines = self.jacobian(x, np.zeros(self.size))
        if self.conversion is None:
            return lines.T
        return np.linalg.solve(self.conversion[0].T, lines).T

    def reduce_part(self, coefficients: Array, rows: Rows) -> Triangle:
        """`linearise` for one block of rows, without their shared sigma."""
        block = np.empty((self.size + 1, rows.n))
        block[:-1] = self.jacobian(rows.x, coefficients)
        complete_block(block, rows.y - self.evaluate(rows.x, coefficients), rows.sigmas, EMPTY)
        return Triangle.of_block(block)

    def linearise(self, rows: Source, coefficients: Array) -> Triangle:
        """The triangle of the weighted `[Jacobian | y - curve]`, whose solution is a step."""
        work = partial(self.reduce_part, coefficients)
        triangle = rows.fold(work, Triangle.merge, self.block_rows)
        return triangle if rows.sigma is None else triangle.scaled(1 / rows.sigma)

    @property
    def structure(self) -> Structure:
        """The roles of the parameters, as far as the model knows them."""
        return Structure()

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def block_rows(self) -> int:
        """How many rows to handle at once. An odd multiple of 8 spreads lines over the cache."""
        size = self.size
        return max(BLOCK_NUMBERS // (size + 1), min(8 * size, (1 << 32) // size**2)) // 16 * 16 + 8

    @property
    def curve_rows(self) -> int:
        """How many rows `evaluate` should be given."""
        return self.block_rows

    @property
    def offsets(self) -> Array | float:
        """What was taken off each column, whose rounding error the column still carries."""
        return 0.0

    def to_params(self, internal: Array) -> Array:
        """Convert coefficients, or the rows of a matrix, to the parameters that users see."""
        return internal if self.conversion is None else self.as_named(self.conversion[0] @ internal)

    def as_named(self, values: NDArray[Any]) -> NDArray[Any]:
        """From the order of the lines of `conversion` to that of `names`."""
        return values if self.param_places is None else values[self.param_places]

    def upper_param_matrix(self) -> Array:
        """`param_matrix` with its lines in `param_order`, where it is an upper triangle."""
        return np.eye(self.size) if self.conversion is None else self.conversion[0].copy()

    def param_matrix(self) -> Array:
        """A new copy of the matrix that `to_params` applies."""
        return self.as_named(self.upper_param_matrix())

    def to_functionals(self, gradients: Array) -> Array:
        """Convert gradients over parameters, one in each column, to those over coefficients."""
        if self.conversion is None:
            return gradients
        return self.as_named(self.conversion[0]).T @ gradients

    def to_coefficients(self, params: Array) -> Array:
        if self.conversion is None:
            return params
        return np.linalg.solve(self.conversion[0], params[self.param_order])

    def is_like(self, bound: "Model") -> bool:
        """Whether it could have become `bound`: whatever is set on both is the same."""
        return type(self) is type(bound) and all(
            value is None or np.array_equal(value, getattr(bound, name))
            for name, value in self.settings.items()
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of the constructor, with whatever the data have frozen."""
        arguments = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in arguments if hasattr(self, name)}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({settings})"

    def having(self, **changes: Any) -> Self:
        """A copy with other attributes, which are not checked."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **changes)
        return copy

    @property
    def written(self) -> "Model":
        """The model as the user gave it, if this one only computes for that."""
        return self

    @property
    def needs_range(self) -> bool:
        """Whether it places its functions by the range of x, so must know that first."""
        return False

    # What priors ask of a model.

    @property
    def constants(self) -> int:
        """How many of the first coefficients only add to the curve, or to that of one group."""
        return int(self.has_constant)

    @property
    def constant_params(self) -> NDArray[np.bool_]:
        """Which parameters only add to the curve."""
        return self.as_named(np.arange(self.size)) < self.constants

    @property
    def param_order(self) -> NDArray[np.intp]:
        """Each coefficient's parameter."""
        return np.arange(self.size) if self.param_places is None else self.param_places.argsort()

    def pooled(self, lengths: Array) -> Array:
        """The lengths of the columns, each taken together with its copies in other groups."""
        return lengths

    def coarsened(self, size: int) -> "Model":
        """The same kind with at most about `size` parameters if it is flexible, or else itself."""
        return self

    def own_penalties(self, spreads: Array) -> list[tuple[Array, int]]:
        """What the automatic prior holds near zero, given the spreads of the columns.

        Each matrix has a strength of its own, and multiplies the coefficients that end at the
        position beside it. Its last columns form an invertible square.
        """
        return [(np.diag(spreads[self.constants :]), self.size)]

    # What least squares asks of a linear model. These defaults serve any.

    def fill(self, block: Array, x: Array) -> None:
        """Write the columns at x into the first lines of the block."""
        block[: self.size] = self.jacobian(x, np.zeros(self.size))

    def fill_exactly(self, columns: Array, x: Array) -> None:
        """Write the columns into `columns[0]`, and their rounding errors into `columns[1]`."""
        self.fill(columns[0], x)
        columns[1] = 0

    def less_known(self, x: Array, y: Array) -> Array:
        """y, less the part of the curve that has no coefficient."""
        return y - self.evaluate(x, np.zeros(self.size))

    def gram_part(self, coefficients: Array, rows: Rows) -> Array:
        """The upper half of the products of the columns that `reduce_part` would reduce."""
        products = np.zeros((self.size + 1, self.size + 1))
        gram.accumulate(products, self._block(coefficients, rows), rows.n)
        return products

    @property
    def gram_rows(self) -> int:
        """How many rows `gram_part` should be given."""
        return self.block_rows

    def reduce_banded(self, rows: Source) -> BandedTriangle:
        raise NotImplementedError

    def _block(self, coefficients: Array, rows: Rows) -> Array:
        block = np.empty((self.size + 1, rows.n))
        self.fill(block, rows.x)
        complete_block(block, self.less_known(rows.x, rows.y), rows.sigmas, coefficients)
        return block


class ByColumns(Model):
    """A model that defines `value_and_columns`, from which its curve and Jacobian follow."""

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        return self.value_and_columns(x, coefficients, ())[0]

    def jacobian(self, x: Array, coefficients: Array) -> Array:
        return self.value_and_columns(x, coefficients, np.arange(self.size))[1:]


# A model, a short name, a formula or a function f(x, a, b); or a dict with one for each response.
ModelLike: TypeAlias = Model | str | Callable[..., Any] | Mapping[str, "ModelLike"]


class Terms(Model):
    """What `+` makes of models, formulas and functions. `as_model` turns it into their sum."""

    def __init__(self, *terms: Any) -> None:
        self.terms = terms

    def bind(self, rows: Source) -> Model:
        raise InputError(f"Fit {self} first, and then use fit.model.")

    @property
    def summands(self) -> tuple[Any, ...]:
        return self.terms

    def __str__(self) -> str:
        return " + ".join(map(str, self.terms))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


def curve_of(model: Model, coefficients: Array, x: Array) -> Array:
    """The curve at any number of x, a block at a time."""
    return in_blocks(lambda part: model.evaluate(part, coefficients), x, model.curve_rows)


def weighted_block(model: Model, rows: Rows, about: Array | None = None) -> Array:
    """`[Jacobian | y - curve]` over the sigmas, a line for each column, at `about` or at zero."""
    block = np.empty((model.size + 1, rows.n))
    if about is None and model.is_linear:
        model.fill(block, rows.x)
        block[-1] = model.less_known(rows.x, rows.y)
    else:
        point = np.zeros(model.size) if about is None else about

        def fill(start: int, stop: int) -> None:
            x, part = rows.x[start:stop], block[:, start:stop]
            part[:-1] = model.jacobian(x, point)
            np.subtract(rows.y[start:stop], model.evaluate(x, point), out=part[-1])

        run_ranges(fill, rows.n, model.block_rows)
    if rows.has_sigma:
        block /= rows.errors
    return block


def as_matrix(x: Array) -> Array:
    return x if x.ndim == 2 else x[:, None]


def not_a_parameter(argument: str, name: Any, names: Iterable[str]) -> InputError:
    return InputError(
        f"{argument} names {name!r:.60}, which is not a parameter. {suggest(str(name), names)}"
    )


def as_length(value: Any, argument: str) -> float:
    """A positive distance along x. A duration becomes days, as dates do."""
    length = as_numbers(value, argument)
    if length.ndim or not 0 < length < np.inf:
        raise InputError(f"{argument} must be a positive number in the units of x, not {value!r}.")
    return float(length)
