"""Branches: isolated parameter sets that give exactly the same curve, and mean different things.

A model is locally but not globally identifiable if f(x; p) = f(x; q) at every x for some q != p.
Oral absorption is the usual example: exchanging ka with ke, and scaling the volume by ke/ka,
changes nothing ("flip-flop"). A candidate q is confirmed by fitting it to the noise-free curve
f(x; p), which must leave no residual. A relabelling, such as two peaks exchanged, does not count.
See Bellman and Åström (1970), "On structural identifiability", Math. Biosci. 7, 329.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from curvewise.kernels.arrays import Array
from curvewise.kernels.multistart import ROUGH
from curvewise.objective.backends import Backend, Data
from curvewise.optimise.laplace import LaplaceErrors
from curvewise.optimise.multistart.symmetries import Symmetries
from curvewise.regression.solution import Finding

# A curve is the same if it differs by less than this share of its length.
_SAME_CURVE = 1e-9
_MOST_CANDIDATES = 8

Mask = NDArray[np.bool_]


def choose_branch(
    backend: Backend, data: Data, best: Array, twins: Array
) -> tuple[Array, Array | None]:
    """`best` on the conventional branch, and on another if there is one.

    `twins` are the points at which other descents reached the same curve. A start that tells the
    branches apart chooses between them.
    """
    # Without a formula's structure, a phase that differs by a turn would pass for a branch.
    structure = backend.model.structure
    if backend.linear == len(backend.columns) or not structure.has_graph:
        return best, None
    candidates = twins[_have_other_shapes(backend, best, twins)] if len(twins) else twins
    if structure.like_terms:
        candidates = np.concatenate([Symmetries(backend, data, best[None]).exchanged(), candidates])
    if not len(candidates):
        return best, None
    candidates = backend.box.starting(candidates[:_MOST_CANDIDATES]).start
    others = _other_branches(backend, data, best, _with_same_curve(backend, data, best, candidates))
    if not len(others):
        return best, None
    start, branches = backend.box.start, np.vstack([best, others])
    given = ~np.isnan(start)
    if not np.allclose(others[:, given], best[given], ROUGH, 0):
        return branches[_distances(branches[:, given], start[given]).argmin()], None
    # The other branch is shown with the usual signs, and its terms in the order that it has.
    Symmetries(backend, data, others).canonicalise(sorts_terms=False)
    Symmetries(backend, data, branches[1:]).canonicalise()
    chosen = best
    for point in branches[1:]:
        chosen = point if are_preferred(backend, point[None], chosen[None])[0] else chosen
    others = _other_branches(backend, data, chosen, np.vstack([others, best]))
    return chosen, others[0] if len(others) else None


def move_to_branch(
    backend: Backend, data: Data, points: Array, chosen: Array, other: Array
) -> Array:
    """The `points` of many curves, moved to the branch on which one curve's is `chosen`."""
    differ = ~np.isclose(chosen, other, ROUGH, 0)
    here, there = (_distances(points[:, differ], end[differ]) for end in (chosen, other))
    # Each curve looks for its other branch from the far one of the two known points.
    starts = np.where(differ, np.where((here < there)[:, None], other, chosen), points)
    before = backend.project(data, points, exactly=True)
    found = backend.descend(data, backend.project(data, starts).points, 60, 1e-3)
    Symmetries(backend, data, found.points).canonicalise()
    jobs = np.flatnonzero(~before.beats(found.rss) & are_preferred(backend, found.points, points))
    moved = points.copy()
    moved[jobs] = found.points[jobs]
    return moved


def branch_finding(names: Sequence[str], equivalent: Array | None) -> tuple[Finding, ...]:
    if equivalent is None:
        return ()
    values = ", ".join(f"{n} = {v:.4g}" for n, v in zip(names, equivalent, strict=True))
    message = (
        f"Other parameters give exactly the same curve: {values}. No data of this kind can tell "
        "the two apart. Choose with start or bounds."
    )
    return (Finding("several_optima", message),)


def _with_same_curve(backend: Backend, data: Data, best: Array, candidates: Array) -> Array:
    """The candidates that descend to the curve of `best`, unless they lie along one valley."""
    # Between the rows, an alias is another curve.
    x = data[0] + 0.382 * np.diff(data[0], axis=1, append=data[0][:, -1:])
    noiseless = x, backend.values(x[0], best[None])[:, 0].copy(), data[2]
    found = backend.descend(noiseless, candidates, 30, 1e-6)
    is_same = found.rss <= np.square(_SAME_CURVE * found.magnitude)
    is_isolated = ~LaplaceErrors(found, backend.columns, backend.linear).is_dependent
    # Where a parameter has run away, the points between the two fit as well.
    between = backend.project(noiseless, (found.points + best) / 2, exactly=True)
    variance = backend.project(data, best[None], exactly=True).rss / found.n
    is_isolated &= between.rss > variance + np.square(1e3 * _SAME_CURVE * found.magnitude)
    return found.points[is_same & is_isolated]


def _have_other_shapes(backend: Backend, best: Array, points: Array) -> Mask:
    """Whether the nonlinear parameters differ by more than their order, signs and phases."""
    shapes = _without_phases(backend, backend.columns[backend.linear :])
    old, new = np.sort(np.abs(best[shapes])), np.sort(np.abs(points[:, shapes]))
    return (np.abs(new - old) > ROUGH * old).any(axis=1)


def _other_branches(backend: Backend, data: Data, best: Array, points: Array) -> Array:
    """Those of the `points` with the curve of `best` that are not relabellings of it."""
    stack = backend.values(data[0][0], np.vstack([best, points]), len(backend.columns) + 1)
    own, *jacobians = np.nan_to_num(stack[:, 1:], posinf=0, neginf=0)
    is_phase = ~np.isin(backend.columns, _without_phases(backend, backend.columns))
    return points[[not _is_relabelling(own, other, is_phase) for other in jacobians]]


def _is_relabelling(own: Array, other: Array, is_phase: Mask) -> bool:
    """Whether dq/dp, which solves J(q) dq/dp = J(p), holds only 0, 1 and -1.

    Then the parameters are exchanged, negated or added, as when a share f becomes 1 - f. A phase
    may change in any way, since it repeats.
    """
    old, new = (np.linalg.norm(block, axis=1) + np.finfo(float).tiny for block in (own, other))
    scaled = np.linalg.lstsq(other.T / new, own.T / old)[0]
    is_zero = np.abs(scaled) < ROUGH**2
    is_unit = np.abs(np.abs(scaled) * old / new[:, None] - 1) < ROUGH
    return bool((is_zero | is_unit)[~is_phase].all())


def _without_phases(backend: Backend, columns: NDArray[np.intp]) -> list[int]:
    phases = {phase.parameter for phase in backend.model.structure.phases}
    return [j for j in columns.tolist() if j not in phases]


def are_preferred(backend: Backend, points: Array, others: Array) -> Mask:
    """Fewer negative values win, and then the larger first nonlinear parameter that differs."""
    nonlinear = backend.columns[backend.linear :]
    first, second = points[:, nonlinear], others[:, nonlinear]
    differ = ~np.isclose(first, second, ROUGH, 0)
    is_larger = (first > second)[np.arange(len(points)), differ.argmax(axis=1)]
    signed = [j for j in backend.columns if j not in backend.model.structure.positions]
    fewer = (others[:, signed] < 0).sum(axis=1) - (points[:, signed] < 0).sum(axis=1)
    return differ.any(axis=1) & np.where(fewer, fewer > 0, is_larger)


def _distances(points: Array, end: Array) -> Array:
    return (np.abs(points - end) / (np.abs(points) + np.abs(end) + (end == 0))).sum(axis=1)
