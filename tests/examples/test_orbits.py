import re
import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "orbits.py"
CATALOGUE = """\
name,mass,period,eccentricity
"Round, b",1.0,10.0,0
Oval c,,3.5,0.9
Unknown d,2.0,7.0,
Open e,2.0,7.0,1.0
Negative f,2.0,7.0,-0.1
Vague g,2.0,7.0,small
Timeless h,2.0,,0.1
Backward i,2.0,-4,0.1
,2.0,,
"""


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*args):
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), "--epochs", "50", *map(str, args)])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_built_in_table(run, tmp_path):
    output = run("--plot", tmp_path / "orbits.svg")
    assert "0.967" in (tmp_path / "orbits.svg").read_text()
    assert "13 of 13 bodies" in output
    assert "a sample of 650 matches the plain loop" in output
    assert output.count("solutions/s") == 2


@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-8")]
)
def test_each_skipped_row_is_reported_once(run, tmp_path, separator, encoding):
    (path := tmp_path / "planets.csv").write_text(CATALOGUE.replace(",", separator), encoding)
    assert run(path).splitlines()[:6] == [
        "skipped 2 with no eccentricity: Unknown d, (unnamed)",
        "skipped 1 with an eccentricity that is not a number: Vague g",
        "skipped 2 with an eccentricity outside [0, 1): Open e, Negative f",
        "skipped 1 with no period: Timeless h",
        "skipped 1 with a period that is not positive and finite: Backward i",
        "2 of 9 bodies, at 50 epochs over a century",
    ]


def test_mean_distance_is_the_known_time_average(run, tmp_path):
    (path := tmp_path / "planets.csv").write_text("Name, Period, Eccentricity\nb, 36525, 0.5\n")
    (distance,) = re.findall(r"from the star: (\S+)", run(path, "--epochs", 5000))
    assert float(distance) == pytest.approx(1 + 0.5**2 / 2, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read .*planets.csv: No such file"),
        ("", "cannot read .*planets.csv as a CSV file"),
        ("name,period\nb,1\n", "no columns called 'eccentricity'"),
        ("Planets,,\nname,period,eccentricity\nb,1,0\n", "first line must name"),
        ("name,period,eccentricity\n", "no row with a usable"),
        ("name,period,eccentricity\nb,1,2\n", "no row with a usable"),
    ],
)
def test_bad_catalogue(run, tmp_path, text, message):
    path = tmp_path / "planets.csv"
    if text is not None:
        path.write_text(text)
    with pytest.raises(SystemExit, match=message):
        run(path)
