"""A compilation is used again whenever it fits, and never when it does not."""

import collections
import dataclasses
import functools
import gc
import sys
import types
import weakref

import numpy as np
import pytest

import loopwise as lw
from loopwise import frontend
from loopwise.driver import pipeline
from tests.oracle import assert_close, assert_same

XS = np.linspace(-1, 2, 9)
SCALE = 2.0
THIS = sys.modules[__name__]


def helper(x):
    return x + 1


@pytest.fixture
def compilations(monkeypatch):
    calls, translate = [], frontend.translate

    def counting(*args):
        calls.append(None)
        return translate(*args)

    monkeypatch.setattr(frontend, "translate", counting)
    return calls


SIZES = [3, 1, 0, 2, 1000, 17]


@pytest.mark.parametrize(
    "call",
    [
        lambda n: lw.vmap(lambda x: x + 1)(np.arange(n)),
        lambda n: lw.vmap(lambda x, y: x[0] + y)(np.ones((n, 3), int), np.arange(n)),
        lambda n: lw.vmap(lambda x: x[0], in_axes=1)(np.arange(1, 2 * n + 1).reshape(2, n)),
        lambda n: lw.pfor(lambda i: i + 1, n),
        lambda n: lw.for_loop(lambda i: i + 1, np.int64, n),
        lambda n: lw.jit(lambda xs: lw.vmap(lambda x: x + 1)(xs))(np.arange(n)),
        lambda n: lw.jit(lambda n: lw.pfor(lambda i: i + 1, n))(n),
        lambda n: lw.jit(lambda xs: lw.scan(lambda c, x: (c, x + 1), 0, xs)[1])(np.arange(n)),
        lambda n: (lambda xs: lw.pfor(lambda i: xs[i] + 1, n))(np.arange(n)),
    ],
)
def test_new_batch_size(compilations, call):
    for n in SIZES:
        assert_close(call(n), np.arange(1, n + 1))
    assert len(compilations) == 1


def test_new_trip_count(compilations):
    def fn(x, shared):
        for _ in range(captured):
            x += 1
        return lw.for_each_index(shared, lambda i, x: x + 1, (x,))[0]

    for captured in SIZES:
        assert lw.vmap(fn, (0, None))(np.arange(2), captured)[0] == 2 * captured
    assert len(compilations) == 1


def test_new_captured_float_or_array_in_a_fresh_lambda(compilations):
    for scale in [2.0, 0.0, -0.0, 1.0, np.inf, np.nan]:
        table = np.full(3, scale)
        assert_same(lambda x: (1 / (x * scale), table[1]), XS)
    assert len(compilations) == 1


def test_threads_do_not_recompile(compilations):
    for threads in [1, 2, None]:
        assert_close(lw.vmap(lambda x: -x, threads=threads)(XS), -XS)
    assert len(compilations) == 1


def test_alternating_dtypes_compile_once_each(compilations):
    for dtype in [float, int] * 3:
        assert_same(lambda x: x * 3, XS.astype(dtype))
    assert len(compilations) == 2


def watcher(fn):
    """A check, to repeat after each edit, that one compiled `fn` still matches the plain one."""
    mapped = lw.vmap(fn)
    return lambda: assert_close(mapped(XS), np.stack([fn(x) for x in XS]))


def test_edited_global(monkeypatch):
    check = watcher(lambda x: np.float32(x) * SCALE)
    for value in [2.0, 3.0, 3, True, np.float64(3), 1j, np.arange(2), np.arange(3), 2.0]:
        monkeypatch.setattr(THIS, "SCALE", value)
        check()
    monkeypatch.delattr(THIS, "SCALE")
    with pytest.raises(NameError, match="SCALE"):
        lw.vmap(lambda x: x * SCALE)(XS)


def test_global_that_comes_to_hide_a_builtin(monkeypatch):
    check = watcher(lambda x: abs(x))
    check()
    monkeypatch.setattr(THIS, "abs", helper, raising=False)
    check()


def test_edited_closure_values():
    check = watcher(lambda x: np.full(size, x) if mode == "fill" else np.arange(size) * x)
    for size, mode in [(2, "fill"), (3, "fill"), (3, "ramp"), (2, None), (2, "fill")]:
        check()


@pytest.mark.parametrize("size", [2, 500])
def test_captured_array_edited_in_place(size):
    table, shape = np.ones(size), np.array([2])
    check = watcher(lambda x: np.full(shape[0], x * table[1] + table.sum()))
    check()
    table[1] = 5
    check()
    shape[0] = 3
    check()


def test_edited_containers():
    weights, settings = [1.0, 2.0], {"gain": 2}
    check = watcher(lambda x: sum(w * x for w in weights) + settings.get("bias", 0) * len(settings))
    check()
    weights[0] = 5.0
    check()
    weights.append(3.0)
    check()
    settings["bias"] = 4
    check()
    del settings["gain"]
    check()


def test_edited_attributes():
    class Model:
        gain = 2.0

        @property
        def offset(self):
            return self.inner.offset

        def apply(self, x):
            return x * self.gain + self.offset

    model = Model()
    model.inner = types.SimpleNamespace(offset=1.0)
    check = watcher(lambda x: model.apply(x))
    check()
    for owner, name, value in [
        (Model, "gain", 3.0),
        (model, "gain", 4.0),
        (model.inner, "offset", 7),
        (model, "inner", types.SimpleNamespace(offset=np.ones(2))),
        (Model, "offset", property(lambda self: 9)),
        (Model, "apply", lambda self, x: x - self.gain),
        (model, "apply", helper),
    ]:
        setattr(owner, name, value)
        check()


def test_edited_module():
    module = types.ModuleType("settings")
    check = watcher(lambda x: module.function(x) * module.gain)
    for module.function, module.gain in [(abs, 2.0), (abs, 3.0), (np.floor, 3.0), (np.ceil, 3.0)]:
        check()


def test_edited_defaults():
    def fn(x, gain=2.0, *, bias=1):
        return x * gain + bias

    check = watcher(fn)
    check()
    fn.__defaults__ = (5.0,)
    check()
    fn.__kwdefaults__["bias"] = 3
    check()


def test_redefined_helper(monkeypatch):
    def shifted(by):
        return lambda x: x + by

    check = watcher(lambda x: helper(x) * 2)
    check()
    monkeypatch.setattr(helper, "__code__", (lambda x: x * 7).__code__)
    check()
    partials = [functools.partial(max, bound) for bound in (0.5, 1.5)]
    for function in [lambda x: x - 1, shifted(2), shifted(3), *partials, lw.jit(shifted(4))]:
        monkeypatch.setattr(THIS, "helper", function)
        check()


def test_edited_global_of_a_function_without_source():
    namespace = {"gain": 2.0}
    exec("def fn(x): return x * gain", namespace)
    check = watcher(namespace["fn"])
    check()
    namespace["gain"] = 3.0
    check()


def test_captures_that_stop_being_the_same_object():
    a = b = np.ones(3)
    check = watcher(lambda x: x * a + b + (a is b))
    check()
    b = np.zeros(3)
    check()
    a = b
    check()


def test_same_function_with_other_axes_or_errors():
    def fn(x):
        return x * 2

    square = np.arange(9.0).reshape(3, 3)
    assert_close(lw.vmap(fn)(square), square * 2)
    assert_close(lw.vmap(fn, in_axes=1)(square), square.T * 2)
    assert_close(lw.vmap(fn, out_axes=1)(square), square.T * 2)
    assert lw.vmap(fn, errors="mask")(square)[1].all()
    assert_close(lw.vmap(fn)(square), square * 2)


def test_arguments_and_captures_are_not_kept_alive():
    def call():
        table, xs = np.ones(1000), np.arange(1000)
        result = lw.vmap(lambda k: table[k])(xs)
        return [weakref.ref(array) for array in (table, xs, result)]

    references = call()
    gc.collect()
    assert [reference() is None for reference in references] == [True] * 3


def test_replaced_objects_that_are_called_when_compiling_are_seen():
    for factor in (2.0, 3.0):
        line = np.poly1d([factor, 0])
        cached = functools.cache(lambda n, factor=factor: n * factor)
        assert_close(lw.vmap(lambda x: x + cached(2))(XS), XS + 2 * factor)
        assert_close(lw.vmap(lambda x: x + line(2))(XS), XS + 2 * factor)


def test_without_source_equal_traces_share_their_code_but_not_their_errors(monkeypatch):
    def failing(kind):
        def fail():
            raise kind("no")

        return fail

    built, build = [], pipeline.build
    monkeypatch.setattr(pipeline, "build", lambda *x: built.append(1) or build(*x))
    scope = {"lw": lw, "scale": 2.5}
    exec("def f(x): return lw.cond(x > 5, fail, lambda: x * scale)", scope)
    mapped = lw.vmap(scope["f"])
    for kind in (KeyError, OSError):
        scope["fail"] = failing(kind)
        assert_close(mapped(XS), XS * 2.5)
        with pytest.raises(kind) as raised:
            mapped(XS * 3)
        assert raised.value.example == 8 and len(raised.value.__notes__) == 1
    assert len(built) == 1
    scope["scale"] = 4.0
    assert_close(mapped(XS), XS * 4)


def test_the_defaults_of_a_dataclass():
    gain, options = 2.0, types.SimpleNamespace(scale=1.0)

    class Holder:
        scale = 1.0

    @dataclasses.dataclass
    class Model:
        holder: Holder = Holder()  # noqa: RUF009
        rate: float = 0.5
        made: float = dataclasses.field(default_factory=lambda: gain * options.scale)
        fixed: float = dataclasses.field(default=1.0, init=False)
        named: float = dataclasses.field(default=1.0, kw_only=True)

    def fn(x):
        model = Model()
        return x * model.holder.scale + model.rate + model.made + model.fixed + model.named

    edits = [
        lambda: setattr(Model.holder, "scale", 3.0),
        lambda: setattr(
            Model.__init__, "__defaults__", (Holder(), 7, Model.__init__.__defaults__[2])
        ),
        lambda: setattr(Model.__init__, "__defaults__", (Holder(), 7, 8.0)),
        lambda: setattr(Model, "fixed", 5.0),
        lambda: setattr(Model, "rate", 9.0),
        lambda: Model.__init__.__kwdefaults__.update(named=4.0),
    ]
    assert_sees(fn, [lambda: setattr(options, "scale", 2.0), *edits])


def assert_sees(fn, edits):
    compiled, xs = lw.vmap(fn, backend="numpy"), np.arange(3.0)
    for edit in (lambda: None, *edits):
        edit()
        np.testing.assert_array_equal(compiled(xs), [fn(x) for x in xs])


def test_the_defaults_of_a_named_tuple():
    table, offset = np.ones(2), [1.0]
    Point = collections.namedtuple("Point", "x table y", defaults=[table, 2.0])

    class Shifted(Point):
        def __new__(cls, x):
            return super().__new__(cls, x + offset[0])

    edits = [
        lambda: table.fill(3),
        lambda: offset.insert(0, 5.0),
        lambda: setattr(Point.__new__, "__defaults__", (table + 1, 6.0)),
    ]
    assert_sees(lambda x: Point(x).table[1] * x + Point(x=x).y, edits)
    assert_sees(lambda x: Shifted(x).x * Shifted(x).y, edits)


@pytest.mark.parametrize("attribute", ["__defaults__", "__kwdefaults__"])
def test_a_default_that_is_taken_away_is_missing(attribute):
    def fn(x, a=2.0, *, b=3.0):
        return x * a + b

    compiled = lw.jit(fn)
    assert compiled(1.0) == 5
    setattr(fn, attribute, None)
    with pytest.raises(TypeError, match="missing 1 required"):
        compiled(1.0)
