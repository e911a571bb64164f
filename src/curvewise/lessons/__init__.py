"""A course on curve fitting. Each lesson is a module of this package, and a short program.

A lesson's docstring is its title and its text. The arguments of its `run` are its settings.
"""

from curvewise.lessons.course import Lesson, Result, catalogue, find, run, write_course

__all__ = ["Lesson", "Result", "catalogue", "find", "run", "write_course"]
