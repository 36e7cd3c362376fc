"""What several algebras are built from."""
