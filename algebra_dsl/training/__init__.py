"""Fitting any module to data.

`fit` reads its arguments into a `Problem`, which has the examples and the task's loss. An
`Objective` adds the laws, the loop minimises it, and `attempts` polishes, measures and restarts.
A compiled model differs from a plain module only in its `Encoding` and its laws.
"""
