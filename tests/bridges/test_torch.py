"""Each transformation of a layer must equal the same one of a closed form in PyTorch."""

import copy
import pickle

import numpy as np
import pytest

import loopwise as lw
from loopwise.bridges.operations import Operation
from tests.bridges import programs
from tests.bridges.programs import A, root, scaled, scaled_closed

torch = pytest.importorskip("torch")
func, close = torch.func, torch.testing.assert_close
pytestmark = [pytest.mark.bridges, pytest.mark.usefixtures("quick_code")]


def leaf(x, dtype=torch.float64):
    return torch.tensor(x, dtype=dtype, requires_grad=True)


def summed(f):
    return lambda *args: f(*args).sum()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_backward(dtype):
    a = leaf(A, dtype)
    roots = lw.to_torch(lw.vmap(root))(a)
    roots.sum().backward()
    close(roots, a.sqrt())
    close(a.grad, 0.5 / a.sqrt())


def test_backward_to_the_third_order():
    a = leaf(2.0)
    y = lw.to_torch(root)(a)
    for _ in range(3):
        (y,) = torch.autograd.grad(y, a, create_graph=True)
    close(y, 3 / 8 * a**-2.5)


TRANSFORMS = {
    "grad": lambda f, w, a: func.grad(f, (0, 1))(w, a[1]),
    "jvp": lambda f, w, a: func.jvp(f, (w, a[1]), (w, a[0])),
    "vjp": lambda f, w, a: func.vjp(f, w, a[1])[1](a[2]),
    "vmap": lambda f, w, a: func.vmap(f, (1, 0))(torch.outer(w, a), a),
    "vmap of grad": lambda f, w, a: func.vmap(func.grad(f), (None, 0))(w, a),
    "grad of vmap": lambda f, w, a: func.grad(summed(func.vmap(f, (None, 0))))(w, a),
    "jacrev": lambda f, w, a: func.jacrev(func.vmap(f, (None, 0)), 1)(w, a),
    "jacfwd": lambda f, w, a: func.jacfwd(f)(w, a[1]),
    "hessian": lambda f, w, a: func.hessian(f, (0, 1))(w, a[1]),
    "jacfwd of jacfwd": lambda f, w, a: func.jacfwd(func.jacfwd(f, 1), 1)(w, a[1]),
    "jacrev of jacfwd": lambda f, w, a: func.jacrev(func.jacfwd(f, 1), 1)(w, a[1]),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_torch_func(transform):
    w, a = torch.tensor([1.5, -2.0], dtype=torch.float64), torch.tensor(A)
    close(transform(lw.to_torch(scaled), w, a), transform(scaled_closed, w, a))


def test_dual_tensors():
    forward_ad, a = torch.autograd.forward_ad, torch.tensor(A)
    with forward_ad.dual_level():
        roots = lw.to_torch(lw.vmap(root))(forward_ad.make_dual(a, a))
        close(forward_ad.unpack_dual(roots).tangent, a.sqrt() / 2)


@pytest.mark.parametrize(
    ("fn", "slope"), [(programs.bisected, 0.25), (programs.cube, 48), (lw.grad(root), -1 / 32)]
)
def test_custom_rules_and_gradients_are_layers(fn, slope):
    lw.to_torch(fn)(a := leaf(4.0)).backward()
    assert a.grad.item() == pytest.approx(slope)


def test_nests_integers_and_constants():
    line, xs = programs.Line(leaf(2.0), 1.0), leaf(A)
    data = {"order": torch.tensor([2, 0, 1]), "xs": xs}
    result = lw.to_torch(programs.nested)(line, data, 2, mode="negate", shift=np.float64(0.5))
    assert result == {"total": -63.5, "rest": (4, None, True)}
    assert not result["rest"][0].requires_grad
    result["total"].backward()
    assert (line.slope.grad, xs.grad.tolist()) == (-31, [-4, 0, -2])


def test_mapped_lists_and_arrays_are_constants():
    w, layer = leaf([1.0, 2.0]), lw.to_torch(lw.vmap(scaled, (None, 0)))
    layer(w, [1.0, 4.0]).sum().backward()
    layer(w, a=np.array([9.0])).sum().backward()
    close(w.grad, torch.tensor([6.0, 56.0]).double())


def test_lengths_that_depend_on_the_data():
    xs, layer = leaf([[1.0, -1.0], [2.0, 3.0]]), lw.to_torch(programs.positives)
    assert layer(xs[0]).tolist() == [1]
    ragged = lw.to_torch(lw.vmap(programs.positives))(xs)
    assert (ragged.values.tolist(), ragged.offsets.tolist()) == ([1, 4, 9], [0, 1, 3])
    with pytest.raises(lw.UnsupportedError, match="depends on the data"):
        layer(xs[0]).sum().backward()
    with pytest.raises(lw.UnsupportedError, match="cannot stack"):
        func.vmap(layer)(xs)


def test_a_result_that_is_an_integer_on_this_path():
    lw.to_torch(lambda x: max(x, 0))(x := leaf(-1.0)).backward()
    assert x.grad == 0


def test_torch_compile_leaves_a_layer_as_it_is():
    layer, a = lw.to_torch(root), leaf(4.0)
    torch.compile(lambda a: 2 * layer(a + 5), backend="eager")(a).backward()
    assert a.grad.item() == pytest.approx(1 / 3)


def test_an_unused_result_adds_no_nan():
    lw.to_torch(lambda x: (x * 2, np.sqrt(x)))(x := leaf(0.0))[0].backward()
    assert x.grad == 2


def test_a_result_never_shares_an_arguments_memory():
    lw.to_torch(lambda x: x)(x := torch.ones(3)).zero_()
    assert x.tolist() == [1, 1, 1]


def test_nothing_is_copied(monkeypatch):
    addresses, run = [], Operation.run

    def spy(self, operands):
        results = run(self, operands)
        addresses.extend(x.ctypes.data for x in (*operands, *results))
        return results

    monkeypatch.setattr(Operation, "run", spy)
    roots = lw.to_torch(lw.vmap(root))(a := torch.tensor(A)[::2])
    assert addresses == [a.data_ptr(), roots.data_ptr()]


@pytest.mark.parametrize("layer", [lw.to_torch(lw.vmap(root)), func.vmap(lw.to_torch(root))])
def test_the_examples_exception_arrives(layer):
    with pytest.raises(ValueError, match=r"no root of -1\.0") as caught:
        layer(leaf([1.0, -1.0]))
    assert caught.value.example == 1


def test_masked_examples():
    roots, succeeded = lw.to_torch(lw.vmap(root, errors="mask"))(a := leaf([4.0, -1.0]))
    roots[succeeded].sum().backward()
    assert a.grad.tolist() == [0.25, 0]


@pytest.mark.parametrize("kind", programs.CHANGES)
def test_outside_values_are_fresh_and_must_last_until_backward(kind):
    fn, given, change = programs.changing(kind)
    layer, x = lw.to_torch(fn), leaf(1.0)
    before = layer(x, given)
    (slope,) = torch.autograd.grad(before, x, create_graph=True)
    assert slope == 6
    change()
    for stale in before, slope:
        with pytest.raises(RuntimeError, match="changed between the call and its derivative"):
            stale.backward()
    assert torch.autograd.grad(layer(x, given), x)[0].item() == pytest.approx(15)


def test_outside_values_must_last_until_the_pullback_of_a_jvp():
    fn, given, change = programs.changing("element")
    layer, one = lw.to_torch(fn), torch.ones((), dtype=torch.float64)
    _, pullback = func.vjp(lambda t: func.jvp(lambda x: layer(x, given), (one,), (t,))[1], one)
    assert pullback(one) == (6,)
    change()
    with pytest.raises(RuntimeError, match="changed between the call and its derivative"):
        pullback(one)


def test_complex_numbers():
    z, r = leaf([programs.Z, -programs.Z], torch.complex128), leaf([programs.R] * 2)
    layer = lw.to_torch(lw.vmap(programs.spiral))
    close(layer(z, r), programs.spiral_closed(z, r))
    assert torch.autograd.gradcheck(layer, (z, r), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(layer, (z, r))


def test_the_batches_of_torch_autograd_are_refused():
    with pytest.raises(lw.UnsupportedError, match=r"(?s)vectorize=True.*torch\.func\.jacrev"):
        torch.autograd.functional.jacobian(lw.to_torch(np.sin), leaf([1.0, 2.0]), vectorize=True)


def test_modules_and_short_floats_are_named():
    linear, x = torch.nn.Linear(2, 2), torch.ones(2)
    for fn in lambda m, x: m(x), lambda m, x: m.weight @ x, lambda m, x: linear(x):
        with pytest.raises(lw.UnsupportedError, match=r"(?s)nn\.Module.*named_param") as caught:
            lw.to_torch(fn)(linear, x)
        assert caught.value.location.file == __file__
    layer = lw.to_torch(lambda p, x: p["weight"] @ x + p["bias"])
    close(layer(dict(linear.named_parameters()), x), linear(x))
    with pytest.raises(lw.UnsupportedError, match=r"(?s)bfloat16.*\.float\(\)"):
        double(x.bfloat16())


def test_a_plain_function_names_a_dtype_that_numpy_lacks():
    for dtype in torch.bfloat16, torch.float8_e5m2:
        x = torch.ones(2).to(dtype)
        for call in lw.jit(np.sum), lw.vmap(abs):
            with pytest.raises(lw.UnsupportedError, match=rf"(?s){dtype}.*\.float\(\)"):
                call(x)


def test_draws_from_a_seed():
    x = leaf([2.0, 2.0])
    lw.to_torch(lw.vmap(programs.noisy))(x, torch.arange(2)).sum().backward()
    assert x.grad.tolist() == pytest.approx([programs.noisy(1.0, seed) for seed in range(2)])


def test_what_a_layer_cannot_do_is_refused():
    rng, tally, x = np.random.default_rng(0), np.zeros(1), leaf([1.0])

    def count(x):
        tally[0] += 1
        return x

    for fn, cause in [
        (lw.vmap(lambda x: x * rng.random(), randomness="different"), "shared random generator"),
        (lambda x: x * rng.random(), "outside itself"),
        (lw.vmap(count), "outside itself"),
        (lambda x: (x, "text"), "holds a str"),
    ]:
        with pytest.raises(lw.UnsupportedError, match=cause):
            lw.to_torch(fn)(x)
    assert tally == 0
    with pytest.raises(ValueError, match="leave out inplace"):
        lw.to_torch(lw.jit(count, inplace=("x",)))
    with pytest.raises(ValueError, match='use errors="mask"'):
        lw.to_torch(lw.vmap(root, errors="collect"))
    with pytest.raises(TypeError, match="not on meta"):
        lw.to_torch(root)(torch.ones((), device="meta"))


def test_plain_functions_name_the_bridge():
    plain, a = lw.vmap(root), torch.tensor(A)
    weight = leaf(2.0)
    for call in (
        lambda: plain(leaf(A)),
        lambda: func.vmap(plain)(a[None]),
        lambda: func.jvp(plain, (a,), (a,)),
        lambda: lw.jit(lambda x: x * weight)(1.0),
        lambda: lw.to_torch(lambda x: x * np.asarray(weight))(a),
    ):
        with pytest.raises(lw.UnsupportedError, match=r"Make one with lw\.to_torch"):
            call()
    with torch.no_grad():
        np.testing.assert_allclose(plain(leaf(A)), A**0.5)


@lw.to_torch
def double(x):
    return 2 * x


def test_layers_are_functions():
    class Model:
        scale = 3.0

        @lw.to_torch
        def forward(self, x):
            return self.scale * double(x)

    assert Model().forward(leaf(1.0)) == 6
    assert double.__name__ == "double"
    for twin in copy.deepcopy(double), pickle.loads(pickle.dumps(double)):
        assert twin(leaf(1.0)) == 2
