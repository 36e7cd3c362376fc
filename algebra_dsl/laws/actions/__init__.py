"""A group moving data: what an action is, how to make one, its loss and its exact wrapper."""
