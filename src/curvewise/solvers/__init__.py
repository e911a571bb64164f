"""A problem in, a solution out."""
