"""`fit` for any torch module: its data, its task, and the search for the cause of a NaN."""
