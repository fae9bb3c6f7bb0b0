"""Statistics and tests against SciPy's: as plain Python for breadth, and then compiled."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import loopwise as lw
from loopwise.frontend.objects import table
from tests.oracle import assert_refused, assert_same, assert_same_error

pytestmark = [pytest.mark.usefixtures("quick_code"), pytest.mark.filterwarnings("ignore")]

rng = np.random.default_rng(0)
A, B = rng.uniform(0.1, 2, (2, 12))
TABLES, LONG, TIED = (
    rng.uniform(0.1, 2, (2, 6, 4)),
    rng.normal(size=(2, 140)),
    rng.integers(0, 4, (2, 12)),
)
GAPPY = np.where(np.arange(12) == 3, np.nan, A)
ROWS = rng.normal(size=(3, 7))

SAMPLES = [A, TABLES[0], GAPPY, TIED[0], A.astype(np.float32), np.full(5, 0.5), A[:3]]
PAIRS = [(A, B), (A[:5], B[:5]), (A[:5], B), TABLES, (GAPPY, B), TIED, LONG, (A[:5], np.ones(5))]
COMMON = [{}, {"axis": None}, {"axis": -1}, {"nan_policy": "omit"}, {"nan_policy": "raise"}]
SIDES = [{"alternative": "less"}, {"alternative": "greater"}]

OF_ONE = {
    "skew": [{"bias": False}, {"keepdims": True}],
    "kurtosis": [{"bias": False, "fisher": False}],
    "moment": [{"order": [0, 2, 3]}, {"center": 0.2}],
    "describe": [{"ddof": 0, "bias": False}],
    "sem": [{"ddof": 0}],
    "variation": [{"ddof": 1}],
    "zscore": [{"ddof": 1}],
    "gmean": [{"weights": B}],
    "hmean": [{"weights": B}],
    "entropy": [{"base": 2}, {"qk": B}],
    "iqr": [{"scale": "normal", "rng": (90, 10)}, {"interpolation": "nearest"}],
    "median_abs_deviation": [{"scale": "normal", "center": np.mean}],
    "rankdata": [{"method": name, "axis": 0} for name in ("min", "max", "dense", "ordinal")],
    "chisquare": [{"ddof": 1}, {"f_exp": B}, {"f_exp": B, "sum_check": False}],
}
OF_TWO = {
    "linregress": SIDES,
    "pearsonr": SIDES,
    "spearmanr": SIDES,
    "kendalltau": [*SIDES, {"variant": "c"}, {"method": "asymptotic"}],
    "ttest_rel": SIDES,
    "ttest_ind": [*SIDES, {"equal_var": False}],
    "f_oneway": [{"equal_var": False}],
    "kruskal": [],
    "ks_2samp": SIDES,
    "mannwhitneyu": [*SIDES, {"method": "exact"}, {"use_continuity": False}],
}


def fields(result):
    if not (dataclasses.is_dataclass(result) or isinstance(result, tuple)):
        return [np.asarray(result)]
    names = "intercept_stderr", "statistic_location", "statistic_sign"
    extra = [getattr(result, name) for name in names if hasattr(result, name)]
    if hasattr(result, "df"):
        extra.append(np.asarray(result.df, result.pvalue.dtype))
    if hasattr(result, "confidence_interval"):
        extra.append(result.confidence_interval(0.9))
    return [x for item in (*result, *extra) for x in fields(item)]


def assert_like_scipy(name, *args, **options):
    ours = table.replacement(f"scipy.stats.{name}")
    try:
        expected = fields(getattr(stats, name)(*args, **options))
    except (TypeError, IndexError):  # This version of SciPy lacks the option.
        return
    except ValueError:
        with pytest.raises((ValueError, lw.UnsupportedError)):
            ours(*args, **options)
        return
    try:
        actual = fields(ours(*args, **options))
    except lw.UnsupportedError:
        assert options or any(np.isnan(x).any() or np.ndim(x) > 1 for x in args)
        return
    for got, wanted in zip(actual, expected, strict=True):
        bound = 1e-4 if got.dtype == np.float32 else 1e-10
        np.testing.assert_allclose(
            got, wanted, bound, bound / 100, err_msg=str(options), strict=True
        )


@pytest.mark.parametrize("name", OF_ONE)
def test_of_one_sample(name):
    for sample in SAMPLES:
        for options in COMMON + OF_ONE[name]:
            assert_like_scipy(name, sample, **options)


@pytest.mark.parametrize("name", OF_TWO)
def test_of_two_samples(name):
    for pair in PAIRS:
        for options in COMMON + OF_TWO[name]:
            assert_like_scipy(name, *pair, **options)


def test_of_a_sample_and_a_number():
    for sample in SAMPLES[:5]:
        for options in COMMON:
            assert_like_scipy("trim_mean", sample, 0.2, **options)
            assert_like_scipy("ttest_1samp", sample, 0.2, **options)
    for kind in "rank", "weak", "strict", "mean":
        assert_like_scipy("percentileofscore", TIED[0], [1, 0.5, np.nan], kind)
        assert_like_scipy("percentileofscore", GAPPY, 1, kind, "omit")


def test_axes_and_omitted_nans_compile():
    def summaries(x):
        gappy = np.where(x > 1, np.nan, x)
        columns = stats.zscore(x[:6].reshape(3, 2)), stats.rankdata(x[x < 1], "dense").sum()
        return columns, stats.linregress(np.arange(7), gappy, nan_policy="omit").slope

    assert_same(summaries, ROWS, rtol=1e-13)


def test_results_are_stacked_and_unpack():
    result = lw.vmap(lambda x: stats.ttest_1samp(x, 0.1))(ROWS)
    expected = stats.ttest_1samp(ROWS, 0.1, axis=1)
    for got, wanted in zip(fields(result), fields(expected), strict=True):
        np.testing.assert_allclose(got, wanted)


def test_a_constant_sample_warns():
    with pytest.warns(stats.ConstantInputWarning):
        r = lw.vmap(lambda x: stats.pearsonr(x, ROWS[0]).statistic)(np.full((1, 7), 0.1))
    assert np.isnan(r)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: stats.linregress(0 * x, x).slope,
        lambda x: stats.sem(np.sqrt(x), nan_policy="raise"),
    ],
)
def test_errors(call):
    assert_same_error(call, ROWS)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda x: stats.ttest_ind(x, x, trim=0.2), "trim"),
        (lambda x: stats.ks_2samp(x, x, method="asymp"), "method"),
        (lambda x: stats.skew(x[:, None], axis=(0, 1)), "axis"),
        (lambda x: stats.rankdata(np.sqrt(x), "min"), "NaN"),
    ],
)
def test_refusals(call, match):
    assert_refused(call, ROWS, match=match)
