"""How good a model is, on held-out trajectories and in the state's own units."""

from symred.evaluation.evaluation import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
