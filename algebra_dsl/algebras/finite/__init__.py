"""Algebras with finitely many elements or states: `table` and `automaton`."""
