import numba
import numpy as np
import pytest

from symred.numerics import compiled  # noqa: F401  # It tells numba how to compile `largest`.
from symred.numerics.loops import CACHE_LINE, aligned, analyse, synthesise
from symred.numerics.semilinear import largest


@pytest.mark.parametrize("product", [synthesise, analyse])
def test_a_product_of_any_size_is_numpys(product):
    rng = np.random.default_rng(0)
    for sizes in rng.integers(1, [20, 40, 100], (200, 3)):
        matrix, rows = rng.standard_normal(sizes[:2]), rng.standard_normal(sizes[1:])
        out = np.full(sizes[::2], np.nan)
        product(matrix, rows, out)
        np.testing.assert_allclose(out, matrix @ rows, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_aligned_array_begins_a_cache_line(dtype):
    for count in range(1, 50):
        array = aligned(count, np.empty(0, dtype))
        assert (len(array), array.dtype, array.ctypes.data % CACHE_LINE) == (count, dtype, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_compiled_maximum_sees_negative_and_lost_values(dtype):
    fast = numba.njit(lambda values: largest(values))
    for odd in (0.0, -7.5, -np.inf, np.nan, -np.nan):
        values = np.insert(np.linspace(-1, 2, 100), 37, odd).astype(dtype)
        np.testing.assert_equal(fast(values), largest(values))
