"""Arrays, frames and files in; checked float64 rows out."""
