"""The exponential integrator, compiled for small grids, where calls cost more than arithmetic."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
from torch import Tensor

from symred.numerics.loops import aligned
from symred.numerics.semilinear import blend, controlled, etdrk4, etdrk4_weights, largest
from symred.provenance import files_digest

Array = NDArray[Any]

VALUES_A_BLOCK = 1 << 14
"""A batch is stepped in blocks that stay in a core's cache."""

steps = numba.njit(inline="always")(etdrk4)
"""`etdrk4` for a kernel to call. It is inlined, since numba cannot cache a call that is passed a
function."""


def kernel(function: Any) -> Any:
    """Compile a function of (terms, modes) that gives N, or one that calls `steps` with it.

    Numba keeps compiled code under the function's name, and watches only its own file. So the name
    gets a hash of the files beside that one, and of those that are inlined from here.
    """
    folder = Path(function.__code__.co_filename).parent
    inlined = [Path(__file__).with_stem(name) for name in ("compiled", "loops", "semilinear")]
    inlined += sorted(folder.glob("*.py"))
    function.__qualname__ += f"_{files_digest(inlined)[:12]}"
    compiled = partial(numba.njit, nogil=True, error_model="numpy", fastmath={"contract"})
    try:
        return compiled(cache=True)(function)
    except RuntimeError:  # There is no writable folder to keep it in.
        return compiled()(function)


@overload(blend, jit_options={"fastmath": {"contract"}})
def _blend(weights: Any, values: Any) -> Any:
    """Numba vectorises loops, but not expressions of arrays."""

    def loops(weights: Any, values: Any) -> Any:
        total = aligned(len(values[0]), values[0])
        for i in range(len(total)):
            entry = weights[0][i] * values[0][i]
            for term in range(1, len(values)):
                entry += weights[term][i] * values[term][i]
            total[i] = entry
        return total

    return loops


@overload(largest)
def _largest(values: Any) -> Any:
    """Only a maximum of integers is vectorised. Moduli, and NaN above them, sort as their bits."""
    bits = np.int32 if values.dtype.bitwidth == 32 else np.int64

    def loop(values: Any) -> Any:
        moduli = np.abs(values)
        patterns, most = moduli.view(bits), bits(0)
        for i in range(len(patterns)):
            most = max(most, patterns[i])
        patterns[0] = most
        return moduli[0]

    return loop


@dataclass(frozen=True)
class Compiled:
    """A faster form of a `Semilinear` equation v' = Lv + N(v), for real modes in one precision.

    Write the plain equation first, and test this form against it. Compiled loops are vectorised
    only if they are flat and broadcast nothing. So the kernels get each block of modes as one flat
    array, with the `terms` (factors, matrices).

    Example:
        This is v' = v - v², with N in plain Python. To `march`, it needs its two kernels.

        >>> logistic = Compiled(
        ...     symbol=torch.ones(1).double(),
        ...     factors=(),
        ...     matrices=(np.eye(1),),
        ...     nonlinear=lambda terms, v: -(v**2),
        ...     steps=None,
        ...     to_modes=np.asarray,
        ...     to_grid=np.asarray,
        ... )
        >>> logistic.derivative(torch.tensor([[0.5]]))
        tensor([[0.2500]])
    """

    symbol: Tensor
    """The diagonal of L in double precision, shaped to broadcast over a block of modes."""
    factors: tuple[Array, ...]
    """Arrays that broadcast as `symbol` does. Kernels get them spread over the block, and flat."""
    matrices: tuple[Array, ...]
    """Arrays that kernels get as they are. The first one sets the precision."""
    nonlinear: Callable[..., Array]
    """The `kernel` (terms, modes) → N."""
    steps: Callable[..., tuple[Array, Array, float]]
    """The `kernel` that passes `nonlinear` and its own arguments on to this module's `steps`."""
    to_modes: Callable[[Array], Array]
    """From a block of states to its modes."""
    to_grid: Callable[[Array], Array]
    """From a block of modes back to its states."""

    def derivative(self, states: Tensor) -> Tensor:
        """The time derivative of the states (batch, *state). Torch cannot differentiate it."""

        def rate(v: Array) -> Array:
            nonlinear = self.nonlinear(self._terms(v.shape), v.ravel()).reshape(v.shape)
            return self.to_grid(self.symbol.numpy().astype(v.dtype) * v + nonlinear)

        return torch.from_numpy(np.concatenate(_each(rate, self._blocks(states))))

    def march(self, states: Tensor, dt: float, step: float | None = None) -> Iterator[Tensor]:
        """As `Semilinear.march`, but always on the CPU."""
        blocks, small = self._blocks(states), states.numel() <= VALUES_A_BLOCK // 4
        terms = {block.shape: self._terms(block.shape) for block in blocks}

        def attempt(before: list[Any], count: int) -> tuple[list[Any], float]:
            def advance(block: Any) -> Any:
                shape, v, at_v, *_ = block
                weights = self._weights(dt / count, shape)
                v, at_v, error = self.steps(terms[shape], v, at_v, weights, count, not step)
                return shape, v, at_v, error, None if error > 1 else self.to_grid(v.reshape(shape))

            after = _each(advance, before, small)
            return after, max(block[3] for block in after)

        start = [(v.shape, v.ravel(), self.nonlinear(terms[v.shape], v.ravel())) for v in blocks]
        for later in controlled(attempt, start, dt, step):
            grids = [block[-1] for block in later]
            yield torch.from_numpy(np.concatenate(grids) if grids[1:] else grids[0])

    def _blocks(self, states: Tensor) -> list[Array]:
        count = min(len(states), -(-states.numel() // VALUES_A_BLOCK))
        return _each(self.to_modes, np.array_split(states.numpy(), count))

    @cached_property
    def _weights(self) -> Callable[[float, tuple[int, ...]], tuple[Array, ...]]:
        symbol, like = self.symbol, torch.from_numpy(self.matrices[0])
        return lru_cache(32)(lambda step, shape: _spread(etdrk4_weights(symbol, step, like), shape))

    def _terms(self, shape: tuple[int, ...]) -> tuple[tuple[Array, ...], ...]:
        return _spread(self.factors, shape), self.matrices


def as_arrays(precision: torch.dtype, *tensors: Tensor) -> tuple[Array, ...]:
    """The tensors as contiguous NumPy arrays of one precision, which is what kernels take."""
    return tuple(tensor.to(precision).contiguous().numpy() for tensor in tensors)


def _spread(arrays: Any, shape: tuple[int, ...]) -> tuple[Array, ...]:
    def spread(array: Array) -> Array:
        flat: Array = aligned(math.prod(shape), array)
        flat.reshape(shape)[:] = array
        return flat

    return tuple(spread(np.asarray(array)) for array in arrays)


def _each(work: Callable[[Any], Any], blocks: list[Any], small: bool = False) -> list[Any]:
    """Do the `work` on each block, on as many threads as torch may use.

    BLAS is kept from starting threads of its own, which only get in the way, unless the blocks are
    too `small` for it to.
    """
    if len(blocks) == 1 and small:
        return [work(blocks[0])]
    threads = torch.get_num_threads()
    size = -(-len(blocks) // threads)
    own, *others = (blocks[first : first + size] for first in range(0, len(blocks), size))
    with _libraries().limit(limits=1, user_api="blas"):
        shares: list[Any] = [
            _pool(os.getpid()).submit(partial(list, map(work, share))) for share in others
        ]
        return [*map(work, own), *(result for share in shares for result in share.result())]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked one inherits no threads."""
    return ThreadPoolExecutor()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  # Its BLAS is the one that compiled code calls.

    return ThreadpoolController()
