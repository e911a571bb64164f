"""Formulas and Python functions as models."""
