"""Lookups, samples and repeats, in tables that have missing values and shuffled labels."""

import datetime
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import loopwise as lw
from tests.interop.test_tables import TABLE, assert_each, assert_like

pytestmark = pytest.mark.usefixtures("quick_code")

COUNTS = Counter([3, 3, 5])
RATES = pd.Series({"a": 0.5, "b": 2.0})
OBJECTS = TABLE.assign(note=TABLE.note.astype(object))


def scaled_in_part(t):
    t = t.copy()
    t.loc[t.x > 0, "x"] *= 2
    t.loc[t.n > 4, "z"] = t.n[t.n > 4] + 1
    return t.x, t.z


def overwritten_in_a_row(t):
    row = t[["x", "y"]].iloc[0]
    row.iloc[0] = 5.0
    return row.x


def floored(t):
    span = t.t.min() - t.t.max()
    return span // 7, -t.wait // 7, datetime.timedelta(seconds=-int(t.n.sum())) // 7


@pytest.mark.parametrize(
    "fn",
    [
        lambda t: (t.n.map(COUNTS), t.site.map(RATES), t.x.apply(np.abs), np.amax(t.x)),
        lambda t: (t.n.get(10), t.n.get(5, -1), RATES.get(t.site.iloc[2], 0.0)),
        lambda t: (t.wait.isin(t.wait), t.wait.isin([pd.NaT]), t.t.where(t.n > 3)),
        lambda t: (t.note.str.contains("h", na=False), t.dropna(subset="note").note.str.len()),
        lambda t: (t.kind == t.kind.shift(), t.n.mode(), t.note.mode()[0]),
        lambda t: (t.drop_duplicates("x").n, t.duplicated(["site", "note"], keep="last")),
        lambda t: (t.sample(frac=1, replace=True, random_state=3).n, t.x.sample(random_state=1)),
        lambda t: np.random.default_rng(t.n.sum()).choice(t.site),
        lambda t: (t.n.astype(np.uint8).clip(-1, 300), t.n.astype(np.int8).clip(2, 200)),
        scaled_in_part,
        floored,
    ],
)
def test_as_pandas(fn):
    assert_like(lw.jit(fn)(TABLE), fn(TABLE))


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda t: t.x.map({np.nan: 1.0}), "NaN"),
        (lambda t: t.note.str.contains("h"), "na=False"),
        (lambda t: t.n.astype(np.uint8).where(t.ok, -1), "widen"),
        (lambda t: t.x.sub(1, 1), "positional"),
        (overwritten_in_a_row, "Assigning an item"),
    ],
)
def test_refusals(fn, words):
    with pytest.raises(lw.UnsupportedError, match=words):
        lw.jit(fn, backend="numpy")(OBJECTS)


@pytest.mark.parametrize("fn", [lambda t: t[["x", "y"]].sum(axis=-1), lambda t: t.x.sample(1.5)])
def test_pandas_errors(fn):
    with pytest.raises(ValueError) as plain:
        fn(TABLE)
    with pytest.raises(ValueError, match=str(plain.value)):
        lw.jit(fn, backend="numpy")(TABLE)


def test_the_bools_of_a_row_add_as_in_apply():
    def score(row):
        return row.ok + row.high, row.ok is True

    table = TABLE[["ok", "n"]].assign(high=TABLE.n > 3)
    assert_each(lw.vmap(score)(table), table.apply(score, axis=1))
    lw.check(score, table)


def test_each_example_has_its_own_sample():
    table = TABLE[["y"]]
    means = lw.pfor(lambda _: table.sample(30, replace=True).y.mean(), 20, randomness="different")
    assert len({*means}) == 20


def test_objects_are_shifted_in_as_none():
    def fn(column):
        return column.shift().iloc[0] is None

    for column in TABLE.site, TABLE.site.astype(object), TABLE.kind:
        assert lw.jit(fn, backend="numpy")(column) == fn(column)


def test_a_gap_that_may_be_none_or_nan_cannot_be_read():
    column = pd.Series(["a", np.nan, "b"], dtype=object)
    read = lw.jit(lambda column, k: column.shift().iloc[k] is None, backend="numpy")
    assert not read(column, np.int64(1))
    with pytest.raises(lw.UnsupportedError, match="None or NaN"):
        read(column, np.int64(0))


def test_a_write_to_a_table_argument_is_advised_to_copy():
    def doubled(t):
        t["y"] = t.y * 2
        return t.y.sum()

    with pytest.raises(lw.UnsupportedError, match=r"Write to a copy: t = t\.copy\(\)"):
        lw.jit(doubled, backend="numpy")(TABLE[["y"]])
