import numpy as np
import pytest

import loopwise as lw


def wide(x):
    return x if x > 0 else np.uint64(0x7FF8_0000_0000_07A2).view(np.float64)


def narrow(x):
    return x if x > 0 else np.uint32(0xFFC0_0123).view(np.float32)


@pytest.mark.parametrize(("f", "dtype"), [(wide, np.float64), (narrow, np.float32)])
def test_a_constant_nan_keeps_its_bits(f, dtype):
    xs = np.array([1, -1], dtype)
    assert lw.vmap(f)(xs).tobytes() == np.array([f(x) for x in xs]).tobytes()
