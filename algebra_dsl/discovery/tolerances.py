"""What both kinds of discovery allow."""

LARGEST_ROUNDING = 0.01
"""No larger share of a standard deviation is put down to rounding."""
WORST_CASE = 5
"""A tolerance bounds the root mean square error. `check` allows single cases so many times more."""
