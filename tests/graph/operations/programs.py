"""Programs over containers. Each calls `op(name, *inputs, **attrs)`, and yields arrays."""

import inspect

import numpy as np

from loopwise.graph.nodes import TensorShape
from loopwise.graph.operations.registry import OPERATIONS
from tests.graph.operations.cases import CUBE, ROW, X, Y, as_input, f4, i4, i8, typed

INTERNAL = {"XlaEinsum": ["a", "b"], "XlaSharding": ["input"], "_EagerConst": ["input"]}
"""The operations that have no Python function in TensorFlow, and the names of their inputs."""
LENGTHS = typed([2, 0, 1], i8)


def tensor_array(op, version="V3"):
    def first(outputs):
        return outputs[0] if version == "V3" else outputs

    array = first(op(f"TensorArray{version}", 2, dtype=f4, dynamic_size=True))
    flow = op(f"TensorArrayWrite{version}", array, 3, ROW, 0.0)
    flow = op(f"TensorArrayScatter{version}", array, [2, 0, 1], X, flow)
    yield op(f"TensorArraySize{version}", array, flow)
    gradient = first(op(f"TensorArrayGrad{version}", array, flow, source="a"))
    flow = op(f"TensorArrayWrite{version}", gradient, 1, ROW, flow)
    again = first(op(f"TensorArrayGrad{version}", array, flow, source="a"))
    flow = op(f"TensorArrayScatter{version}", again, [0, 1, 2], Y, flow)
    yield op(f"TensorArrayGather{version}", gradient, [3, 1, 0], flow, dtype=f4)
    other = first(op(f"TensorArrayGrad{version}", array, flow, source="b"))
    yield op(f"TensorArrayRead{version}", other, 1, flow, dtype=f4)
    yield op(f"TensorArrayRead{version}", array, 2, flow, dtype=f4)
    op(f"TensorArrayClose{version}", array)

    pieces = first(op(f"TensorArray{version}", 3, dtype=f4))
    flow = op(f"TensorArraySplit{version}", pieces, X, LENGTHS, flow)
    yield from op(f"TensorArrayConcat{version}", pieces, flow, dtype=f4)


def old_tensor_array(op):
    return tensor_array(op, "V2")


def unwritten_tensor_array(op):
    array, flow = op("TensorArrayV3", 2, dtype=i4, element_shape=TensorShape((2,)))
    yield op("TensorArrayReadV3", array, 1, flow, dtype=i4)
    array, flow = op("TensorArrayV3", 0, dtype=f4)
    shape = TensorShape((2, 3))
    yield op("TensorArrayGatherV3", array, [], flow, dtype=f4, element_shape=shape)
    yield from op("TensorArrayConcatV3", array, flow, dtype=f4, element_shape_except0=shape)


def stack(op, version="V2"):
    handle = op("StackV2", -1, elem_type=f4) if version else op("Stack", elem_type=f4)
    yield op(f"StackPush{version}", handle, X)
    op(f"StackPush{version}", handle, ROW)
    yield op(f"StackPop{version}", handle, elem_type=f4)
    op(f"StackPush{version}", handle, 1.0)
    yield op(f"StackPop{version}", handle, elem_type=f4)
    yield op(f"StackPop{version}", handle, elem_type=f4)
    op(f"StackClose{version}", handle)


def old_stack(op):
    return stack(op, "")


def stacked(op, items, shape=-1):
    return op("TensorListStack", items, shape, element_dtype=f4)


def lists_are_values(op):
    blank = op("TensorListReserve", [-1], 3, element_dtype=f4)
    one = op("TensorListSetItem", blank, 1, ROW)
    two = op("TensorListSetItem", one, 1, X[0])
    longer = op("TensorListSetItem", one, 40, X[1], resize_if_index_out_of_bounds=True)
    yield from (stacked(op, items, [4]) for items in (blank, one, two))
    yield stacked(op, longer)
    yield stacked(op, op("TensorListResize", op("TensorListResize", longer, 33), 41))
    yield op("TensorListGetItem", one, 0, -1, element_dtype=f4)
    yield op("TensorListElementShape", one, shape_type=i8)
    yield op("TensorListLength", longer)


def list_as_stack(op):
    empty = op("EmptyTensorList", -1, -1, element_dtype=f4)
    yield op("TensorListElementShape", empty, shape_type=i4)
    yield stacked(op, empty, [2])
    both = op("TensorListPushBack", op("TensorListPushBack", empty, X), ROW)
    rest, last = op("TensorListPopBack", both, -1, element_dtype=f4)
    yield from (last, stacked(op, rest), op("TensorListLength", both))
    zeros = op("ZerosLike", both)
    yield op("TensorListGetItem", zeros, 0, -1, element_dtype=f4)


def lists_from_arrays(op):
    rows = op("TensorListFromTensor", X, [4])
    yield op("TensorListGather", rows, [2, 2, 0], -1, element_dtype=f4)
    yield stacked(op, op("TensorListScatterIntoExistingList", rows, Y, [3, 0, 2]))
    yield stacked(op, op("TensorListScatter", CUBE, [3, 0], -1))
    yield stacked(op, op("TensorListScatterV2", X, [3, 0, 1], [4], 6))
    yield stacked(op, op("TensorListFromTensor", X[:0], [4]))
    pieces = op("TensorListSplit", X, [-1, 4], LENGTHS)
    yield from op("TensorListConcatV2", pieces, [-1, 4], LENGTHS[:0], element_dtype=f4)
    blank = op("TensorListReserve", [-1, 4], 3, element_dtype=f4)
    yield from op("TensorListConcatV2", blank, [-1, 4], LENGTHS, element_dtype=f4)


def sums_of_lists(op):
    rows = op("TensorListFromTensor", X, [4])
    sparse = op("TensorListSetItem", op("ZerosLike", rows), 2, ROW)
    total = op("AddN", (sparse, rows, rows))
    yield from (stacked(op, items) for items in (total, rows, sparse))
    yield stacked(op, op("TensorListSetItem", total, 0, ROW))


def optionals(op):
    optional = op("OptionalFromValue", (X, 3))
    yield from (op("OptionalHasValue", x) for x in (optional, op("OptionalNone")))
    total = op("AddN", (optional, op("ZerosLike", optional), optional))
    yield from op("OptionalGetValue", total, output_types=(f4, i4), output_shapes=((3, 4), ()))


PROGRAMS = [
    *(tensor_array, old_tensor_array, unwritten_tensor_array, stack, old_stack),
    *(lists_are_values, list_as_stack, lists_from_arrays, sums_of_lists, optionals),
]


def call(name, *inputs, **attrs):
    """An `op` that runs our operations."""
    operation = OPERATIONS[name]
    return operation.function(*map(as_input, inputs), **operation.options(attrs))


def old_graph(tf):
    """A graph from the time of the operations that TensorFlow has since retired."""
    graph = tf.Graph()
    with graph.as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 8}))
    return graph


def raw_op(tf, name, inputs, attrs):
    """Run or add TensorFlow's operation, whose Python function renames some things."""
    if name in INTERNAL:
        from tensorflow.python.framework.op_def_library import apply_op

        named = dict(zip(INTERNAL[name], inputs, strict=True)) | attrs
        return tf.function(lambda: apply_op(name, "node", **named), jit_compile=True)()
    function = getattr(tf.raw_ops, name)
    named = dict(zip(inspect.signature(function).parameters, inputs, strict=False))
    for key, x in attrs.items():
        named["axis" if key == "squeeze_dims" else key] = getattr(x, "dims", x)
    return function(**named)


def operations_used():
    names = set()

    def record(name, *inputs, **attrs):
        names.add(name)
        return call(name, *inputs, **attrs)

    for program in PROGRAMS:
        assert all(isinstance(x, np.ndarray | np.generic) for x in program(record))
    return names
