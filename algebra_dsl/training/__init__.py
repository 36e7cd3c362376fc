"""Fitting a model to data: the loop, its objectives, data files and polish."""

from algebra_dsl.training.fitting import fit
from algebra_dsl.training.outcome import FitResult
from algebra_dsl.training.prediction import predict

__all__ = ["FitResult", "fit", "predict"]
