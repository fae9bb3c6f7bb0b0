import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_close, leaves

MATRIX = np.random.default_rng(0).normal(size=(40, 40))


def factorizations(a):
    positive = a @ a.T + np.eye(len(a))
    x = np.linalg.solve(positive, a[0])
    return x, np.linalg.slogdet(a.T), np.linalg.cholesky(positive, upper=True), np.linalg.qr(a)


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_large_factorizations_match_numpy(backend):
    found = lw.jit(factorizations, backend=backend)(MATRIX)
    for got, wanted in zip(leaves(found), leaves(factorizations(MATRIX)), strict=True):
        assert_close(np.asarray(got), np.asarray(wanted), rtol=1e-11)


def test_a_singular_matrix_raises():
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        lw.jit(np.linalg.inv)(np.ones((40, 40)))


def test_derivatives_see_inside():
    slope = lw.grad(lambda a: np.linalg.slogdet(a)[1])(MATRIX)
    assert_close(slope, np.linalg.inv(MATRIX).T, rtol=1e-10)
