import re
import shutil

import numpy as np
import pytest

import loopwise as lw
from tools.check_ptx import assemble


def polynomial(x):
    return 3 * x * x + x


def settle(x, n):
    history = np.zeros(n)
    for k in range(n):
        history[k] = x = np.cos(x) / (1 + np.exp(-x))
    assert x > 0
    return history.sum()


def ptx(fn, *args, **options):
    return lw.explain(lw.vmap(fn, backend="cuda", **options), *args).assembly


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_multiply_adds_are_fused_only_under_fastmath(dtype):
    exact = ptx(polynomial, np.ones(2, dtype))
    assert set(re.findall(r"\b(?:add|mul|fma|mad)[.\w]*\.f(?=32|64)", exact)) == {
        "add.rn.f",
        "mul.rn.f",
    }
    assert "fma.rn" in ptx(polynomial, np.ones(2, dtype), fastmath=True)


def test_single_precision_division_and_roots_are_exact():
    text = ptx(lambda x: np.sqrt(x) / (x + 1), np.ones(2, np.float32))
    assert "sqrt.rn.f32" in text and "div.rn.f32" in text and ".ftz" not in text


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize("fn", [settle, lw.jacobian(settle, mode="reverse")])
def test_ptxas_assembles_it(fn):
    assert assemble(ptx(fn, np.ones(2), np.ones(2, int))) == ""
    assert "error" in assemble(".version 7.0 nonsense")
