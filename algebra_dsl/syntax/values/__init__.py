"""Numbers, lists, permutations and matrices: one evaluator for definitions and models."""
