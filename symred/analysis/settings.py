"""How a model is scored."""

from pydantic import Field, PositiveFloat, PositiveInt

from symred.settings import Settings


class Baseline(Settings):
    """A simple model of the same dimension, shown for comparison."""

    reducer: str
    dynamics: str
    chart: str | None = None
    """By default, that of the model."""


class EvaluationSettings(Settings):
    """How a model is scored. Times are in the system's units, and cut to what the data holds."""

    times: list[PositiveFloat] | None = Field(default=None, min_length=1)
    """When the tracking error is reported; by default after 40, 120 and 200 steps."""
    starts: PositiveInt = 1000
    """Held-out snapshots that short forecasts start from; by default fewer, if states are large."""
    long_forecasts: PositiveInt = 30
    """Forecasts for the long-time statistics: as long as the held-out runs, up to 10,000 steps."""
    phase_times: list[PositiveFloat] | None = Field(default=None, min_length=1)
    """When the phase's mean squared displacement is reported; by default at `times`."""
    exponents: int = Field(default=6, ge=0, le=64)
    """Lyapunov exponents to find, of the model and of the system's solver."""
    baseline: Baseline | None = None
    """The components of the baseline."""
