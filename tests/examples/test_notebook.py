import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

PATH = Path(__file__).parents[2] / "examples" / "mandelbrot.ipynb"


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_it_is_stored_without_outputs():
    assert not outputs(nbformat.read(PATH, as_version=4))


def test_it_runs_in_a_kernel(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    shown = outputs(NotebookClient(nbformat.read(PATH, as_version=4), timeout=300).execute())
    assert sum("image/png" in output.get("data", {}) for output in shown) == 3
    text = "".join(x.get("text") or x.get("data", {}).get("text/plain", "") for x in shown)
    assert "lanes" in text
    before, after = re.search(r"(\d+)% of the pixels had not escaped; now (\d+)%", text).groups()
    assert int(after) < int(before)
