"""The ledger, the Model, and saving and loading."""

from algebra_dsl.compiler.compile import build_model, compile_model
from algebra_dsl.compiler.ledger import Entry, Ledger
from algebra_dsl.compiler.model import Model
from algebra_dsl.compiler.saving import load_model

__all__ = ["Entry", "Ledger", "Model", "build_model", "compile_model", "load_model"]
