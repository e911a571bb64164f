"""Times curvewise beside its peers, after checking that their answers agree."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Race:
    """One job done by curvewise and by each peer.

    `check(ours, theirs)` gets the results of curvewise and of the first peer, and raises if
    ours is different or worse. `peer_scale` multiplies the time of a peer that was given only
    a share of the job.
    """

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    check: Callable[[Any, Any], None]
    peer_scale: float = 1.0


@dataclass(frozen=True)
class Case:
    """A row of the table. `prepare` simulates the data, so that skipped cases cost nothing."""

    job: str
    prepare: Callable[[], Race] = field(repr=False)
    target: float = 2.0


@dataclass(frozen=True)
class Outcome:
    seconds: float
    peer: str
    peer_seconds: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def measure(race: Race, rounds: int = 3, clock: Callable[[], float] = time.perf_counter) -> Outcome:
    """Warm every side, then interleave them and keep each one's best time."""
    sides = {"": race.ours, **race.peers}
    results, best = {}, {}
    for name, call in sides.items():
        start = clock()
        results[name] = call()
        best[name] = clock() - start
    race.check(results[""], results[next(iter(race.peers))])
    results.clear()
    # A peer that takes many seconds gains nothing measurable from being warm.
    repeated = [name for name in sides if not name or best[name] < 3]
    for _ in range(rounds):
        for name in repeated:
            best[name] = min(best[name], _best_of_burst(sides[name], clock))
    ours = best.pop("")
    fastest = min(best, key=best.__getitem__)
    return Outcome(ours, fastest, best[fastest] * race.peer_scale)


def _best_of_burst(call: Callable[[], Any], clock: Callable[[], float]) -> float:
    """Repeat for long enough that the previous side's BLAS threads have stopped spinning."""
    best, began = float("inf"), clock()
    while clock() - began < 0.25:
        start = clock()
        call()
        best = min(best, clock() - start)
    return best
