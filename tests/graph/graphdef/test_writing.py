import os
import stat
from pathlib import Path

import numpy as np
import pytest

import loopwise as lw
from tests.graph.graphdef.texts import FUNCTIONAL, const, load, run

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def graph(tmp_path):
    graph = load(tmp_path, FUNCTIONAL)
    (tmp_path / "graph.pbtxt").unlink()
    return graph


@pytest.mark.parametrize("name", ["halve-0.1.pb", "halve-0.1.pbtxt"])
def test_files_saved_by_earlier_releases_load(name):
    """Never write these files again. They halve `x` until its largest element is at most 1."""
    halved, trips = run(lw.graph.load(SAVED / name), "halved", "trips", x=[12.0, 3.0])
    assert (halved.tolist(), trips) == ([0.75, 0.1875], 4)


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_a_round_trip_keeps_the_meaning_and_the_bytes(graph, tmp_path, suffix):
    graph.save(first := tmp_path / f"first{suffix}")
    again = lw.graph.load(first)
    again.save(second := tmp_path / f"second{suffix}")
    assert first.read_bytes() == second.read_bytes()
    assert first.read_bytes().startswith(b"node {") == (suffix == ".pbtxt")
    assert run(again, "y", "loop", x=3) == [-192, 192]


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_constants_keep_their_bits_in_any_layout(tmp_path, suffix):
    arrays = [np.float32(0.1), np.float32(1e-45), np.float64(-0.0), np.float64(0.1 + 0.2)]
    arrays += [np.float16(np.nan), np.arange(6).reshape(2, 3).T, np.complex128(1 - 2j)]
    graph = lw.graph.Graph()
    names = [graph.constant(x).name for x in arrays]
    graph.save(path := tmp_path / f"constants{suffix}")
    for got, wanted in zip(run(lw.graph.load(path), *names), arrays, strict=True):
        assert (got.dtype, got.shape, got.tobytes()) == (
            wanted.dtype,
            wanted.shape,
            wanted.tobytes(),
        )


def test_a_repeated_value_stays_small(tmp_path):
    load(tmp_path, const("c", "int_val: 7", dims=[1 << 28])).save(tmp_path / "small.pb")
    assert (tmp_path / "small.pb").stat().st_size < 200


def test_a_failed_save_leaves_the_old_file_and_nothing_else(graph, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "graph.pb").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space left on device: .*graph\.pb"):
        graph.save(path)
    graph.merge([graph.enter(1.0, "open"), None], name="head")
    with pytest.raises(ValueError, match="input 1 of Merge node 'head' is still empty"):
        graph.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_permissions_and_links_are_kept(graph, tmp_path):
    (plain := tmp_path / "plain").touch()
    graph.save(path := tmp_path / "graph.pb")
    assert path.stat().st_mode == plain.stat().st_mode
    path.write_bytes(b"old")
    path.chmod(0o640)
    (link := tmp_path / "link.pb").symlink_to(path)
    graph.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert run(lw.graph.load(path), "y", x=3) == [-192]
