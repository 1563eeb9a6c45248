"""One step of a forecast: move the latent and the phases, and change chart if they have left it."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from symred.data.controls import moved
from symred.interfaces import Conditions
from symred.interfaces.reducer import Decoding
from symred.model.parts import ModelParts
from symred.symmetry.domains import deepest

WORTH_SCREENING = 32
"""In smaller batches, a second pass costs more than single precision saves."""
CLEAR = 1e-3
"""A distance from a boundary that is far above the rounding of single precision."""


@dataclass(frozen=True)
class Stepper:
    """Steps `model`. A `rough` copy in single precision tells most rows' domains."""

    model: ModelParts
    rough: Stepper | None = None

    def step(
        self,
        latent: Tensor,
        element: Tensor,
        phase: Tensor,
        course: Tensor | None = None,
        fraction: float = 1.0,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """z → F(z) and φ → φ + A(g) Δφ(z), over a `fraction` of the model's time step.

        A latent that has left for the copy h of the domain is decoded, moved back by h⁻¹ and
        encoded again, and its element g becomes gh. The law sees g⁻¹ of the `course` (batch, node,
        control) that any parameters and inputs take over that time.
        """
        model, group = self.model, self.model.chart.group
        if course is not None:
            course = moved(model.chart.control_action, group.inverse[element], course)
        conditions = Conditions(fraction * model.dt, fraction, model.control_space, course)
        latent, drift = model.dynamics.advance(latent, conditions)
        controls = None if course is None else course[:, -1]
        phase = phase + (
            model.chart.phase_action.index_select(0, element) * drift.unsqueeze(1)
        ).sum(2)
        if (
            len(group) > 1
            and (exits := self.classify(latent.detach(), controls, model.margin)).any()
        ):
            rows = exits.nonzero()[:, 0]
            back, own = group.inverse[exits[rows]], _picked(controls, rows)
            inside = model.action(back, self._decoded(latent[rows], own))
            own = None if own is None else moved(model.chart.control_action, back, own)
            latent = latent.index_put(
                (rows,), model.reducer.encode_state(inside, model.layout.order, own)
            )
            element = group.table[element, exits]
        if model.fence:
            latent = model.fence.restrain(latent, fraction)
        return latent, element, phase

    def classify(self, latents: Tensor, controls: Tensor | None, margin: float = 0.0) -> Tensor:
        """The element whose domain holds each latent; 0 within `margin` of the fundamental one."""
        if classifier := self.model.classifier:
            return classifier.classify(latents.nan_to_num().clamp(-1e9, 1e9))
        if not self.rough or latents.shape[0] < WORTH_SCREENING:
            return deepest(self._depths(latents, controls), margin)
        depths = self.rough._depths(latents.float(), controls)
        exits, clearance = deepest(depths, margin), (depths[:, 0] + margin).abs()
        if len(rows := (clearance.minimum(depths.amax(1)) < CLEAR).nonzero()[:, 0]):
            exits[rows] = deepest(self._depths(latents[rows], _picked(controls, rows)), margin)
        return exits

    def _decoded(self, latents: Tensor, controls: Tensor | None) -> Tensor:
        return self.model.reducer.decode_state(latents, self.model.layout.order, controls)

    @cached_property
    def _depths(self) -> Decoding:
        if indicator := self.model.chart.indicator:
            return indicator.in_latents(self.model.basis, self.model.reducer)
        return lambda latents, controls: self.model.chart.depths(self._decoded(latents, controls))


def _picked(controls: Tensor | None, rows: Tensor) -> Tensor | None:
    return None if controls is None else controls[rows]
