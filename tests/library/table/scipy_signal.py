"""Filters, convolutions, peaks and spectra. `scipy/test_signal.py` has the other options."""

import numpy as np
from scipy import signal

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Signal processing"

draw = Samples(0)
B, A = signal.butter(2, 0.3)
SOS = signal.butter(3, 0.3, output="sos")


def entry(names, call, *shape, note="", rtol=1e-13):
    return Entry(numpy(names, "scipy.signal"), call, (draw.real(*shape),), rtol=rtol, note=note)


def filtered(x):
    state = signal.lfilter_zi(B, A) + signal.lfiltic(B, A, x[:2])
    return signal.lfilter(B, A, x, zi=state), signal.sosfilt(SOS, x, zi=signal.sosfilt_zi(SOS))


def summed(x):
    lags = signal.correlation_lags(len(x), 2, "same")
    return signal.convolve(x, B, "valid"), signal.correlate(x, x[:2], "same") * lags


def peaks(x):
    found, _ = signal.find_peaks(x, height=-1, distance=3)
    wide = signal.peak_widths(x, found)[0] > 1
    return found[wide].sum(), signal.peak_prominences(x, found)[1].sum()


def extrema(x):
    lows = signal.argrelmin(x)[0], signal.argrelextrema(x, np.less_equal, mode="wrap")[0]
    return signal.argrelmax(x, order=2)[0].sum(), len(lows[0]), len(lows[1])


ENTRIES = [
    entry("lfilter lfilter_zi lfiltic sosfilt sosfilt_zi", filtered, 5),
    entry(
        "filtfilt sosfiltfilt",
        lambda x: (signal.filtfilt(B, A, x), signal.sosfiltfilt(SOS, x, padlen=2)),
        10,
        note='`method="gust"` is refused.',
    ),
    entry(
        "decimate",
        lambda x: signal.decimate(x, 2, 2, zero_phase=False),
        6,
        note="`q` and `n` are constants, and `ftype` is a string.",
    ),
    entry(
        "savgol_filter",
        lambda x: signal.savgol_filter(x, 5, 2, 1, 0.5),
        7,
        note="For real data. The window, the degree and `deriv` are constants.",
    ),
    entry("medfilt", signal.medfilt, 5, rtol=0, note="A window with a NaN has no fixed result."),
    entry("detrend", signal.detrend, 5, note="`overwrite_data` is refused."),
    entry(
        "convolve correlate correlation_lags",
        summed,
        5,
        note='`method="auto"` sums directly, unless both sizes are constants above 64.',
    ),
    entry(
        "fftconvolve oaconvolve convolve2d correlate2d",
        lambda x: (signal.fftconvolve(x[0], B), signal.convolve2d(x, x[:2, :2], "same", "wrap")),
        2,
        3,
    ),
    entry(
        "find_peaks peak_prominences peak_widths",
        peaks,
        12,
        note="Of equal peaks within `distance`, the last is kept; SciPy's choice varies.",
    ),
    entry("argrelmax argrelmin argrelextrema", extrema, 9),
    entry(
        "hilbert resample",
        signal.hilbert,
        4,
        note="`resample` refuses `window` and `domain`.",
    ),
    entry(
        "welch periodogram csd coherence",
        lambda x: signal.welch(x, 2.0, nperseg=4),
        8,
        note="A named window needs a constant length. Empty signals are refused.",
    ),
]
