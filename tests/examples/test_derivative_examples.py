import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
PROBLEM = """\
Data:          1 Response  (y)

        Start 1     Start 2           Parameter     Standard Deviation
  b1 =   1           0.7           {b1:.10E}  1.0E-02
  b2 =   5           4             2.0000000000E+00  1.0E-02

Data:  y              x
      3.0E0      1.0E0
     12.0E0      2.0E0
     27.0E0      3.0E0
"""


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_calibration_recovers_the_rates(run, tmp_path):
    output = run("calibrate_ode.py", "--plot", tmp_path / "fit.svg")
    assert "predators, counted" in (tmp_path / "fit.svg").read_text()
    rates = re.findall(r"fitted (\S+), true (\S+)", output)
    assert len(rates) == 4
    np.testing.assert_allclose(*np.array(rates, float).T, rtol=0.02)


def test_implicit_derivative_of_a_yield(run):
    table = np.loadtxt(run("implicit_derivative.py").splitlines()[1:])
    *_, differences, slope, _ = table.T
    np.testing.assert_allclose(slope, differences, rtol=1e-4)
    price, _, years, *_, curvature = table[-1]  # It has no coupon, and so a closed form.
    growth = (100 / price) ** (1 / years)
    assert curvature == pytest.approx(growth * (years + 1) / (years * price) ** 2, rel=1e-4)


def test_fits_of_the_synthetic_problem(run):
    assert "256 of 256\n1 of 1 problems reach 6 digits" in run("nist_fits.py")


@pytest.mark.parametrize(("b1", "digits", "reached"), [(3.0, 11.0, 1), (3.003, 3.0, 0)])
def test_fits_are_compared_with_the_certified_values(run, tmp_path, b1, digits, reached):
    (tmp_path / "DanWood.dat").write_text(PROBLEM.format(b1=b1), newline="\r\n")
    (tmp_path / "Other.dat").write_text("")
    skipped, _, row, total = run("nist_fits.py", tmp_path, "--starts", 20).splitlines()
    assert skipped == "skipped Other.dat: there is no model of that name"
    assert row.split() == ["DanWood", str(digits), str(digits), str(20 * reached), "of", "20"]
    assert total == f"{reached} of 1 problems reach 6 digits"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "found no StRD .dat file"),
        ("", "cannot read .*DanWood.dat: it needs a table"),
        (PROBLEM.format(b1=3).replace("12.0E0", "many"), "cannot read .*DanWood.dat: .*many"),
    ],
)
def test_bad_folder_of_fits(run, tmp_path, text, message):
    if text is not None:
        (tmp_path / "DanWood.dat").write_text(text)
    with pytest.raises(SystemExit, match=message):
        run("nist_fits.py", tmp_path)


def test_no_u_turn(run):
    said = run("no_u_turn.py", "--chains", 64, "--draws", 100)
    assert abs(float(re.search(r"mean: (\S+)", said)[1]) - 4.4) < 0.5
    assert "agree with plain Python" in said
