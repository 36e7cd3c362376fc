"""From the syntax trees of definitions and models to theories and model blocks."""
