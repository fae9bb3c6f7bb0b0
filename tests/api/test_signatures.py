"""What editors and type checkers know of the options."""

import inspect
import os
import pathlib
import re
import subprocess
import sys

import pytest

import loopwise as lw

RIGHT = """\
lw.vmap(f, (0, None), strategy="threads", errors="mask", fill=np.nan, threads=np.int64(2))(1)
lw.vmap(fn=f, executor=ThreadPoolExecutor(), inplace=("x",))(1)
lw.vmap(in_axes=1, randomness="different")(f)(1)
lw.jit(backend="numpy", fastmath=True)(f)(1)
lw.pfor(f, 3, errors="collect", progress=True)
lw.jacobian(f, 0, "reverse", threads=None)(1)
"""
WRONG = """\
lw.vmap(f, stratgy="lanes")
lw.vmap(f, errors="maks")
lw.vmap(stratgy="lanes")
lw.vmap(errors="maks")
lw.pfor(f, 3, stratgy="lanes")
lw.pfor(f, 3, errors="maks")
lw.vectorize(f, fill="nothing")
lw.jit(f, errors="mask")
lw.jit(f, executor=4)
lw.grad(f, backend="gpu")
lw.value_and_grad(f, threads=2.0)
lw.jacobian(f, mode="backward")
lw.hessian(f, fastmath="yes")
"""
OPENING = """\
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import loopwise as lw
def f(x: int) -> int: return x
"""


def test_mypy_rejects_exactly_the_wrong_options(tmp_path):
    """It reads only the modules that the signatures come from, since all take it a minute."""
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text(program := OPENING + RIGHT + WRONG)
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\n"
        "[mypy-loopwise,loopwise.api.*,loopwise.driver.options,loopwise.driver.compiled]\n"
        "follow_imports = silent\n"
    )
    environment = os.environ | {"MYPYPATH": str(pathlib.Path(lw.__file__).parent.parent)}
    command = [sys.executable, "-m", "mypy", "use.py"]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    numbers = sorted({int(x) for x in re.findall(r"use\.py:(\d+): error", run.stdout)})
    assert [program.splitlines()[k - 1] for k in numbers] == WRONG.splitlines(), run.stdout


def test_help_lists_each_option_with_its_default():
    for function in (lw.vmap, lw.pfor, lw.vectorize):
        assert inspect.signature(function).parameters["errors"].default == "raise"
    for function in (lw.jit, lw.grad, lw.value_and_grad, lw.jacobian, lw.hessian):
        parameters = inspect.signature(function).parameters
        assert parameters["strategy"].default == "auto" and "errors" not in parameters
