"""A reduced model: how it is fitted, and how it encodes, steps and decodes normalised states."""

from symred.model.autoencoder import Autoencoder
from symred.model.code import Code
from symred.model.reduced import ReducedModel

__all__ = ["Autoencoder", "Code", "ReducedModel"]
