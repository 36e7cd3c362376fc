"""Write algebraic laws; get a torch model that keeps them, and a verdict on how well."""

import lazy_loader

# Not lazy: the function must replace the package of the same name, which `from` still reaches.
from algebra_dsl.program import theory as theory

__version__ = "0.2.0"

# The API is listed in __init__.pyi, and imported on first use: symbolic work never waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
