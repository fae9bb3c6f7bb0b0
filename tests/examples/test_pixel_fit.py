import re
import runpy
import sys
from pathlib import Path

import numpy as np

SCRIPT = Path(__file__).parents[2] / "examples" / "pixel_fit.py"


def test_the_lifetimes_are_recovered(monkeypatch, capsys, tmp_path, quick_code):
    picture = tmp_path / "cells.svg"
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), "--size", "32", "--plot", str(picture)])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    output = capsys.readouterr().out
    assert "Lifetime (ns)" in picture.read_text()
    assert "a sample of 200 matches the plain loop" in output
    lifetimes = re.findall(r"median (\S+) ns, true (\S+),", output)
    assert len(lifetimes) == 2
    np.testing.assert_allclose(*np.array(lifetimes, float).T, rtol=0.02)
