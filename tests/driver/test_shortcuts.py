"""The short way through a warm call, in one process and from disk."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

import loopwise as lw
from loopwise.driver import dispatch

SCALE = 2.0


def scaled(x, power=1):
    return SCALE * x**power


def test_a_warm_call_does_not_dispatch_and_sees_every_change(monkeypatch):
    compiled, x = lw.jit(scaled), np.arange(6.0)
    compiled(x)
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "run", None)
        patch.setitem(globals(), "SCALE", 3.0)
        assert compiled(x[:2]).tolist() == [0, 3]
    unaligned = np.frombuffer(b"." + x.tobytes(), float, offset=1)
    for other in x[::2], x.astype(">f8"), x.reshape(2, 3), x.astype(int), unaligned, 1.5:
        compiled(x)
        np.testing.assert_array_equal(compiled(other), scaled(other), strict=True)
    compiled(x)
    assert compiled(x, power=2)[-1] == 50
    monkeypatch.setattr(scaled, "__defaults__", (3,))
    assert compiled(x)[-1] == 250
    with np.errstate(all="raise"), pytest.raises(lw.UnsupportedError, match="error state"):
        compiled(x)


def test_a_warm_function_is_still_traced_inside_another(monkeypatch):
    inner = lw.jit(scaled)
    inner(1.0)
    outer = lw.jit(lambda x: x + inner(1.0))
    assert outer(0.0) == 2
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert outer(0.0) == 5


def test_a_shortcut_makes_no_cycle():
    compiled = lw.jit(scaled)
    compiled(1.0)
    reference = weakref.ref(compiled)
    gc.disable()
    try:
        del compiled
        assert reference() is None
    finally:
        gc.enable()


PROGRAM = """
import numpy as np, loopwise as lw
from loopwise import frontend

translate, count = frontend.translate, []
frontend.translate = lambda *call: count.append(1) or translate(*call)
TABLE = np.array({table})

def helper(x):
    return x + {shift}

def lookup(k):
    return helper(TABLE[k]), k

def first_letter(k):
    return [ord(x) for x in {{"a", "b", "c", "d"}}][0] + k

for fn, keys in (lookup, [0, 1]), (lookup, [0, 1]), (lookup, [0, 9]), (first_letter, [0]):
    try:
        result = np.array(lw.vmap(fn)(np.array(keys))).T.tolist()
        assert result == np.array([fn(k) for k in keys]).tolist()
    except IndexError as error:
        assert error.example == 1 and "index 9" in str(error)
    print(len(count), end=" ")
"""


def test_a_later_process_skips_the_front_end_while_the_guards_hold(tmp_path):
    def translations(seed, **settings):
        (script := tmp_path / "script.py").write_text(PROGRAM.format(**settings))
        environment = {"LOOPWISE_CACHE_DIR": str(tmp_path / "cache"), "PYTHONHASHSEED": str(seed)}
        output = subprocess.check_output([sys.executable, script], env=os.environ | environment)
        return [*map(int, output.split())]

    assert translations(1, table=[1.0, 2.0], shift=1) == [1, 1, 1, 2]
    assert translations(2, table=[5.0, 6.0, 7.0], shift=1) == [0, 0, 1, 2]
    assert translations(3, table=[1.0, 2.0], shift=2) == [1, 1, 1, 2]


def test_a_shortcut_outlives_its_function():
    (compiled := lw.jit(scaled))(1.0)
    call = compiled.__call__
    del compiled
    assert call(np.arange(3), 2).tolist() == [0, 2, 8]


def test_keys_that_are_equal_but_of_other_types():
    table = {1: 2}
    compiled = lw.jit(lambda x: x * isinstance(next(iter(table)), int))
    assert compiled(1.5) == 1.5
    table = {1.0: 2}
    assert compiled(1.5) == 0


def test_a_name_that_was_put_among_the_builtins(monkeypatch):
    compiled = lw.jit(lambda x: x * GAIN)  # noqa: F821
    for gain in 2, 3:
        monkeypatch.setattr("builtins.GAIN", gain, raising=False)
        assert compiled(1.5) == 1.5 * gain


IMPORTING = """
import loopwise as lw
{erf}

def optional(x):
    try:
        import tuning
    except ImportError:
        return x
    return x * getattr(tuning, "SCALE", 2)

def special(x):
    return {call}(x)

assert lw.jit(optional)(1.5) == optional(1.5) and lw.jit(special)(0.0) == 0
"""


def test_modules_that_change_between_processes(tmp_path):
    ways = [("from scipy.special import erf", "erf"), ("import scipy.special", "scipy.special.erf")]
    for tuning, (erf, call) in zip([None, "", "SCALE = 10"], [*ways, ways[0]], strict=True):
        if tuning is not None:
            (tmp_path / "tuning.py").write_text(tuning)
        (tmp_path / "model.py").write_text(IMPORTING.format(erf=erf, call=call))
        environment = os.environ | {"LOOPWISE_CACHE_DIR": str(tmp_path / "cache")}
        subprocess.run(
            [sys.executable, "-Bc", "import model"], cwd=tmp_path, env=environment, check=True
        )
