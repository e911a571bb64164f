"""Each module lists its rows of the speed table in `CASES`. All data are simulated."""
