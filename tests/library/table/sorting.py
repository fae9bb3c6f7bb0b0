"""Sorting, searching, sets and histograms."""

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Sorting and searching"
s = Samples(3)
TABLE = np.linspace(-2, 2, 101)


def sort_columns_in_place(m):
    m[:, 1:].sort(axis=0)
    m[0].partition(1)
    return m[1:], m[0, 1]


def runs(x):
    values, first, inverse, counts = np.unique(
        x, return_index=True, return_inverse=True, return_counts=True
    )
    return len(np.unique(x)), values[inverse], first[inverse], counts[inverse]


ENTRIES = [
    *[
        Entry(
            numpy("sort argsort"),
            lambda x: (np.sort(x + 0.0), np.sort(x, stable=True), np.argsort(x, kind="stable")),
            (s.edgy(length),),
            note="Unspecified: the order of ties, unless a stable sort is asked for.",
        )
        for length in (1, 7, 50, 300)
    ],
    Entry(
        numpy("sort argsort lexsort"),
        lambda m, n: (
            np.sort(m, 0),
            np.sort(m, None),
            m.argsort(0, kind="stable"),
            np.sort(m[0, :n])[n // 2],
            np.argsort(m[0, :n], kind="stable")[0],
            np.sort(m[0] + 1j * m[1]),
            np.lexsort((m[0], m[1])),
        ),
        (s.integer(0, 3, 3, 5), s.integer(1, 6)),
    ),
    Entry(numpy("ndarray.sort ndarray.partition"), sort_columns_in_place, (s.edgy(4, 3) + 0.0,)),
    Entry(
        numpy("partition argpartition"),
        lambda x, k: (np.partition(x, k)[k], np.sort(np.argpartition(x, 2)[:2])),
        (s.real(6), s.integer(-6, 6)),
        note="Unspecified: the order within each part.",
    ),
    Entry(
        numpy("searchsorted digitize"),
        lambda a, v, n: (
            np.searchsorted(a, v),
            a.searchsorted(v[0], side="right"),
            np.searchsorted(a[:n], v, "right"),
            np.searchsorted(TABLE, v),
            np.searchsorted(TABLE, v[0], "right"),
            np.digitize(v, [-1, 0, 1]),
            np.digitize(v, TABLE[::-1], right=True),
        ),
        (np.sort(s.edgy(6)), s.edgy(5), s.integer(0, 7)),
    ),
    Entry(
        numpy("interp"),
        lambda x, xp, fp: (
            np.interp(x, xp, fp),
            np.interp(xp, xp, fp),
            np.interp(x[0], xp, fp, left=-9, right=9),
            np.interp(x, TABLE, TABLE**2),
            np.interp(x, [0, 1, 1, 2], fp[:4]),
            np.interp(x, xp, fp, period=1.5),
        ),
        (s.edgy(5), np.sort(s.real(6)), s.edgy(6)),
        rtol=1e-15,
    ),
    Entry(numpy("unique"), runs, (np.round(s.edgy(8)),), note="No `axis`."),
    Entry(
        numpy("union1d intersect1d setdiff1d"),
        lambda a, b: [
            (len(x), np.append(x, np.zeros(9, x.dtype))[np.arange(9)])
            for x in (np.union1d(a, b), np.intersect1d(a, b), np.setdiff1d(a, b))
        ],
        (s.integer(0, 7, 5), s.integer(0, 7, 2, 2)),
        note="No `return_indices`.",
    ),
    Entry(
        numpy("isin bincount"),
        lambda i, w: (
            np.isin(i, [1, 3]),
            np.isin(i[0], i[1:], invert=True),
            np.bincount(i).argmax(),
            np.bincount(i, minlength=5)[i],
            np.bincount(i, w)[i],
        ),
        (s.integer(0, 5, 7), s.real(7)),
    ),
    Entry(numpy("bincount"), lambda i: np.bincount(i)[0], (s.integer(-1, 9, 3),), raises=True),
    Entry(
        numpy("histogram histogram_bin_edges"),
        lambda x, y: (
            np.histogram(x, 4),
            np.histogram(y, 5, (-1, 1)),
            np.histogram(y, [-2, 0, 0.5, 1]),
            np.histogram(x, 3, weights=x * x, density=True),
            np.histogram_bin_edges(x[:1], 2),
        ),
        (s.real(12), s.edgy(12)),
        rtol=1e-15,
        note="`bins` is a number or the edges, not the name of a rule.",
    ),
]
