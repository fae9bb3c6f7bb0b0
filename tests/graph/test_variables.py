import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from loopwise.graph import Graph


@pytest.fixture(params=["dataflow"])
def engine(request, quick_code):
    return request.param


def test_a_value_lasts_between_runs(engine):
    g = Graph()
    v, x = g.variable([1.0, 2.0], "v"), g.placeholder(float, [2])
    before, added = v.read(), v.assign_add(x)
    with g.control_dependencies([added]):
        after = v.read()
    fed = np.ones(2)
    for start in (1, 2):
        got = g.run([after, before, v], {x: fed}, engine)
        assert np.array_equal(got, np.add([[1, 2], [0, 1], [1, 2]], start))
    g.run(v.assign(x), {x: fed}, engine)[0][:] = 7
    fed[:] = 8
    assert g.run(before, engine=engine)[0].tolist() == [1, 1]


def test_writes_in_nested_loops_and_branches(engine):
    g = Graph()
    v, n = g.variable(1), g.placeholder(np.int64)

    def outer(i, _):
        def inner(j, _):
            return j + 1, g.cond(j % 2 == 0, lambda: v.assign(v.read() * 3 + i), v.read)

        return i + 1, g.while_loop(lambda j, _: j < 4, inner, [0, 0])[1]

    _, last = g.while_loop(lambda i, _: i < n, outer, [0, 0])
    wanted = 1
    for i in (0, 0, 1, 1, 2, 2):
        wanted = wanted * 3 + i
    assert g.run([last, v], {n: 3}, engine) == [wanted, wanted]
    assert g.run([last, v], {n: 0}, engine) == [0, wanted]


def test_a_failed_run_changes_nothing(engine):
    g = Graph()
    v, limit = g.variable(0), g.placeholder(np.int64)
    check = g.add("Assert", [v.assign_add(5) < limit, "too large"])
    with pytest.raises(AssertionError, match="too large"):
        g.run(check, {limit: 3}, engine)
    assert g.run([check, v], {limit: 9}, engine) == [None, 5]


def test_a_fed_variable_has_that_value_for_one_run(engine):
    g = Graph()
    v = g.variable(1.0)
    doubled = v.read() * 2
    assert g.run(doubled, {v: 4}, engine) + g.run(doubled, {}, engine) == [8, 2]
    with pytest.raises(ValueError, match="feed for the variable 'Variable' must have shape"):
        g.run(doubled, {v: [1, 2]}, engine)


def test_threads_lose_no_write():
    g = Graph()
    v = g.variable(0)
    step = v.assign(v.read() + 1)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: g.run(step)[0], range(200))) == [*range(1, 201)]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_variables_of_its_own(duplicate):
    g = Graph()
    step = g.variable(0, "count").assign_add(1)
    g.run(step)
    other, other_step = duplicate((g, step))
    assert other.run(other_step) + other.run(other_step) + g.run("count") == [2, 3, 1]


def test_bad_values():
    g = Graph()
    v, size = g.variable(np.zeros(2, np.float32), "v"), len(g.nodes)
    with pytest.raises(ValueError, match=r"variable 'v' must have shape \(2,\), not \(3,\)"):
        v.assign([1, 2, 3])
    with pytest.raises(TypeError, match="initial value of a variable"):
        g.variable({})
    assert len(g.nodes) == size
    with pytest.raises(TypeError, match="must have dtype float32, not float64"):
        v.assign_add(g.constant([1.0, 2.0]))
    x = g.placeholder(np.float32, [None])
    with pytest.raises(ValueError, match=r"variable 'v' has shape \(2,\), not \(1,\)"):
        g.run(v.assign(x), {x: [1]})
