"""The example and the benchmark that use the bridges."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")
jax = pytest.importorskip("jax")
pytestmark = [pytest.mark.bridges, pytest.mark.usefixtures("quick_code")]


@pytest.fixture
def run(monkeypatch, capsys):
    def run(path, *flags):
        monkeypatch.setattr(sys, "argv", [path, *flags])
        runpy.run_path(str(Path(__file__).parents[2] / path), run_name="__main__")
        return capsys.readouterr().out

    yield run
    jax.config.update("jax_enable_x64", False)


def test_training_recovers_the_orbit(run):
    found = re.findall(r"fitted (\S+), true (\S+)", run("examples/train_orbit.py"))
    assert len(found) == 3
    np.testing.assert_allclose(*np.array(found, float).T, rtol=0.02)


def test_the_benchmark_checks_and_reports_each_way(run):
    report = run(
        "benchmarks/bridges.py", "--workloads", "kepler", "--size", "100", "--seconds", "0"
    )
    assert len(re.findall(r"^\| (PyTorch|JAX|`jax.jit`), ", report, re.MULTILINE)) == 6
