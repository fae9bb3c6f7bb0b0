"""Elementwise work, above all where TensorFlow's own op would differ from NumPy's."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.special

import loopwise as lw
from loopwise import ops
from loopwise.graph import Graph, from_function
from loopwise.graph.lowering import arithmetic
from loopwise.library.intrinsics import fma
from tests.graph.lowering.engines import work

FLOATS = np.array([-np.inf, -7.5, -2.0, -0.5, -0.0, 0.0, 0.1, 1.0, 2.5, 1e30, np.inf, np.nan])


def pairs(values):
    return [x.ravel() for x in np.meshgrid(values, values)]


@pytest.mark.parametrize("dtype", "int8 int32 int64 uint8 uint16 uint64".split())
def test_integers(engine, dtype):
    def fn(a, b):
        bits = a << b, a >> b, a & b, a | b, a ^ b, ~a
        return a + b, a - b, a * b, a // b, a % b, -a, abs(a), np.maximum(a, b), a < b, a != b, bits

    info = np.iinfo(dtype)
    small = np.array([-1, 0, 1, 3, info.bits - 1, info.bits, 100]).astype(dtype)
    engine.check(fn, *pairs(np.append(small, np.array([info.min, info.max], dtype))))


def test_booleans(engine):
    def fn(a, b):
        return a + b, a * b, a ^ b, ~a, a < b, a <= b, a == b, np.minimum(a, b), a + 1.5

    engine.check(fn, *pairs(np.array([False, True])))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats(engine, dtype):
    def fn(a, b):
        rounded = np.trunc(a), np.rint(a), np.floor(a), np.ceil(a), np.signbit(np.trunc(a))
        extremes = np.minimum(a, b), np.maximum(a, b), np.fmax(a, b)
        return a / b, a // b, a % b, np.fmod(a, b), 1 / np.copysign(a, b), rounded, extremes

    engine.check(fn, *pairs(FLOATS.astype(dtype)))


def test_elementary_functions(engine):
    def fn(x, y):
        native = np.exp(x), np.log(x), np.tanh(x), np.arctan2(x, y), np.power(x, y), np.sign(x)
        formulas = np.log2(x), np.log10(x), np.exp2(x), np.cbrt(x), np.hypot(x, y)
        return native, formulas, np.logaddexp(x, y), scipy.special.erf(x), scipy.special.expit(x)

    engine.check(fn, *pairs(FLOATS), rtol=1e-15)


def test_logarithms_and_roots_are_exact_at_powers(engine):
    n = np.arange(-20.0, 21)
    fn = lambda a, b, c: (np.log2(a), np.log10(b), np.cbrt(c))
    engine.check(fn, 2**n, 10 ** abs(n), n**3, plain=lambda *_: (n, abs(n), n))


def test_formulas_have_gradients_also_at_powers():
    graph = from_function(lambda x: np.log2(x) + np.cbrt(x) + np.copysign(x, -x), 8.0)
    (slope,) = graph.run(graph.gradients(graph.outputs, graph.inputs), {"x": 8.0}, "dataflow")
    assert slope == pytest.approx(1 / (8 * math.log(2)) + 1 / 12 - 1)


def test_functions_with_loops_are_inlined(engine):
    a, b = (x.reshape(2, -1) for x in pairs(np.array([0, 4, -6, 35])))
    engine.check(lambda a, b: (np.gcd(a, b), np.gcd(a[1, 1], b[1, 1]), a ** abs(b)), a, b)
    engine.check(np.gcd, a[:0], b[:0], unknown=True)


def test_complex_numbers(engine):
    z = np.array([1 + 2j, -0.5j, 3.0])
    engine.check(lambda z: (z * z + 1j, 1 / z, abs(z), np.exp(z), z.sum(), z.imag), z, rtol=1e-15)


def test_fused_multiply_add_rounds_once(engine):
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    exact = [float(Fraction(x) * Fraction(y) - Fraction(x * y)) for x, y in zip(a, b)]
    engine.check(lambda a, b, c: fma(a, b, c), a, b, -a * b, plain=lambda *_: np.array(exact))


def test_a_discarded_infinite_slope_adds_nothing(engine):
    def fn(x, w):
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0)) + (x @ w)[0]

    x, w = np.array([0.0, 4.0]), np.array([[1.0, np.inf], [2.0, np.nan]])
    engine.check(lw.grad(fn), x, w, plain=lambda *_: np.array([1.0, 2.25]))


def test_a_second_derivative_passes_through_a_zero_factor():
    graph = from_function(lw.grad(lambda x, y: np.sin(x * y)), 0.0, 0.0)
    assert graph.run(graph.gradients(graph.outputs, ["y"]), {"x": 0.0, "y": 0.0}) == [1.0]


def test_an_op_broadcasts_its_own_operands(engine):
    fn = lambda a, b: np.sin(a * b) != 2
    graph = engine.check(fn, np.ones((3, 1)), np.arange(4.0))
    assert set(work(graph)) <= {"Mul", "Sin", "NotEqual", "Reshape"}


def test_arithmetic_is_done_as_written(engine):
    def fn(x):
        return (x + 2.0**52) - 2.0**52, x / 3, x * 0.1 * 3, ~(x < 1), np.log(1 + x * x * 1e-30)

    engine.check(fn, np.append(np.linspace(0, 9, 50), np.nan))


def test_an_output_needs_only_its_own_inputs(engine):
    graph = from_function(lambda x, y: (x + 1, y / 3), 1.0, 1.0)
    del graph.outputs[1]
    assert engine.run(graph, 2.0) == [3]


@pytest.mark.parametrize("apply", [np.negative, lw.vmap(np.negative)])
def test_a_primitive_without_a_rule_is_refused_by_name(monkeypatch, apply):
    monkeypatch.delitem(arithmetic.RULES, ops.negative)
    graph = Graph()
    x = graph.placeholder(np.int16, (4,))
    with pytest.raises(lw.UnsupportedError, match="`negative` has no rule for graphs") as refusal:
        apply(x)
    assert refusal.value.location.file == __file__
    assert graph.nodes == [x.node]
