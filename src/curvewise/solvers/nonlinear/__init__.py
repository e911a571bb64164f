"""Descents for formulas and functions, and for any model with limits."""
