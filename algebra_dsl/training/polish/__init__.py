"""Polish: make the relations of a trained model exact, and refit the rest around them."""
