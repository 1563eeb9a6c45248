"""What a model remembers of its fit, so that it can be scored again without the training data."""

from typing import Any

from symred.analysis.settings import EvaluationSettings
from symred.fitted import Fitted
from symred.model import ReducedModel


class FitSummary(Fitted):
    """Models of format 1 have the defaults."""

    components: dict[str, str] = {}
    """The name of each component that was fitted, by kind."""
    snapshots: int | None = None
    """How many it was fitted to."""
    noise: float = 0.0
    """The white noise in those, as a share of their root mean square."""
    reading: dict[str, Any] = {}
    """How they were described, so that more data can be given in the same way."""
    evaluation: EvaluationSettings = EvaluationSettings()
    baseline: ReducedModel | None = None
    """A simple model to compare with."""
