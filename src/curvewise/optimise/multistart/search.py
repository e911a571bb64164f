"""Multistart: the global minimum of |y - f(x; p)|^2, by local descents from many initial guesses.

A run (`Population`) ends when its best optimum is clear, or its rounds stop gaining. In the second
case independent runs follow, while the residuals are unlike noise. If one reaches a better optimum
with probability q, then k of them all miss it with probability (1 - q)^k, so the search stops when
k agree. It is a simple form of the rules in Boender and Rinnooy Kan (1987), "Bayesian stopping
rules for multistart global optimization methods", Math. Programming 37, 59.

Many rows are searched on growing samples, each begun from the optima of the last. The remaining
rows are then scanned for a narrow feature that the samples missed.
"""

from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np

from curvewise.data.complex import with_parts
from curvewise.data.rows import Rows, strata
from curvewise.data.source import Source
from curvewise.data.weighting import in_order_of_x, sample_in_order
from curvewise.errors import FitError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.objective.backends import Backend, backend_for
from curvewise.objective.levenberg import Optimum
from curvewise.objective.objective import Objective
from curvewise.optimise.multistart.population import FEW_SAMPLED, Optima, Population
from curvewise.optimise.multistart.proposals import Proposals
from curvewise.optimise.multistart.trajectories import search_trajectories
from curvewise.optimise.multistart.whiteness import strongest_bump
from curvewise.regression.constraints import Box, Constraints, box_of

SAMPLES, _MOST_SCANNED = (600, 6000, 60_000), 1 << 21
_MOST_RESTARTS, _AGREEMENTS = 40, 6
# This, over the number of unknown parameters, is how many restarts in a row may gain nothing.
_IDLE_EFFORT = 64
# Fitting a real bump lowers the residual sum by more noise variances than this.
_BUMP_GAIN = 20


class _Generator:
    """A NumPy generator that is made only if the first array of uniform draws is not enough.

    That array is cached for each seed, since making a generator takes a tenth of a small search.
    """

    def __init__(self, seed: int) -> None:
        self.seed, self.is_new = seed, True

    def random(self, size: Any = None) -> Any:
        is_first, self.is_new = self.is_new and size, False
        return _first_draws(self.seed, size).copy() if is_first else self._rest.random(size)

    @cached_property
    def _rest(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rest, name)


@lru_cache(maxsize=16)
def _first_draws(seed: int, size: Any) -> Array:
    return np.random.default_rng(seed).random(size)


def multistart(model: Model, rows: Source, box: Box, seed: int = 0, hasty: bool = False) -> Optima:
    """The best least-squares optima. Their objectives are those of a sample.

    Parameters that have a start begin there. If the curve was nowhere finite, the only optimum
    has an infinite objective. A `hasty` search makes one run, whatever the residuals.
    """
    if model.ties and (model.peaks or model.untied.structure.trajectory):
        return _tied_afterwards(model, rows, box, seed)
    if model.peaks and any(len(places) for _, places in model.peaks):
        return _among_peaks(model, rows.held(), box, seed)
    rng: Any = _Generator(seed)
    if model.structure.trajectory:
        return search_trajectories(
            model, in_order_of_x(sample_in_order(rows, SAMPLES[-1])).sample(SAMPLES[0]), box, rng
        )
    rows = with_parts(rows.held()) if model.is_complex else rows
    is_pointwise = model.structure.has_graph or _is_pointwise(model, rows.held(), box, rng)
    is_sampled = is_pointwise and rows.n > SAMPLES[-1]
    if is_sampled and rows.in_memory and (found := _clear_optima(model, rows, box, seed)):
        return found
    some = sample_in_order(rows, SAMPLES[-1]) if is_sampled else rows
    first, *later = samples = _samples(some) if is_pointwise else [rows.held()]
    widest = samples[-1]
    population = Population(backend_to_search(model, first, box, rng), first, widest, rng, None)
    population.explore(hasty=hasty)
    if not (hasty or population.is_clear):
        _restart(population, is_pointwise)
    for sample in later:
        population = population.on(sample)
        population.explore()
    if is_sampled and not hasty and population.may_miss_feature(rows):
        population = _with_missed_features(population, sample_in_order(rows, _MOST_SCANNED))
    return population.optima()


def _samples(rows: Source) -> list[Rows]:
    """Growing samples in order of x."""
    widest = in_order_of_x(rows.sample(SAMPLES[-1]))
    return [*(widest.sample(size) for size in SAMPLES[:-1] if 2 * size <= widest.n), widest]


def _clear_optima(model: Model, rows: Source, box: Box, seed: int) -> Optima | None:
    """A shortcut that samples the rows as they come, and gives None unless the best is clear.

    A clear optimum is the same on any sample, so the rows need not be sorted.
    """
    first, *later = _samples(rows)
    rng: Any = _Generator(seed)
    population = Population(backend_to_search(model, first, box, rng), first, later[-1], rng, None)
    if population.is_simple():
        population.explore(hasty=True)
    while population.is_clear and later:
        population = population.on(later.pop(0))
    is_sure = population.is_clear and not population.may_miss_feature(rows)
    return population.optima() if is_sure else None


def _with_missed_features(population: Population, rows: Rows) -> Population:
    """Search the sample again, together with all the rows of each narrow bump in the residuals."""
    rows, chosen = in_order_of_x(rows), strata(rows.n, SAMPLES[-1])
    edges = np.arange(0, rows.n, 4 * FEW_SAMPLED * rows.n // SAMPLES[-1])
    sizes = np.diff(edges, append=rows.n)
    for _ in population.unknown:
        residuals = population.residuals_of(rows)
        # Without their local means, since the samples have seen any wider misfit.
        means = np.add.reduceat(residuals, edges) / sizes
        if not (bump := strongest_bump(residuals - means.repeat(sizes))):
            break
        around = (bump[0] + np.arange(-4 * bump[1], 4 * bump[1])).clip(0, rows.n - 1)
        focused = population.on(rows.take(chosen := np.union1d(chosen, around)))
        focused.explore()
        gains = np.square(residuals[chosen]) - np.square(focused.residuals)
        inside, least = np.isin(chosen, around), _BUMP_GAIN * focused.best / len(chosen)
        # The loss outside the bump is scaled from the sample to all the rows. The largest few are
        # left out, since they may be those of another narrow feature, which does not scale.
        loss = (-np.sort(gains[~inside])[FEW_SAMPLED:].sum() - least) * rows.n / len(chosen)
        is_taken = gains[inside].sum() > max(least, loss)
        if is_taken or (focused.rss[1:] < focused.best + least).any():  # All the rows decide.
            earlier, population = population, focused.on(rows)
            population.descend(earlier.points[:1])
        if not is_taken:
            break
    return population


def _tied_afterwards(model: Model, rows: Source, box: Box, seed: int) -> Optima:
    """For a model with a search of its own, which knows nothing of ties."""
    own = box_of(Constraints(bounds=model.domain), model.names)
    free = Box(*np.where(np.isin(model.names, list(model.ties)), own, box))
    starts = (each.point for each in multistart(model.untied, rows, free, seed).distinct[:4])
    if model.peaks:
        return Optima([_unmoved(model, rows, box.starting(next(starts)).start)])
    found = (Objective(model, rows).minimise(box.starting(start), 0.03) for start in starts)
    return Optima(sorted(found, key=lambda optimum: optimum.objective))


def _among_peaks(model: Model, rows: Rows, box: Box, seed: int) -> Optima:
    from curvewise.optimise.multistart.peaks import locate

    if model.guess is None:
        model = locate(model, rows, box, partial(multistart, seed=seed))
    assert model.guess is not None
    return Optima([_unmoved(model, rows, box.starting(model.guess).start)])


def _unmoved(model: Model, rows: Source, point: Array) -> Optimum:
    """Least squares is left to the caller, since without its prior a baseline may eat the peaks."""
    return Optimum(point, Objective(model, rows).linearise(point).objective)


def with_peak_count(model: Model, curves: list[Rows], limits: Any, seed: int) -> Model:
    """A sum whose peaks are yet to be counted, with as many as the curves support."""
    from curvewise.optimise.multistart.peaks import locate

    box = box_of(limits and Constraints(limits.start, limits.bounds, limits.fixed), model.names)
    sums, rank = [], 3 * len(curves) // 4  # A peak counts if a quarter of the curves show it.
    for rows in curves:
        try:
            sums.append(locate(model, rows, box, partial(multistart, seed=seed)))
        except FitError:  # A blank curve ranks below all those with peaks.
            if (rank := rank - 1) < 0:
                raise
    return sorted(sums, key=lambda each: each.size)[rank]


def _restart(population: Population, is_pointwise: bool) -> None:
    """Search afresh while the best optimum is in doubt, until independent runs agree on it."""
    size, structure, agreed, idle = len(population.unknown), population.structure, 0, 0
    # A short window holds few turns of a wave, and so has few false optima.
    uses_windows = is_pointwise and size > 1 and (structure.waves or not structure.has_graph)
    for attempt in range(_MOST_RESTARTS if size else 0):
        if population.is_doubtful():
            # Mere noise raises a slight doubt about one time in ten.
            wanted = min(3 * size, _AGREEMENTS) if population.is_doubtful(z=3.0) else 2
        else:
            wanted = 2 * population.is_hard()
        if agreed >= wanted or idle >= max(_IDLE_EFFORT // size, 2):
            return
        if uses_windows and attempt % 2 == 0:
            other = _by_continuation(population, 4 if attempt % 4 else 8)
        else:
            other = Population(
                population.backend, population.rows, population.widest, population.rng, None
            )
            other.explore(population)
        before, agrees = population.best, other.agrees_with(population)
        population.admit(other.points, other.rss)
        if population.beats(before):
            population.explore()
            agreed = idle = 0
        else:
            agreed, idle = agreed + agrees, idle + 1


def _by_continuation(population: Population, parts: int) -> Population:
    """Search a window of about one in `parts` of the rows, and follow its optima as it widens."""
    rows, rng = population.rows, population.rng
    width, place, other = (
        max(rows.n // parts, 4 * len(population.backend.columns)),
        rng.random(),
        None,
    )
    while True:
        first = int(place * max(rows.n - width, 0))
        window = rows.take(slice(first, first + width))
        earlier, other = other, Population(population.backend, window, window, rng, other)
        if earlier is None:
            other.explore()
        if width >= rows.n:
            return other
        width += width // 2


def backend_to_search(model: Model, rows: Rows, box: Box, rng: np.random.Generator) -> Backend:
    """A model with no graph is tried at random points, to find its linear parameters."""
    is_tried = not model.structure.has_graph and rows.n
    trials = _blind_points(rows, box, rng) if is_tried else np.empty((0, model.size))
    return backend_for(model, box, rows.x, trials)


def _blind_points(rows: Rows, box: Box, rng: np.random.Generator) -> Array:
    blind = Proposals(rows, rows.y - np.median(rows.y), rng).blind(200 * len(box.start))
    return box.starting(np.where(np.isnan(box.start), blind.reshape(200, -1), box.start)).start


def _is_pointwise(model: Model, rows: Rows, box: Box, rng: np.random.Generator) -> bool:
    """Whether a function's value at a row is the same among few rows, in another order."""
    if not model.is_pointwise:
        return False
    some = rng.integers(rows.n, size=min(rows.n // 2 + 1, 50))
    points = _blind_points(rows.sample(SAMPLES[0]), box, rng)
    curves = ((point, model.evaluate(rows.x, point)[some]) for point in points)
    telling = ((p, curve) for p, curve in curves if np.isfinite(curve).all() and np.ptp(curve))
    try:
        agreements = [
            np.abs(model.evaluate(rows.x[some], point) - curve).max() <= 1e-9 * np.ptp(curve)
            for point, curve in islice(telling, 4)
        ]
    except Exception:  # A function that needs its own rows may raise anything at others.
        return False
    return bool(agreements) and all(agreements)
