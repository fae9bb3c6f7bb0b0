"""The built-in functions and methods of numbers. `int` and `float` make the numbers Python's."""

import functools
import itertools
import operator

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import Samples, edges, grid, numpy

TITLE = "Python's built-in functions"
s = Samples(6)
WHOLE = np.array([-(2**62), -1250, -35, -1, 0, 1, 6, 25, 1350, 2**53 + 1, 2**63 - 1])
ROWS = np.random.default_rng(6).integers(-9, 9, (40, 5))
DECIMALS = np.concatenate([np.arange(-2005, 3000, 30) / 1000, s.real() * 1e4, [0.5, 2.5, -0.0]])


def builtins(names):
    return numpy(names, "builtins")


def with_divisor(a, b):
    return a[b != 0], b[b != 0]


ENTRIES = [
    Entry(
        builtins("abs bool int float complex"),
        lambda x, n: (abs(float(x)), abs(int(n)), bool(x), int(x), float(n), complex(x, n)),
        (s.real() * 9, s.integer(-9, 9)),
    ),
    Entry(builtins("int"), lambda x: int(x), (np.array([1, np.nan]),), raises=True),
    Entry(builtins("int"), lambda x: int(x), (np.array([1, np.inf]),), raises=True),
    Entry(
        builtins("round"),
        lambda x, k: (round(x), round(x, 2), round(float(x), 2), round(float(x), int(k))),
        (DECIMALS, np.arange(len(DECIMALS)) % 23 - 4),
        note="More than 22 digits of a Python float are refused.",
    ),
    Entry(builtins("round"), lambda x: round(float(x), 1), (edges(np.float64),)),
    Entry(
        builtins("round"),
        lambda n: (round(int(n)), round(int(n), 1), round(int(n), -1), round(int(n), -2)),
        (WHOLE[:-1],),
    ),
    Entry(
        builtins("divmod int.__truediv__"),
        lambda a, b: (divmod(a, b), divmod(int(a), int(b)), int(a) / int(b)),
        with_divisor(*grid(WHOLE)),
    ),
    Entry(
        builtins("divmod"),
        lambda a, b: divmod(float(a), float(b)),
        with_divisor(*grid(edges(np.float64))),
    ),
    Entry(builtins("divmod"), lambda n: divmod(7, int(n)), (np.array([2, 0]),), raises=True),
    Entry(
        builtins("divmod"), lambda x: divmod(7.0, float(x)), (np.array([2.0, 0.0]),), raises=True
    ),
    Entry(
        builtins("pow"),
        lambda a, k, m: (
            pow(int(a) % 9, int(k)),
            pow(int(a), int(k) + 2**40, int(m)),
            pow(int(k) + 1, -3, 2**61 - 1),
        ),
        (s.integer(-(2**62), 2**62), s.integer(0, 15), np.resize(WHOLE[WHOLE != 0], 24)),
    ),
    Entry(builtins("pow"), lambda n: pow(int(n), -1, 10), (np.array([3, 4]),), raises=True),
    Entry(builtins("pow"), lambda n: pow(2, 3, int(n)), (np.array([3, 0]),), raises=True),
    Entry(
        builtins("min max") + " operator.contains",
        lambda x: (
            (min(x), max(x), min(x[0], x[1]), max(x[0], x[1], x[2])),
            (max(x, key=abs), min(range(5), key=lambda k: x[k])),
            max((v for v in x if v > 0), default=x[0]),
            (operator.contains(x, 1.0), x[0] in (x[1], 0.0)),
        ),
        (s.edgy(5),),
    ),
    Entry(builtins("min"), lambda x: min(x[x > 0]), (s.real(2),), raises=True),
    Entry(
        builtins("int.bit_count int.bit_length int.conjugate"),
        lambda n: (int(n).bit_count(), int(n).bit_length(), int(n).conjugate()),
        (np.append(WHOLE, -(2**63)),),
    ),
    Entry(
        builtins("float.is_integer float.conjugate complex.conjugate"),
        lambda x: (float(x).is_integer(), float(x).conjugate(), complex(1, x).conjugate()),
        (edges(np.float64),),
    ),
    Entry(
        builtins("sum any all map filter") + " functools.reduce",
        lambda x: (
            sum(x),
            sum((v * v for v in x), 1),
            any(v > 1 for v in x),
            all(x),
            sum(map(abs, x)),
            sum(x.tolist()),
            sum(float(v) / 3 for v in x[x > -1]) + 0.0,
            sum(map(lambda a, b: a * b, x, x[::-1])),
            sum(filter(lambda v: v > 0, x), np.float64(0)),
            functools.reduce(lambda a, b: a - b, x),
            functools.reduce(operator.mul, x, 2.0),
        ),
        (s.edgy(5),),
    ),
    Entry(
        builtins("sorted"),
        lambda x, i: (
            sorted(x),
            sorted((x[0], x[1], x[2]), reverse=True),
            sorted(i, key=abs),
            sorted(range(4), key=lambda k: i[k], reverse=True),
        ),
        (s.real(10), s.integer(-2, 3, 4)),
        note="An example whose keys have no consistent order, as with a NaN, is refused.",
    ),
    Entry(builtins("sorted"), lambda m: sorted(m)[0], (np.ones((2, 9, 2)),), raises=True),
    Entry(builtins("int.is_integer"), lambda n: int(n).is_integer(), (WHOLE,), python=(3, 12)),
    Entry(
        numpy(
            "accumulate chain chain.from_iterable dropwhile islice starmap takewhile", "itertools"
        ),
        lambda v: (
            list(itertools.accumulate(itertools.chain(v, [1]))),
            sum(itertools.chain.from_iterable([v, v])),
            sum(itertools.takewhile(lambda n: n > -5, v)),
            sum(itertools.dropwhile(lambda n: n > 0, v)),
            list(itertools.islice(itertools.starmap(operator.mul, enumerate(v)), 1, 4, 2)),
        ),
        (ROWS,),
    ),
    Entry(
        builtins("list.count list.index tuple.count tuple.index"),
        lambda v: (list(v).index(v[3]), list(v).count(1), tuple(v).index(v[2]), tuple(v).count(0)),
        (ROWS,),
    ),
    Entry(numpy("ix_"), lambda v: np.outer(v, v)[np.ix_([0, 2], [1])], (ROWS,)),
    Entry(
        numpy("vectorize vectorize.__call__"),
        lambda v: np.vectorize(lambda n: n if n > 0 else n * n)(np.outer(v[:2], v[2:])),
        (ROWS,),
        note="No `excluded` or `signature`.",
    ),
]
