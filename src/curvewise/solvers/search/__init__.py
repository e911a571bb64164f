"""Finds the best optima with no start, from the formula's structure and the data's scales."""
