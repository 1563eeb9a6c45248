"""One output as a map of its own past and of the inputs', which is known as a NARX model.

    y[n+1] = f(y, y_1, …, u_next, u_0, u_1, …)

Here y_1 is the output one sample back. The latents hold the past of both. To the search, the past
outputs are variables whose equations are known, and the past inputs are further inputs.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from symred.data.controls import ControlSpace
from symred.data.samples import Samples
from symred.errors import UserError
from symred.fitted import Fitted
from symred.numerics.arx import OutputError
from symred.numerics.compiled import Array
from symred.numerics.equations import Equations, in_variables
from symred_plugins.sindy.laws.law import Entry, Factor
from symred_plugins.sindy.laws.wishes import Wishes
from symred_plugins.sindy.measurements.record import Record


class Past(Fitted):
    """Latents that are `count` samples of the output and then of each input, the present first."""

    count: int
    names: list[str]
    given: ControlSpace
    """That of the model's own controls."""
    origin: Tensor | None
    unit: Tensor | None
    """In the user's numbers, the latents are origin + unit · latent."""

    @cached_property
    def space(self) -> ControlSpace:
        """The map's controls: the parameters, each input's next value, and the inputs' past."""
        given = self.given.inputs
        ranges = [own for own in given.values() for _ in range(self.count)]
        inputs = {f"{name}_next": own for name, own in given.items()}
        inputs |= dict(zip(self.names[self.count :], ranges, strict=True))
        return ControlSpace(
            parameters=self.given.parameters, inputs=inputs, between=dict.fromkeys(inputs, "held")
        )

    def split(self, run: Samples) -> Samples:
        """A run of latents in the user's numbers, as one of the map's variables and controls."""
        assert run.controls is not None
        following = torch.cat([run.controls[1:], run.controls[-1:]])
        outputs, inputs = run.values.tensor_split([self.count], 1)
        return Samples(run.times, outputs, torch.cat([following, inputs], 1))

    def stepped(self, equations: Equations, latents: Tensor, following: Tensor) -> Tensor:
        """The latents one sample on, at which the controls are `following`."""
        earlier = in_variables(latents, self.origin, self.unit)[:, self.count :]
        outputs = equations.next_latents(latents, torch.cat([following, earlier], 1))
        newest = following[:, len(self.given.parameters) :, None]
        inputs = torch.cat([newest, earlier.unflatten(1, (-1, self.count))[..., :-1]], 2).flatten(1)
        if self.origin is not None and self.unit is not None:
            inputs = (inputs - self.origin[self.count :]) / self.unit[self.count :]
        return torch.cat([outputs, inputs.to(outputs)], 1)

    def with_shifts(self, wishes: Wishes) -> Wishes:
        """With the equations that make each output one sample older."""
        older = range(1, self.count)
        shifts = tuple(Entry((Factor(f"x{i - 1}"),), i) for i in older)
        return replace(wishes, known=shifts, settled=frozenset(older))

    def acting(self, matrix: Array, on_controls: Array) -> list[Array]:
        """A symmetry's blocks on the map's variables and controls, from its matrix on latents."""
        count, first = self.count, len(self.given.parameters)
        on_inputs = np.kron(on_controls[first:, first:], np.eye(count))
        if not np.allclose(matrix[count:, count:], on_inputs):
            raise UserError(
                f"The state holds {', '.join(self.names)}, and the symmetry must move those inputs "
                "as it moves the present ones. Give a `sign` for each, or set `order` to 1 or 2."
            )
        return [matrix[:count, :count], on_controls, on_inputs]

    def linear_law(self, record: Record) -> list[Entry]:
        """The linear map whose free run is best on the record's longest run: a first proposal."""
        run = int(np.diff(record.bounds).argmax())
        values = record.filled[record.bounds[run] : record.bounds[run + 1]]
        first = record.size + len(self.given.parameters)
        inputs = first + np.flatnonzero(~record.constant[first:])
        fit = OutputError.of(values[1:, 0], lambda _: values[:-1, inputs], self.count)
        weights = zip([*range(self.count), *inputs], [*fit.feedback, *fit.weights], strict=True)
        return [Entry((), 0, fit.offset), *(Entry((Factor(f"x{i}"),), 0, w) for i, w in weights)]
