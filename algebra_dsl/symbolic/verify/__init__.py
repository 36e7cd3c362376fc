"""Short checks that accept or reject what a search found. None of them imports a search."""
