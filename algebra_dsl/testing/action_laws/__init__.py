"""Search for inputs on which a function does not commute with a group."""
