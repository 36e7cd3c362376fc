"""Groups that are given by exact matrices."""
