"""Dates and durations of NumPy, pandas and Python give what those give."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import loopwise as lw
from tests.interop.test_tables import assert_each, assert_like

pytestmark = pytest.mark.usefixtures("quick_code")

RNG = np.random.default_rng(0)
MOMENTS = np.append(RNG.integers(-(10**9), 4 * 10**9, 20), [0, -1, 951_782_400]).astype("M8[s]")
SPANS = RNG.integers(-(10**11), 10**11, len(MOMENTS)).astype("m8[us]")
FACTORS = np.append(RNG.normal(size=len(MOMENTS) - 2) * 9, [0.5, 1.5]).tolist()
STAMP, DAY, WEEK = pd.Timestamp("2024-01-01"), np.timedelta64(1, "D"), timedelta(weeks=1)


def in_numpy(t, d, x):
    return (
        *(
            t + d,
            t - DAY,
            d / DAY,
            d // DAY,
            d % DAY,
            -d,
            abs(d),
            d * 3,
            x * d,
            d / 7,
            d / x,
            t + 1,
        ),
        *(
            t > np.datetime64("2000-01-01"),
            t.astype("datetime64[M]"),
            t.astype("M8[Y]").astype(int),
        ),
        *((t - t.astype("M8[M]")).astype("m8[D]"), t + np.timedelta64(int(x), "h"), t < STAMP),
    )


def fields(t):
    return t.year, t.month, t.day, t.hour, t.minute, t.second, t.microsecond, t.weekday()


def in_python(t, d, x):
    return (
        *(*fields(t + d), d.days, d.seconds, d.microseconds, d.total_seconds(), t.toordinal()),
        *(d * x, d / x, d / 6, d / WEEK, d // WEEK, d % WEEK, t - datetime(2000, 1, 1), bool(d)),
        *(
            t.date() + d,
            t.date() - d,
            (t.date() - date(2000, 2, 29)).days,
            date(t.year, t.month, 1),
        ),
        *(timedelta(days=x, hours=2), t + timedelta(minutes=int(x)), t == None, t < STAMP),  # noqa: E711
    )


def in_pandas(t, d, x):
    return (
        *(
            *fields(t + d),
            d.days,
            d.seconds,
            d.total_seconds(),
            t.quarter,
            t.days_in_month,
            t - STAMP,
        ),
        *(t.is_leap_year, t.is_month_end, t.normalize(), t.round("15min"), t.ceil("h"), t.date()),
        *(
            d * x,
            d / x,
            d / 7,
            d / DAY,
            d // pd.Timedelta(hours=1),
            t + WEEK,
            t - DAY,
            t.day_name(),
        ),
        *(pd.Timedelta(days=int(x)), pd.Timedelta(int(x), "h"), datetime(2000, 1, 1) + d, t.value),
        *(pd.Timedelta(hours=x).value, pd.to_timedelta(x, "D").value, STAMP.to_pydatetime() - t),
        *(pd.Timestamp(year=t.year, month=t.month, day=1), t.replace(day=1, hour=3), t.timestamp()),
    )


@pytest.mark.parametrize(
    ("fn", "hold"), [(in_numpy, np.asarray), (in_python, np.ndarray.tolist), (in_pandas, pd.Series)]
)
def test_arithmetic_and_fields(fn, hold):
    args = hold(MOMENTS), hold(SPANS), FACTORS
    assert_each(lw.vmap(fn, backend="numpy")(*args), [*map(fn, *args)])


def test_a_duration_too_long_for_a_float_is_divided_exactly():
    spans = [timedelta(days=200_001, microseconds=k) for k in range(-7, 8)]

    def fn(d):
        return d / 1, d / 2, d / -2, d / 7

    assert_each(lw.vmap(fn, backend="numpy")(spans), [*map(fn, spans)])
    with pytest.raises(lw.UnsupportedError, match="too large"):
        lw.vmap(lambda d: d * 0.25, backend="numpy")(spans)


def test_arrays():
    def fn(t):
        steps = np.diff(np.sort(t))
        return (
            *(steps.mean(), steps.cumsum(), np.median(steps), t.max(), t[t > t[0]], t.argsort()),
            *(np.searchsorted(np.sort(t), t[3]), np.where(t > t[1], t, t[1]), np.maximum(t, t[2])),
            *(t[0] + np.arange(3) * DAY, np.unique(t.astype("M8[Y]")), len(t), np.isnat(t)),
        )

    assert_like(lw.jit(fn, backend="numpy")(MOMENTS), fn(MOMENTS))


def test_not_a_time():
    def fn(t):
        return t + DAY, t == t, t != t, t < t + DAY, (t - t) / DAY, np.isnat(t), t.astype("M8[h]")

    moments = np.array(["2024-01-01", "NaT"], "M8[D]")
    assert_each(lw.vmap(fn)(moments), [*map(fn, moments)])
    got = lw.vmap(lambda t: (t.year, t if t.day == 1 else pd.NaT))(pd.Series(moments))
    assert_like(got, (np.array([2024, np.nan]), moments.astype("M8[s]")))


def test_a_loop_over_days_and_a_captured_date():
    def workdays(t):
        count = 0
        while t < end:
            count += t.weekday() < 5 and t not in holidays
            t += timedelta(days=1)
        return count, t

    holidays, starts = {date(2024, 1, 1)}, [date(2023, 12, 20), date(2024, 1, 9)]
    for end in date(2024, 1, 5), date(2024, 3, 1):
        assert_each(lw.vmap(workdays)(starts), [*map(workdays, starts)])


def test_the_last_fields_of_a_datetime():
    made = lambda n: datetime(2020, 1, 2, 3, 4, 5, n, tzinfo=None)
    assert_each(lw.vmap(made)([0, 999_999]), [made(0), made(999_999)])
    with pytest.raises(ValueError, match="microsecond"):
        lw.vmap(made)([10**6])
    for fn, advice in [
        (lambda n: datetime(2020, 1, n, tzinfo=UTC), "time zone"),
        (lambda n: pd.Timestamp(year=2020, month=1, day=n, tz="UTC"), "time zone"),
        (lambda n: datetime(2020, 1, n, fold=1), "(?s)'fold'.*Leave out"),
    ]:
        with pytest.raises(lw.UnsupportedError, match=advice):
            lw.vmap(fn)([1])


def test_failures():
    with pytest.raises(ValueError, match="day is out of range"):
        lw.vmap(lambda day: date(2023, 2, day))([1, 29])
    with pytest.raises(OverflowError):
        lw.vmap(lambda t: t + WEEK)([date.max])
    with pytest.raises(lw.UnsupportedError, match="too large"):
        lw.vmap(lambda t: t.astype("M8[ns]"))(np.array(["2500"], "M8[D]"))
    with pytest.raises(lw.UnsupportedError, match="zone"):
        lw.vmap(lambda t: t < pd.Timestamp("2024", tz="UTC"))(pd.Series(MOMENTS))
