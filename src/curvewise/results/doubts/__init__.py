"""The findings of a fit."""
