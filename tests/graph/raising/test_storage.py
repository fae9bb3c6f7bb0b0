import numpy as np
import pytest

import loopwise as lw
from loopwise import frontend, ops
from tests.graph.operations.cases import as_input
from tests.graph.operations.programs import PROGRAMS, call
from tests.graph.raising.generator import op

FLOAT = np.dtype(float)


def agrees(g, feeds, results, *cases):
    for case in cases:
        native, tokens = (g.run(results, dict(zip(feeds, case)), x) for x in ("native", "dataflow"))
        for a, b in zip(native, tokens, strict=True):
            np.testing.assert_allclose(a, b, 1e-12, strict=True)


def empty_list(g, dtype=FLOAT):
    return g.add("EmptyTensorList", [np.int32(-1)] * 2, {"element_dtype": dtype}).outputs[0]


def pop(items, dtype=FLOAT, shape=()):
    attrs, graph = {"element_dtype": dtype}, items.node.graph
    return graph.add("TensorListPopBack", [items, np.int32(-1)], attrs, shapes=[(), shape]).outputs


def length(items):
    return items.node.graph.add("TensorListLength", [items], shapes=[()]).outputs[0]


def halvings():
    """Pushes for as long as the data says, and sums what it pops."""
    g = lw.graph.Graph()
    x = g.placeholder(float)

    def push(v, items):
        return v / 2, g.cond(v < 40, lambda: op("TensorListPushBack", items, v), lambda: items)

    def add(total, items):
        rest, top = pop(items)
        return np.sin(total) + top, rest

    _, items = g.while_loop(lambda v, _: v > 1, push, [x, empty_list(g)])
    return g, x, g.while_loop(lambda _, items: length(items) > 0, add, [0.0, items])[0]


def test_a_list_grows_as_far_as_each_example_needs():
    g, x, total = halvings()
    function, xs = g.as_function([x], [total]), np.array([0.5, 1e9, 3.0, 77.0, 1.5])
    wanted = [g.run([total], {x: v}, "dataflow")[0] for v in xs]
    for strategy in "lanes", "batch":
        np.testing.assert_allclose(lw.vmap(function, strategy=strategy)(xs)[0], wanted, 1e-12)
    after = [g.run([total], {x: v * (1 + 1e-7)}, "dataflow")[0] for v in xs]
    slopes = lw.vmap(lw.grad(lambda v: function(v)[0]))(xs)
    np.testing.assert_allclose(slopes * xs, np.subtract(after, wanted) / 1e-7, 1e-4, 1e-4)


def test_a_tensor_array_takes_its_shape_from_the_first_write():
    g = lw.graph.Graph()
    n, row = g.placeholder(np.int32), g.placeholder(float, [2])
    fixed, growing = (
        g.add("TensorArrayV3", [size], {"dtype": FLOAT, "dynamic_size": size is not n}).outputs
        for size in (n, np.int32(1))
    )

    def write(i, first, second):
        first = op("TensorArrayWriteV3", fixed[0], i, row * i, first)
        return i + 1, first, op("TensorArrayWriteV3", growing[0], 2 * i, row + i, second)

    _, *flows = g.while_loop(lambda i, *_: i < n, write, [np.int32(0), fixed[1], growing[1]])
    results = []
    for (handle, _), flow in zip((fixed, growing), flows):
        indices = op("Range", np.int32(0), op("TensorArraySizeV3", handle, flow), np.int32(1))
        results.append(op("TensorArrayGatherV3", handle, indices, flow, dtype=FLOAT))
    agrees(g, [n, row], results, (1, [1, 2]), (5, [3, 4]))


def test_a_shape_that_is_pushed_stays_a_constant():
    g, index = lw.graph.Graph(), np.dtype(np.int32)
    x, n = g.placeholder(float, (2, 3)), g.placeholder(int)

    def push(i, shapes):
        return i + 1, op("TensorListPushBack", shapes, op("Shape", x))

    def use(v, shapes):
        rest, shape = pop(shapes, index, [2])
        return v + g.add("Fill", [shape, 1.0], shapes=[(2, 3)]).outputs[0], rest

    _, shapes = g.while_loop(lambda i, _: i < n, push, [0, empty_list(g, index)])
    y, _ = g.while_loop(lambda _, shapes: length(shapes) > 0, use, [x, shapes])
    agrees(g, [x, n], [y], (np.ones((2, 3)), 0), (np.ones((2, 3)), 4))


def test_a_list_whose_growth_depends_on_its_elements_is_refused():
    g = lw.graph.Graph()
    x = g.placeholder(float)

    def split(items):
        rest, top = pop(items)
        halves = lambda: op("TensorListPushBack", op("TensorListPushBack", rest, top / 2), top / 3)
        return g.cond(top > 1, halves, lambda: rest)

    start = op("TensorListPushBack", empty_list(g), x)
    (items,) = g.while_loop(lambda items: length(items) > 0, split, [start])
    with pytest.raises(lw.UnsupportedError, match=r"EmptyTensorList.*its own elements"):
        g.run([length(items)], {x: 9.0}, engine="native")
    assert g.run([length(items)], {x: 9.0}) == [0]


def test_a_push_in_the_test_of_a_loop_is_in_place():
    g = lw.graph.Graph()
    n = g.placeholder(float)
    (i, _), (items, _) = (g.merge([g.enter(x, "f"), None]) for x in (0.0, empty_list(g)))
    test = i < g.enter(n, "f", constant=True)
    done, going = g.switch(op("TensorListPushBack", items, i), test)
    g.next_iteration(going, items)
    g.next_iteration(g.switch(i, test)[1] + g.enter(1.0, "f", constant=True), i)
    last = pop(g.exit(done))[1]
    agrees(g, [n], [last], [3.0])
    body = frontend.translate(g.as_function([n], [last]), (3.0,), {}, frontend.History())
    loop = [x for x in body.function.body.ops if x.primitive is ops.while_][-1]
    assert sum(bool(x.shape) for x in loop.results) == 1


def test_tapes_of_elements_whose_lengths_differ():
    def prefixes(x, count):
        total = 0.0
        for i in range(1, count):
            total = total + np.sum(np.sin(x[:i] * total + 1))
        return total

    gradient, x = lw.grad(prefixes, backend="numpy"), np.linspace(0.1, 1, 6)
    g = lw.graph.from_function(gradient, x, 3)
    (found,) = g.run(g.outputs, dict(zip(g.inputs, (x, 6))), engine="native")
    np.testing.assert_allclose(found, gradient(x, 6), 1e-12)


def raised(program):
    g = lw.graph.Graph()

    def add_node(name, *inputs, **attrs):
        flat = [y for x in inputs for y in (x if isinstance(x, tuple) else [x])]
        given = [x if hasattr(x, "node") else as_input(x) for x in flat]
        node = g.add(name, given, attrs, control_inputs=g.nodes[-1:])
        is_one = len(node.outputs) == 1
        return node.outputs[0] if is_one else node.outputs

    results = []
    for result in program(add_node):
        try:
            results.append(lw.jit(g.as_function([], [result]), backend="numpy")()[0])
        except lw.UnsupportedError as refusal:
            assert "An element has shape" in str(refusal)
            break
    return results


@pytest.mark.parametrize("program", [x for x in PROGRAMS if "stack" not in x.__name__])
def test_operations_on_containers_until_elements_differ_in_shape(program):
    results = raised(program)
    assert len(results) > 2
    for a, b in zip(results, program(call)):
        np.testing.assert_allclose(a, b, 1e-6, strict=True)


def test_concatenating_a_list_whose_size_depends_on_the_data():
    g = lw.graph.Graph()
    x = g.placeholder(float, [2])

    def push(v, items):
        return v / 2, op("TensorListPushBack", items, v)

    _, items = g.while_loop(lambda v, _: v[0] > 1, push, [x, empty_list(g)])
    inputs = [items, np.int32([2]), np.zeros(0, np.int64)]
    joined = g.add("TensorListConcatV2", inputs, {"element_dtype": FLOAT}).outputs
    agrees(g, [x], joined, [[9.0, 1.0]], [[0.0, 1.0]])


def test_gradient_nodes_for_a_list_that_grows():
    g, x, total = halvings()
    (slope,), (low,), (high,) = (
        g.run(y, {x: at}, "dataflow")
        for y, at in ((g.gradients(total, x), 77.0), (total, 77 - 1e-5), (total, 77 + 1e-5))
    )
    np.testing.assert_allclose(slope, (high - low) / 2e-5, 1e-6)


@pytest.mark.parametrize("engine", ["dataflow", "native"])
def test_an_unwritten_element_has_one_rank(engine):
    g, attrs = lw.graph.Graph(), {"element_dtype": FLOAT}
    (items,) = g.add("TensorListReserve", [np.int32([2, 3]), np.int32(2)], attrs).outputs
    item = g.add("TensorListGetItem", [items, np.int32(0), np.int32([2])], attrs)
    with pytest.raises(ValueError, match=r"cannot have all of the shapes \[\(2, 3\), \(2,\)\]"):
        g.run(item, engine=engine)
