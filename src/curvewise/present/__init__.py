"""Text, plots and HTML, made from plain data."""
