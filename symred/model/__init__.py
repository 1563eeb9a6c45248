"""The fitted model, and its folder on disk."""

from symred.model.code import Code
from symred.model.model import Model

__all__ = ["Code", "Model"]
