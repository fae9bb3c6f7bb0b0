"""A program past the limit on size is refused before most of it has been traced."""

import importlib

import numpy as np
import pytest

import loopwise as lw
from loopwise.frontend import limits
from loopwise.frontend.trace import state
from loopwise.transforms import cutting
from tests.oracle import assert_same


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text):
        (tmp_path / f"{tmp_path.name}.py").write_text(f"import math\n{text}\n")
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(tmp_path.name).f

    return load


def tree(n, k, x):
    return x * k if n < 2 else tree(n - 1, 2 * k, x) + tree(n - 2, 2 * k + 1, x)


def logged(n, x, log):
    log.append(x)
    return x if n < 2 else logged(n - 1, x + 1, log) + logged(n - 2, 2 * x, log)


def table(x):
    return sum([[x * i + j for i in range(300)] for j in range(300)][-1])


def assert_refused_early(fn, monkeypatch):
    traces, start = [], state.Trace.__init__
    monkeypatch.setattr(
        state.Trace, "__init__", lambda *a, **k: traces.append(a[0]) or start(*a, **k)
    )
    with pytest.raises(lw.UnsupportedError, match="too large"):
        lw.vmap(fn)(np.ones(2))
    assert sum(trace.size for trace in traces) < 0.2


@pytest.mark.parametrize("fn", [lambda x: tree(18, 1, x), lambda x: logged(18, x, []), table])
def test_what_is_too_large_to_unroll_runs_as_a_loop(fn):
    xs = np.array([1.0, 2.0])
    assert np.allclose(lw.vmap(fn)(xs), [fn(x) for x in xs], rtol=1e-12)


def test_long_function(load, monkeypatch):
    assert_refused_early(load("def f(x):" + "\n x += 1" * (limits.STATEMENTS + 1)), monkeypatch)


def test_recursion_on_constants_is_shared():
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    assert lw.vmap(lambda x: x * fib(30))(np.ones(1)) == [832040]


def test_long_run_of_array_ops_is_cut_into_functions(monkeypatch):
    monkeypatch.setattr(cutting, "PIECE", 40)

    def layers(x):
        x = x.reshape(6, 6)
        first = np.broadcast_to(x[0] * 2, (6, 6))
        for k in (1, 2, 3, 4):
            wider = np.concatenate([x, np.tanh(x @ first) + k])
            x[k] = wider.max(0) / wider.sum()
            x = x.T + wider[3:9]
        return x, first

    pieces, make = [], cutting._function
    monkeypatch.setattr(cutting, "_function", lambda *args: pieces.append(args) or make(*args))
    x = np.linspace(0, 1, 36)
    np.testing.assert_allclose(lw.jit(lambda x: layers(x.copy()))(x), layers(x.copy()), 1e-12)
    assert len(pieces) > 3


def test_long_run_of_checks_is_cut_into_functions(load, monkeypatch):
    monkeypatch.setattr(cutting, "PIECE", 8)
    lines = (f"\n y = math.sqrt(y + {k}) / (y - {k}.5) + x" for k in range(1, 20))
    fn = load("def f(x):\n y = float(x)" + "".join(lines) + "\n return y")
    assert_same(fn, np.array([30.0, 40, 50]))
    with pytest.raises(ZeroDivisionError) as caught:
        lw.vmap(fn, strategy="lanes")(np.array([30, 1.5, 40]))
    assert caught.value.example == 1
    assert "(y - 1.5)" in caught.value.__notes__[0]
