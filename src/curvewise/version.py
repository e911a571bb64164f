"""The version of curvewise."""

__version__ = "0.1.0"
