"""What a long call shows: a bar while it runs, and where it was if it is interrupted."""

import re

import numpy as np
import pytest

import loopwise as lw
from loopwise.backends.progress import listening
from loopwise.driver import progress_bar


def wander(x, steps):
    while steps:
        x = np.sqrt(x + 2)
        steps -= 1
    return x


@pytest.mark.parametrize(
    ("options", "count"),
    [({}, 20_000), ({"strategy": "batch"}, 20_000), ({"backend": "numpy", "strategy": "lanes"}, 5)],
)
def test_a_long_job_shows_a_bar_that_ends_full(options, count, capsys, monkeypatch):
    monkeypatch.setattr(progress_bar, "DELAY", 0)
    mapped = lw.vmap(wander, (0, None), progress=True, threads=1, **options)
    assert mapped(np.ones(count), 1 + count // 4)[0] > 1
    assert "100%" in capsys.readouterr().err.split("\r")[-1]


def test_the_bar_has_a_count_and_a_rate(capsys, monkeypatch):
    monkeypatch.setattr(progress_bar, "DELAY", 0)
    lw.vmap(wander, (0, None), progress=True, threads=1)(np.ones(20_000), 5001)
    assert re.search(r"20,000/20,000, +[\d.]+[kM]?/s", capsys.readouterr().err.split("\r")[-1])


def test_compiling_is_shown_and_then_erased(capsys, monkeypatch):
    monkeypatch.setattr(progress_bar, "DELAY", 0)
    assert lw.vmap(lambda x: wander(x, 2), progress=True)([2.0]).tolist() == [2]
    *shown, erased, _ = capsys.readouterr().err.split("\r")
    assert "loopwise: compiling" in shown[-1] and erased.isspace()


def test_a_short_job_shows_nothing(capsys, monkeypatch):
    monkeypatch.setattr(progress_bar, "DELAY", 600)
    assert lw.vmap(wander, progress=True)([2.0], [5]).tolist() == [2]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("threads", [1, 3])
def test_an_interruption_names_a_running_example_and_its_loop(threads):
    reports = []

    def interrupt(done, total):
        reports.append((done, total))
        if len(reports) > 3:
            raise KeyboardInterrupt

    steps = np.full(5000, 3)
    steps[4321] = -1
    with pytest.raises(KeyboardInterrupt, match="example 4321 was still running") as caught:
        with listening(interrupt):
            lw.vmap(wander, threads=threads)(np.ones(5000), steps)
    assert caught.value.example == 4321 and "while steps:" in str(caught.value)
    assert reports[-1][1] == 5000 >= reports[-1][0] > 4321


@pytest.mark.parametrize("options", [{"strategy": "batch"}, {"backend": "numpy"}])
def test_an_interrupted_batch_names_its_loop(options):
    reports = iter(range(3))

    def interrupt(done, total):
        if next(reports, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="in wander"), listening(interrupt):
        lw.vmap(wander, (0, None), **options)(np.ones(3), -1)


def test_slow_examples_in_one_tile_are_all_run():
    steps = np.zeros(200_000, int)
    steps[150_000:150_400] = 30_000
    results = lw.vmap(wander, threads=4)(np.ones(200_000), steps)
    np.testing.assert_array_equal(results, np.where(steps, 2, 1))
