"""Functions over the rows and the groups of a DataFrame, against pandas' own `apply`."""

import math

import numpy as np

import loopwise as lw
from benchmarks.timing import best_seconds, table, timed

ROWS, GROUPS, GROUP_SIZE = 1_000_000, 10_000, 30


def accrued(loan):
    years = (loan.end - loan.start).days / 365
    if loan.kind == "simple":
        return loan.amount * (1 + loan.rate * years)
    return loan.amount * math.exp(loan.rate * years)


def exposure(visits):
    doses = visits[visits.dosed == 1]
    return (doses.amount * np.exp(-0.1 * (visits.hour.max() - doses.hour))).sum()


def loans(pd, count):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, count), "D")
    columns = {
        "amount": rng.integers(1, 9000, count),
        "rate": rng.uniform(0, 0.1, count),
        "kind": rng.choice(["simple", "compound"], count),
        "start": start,
        "end": start + pd.to_timedelta(rng.integers(30, 700, count), "D"),
    }
    return pd.DataFrame(columns)


def visits(pd, groups):
    rng, count = np.random.default_rng(0), groups * GROUP_SIZE
    columns = {
        "subject": rng.permutation(count) % groups,
        "dosed": rng.integers(0, 2, count),
        "hour": rng.uniform(0, 48, count),
        "amount": rng.uniform(50, 200, count),
    }
    return pd.DataFrame(columns)


def compared(name, size, ours, theirs):
    expected, slow = timed(theirs)
    np.testing.assert_allclose(ours(), expected)
    fast = best_seconds(ours)
    return [name, f"{size:,}", fast * 1e3, slow * 1e3, slow / fast]


def section(suite):
    import pandas as pd

    yield "Tables"
    yield (
        "Milliseconds for a warm call, with the conversion of the columns and, for groups, the "
        "`groupby` itself. The rows have a column of strings and two of dates."
    )
    rows, groups = (max(round(size * suite.scale), 10) for size in (ROWS, GROUPS))
    first, second = loans(pd, rows), visits(pd, groups)
    by_row, by_group = lw.vmap(accrued), lw.vmap(exposure)
    yield table(
        ["Workload", "Size", "loopwise", "pandas' `apply`", "Against pandas"],
        [
            compared("rows", rows, lambda: by_row(first), lambda: first.apply(accrued, axis=1)),
            compared(
                "groups",
                groups,
                lambda: by_group(second.groupby("subject")),
                lambda: second.groupby("subject").apply(exposure),
            ),
        ],
    )
