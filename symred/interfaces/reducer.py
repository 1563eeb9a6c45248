"""Between a pattern's basis coordinates and its few latent ones."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, PositiveInt
from torch import Tensor

from symred.data.basis import Action
from symred.data.charted import ChartedData
from symred.data.layout import Layout
from symred.fitted import Fitted
from symred.interfaces.component import Component
from symred.job import Job
from symred.numerics.equations import Equations, latent_names
from symred.numerics.ode import on_states

Dimension = Annotated[PositiveInt | None, BeforeValidator(lambda v: None if v == "auto" else v)]
"""The type of a `dimension` setting. TOML has no None, so "auto" undoes a preset's choice."""

Decoding = Callable[[Tensor, Tensor | None], Tensor]
"""A function of latents (batch, size) and any controls (batch, control)."""


class Evidence(Fitted):
    """An estimate of the dimension, `low` to `high`, and what it rests on.

    Example:
        >>> Evidence(low=3, high=3, kind="estimate", spectra={}, errors={2: 0.2, 3: 1e-5}).high
        3
    """

    low: int
    high: int
    kind: Literal["estimate", "range", "bound"] = "range"
    """An estimate rests on a cliff in the error. A bound is only the most that was tried."""
    spectra: dict[int, list[float]]
    """Singular values of the latent covariance over the largest, by training step."""
    errors: dict[int, float]
    """The share of the validation data's variance that is lost, by dimension."""


class Reducer(Fitted, Component):
    """An encoder z = χ(c) and a decoder c ≈ χ̌(z), where c are a pattern's basis coordinates.

    Write `fit`, `encode` and `decode`. Both maps take one row for each pattern, and must be
    differentiable by torch.

    Example:
        >>> class Leading(Reducer):
        ...     size: int
        ...
        ...     @classmethod
        ...     def fit(cls, settings, data, job):
        ...         return cls(dimension=2, size=data.points().shape[1])
        ...
        ...     def encode(self, coordinates):
        ...         return coordinates[:, :2]
        ...
        ...     def decode(self, latents):
        ...         return torch.nn.functional.pad(latents, (0, self.size - 2))
    """

    component_kind: ClassVar[str] = "reducer"
    dimension: int
    """The number of latents."""
    evidence: Evidence | None = None
    """What the reducer found out about the dimension, if it looked."""
    equations: Equations | None = None
    """The latents' equations, if the reducer learns them too."""
    origin: Tensor | None = None
    unit: Tensor | None = None
    """Equations are to be written for origin + unit · latent, if these are given."""

    compressed: ClassVar[bool] = True
    """False asks for the patterns' own entries as coordinates."""

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, data: ChartedData, job: Job) -> Self:
        """Fit to the training patterns, which `data.points()` gives as rows."""

    @classmethod
    def defaults(cls, layout: Layout) -> dict[str, Any]:
        """Config for other sections that suits this reducer. A user's config wins."""
        return {}

    @abstractmethod
    def encode(self, coordinates: Tensor) -> Tensor:
        """From basis coordinates (batch, size) to latents (batch, dimension)."""

    @abstractmethod
    def decode(self, latents: Tensor) -> Tensor:
        """From latents (batch, dimension) back to basis coordinates (batch, size)."""

    def encode_at(self, coordinates: Tensor, controls: Tensor) -> Tensor:
        """`encode` under the controls (batch, control). Write it if parameters bend the manifold.

        `ChartedData.point_controls` gives those of the training points.
        """
        return self.encode(coordinates)

    def decode_at(self, latents: Tensor, controls: Tensor) -> Tensor:
        """`decode` under the controls (batch, control)."""
        return self.decode(latents)

    @classmethod
    def with_dimension(cls, settings: Any, dimension: int) -> Any:
        """The settings for a baseline of this dimension; by default, in a setting of that name."""
        return settings.model_copy(update={"dimension": dimension})

    def names(self) -> list[str]:
        """What equations call the latents."""
        return latent_names(self.dimension)

    def latent_action(self, commuting: Action) -> Action:
        """How maps of the basis coordinates act on the latents: encode(g·c) = g·encode(c).

        A reducer that is `equivariant` gives one affine map for each in `ChartedData.commuting`,
        in double precision. At order 2 the maps act on the latents followed by their rates.
        """
        raise NotImplementedError

    def encode_state(
        self, coordinates: Tensor, order: int, controls: Tensor | None = None
    ) -> Tensor:
        """`encode_at`, with the rates that follow at order 2 mapped by its Jacobian."""
        if controls is None or not controls.shape[1]:
            return on_states(self.encode, coordinates, order)
        return on_states(lambda rows: self.encode_at(rows, controls), coordinates, order)

    def decode_state(self, latents: Tensor, order: int, controls: Tensor | None = None) -> Tensor:
        """`decode_at`, with the rates that follow at order 2 mapped by its Jacobian."""
        if controls is None or not controls.shape[1]:
            return on_states(self.decode, latents, order)
        return on_states(lambda rows: self.decode_at(rows, controls), latents, order)

    def decoding_into(self, matrix: Tensor, offset: Tensor, order: int) -> Decoding:
        """`decode_state(...) @ matrix + offset`, which is all that a forecast needs of it.

        A decoder that ends in an affine map can merge the two, and so save a product.
        """
        return lambda z, controls: offset.addmm(self.decode_state(z, order, controls), matrix)
