"""Name the layer that breaks a law, but only where two different tests agree on it."""
