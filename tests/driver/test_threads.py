"""The number of threads that a call uses when it is not told."""

import os

import pytest

from loopwise.driver import threads
from loopwise.driver.options import Options


@pytest.fixture
def machine(monkeypatch):
    """Eight CPUs, and a function that sets the quota."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def set_quota(cpus):
        monkeypatch.setattr(threads, "quota", lambda: cpus)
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


def version_1(group, allowed):
    return {f"{group}/cpu.cfs_quota_us": allowed, f"{group}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "root", "files", "cpus"),
    [
        ("0::/", "/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", "/", {"cpu.max": "5000 100000"}, 1),
        ("0::/", "/", {"cpu.max": "max 100000"}, None),
        ("0::/", "/", {"cpu.max": "100000 0"}, None),
        ("0::/a/b", "/", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/a/b", "/", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "100000 50000"}, 2),
        ("0::/a", "/", {"other/cpu.max": "100000 100000"}, None),
        ("4:cpu,cpuacct:/a/b", "/", version_1("a", "400000") | version_1("a/b", "-1"), 4),
        ("4:cpu,cpuacct:/docker/x/job", "/docker/x", version_1("job", "200000"), 2),
        ("4:cpu:/elsewhere", "/docker/x", version_1(".", "200000"), 2),
        ("4:cpuset:/", "/", version_1(".", "200000"), None),
        ("junk", "/", {}, None),
    ],
)
def test_quotas(tmp_path, membership, root, files, cpus):
    mount = tmp_path / "control groups"
    for name, text in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(f"{text}\n")
    kind = "cgroup2" if membership.startswith("0:") else "cgroup"
    point = str(mount).replace(" ", r"\040")
    (tmp_path / "cgroup").write_text(f"9:memory:/x\n{membership}\n")
    (tmp_path / "mountinfo").write_text(
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"36 20 0:32 {root} {point} rw,relatime shared:9 - {kind} cgroup rw,cpu\n"
    )
    assert threads.quota(tmp_path) == cpus


def test_system_without_control_groups(tmp_path):
    assert threads.quota(tmp_path) is None
