"""Filters, convolutions, peaks and spectra: the options, the failures, and run-time lengths."""

from itertools import product

import numpy as np
import pytest
from scipy import signal

import loopwise as lw
from tests.library.scipy.originals import assert_like_original
from tests.oracle import SECOND_OPINION, assert_close, assert_refused, leaves, plain_loop
from tests.transforms.differentiate.checker import check_gradients

pytestmark = pytest.mark.usefixtures("quick_code")

rng = np.random.default_rng(0)
X, TABLE = rng.normal(size=40), rng.normal(size=(30, 3))
SINGLE, WHOLE, COMPLEX = np.float32(X), np.int64(3 * X), X + 1j * X[::-1]
B, A = signal.butter(3, 0.2)
SOS = signal.butter(5, 0.3, output="sos")


def check(name, *args, **kwargs):
    assert_like_original(f"scipy.signal.{name}", *args, **kwargs)


def test_filters():
    filters = (B, A), (B, 2.0), (0.5, [2, -1]), (np.float32([1, 2]), np.float32([2, 1]))
    for b, a in filters:
        order = max(np.size(b), np.size(a)) - 1
        check("lfilter_zi", b, a)
        check("lfiltic", b, a, X[:2], X[2:7])
        check("lfilter", b, a, TABLE, 0, TABLE[:order])
        check("lfilter", b, a, TABLE, 0, TABLE[:order, :1])
        check("lfilter", b, a, X, zi=X[: order + 1])
        for x in X, SINGLE, WHOLE, COMPLEX, np.where(X > 1.2, np.nan, X), X[:5]:
            check("lfilter", b, a, x)
            check("filtfilt", b, a, x)
    for padtype, padlen in product(("odd", "even", "constant", None, "wrap"), (None, 0, 5, 30)):
        check("filtfilt", B, A, TABLE, 0, padtype, padlen)
        check("sosfiltfilt", SOS, TABLE, 0, padtype, padlen)
    check("lfilter", B, [0.0, 1], X)


def test_sections():
    for sos in SOS, np.float32(SOS), 2 * SOS, SOS[:, :5], signal.butter(18, 0.4, output="sos"):
        check("sosfilt_zi", sos)
        check("sosfilt", sos, TABLE.T, zi=rng.normal(size=(len(sos), 3, 2)))
        check("sosfilt", sos, TABLE, 0, zi=rng.normal(size=(len(sos), 2, 3)))
        check("sosfilt", sos, X, zi=X[:2])
        for x in SINGLE, WHOLE, COMPLEX:
            check("sosfilt", sos, x)
            check("sosfiltfilt", sos, x)
    for q, ftype, zero_phase in product((2, 3), ("iir", "fir"), (True, False)):
        check("decimate", TABLE, q, None, ftype, 0, zero_phase)
        check("decimate", SINGLE, q, 5, ftype, zero_phase=zero_phase)


def test_smoothing():
    modes = "interp", "mirror", "nearest", "constant", "wrap", "other"
    for mode, window, deriv in product(modes, (2, 5, 6, 31), (0, 1, 3)):
        check("savgol_filter", TABLE, window, 2, deriv, 0.5, 0, mode, 1.5)
    for x in SINGLE, WHOLE, X[:1]:
        check("savgol_filter", x, 1, 0)
        check("savgol_filter", x, 7, 3)
        check("medfilt", x)
    for size in 3, 4, (5, 1), (3,):
        check("medfilt", TABLE, size)
    for kind, bp in product(("linear", "constant", "cubic"), (0, 7, [20, 1, 20, 30], 50)):
        check("detrend", TABLE, 0, kind, bp)
        check("detrend", SINGLE, type=kind, bp=bp)
    check("detrend", COMPLEX)
    check("detrend", X * np.nan)


@pytest.mark.parametrize("mode", ["full", "same", "valid", "other"])
def test_convolutions(mode):
    pairs = (
        (X, X[:4]),
        (COMPLEX, X[:5]),
        (WHOLE, WHOLE[:6]),
        (SINGLE[:7], SINGLE[:2]),
        (TABLE, TABLE[:4, :2]),
        (TABLE[:2], TABLE[:3, :2]),
        (TABLE[:1], TABLE[:3, :2]),
        (TABLE.ravel(), TABLE.ravel()[:70]),
        (X, TABLE),
    )
    for a, b in (*pairs, *(pair[::-1] for pair in pairs)):
        check("fftconvolve", a, b, mode)
        check("correlation_lags", len(a), len(b), mode)
        for name, method in product(("convolve", "correlate"), ("auto", "direct")):
            check(name, a, b, mode, method)
    for b in TABLE[:4], TABLE[:4, :1], TABLE[:4, :2]:
        check("fftconvolve", TABLE, b, mode, axes=0)
    for name, boundary in product(("convolve2d", "correlate2d"), ("fill", "wrap", "symm")):
        for a, b in (TABLE[:6], TABLE[:3, :2] * 1j), (TABLE[:3, :2], TABLE[:4]):
            check(name, a, b, mode, boundary, 2)


def test_peaks():
    conditions = (
        {},
        {"height": 0, "threshold": (0.1, 2), "plateau_size": (None, 2)},
        {"height": (X, None), "prominence": [0.5, 3], "wlen": 4.5},
        {"height": np.array([0, 2]), "width": 1, "rel_height": 1},
        {"prominence": X, "width": (None, None), "rel_height": 0.3, "wlen": 9},
        {"height": X[:3]},
        {"distance": 0.5},
        {"prominence": 0, "wlen": 1},
        {"width": 0, "rel_height": -1},
    )
    for _ in range(10):
        x = rng.normal(size=40)
        check("find_peaks", x, distance=rng.uniform(1, 9), height=-1)
        for data in x, np.int64(2 * x), np.where(x < -1.5, np.nan, x):
            for keywords in conditions:
                check("find_peaks", data, **keywords)
            check("peak_prominences", data, np.arange(40))
            check("peak_widths", data, np.arange(40), 1.2)
    for peaks in [], [40], [-1], [1.0], 3:
        check("peak_prominences", X, peaks)
    for name, order, mode in product(("argrelmax", "argrelmin"), (0, 1, 3), ("clip", "wrap")):
        check(name, TABLE, 0, order, mode)


def test_spectra():
    options = (
        {"nperseg": 8},
        {"nperseg": 7, "noverlap": 5, "nfft": 9, "detrend": "linear", "average": "median"},
        {"window": ("tukey", 0.3), "nperseg": 10, "scaling": "spectrum", "detrend": False},
        {"window": np.hanning(6), "return_onesided": False, "fs": 8},
        {"nperseg": 4, "noverlap": 4},
        {"nperseg": 4, "nfft": 2},
        {"window": np.ones(50)},
        {},
    )
    for x in SINGLE, WHOLE, COMPLEX:
        for keywords in options:
            check("welch", x, **keywords)
            check("csd", x, X[:33], **keywords)
        check("coherence", x, X[::-1], nperseg=8)
        for n in None, 15, 40, 43, 50:
            check("periodogram", x, 2.0, "hann", n)
            check("periodogram", x, nfft=n)
            check("hilbert", x, n)
        for before, after in product((8, 9), (4, 5, 8, 12, 13)):
            check("resample", x[:before], after, X[:before])
    check("welch", TABLE, nperseg=8, axis=0)
    check("hilbert", TABLE, axis=0)


def test_lengths_that_depend_on_the_data():
    def totals(x, n):
        smooth = signal.savgol_filter(signal.filtfilt(B, A, x[:n]), 5, 2)
        return smooth @ x[:n], np.sum(signal.convolve(signal.detrend(x[:n]), B, "same") ** 2)

    args = rng.normal(size=(4, 30)), np.array([13, 20, 29, 30])
    for found, wanted in zip(leaves(lw.vmap(totals)(*args)), plain_loop(totals, *args)):
        assert_close(found, wanted, 1e-12)


def test_the_derivatives_of_peaks():
    def area(x):
        _, found = signal.find_peaks(x, width=1)
        return found["widths"] @ found["prominences"]

    assert check_gradients(area, rng.normal(size=(3, 12)), order=1, **SECOND_OPINION)


def test_options_that_are_refused():
    assert_refused(lambda x: signal.filtfilt(B, A, x, method="gust"), [X], match="method")
    assert_refused(lambda x: signal.resample(x, 9, window="hann"), [X], match="window")
    assert_refused(lambda x: signal.detrend(x, overwrite_data=True), [X], match="overwrite_data")
