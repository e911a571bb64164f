"""Fits of rows that are never all in memory: streams, large files and clusters."""
