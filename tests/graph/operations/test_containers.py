from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from loopwise.graph.nodes import TensorShape
from loopwise.graph.operations.storage import Storage, Trie
from tests.graph.operations.cases import ROW, X, as_input, f4, i8
from tests.graph.operations.programs import PROGRAMS, call, old_graph, raw_op, stacked


@pytest.mark.tensorflow
@pytest.mark.parametrize("program", PROGRAMS)
def test_matches_tensorflow(program):
    tf = pytest.importorskip("tensorflow")
    graph = old_graph(tf)

    def add_node(name, *inputs, **attrs):
        with graph.control_dependencies(graph.get_operations()[-1:]):
            return raw_op(tf, name, map(as_input, inputs), attrs)

    with graph.as_default():
        fetches = list(program(add_node))
    with tf.compat.v1.Session(graph=graph) as session:
        wanted = session.run(fetches)
    for a, b in zip(program(call), wanted, strict=True):
        np.testing.assert_allclose(a, b, 1e-6, strict=True)


def test_bad_use_names_the_cause():
    array, flow = call("TensorArrayV3", 2, dtype=f4, element_shape=TensorShape((None,)))
    rows = call("TensorListFromTensor", X, [4])
    empty = call("EmptyTensorList", -1, -1, element_dtype=f4)
    for error, message, name, *inputs in [
        (IndexError, r"index 2 is not in \[0, 2\)", "TensorArrayWriteV3", array, 2, ROW, flow),
        (IndexError, "index -1", "TensorArrayReadV3", array, -1, flow),
        (ValueError, "never written", "TensorArrayReadV3", array, 0, flow),
        (ValueError, r"shape \(None,\), not \(3, 4\)", "TensorArrayWriteV3", array, 0, X, flow),
        (TypeError, "float32, not int32", "TensorArrayWriteV3", array, 0, [1], flow),
        (IndexError, "index 3", "TensorListSetItem", rows, 3, ROW),
        (IndexError, "empty", "TensorListPopBack", empty, -1),
        (ValueError, "lists of 3 and 0", "AddN", (rows, empty)),
        (ValueError, "-1 elements", "TensorListResize", rows, -1),
    ]:
        with pytest.raises(error, match=message):
            call(name, *inputs)


def test_lists_of_lists():
    inner = call("TensorListFromTensor", X, [4])
    outer = call("TensorListPushBack", call("EmptyTensorList", [], -1, element_dtype=None), inner)
    for items, wanted in [(outer, X), (call("ZerosLike", outer), 0 * X)]:
        doubled = call("AddN", (items, items))
        np.testing.assert_array_equal(
            stacked(call, call("TensorListPopBack", doubled, [])[1]), 2 * wanted
        )


def test_every_version_of_a_trie_stays_as_it_was():
    rng = np.random.default_rng(0)
    versions = [(Trie(), {})]
    for step in range(600):
        trie, model = versions[max(len(versions) - rng.integers(1, 4), 0)]
        index = int(2 ** rng.uniform(0, 31 if step % 9 == 0 else 11)) - 1
        if step % 20 == 19:
            versions.append((trie.below(index), {k: x for k, x in model.items() if k < index}))
        else:
            versions.append((trie.set(index, step), model | {index: step}))
    for trie, model in versions[::7]:
        assert dict(trie.items()) == model
        assert all(trie.get(k) == model.get(k) for k in (*model, *range(70), 2**31 - 1))


def test_threads_lose_no_write():
    array = Storage(10, i8, (), True)

    def work(start):
        for k in range(start, 4000, 4):
            array.write(k, np.int64(k))
            array.gradient("g").write(k % 10, np.int64(1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert array.gather(np.arange(array.size), None).tolist() == list(range(4000))
    assert array.gradient("g").gather(np.arange(10), None).tolist() == [400] * 10
