"""Reading and writing tables of examples."""
