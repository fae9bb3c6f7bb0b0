"""The `operator` module, beyond the functions that are one operator."""

import operator as op

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "The operator module"

draw = Samples(0)


def getting(row):
    return op.itemgetter(0, 2)(row), op.attrgetter("T.size")(row), op.methodcaller("max")(row)


def on_sequences(row):
    items = op.iconcat([row[0]], op.concat((row[1],), (row[2],)))
    op.delitem(items, 0)
    return items, op.countOf(row, 1), op.indexOf(row, row[3])


ENTRIES = [
    Entry(
        numpy("itemgetter attrgetter methodcaller", "operator"),
        getting,
        (draw.integer(0, 9, 4),),
        note="They may also be made outside the function.",
    ),
    Entry(
        numpy("concat iconcat delitem countOf indexOf", "operator"),
        on_sequences,
        (draw.integer(0, 3, 4),),
    ),
    Entry(
        numpy("call truth add iadd", "operator"),
        lambda k: (op.call(op.add, k, 1), op.truth(k), op.iadd(k, 2)),
        (draw.integer(0, 3),),
        note="And every other operator, in place or not.",
    ),
    Entry(
        "operator.length_hint",
        lambda row: op.length_hint(row[row > 0]),
        (draw.integer(0, 3, 4),),
        note="Not of an iterator.",
    ),
    Entry(
        numpy("is_none is_not_none", "operator"),
        lambda k: (op.is_none(k or None), sum(filter(op.is_not_none, (k, None, k - 1 or None)))),
        (np.arange(3),),
        note="Python 3.14 and later.",
        python=(3, 14),
    ),
]
