"""Search for equal words on which a function differs."""
