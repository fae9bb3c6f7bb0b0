"""One small program for each kind of array function, for `benchmarks.cliffs`.

`ROWS` take a vector and `MATRICES` a square matrix, both of numbers between 0 and 1. A `Gradient`
is a function whose gradient is compiled, and the same gradient written by hand in NumPy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.signal
import scipy.special
import scipy.stats

TAPS = np.hanning(27)[1:-1]
KNOTS = np.linspace(0, 1, 200)
LOW_PASS = scipy.signal.butter(4, 0.2)
SECTIONS = scipy.signal.butter(6, 0.2, output="sos")


class Gradient(NamedTuple):
    of: Callable
    by_hand: Callable


def whole(v):
    return (v * len(v)).astype(np.int64)


def waves(x):
    return x + 1j * x[::-1]


def dominant(m):
    return m + len(m) * np.eye(len(m))


def definite(m):
    return dominant(m + m.T)


def hermitian(m):
    return m + m.T + 1j * (m - m.T)


def tall(m):
    return np.concatenate((m, m.T**2))


def bands(v):
    return np.stack([v, v + 3, v])


def at_ranks(v, weights):
    slopes = np.empty_like(v)
    slopes[np.argsort(v)] = weights
    return slopes


def median_slopes(v):
    middle = [len(v) // 2 - 1, len(v) // 2]
    slopes = np.zeros_like(v)
    slopes[np.argpartition(v, middle)[middle]] = 0.5
    return slopes


def correlation_slopes(m):
    centred = m - m.mean(1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    units = centred / lengths
    pull = 4 * (units @ units.T) @ units
    return (pull - units * np.sum(pull * units, 1, keepdims=True)) / lengths


def inverse_slopes(m):
    inverse = np.linalg.inv(dominant(m))
    return -2 * inverse.T @ inverse @ inverse.T


def solve_slopes(m):
    a, ones = dominant(m), np.ones(len(m))
    return -np.outer(np.linalg.solve(a.T, ones), np.linalg.solve(a, ones))


def cholesky_slopes(m):
    factor = np.linalg.cholesky(definite(m))
    inverse, inner = np.linalg.inv(factor), np.tril(factor.T @ np.tri(len(m)))
    slopes = inverse.T @ (inner - np.diag(np.diagonal(inner)) / 2) @ inverse
    return slopes + slopes.T


def eigenvalue_slopes(m):
    lowest = np.linalg.eigh(m + m.T)[1][:, 0]
    return 2 * np.outer(lowest, lowest)


def singular_value_slopes(m):
    u, _, vh = np.linalg.svd(m)
    return u @ vh


def singular_vector_slopes(m):
    u, s, vh = np.linalg.svd(m)
    pull = 2 * u[0, 0] * u[0, 1:] / (s[0] ** 2 - s[1:] ** 2)
    return s[0] * np.outer(u[:, 1:] @ pull, vh[0]) + np.outer(u[:, 0], (pull * s[1:]) @ vh[1:])


def fit_slopes(m):
    a, b = m[:, ::2], np.ones(len(m))
    inverse, slopes = np.linalg.pinv(a), np.zeros_like(m)
    x, pull = inverse @ b, inverse.sum(0)
    slopes[:, ::2] = np.outer(b - a @ x, inverse @ pull) - np.outer(pull, x)
    return slopes


ROWS = {
    # Ufuncs
    "arithmetic": lambda v: v * 2 + 1,
    "sqrt": lambda v: np.sqrt(v),
    "exp": lambda v: np.exp(v),
    "log": lambda v: np.log(v),
    "sin": lambda v: np.sin(v),
    "tanh": lambda v: np.tanh(v),
    "arctan2": lambda v: np.arctan2(v, v[::-1]),
    "power": lambda v: v**1.7,
    "remainder": lambda v: v % 0.1,
    "exp_float32": lambda v: np.exp(v.astype(np.float32)),
    "floor_divide": lambda v: whole(v) // 7,
    "erf": lambda v: scipy.special.erf(v),
    "gammaln": lambda v: scipy.special.gammaln(v),
    "softmax": lambda v: scipy.special.softmax(v),
    "complex_multiply": lambda v: waves(v) * waves(v[::-1]),
    "complex_exp": lambda v: np.exp(waves(v)),
    "complex_abs": lambda v: np.abs(waves(v)),
    "clip": lambda v: np.clip(v, 0.2, 0.8),
    # Reductions and statistics
    "sum": lambda v: np.sum(v),
    "max": lambda v: np.max(v),
    "nanmax": lambda v: np.nanmax(v),
    "argmax": lambda v: np.argmax(v),
    "any": lambda v: np.any(v > 0.5),
    "std": lambda v: np.std(v),
    "nanstd": lambda v: np.nanstd(v),
    "norm": lambda v: np.linalg.norm(v),
    "dot": lambda v: v @ v,
    "complex_sum": lambda v: np.sum(waves(v)),
    "vdot": lambda v: np.vdot(waves(v), v),
    "median": lambda v: np.median(v),
    "percentile": lambda v: np.percentile(v, [5, 95]),
    "corrcoef_pair": lambda v: np.corrcoef(v, v[::-1]),
    "rankdata": lambda v: scipy.stats.rankdata(v),
    "kendalltau": lambda v: scipy.stats.kendalltau(v, v[::-1]).statistic,
    # Running totals
    "cumsum": lambda v: np.cumsum(v),
    "accumulate": lambda v: np.maximum.accumulate(v),
    "diff": lambda v: np.diff(v),
    "gradient": lambda v: np.gradient(v),
    "unwrap": lambda v: np.unwrap(9 * v),
    # Sorting, searching and sets
    "sort": lambda v: np.sort(v),
    "sort_stable": lambda v: np.sort(v, kind="stable"),
    "sort_complex": lambda v: np.sort(waves(v)),
    "argsort": lambda v: np.argsort(v),
    "argsort_stable": lambda v: np.argsort(whole(v), kind="stable"),
    "lexsort": lambda v: np.lexsort((v, whole(v))),
    "partition": lambda v: np.partition(v, 10)[10],
    "argpartition": lambda v: np.argpartition(v, 10)[10],
    "searchsorted": lambda v: np.searchsorted(KNOTS, v),
    "searchsorted_one": lambda v: np.searchsorted(np.cumsum(v), 9.0),
    "interp": lambda v: np.interp(v, KNOTS, KNOTS[::-1]),
    "unique": lambda v: np.unique(whole(v)),
    "unique_inverse": lambda v: np.unique(v, return_inverse=True)[1],
    "isin": lambda v: np.isin(v, v[::2]),
    "isin_integers": lambda v: np.isin(whole(v), whole(v[::2])),
    "intersect1d": lambda v: np.intersect1d(v, v[::2]),
    "bincount": lambda v: np.bincount(whole(v), minlength=len(v)),
    "histogram": lambda v: np.histogram(v, 50)[0],
    "flatnonzero": lambda v: np.flatnonzero(v > 0.5),
    "mask": lambda v: v[v > 0.5].sum(),
    "take": lambda v: v[whole(v)],
    # Rearranging
    "concatenate": lambda v: np.concatenate((v, v)),
    "roll": lambda v: np.roll(v, 7),
    "tile": lambda v: np.tile(v, 3),
    "repeat": lambda v: np.repeat(v, 3),
    "repeat_counts": lambda v: np.repeat(v, np.arange(len(v)) % 3),
    "pad": lambda v: np.pad(v, 5, "reflect"),
    "insert": lambda v: np.insert(v, 5, 0.0),
    "delete": lambda v: np.delete(v, 5),
    # Polynomials, convolutions and transforms
    "polyval": lambda v: np.polyval(TAPS[:8], v),
    "chebval": lambda v: np.polynomial.chebyshev.chebval(v, TAPS[:8]),
    "polyfit": lambda v: np.polyfit(v, v[::-1], 3),
    "convolve": lambda v: np.convolve(v, TAPS),
    "convolve_short": lambda v: np.convolve(v, TAPS[:3], "same"),
    "convolve_long": lambda v: np.convolve(v, v[:300]),
    "correlate_valid": lambda v: np.correlate(v, v[8:]),
    "fft": lambda v: np.fft.fft(waves(v)),
    "fft_prime": lambda v: np.fft.fft(v[3:]),
    "rfft": lambda v: np.fft.rfft(v),
    "irfft": lambda v: np.fft.irfft(v, len(v)),
    "dct": lambda v: scipy.fft.dct(v),
    "fftconvolve": lambda v: scipy.signal.fftconvolve(v, v),
    "hilbert": lambda v: scipy.signal.hilbert(v),
    "welch": lambda v: scipy.signal.welch(v, nperseg=min(len(v), 256))[1],
    "lfilter": lambda v: scipy.signal.lfilter(*LOW_PASS, v),
    "lfilter_taps": lambda v: scipy.signal.lfilter(TAPS, 1.0, v),
    "sosfilt": lambda v: scipy.signal.sosfilt(SECTIONS, v),
    "savgol_filter": lambda v: scipy.signal.savgol_filter(v, 11, 3),
    "medfilt": lambda v: scipy.signal.medfilt(v, 21),
    "find_peaks": lambda v: scipy.signal.find_peaks(v, height=0.5)[0],
    "solve_banded": lambda v: scipy.linalg.solve_banded((1, 1), bands(v), v),
    # Gradients
    "grad_sort": Gradient(
        lambda v: np.sort(v) @ np.arange(len(v)),
        lambda v: at_ranks(v, np.arange(len(v))),
    ),
    "grad_median": Gradient(lambda v: np.median(v), median_slopes),
    "grad_convolve": Gradient(
        lambda v: np.sum(np.convolve(v, TAPS) ** 2),
        lambda v: 2 * np.correlate(np.convolve(v, TAPS), TAPS),
    ),
    "grad_fft": Gradient(
        lambda v: np.sum(np.fft.fft(v).real ** 2),
        lambda v: 2 * np.fft.fft(np.fft.fft(v).real).real,
    ),
}

MATRICES = {
    # Products and reductions
    "matmul": lambda m: m @ m,
    "gram": lambda m: m @ m.T,
    "matvec": lambda m: m @ m[0],
    "vecmat": lambda m: m[0] @ m,
    "complex_matmul": lambda m: waves(m) @ waves(m.T),
    "outer": lambda m: np.outer(m[0], m[1]),
    "kron": lambda m: np.kron(m, m[:2, :2]),
    "einsum": lambda m: np.einsum("ij,kj->ik", m, m),
    "einsum_batched": lambda m: np.einsum("bij,bjk->bik", m[None], m[None]),
    "matrix_power": lambda m: np.linalg.matrix_power(m, 5),
    "transpose": lambda m: m.T.copy(),
    "sum_columns": lambda m: m.sum(0),
    "argmax_rows": lambda m: m.argmax(1),
    "cumsum_rows": lambda m: m.cumsum(1),
    "sort_rows": lambda m: np.sort(m),
    "argsort_rows": lambda m: np.argsort(m),
    "median_columns": lambda m: np.median(m, 0),
    "corrcoef": lambda m: np.corrcoef(m),
    "fft2": lambda m: np.fft.fft2(m),
    "convolve2d": lambda m: scipy.signal.convolve2d(m, m[:5, :5]),
    # NumPy's linear algebra
    "solve": lambda m: np.linalg.solve(dominant(m), m[0]),
    "inv": lambda m: np.linalg.inv(dominant(m)),
    "slogdet": lambda m: np.linalg.slogdet(m)[1],
    "cholesky": lambda m: np.linalg.cholesky(definite(m)),
    "qr": lambda m: np.linalg.qr(m),
    "eigvalsh": lambda m: np.linalg.eigvalsh(m),
    "eigh": lambda m: np.linalg.eigh(m),
    "svdvals": lambda m: np.linalg.svdvals(m),
    "svd": lambda m: np.linalg.svd(m),
    "pinv": lambda m: np.linalg.pinv(tall(m)),
    "lstsq": lambda m: np.linalg.lstsq(tall(m), tall(m)[:, 0] ** 2)[0],
    "eigvals": lambda m: np.abs(np.linalg.eigvals(m)).max(),
    "eig": lambda m: np.abs(np.linalg.eig(m)[1]).sum(),
    "roots": lambda m: np.abs(np.roots(m[0])).max(),
    "complex_solve": lambda m: np.linalg.solve(dominant(waves(m)), m[0]),
    "complex_eigh": lambda m: np.linalg.eigh(hermitian(m)),
    "complex_svdvals": lambda m: np.linalg.svdvals(waves(m)),
    # SciPy's
    "scipy_solve": lambda m: scipy.linalg.solve(dominant(m), m[0]),
    "scipy_inv": lambda m: scipy.linalg.inv(dominant(m)),
    "lu_factor": lambda m: scipy.linalg.lu_factor(m),
    "cho_solve": lambda m: scipy.linalg.cho_solve(scipy.linalg.cho_factor(definite(m)), m[0]),
    "solve_triangular": lambda m: scipy.linalg.solve_triangular(dominant(m), m),
    "scipy_eigh": lambda m: np.abs(scipy.linalg.eigh(m)[1]),
    "expm": lambda m: scipy.linalg.expm(m),
    "sqrtm": lambda m: scipy.linalg.sqrtm(dominant(m)).real,
    "solve_sylvester": lambda m: scipy.linalg.solve_sylvester(dominant(m), m.T, m),
    # Gradients
    "grad_corrcoef": Gradient(lambda m: np.sum(np.corrcoef(m) ** 2), correlation_slopes),
    "grad_inv": Gradient(lambda m: np.sum(np.linalg.inv(dominant(m)) ** 2), inverse_slopes),
    "grad_solve": Gradient(
        lambda m: np.linalg.solve(dominant(m), np.ones(len(m))).sum(),
        solve_slopes,
    ),
    "grad_slogdet": Gradient(
        lambda m: np.linalg.slogdet(m)[1],
        lambda m: (np.linalg.slogdet(m), np.linalg.inv(m).T)[1],
    ),
    "grad_cholesky": Gradient(lambda m: np.linalg.cholesky(definite(m)).sum(), cholesky_slopes),
    "grad_eigvalsh": Gradient(lambda m: np.linalg.eigvalsh(m + m.T)[0], eigenvalue_slopes),
    "grad_svdvals": Gradient(lambda m: np.linalg.svdvals(m).sum(), singular_value_slopes),
    "grad_svd": Gradient(lambda m: np.linalg.svd(m)[0][0, 0] ** 2, singular_vector_slopes),
    "grad_lstsq": Gradient(
        lambda m: np.linalg.lstsq(m[:, ::2], np.ones(len(m)))[0].sum(),
        fit_slopes,
    ),
}
