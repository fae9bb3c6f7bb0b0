"""Fourier, cosine and sine transforms.

The functions of a row share their code, so a few are compiled here. `scipy/test_fft.py` runs them
all, with other lengths and options.
"""

import numpy as np
from scipy import fft

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Fourier transforms"

draw = Samples(0)
ANY_LENGTH = "Any length, in O(n log n) time. One that is not a constant takes longer to compile."


def in_each_rank(names, module):
    return " ".join(f"{module}.{name}{rank}" for name in names.split() for rank in ("", "2", "n"))


def frequencies(x):
    return [
        (m.fftshift(x), m.ifftshift(x, axes=1), m.fftfreq(5, x[0, 0]), m.rfftfreq(6, x[0, 0]))
        for m in (np.fft, fft)
    ]


ENTRIES = [
    Entry(
        in_each_rank("fft ifft rfft irfft", "numpy.fft") + " numpy.fft.hfft numpy.fft.ihfft",
        lambda x: (np.fft.irfft(x, 4, norm="ortho"), np.fft.fft(x)),
        (draw.complex(7),),
        rtol=1e-14,
        note=ANY_LENGTH,
    ),
    Entry(
        in_each_rank("fft ifft rfft irfft hfft ihfft", "scipy.fft"),
        lambda x: fft.rfft2(x),
        (draw.real(3, 4),),
        rtol=1e-14,
        note=f"{ANY_LENGTH} `plan` is refused.",
    ),
    Entry(
        numpy("dct idct dst idst dctn idctn dstn idstn", "scipy.fft"),
        lambda x: fft.dct(x, norm="ortho"),
        (draw.real(5),),
        rtol=1e-14,
        note="Types 1 to 4, of any length.",
    ),
    Entry(
        " ".join(
            numpy("fftshift ifftshift fftfreq rfftfreq", m) for m in ("numpy.fft", "scipy.fft")
        ),
        frequencies,
        (draw.real(2, 3),),
    ),
    Entry(
        "scipy.fft.next_fast_len",
        lambda n: (fft.next_fast_len(n), fft.next_fast_len(n, real=True)),
        (draw.integer(0, 300),),
    ),
]
