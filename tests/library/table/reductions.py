"""Reductions, running totals, differences and statistics."""

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Reductions and statistics"
s = Samples(2)
METHODS = ("lower", "higher", "nearest", "midpoint")


def into_outputs(m):
    totals, running, clipped = np.empty(4), np.empty((3, 4)), m.copy()
    np.max(m, axis=0, out=totals)
    np.cumsum(m, axis=1, out=running)
    np.clip(clipped, -1, 1, out=clipped)
    return totals, running, clipped


ENTRIES = [
    Entry(
        numpy("sum prod nansum nanprod trace"),
        lambda m, n: (
            np.sum(m),
            m.sum(0),
            np.sum(m, (0, 1), keepdims=True),
            np.sum(m, where=m > 0, initial=2),
            np.sum([n, 1.5]),
            m[0, :n].sum(),
            m.prod(axis=1),
            np.nansum(m),
            np.nanprod(m, 0),
            np.trace(m),
            m.trace(1),
        ),
        (s.edgy(3, 4), s.integer(0, 5)),
        rtol=2e-15,
    ),
    Entry(
        numpy("sum prod cumsum mean"),
        lambda x: (
            x.sum(),
            x.sum(dtype=np.int8),
            (x > 0).sum(),
            x.prod(),
            x.cumsum(),
            np.cumsum(x > 0),
            x.mean(),
            x.mean(dtype=np.float32),
        ),
        (s.integer(-128, 128, 6, dtype=np.int8),),
    ),
    Entry(
        numpy("min max amin amax nanmin nanmax ptp any all count_nonzero"),
        lambda m: (
            m.min(),
            m.max(1),
            np.amin(m, 0, keepdims=True),
            np.amax(m[m > 0], initial=0),
            np.nanmin(m),
            np.nanmax(m, 0),
            np.ptp(m, 1),
            m.any(),
            np.all(m, axis=0),
            np.count_nonzero(m),
            np.count_nonzero(m, 1),
        ),
        (s.edgy(3, 4) + 0.0,),
    ),
    Entry(
        numpy("argmin argmax nanargmin nanargmax"),
        lambda m, n: (
            m.argmin(),
            m.argmax(0),
            np.argmax(m, 1, keepdims=True),
            np.argmin(m, keepdims=True),
            np.argmax(m[0, :n]),
            np.argmax(m > 0),
            np.nanargmin(m),
            np.nanargmax(m),
        ),
        (s.edgy(3, 4), s.integer(1, 5)),
    ),
    Entry(numpy("argmax"), lambda x: np.argmax(x[x > 0]), (s.real(2),), raises=True),
    Entry(numpy("nanargmax"), lambda x: np.nanargmax(x), (s.gappy(1),), raises=True),
    Entry(numpy("max cumsum clip"), into_outputs, (s.edgy(3, 4),)),
    Entry(
        numpy("mean var std average"),
        lambda m, w: (
            m.mean(),
            np.mean(m, 0),
            np.mean(m[m > 0]),
            np.mean(m, 1, where=m > 0),
            m.var(),
            np.var(m, 1, ddof=1, keepdims=True),
            m.std(0),
            np.std(m[0] + 1j * w),
            np.average(m),
            np.average(m[0], weights=w),
            np.average(m, 1, w, returned=True),
        ),
        (s.edgy(3, 4), s.uniform(0.1, 1, 4)),
        rtol=2e-15,
    ),
    Entry(
        numpy("mean var std"),
        lambda m: (m.mean(), m.var(0), m.std(ddof=1)),
        (s.single(3, 4),),
        rtol=5e-7,
    ),
    Entry(
        numpy("average"),
        lambda x, w: np.average(x, weights=w),
        (s.integer(0, 9, 2), s.integer(0, 2, 2)),
        raises=True,
    ),
    Entry(
        numpy("nanmean nanvar nanstd nanmedian nanquantile nanpercentile"),
        lambda m: (
            np.nanmean(m),
            np.nanmean(m, 0),
            np.nanvar(m, 0, ddof=1),
            np.nanstd(m),
            np.nanmedian(m),
            np.nanmedian(m, 0),
            np.nanquantile(m, 0.3),
            np.nanpercentile(m, [10, 50], axis=0),
        ),
        (s.gappy(3, 4),),
        rtol=2e-15,
    ),
    Entry(
        numpy("median"),
        lambda m, n: (
            np.median(m),
            np.median(m, 0),
            np.median(m, 1, keepdims=True),
            np.median(m[0, :n]),
            np.median([n, 2, 7, 1]),
        ),
        (s.edgy(3, 4), s.integer(0, 5)),
    ),
    Entry(
        numpy("quantile percentile"),
        lambda m, q: (
            np.quantile(m, q),
            np.percentile(m, [0, 25, 100], axis=1),
            np.quantile(m, [q, 0.5], 0, keepdims=True),
            [np.quantile(m[0], q, method=method) for method in METHODS],
        ),
        (s.gappy(3, 4), s.uniform(0, 1)),
        rtol=1e-15,
        note="Methods: linear, lower, higher, nearest, midpoint. No `weights`.",
    ),
    Entry(
        numpy("percentile"),
        lambda x, q: np.percentile(x, q),
        (s.integer(0, 9, 5), s.integer(0, 6) * 25),
        raises=True,
    ),
    Entry(
        numpy("cov corrcoef"),
        lambda m: (
            np.cov(m),
            np.cov(m[0]),
            np.cov(m[0], m[1], bias=True),
            np.cov(m, rowvar=False, ddof=0),
            np.corrcoef(m),
            np.corrcoef(m[0], m[1]),
        ),
        (s.real(3, 6),),
        rtol=2e-15,
        note="No `fweights` or `aweights`.",
    ),
    Entry(
        numpy(
            "cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod "
            "ufunc.accumulate ufunc.outer"
        ),
        lambda m, n: (
            m.cumsum(),
            np.cumsum(m, 0),
            m.cumprod(axis=-1),
            np.cumsum(m[0, :n])[-1],
            np.nancumsum(m),
            np.nancumprod(m, 1),
            np.cumulative_sum(m, axis=1, include_initial=True),
            np.cumulative_prod(m[0]),
            np.maximum.accumulate(m),
            np.subtract.outer(m[0], m[1]),
        ),
        (s.edgy(3, 4), s.integer(1, 5)),
    ),
    Entry(
        numpy("diff ediff1d"),
        lambda m, n: (
            np.diff(m),
            np.diff(m, 2, 0),
            np.diff(m > 0),
            np.diff(m, prepend=0, append=m),
            np.diff(m[0, :n]).max(),
            np.ediff1d(m, to_begin=0, to_end=[1, 2]),
        ),
        (s.edgy(3, 4), s.integer(2, 5)),
    ),
    Entry(
        numpy("gradient trapezoid unwrap"),
        lambda m, x: (
            np.gradient(m),
            np.gradient(m[0], 0.5, edge_order=2),
            np.gradient(m, x, axis=1),
            np.gradient(m[0], x, edge_order=2),
            np.trapezoid(m[0], x),
            np.trapezoid(m, dx=0.5, axis=0),
            np.unwrap(4 * m),
            np.unwrap(m, axis=0, period=1),
        ),
        (s.real(3, 5), s.uniform(0.5, 1, 5).cumsum(1)),
        rtol=4e-15,
    ),
    Entry(
        numpy("clip ndarray.clip round around fix nan_to_num"),
        lambda x, i: (
            np.clip(x, -1, 0.5),
            x.clip(0),
            np.clip(x[0], None, x[1]),
            np.clip(i, -5, 300),
            np.clip(i, 2.5, 90),
            np.round(x),
            x.round(2),
            np.around(100 * x[0], -1),
            np.round(i, -1),
            np.round(i),
            np.fix(3 * x),
            np.nan_to_num(x),
            np.nan_to_num(x[0], nan=2, posinf=3),
        ),
        (s.edgy(6), s.integer(0, 250, 4, dtype=np.uint8)),
    ),
    Entry(
        numpy(
            "isclose allclose array_equal isposinf isneginf iscomplex isreal "
            "iscomplexobj isrealobj isscalar ndarray.conj ndarray.conjugate"
        ),
        lambda x, y, z: (
            np.isclose(x, y),
            np.isclose(x, x, equal_nan=True),
            np.isclose(x[0], 0, atol=0.5),
            np.allclose(x, x * (1 + 1e-6)),
            np.array_equal(x, x),
            np.array_equal(x, x, equal_nan=True),
            np.array_equal(x, y[1:]),
            np.isposinf(x),
            np.isneginf(x),
            np.iscomplex(z),
            np.isreal(x),
            np.iscomplexobj(z),
            np.isrealobj(z),
            np.isscalar(x[0]),
            np.isscalar(x),
            z.conj(),
            x.conjugate(),
        ),
        (s.edgy(6), s.edgy(6), s.complex(2)),
    ),
    Entry(
        numpy("angle sinc"),
        lambda z, x: (np.angle(z), np.angle(z[0], deg=True), np.angle(x), np.sinc(x)),
        (s.complex(3), s.edgy(4)),
        ulp=4,
    ),
]
