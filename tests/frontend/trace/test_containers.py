"""Lists, dicts and objects as state: what aliases see under branches and loops."""

import collections
import copy
import dataclasses
import enum
import types

import numpy as np

import loopwise as lw
from tests.frontend.cases import FLOATS, INTS, VECTORS, agrees, fails_alike

Point = collections.namedtuple("Point", "x y", defaults=[1.0])


@dataclasses.dataclass
class Body:
    position: float
    speed: float = 1.0

    def __post_init__(self):
        self.speed = abs(self.speed)

    def __add__(self, other):
        return Body(self.position + other.position, self.speed - other.speed)

    def __rmul__(self, factor):
        return Body(factor * self.position, self.speed)


class Account:
    __slots__ = ("_balance",)
    fee = 1

    def __init__(self, balance):
        self._balance = balance

    @property
    def balance(self):
        return self._balance

    @balance.setter
    def balance(self, value):
        self._balance = max(value, 0)

    def __bool__(self):
        return bool(self._balance > 0)

    def pay(self, amount):
        self.balance -= amount + self.fee


class Premium(Account):
    fee = 0

    def pay(self, amount):
        super().pay(amount // 2)

    @classmethod
    def opened_with(cls, amount):
        return cls(amount + 5)


class Phase(enum.Enum):
    SOLID = 1
    LIQUID = 2


@agrees(INTS)
def test_write_to_a_list_chosen_by_the_data(n):
    a, b = [1, 2], [3, 4]
    chosen = a if n > 3 else b
    chosen[n % 2] += 10
    a[0] *= 2
    return a, b, chosen, chosen is a


@agrees(INTS)
def test_lists_swapped_in_a_loop(n):
    old, new = [1, 0, 0], [0, 0, 0]
    first = old
    for _ in range(n):
        for k in range(3):
            new[k] = old[k] + old[k - 1]
        old, new = new, old
    return old, new, first


@agrees(INTS)
def test_list_replaced_in_a_loop_leaves_its_alias(n):
    state = kept = [0, 1]
    for k in range(n):
        state[0] += 1
        if k == 3:
            kept = state
        state = [state[1], state[0] + state[1]]
    state[1] = -1
    return state, kept


@agrees(INTS)
def test_repeated_rows_are_one_list(n):
    shared, separate = [[0] * 2] * 3, [[0] * 2 for _ in range(3)]
    for k in range(n):
        shared[k % 3][k % 2] += k
        separate[k % 3][k % 2] += k
    return shared, separate


@agrees(INTS, VECTORS)
def test_array_in_a_list_at_a_computed_index(n, v):
    rows = [v, v * 2, v[::-1]]
    rows[n % 3][0] = 50
    rows[(n + 1) % 3] += 1
    return rows, v


@agrees(INTS)
def test_list_operators_and_methods(n):
    a = b = [n]
    a += [2, 3]
    a = a + [4]
    b.insert(0, b.pop())
    b.extend(a[::-2])
    b.reverse()
    del b[1]
    b[1:3] = [n * n]
    return a, b


@agrees(INTS)
def test_sliding_window_by_append_and_pop(n):
    window = [0, 0, 1]
    for _ in range(n):
        window.append(sum(window))
        window.pop(0)
    return window


@agrees(INTS)
def test_append_on_both_paths(n):
    out = []
    for k in range(4):
        if n > k:
            out.append(n)
        else:
            out.append(-n)
    return out


@agrees(VECTORS)
def test_sorting_is_stable(v):
    pairs = [(abs(x), k) for k, x in enumerate(v)]
    by_key = sorted(pairs, key=lambda p: p[0], reverse=True)
    pairs.sort()
    return pairs, by_key, max(pairs), min(range(6), key=lambda k: abs(v[k]))


@agrees(INTS)
def test_comparison_and_search_of_sequences(n):
    items = [1, n, 3]
    return items == [1, 3, 3], (n, 2) < (3, n), 7 in items, items.count(3), items.index(3)


@agrees(INTS)
def test_list_slice_of_computed_length(n):
    return sum([1, 2, 4, 8][:n], n), max([n, 5, 2][n % 3 :])


@fails_alike(INTS)
def test_list_index_out_of_range(n):
    return [1, 2, 3, 4][n]


@fails_alike(INTS)
def test_list_assignment_out_of_range(n):
    items = [0] * 8
    items[n] = 1
    return items


@agrees(INTS)
def test_nested_dicts_and_their_copies(n):
    state = {"count": 0, "inner": {"total": n}}
    shallow, deep = dict(state), copy.deepcopy(state)
    while state["count"] < n:
        state["count"] += 2
        state["inner"]["total"] += state["count"]
    return state, shallow, deep, {**state, "count": n}


@agrees(INTS)
def test_dict_with_a_computed_key(n):
    counts = {0: 0, 1: 0, 2: 0}
    for k in range(n):
        counts[k * k % 3] += 1
    return counts, {3: 30, 7: 70}.get(n, -1), n in counts, n in {1, 5}


@fails_alike(INTS)
def test_missing_key(n):
    return {3: 1.0, 0: 2.0}[int(n)]


@agrees(FLOATS)
def test_named_tuple_as_state(x):
    p = Point(x)
    while p.x < 6:
        p = p._replace(x=p.x + p[1]) if p.y > 2 else Point(p.x, y=p.y * 2)
    return p, p._asdict()


@agrees(FLOATS)
def test_dataclass_as_state(x):
    body = first = Body(x, -x)
    while body.position < 5:
        body.position += 1
        if body.position > 2:
            body = dataclasses.replace(body + 0.5 * body, speed=-x)
    return body, first, body == first, dataclasses.astuple(body)


@agrees(INTS)
def test_properties_inheritance_and_truth(n):
    plain, premium = Account(n * 3), Premium.opened_with(n)
    account, payments = plain if n % 2 else premium, 0
    while account:
        account.pay(4)
        payments += 1
    return payments, plain.balance + n, premium.balance + n, isinstance(account, Premium)


@agrees(INTS)
def test_objects_linked_in_a_ring(n):
    nodes = [types.SimpleNamespace(visits=0) for _ in range(3)]
    for k, node in enumerate(nodes):
        node.next = nodes[k - 1]
    for _ in range(n):
        node.visits += 1
        node = node.next
    return [node.visits for node in nodes]


@agrees(FLOATS)
def test_enum_as_state(x):
    phase = Phase.SOLID if x < 0 else Phase.LIQUID
    return phase is Phase.SOLID, phase.value


@agrees(INTS, VECTORS)
def test_array_in_a_tuple_is_shared(n, v):
    pair = (v, np.zeros(6))
    for _ in range(n):
        pair[0][:] += pair[1] + 1
        pair = pair[::-1]
    return pair, v


@agrees(INTS)
def test_dict_views_see_later_writes(n):
    stocks = {"a": n, "b": 1}
    values = stocks.values()
    for _, amount in stocks.items():
        stocks["b"] += amount
    return list(values)


def test_slices_of_computed_length_compare_by_their_items():
    def same_start(b):
        k = b + 3 if b < 0 else b
        return (2, 3)[:k] == (2, 4)[:k], [2, 3][:k] == (2, 3)[:k]

    for b in (1, 2, -2):
        assert lw.jit(same_start)(b) == same_start(b)
