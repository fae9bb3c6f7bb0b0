"""Every case of the table, against TensorFlow and through the compiler."""

import inspect

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph.operations.registry import OPERATIONS
from tests.graph.operations.cases import CASES, ERRORS, REFUSALS
from tests.graph.operations.programs import old_graph, operations_used, raw_op

SIGNS_ARE_FREE = {"Qr", "SelfAdjointEigV2", "Svd"}
OWN_TESTS = {
    f"loopwise.graph.operations.{x}" for x in ("examples", "random", "rejection", "variables")
}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.op for case in cases])


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


def interpret(case):
    """Scalars come as NumPy's, as they do on the executor."""
    inputs = [x if x.dtype == object else x[()] for x in case.flat_inputs]
    with np.errstate(all="ignore"):
        return case.function()(*inputs)


def assert_close(case, got, wanted):
    assert len(got) == len(wanted)
    for a, b in zip(got, wanted, strict=True):
        a, b = (np.array(x, object) if isinstance(x, bytes) else np.asarray(x) for x in (a, b))
        if case.op in SIGNS_ARE_FREE:
            a, b = abs(a), abs(b)
        if b.dtype.kind in "fc":
            tolerance = np.finfo(b.dtype).eps ** 0.7
            np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)


def definition(name):
    from tensorflow.python.framework import op_def_registry

    return op_def_registry.get(name)


def in_tensorflow(tf, case):
    if case.op == "Const":
        return [case.attrs["value"]]
    if case.op == "TopK":  # TensorFlow no longer has a kernel for it.
        case = case._replace(op="TopKV2", inputs=[*case.inputs, case.attrs["k"]], attrs={})
    if definition(case.op).HasField("deprecation"):
        with tf.compat.v1.Session(graph=old_graph(tf)) as session:
            return [session.run(raw_op(tf, case.op, case.inputs, case.attrs))]
    results = raw_op(tf, case.op, tf.nest.map_structure(tf.constant, case.inputs), case.attrs)
    return [x.numpy() for x in tf.nest.flatten(results) if x is not None]


def defined_outputs(case):
    """The rest hold whatever was in TensorFlow's memory."""
    if case.op.startswith("FusedBatchNorm"):
        return 3 if "Grad" in case.op else 5
    return 1 if False in (case.attrs.get("compute_v"), case.attrs.get("compute_uv")) else None


@pytest.mark.tensorflow
@each(CASES)
def test_matches_tensorflow(tf, case):
    count = defined_outputs(case)
    assert_close(case, interpret(case)[:count], in_tensorflow(tf, case)[:count])


@pytest.mark.tensorflow
@each(ERRORS)
def test_tensorflow_rejects_the_errors(tf, case):
    with pytest.raises(tf.errors.OpError):
        in_tensorflow(tf, case)


@each(ERRORS)
def test_errors(case):
    with pytest.raises((ValueError, IndexError, ZeroDivisionError, AssertionError)):
        interpret(case)


@each(REFUSALS)
def test_refusals(case):
    with pytest.raises(lw.UnsupportedError):
        interpret(case)


def compile_case(case, **options):
    operation = OPERATIONS[case.op]
    attrs = operation.options(case.all_attrs())
    function = operation.function
    inputs = [x if isinstance(x, list) else x[()] for x in case.inputs]
    return operation.flattened(lw.jit(lambda *xs: function(*xs, **attrs), **options)(*inputs))


def is_numeric(case):
    return case.op != "StringFormat" and all(x.dtype.char not in "Oe" for x in case.flat_inputs)


def compiles(case):
    resizes = case.op == "Bitcast" and case.attrs["type"].itemsize != case.inputs[0].itemsize
    needs_constant_lengths = case.op == "Reshape" and 0 in case.inputs[1]
    return is_numeric(case) and not resizes and not needs_constant_lengths


@each(list(filter(compiles, CASES)))
def test_compiles(case):
    assert_close(case, compile_case(case, backend="numpy"), interpret(case))


def test_every_operation_has_a_case():
    functions = {name: getattr(x.function, "func", x.function) for name, x in OPERATIONS.items()}
    defined = {
        k for k, x in functions.items() if x and getattr(x, "__module__", "") not in OWN_TESTS
    }
    assert not defined - {case.op for case in CASES} - operations_used()


def test_outputs_have_the_declared_dtypes():
    for case in filter(is_numeric, CASES):
        declared = OPERATIONS[case.op].output_dtypes(case.all_attrs())
        assert [x.dtype for x in interpret(case)] == declared, case.op


IRRELEVANT = {
    *("use_cudnn_on_gpu", "swap_memory", "grad_a", "grad_b", "grad_x", "grad_y"),
    *("tensor_array_name", "stack_name", "clear_after_read", "identical_element_shapes"),
    *("validate_indices", "sorted", "init", "align", "output_shapes", "sparse_gradient"),
    *("use_locking", "debug_name", "allowed_devices"),
    *("sharding", "unspecified_dims"),
}
"""Attributes on which no valid result depends, here."""
OF_THE_STATE = {"seed", "seed2", "container", "shared_name"}
"""These say which stream or variable a node has."""
IRRELEVANT_TO = {"PlaceholderWithDefault": "shape", "PreventGradient": "message"}


@pytest.mark.tensorflow
@pytest.mark.parametrize("name", OPERATIONS)
def test_declaration_matches_tensorflow(tf, name):
    ours, theirs = OPERATIONS[name], definition(name)
    for ports, args in ((ours.inputs, theirs.input_arg), (ours.outputs, theirs.output_arg)):
        assert [(port.dtype, port.count_attribute or "", port.mixed) for port in ports] == [
            (
                arg.type_attr or arg.type_list_attr or tf.as_dtype(arg.type).name,
                arg.number_attr,
                bool(arg.type_list_attr),
            )
            for arg in args
        ]
    if len(ours.outputs) > 1:
        assert [port.name for port in ours.outputs] == [arg.name for arg in theirs.output_arg]
    if ours.function is None:
        return

    implied = {name for port in ours.inputs for name in (port.dtype, port.count_attribute)}
    stated = {name for port in ours.outputs for name in (port.dtype, port.count_attribute)}
    taken = ours.options(dict.fromkeys(attr.name for attr in theirs.attr))
    if name == "VarHandleOp":
        return
    for attr in (x for x in theirs.attr if x.name not in OF_THE_STATE):
        is_declared = attr.name in stated or attr.name in ours.defaults
        is_ignored = attr.name in (*implied, *IRRELEVANT, IRRELEVANT_TO.get(name))
        if is_ignored and not is_declared:
            continue
        assert attr.name in taken or is_declared or attr.name == "element_dtype"
        if attr.HasField("default_value"):
            wanted = default_of(tf, attr.default_value)
            if is_declared:
                got = ours.defaults[attr.name]
            else:
                got = inspect.signature(ours.function).parameters[attr.name].default
            assert (np.float32(got) if isinstance(got, float) else got) == wanted, attr.name


def default_of(tf, value):
    match value.WhichOneof("value"):
        case "type":
            return np.dtype(tf.as_dtype(value.type).as_numpy_dtype)
        case "s":
            return value.s.decode()
        case "list":
            return tuple(value.list.i)
        case "shape":
            assert value.shape.unknown_rank
            return None
        case field:
            return getattr(value, field)


def test_a_scatter_compiles_with_a_count_of_indices_that_depends_on_the_data():
    scatter = OPERATIONS["TensorScatterMax"].function

    def cap_below(x):
        indices = np.argwhere(x < 0)
        return scatter(x, indices, np.zeros(len(indices)))

    x = np.array([[1.0, -2], [-3, 4]])
    np.testing.assert_array_equal(lw.jit(cap_below)(x), np.maximum(x, 0))
