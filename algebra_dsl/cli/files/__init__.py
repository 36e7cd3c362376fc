"""What only commands need: runs in folders, examples from tables, and files of predictions."""
