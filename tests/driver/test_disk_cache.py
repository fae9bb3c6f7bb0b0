import concurrent.futures
import os

import pytest

from loopwise.driver import disk_cache
from loopwise.system import IS_WINDOWS

posix = pytest.mark.skipif(IS_WINDOWS, reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(disk_cache.VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_is_made_once(folder):
    assert [disk_cache.cached(key, lambda: x) for key, x in zip("aab", (b"1", b"2", b"3"))] == [
        b"1",
        b"1",
        b"3",
    ]


@posix
def test_entries_are_private(folder):
    disk_cache.cached("key", bytes)
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-1] + b"!"])
def test_a_corrupt_entry_is_replaced(folder, damage):
    disk_cache.cached("key", lambda: b"code")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert disk_cache.cached("key", lambda: b"fresh") == disk_cache.cached("key", bytes) == b"fresh"


def test_concurrent_writers(folder):
    def use(k):
        return disk_cache.cached(str(k // 8), lambda: bytes([k // 8]) * 100_000)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(use, range(64))) == [bytes([k // 8]) * 100_000 for k in range(64)]
    assert len(list(folder.iterdir())) == 8


@posix
def test_a_home_that_cannot_be_written(tmp_path, monkeypatch):
    (home := tmp_path / "file").touch()
    monkeypatch.delenv(disk_cache.VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    monkeypatch.setenv("HOME", str(home))
    assert [disk_cache.cached("key", lambda: x) for x in (b"1", b"2")] == [b"1", b"2"]


@posix
def test_a_folder_that_others_can_write_is_not_used(folder):
    disk_cache.cached("key", lambda: b"planted")
    folder.chmod(0o777)
    assert disk_cache.cached("key", lambda: b"own") == b"own"


@pytest.mark.skipif(not IS_WINDOWS, reason="of Windows")
def test_a_folder_outside_the_profile_is_not_used(folder, monkeypatch):
    disk_cache.cached("key", lambda: b"planted")
    monkeypatch.setenv("USERPROFILE", str(folder.with_name("profile")))
    assert disk_cache.cached("key", lambda: b"own") == b"own"


def test_an_entry_that_is_being_read_may_be_written(folder):
    """Windows refuses to rename over an open file."""
    disk_cache.write("key", b"code")
    (entry,) = folder.iterdir()
    with entry.open("rb"):
        disk_cache.write("key", b"code")
    assert disk_cache.read("key") == b"code" and [*folder.iterdir()] == [entry]


def test_an_empty_name_turns_it_off(tmp_path, monkeypatch):
    monkeypatch.setenv(disk_cache.VARIABLE, "")
    monkeypatch.chdir(tmp_path)
    assert disk_cache.cached("key", lambda: b"1") == b"1" and not os.listdir()


def test_its_size_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 1000)
    (folder.mkdir(0o700), (other := folder / "notes.txt").write_text("x" * 2000))
    for k in range(1200):
        disk_cache.cached(str(k), lambda: bytes(100))
    assert len(list(folder.iterdir())) < 800 and other.exists()
