from .compile import build_model as build_model
from .compile import compile_model as compile_model
from .ledger import Entry as Entry
from .ledger import Ledger as Ledger
from .model import Model as Model
from .saving import load_model as load_model
