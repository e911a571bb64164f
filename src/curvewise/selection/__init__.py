"""Choosing among models: comparison, and bias and variance."""
