"""Decision procedures for the word problem, one for each family of groups or monoids."""
