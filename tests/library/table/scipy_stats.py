"""SciPy's distributions, statistics and tests. `scipy/test_stats_*.py` have the edge cases."""

import numpy as np
from scipy import stats

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Distributions and statistics"

draw = Samples(0)
SHARE, SHAPE = draw.uniform(0.05, 0.95)[:6], draw.uniform(1.2, 4)[:6]
X, Y = draw.real(2, 7)[:4].transpose(1, 0, 2)
COV = np.array([[2.0, 0.5], [0.5, 1.0]])
FROZEN = stats.multivariate_normal([1.0, 0.0], COV)


def named(names):
    return numpy(names, "scipy.stats")


def continuous(names, note=""):
    families = [getattr(stats, name) for name in names.split()]
    counts = [family.numargs for family in families]

    def call(q, a):
        frozen = [d(*(q, a)[:n], loc=-q, scale=a) for d, n in zip(families, counts)]
        return [d.logpdf(1.1) + d.cdf(1.1) + d.ppf(q) for d in frozen]

    return Entry(named(names), call, (SHARE, SHAPE), rtol=1e-12, note=note)


ENTRIES = [
    continuous(
        "norm lognorm halfnorm truncnorm",
        "Distributions, frozen or not, have `pdf` or `pmf`, `cdf`, `sf`, their logarithms, `ppf`, "
        "`isf`, `interval`, `support`, `mean`, `median`, `var`, `std`, `entropy`, and `stats` for "
        "the first two moments. `norm` and `expon` have `fit`, as does `lognorm` given `floc`. "
        "All compute in float64.",
    ),
    continuous("uniform triang cauchy laplace logistic"),
    continuous("expon rayleigh weibull_min pareto gumbel_r genextreme"),
    Entry(
        named("gamma chi2 invgamma"),
        lambda q, a: (stats.gamma.ppf(q, a), stats.chi2.sf(q, a), stats.invgamma.pdf(q, a)),
        (SHARE, SHAPE),
        rtol=1e-12,
        note="Quantiles are SciPy's own code, at SciPy's speed.",
    ),
    Entry(
        named("beta t f"),
        lambda q, a: (stats.beta.logpdf(q, a, 2), stats.t.isf(q, a), stats.f.pdf(q, 3, a)),
        (SHARE, SHAPE),
        rtol=1e-12,
        note="Quantiles are SciPy's own code, at SciPy's speed.",
    ),
    Entry(
        named("poisson binom nbinom hypergeom"),
        lambda p: (
            stats.poisson.logpmf([0, 3], p),
            stats.binom(9, p).cdf(3),
            stats.nbinom.pmf(2, 3, p),
            stats.hypergeom.ppf(p, 20, 7, 12),
        ),
        (SHARE,),
        rtol=1e-12,
        note="The error grows in proportion to the counts. `entropy` needs constant parameters. "
        "`ppf` takes a cumulative probability within 1e-13 of `q` as equal to it. "
        "`hypergeom.cdf` rounds a fractional count down.",
    ),
    Entry(
        named("bernoulli geom randint"),
        lambda p: (stats.bernoulli.pmf(1, p), stats.geom.sf(3, p), stats.randint.ppf(p, 2, 9)),
        (SHARE,),
        rtol=1e-14,
    ),
    Entry(
        named("multivariate_normal"),
        lambda x: (
            FROZEN.pdf(x[:6].reshape(3, 2)),
            stats.multivariate_normal.logpdf(x[:2], x[2:4], COV + x[4] ** 2),
        ),
        (X,),
        rtol=1e-13,
        note="`pdf`, `logpdf` and `entropy`, frozen or not, for a covariance that is not singular.",
    ),
    Entry(
        named("skew kurtosis moment sem variation zscore describe"),
        lambda x: (
            (stats.skew(x), stats.kurtosis(x, bias=False), stats.moment(x, 3), stats.sem(x)),
            (stats.variation(x), stats.zscore(x), stats.describe(x).variance),
        ),
        (X,),
        rtol=1e-13,
        note="Statistics and tests take one `axis` or None, and do not warn of lost precision. "
        "`describe` does not omit NaNs.",
    ),
    Entry(
        named("gmean hmean entropy"),
        lambda x: (stats.gmean(x), stats.hmean(x, weights=x + 1), stats.entropy(x, base=2)),
        (np.exp(X),),
        rtol=1e-14,
    ),
    Entry(
        named("trim_mean iqr median_abs_deviation percentileofscore rankdata mode"),
        lambda x: (
            (stats.trim_mean(x, 0.2), stats.iqr(x), stats.median_abs_deviation(x, scale="normal")),
            (stats.percentileofscore(x, 0.1), stats.rankdata(x), stats.mode(np.round(x))),
        ),
        (X,),
        rtol=1e-14,
        note="With a NaN, `rankdata` takes only the method `average`. "
        "`mode` refuses an empty sample.",
    ),
    Entry(
        named("linregress pearsonr spearmanr kendalltau"),
        lambda x, y: (
            (stats.linregress(x, y).stderr, stats.pearsonr(x, y).statistic),
            (stats.spearmanr(x, y), stats.kendalltau(x, y)),
        ),
        (X, Y),
        rtol=1e-12,
        note="No resampling `method`.",
    ),
    Entry(
        named("ttest_1samp ttest_ind ttest_rel ttest_ind_from_stats f_oneway chisquare"),
        lambda x, y: (
            (stats.ttest_1samp(x, 0.1).pvalue, stats.ttest_ind(x, y, equal_var=False).df),
            (stats.ttest_rel(x, y)[0], stats.ttest_ind_from_stats(x[0], 1, 9, y[0], 2, 7)[0]),
            (stats.f_oneway(x, y, x + y).statistic, stats.chisquare(x * x).statistic),
        ),
        (X, Y),
        rtol=1e-12,
        note="`df` is always a float. No `trim`, and no resampling `method`.",
    ),
    Entry(
        named("mannwhitneyu kruskal ks_2samp"),
        lambda x, y: (stats.mannwhitneyu(x, y), stats.kruskal(x, y), stats.ks_2samp(x, y).pvalue),
        (X, Y),
        rtol=1e-13,
        note="Exact where SciPy's default is. `ks_2samp` is only exact, and takes no NaN.",
    ),
]
