"""Linear fits under a prior or a penalty."""
