"""Which snapshots of a system to use."""

from typing import Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from symred.errors import UserError
from symred.settings import Settings

FEWEST_SNAPSHOTS = 10
"""With fewer, the tenth that a fit validates on would be empty."""


class DataSettings(Settings):
    """Which snapshots to use. A system fills in what is left out.

    Example:
        >>> DataSettings(snapshots=20_000, dt=0.25, noise=0.01).length
        500
    """

    seed: NonNegativeInt = 0
    """Draws the data. The top-level `seed` draws only the training."""
    snapshots: int | None = Field(default=None, ge=FEWEST_SNAPSHOTS)
    """Training snapshots; by default 20,000 simulated ones. The held-out data stays the same."""
    dt: PositiveFloat | None = None
    """Time between snapshots, and so the model's step."""
    length: int = Field(default=500, ge=5)
    """Most snapshots in one simulated training trajectory."""
    transient: NonNegativeFloat = 0.0
    """Time to drop from the start of each trajectory."""
    test_trajectories: PositiveInt = 10
    """Simulated trajectories that are held out."""
    test_length: int = Field(default=1000, ge=5)
    """Snapshots in each of those."""
    test_transient: NonNegativeFloat | None = None
    """Time to drop from the start of those; by default, `transient`."""
    parameters: dict[str, list[float]] | None = None
    """Settings of a simulated system to sweep, each with its values, as `{reynolds = [13, 15]}`.
    Several lists are read side by side. The snapshots are shared out evenly among the values."""
    test_parameters: dict[str, list[float]] | None = None
    """The values of the held-out trajectories; by default, midway between each two of those."""
    exact_derivatives: bool = True
    """Whether a fit may use the system's own time derivatives, or must estimate them."""
    noise: NonNegativeFloat = 0.0
    """White noise added to the training data, as a share of the state's root mean square. The
    fit then has no exact derivatives."""
    scales: list[PositiveFloat] | None = None
    """What each field is divided by before fields are compared; equal numbers keep their sizes. By
    default it is the field's own deviation, or the common one of the fields in its unit."""

    @model_validator(mode="after")
    def _sweep_is_clear(self) -> Self:
        if self.test_parameters and set(self.test_parameters) != set(self.parameters or ()):
            raise UserError("`test_parameters` must name the same settings as `parameters`.")
        for key, table in (
            ("parameters", self.parameters),
            ("test_parameters", self.test_parameters),
        ):
            if table and (len(sizes := set(map(len, table.values()))) > 1 or 0 in sizes):
                raise UserError(f"The lists in `{key}` must be equally long, and not empty.")
        return self
