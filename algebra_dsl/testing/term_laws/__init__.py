"""Search for values at which operations break a law with variables."""
