"""Tell an error that is real from one that rounding explains."""
