"""Least squares for models that are linear in their coefficients."""
