"""The training loop: schedule, progress, checkpoints and resumption."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from symred.errors import UserError
from symred.fitted import map_tensors
from symred.job import Job, progress, threads_for
from symred.numerics.importance import chances_from, drawn, is_review
from symred.numerics.soap import RECIPES, Moments, descend
from symred.numerics.validation import (
    MOST_ROWS,
    EarlyStopping,
    assign,
    check_steps,
    validation_split,
)
from symred.settings import Settings

__all__ = ["Training", "train", "validation_split"]

CHECKPOINT_SECONDS = 10.0
"""The most work that an interrupt loses. It has no effect on the result."""
OBSERVATIONS = 10
"""How often `observe` is called in one training, which is enough to plot a trend."""
WARM_UP = 0.03
"""The share of the steps over which the learning rate rises, while the optimiser gathers the
statistics that it scales its steps by. A few per cent is the convention."""
PLATEAU_FALL = 0.3
"""The share of the steps over which the schedule `plateau` falls to zero. It is a convention."""
STEPS_A_PRODUCT, FEWEST_STEPS, MOST_STEPS = 40, 4000, 12_000
"""A function of more variables has more products of two to learn. These conventions give a few
seconds to a small latent, and a minute or two to a large one."""
SAMPLES_A_STEP = 2
"""With fewer samples for each step, it is the data that limits a fit, and not the training."""
SMALLEST_SQUARE = 1e-24
"""Added under a square root, so that its gradient is finite where a fit is exact."""


class Training(Settings):
    """How a network is trained. It stops at `steps` or `epochs`, whichever comes first.

    Example:
        >>> Training(steps=1000, epochs=3, batch=10).total_steps(samples=95)
        30
    """

    steps: NonNegativeInt | Literal["unlimited", "auto"] = 4000
    """The most batches to train on. `auto` gives 40 d² for d latent coordinates or half the number
    of samples, whichever is less, but at least 4,000. It gives as many again for each parameter
    that varies, up to 12,000 in all."""
    epochs: NonNegativeInt | Literal["unlimited"] = 1000
    """The most passes over the data."""
    batch: PositiveInt = 512
    """The number of samples in a batch. They are drawn with replacement."""
    optimizer: Literal["soap", "adamw"] = "soap"
    """SOAP (Vyas et al. 2024), or Adam with decoupled weight decay."""
    rate: PositiveFloat = 3e-3
    """The learning rate at its peak."""
    schedule: Literal["linear", "plateau", "constant", "thirds"] = "linear"
    """How the learning rate changes. `linear` rises briefly and then falls to zero. `plateau` holds
    the peak for 70% of the steps before it falls. `thirds` falls tenfold after each third."""
    weight_decay: NonNegativeFloat = 0.0
    """The weight decay, decoupled from the gradient as in AdamW."""
    early_stopping: bool = True
    """Where the fit has validation data, go back to its best step if it overfits."""

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.steps == self.epochs == "unlimited":
            raise UserError("Limit `steps` or `epochs`: with both unlimited, training never ends.")
        return self

    def for_fit(self, samples: int, dimension: int = 1, parameters: int = 0) -> Self:
        """These settings with a number of steps in place of `auto`, for a latent of this size."""
        steps = max(FEWEST_STEPS, min(STEPS_A_PRODUCT * dimension**2, samples // SAMPLES_A_STEP))
        steps = min((1 + parameters) * steps, MOST_STEPS)
        return self.model_copy(update={"steps": steps}) if self.steps == "auto" else self

    def total_steps(self, samples: int) -> int:
        """How many steps a training on so many samples takes."""
        limits = [steps] if isinstance(steps := self.for_fit(samples).steps, int) else []
        if self.epochs != "unlimited":
            limits.append(self.epochs * math.ceil(samples / self.batch))
        return min(limits)

    def rate_at(self, step: int, total: int) -> float:
        """The learning rate at a step, counted from 0, of `total` steps."""
        if self.schedule == "constant":
            return self.rate
        if self.schedule == "thirds":
            return self.rate * 0.1 ** (3 * step // total)
        falling = 1 - WARM_UP if self.schedule == "linear" else PLATEAU_FALL
        return self.rate * min((step + 1) / (WARM_UP * total), 1, (1 - step / total) / falling)


def train(
    name: str,
    parameters: Sequence[Tensor],
    loss: Callable[[Tensor], Tensor],
    samples: int,
    settings: Training,
    job: Job,
    *,
    decayed: tuple[Sequence[Tensor], float] = ((), 0.0),
    observe: Callable[[], Tensor] | None = None,
    validated: bool = False,
    power: Literal[1, 2] = 1,
    emphasis: float | None = None,
    after_step: Callable[[int], None] | None = None,
    quiet: bool = False,
) -> dict[int, Tensor]:
    """Lower `loss(indices of a batch)` by changing `parameters` in place.

    A training that is resumed from its checkpoint ends bit for bit as an uninterrupted one.

    Args:
        name: Labels the progress bar and the checkpoint, so it must be unique in the job.
        parameters: The tensors to train.
        loss: From the indices (batch,) of some samples to their loss, or to the error (batch,) of
            each. The loss is then the mean of the errors.
        samples: The number of samples.
        settings: The optimiser, its schedule and when to stop.
        job: Gives the seed, the device and the folder for checkpoints.
        decayed: Further parameters, and a weight decay of their own.
        observe: Called at even intervals, to record how the fit develops.
        validated: Whether to hold out the samples that `validation_split` names. If their loss
            was clearly lower at an earlier step, the parameters of that step are kept.
        power: With 2, the errors are squares, and the loss is the root of their mean. Its gradient
            keeps its size as the error falls.
        emphasis: If given, samples are drawn in proportion to their errors. At 0, weights make up
            for that, so the loss is the same. At 1 there are none, and large errors count more.
        after_step: Called with the number of each finished step, without gradients.
        quiet: Whether to hide the progress bar.

    Returns:
        The results of `observe`, by step.

    Example:
        >>> slope, x = torch.zeros(1), torch.linspace(-1, 1, 50)
        >>> def loss(rows):
        ...     return (slope * x[rows] - 2 * x[rows]).square().mean()
        >>> settings = Training(steps=200, optimizer="adamw", rate=0.1)
        >>> _ = train("slope", [slope], loss, len(x), settings, Job())
        >>> round(slope.item(), 2)
        2.0
    """
    rows, held = validation_split(samples) if validated else (torch.arange(samples), None)
    rows, recipe = rows.to(job.device), RECIPES[settings.optimizer]
    everything = [parameter.requires_grad_(True) for parameter in (*parameters, *decayed[0])]
    decays = [settings.weight_decay] * len(parameters) + [decayed[1]] * len(decayed[0])
    total = min(planned := settings.total_steps(samples), job.most_steps or planned)
    state = _State([Moments.of(p, recipe) for p in everything], torch.ones(len(rows)))
    if checkpoint := job.resume(name):
        state.restore(checkpoint, everything)
    observed_at = {math.ceil(total * (i + 1) / OBSERVATIONS) for i in range(OBSERVATIONS)}
    validated_at = check_steps(total) if settings.early_stopping else set()
    if held is not None:
        held = held[:: 1 + len(held) // MOST_ROWS].to(job.device)

    def mean(errors: Tensor) -> Tensor:
        return errors.mean() if power == 1 else (errors.mean() + SMALLEST_SQUARE).sqrt()

    saved, totals = time.monotonic(), state.chances.double().cumsum(0)
    # Much of a step is small operations, so only half of the widest product counts toward threads.
    widest = settings.batch * max(parameter.numel() for parameter in everything)
    with progress(name, total, state.step, quiet) as bar, torch.no_grad(), threads_for(widest):
        while state.step < total:
            step = state.step = state.step + 1
            batch = drawn(totals, min(settings.batch, len(rows)), job.rng(name, step))
            with torch.enable_grad():
                errors = loss(rows[batch])
                if emphasis is not None:
                    errors = errors * state.chances[batch].to(errors) ** (emphasis - 1)
                value = mean(errors)
                if not value.isfinite():
                    raise UserError(f"Training ({name}) diverged at step {step}. Lower its `rate`.")
                value.backward()
            rate = settings.rate_at(step - 1, total)
            descend(everything, state.moments, decays, recipe, step, rate)
            if after_step:
                after_step(step)
            if observe and step in observed_at:
                state.seen[step] = observe().cpu()
            if emphasis is not None and is_review(step, total):
                state.chances = chances_from(lambda part: loss(part) ** (1 / power), rows)
                totals = state.chances.double().cumsum(0)
            if held is not None and step in validated_at:
                ends = state.best.review(float(mean(loss(held))), step, step == total, everything)
                state.step = total if ends else step
            if state.step == total or time.monotonic() - saved > CHECKPOINT_SECONDS:
                job.checkpoint(name, state.stored(everything, state.step == total))
                saved = time.monotonic()
            bar.update(state.step - step + 1)
    for parameter in everything:
        parameter.requires_grad_(False)
    return state.seen


@dataclass
class _State:
    """All that a training needs, beside its parameters, to go on after an interrupt."""

    moments: list[Moments]
    chances: Tensor
    step: int = 0
    seen: dict[int, Tensor] = field(default_factory=dict)
    best: EarlyStopping = field(default_factory=EarlyStopping)

    def stored(self, parameters: list[Tensor], finished: bool) -> list[Any]:
        moments = [] if finished else [vars(moments) for moments in self.moments]
        return [parameters, moments, self.chances, self.step, self.seen, vars(self.best)]

    def restore(self, stored: list[Any], parameters: list[Tensor]) -> None:
        values, moments, self.chances, self.step, seen, best = stored
        assign(parameters, values)
        moments = map_tensors(lambda tensor: tensor.to(parameters[0].device), moments)
        self.moments = [Moments(**fields) for fields in moments]
        self.seen, self.best = {int(at): value for at, value in seen.items()}, EarlyStopping(**best)
