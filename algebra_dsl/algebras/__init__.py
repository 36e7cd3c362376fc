"""Algebras interpret a theory in tensors. These names are what a new algebra is written with."""

import lazy_loader

# Lazy, so that `lint` can read a model's arguments without torch. __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
