"""The witness of equations: a symmetry g commutes with them, f(g x) = g f(x).

They decide however far the images lie from the data, as when a trajectory stays in one of two
mirror images.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.symmetry.detection.judgement import Judgement, percent
from symred.symmetry.finite_group import Map

Rates = Callable[[Tensor, Tensor], Tensor]
"""A function of a batch of states, and of the parameters and inputs (batch, control) of each."""

CHANCE = 3.0
"""The errors of a law break a true symmetry by at most this many times their usual size."""


@dataclass(frozen=True)
class LawWitness:
    """Equations x' = f(x) that explain some data, with what is known about their errors.

    Example:
        >>> from symred import Axis
        >>> line = Layout(axes=[Axis(name="field", size=1)])
        >>> states, controls = torch.linspace(0.2, 2, 9)[:, None], torch.zeros(9, 0)
        >>> well = LawWitness(line, lambda x, _: x - x**3, states, controls)
        >>> [well.judge(act, torch.eye(0), 0.01).status for act in (torch.neg, lambda x: 2 - x)]
        ['confirmed', 'refuted']
    """

    layout: Layout
    rates: Rates
    """f, on a batch of states. For a map, or a time stepper, it is the change in one step."""
    states: Tensor
    """A few typical states, free of noise."""
    controls: Tensor
    """Their parameters and inputs."""
    precision: float = 1e-4
    """The share of the rates by which the law is off at least."""
    redrawn: Sequence[Rates] = ()
    """The law with other coefficients, drawn at random within their standard errors."""
    rivals: Sequence[Rates] = ()
    """Other laws that explain the data as well."""
    lacking: Rates | None = None
    """(term, *batch): terms that the law lacks, each as large as the data allows it to be."""
    unexplained: float = 0.0
    """The share of the rates that any other term could hold."""
    may_refute: bool = True
    """False for a law that may hold only near the data, and so be wrong on distant images."""
    trusted: bool = True
    """False for a law that misses the data by more than noise. It only suggests candidates."""

    def judge(self, act: Map, on_controls: Tensor, within: float) -> Judgement:
        """Confirmed if the affine map breaks the law no more than errors would, and if whatever
        could hide in those breaks it by less than the share `within`. Each field counts alone."""
        images, origin = act(self.states), act(0 * self.states[:1])

        def linearly(rates: Tensor) -> Tensor:
            return (act(rates.reshape(-1, *self.layout.shape)) - origin).view(rates.shape)

        def defect(law: Rates) -> Tensor:
            moved = law(images, self.controls @ on_controls)
            return moved - linearly(law(self.states, self.controls))

        def share(defects: Tensor) -> Tensor:
            return (self.sizes(defects) / sizes).nan_to_num(torch.inf, torch.inf)

        sizes, own = self.sizes(linearly(self.own_rates)), defect(self.rates)
        broken = share(own)
        draws = [share(defect(law) - own).square() / len(self.redrawn) for law in self.redrawn]
        error = CHANCE * (sum(draws, 0 * sizes) + self.precision**2).sqrt()
        hidden = share(defect(self.lacking)).amax(0) if self.lacking else 0 * sizes
        # An unknown term counts twice: on the states, and on their images.
        hidden = (hidden**2 + error**2 + 2 * self.unexplained**2).sqrt()
        rivals = [share(defect(rival)) for rival in self.rivals]
        least, most = torch.stack([broken, *rivals]).aminmax(dim=0)
        worst, bound = float(broken.max()), float(most.hypot(hidden).max())
        detail = f"it breaks the equations by {percent(worst)} of the rate"
        if (broken <= error).all() and bound <= within:
            return Judgement("confirmed", worst, "equations", detail)
        if self.may_refute and (least > error + hidden).any():
            return Judgement("refuted", worst, "equations", detail)
        if not self.may_refute and worst > within:
            return Judgement("undecided", worst, "equations", f"{detail}, but they are not exact")
        detail += f", and within their errors by up to {percent(bound)}"
        return Judgement("undecided", worst, "equations", detail)

    @cached_property
    def own_rates(self) -> Tensor:
        """Those of the `states`."""
        return self.rates(self.states, self.controls)

    def sizes(self, rates: Tensor) -> Tensor:
        """(..., batch, *state) → (..., field): the root mean square. A rate counts as a field."""
        squares = self.layout.by_field(rates.square().mean(-1 - len(self.layout.shape)))
        return squares.flatten(-len(self.layout.shape)).sqrt() + torch.finfo(torch.float32).tiny
