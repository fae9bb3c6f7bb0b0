"""Each transformation of a layer must equal the same one of a closed form in JAX."""

import numpy as np
import pytest

import loopwise as lw
from loopwise.bridges.operations import Operation
from tests.bridges import programs
from tests.bridges.programs import A, root, scaled, scaled_closed

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = [pytest.mark.bridges, pytest.mark.usefixtures("quick_code")]
FROM_XLA = jax.errors.JaxRuntimeError, ValueError
staging = pytest.mark.parametrize("stage", [lambda f: f, jax.jit], ids=["eager", "jit"])


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


def close(found, expected, rtol=1e-9):
    def compare(a, b):
        np.testing.assert_allclose(a, b, rtol, strict=True)

    jax.tree.map(compare, found, expected)


def summed(f):
    return lambda *args: f(*args).sum()


def scanned(f):
    return lambda w, a: jax.lax.scan(lambda total, x: (total + f(w, x), None), 0.0, a)[0]


def transposed_jvps(f, w, a):
    push = jax.vmap(lambda t: jax.jvp(lambda x: f(w, x), (a[1],), (t,))[1])
    return jax.linear_transpose(push, a)(a)


TRANSFORMS = {
    "grad": lambda f, w, a: jax.value_and_grad(f, (0, 1))(w, a[1]),
    "jvp": lambda f, w, a: jax.jvp(f, (w, a[1]), (w, a[0])),
    "vmap": lambda f, w, a: jax.vmap(f, (1, 0))(jnp.outer(w, a), a),
    "vmap of grad": lambda f, w, a: jax.vmap(jax.grad(f), (None, 0))(w, a),
    "grad of vmap": lambda f, w, a: jax.grad(summed(jax.vmap(f, (None, 0))))(w, a),
    "grad of jit": lambda f, w, a: jax.grad(jax.jit(f), (0, 1))(w, a[1]),
    "grad of scan": lambda f, w, a: jax.grad(scanned(jax.checkpoint(f)), (0, 1))(w, a),
    "hessian": lambda f, w, a: jax.hessian(f, (0, 1))(w, a[1]),
    "jacrev of jacfwd": lambda f, w, a: jax.jacrev(jax.jacfwd(f, 1), 1)(w, a[1]),
    "third order": lambda f, w, a: jax.grad(jax.grad(jax.grad(f, 1), 1), 1)(w, a[1]),
    "transposed jvps": transposed_jvps,
}


@staging
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transformations(x64, stage, transform):
    w, a, layer = jnp.array([1.5, -2.0]), jnp.array(A), lw.to_jax(scaled)
    found = stage(lambda w, a: transform(layer, w, a))(w, a)
    close(found, jax.jit(lambda w, a: transform(scaled_closed, w, a))(w, a))


@staging
def test_results_have_32_bits_by_default(stage):
    layer = lw.to_jax(lw.vmap(lambda a: (root(np.float64(a)), int(a) ** 3)))
    roots, cubes = stage(layer)(a := jnp.array(A))
    close((roots, cubes), (jnp.sqrt(a), jnp.array([0, 8, 27000])), 1e-6)
    close(stage(jax.grad(lambda a: layer(a)[0].sum()))(a), 0.5 / roots, 1e-6)
    with pytest.raises(
        (OverflowError, *FROM_XLA), match="does not fit in int32; set jax_enable_x64"
    ):
        jax.block_until_ready(stage(layer)(a * 1000))


@staging
def test_nests_integers_and_constants(stage):
    def total(slope, data, count):
        result = lw.to_jax(programs.nested)(programs.Line(slope, 1.0), data, count, mode="negate")
        return result["total"], result["rest"]

    data = {"order": jnp.array([2, 0, 1]), "xs": jnp.array(A)}
    both = stage(jax.value_and_grad(total, (0, 1), has_aux=True, allow_int=True))
    value, (slope, by_data) = both(2.0, data, 2)
    assert value == (-63, (4, None, True))
    assert (slope, by_data["xs"].tolist()) == (-31, [-4, 0, -2])


@staging
@pytest.mark.parametrize(("fn", "slope"), [(programs.bisected, 0.25), (programs.cube, 48)])
def test_custom_rules(x64, stage, fn, slope):
    assert stage(jax.grad(lw.to_jax(fn)))(4.0) == pytest.approx(slope)


@staging
def test_python_numbers_and_a_result_that_is_an_integer_on_one_path(stage):
    layer = stage(lw.to_jax(lambda x: max(x, 0)))
    assert [jax.jvp(layer, (x,), (3.0,)) for x in (-1.0, 2.0)] == [(0, 0), (2, 3)]


def test_a_call_that_jit_would_drop_is_refused():
    with pytest.raises(lw.UnsupportedError, match="would never run it"):
        jax.jit(lw.to_jax(lambda x: [x][1]))(1.0)


def test_the_examples_exception_arrives():
    layer, a = jax.vmap(jax.grad(lw.to_jax(root))), jnp.array([1.0, -1.0])
    with pytest.raises(ValueError, match=r"no root of -1\.0") as caught:
        layer(a)
    assert caught.value.example == 1
    text = (
        r"ValueError: no root of -1\.0\nRaised in example 1 at:\n.*programs.py.*line \d+, in root"
    )
    with pytest.raises(FROM_XLA, match=text):
        jax.jit(layer)(a).block_until_ready()


@pytest.mark.parametrize("kind", programs.CHANGES)
def test_outside_values_must_last_from_the_trace(kind):
    fn, given, change = programs.changing(kind)
    layer = jax.jit(lambda x: lw.to_jax(fn)(x, given))
    assert layer(1.0) == layer(1.0) == 2
    change()
    with pytest.raises(FROM_XLA, match="changed since JAX traced the call"):
        layer(1.0).block_until_ready()
    layer.clear_cache()
    assert layer(1.0) == pytest.approx(5)


def pullback(f):
    _, back = jax.vjp(f, 1.0)
    return lambda x: back(x)[0]


LATER = {
    "pullback": (pullback, 6),
    "jitted pullback": (lambda f: jax.jit(pullback(f)), 6),
    "pullback of jit": (lambda f: pullback(jax.jit(f)), 6),
    "pullback of checkpoint": (lambda f: pullback(jax.checkpoint(f)), 6),
    "linearize": (lambda f: jax.linearize(f, 1.0)[1], 6),
    "linearize of jit": (lambda f: jax.linearize(jax.jit(f), 1.0)[1], 6),
    "second order": (lambda f: pullback(jax.jit(jax.grad(f))), 12),
}


@pytest.mark.parametrize(("defer", "slope"), LATER.values(), ids=LATER)
def test_outside_values_must_last_until_the_derivative(defer, slope):
    fn, given, change = programs.changing("element")
    derivative = defer(lambda x: lw.to_jax(fn)(x, given))
    assert derivative(1.0) == slope
    change()
    with pytest.raises((RuntimeError, *FROM_XLA), match=r"reads from outside.*has changed"):
        derivative(1.0).block_until_ready()


def test_a_variable_that_changes_during_the_trace():
    def total(x):
        return sum(lw.to_jax(lambda x: k * x)(x) for k in (1.0, 2.0, 3.0))

    assert total(jnp.ones(())) == 6
    with pytest.raises(FROM_XLA, match="changed since JAX traced the call"):
        jax.jit(total)(1.0).block_until_ready()


def test_a_change_during_the_run():
    table = np.ones(1)
    spoil = lw.callback(lambda x: table.fill(2) or float(x), 0.0)
    with pytest.raises(FROM_XLA, match="changed since JAX traced the call"):
        jax.jit(lw.to_jax(lambda x: spoil(x) * table[0]))(1.0).block_until_ready()


def test_constants_of_other_kinds_are_not_taken_for_changes():
    days, grid = np.array(["2020-01-01", "2020-01-03"], "M8[D]"), np.arange(16.0).reshape(4, 4).T

    def fn(x, word, row):
        return x * len(word) * row.sum() * grid[0, 1] * (days[1] > days[0])

    layer, rows = lw.to_jax(lw.vmap(fn)), lw.examples([np.ones(1), np.ones(2)])
    slopes = jax.jit(jax.grad(lambda x: layer(x, ["a", "bcd"], rows).sum()))
    assert slopes(jnp.ones(2)).tolist() == [4, 24]


@staging
def test_complex_numbers(x64, stage):
    def slopes(f, z, r):
        def loss(z, r):
            first, second = f(z, r)
            return (first * (2 - 3j)).real + second**2

        return jax.vjp(f, z, r)[1]((1 + 2j, 3.0)), jax.jacrev(jax.grad(loss, 1), (0, 1))(z, r)

    point = jnp.array(programs.Z), jnp.array(programs.R)
    found = stage(lambda *x: slopes(lw.to_jax(programs.spiral), *x))(*point)
    close(found, jax.jit(lambda *x: slopes(programs.spiral_closed, *x))(*point))


def test_lengths_that_depend_on_the_data():
    layer, xs = lw.to_jax(programs.positives), jnp.array([1.0, -1.0, 2.0])
    assert layer(xs).tolist() == [1, 4]
    with pytest.raises(lw.UnsupportedError, match="JAX must know it"):
        jax.jit(layer)(xs)
    ramp = lw.to_jax(lambda x, n: x * np.arange(n))
    assert jax.jit(ramp, static_argnums=1)(2.0, 3).tolist() == [0, 2, 4]
    with pytest.raises(lw.UnsupportedError, match="static"):
        jax.jit(ramp)(2.0, 3)


@staging
def test_arguments_are_not_copied(stage, monkeypatch):
    addresses, run = [], Operation.run

    def spy(self, operands, *rest):
        addresses.extend(x.ctypes.data for x in operands)
        return run(self, operands, *rest)

    monkeypatch.setattr(Operation, "run", spy)
    stage(lw.to_jax(lw.vmap(root)))(a := jnp.array(A)).block_until_ready()
    assert addresses == [a.unsafe_buffer_pointer()]


def test_results_are_built_in_xlas_memory(monkeypatch):
    addresses, run = [], Operation.run

    def spy(*args):
        results = run(*args)
        addresses.extend(x.ctypes.data for x in results)
        return results

    def fn(a):
        sparse = np.zeros(50, np.float32)
        sparse[1] = a
        return {"root": root(a), "again": root(a), "sparse": sparse, "turned": a * np.complex64(1j)}

    monkeypatch.setattr(Operation, "run", spy)
    layer, a = lw.to_jax(lw.vmap(fn)), jnp.array(A)
    found = jax.block_until_ready(jax.jit(layer)(a))
    assert {*addresses} == {x.unsafe_buffer_pointer() for x in found.values()}
    close(found, layer(a))


def test_a_large_result_is_not_copied_outside_jit(monkeypatch):
    results, run = [], Operation.run
    monkeypatch.setattr(Operation, "run", lambda *args: results.extend(run(*args)) or results)
    roots = lw.to_jax(lw.vmap(root))(jnp.ones(2**14))
    assert roots.unsafe_buffer_pointer() == results[0].ctypes.data


@pytest.mark.parametrize("transform", [jax.jit, jax.grad])
def test_plain_functions_name_the_bridge(transform):
    for fn in lw.jit(root), lambda a: lw.to_jax(lambda x: x * a)(2.0):
        with pytest.raises(lw.UnsupportedError, match=r"Make one with lw\.to_jax"):
            transform(fn)(2.0)
