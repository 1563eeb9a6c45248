"""A user's arrays as files in the cache, so that they take the same way as any other data."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.atomic import replacing, require_space
from symred.data.layout import as_numbers, require_finite
from symred.errors import UserError
from symred.pipeline.cache import cache_folder


def stored(
    trajectories: Any, derivatives: Any, axes: Sequence[str] | None, order: int | None
) -> dict[str, Any]:
    """The settings that read these arrays back."""
    runs = _runs(trajectories, "trajectories")
    rates = [None] * len(runs) if derivatives is None else _runs(derivatives, "derivatives")
    if derivatives is not None and [r.shape for r in rates if r is not None] != [
        r.shape for r in runs
    ]:
        raise UserError("The derivatives must have the shapes of the trajectories.")
    names = _all_axes(runs[0].shape, axes, order, listed=isinstance(trajectories, list | tuple))
    paths = []
    for run, rate in zip(runs, rates, strict=True):
        arrays = {"state": run} | ({} if rate is None else {"derivative": rate})
        digest = hashlib.sha256(repr([(a.shape, a.dtype.str) for a in arrays.values()]).encode())
        for array in arrays.values():
            digest.update(np.ascontiguousarray(array).data.cast("B"))
        paths.append(path := cache_folder() / "symred-arrays" / f"{digest.hexdigest()[:24]}.npz")
        if not path.exists():
            require_space(path, sum(array.nbytes for array in arrays.values()))
            with replacing(path) as draft:
                np.savez(draft, allow_pickle=False, **arrays)
    given = {} if derivatives is None else {"derivative": "derivative"}
    return {
        "path": list(map(str, paths)),
        "variable": "state",
        "axes": names,
        "order": order,
    } | given


def _runs(given: Any, what: str) -> list[NDArray[Any]]:
    listed = isinstance(given, list | tuple) and all(hasattr(run, "shape") for run in given)
    runs = [as_numbers(run) for run in (given if listed else [given])]
    if not runs or any(run.size == 0 or run.ndim == 0 for run in runs):
        raise UserError(f"The {what} hold no snapshots.")
    for index, run in enumerate(runs):
        require_finite(run, f"The {what}" + (f" (number {index})" if listed else ""))
    return runs


def _all_axes(
    shape: tuple[int, ...], axes: Sequence[str] | None, order: int | None, listed: bool
) -> list[str]:
    """`axes`, with the two that may be left unnamed: trajectory in front, and order after time."""
    names = list(axes or ["time", "field"][: len(shape)])
    if "time" not in names:
        raise UserError(f'One of the axes must be named "time": got {names}.')
    spare = len(shape) - len(names)
    after_time = names.index("time") + max(spare, 1)
    if (
        order == 2
        and "order" not in names
        and spare > 0
        and shape[after_time : after_time + 1] == (2,)
    ):
        names.insert(names.index("time") + 1, "order")
    if len(shape) == len(names) + 1 and "trajectory" not in names and not listed:
        names.insert(0, "trajectory")
    if len(shape) != len(names):
        raise UserError(
            f"The array has shape {shape}, but `axes` names {len(names)} axes: {names}."
        )
    return names
