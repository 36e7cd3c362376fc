"""Searches for integer tables and machines, in NumPy. `exactness.py` judges what they find."""
