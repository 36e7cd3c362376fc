"""Fitting a model to data: the loop, its objectives and polish."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
