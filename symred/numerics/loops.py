"""Compiled loops for kernels, on arrays so small that BLAS spends its time in copying them."""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

CACHE_LINE = 64
"""Bytes. A vector that straddles two lines takes twice as long to load."""
SHORTEST_ROW, MOST_TERMS = 32, 32
"""With shorter rows or longer sums, BLAS is as quick as the loops."""


@register_jitable
def aligned(count: int, like: Any) -> Any:
    """An empty flat array of the type of `like`, which begins at the start of a cache line."""
    room = np.empty(count + CACHE_LINE // like.itemsize, like.dtype)
    first = -np.intp(room.ctypes.data) % CACHE_LINE // like.itemsize
    return room[first : first + count]


def _product(terms: int) -> Any:
    """`np.dot(matrix, rows, out)` for a small matrix and long rows.

    Each pass along the rows sums a fixed number of `terms`, which the compiler can hold in
    registers. The last pass is filled up with zeros.
    """

    @numba.njit(error_model="numpy", fastmath={"contract"})
    def product(matrix: Any, rows: Any, out: Any) -> None:
        count, length = rows.shape
        if length < SHORTEST_ROW or count > MOST_TERMS:
            np.dot(matrix, rows, out)
            return
        padded = np.zeros((len(matrix), count + terms), matrix.dtype)
        for i in range(len(matrix)):
            for j in range(count):
                padded[i, j] = matrix[i, j]
        for first in range(0, count, terms):
            for i in range(len(matrix)):
                for n in range(length):
                    total = out[i, n] if first else out.dtype.type(0)
                    for term in range(terms):
                        # Unsigned indices need no test for wrapping round.
                        column, row = np.uintp(first + term), np.uintp(min(first + term, count - 1))
                        total += padded[i, column] * rows[row, n]
                    out[i, n] = total

    return product


synthesise, analyse = _product(12), _product(8)
"""The product for sums over waves, and for sums over points. Any size is right with either. These
waste least on the usual grids, whose halves have 8, 16 or 32 points, and 6, 11 or 22 cosines."""
