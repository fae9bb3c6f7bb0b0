"""Operations as nodes: without their default attributes, under `pfor` and under `gradients`."""

import numpy as np
import pytest
from scipy import special

import loopwise as lw
from loopwise.graph.nodes import Output
from loopwise.graph.operations.registry import OPERATIONS
from tests.graph.operations.cases import CASES, SECOND_KIND, SPARSE, normal
from tests.graph.operations.test_table import assert_close, each, interpret, is_numeric


def first_cases(names):
    return [next(case for case in CASES if case.op == name) for name in names.split()]


TRANSFORMED = first_cases(
    f"{SECOND_KIND} Dawsn Expint FresnelSin FresnelCos Spence Zeta Polygamma "
    "FFT IFFT2D RFFT RFFT2D IRFFT IRFFT3D AdjustContrastv2 AdjustHue AdjustSaturation TopK "
    "MaxPool MaxPoolGradV2 MaxPoolGradGradV2 MaxPool3DGrad MaxPool3DGradGrad SegmentMax "
    f"{SPARSE[1]}WithNumSegments {SPARSE[2]}Grad MatrixTriangularSolve ResizeBilinearGrad"
)


def with_input(case):
    """A graph of the node, in which its last array of floats is fed."""
    g = lw.graph.Graph()
    k = max(k for k, x in enumerate(case.inputs) if x.dtype.kind in "fc" and x.ndim)
    k = 0 if case.op == "ResizeBilinearGrad" else k
    x = g.placeholder(case.inputs[k].dtype, case.inputs[k].shape)
    node = g.add(case.op, [*case.inputs[:k], x, *case.inputs[k + 1 :]], case.attrs)
    return g, x, node.outputs[0], case.inputs[k]


@each(TRANSFORMED)
def test_under_pfor(case):
    g, x, y, value = with_input(case)
    values, function = np.stack([value, 2 * value]), g.as_function([x], [y])
    batch = g.placeholder(x.dtype, values.shape)
    stacked = lw.pfor(lambda i: function(batch[i])[0], 2)
    wanted = np.stack([g.run(y, {x: v})[0] for v in values])
    assert_close(case, g.run(stacked, {batch: values}, "dataflow"), [wanted])


@each(TRANSFORMED)
def test_under_gradients(case):
    g, x, y, value = with_input(case)
    weights = normal(*g.run(y, {x: value})[0].shape, dtype=y.dtype)
    direction = np.where(value == np.rint(value), 0, normal(*value.shape, dtype=x.dtype))
    total = (y * weights).real.sum()
    step = np.finfo(x.dtype).eps ** 0.45
    after, before = (g.run(total, {x: value + h * direction})[0] for h in (step, -step))
    (slope,) = g.run(g.gradients(total, x), {x: value}, "dataflow")
    found = (slope.conj() * direction).real.sum()
    np.testing.assert_allclose(found, (after - before) / (2 * step), 30 * step, 30 * step)


@pytest.mark.tensorflow
def test_complex_gradients_follow_tensorflows_convention():
    tf = pytest.importorskip("tensorflow")
    g, x, y, value = with_input(*first_cases("FFT"))
    weights, given = normal(*value.shape, dtype=value.dtype), tf.constant(value)
    with tf.GradientTape() as tape:
        tape.watch(given)
        spectrum = tf.signal.fft(given)
    (found,) = g.run(g.gradients(y, x, [weights]), {x: value})
    np.testing.assert_allclose(found, tape.gradient(spectrum, given, tf.constant(weights)), 1e-5)


def omitting_defaults(case):
    operation = OPERATIONS[case.op]
    given = operation.defaults.keys() & {port.dtype for port in operation.outputs}
    return [
        name for name in given if case.all_attrs().get(name) in (None, operation.defaults[name])
    ]


def test_a_node_may_omit_a_dtype_that_has_a_default():
    cases = {case.op: case for case in CASES[::-1] if is_numeric(case) and omitting_defaults(case)}
    assert {"Range", "ConcatOffset", "MaxPool", "LeakyRelu", "LRN"} <= cases.keys()
    for case in cases.values():
        g = lw.graph.Graph()
        node = g.add(case.op, case.flat_inputs, case.attrs)
        for name in omitting_defaults(case):
            del node.attrs[name]
        fetches = [Output(node, k) for k in range(len(node.dtypes))]
        assert_close(case, g.run(fetches), interpret(case))


@pytest.mark.parametrize(
    "function",
    [special.k0, special.y1, special.dawsn, special.spence, lambda x: special.zeta(3.0, x)],
)
def test_scipy_on_outputs_keeps_its_values_outside_the_domain(function):
    g, values = lw.graph.Graph(), np.array([-np.inf, -2e9, -2, -0.5, 0, 0.5, 3, np.inf, np.nan])
    x = g.placeholder(float, values.shape)
    np.testing.assert_allclose(g.run(lw.jit(function)(x), {x: values})[0], function(values), 1e-14)


def test_expi_on_outputs_fails_where_tensorflow_has_no_value():
    g = lw.graph.Graph()
    x = g.placeholder(float, [2])
    y = lw.jit(special.expi)(x)
    np.testing.assert_allclose(g.run(y, {x: [2, np.inf]})[0], special.expi([2, np.inf]))
    with pytest.raises(AssertionError):
        g.run(y, {x: [2, -1]})
