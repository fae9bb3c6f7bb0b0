"""Tables that are mapped, grouped, shared or captured give what pandas gives."""

import datetime
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import loopwise as lw

pytestmark = pytest.mark.usefixtures("quick_code")

RNG = np.random.default_rng(0)
START = pd.Timestamp("2024-02-27")
TABLE = pd.DataFrame(
    {
        "site": [*"bacabcabcaab"],
        "kind": pd.Categorical([*"xyxxyyxyxxyx"], categories=["y", "x"], ordered=True),
        "n": np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]),
        "x": [0.5, 2.25, np.nan, -1, 7, 3.5, 0.25, 4, -2, 6, np.nan, 1.5],
        "y": RNG.normal(size=12),
        "ok": RNG.random(12) < 0.6,
        "t": START + pd.to_timedelta(RNG.permutation(12) * 1999, "min"),
        "note": ["hi", None, "yo"] * 4,
        "junk": [{}] * 12,
    },
    index=np.arange(12)[::-1] * 10,
)
TABLE["wait"] = (TABLE.t - START).where(TABLE.n != 9)
NUMBERS = TABLE[["n", "x", "y"]]
RATES = {"a": 0.5, "b": 2.0, "c": 3.0}
WEIGHTS = np.array([1.0, 2.0, 3.0])


def plain(x):
    if isinstance(x, pd.Timestamp | pd.Timedelta):
        return x.to_numpy()
    if isinstance(x, datetime.date | datetime.timedelta):
        return np.datetime64(x) if isinstance(x, datetime.date) else np.timedelta64(x)
    return np.asarray(x)


def assert_like(got, expected):
    if isinstance(expected, tuple):
        for k, pair in enumerate(zip(got, expected, strict=True)):
            try:
                assert_like(*pair)
            except AssertionError as error:
                error.add_note(f"In item {k}.")
                raise
    elif expected is pd.NaT:
        assert np.isnat(got)
    elif (expected := plain(expected)).dtype.kind in "OU":
        assert np.asarray(got).tolist() == expected.tolist()
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, 1e-6 if expected.itemsize < 8 else 1e-12, 1e-14)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def assert_each(got, expected):
    for k, x in enumerate(expected):
        assert_like(tuple(y[k] for y in got) if isinstance(x, tuple) else got[k], x)


def with_columns(t):
    t = t.copy()
    t["z"], t["one"] = t.x * t.n, 1
    t["gap"] = t.t.diff().dt.total_seconds()
    kept = t[t.z > 0].assign(w=lambda u: u.z + u.one)
    return kept.w, kept.gap, kept[["w", "n"]].values, kept.iloc[0].w, len(kept.columns)


def updated(t):
    t, x = t.copy(), t.x
    t["x"] -= t.x.mean()
    t.loc[t.ok, "y"] = 0
    t.loc[t.n > 4, "new"] = t.x
    low, high = x.quantile([0.25, 0.75])
    return x, t.x, t.y, t.new, high - low


def by_time(t):
    x = t.set_index("t").sort_index().y
    days = t.t.dt.date
    return x.idxmax(), x.loc[START : t.t.iloc[0]], x.index.month, days.nunique(), days == days.max()


def by_tuples(t):
    total, last = 0, START
    for row in t.itertuples():
        if row.site == "a" and row.ok:
            total += row.n + row.Index
        last = max(last, row.t)
    for n, x, _ in t[["n", "x", "y"]].itertuples(index=False):
        total += n if x > 0 else 0
    return total, last


def by_rows(t):
    total = 0.0
    for label, row in t.iterrows():
        total += label * row["n"] if row.kind == "x" else RATES[row.site]
    return total, [row.n for _, row in t[["n", "y"]].iterrows()][0]


WHOLE = [
    lambda t: (len(t), t.shape[1], t.empty, "x" in t, "z" in t.columns, t.x, t["n"].values),
    lambda t: (t[t.ok].y, t[(t.site == "a") & (t.x > 0)].n.sum(), t.loc[t.n > 4, "y"].mean()),
    lambda t: (t.iloc[2].n, t.iloc[-1]["site"], t.iloc[1:4].y, t.iloc[2, 3], t[2:5].n, t.tail(2).n),
    lambda t: (
        t.loc[t.x.idxmax()].t,
        t.loc[30, "y"],
        t.y[30],
        t.y.idxmin(),
        t.at[20, "n"],
        t.index[1],
    ),
    lambda t: (t[["n", "x"]].values, t[["n", "y"]].to_numpy(), t[["n", "y"]].iloc[0].n),
    lambda t: (t[["x", "y"]].mean(), t[["x", "y"]].sum(axis=1), t[["x", "n"]].max()["n"]),
    lambda t: (
        t.x.diff(),
        t.n.diff(2),
        t.n.shift(-1),
        t.n.shift(1, fill_value=0),
        t.y.pct_change(),
    ),
    lambda t: (t.x.cumsum(), t.x.cummax(), t.n.cummin(), t.x.cumprod(), t.x.ffill(), t.x.bfill()),
    lambda t: (
        t.x.sort_values(),
        t.sort_values("t").n,
        t.x.sort_values(ascending=False).index.values,
    ),
    lambda t: (t.sort_values(["site", "n"], ascending=[False, True]).y, t.sort_values("kind").y),
    lambda t: (
        t.x.quantile(0.3),
        t.n.quantile(0.75),
        t.x.rank(),
        t.x.corr(t.y),
        t.n.cov(t.x),
        t.x.sem(),
    ),
    lambda t: (t.x.clip(0, 3), t.n.clip(upper=4), t.n.clip(2.5), t.x.round(1), np.clip(t.y, 0, 1)),
    lambda t: (
        t.x.where(t.ok),
        t.n.where(t.ok, 0),
        t.n.mask(t.ok),
        t.x.fillna(t.y),
        t.ok.astype(int),
    ),
    lambda t: (t.n % 3, t.n // 2, t.n.between(2, 5), t.n.isin([1, 5]), t.n.unique(), t.x.nunique()),
    lambda t: (t.x.rolling(3).mean(), t.n.rolling(4, min_periods=1, center=True).max()),
    lambda t: (
        t.x.nlargest(3),
        t.nsmallest(2, "y").n,
        t.dropna(subset=["x", "note"]).n,
        t.n.tolist(),
    ),
    lambda t: (
        t.site.isin(["a", "q"]),
        t.site.nunique(),
        t.site.unique(),
        t.site.max(),
        t.kind > "y",
    ),
    lambda t: (
        t.site != t.site.shift(),
        t.site.map(RATES),
        t.note.isna(),
        t.site.str.startswith("a"),
    ),
    lambda t: (
        t.t.diff(),
        t.t.max() - t.t.min(),
        t.t.mean(),
        t.wait.median(),
        t.wait.sum(),
        t.t.values,
    ),
    lambda t: (t.t.dt.month, t.t.dt.dayofweek, t.wait.dt.days, t.t.dt.floor("D"), t.t.dt.hour),
    lambda t: ((t.t - t.t.iloc[0]) / pd.Timedelta(hours=1), t.t > "2024-03-03", t.t + t.wait * 2),
    lambda t: (t.t.dt.normalize() == START, START < t.t, t.wait.isna(), t.t.idxmax(), t.wait.max()),
    lambda t: (t.t + pd.to_timedelta(t.n, "D"), t.n * pd.Timedelta("1h"), np.diff(t.t.values)),
    lambda t: (
        t[t.ok].reset_index(drop=True).y[0],
        t[t.ok].x * t[t.ok].y,
        t.y.apply(lambda y: y * y),
    ),
    lambda t: (
        np.polyfit(t.n, t.y, 1),
        np.trapezoid(t.y, t.n),
        t.y @ t.y,
        np.column_stack([t.n, t.y]),
    ),
    lambda t: pd.Series({"low": t.x.min(), "count": len(t)}),
    with_columns,
    updated,
    by_time,
    by_tuples,
    by_rows,
]


@pytest.mark.parametrize("fn", WHOLE)
def test_a_whole_table(fn):
    with warnings.catch_warnings(action="ignore"):
        assert_like(lw.jit(fn, backend="numpy")(TABLE), fn(TABLE))


@pytest.mark.parametrize(
    "fn",
    [
        lambda t: t.iloc[0, 0, 0],
        lambda t: t.loc[0, "x", 0],
        lambda t: t.x.iloc[0, 0],
        lambda t: t.iloc[(0, 1), :],
        lambda t: t.iat[0],
        lambda t: t.x.iat[:],
        lambda t: t.at[:, "x"],
        lambda t: t.x.sort_values(kind="x"),
        lambda t: t.sort_values("x", kind="x"),
        lambda t: np.clip(t.x, 0),
    ],
)
def test_calls_that_pandas_rejects_are_refused(fn):
    with pytest.raises(
        (ValueError, TypeError, pd.errors.IndexingError, pd.errors.InvalidIndexError)
    ):
        fn(NUMBERS)
    with pytest.raises(lw.UnsupportedError, match=r"indices|each axis|kind|clip"):
        lw.jit(fn)(NUMBERS)


def moments(t):
    x = t.x
    return x.skew(), x.kurt(), x.skew(skipna=False), x.astype("f4").kurtosis(), (x > 1).skew()


def smoothed(t):
    return (
        t.x.ewm(span=3).mean(),
        t.x.ewm(alpha=0.3, adjust=False).mean(),
        t.x.ewm(halflife=2, ignore_na=True, min_periods=2).mean(),
        (t.x > 1).ewm(0).mean(),
        t.x.ewm(0.7).mean() == 0.1,
    )


def interpolated(t):
    return (
        t.x.interpolate(),
        t.x.astype("f4").interpolate(limit_direction="backward"),
        t.x.interpolate("linear", limit_direction="both"),
        t.k.interpolate(),
    )


@pytest.mark.parametrize("fn", [moments, smoothed, interpolated])
def test_groups_with_gaps_and_without_spread(fn):
    if fn is moments and pd.Series([0, 0, 0]).skew() == 0:
        pytest.skip("needs pandas 3.1")
    nan = np.nan
    groups = [[nan, 1, nan, nan, 4, 2, 9, nan], [0.1] * 7, [nan, nan], [3], [1, 2, 7]]
    groups += [[1, nan, np.inf, nan, 2, 5], 1e8 + np.array([1, 2, 5, 9])]
    keys = np.repeat(range(len(groups)), [*map(len, groups)])
    grouped = pd.DataFrame({"k": keys, "x": np.concatenate(groups)}).groupby("k")
    with warnings.catch_warnings(action="ignore"):
        assert_each(lw.vmap(fn)(grouped), [fn(t) for _, t in grouped])


@pytest.mark.parametrize("decay", [{}, {"com": 1, "span": 2}, {"span": 0.5}, {"alpha": 0}])
def test_a_bad_decay(decay):
    with pytest.raises(ValueError, match=r"exactly one|must satisfy"):
        lw.jit(lambda t: t.x.ewm(**decay).mean())(NUMBERS)


def test_equal_numbers_have_their_shares_of_a_weighted_mean():
    last = lambda x: pd.Series(x).ewm(alpha=0.5).mean().iloc[-1]
    assert_like(lw.grad(last)(np.ones(3)), np.array([1, 2, 4]) / 7)


def fields(row):
    late = row.t > START + pd.Timedelta(days=3) and pd.notna(row.wait)
    return (
        *(row.n * 2, row["x"], row.ok, row.name, RATES[row.site], row.kind + row.site, late),
        *(pd.isna(row.note), row.wait is pd.NaT, row.t.dayofyear, max(row.t, START), row.wait),
    )


def as_numbers(row):
    n, x, y = row
    return (
        *(
            row.values,
            np.asarray(row),
            row @ WEIGHTS,
            row.sum(),
            row.mean(),
            (row * 2)["y"],
            len(row),
        ),
        *(
            n + x + y,
            row[["x", "y"]].max(),
            row.idxmax(),
            np.exp(row),
            row.iloc[2],
            np.dot(row, row),
        ),
    )


@pytest.mark.parametrize(("fn", "table"), [(fields, TABLE), (as_numbers, NUMBERS)])
def test_rows(fn, table):
    assert_each(lw.vmap(fn)(table), [fn(table.iloc[k]) for k in range(len(table))])


def test_each_field_has_its_own_dtype():
    table = pd.DataFrame({"id": [2**60 + 1], "x": np.float32(0.5), "size": 3})
    got = lw.vmap(lambda row: (row.id, row.x, row["size"], row.size, row[0]))(table)
    assert [x.item() for x in got] == [2**60 + 1, 0.5, 3, 3, 2**60 + 1] and got[
        1
    ].dtype == np.float32


def summary(g):
    g = g.sort_values("t")
    days = (g.t - g.t.iloc[0]).dt.total_seconds() / 86400
    return g.site.iloc[0], (days * g.x).sum(), g.loc[g.y.idxmax(), "n"], g.t.max(), g.y.cumsum()


def test_groups():
    groups = TABLE.groupby("site")
    assert_each(lw.vmap(summary)(groups), [summary(g) for _, g in groups])
    assert lw.check(lambda g: g.n.sum(), groups).examples == 3


@pytest.mark.parametrize(
    "groups",
    [
        TABLE.groupby("note")["x"],
        TABLE.groupby("note", dropna=False, sort=False).x,
        TABLE.groupby(["kind", "ok"], observed=True)["y"],
        TABLE.groupby(TABLE.t.dt.month).y,
        TABLE.iloc[:0].groupby("site").y,
    ],
)
def test_groups_are_in_the_order_of_iteration(groups):
    def fn(s):
        return s.sum(), s.index[0]

    got = lw.vmap(fn, backend="numpy")(groups)
    assert len(got[0]) == len([*groups])
    assert_each(got, [fn(s) for _, s in groups])


def narrowed(g):
    g = g.sort_values("y").reset_index(drop=True)
    days = (g.t.max() - g.t.min()).days
    if g.n[0] > 3:
        g = g[g.n > 3]
    while len(g) > 2:
        g = g[g.y < g.y.max()]
    return days, g.n.sum(), g.t.min()


def test_a_group_that_branches_and_loops_narrow():
    groups = TABLE.groupby("site")
    assert_each(lw.vmap(narrowed)(groups), [narrowed(g) for _, g in groups])


def test_narrow_integers_differ_as_in_pandas():
    for dtype in "i1", "i4", "u1":
        column = pd.Series([100, -100, 3]).astype(dtype)
        assert_like(lw.jit(lambda s: s.diff(), backend="numpy")(column), column.diff())


def test_vectorize_takes_columns():
    assert_like(lw.vectorize(lambda n, y: n * y)(TABLE.n, TABLE.y), TABLE.n * TABLE.y)


def test_a_fit_for_each_group():
    def fit(g):
        return curve_fit(lambda t, a, b: a * t + b * t.mean(), g.n, g.y)[0]

    groups = TABLE.groupby("kind")
    np.testing.assert_allclose(lw.vmap(fit)(groups), [fit(g) for _, g in groups], 1e-5)


def test_captured_tables_are_read_afresh():
    table, prices = NUMBERS.copy(), pd.Series(RATES)
    mapped = lw.vmap(lambda row: table.y[table.n > row.n].sum() * prices[row.site] * prices.a)
    for _ in range(3):
        expected = [table.y[table.n > x.n].sum() * prices[x.site] for x in TABLE.itertuples()]
        np.testing.assert_allclose(mapped(TABLE), np.multiply(expected, prices.a))
        table["y"] += 1
        table, prices = table.iloc[1:, ::-1], prices[::-1] * 2


def test_derivatives():
    def loss(w, t):
        return ((t.y - w * t.x)[t.ok] ** 2).sum()

    expected = (-2 * TABLE.x * (TABLE.y - TABLE.x))[TABLE.ok].sum()
    assert lw.grad(loss)(1.0, TABLE) == pytest.approx(expected)
    slopes = lw.vmap(lw.grad(lambda row: row.n * row["y"]))(NUMBERS[["n", "y"]])
    np.testing.assert_array_equal(slopes, NUMBERS[["y", "n"]])
    assert lw.grad(lambda t: np.asarray(t).sum())(TABLE[["y"]]).shape == (12, 1)


def test_records():
    records = np.rec.fromarrays(
        [TABLE.n, TABLE.site.to_numpy(str), TABLE.t, np.ones((12, 2))],
        dtype=[("n", "i2"), ("site", "U3"), ("t", "M8[s]"), ("v", "f8", 2)],
    )

    def fn(row, others):
        later = others[others["t"] > row["t"]]
        return row.n, row["site"], row.t + np.timedelta64(1, "D"), row.v.sum(), later.n.sum()

    assert_each(lw.vmap(fn, (0, None))(records, records), [fn(x, records) for x in records])
    assert lw.vmap(lambda row: row["n"])(np.asarray(records)).tolist() == TABLE.n.tolist()


@pytest.mark.parametrize(("package", "maker"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_arrow_and_polars(package, maker):
    days = [datetime.date(2024, 2, 28), datetime.date(2023, 12, 31)]
    data = {"n": [1, 2], "s": ["a", "b"], "d": days, "v": [[1.0], [2.0, 3.0]], "gap": [1, None]}
    table = getattr(pytest.importorskip(package), maker)(data)

    def fn(row):
        return row.n + row["v"].sum(), row.s == "b", row.d + datetime.timedelta(2), row.d.year

    expected = [
        (2.0, False, datetime.date(2024, 3, 1), 2024),
        (7.0, True, datetime.date(2024, 1, 2), 2023),
    ]
    assert_each(lw.vmap(fn)(table), expected)
    with pytest.raises(lw.UnsupportedError, match="'gap' has missing"):
        lw.vmap(lambda row: row.gap)(table)


@pytest.mark.parametrize(
    ("column", "words", "fix"),
    [
        (pd.Series([1, "2"]), "int and str", pd.to_numeric),
        (pd.Series([1, None], dtype="Int64"), "missing", lambda s: s.astype(float)),
        (pd.Series([START] * 2).dt.tz_localize("UTC"), "zone", lambda s: s.dt.tz_localize(None)),
        (pd.cut(pd.Series([1, 2]), 2), "Interval", lambda s: s.astype(str)),
        (pd.Series([START] * 2).dt.to_period("M"), "period", lambda s: s.dt.to_timestamp()),
    ],
)
def test_a_bad_column_is_named_if_it_is_read(column, words, fix):
    table, read = pd.DataFrame({"good": [1, 2], "bad": column}), lw.vmap(lambda row: row.bad)
    assert lw.vmap(lambda row: row.good, backend="numpy")(table).tolist() == [1, 2]
    with pytest.raises(lw.UnsupportedError, match=f"'bad'.*{words}"):
        read(table)
    assert len(read(table.assign(bad=fix(column)))) == 2


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (lambda t: t.groupby("site"), "groupby"),
        (lambda t: pd.concat([t, t]), "concat"),
        (lambda t: t.x.ewm(3).std(), "ewm"),
        (lambda t: t.t.dt.strftime("%Y"), "strftime"),
        (lambda t: t.x[t.ok] + t.y, "labels"),
        (lambda t: t.values, "'site'"),
        (lambda t: t.t.min() + pd.DateOffset(months=1), "DateOffset"),
        (lambda t: pd.Timestamp("now"), "clock"),
        (lambda t: pd.Timestamp.now(), "now"),
        (lambda t: t * 2, "DataFrame"),
    ],
)
def test_the_rest_is_refused(fn, name):
    with pytest.raises(lw.UnsupportedError, match=name):
        lw.jit(fn, backend="numpy")(TABLE)


def test_a_shared_table_is_not_written():
    def write(x, t):
        t["z"] = x
        return t.z.sum()

    for call in (
        lambda: lw.vmap(write, (0, None))([1.0], TABLE),
        lambda: lw.jit(lambda: write(1, TABLE))(),
    ):
        with pytest.raises(lw.UnsupportedError):
            call()


@pytest.mark.parametrize(
    ("fn", "error"),
    [
        (lambda t: t["nope"], KeyError),
        (lambda t: t.iloc[0].nope, AttributeError),
        (lambda t: t.iloc[12].n, IndexError),
        (lambda t: t.x[5], KeyError),
        (lambda t: t.x[t.n > 99].idxmax(), ValueError),
    ],
)
def test_errors_are_pandas_own(fn, error):
    for function in fn, lw.jit(fn, backend="numpy"):
        with pytest.raises(error):
            function(TABLE)
