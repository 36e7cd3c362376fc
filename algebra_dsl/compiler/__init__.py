"""The ledger, the Model, and saving and loading."""

import lazy_loader

# Lazy, so that `lint` can read a model's arguments without torch. __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
