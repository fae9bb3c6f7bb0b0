"""The `statistics` module, whose sums are exact however their terms cancel."""

import math
import statistics as s

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "The statistics module"

draw = Samples(0)
SAMPLES = draw.real(7) * 10.0 ** draw.integer(-3, 4, 1) + draw.integer(0, 2, 1) * 1e9
EXTREMES = np.array(
    [
        [1e100, 1, -1e100],
        [1.7e308, 1.7e308, 1.6e308],
        [5e-324, 1e-320, 0],
        [0.1, 0.1, 0.1],
        [1, 1, 1 + 2**-52],
        [-0.0, -0.0, -0.0],
    ]
)
COUNTS = draw.integer(-3, 4, 6)


def names(listed):
    return numpy(listed, "statistics")


def normal(mean, sigma, x):
    one = s.NormalDist(mean, sigma)
    other = 2 * one + s.NormalDist(x, 1)
    return one.pdf(x), one.cdf(x), one.zscore(x), one.overlap(other), other.variance


ENTRIES = [
    Entry(
        names("mean variance pvariance stdev pstdev"),
        lambda x: (s.mean(x), s.variance(x), s.stdev(x)),
        (SAMPLES,),
        ulp=1,
        note="The spread of NumPy's integers, which Python gets wrong, is refused.",
    ),
    Entry(names("mean pstdev"), lambda x: (s.mean(x), s.pstdev(x)), (EXTREMES,), ulp=1),
    Entry(names("pvariance"), lambda x: s.pvariance(x, 0.5), (draw.single(5),), ulp=1),
    Entry(names("fmean"), lambda x, w: (s.fmean(x), s.fmean(x, w)), (SAMPLES, draw.real(7))),
    Entry(
        names("geometric_mean harmonic_mean"),
        lambda x, w: (s.geometric_mean(x), s.harmonic_mean(x), s.harmonic_mean(x, w)),
        (draw.uniform(0.1, 9, 4), draw.uniform(0, 2, 4)),
        ulp=4,
    ),
    Entry(
        names("median median_low median_high median_grouped quantiles"),
        lambda x: (
            (s.median(x), s.median(x[1:]), s.median_low(x), s.median_high(x)),
            (s.median_grouped(x, 2), s.quantiles(x), s.quantiles(x, n=3, method="inclusive")),
        ),
        (COUNTS,),
        note="An example with a NaN among its data is refused.",
    ),
    Entry(names("mode multimode"), lambda x: (s.mode(x), s.multimode(x)[-1]), (COUNTS,)),
    Entry(
        names("covariance correlation linear_regression"),
        lambda x, y: (s.covariance(x, y), s.correlation(x, y), s.linear_regression(x, y)),
        (draw.real(4), draw.real(4)),
        ulp=2,
    ),
    Entry(
        names("correlation"),
        lambda x, y: s.correlation(x, y, method="ranked"),
        (COUNTS, draw.integer(0, 99, 6)),
        ulp=2,
        python=(3, 12),
    ),
    Entry(
        names("NormalDist"),
        normal,
        (draw.real(), draw.uniform(0.5, 2), draw.real()),
        rtol=1e-14,
        note="All of it but `samples`.",
    ),
    Entry(
        names("NormalDist.inv_cdf"),
        lambda p: s.NormalDist(0, 2).inv_cdf(p),
        (np.append(draw.uniform(0, 1), [1e-300, 0.5, 1 - 2**-53, math.nan]),),
        ulp=8,
    ),
]
