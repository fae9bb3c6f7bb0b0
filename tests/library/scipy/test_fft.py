"""Fourier, cosine and sine transforms: every kind of length, the options, and the failures."""

from itertools import product

import numpy as np
import pytest
import scipy.fft

import loopwise as lw
from loopwise.frontend.objects import table
from tests.library.scipy.originals import assert_like_original
from tests.oracle import assert_close, assert_refused, plain_loop

pytestmark = pytest.mark.usefixtures("quick_code")

rng = np.random.default_rng(0)
REAL = rng.normal(size=(3, 4, 5))
COMPLEX = REAL + 1j * rng.normal(size=REAL.shape)
MODULES = "numpy.fft", "scipy.fft"
FOURIER = "fft", "ifft", "rfft", "irfft", "hfft", "ihfft"


def test_every_kind_of_length():
    for n in *range(1, 20), 43, 49, 60, 77, 86, 128:
        x = rng.normal(size=n)
        for name, data in ("fft", x + 1j * x[::-1]), ("rfft", x), ("irfft", x + 1j):
            assert_like_original(f"numpy.fft.{name}", data, n)


@pytest.mark.parametrize("module", MODULES)
def test_options_along_one_axis(module):
    options = {}, {"n": 2, "norm": "ortho"}, {"n": 7, "axis": 0, "norm": "forward"}
    faults = {"n": -1}, {"n": 2.0}, {"norm": "unit"}, {"axis": 2}
    kinds = REAL[0], COMPLEX[0], REAL[0].astype(np.float32), np.int8(9 * REAL[0]), REAL[0, :, :1]
    cases = *product(kinds, options), *product(kinds[:1], faults)
    for name, (x, keywords) in product(FOURIER, cases):
        assert_like_original(f"{module}.{name}", x, **keywords)


@pytest.mark.parametrize("module", MODULES)
def test_options_along_many_axes(module):
    options = {}, {"s": (2, 6)}, {"s": (3, -1), "axes": (2, 0), "norm": "ortho"}
    faults = {"axes": (0, 0)}, {"axes": (0, 3)}, {"s": (2,), "axes": (0, 1)}, {"s": (0, 1)}
    names = FOURIER if module == "scipy.fft" else FOURIER[:4]
    cases = *product((REAL, COMPLEX), options), *product([REAL], faults)
    for name, rank, (x, keywords) in product(names, "2n", cases):
        assert_like_original(f"{module}.{name}{rank}", x[:2, :3], **keywords)


def test_cosines_and_sines():
    options = (
        {},
        {"norm": "ortho", "n": 4},
        {"norm": "forward", "axis": 0, "orthogonalize": True},
        {"norm": "ortho", "orthogonalize": False},
        {"n": 1},
    )
    for name, kind in product(("dct", "idct", "dst", "idst"), range(1, 6)):
        for keywords in options:
            assert_like_original(f"scipy.fft.{name}", REAL[0], kind, **keywords)
        assert_like_original(f"scipy.fft.{name}n", np.complex64(COMPLEX[0]), kind, norm="ortho")


def test_the_phase_of_a_negative_mean_has_the_sign_of_the_original():
    x = np.array([-3.0, 1, -2, 0.5])
    for module, name in product((np.fft, scipy.fft), ("fft", "ifft", "rfft", "ihfft")):
        replacement = table.replacement(f"{module.__name__}.{name}")
        assert np.allclose(np.angle(replacement(x)), np.angle(getattr(module, name)(x)))


def test_fast_lengths():
    for target, real in product((-1, 0, 1, 13, 97, 1021), (False, True)):
        assert_like_original("scipy.fft.next_fast_len", target, real)


def test_lengths_that_depend_on_the_data():
    def moment(x, n):
        return np.sum(np.fft.rfft(x[:n]) * (1 + np.fft.rfftfreq(n)))

    args = rng.normal(size=(8, 100)), np.array([1, 2, 15, 43, 64, 77, 97, 100])
    assert_close(lw.vmap(moment)(*args), plain_loop(moment, *args)[0], 1e-13)


def test_the_gradient_of_the_energy_in_a_spectrum_of_prime_length():
    x = rng.normal(size=(2, 47))
    energy = lambda x: np.sum(np.abs(np.fft.fft(x, norm="ortho")) ** 2)
    assert_close(lw.vmap(lw.grad(energy))(x), 2 * x, 1e-13)


def test_a_plan_is_refused():
    assert_refused(lambda x: scipy.fft.fft(x, plan=1), REAL[0], match="plan")
