from pathlib import Path

import numpy as np
import pytest

from loopwise.cli import main
from loopwise.graph import Graph

pytest.importorskip("google.protobuf")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g = Graph()
    x, n = g.placeholder(float, [None], "x"), g.placeholder(np.int32, name="n")
    _, y = g.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * 2), [0, x], "double")
    g.identity(g.cond(n > 0, lambda: y, lambda: -y), "y")
    g.save("model.pb")
    np.save("x.npy", [1.0, 2.0])
    np.save("n.npy", 3)
    np.savez("feeds.npz", x=[1.0, 2.0], n=3)
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    Path("junk.npz").write_text("junk")


def command(text):
    return main(["graph", *text.split()])


def test_info(capsys):
    assert command("info model.pb") == 0
    text = capsys.readouterr().out
    assert "inputs:\n  x:0  float64  (None,)\n  n:0  int32  ()\n" in text
    assert "outputs:\n  y:0  float64\nloops:\n  double " in text
    assert "LoopCond 1" in text


def test_info_lists_unsupported_ops(capsys):
    Path("odd.pbtxt").write_text('node { name: "a" op: "Levitate" }')
    assert command("info odd.pbtxt") == 0
    assert "unsupported ops: Levitate 1" in capsys.readouterr().out


def test_run_prints_or_writes_results(capsys):
    assert command("run model.pb --feed feeds.npz") == 0
    assert capsys.readouterr().out == "y:0 = [ 8. 16.]\n"
    run = "run model.pb --engine dataflow --feed x=x.npy --feed n:0=n.npy --fetch y"
    assert command(f"{run} -o y.npy") == command(f"{run} --fetch double/Exit -o all.npz") == 0
    assert np.load("y.npy").tolist() == [8, 16]
    with np.load("all.npz") as archive:
        assert {k: x.tolist() for k, x in archive.items()} == {"y": [8, 16], "double/Exit": 3}


def test_a_feed_may_be_written_out(capsys):
    assert command("run model.pb --feed x=[.5,-1e1] --feed n=3") == 0
    assert capsys.readouterr().out == "y:0 = [  4. -80.]\n"


def test_draw(capsys):
    pytest.importorskip("graphviz")
    assert command("draw model.pb") == command("draw model.pb -o model.dot") == 0
    assert "cluster" in capsys.readouterr().out == Path("model.dot").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("info absent.pb", "absent.pb"),
        ("info x.npy", "x.npy"),
        ("run model.pb --feed x=x.npy -o n.npy", "placeholder 'n'"),
        ("run model.pb --feed x.npy", "NAME=FILE.npy"),
        ("run model.pb --feed x=objects.npy", "cannot read objects.npy"),
        ("run model.pb --feed x=[1] --feed n=2.5", "'n:0'"),
        ("run model.pb --feed x={} --feed n=2", "'x:0'"),
        ("run model.pb --feed junk.npz", "cannot read junk.npz"),
        ("run model.pb --feed feeds.npz --feed x=x.npy", "fed twice"),
        ("run model.pb --feed feeds.npz --fetch z", "no node named 'z'"),
        ("run model.pb --fetch x --fetch y -o n.npy", "just one result"),
        ("run model.pb --feed feeds.npz --fetch x -o absent/y.npy", "y.npy"),
        ("draw model.pb -o model.doc", ".svg"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(text, message, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert command(text) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("loopwise: error: ") and message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_bad_usage():
    with pytest.raises(SystemExit, match="2"):
        main([])
