"""The benchmark suite tells a wrong result from a right one, and reports what it could not run."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import checking, cliffs, run, timing
from benchmarks.contenders import CONTENDERS, Contender, with_numpy, with_python
from benchmarks.measuring import Bench
from benchmarks.workloads import LARGE, TEN, Workload, points


@pytest.mark.parametrize(
    ("name", "contender"),
    [
        ("kepler", with_python),
        ("recurrence", with_python),
        ("per_example_grad", with_numpy),
        ("batch_jacobian", with_numpy),
    ],
)
def test_results_are_checked(name, contender):
    workload = replace((TEN | LARGE)[name], size=5)
    args = workload.arguments()
    (call,) = contender.forms(workload, args).values()
    right = checking.leaves(call())
    assert checking.agrees(workload, args, right)
    assert not checking.agrees(workload, args, [1.01 * x for x in right])
    assert not checking.agrees(workload, args, [np.nan * x for x in right])
    assert not checking.agrees(workload, args, [x[None] for x in right])


def test_a_wrong_result_gets_no_time():
    bench = Bench(budget=0)
    assert bench.measure("numpy", Workload("add", np.subtract, points, 8)) == "failed"
    assert "differs from plain Python" in bench.failures[0]


def test_report_without_a_peer(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(CONTENDERS, "jax", Contender("JAX", "no_such_package"))
    flags = "--sections speed memory --workloads mandelbrot --contenders jax python"
    chart = tmp_path / "chart.svg"
    assert run.main([*flags.split(), "--scale=0.001", "--seconds=0.01", f"--chart={chart}"]) == 0
    report = capsys.readouterr().out
    assert "Not installed, and so left out: JAX." in report
    assert "| Workload | Size | loopwise | Plain Python |" in report
    assert "| mandelbrot | 262 | " in report
    assert "mandelbrot" in chart.read_text()


def test_figures_have_three_digits():
    figures = [timing.figure(x) for x in (0.04321, 1.0, 99.96, 12345.6, 0.0, None, "failed")]
    assert figures == ["0.0432", "1.00", "100", "12,300", "0", "", "failed"]


def test_the_search_for_cliffs_checks_values(capsys, monkeypatch):
    cliffs.main(["flatnonzero", "grad_convolve", "--sizes", "small"])
    assert "| flatnonzero | " in capsys.readouterr().out
    monkeypatch.setitem(cliffs.ROWS, "wrong", cliffs.Gradient(lambda v: v @ v, lambda v: v))
    with pytest.raises(AssertionError, match="Not equal"):
        cliffs.main(["wrong", "--sizes", "small"])
