"""A write to an argument reaches the caller, stays in a copy that is used, or is refused."""

import copy
import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import loopwise as lw
from tests.api.test_arguments import layouts
from tests.oracle import OPTIONS, assert_close, assert_same

each_way = pytest.mark.parametrize("options", OPTIONS, ids=lambda x: "-".join(x.values()))


def grid():
    return np.arange(12.0).reshape(4, 3)


def refused(match="inplace"):
    return pytest.raises(lw.UnsupportedError, match=match)


def step(u, by=1.0):
    u += by
    return u.sum()


def bump(u, by=1.0):
    u += by
    return u


def energy(x, force):
    if x[0] < 0:
        force[0] = 7
        raise ValueError("negative")
    force[:] = -2 * x
    return (x * x).sum()


@dataclasses.dataclass
class Body:
    x: object
    v: object


def drift(body):
    body.x += body.v
    body.v = body.v / 2


# Without inplace


def fills(x, out):
    y = 2 * x
    out[:] = y
    return y.sum()


def accumulates(x, out):
    out[:] = 0
    for k in range(int(x[0])):
        out[k % 3] += x[1]
    return x[0]


def fills_one(x, out):
    out[0] = x[1]
    return out[1]


def fills_sometimes(x, out):
    if x[0] > 1:
        out[1:] = x[1:]
    return x.max()


def fills_in_a_helper(x, out):
    for _ in range(3):
        accumulates(x, out)
    return x[0]


def fills_a_view(x, out):
    np.multiply(x[1:], 2, out=out[1:])
    return out.shape[0]


@pytest.mark.parametrize(
    "fn", [fills, accumulates, fills_one, fills_sometimes, fills_in_a_helper, fills_a_view]
)
def test_an_output_argument_is_refused_or_filled(fn):
    for transform in (lw.vmap, lambda fn: lw.vmap(lw.jit(fn))):
        with refused('inplace=\\("out",\\)') as refusal:
            transform(fn)(grid(), grid())
        assert "out" in str(refusal.value.location)
    with refused("nothing reads"):
        lw.grad(lambda x, out: fn(x, out) * x[0])(np.ones(3), np.ones(3))
    out, expected = grid(), grid()
    results = [fn(x, row) for x, row in zip(grid(), expected, strict=True)]
    assert_close(lw.vmap(fn, inplace=("out",))(grid(), out), np.array(results))
    assert_close(out, expected)


def running_best(x):
    best = 0.0
    for k in range(1, int(x[0]) % 3 + 1):
        best = max(best, x[k - 1])
        x[k] += x[k - 1]
    return best


def reads_in_a_branch(x):
    if x[0] > 1:
        x *= 2
        return x.sum()
    return x[0]


def reads_by_an_alias(x):
    y = x if x[0] > 1 else np.zeros(3)
    x[1] = 5
    return y[1]


def reads_to_validate(x):
    x += 1
    if x.sum() > 100:
        raise ValueError("too large")
    x[0] = 0
    return 1


def reads_a_constant(x):
    x[0] = 5
    return x[0] + x[1]


@pytest.mark.parametrize(
    "fn",
    [
        step,
        bump,
        running_best,
        reads_in_a_branch,
        reads_by_an_alias,
        reads_to_validate,
        reads_a_constant,
    ],
)
def test_a_mapped_argument_is_a_copy_to_work_in(fn):
    assert_same(fn, grid())


def test_entries_of_a_mapped_argument():
    def halvings(body):
        count = 0
        while body.v > 1:
            body.v /= 2
            count += 1
        return count

    def moves(body):
        body.x = body.x + body.v
        return body.v

    bodies = Body(np.zeros(2), np.array([3.0, 9.0]))
    assert lw.vmap(halvings)(bodies).tolist() == [2, 4]
    for fn in (moves, drift):
        with refused():
            lw.vmap(fn)(bodies)


def test_jit_keeps_a_write_only_if_it_is_returned():
    u = grid()
    assert_close(lw.jit(lambda u: {"u": bump(u).T})(u)["u"], (grid() + 1).T)
    assert_close(lw.jit(lambda u: (lw.jit(bump)(u), u))(u)[1], grid())
    assert_close(lw.pfor(lambda i: lw.jit(bump)(u)[i], 4), grid() + 1)
    assert lw.jit(lambda log: log.append(2) or log)(log := [1]) == [1, 2] and log == [1]
    for fn in (step, lambda u: bump(u)[1:], lambda u: bump(u) + 0):
        with refused():
            lw.jit(fn)(u)
    for fn, x in [(lambda x: x.append(1), []), (lambda x: x.update(a=1), {}), (drift, Body(1, 2))]:
        with refused():
            lw.jit(fn)(x)
    assert_close(u, grid())


def test_the_data_may_decide_whether_it_is_returned():
    def clears(u):
        if u[0] > 0:
            u[0] = 0
            return u
        return u * 2

    def drops(u):
        u += 1
        return u if u[0] > 1 else u * 0

    assert lw.jit(clears)(np.ones(1)) == 0 and lw.jit(clears)(-np.ones(1)) == -2
    assert lw.jit(drops)(np.ones(1)) == 2
    with refused():
        lw.jit(drops)(np.zeros(1))


def test_a_shared_argument_is_not_written():
    for inplace, cause in (
        ((), r"`u`, which all examples share(.|\n)*\.copy\(\)"),
        (("u",), "wrote"),
    ):
        with refused(cause):
            lw.vmap(bump, (None, 0), inplace=inplace)(grid(), np.ones(2))
    mapped = lw.vmap(lambda u, by: step(u.copy(), by), (None, 0))
    assert mapped(np.zeros(2), np.arange(2.0)).tolist() == [0, 2]


# With inplace


@each_way
def test_every_layout(options):
    for u in layouts(grid()).values():
        for transform in (lw.jit, lw.vmap):
            compiled, before = transform(step, inplace=("u",), **options), u.copy()
            if u.flags.writeable:
                compiled(u)
                np.testing.assert_array_equal(u, before + 1)
            else:
                with pytest.raises(ValueError, match="read-only"):
                    compiled(u)


@each_way
def test_views_axes_and_keywords(options):
    def fill(x, *, out):
        out[...] = x

    table, out = np.zeros((5, 8)), np.zeros(())
    lw.vmap(energy, (0, 1), inplace=["force"], **options)(grid(), force=table[1:4, ::2])
    assert_close(table[1:4, ::2], -2 * grid().T)
    assert table.sum() == -2 * grid().sum()
    lw.jit(fill, inplace=("out",), **options)(3.0, out=out)
    assert out == 3


@each_way
def test_exchanging_two_arrays(options):
    def exchange(a, b):
        a[:], b[:] = b.copy(), a.copy()
        return a

    a, b = np.zeros(3), np.ones(3)
    assert lw.jit(exchange, inplace=("a", "b"), **options)(a, b) is a
    assert (a.tolist(), b.tolist()) == ([1, 1, 1], [0, 0, 0])


@each_way
def test_failures_change_nothing(options):
    x, force = grid() * [[1], [1], [-1], [1]], np.zeros((4, 3))
    with pytest.raises(ValueError, match="negative"):
        lw.vmap(energy, inplace=("force",), **options)(x, force)
    with pytest.raises(ValueError, match="negative"):
        lw.jit(energy, inplace=("force",), **options)(x[2], force[2])
    assert not force.any()
    _, ok = lw.vmap(energy, inplace=("force",), errors="mask", **options)(x, force := force + 1)
    assert_close(force, np.where(ok[:, None], -2 * x, 1))
    assert ok.tolist() == [True, True, False, True]


def test_on_an_executor():
    with ThreadPoolExecutor(2) as executor:
        lw.vmap(energy, inplace=("force",), executor=executor)(grid(), force := np.zeros((4, 3)))
    assert_close(force, -2 * grid())


class Rod:
    def __init__(self):
        self.u, self.spare, self.steps, self.name = np.arange(5.0) ** 2, np.zeros(5), 0, "rod"
        self.log = {"peaks": []}

    def relax(self, count):
        for _ in range(count):
            self.spare[1:-1] = (self.u[:-2] + self.u[2:]) / 2
            self.u[1:-1] = self.spare[1:-1]
            self.steps += 1
        self.u, self.spare = self.spare, self.u
        self.log["peaks"].append(self.u.max())
        return self


def test_attributes_lists_and_dicts():
    with refused():
        lw.jit(Rod.relax)(Rod(), 3)
    compiled, rod, plain = lw.jit(Rod.relax, inplace=("self",)), Rod(), Rod()
    for count in (3, 4, 0):
        u, log = rod.u, rod.log["peaks"]
        assert compiled(rod, count) is rod and plain.relax(count)
        assert rod.spare is u and rod.log["peaks"] is log and type(rod.steps) is int
        np.testing.assert_equal(vars(rod), vars(plain))


@each_way
def test_mapped_fields(options):
    bodies = Body(grid(), np.arange(4.0))
    lw.vmap(drift, inplace=("body",), **options)(bodies)
    assert_close(bodies.x, grid() + np.arange(4.0)[:, None])
    assert_close(bodies.v, np.arange(4.0) / 2)
    with refused("float64 in an array of int64"):
        lw.vmap(drift, inplace=("body",), **options)(Body(grid(), np.arange(4)))
    with refused("other entries"):
        lw.vmap(lambda d: d.update(b=1), inplace=("d",), **options)({"a": grid()})


@each_way
def test_inside_a_compiled_function(options):
    rows, whole = lw.vmap(step, inplace=("u",)), lw.jit(step, inplace=("u",))

    def simulate(u, count):
        for _ in range(count):
            rows(u[1:])
            whole(u[:, 0], by=10.0)
        return u.sum()

    u, expected = grid(), grid()
    assert lw.jit(simulate, inplace=("u",), **options)(u, 5) == simulate(expected, 5)
    assert_close(u, expected)
    with refused():
        lw.jit(simulate, **options)(u, 5)
    lw.vmap(rows, inplace=("u",), **options)(cube := np.zeros((2, 3, 4)))
    assert (cube == 1).all()
    assert_close(lw.grad(lambda u: simulate(u * u, 2), **options)(grid()), 2 * grid())


def test_shared_memory_is_refused_on_a_warm_call_too():
    def add(u, other):
        u += 1
        u += other
        return u

    for compiled in (lw.jit(add), lw.jit(add, inplace=("u",)), lw.vmap(add, inplace=("u",))):
        u = grid()
        compiled(u[:2], u[2:]), compiled(grid(), grid()), compiled(u[::2], u[1::2])
        for pair in [(u, u), (u[1:], u[:-1]), (u, u[:])]:
            with refused("shares memory with the argument 1"):
                compiled(*pair)
    assert_close(lw.vmap(add)(u := grid(), u), 2 * grid() + 1)
    assert_close(lw.jit(lambda x: lw.jit(add)(x, x))(grid()), 2 * grid() + 2)
    with refused("another name"):
        lw.jit(lambda x: lw.vmap(add, inplace=("u",))(x[1:], x[:-1]), inplace=("x",))(u)
    captured = lw.jit(lambda x: add(x, u))
    captured(grid())
    with refused("shares memory with `u`"):
        captured(u)
    with refused("another name|shares memory"):
        lw.jit(lambda: captured(u))()

    def clears_another_row(x):
        return lw.jit(lambda row: x[0].fill(0) or bump(row))(x[1]), x

    with refused("another name"):
        lw.jit(clears_another_row)(grid())
    with refused("elements that share"):
        lw.jit(step, inplace=("u",))(np.lib.stride_tricks.as_strided(u, (3, 3), (8, 8)))
    append = lw.jit(lambda a, b: a.append(1) or len(b), inplace=("a",))
    assert append([], []) == 0
    with refused("shares memory"):
        append(items := [], items)


def test_identity_of_arguments():
    same, u = lw.jit(lambda a, b: a is b), grid()
    assert [same(u, u), same(u, grid()), same(u, u)] == [True, False, True]


def test_what_cannot_be_written_in_place():
    for u in (pd.Series([1.0]), [[1.0], [2.0]]):
        with refused("not a NumPy array"):
            lw.vmap(step, inplace=("u",))(u)
    rod = Rod()
    rod.log["owner"] = rod
    with refused("holds itself"):
        lw.jit(Rod.relax, inplace=("self",))(rod, 1)
    with refused("runs later"):
        lw.jit(step, inplace=("u",))(lw.graph.Graph().placeholder(np.float64, (3,)))
    with pytest.raises(TypeError, match="tuple of parameter names"):
        lw.jit(step, inplace="u")
    with pytest.raises(ValueError, match="'v', but the parameters are"):
        lw.vmap(step, inplace=("v",))
    with pytest.raises(TypeError, match="jit and vmap"):
        lw.grad(step, inplace=("u",))


def test_as_a_function():
    compiled = pickle.loads(pickle.dumps(lw.jit(inplace=("u",))(step)))
    assert repr(compiled) == "<loopwise jit(step, inplace=('u',))>"
    u = grid()
    assert lw.explain(compiled, u).error is None
    assert_close(u, grid())
    assert compiled(u) == u.sum() == grid().sum() + 12


def test_check_compares_the_writes_and_leaves_the_arguments():
    rows = lw.vmap(step, inplace=("u",))
    for compiled, args in [
        (lw.jit(step, inplace=("u",)), [grid()]),
        (lw.vmap(energy, inplace=("force",)), [grid() - 1, grid()]),
        (lw.vmap(energy, inplace=("force",), errors="mask"), [grid() - 1, grid()]),
        (lw.vmap(drift, inplace=("body",)), [Body(grid(), np.arange(4.0))]),
        (lw.jit(lambda u: rows(u) + u[0, 0], inplace=("u",)), [grid()]),
        (lw.jit(Rod.relax, inplace=("self",)), [Rod(), 2]),
    ]:
        before = copy.deepcopy(args)
        assert lw.check(compiled, *args).examples
        assert pickle.dumps(args) == pickle.dumps(before)
    wrong = lw.jit(step, inplace=("u",))
    wrong.__wrapped__ = lambda u: step(u.copy())
    with pytest.raises(AssertionError, match="value"):
        lw.check(wrong, grid())


def flags_an_entry(d):
    d["seen"] = True
    return d["x"]


def keeps_a_step(body):
    body.v = v = body.x * 2
    return v + 1


def reads_it_back(d):
    d["count"] = 2
    d["x"] += 1
    return d["x"] * d["count"]


def hands_it_on(d):
    d["count"] = 2
    return sum(d.values())


def test_a_field_that_is_written_and_never_read():
    xs = np.arange(3.0)
    for fn, argument in [(flags_an_entry, {"x": xs}), (keeps_a_step, Body(xs, xs))]:
        with refused("nothing reads"):
            lw.vmap(fn)(argument)
    assert_close(lw.vmap(reads_it_back)({"x": xs}), 2 * xs + 2)
    assert_close(lw.vmap(hands_it_on)({"x": xs}), xs + 2)


def test_what_is_stored_keeps_its_identity():
    def aim(body, goal):
        body.x, body.v = goal, np.zeros(2)
        body.start = body.v
        return body.v

    body, goal = Body(None, None), np.ones(2)
    assert lw.jit(aim, inplace=("body",))(body, goal) is body.v is body.start
    assert body.x is goal


TABLE = np.ones(3)


@pytest.mark.parametrize(
    "choose", [lambda x: (x, x[1:]), lambda x: (x, TABLE), lambda x: (y := x + 1, y[1:])]
)
def test_stored_memory_that_cannot_stay_shared_is_refused(choose):
    def store(body):
        body.x, body.v = choose(body.x)

    with refused("share their memory"):
        lw.jit(store, inplace=("body",))(Body(np.zeros(3), None))


def test_a_lent_row_has_the_layout_of_its_array():
    def poke(x):
        x.ravel()[1] = 9

    rows = np.zeros((2, 2, 2))
    lw.vmap(poke, inplace=("x",))(rows)
    assert rows.sum() == 18
    with refused("layout"):
        lw.vmap(poke, inplace=("x",))(rows.T)


def test_other_flags_are_refused():
    with refused("writeable"):
        lw.jit(lambda a: a.flags.writeable)(grid())
