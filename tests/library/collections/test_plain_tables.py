"""Hashes, dicts and sets as plain Python, against Python's own."""

import collections
import copy
import dataclasses
import enum
import math
import operator
import random

import numpy as np
import pytest

from loopwise.errors import UnsupportedError
from loopwise.library.collections.dicts import Dict, OrderedDict
from loopwise.library.collections.hashing import hash_
from loopwise.library.collections.imitations import IMITATIONS
from loopwise.library.collections.sets import Set
from loopwise.library.python.iteration import sorted_
from tests.library.collections.twins import during_iteration, in_step, outcome

Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")


@dataclasses.dataclass(frozen=True)
class Cell:
    row: int
    column: float


@dataclasses.dataclass
class Hashed:
    code: object

    def __hash__(self):
        return self.code


def test_hashes():
    rng = np.random.default_rng(0)
    edges = [0, 1, 2, 2**61 - 2, 2**61 - 1, 2**61, 2**62 - 2, 2**63 - 1]
    floats = rng.integers(-(2**63), 2**63, 500).view(np.float64).tolist()
    values = [*edges, *(-n for n in edges), -(2**63), *rng.integers(-(2**63), 2**63, 200).tolist()]
    values += [x for x in floats if x == x] + [float(n) for n in values]
    values += [-0.0, 0.5, 5e-324, math.inf, -math.inf, True, np.True_, np.int8(-128), 1 - 2.5j]
    values += [np.uint64(2**64 - 1), np.float32(0.1), np.complex64(1j), None, "a", b"b", Colour.RED]
    values += [(), (1, (2.5, None), "a"), Point(-1, -2), Cell(1, 0.5), Hashed(-1), Hashed(2**62)]
    values += [[], {}, set(), (1, []), np.ones(2), collections.deque(), collections.Counter()]
    for x in [*values, Hashed(0.5)]:
        assert outcome(hash_, x) == outcome(hash, x), x


@pytest.mark.parametrize("x", [math.nan, (1, math.nan), object(), (object(),)])
def test_a_hash_that_is_an_address_is_refused(x):
    with pytest.raises(UnsupportedError, match="address"):
        hash_(x)


def key(rng, most):
    n = rng.randrange(-2, most)
    return rng.choice([n, n, n, float(n), n * 1024, n / 4, (n % 3, n // 3), bytes(n % 4), None])


DICT_CHANGES = [
    lambda d, e, k, v: operator.setitem(d, k, v),
    lambda d, e, k, v: d.setdefault(k, v),
    lambda d, e, k, v: operator.delitem(d, k),
    lambda d, e, k, v: d.pop(k, v),
    lambda d, e, k, v: d.popitem(),
    lambda d, e, k, v: d.update(e),
    lambda d, e, k, v: (d.update([(k, v), (v, 1), (3, 2)], a=v), d.pop("a")),
    lambda d, e, k, v: d[k],
]
DICT_ACTIONS = [
    *DICT_CHANGES,
    *DICT_CHANGES[:1] * 6,
    lambda d, e, k, v: d.pop(k),
    lambda d, e, k, v: d.clear() if v == 0 else d.pop(next(iter(d))),
    lambda d, e, k, v: (k in d, d.get(k), d.get(k, v), len(d), bool(d), list(reversed(d))),
    lambda d, e, k, v: ([*d.keys()], [*d.values()], [*reversed(d.items())], len(d.items())),
    lambda d, e, k, v: (k in d.keys(), v in d.values(), (k, v) in d.items(), k in d.items()),
    lambda d, e, k, v: (d == e, d != e, d == d.copy(), d == dict(reversed(d.items())), d == 1),
    lambda d, e, k, v: (d.keys() == e.keys(), d.keys() <= e.keys(), d.items() > e.items()),
    lambda d, e, k, v: (d.keys() < {k, 1}, d.keys() >= {k}, d.keys().isdisjoint(e)),
    lambda d, e, k, v: d.keys() & e.keys(),
    lambda d, e, k, v: d.keys() & {k, v, 1, 2, 9},
    lambda d, e, k, v: d.keys() | e.keys(),
    lambda d, e, k, v: d.keys() - e.keys(),
    lambda d, e, k, v: [k, v, 9] - d.keys(),
    lambda d, e, k, v: d.keys() ^ e.keys(),
    lambda d, e, k, v: copy.copy(d),
    lambda d, e, k, v: d | e,
    lambda d, e, k, v: {k: v} | d,
    lambda d, e, k, v: operator.ior(d, {k: v}),
]
ORDERED_ACTIONS = [
    lambda d, e, k, v: d.move_to_end(k),
    lambda d, e, k, v: d.move_to_end([*d, k][v % (len(d) + 1)], last=v % 2),
    lambda d, e, k, v: d.move_to_end(next(reversed(d)), last=False),
    lambda d, e, k, v: d.popitem(last=False),
    lambda d, e, k, v: d.fromkeys([k, v, 1], v),
]
COUNTER_ACTIONS = [
    lambda d, e, k, v: (d.total(), d.most_common(), d.most_common(v), list(d.elements())),
    lambda d, e, k, v: (d.subtract([k, v, k], a=v), d.pop("a")),
    lambda d, e, k, v: d.subtract(e),
    lambda d, e, k, v: d.fromkeys([k]),
    lambda d, e, k, v: (d < e, d <= e, d > e, d >= e, d & e <= d, d + e > d),
    lambda d, e, k, v: d + e,
    lambda d, e, k, v: d - e,
    lambda d, e, k, v: d & e,
    lambda d, e, k, v: +d,
    lambda d, e, k, v: -d,
    lambda d, e, k, v: operator.iadd(d, {k: v}),
    lambda d, e, k, v: operator.isub(d, e),
    lambda d, e, k, v: operator.iand(d, e),
]


@pytest.mark.parametrize("most", [4, 40])
@pytest.mark.parametrize(
    ("kind", "args", "more"),
    [
        (dict, (), [lambda d, e, k, v: d.fromkeys([k, v, 1], v)]),
        (collections.defaultdict, (float,), [lambda d, e, k, v: d.default_factory]),
        (collections.defaultdict, (), []),
        (collections.OrderedDict, (), ORDERED_ACTIONS * 2),
        (collections.Counter, (), COUNTER_ACTIONS),
    ],
)
def test_dicts(kind, args, more, most):
    rng = random.Random(most)
    for _ in range(8):
        ours, theirs = ([made(*args), made(*args)] for made in (IMITATIONS[kind], kind))
        for _ in range(120):
            order, action = rng.choice([1, 1, -1]), rng.choice(DICT_ACTIONS + more)
            in_step(action, ours[::order], theirs[::order], key(rng, most), rng.randint(-2, 6))


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
@pytest.mark.parametrize("direction", [iter, reversed])
def test_a_dict_that_changes_in_a_loop(kind, direction):
    def loop(d, change, k, when):
        return during_iteration(d, direction(d.items()), lambda d: change(d, {}, k, 7), when)

    pairs = [(0, 0), (1, 1), (2, 2)]
    for change in DICT_CHANGES:
        for k in 1, 5:
            for when in range(3):
                in_step(loop, [IMITATIONS[kind](pairs)], [kind(pairs)], change, k, when)


def test_a_dict_whose_keys_are_exchanged_in_a_loop_is_refused():
    d = Dict({1: 2})
    with pytest.raises(UnsupportedError, match="keys change"):
        during_iteration(d, d, lambda d: d.setdefault(5, d.pop(1)), 0)


def test_memory_follows_the_live_keys():
    rng, d, s = random.Random(0), OrderedDict(), Set()
    for k in range(3000):
        d[k] = k
        s.add(k)
        d.move_to_end(rng.choice([*d]), last=rng.random() < 0.5)
        if len(d) > 10:
            s.remove(d.pop(rng.choice([*d])))
        assert len(d._buckets) <= 32 and len(d._keys) <= 11 and len(s._slots) <= 64


SET_CHANGES = [
    lambda s, t, k, more: s.add(k),
    lambda s, t, k, more: s.discard(k),
    lambda s, t, k, more: s.remove(k),
    lambda s, t, k, more: s.pop(),
    lambda s, t, k, more: (s.pop(), s.add(k)),
]
SET_ACTIONS = [
    *SET_CHANGES * 4,
    *SET_CHANGES[:1] * 12,
    lambda s, t, k, more: s.clear() if k is None else (k in s, len(s), list(s)),
    lambda s, t, k, more: s.copy(),
    lambda s, t, k, more: copy.copy(s),
    lambda s, t, k, more: (s == t, s != t, s <= t, s < s | t, s >= s & t, s > t, s == set(s)),
    lambda s, t, k, more: (s.isdisjoint(t), s.issubset(more), s.issuperset(more[:1])),
]
for name in "union", "intersection", "difference", "symmetric_difference":
    for method in name, "update" if name == "union" else f"{name}_update":
        SET_ACTIONS += [
            lambda s, t, k, more, m=method: getattr(s, m)(t),
            lambda s, t, k, more, m=method: getattr(s, m)(more),
            lambda s, t, k, more, m=method: getattr(s, m)(dict.fromkeys(more)),
            lambda s, t, k, more, m=method: getattr(s, m)(s) if k is None else None,
        ]
        if "symmetric" not in name:
            SET_ACTIONS.append(lambda s, t, k, more, m=method: getattr(s, m)(more, t))
for name in "or", "and", "sub", "xor", "ior", "iand", "isub", "ixor":
    SET_ACTIONS.append(lambda s, t, k, more, f=getattr(operator, f"__{name}__"): f(s, t))


@pytest.mark.parametrize("most", [6, 30, 200])
def test_sets_have_pythons_order(most):
    rng, ours, theirs = random.Random(most), [Set(), Set()], [set(), set()]
    for _ in range(1200):
        order, action = rng.choice([1, -1]), rng.choice(SET_ACTIONS)
        more = [key(rng, most) for _ in range(rng.randrange(min(most, 30)))]
        in_step(action, ours[::order], theirs[::order], key(rng, most), more)
        assert [list(x) for x in ours] == [list(x) for x in theirs]


def test_a_set_that_changes_in_a_loop():
    def loop(s, change, when):
        return during_iteration(s, s, lambda s: change(s, None, 13, None), when)

    for change in SET_CHANGES:
        for when in range(4):
            in_step(loop, [Set([5, 2, 10, 7])], [set([5, 2, 10, 7])], change, when)


@pytest.mark.parametrize("name", ["or_", "and_", "sub", "xor"])
def test_an_operator_with_a_real_set_has_pythons_order_or_refuses_to_show_it(name):
    rng, combine, shown = random.Random(0), getattr(operator, name), 0
    for _ in range(150):
        a, b = ([rng.randrange(40) for _ in range(rng.randrange(9))] for _ in range(2))
        for order in 1, -1:
            ours, theirs = combine(*[Set(a), set(b)][::order]), combine(*[set(a), set(b)][::order])
            assert sorted_(ours) == sorted(theirs)
            if ours._is_ordered:
                assert list(ours) == list(theirs)
                shown += 1
    assert shown > 150


@pytest.mark.parametrize("use", [list, Set.pop, lambda s: list(s | Set([1]))])
def test_an_order_by_addresses_is_refused(use):
    a, b = object(), object()
    s = Set([a, b, a])
    assert len(s) == 2 and a in s and object() not in s
    with pytest.raises(UnsupportedError, match="order of this set"):
        use(s)
