from .fitting import fit as fit
from .outcome import FitResult as FitResult
from .prediction import predict as predict
