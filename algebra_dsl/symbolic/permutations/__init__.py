"""Groups and monoids through their permutations and maps of finitely many points."""
