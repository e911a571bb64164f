"""Fits under noise that is not independent and normal."""
