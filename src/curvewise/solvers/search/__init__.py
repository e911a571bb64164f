"""Finds the best optima with no start, from the formula's structure and the data's scales."""

from curvewise.solvers.search.mirrors import as_started, with_small_phases
from curvewise.solvers.search.rounds import search

__all__ = ["as_started", "search", "with_small_phases"]
