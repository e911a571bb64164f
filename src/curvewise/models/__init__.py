"""Which curve is fitted."""
