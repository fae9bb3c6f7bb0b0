"""Finding the source of a function, and never compiling source that was not loaded."""

import functools
import runpy
import subprocess
import sys

import numpy as np
import pytest

import loopwise as lw
from loopwise.frontend import limits
from tests.frontend.cases import INTS
from tests.oracle import assert_refused, assert_same

HALVE = """\
def halve(n):
    while n > 2:
        n //= 2
    return n + 1
"""


def doubled(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        result = fn(*args, **kwargs)
        return 2 * result if result > 0 else result

    return wrapper


@doubled
@doubled
def decorated(n):
    return n if n % 2 else -n


class Scaler:
    __bias = 1

    def __init__(self, factor):
        self.__factor = factor

    def __call__(self, n):
        return n * self.__factor if n > 0 else self.__bias + n

    @staticmethod
    def text(n):
        lines = """
not indented"""
        return n + len(lines) if n else n


def without_source(text, name):
    namespace = {"np": np, "lw": lw}
    exec(text, namespace)
    return namespace[name]


def from_file(path, text, name):
    path.write_text(text, encoding="utf-8")
    return runpy.run_path(str(path))[name]


def test_lambdas_on_one_line():
    for fn in (lambda n: n or 1, lambda n: n or 2, (lambda k: lambda n: n or k)(3), lambda n: 4):
        assert_same(fn, INTS)


def test_lambda_after_non_ascii_text():
    functions = {"αβγ": lambda θ: θ or 1, "δ": lambda θ: θ or 2}
    for fn in functions.values():
        assert_same(fn, INTS)


def test_lambda_as_a_default_of_a_lambda():
    assert_same(lambda n, f=lambda n: n or 5: f(n) or 6, INTS)


@pytest.mark.parametrize(
    "fn",
    [
        decorated,
        Scaler(3),
        Scaler(3).__call__,
        Scaler.text,
        functools.partial(Scaler.__call__, Scaler(2)),
        np.vectorize(decorated),
        abs,
        np.square,
    ],
)
def test_kinds_of_callable(fn):
    assert_same(fn, INTS)


def test_arithmetic_without_source():
    text = "def f(n): return np.maximum(n, 2) ** 2 + np.sum(np.ones(3) * n)"
    assert_same(without_source(text, "f"), INTS)


def test_combinators_without_source():
    text = """def f(n):
        (n,) = lw.while_loop(lambda n: n > 2, lambda n: (n // 2,), (n,))
        return lw.cond(n > 0, lambda: n + 1, lambda: -n)"""
    assert_same(without_source(text, "f"), INTS)


def test_while_without_source_says_why():
    error = assert_refused(without_source(HALVE, "halve"), INTS, match="source of `halve`")
    assert "lw.while_loop" in error.rewrite


def test_helper_with_source_called_from_a_function_without():
    helper_of = without_source("make = lambda helper: lambda n: helper(n) + 1", "make")
    assert_same(helper_of(lambda n: n * 2), INTS)
    assert_refused(helper_of(decorated), INTS, match="source of `<lambda>`")


def test_edited_global_is_seen_without_source():
    fn = without_source("SCALE = 2.0\ndef f(n): return SCALE * n", "f")
    assert_same(fn, INTS)
    fn.__globals__["SCALE"] = 3.0
    assert_same(fn, INTS)


@pytest.mark.parametrize(
    "text",
    [
        "rng = np.random.default_rng(0)\ndef f(n): return n + rng.random()",
        "seen = [0]\ndef f(n):\n    seen[0] += 1\n    return n + seen[0]",
    ],
)
def test_shared_state_is_refused_without_source(text):
    assert_refused(without_source(text, "f"), INTS, match="rng|seen|source")


@pytest.mark.parametrize(
    ("old", "new"),
    [("+ 1", "+ 2"), ("+ 1", "- 1"), ("n > 2", "n < 2"), ("while", "if   "), ("def", "def (")],
)
def test_file_edited_after_import(tmp_path, old, new):
    path = tmp_path / "edited.py"
    halve = from_file(path, HALVE, "halve")
    path.write_text(HALVE.replace(old, new))
    assert_refused(halve, INTS, match="`halve`.*changed")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if n:\n  n += 1\n else:\n  n += 2", "if n:\n  n += 1\n if 1:\n  n += 2"),
        ("while n > 0:\n  n -= 2\n  break", "while n > 0:\n  n -= 2\n  pass "),
        ("n = 1 if n else 2", "n = 1 if n else 2.0"),
    ],
)
def test_edit_that_changes_little_but_jumps(tmp_path, old, new):
    path, template = tmp_path / "edited.py", "def f(n):\n {}\n return n\n"
    fn = from_file(path, template.format(old), "f")
    path.write_text(template.format(new))
    assert_refused(fn, INTS, match="changed")


def test_edit_elsewhere_in_the_file(tmp_path):
    path = tmp_path / "edited.py"
    halve = from_file(path, HALVE, "halve")
    path.write_text(HALVE + "other = 1\n")
    assert_same(halve, INTS)


def test_file_reloaded_after_an_edit(tmp_path):
    for text in (HALVE, HALVE.replace("+ 1", "+ 20")):
        assert_same(from_file(tmp_path / "reloaded.py", text, "halve"), INTS)


def test_long_chain_of_branches(tmp_path):
    def chain(length):
        cases = "".join(f"    elif n == {k}: return {k * k}\n" for k in range(length))
        text = f"def f(n):\n    if n < 0: return 1\n{cases}    return 0\n"
        return from_file(tmp_path / f"chain{length}.py", text, "f")

    assert_same(chain(limits.BRANCH_DEPTH // 2), INTS)
    assert_refused(chain(limits.BRANCH_DEPTH + 1), INTS, match=str(limits.BRANCH_DEPTH))


@pytest.mark.parametrize("flags", [[], ["-OO"]])
def test_script(tmp_path, flags):
    script = tmp_path / "script.py"
    script.write_text(
        "from __future__ import annotations\nimport loopwise as lw\n"
        "def f(n: Undefined):\n    'Documented.'\n    assert n < 9 or __debug__\n"
        "    while n > 2:\n        n //= 2\n    return n\n"
        "print(lw.vmap(f)([1, 9]))\n"
    )
    run = subprocess.run([sys.executable, *flags, script], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("[1 2]\n", "")


TYPED = f"import loopwise as lw\n{HALVE}\nprint('got', lw.vmap(halve)([1, 9]))\n"


def test_the_command_of_python_dash_c():
    for text, expected in ((TYPED, "[2 3]"), (TYPED.replace("+ 1", "+ 2"), "[3 4]")):
        run = subprocess.run([sys.executable, "-c", text, "extra"], capture_output=True, text=True)
        assert (run.stdout, run.stderr) == (f"got {expected}\n", "")


@pytest.mark.skipif(sys.version_info < (3, 13), reason="the prompt keeps no source before 3.13")
def test_the_prompt():
    typed = f"{TYPED}lw.vmap(lambda n: 1 // n)([0])\n"
    run = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True)
    assert "got [2 3]" in run.stdout, run.stderr
    assert "in <lambda>\n    lw.vmap(lambda n: 1 // n)([0])" in run.stderr.partition("Raised in")[2]


@pytest.mark.skipif(sys.version_info < (3, 13), reason="new in 3.13")
def test_the_console_of_the_new_prompt():
    from _pyrepl.console import InteractiveColoredConsole

    console = InteractiveColoredConsole(scope := {})
    for k, text in enumerate((HALVE, "a = 1; outer = lambda n: halve(n) if n else a")):
        console.runsource(text, f"<python-input-{k}>")
    assert_same(scope["outer"], INTS)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    module = pytest.importorskip("IPython.core.interactiveshell")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = module.InteractiveShell.instance()
    shell.history_manager.end_session()
    yield shell
    module.InteractiveShell.clear_instance()


def test_functions_defined_under_the_time_magic(shell):
    for cell in (
        f"%%time\n{HALVE}first = halve",
        f"%%time\n{HALVE.replace('+ 1', '+ 2')}",
        "%time last =  lambda n: first(n) if n  else halve(n)",
        "inline = %time lambda n: n or 3",
    ):
        shell.run_cell(cell, store_history=True).raise_error()
    for name in ("first", "halve", "last", "inline"):
        assert_same(shell.user_ns[name], INTS)


@pytest.mark.parametrize(
    "cell",
    [
        "%timeit -n1 -r 1 -q -o kept.append(lambda n: n if n > 1  else 3)",
        "%timeit -n 1 -r1 step = 3; kept.append(lambda n: n if n > 1 else step)",
        f"%%timeit -n1 -r1\n{HALVE}kept.append(halve)",
        "%%timeit -n1 -r1 step = 3; first = lambda n: n or step\n"
        "def second(n):\n    return first(n) if n < step else third(n)\n"
        "def third(n):\n    return sum(k for k in range(n) if k != step)\n"
        "kept.append(second)",
    ],
)
def test_functions_defined_under_the_timeit_magic(shell, cell):
    shell.user_ns["kept"] = kept = []
    shell.run_cell(cell, store_history=True).raise_error()
    assert_same(kept[0], INTS)


def test_errors_show_the_line_that_was_typed(shell):
    for k in (1, 2):
        cell = f"%%time\ndef f{k}(n):\n    return [{k} // int(n) for _ in 'a']"
        shell.run_cell(cell, store_history=True).raise_error()
    for k in (1, 2):
        with pytest.raises(ZeroDivisionError) as caught:
            lw.vmap(shell.user_ns[f"f{k}"])([1, 0])
        assert caught.value.__notes__[0].endswith(f"return [{k} // int(n) for _ in 'a']")


def test_typed_source_travels_with_a_pickle(shell):
    cloudpickle = pytest.importorskip("cloudpickle")
    shell.run_cell(f"%%time\n{HALVE}", store_history=True).raise_error()
    sent = cloudpickle.dumps(lw.vmap(shell.user_ns["halve"]))
    shell.history_manager.input_hist_parsed.clear()
    assert cloudpickle.loads(sent)([1, 9]).tolist() == [2, 3]


def test_notebook_cells(shell):
    def run(cell):
        shell.run_cell(cell, store_history=True).raise_error()

    run(f"import numpy as np\n%config PlainTextFormatter.pprint = False\n{HALVE}")
    run("def outer(n):\n    return np.abs(halve(n)) if n else n\nlast = lambda n: outer(n) or 7")
    assert_same(shell.user_ns["last"], INTS)
    run(HALVE.replace("+ 1", "+ 20"))
    assert_same(shell.user_ns["last"], INTS)


def test_without_source_an_error_is_raised_only_if_an_example_gets_to_it():
    scope = {"lw": lw}
    exec("def no(): raise KeyError('no')\ndef f(x): return lw.cond(x > 5, no, lambda: x)", scope)
    assert lw.vmap(scope["f"])(np.ones(3)).tolist() == [1, 1, 1]
    with pytest.raises(KeyError) as caught:
        lw.vmap(scope["f"])([1.0, 9.0])
    assert caught.value.example == 1
