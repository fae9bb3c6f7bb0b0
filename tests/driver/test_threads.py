"""The number of threads that a call uses when it is not told."""

import os

import proclimits
import pytest

from loopwise.driver import threads
from loopwise.driver.options import Options


@pytest.fixture
def machine(monkeypatch):
    """Eight CPUs, and a function that sets the quota."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def set_quota(cpus):
        monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: cpus)
        threads._limit.cache_clear()

    set_quota(None)
    yield set_quota
    threads._limit.cache_clear()


@pytest.mark.parametrize(
    ("setting", "count"),
    [
        *[("3", 3), (" 2 ", 2), ("4,2,1", 4), ("64", 8)],
        *((junk, 8) for junk in ["", "0", "-1", "many", "2.5", ",2", "²", "9" * 5000]),
    ],
    ids=lambda x: str(x)[:8],
)
def test_omp_num_threads(machine, monkeypatch, setting, count):
    assert Options().thread_count() == 8
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert Options().thread_count() == count


def test_the_least_limit_holds_unless_threads_are_given(machine, monkeypatch):
    machine(3)
    assert Options().thread_count() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert Options().thread_count() == 3
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 5})
    assert Options().thread_count() == 2
    assert Options(threads=6).thread_count() == 6


@pytest.mark.parametrize(("share", "count"), [(1.5, 2), (0.05, 1), (3.0, 3), (None, 8)])
def test_a_quota_is_rounded_up(machine, share, count):
    machine(share)
    assert Options().thread_count() == count
