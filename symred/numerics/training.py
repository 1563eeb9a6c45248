"""The training loop: schedule, progress, checkpoints and resumption."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from symred.errors import UserError
from symred.fitted import map_tensors
from symred.job import Job, progress, threads_for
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
COPIES = 8
"""A sample of average chance stands this many times in the list that batches are drawn from. So
chances are resolved to an eighth of their mean, and no sample is left out."""
SOAP_OPTIONS: dict[str, Any] = {"betas": (0.95, 0.99), "eps": 1e-12, "precondition_frequency": 20}
"""The first moment's decay is that of Vyas et al. (2024). The second moment is averaged for longer,
since small batches are noisy; `eps` is far below the gradients of an accurate fit; and the costly
eigenvectors are renewed only every twentieth step. These are conventions."""


class Training(Settings):
    """How a network is trained. It stops at `steps` or `epochs`, whichever comes first.

    Example:
        >>> Training(steps=1000, epochs=3, batch=10).total_steps(samples=95)
        30
    """

    steps: NonNegativeInt | Literal["unlimited"] = 4000
    """The most batches to train on."""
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

    def total_steps(self, samples: int) -> int:
        """How many steps a training on so many samples takes."""
        limits = [] if self.steps == "unlimited" else [self.steps]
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
    chances: Tensor | None = None,
    after_step: Callable[[int], None] | None = None,
    quiet: bool = False,
) -> dict[int, Tensor]:
    """Lower `loss(indices of a batch)` by changing `parameters` in place.

    A training that is resumed from its checkpoint ends bit for bit as an uninterrupted one.

    Args:
        name: Labels the progress bar and the checkpoint, so it must be unique in the job.
        parameters: The tensors to train.
        loss: From the indices (batch,) of some samples to their loss.
        samples: The number of samples.
        settings: The optimiser, its schedule and when to stop.
        job: Gives the seed, the device and the folder for checkpoints.
        decayed: Further parameters, and a weight decay of their own.
        observe: Called at even intervals, to record how the fit develops.
        validated: Whether to hold out the samples that `validation_split` names. If their loss
            was clearly lower at an earlier step, the parameters of that step are kept.
        chances: If given, samples are drawn in proportion to these, of shape (samples,).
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
    if chances is not None:
        copies = (COPIES * chances[rows] / chances[rows].mean()).ceil().long().clamp(min=1)
        rows = rows.repeat_interleave(copies)
    everything = [*parameters, *decayed[0]]
    for parameter in everything:
        parameter.requires_grad_(True)
    optimizer = _optimizer([(parameters, settings.weight_decay), decayed], settings)
    total = min(planned := settings.total_steps(samples), job.most_steps or planned)
    start, seen, best = _resume(job.resume(name), everything, optimizer)
    observed_at = {math.ceil(total * (i + 1) / OBSERVATIONS) for i in range(OBSERVATIONS)}
    validated_at = check_steps(total)
    if held is not None:
        held = held[:: 1 + len(held) // MOST_ROWS].to(job.device)
    saved = time.monotonic()
    widest = 2 * settings.batch * max(parameter.numel() for parameter in everything)
    with progress(name, total, start, quiet) as bar, torch.enable_grad(), threads_for(widest):
        for step in range(start + 1, total + 1):
            for group in optimizer.param_groups:
                group["lr"] = settings.rate_at(step - 1, total)
            batch = job.rng(name, step).integers(len(rows), size=min(settings.batch, len(rows)))
            optimizer.zero_grad()
            value = loss(rows[torch.from_numpy(batch)].to(job.device))
            if not value.isfinite():
                raise UserError(f"Training ({name}) diverged at step {step}. Lower its `rate`.")
            value.backward()
            optimizer.step()
            # Products round by their operands' layout, and a checkpoint restores only this one.
            for slots in optimizer.state.values():
                slots.update(map_tensors(Tensor.contiguous, slots))
            with torch.no_grad():
                if after_step:
                    after_step(step)
                if observe and step in observed_at:
                    seen[step] = observe().cpu()
                done = step == total
                if held is not None and settings.early_stopping and step in validated_at:
                    done = best.review(float(loss(held)), step, done, everything)
            if done or time.monotonic() - saved > CHECKPOINT_SECONDS:
                state = None if done else optimizer.state_dict()
                job.checkpoint(name, [total if done else step, everything, state, seen, vars(best)])
                saved = time.monotonic()
            bar.update(total - step + 1 if done else 1)
            if done:
                break
    for parameter in everything:
        parameter.requires_grad_(False).grad = None
    return seen


def _optimizer(groups: Sequence[tuple[Sequence[Tensor], float]], settings: Training) -> Any:
    listed = [{"params": list(params), "weight_decay": decay} for params, decay in groups if params]
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(listed, fused=True)
    from pytorch_optimizer import SOAP

    return SOAP(listed, **SOAP_OPTIONS)


def _resume(
    saved: Any, parameters: list[Tensor], optimizer: Any
) -> tuple[int, dict[int, Tensor], EarlyStopping]:
    if saved is None:
        return 0, {}, EarlyStopping()
    step, values, state, seen, best = saved
    assign(parameters, values)
    if state:
        state["state"] = {int(index): slots for index, slots in state["state"].items()}
        optimizer.load_state_dict(state)
    return step, {int(at): value for at, value in seen.items()}, EarlyStopping(**best)
