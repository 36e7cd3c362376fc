"""What a law loss or a check needs to know: an Interpretation of operations, or an Action."""
