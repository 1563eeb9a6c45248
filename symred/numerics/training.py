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
from symred.settings import Settings

CHECKPOINT_SECONDS = 10.0
OBSERVATIONS = 10
WARM_UP = 0.03
TICKETS = 8
"""A sample of average chance stands so many times in the list that batches are drawn from."""
VALIDATIONS, VALIDATION_RATIO, VALIDATION_ROWS = 12, 0.65, 2048
VALIDATION_STRETCHES = 17
OVERFITTED, PATIENCE = 1.05, 8
"""Training stops early if the validation loss is OVERFITTED times its least, PATIENCE times as
many steps in."""


class Training(Settings):
    """How a network is trained. It stops at `steps` or `epochs`, whichever comes first."""

    steps: NonNegativeInt | Literal["unlimited"] = 4000
    """Most batches to train on."""
    epochs: NonNegativeInt | Literal["unlimited"] = 1000
    """Most passes over the data."""
    batch: PositiveInt = 512
    """Samples in a batch, drawn with replacement."""
    optimizer: Literal["soap", "adamw"] = "soap"
    """SOAP (Vyas et al. 2024), or Adam with decoupled weight decay."""
    rate: PositiveFloat = 3e-3
    """Peak learning rate."""
    schedule: Literal["linear", "plateau", "constant", "thirds"] = "linear"
    """`linear` warms up and falls to zero; `plateau` holds the peak for 70% first; `thirds` falls
    tenfold after each third."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay."""
    early_stopping: bool = True
    """Where the fit has validation data, go back to its best step if it overfits."""

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.steps == self.epochs == "unlimited":
            raise UserError("Limit `steps` or `epochs`: with both unlimited, training never ends.")
        return self

    def total_steps(self, samples: int) -> int:
        limits = [] if self.steps == "unlimited" else [self.steps]
        if self.epochs != "unlimited":
            limits.append(self.epochs * math.ceil(samples / self.batch))
        return min(limits)

    def rate_at(self, step: int, total: int) -> float:
        if self.schedule == "constant":
            return self.rate
        if self.schedule == "thirds":
            return self.rate * 0.1 ** (3 * step // total)
        falling = 1 - WARM_UP if self.schedule == "linear" else 0.3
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

    `decayed` gives further parameters with a weight decay of their own. `observe` is called at
    even intervals, and its results are returned by step. If `validated`, the samples that
    `validation_split` holds out are not trained on, and if their loss was clearly lower at an
    earlier step, the parameters of then are kept. Samples are drawn in proportion to their
    `chances`, if given. `name` labels the progress bar and the checkpoint, so it must be unique in
    the job. A resumed training ends bit for bit as an uninterrupted one.
    """
    rows, held = validation_split(samples) if validated else (torch.arange(samples), None)
    if chances is not None:
        tickets = (TICKETS * chances[rows] / chances[rows].mean()).ceil().long().clamp(min=1)
        rows = rows.repeat_interleave(tickets)
    everything = [*parameters, *decayed[0]]
    for parameter in everything:
        parameter.requires_grad_(True)
    optimizer = _optimizer([(parameters, settings.weight_decay), decayed], settings)
    total = min(planned := settings.total_steps(samples), job.most_steps or planned)
    start, seen, best = _resume(job.resume(name), everything, optimizer)
    observed_at = {math.ceil(total * (i + 1) / OBSERVATIONS) for i in range(OBSERVATIONS)}
    validated_at = {math.ceil(total * VALIDATION_RATIO**i) for i in range(VALIDATIONS)}
    if held is not None:
        held = held[:: 1 + len(held) // VALIDATION_ROWS].to(job.device)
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


def validation_split(samples: int) -> tuple[Tensor, Tensor]:
    """The indices to train on, and a tenth to validate on, in stretches spread over the data.

    Stretches keep neighbours in time out of the other set. Spreading them keeps the validation
    of a transient from being an extrapolation.
    """
    indices = torch.arange(samples)
    held = 10 * indices // max(10, samples // VALIDATION_STRETCHES) % 10 == 5
    return indices[~held], indices[held] if held.any() else indices


def _optimizer(groups: Sequence[tuple[Sequence[Tensor], float]], settings: Training) -> Any:
    listed = [{"params": list(params), "weight_decay": decay} for params, decay in groups if params]
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(listed, fused=True)
    from pytorch_optimizer import SOAP

    return SOAP(listed, betas=(0.95, 0.99), eps=1e-12, precondition_frequency=20)


@dataclass
class _Best:
    """The parameters with the least validation loss so far."""

    loss: float = math.inf
    step: int = 0
    values: list[Tensor] = field(default_factory=list)

    def review(self, loss: float, step: int, last: bool, parameters: list[Tensor]) -> bool:
        """Whether training should end here; if it does overfitted, go back to the best."""
        if loss < self.loss:
            self.loss, self.step, self.values = loss, step, [p.detach().clone() for p in parameters]
        if loss > OVERFITTED * self.loss and (last or step > PATIENCE * self.step + 200):
            _assign(parameters, self.values)
            return True
        return last


def _resume(
    saved: Any, parameters: list[Tensor], optimizer: Any
) -> tuple[int, dict[int, Tensor], _Best]:
    if saved is None:
        return 0, {}, _Best()
    step, values, state, seen, best = saved
    _assign(parameters, values)
    if state:
        state["state"] = {int(index): slots for index, slots in state["state"].items()}
        optimizer.load_state_dict(state)
    return step, {int(at): value for at, value in seen.items()}, _Best(**best)


def _assign(parameters: list[Tensor], values: list[Tensor]) -> None:
    for parameter, value in zip(parameters, values, strict=True):
        parameter.detach().copy_(value)
