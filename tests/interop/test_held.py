"""A column that is passed whole keeps its own library's meaning, or is refused by name."""

import array
import warnings

import numpy as np
import pandas as pd
import pytest

import loopwise as lw
from tests.oracle import assert_close

GAPS = pd.Series([1.0, np.nan, 2, 4], list("abcd"))
COLUMNS = {
    "gaps": GAPS,
    "single": GAPS.astype(np.float32),
    "all missing": pd.Series([np.nan] * 2),
    "one": pd.Series([3.0]),
    "empty": pd.Series([], dtype=float),
    "narrow": pd.Series([100, 127, 0], dtype=np.int8),
    "flags": pd.Series([True, False, True]),
}


def reductions(s):
    return (
        *(s.sum(), s.prod(), s.mean(), s.var(), s.std(), s.median(), s.min(), s.max(), s.count()),
        *(s.any(), s.all(), s.cumsum(), s.std(ddof=0), s.isna().sum(), s.dropna(), s.fillna(5)),
        *(s.sum(skipna=False), s.mean(skipna=False), s.var(skipna=False), s.max(skipna=False)),
        *(np.sum(s), np.mean(s), np.std(s), np.var(s, ddof=1), np.max(s), np.asarray(s).sum()),
        *(len(s), s.shape[0], s.to_numpy(), s.values, isinstance(s, pd.Series), hasattr(s, "loc")),
    )


def formulas(s):
    z = (s - s.mean()) / s.std()
    return (
        *(z.abs().sum(), (s * s).sum(), (2 - s).max(), np.float64(2) * s, s * np.arange(len(s))),
        *(np.arange(len(s)) + s, np.sqrt(s).mean(), np.maximum(s, 2).sum(), s[s > 1].sum(), -s),
        *(s[(s > 1) & ~(s == 4)].count(), s.iloc[-1], s.iloc[1:].mean(), s.argmax(), np.dot(s, s)),
        *(
            sum(x * 2 for x in s),
            np.where(s > 1, s, 0),
            np.add(s, np.float64(1)),
            type(s) is pd.Series,
        ),
    )


@pytest.mark.parametrize(
    ("fn", "name"),
    [(reductions, x) for x in COLUMNS] + [(formulas, x) for x in ("gaps", "single", "narrow")],
)
def test_as_in_pandas(fn, name):
    s = COLUMNS[name] if (fn, name) != (formulas, "narrow") else COLUMNS[name].astype(np.int32)
    with warnings.catch_warnings(action="ignore"):
        expected = fn(s)
    for k, (got, wanted) in enumerate(zip(lw.jit(fn, backend="numpy")(s), expected, strict=True)):
        strict = not (type(wanted) is float and np.isnan(wanted))  # pandas has no dtype for it.
        np.testing.assert_allclose(got, np.asarray(wanted), 1e-6, err_msg=str(k), strict=strict)


def test_shared_mapped_and_differentiated():
    scores = lw.vmap(lambda x, s: (x - s.mean()) / s.std(), (0, None))
    assert_close(scores(GAPS, GAPS), ((GAPS - GAPS.mean()) / GAPS.std()).to_numpy(), 1e-14)
    assert_close(lw.jit(lambda s: scores(s, s))(GAPS), scores(GAPS, GAPS))
    assert_close(lw.vmap(lambda x, s: x * s, (0, None))([1.0], GAPS), GAPS.to_numpy()[None])
    assert_close(lw.grad(lambda s: s.mean())(GAPS), np.array([1, 0, 1, 1]) / 3)
    assert_close(lw.vjp(lambda s: s.sum(), GAPS)[1](2.0)[0], np.array([2.0, 0, 2, 2]))


def test_labels():
    product, first = lw.jit(lambda a, b: (a * b).sum()), lw.jit(lambda s, k: s[k])
    assert product(GAPS, GAPS + 1) == 28
    assert first(pd.Series([5, 6]), 1) == 6 and first(pd.Series([5, 6], [1, 0]), 1) == 5
    with pytest.raises(KeyError):
        first(pd.Series([5, 6]), -1)
    for call in [
        lambda: product(GAPS, GAPS[::-1]),
        lambda: product(pd.Series([1.0]), pd.Series([1.0, 2.0])),
        lambda: first(pd.Series([5, 6], [1, 1]), 1),
        lambda: lw.jit(lambda s: s.iloc[1:] - s.iloc[:-1])(GAPS),
    ]:
        with pytest.raises(lw.UnsupportedError, match=r"label|shape"):
            call()


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (lambda s: s.rolling(2).skew(), "rolling"),
        (lambda s: s.loc["a":"b"], "labels"),
        (lambda s: np.roll(s, 1), "roll"),
        (lambda s: np.mean(s, axis=0), "mean"),
        (lambda s: 1 if s else 0, "truth"),
        (lambda s: s.name, "`name`"),
        (lambda s: s.isna() // 0, "operator"),
    ],
)
def test_the_rest_is_refused(fn, name):
    with pytest.raises(lw.UnsupportedError, match=name):
        lw.jit(fn)(GAPS)


@pytest.mark.parametrize(
    "hold",
    [
        pd.Index,
        lambda x: pd.Series(x, dtype="Float64"),
        lambda x: pytest.importorskip("xarray").DataArray(x),
    ],
)
def test_other_holders_only_convert(hold):
    held = hold(np.arange(3.0))
    assert lw.jit(lambda x: np.asarray(x).sum() + x.to_numpy().max() + len(x))(held) == 8
    for fn in (lambda x: x.max(), np.mean, np.exp, lambda x: x * x, lambda x: x[0], sum):
        with pytest.raises(lw.UnsupportedError, match=type(held).__name__):
            lw.jit(fn)(held)


def test_buffers_hold_pythons_numbers():
    def fn(data):
        return data[0] + 200, sum(data), np.mean(data), np.sqrt(np.float64(data[-1]))

    for data in (bytearray([200, 100]), array.array("B", [200, 100]), memoryview(b"\xc8d")):
        assert lw.jit(fn)(data) == (400, 300, 150, 10)
        with pytest.raises(lw.UnsupportedError, match=type(data).__name__):
            lw.jit(lambda x: x[1:])(data)


def test_check_gives_python_the_original():
    def spread(x, s):
        return x * s.std()

    assert lw.check(lw.vmap(spread, (0, None)), [1.0, 2.0], GAPS).derivatives
    assert lw.check(lw.grad(spread, 1), 2.0, GAPS.dropna()).derivatives
    assert lw.check(lw.jit(lambda s: s * 2), GAPS.dropna()).derivatives
    wrong = lw.jit(lambda s: np.asarray(s).std())
    wrong.__wrapped__ = lambda s: s.std()
    with pytest.raises(AssertionError, match="value"):
        lw.check(wrong, GAPS.dropna())


def adds_in_place(s):
    total = np.zeros(len(s))
    total += s
    return total.sum()


def assigns(s):
    s.iloc[0] = 1


@pytest.mark.parametrize(
    "fn",
    [
        adds_in_place,
        assigns,
        lambda s: s.fillna(True),
        lambda s: s // 0,
        lambda s: s.isna() ** 2,
        lambda s: np.bitwise_and(s.isna(), 1),
    ],
)
def test_what_pandas_does_unlike_numpy_is_refused(fn):
    with pytest.raises(lw.UnsupportedError, match="Series"):
        lw.jit(fn)(COLUMNS["single"])


def test_corners_of_a_series():
    assert lw.jit(lambda s: s.argmin())(pd.Series([np.nan, np.inf])) == 1
    assert lw.jit(lambda s: s * np.array(0.1))(COLUMNS["single"]).dtype == np.float32
    with pytest.raises(TypeError, match="non-integer"):
        lw.jit(lambda s: s.iloc[True])(GAPS)
    with pytest.raises(lw.UnsupportedError, match="values"):
        lw.jit(lambda s: s.values.std())(pd.Series([1, 2], dtype="Int64"))


def test_a_mapped_memoryview_holds_pythons_numbers():
    assert lw.vmap(lambda x: x * 2)(memoryview(b"\xc8")).tolist() == [400]


@pytest.mark.parametrize(
    ("package", "maker"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_a_row_does_not_round_an_integer(package, maker):
    make, first = getattr(pytest.importorskip(package), maker), lw.vmap(lambda row: row[0])
    table = make({"time": [2**53 + 1], "x": [0.5]})
    assert first(table).tolist() == [2**53 + 1]
    with pytest.raises(lw.UnsupportedError, match=r"'time'.*round"):
        lw.vmap(np.asarray)(table)


def test_columns_of_arrow_and_polars():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    assert lw.vmap(lambda x: x * 2)(pd.Series([200], dtype="uint8[pyarrow]")).tolist() == [400]
    with pytest.raises(lw.UnsupportedError, match="ChunkedArray"):
        lw.jit(lambda x: np.ones(2) * x)(pa.chunked_array([[1], [2]]))
    with pytest.raises(lw.UnsupportedError, match="column too"):
        lw.vmap(np.sum)(pl.Series([[1, 2]], dtype=pl.Array(pl.Int8, 2)))


def test_any_holder_with_operators_of_its_own_only_converts():
    class Vector:
        def __array__(self, dtype=None, copy=None):
            return np.arange(3.0)

        def __mul__(self, other):
            return np.dot(self, other)

    assert lw.jit(lambda v: np.asarray(v).sum())(Vector()) == 3
    with pytest.raises(lw.UnsupportedError, match="Vector"):
        lw.jit(lambda v: v * v)(Vector())
