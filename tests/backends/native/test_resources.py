"""Threads, processes and memory."""

import concurrent.futures
import gc
import multiprocessing
import signal
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

import loopwise as lw
from loopwise.driver import caches
from tests.isolated import PATIENCE, isolated
from tests.oracle import assert_close, assert_same

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def spin(x):
    while x > 0:
        x = np.sqrt(x + 2)
    return x


@isolated
def test_python_threads_run_during_a_compiled_loop():
    def stop(*_):
        raise TimeoutError

    def interrupt():
        time.sleep(0.2)
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, stop)
    for call in [lw.jit(spin), lambda x: lw.vmap(spin)(np.full(1000, x))]:
        call(-1.0)
        with pytest.raises(TimeoutError):
            threading.Thread(target=interrupt).start()
            call(1.0)


@isolated
def test_loop_in_a_daemon_thread_blocks_neither_other_calls_nor_the_exit():
    mapped = lw.vmap(spin, threads=2)
    xs = np.full(10_000, -1.0)
    mapped(xs)
    threading.Thread(target=mapped, args=[-xs], daemon=True).start()
    time.sleep(0.2)
    assert_close(mapped(xs), xs)


@isolated
def test_calls_and_compilations_from_many_threads():
    def work(k):
        xs = np.arange(20_000, dtype=["i8", "i4", "f8"][k % 3])

        def fn(x):
            if x == limit:
                raise ValueError(k)
            return x * k

        for limit in [-1, 100 * k] * 5:
            if limit < 0:
                assert_close(lw.vmap(fn, threads=3)(xs), xs * k)
            else:
                with pytest.raises(ValueError, match=f"^{k}") as error:
                    lw.vmap(fn, threads=3)(xs)
                assert error.value.example == limit

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(24)))


def test_racing_first_calls_compile_once(monkeypatch):
    def first_call(k):
        barrier.wait()
        return mapped(np.full(100, float(k)))

    translations, translate = [], caches.frontend.translate
    monkeypatch.setattr(
        caches.frontend, "translate", lambda *call: translations.append(1) or translate(*call)
    )
    barrier, mapped = threading.Barrier(6), lw.vmap(lambda x: x + 1)
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        for k, result in enumerate(pool.map(first_call, range(6))):
            assert_close(result, np.full(100, k + 1.0))
    assert len(translations) == 1


@posix
@isolated
def test_calls_after_fork():
    xs = np.arange(500_000.0)
    mapped = lw.vmap(np.sqrt, threads=3)

    def child():
        assert_close(mapped(xs), np.sqrt(xs))
        assert_close(lw.vmap(lambda x: -x, threads=3)(xs), -xs)

    def keep_busy():
        while not done.is_set():
            mapped(xs)

    mapped(xs)
    done = threading.Event()
    threading.Thread(target=keep_busy, daemon=True).start()
    for _ in range(3):
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(PATIENCE / 2)
        assert process.exitcode == 0
    done.set()


@isolated
def test_large_local_arrays_on_a_small_stack():
    def sieve(size):
        def fn(k):
            marks = np.zeros(size)
            for j in range(k, size, size // 7):
                marks[j] += j
            return marks.sum()

        return fn

    def run():
        for size in [500, 20_000, 3_000_000]:
            assert_same(sieve(size), np.arange(9))
            assert lw.jit(sieve(size))(3) == sieve(size)(3)

    threading.stack_size(2**20)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(run).result()


@isolated
def test_local_array_that_cannot_be_allocated():
    def fn(n):
        marks = np.zeros(n)
        marks[n // 2] = 1
        return marks[n // 3 : n // 3 + 5].sum()

    for transform, wrap in [(lw.jit, int), (lw.vmap, lambda n: np.array([3, n]))]:
        with pytest.raises((MemoryError, lw.UnsupportedError)):
            transform(fn)(wrap(2**46))
    assert lw.jit(fn)(3) == 1


def peak_megabytes():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def histogram(k):
    counts = np.zeros(64)
    counts[k % 64] += 1
    return counts[k % 7] > 0


@linux
@isolated
def test_memory_does_not_grow_with_the_batch():
    size = 4_000_000
    ks, pairs = np.ones(size, np.int64), np.ones((size, 2), np.int64)
    mapped = lw.vmap(histogram, threads=2)
    inputs = [ks, pairs[:, 1], np.broadcast_to(1, size)]
    for batch in inputs:
        mapped(batch[:100_000])
    before = peak_megabytes()
    for batch in inputs:
        assert mapped(batch).all()
    assert peak_megabytes() - before < 20


@linux
@isolated
def test_calls_do_not_leak_even_when_they_fail():
    def fn(k):
        marks = np.ones(30_000)
        marks[k] = 2
        return marks.sum()

    def calls(count):
        for _ in range(count):
            for call, good, bad in [(lw.jit(fn), 1, 10**6), (lw.vmap(fn), [1], [1, 10**6])]:
                call(good)
                with pytest.raises(IndexError):
                    call(bad)

    calls(5)
    before = peak_megabytes()
    calls(200)
    assert peak_megabytes() - before < 20


def test_calls_and_compilations_leave_no_objects_behind(monkeypatch):
    def objects_after(labels):
        for label in labels:
            mapped(np.ones(3), str(label))
        gc.collect()
        return len(gc.get_objects())

    monkeypatch.setattr(caches, "VARIANTS", 2)
    mapped = lw.vmap(lambda x, label: x + len(label), (0, None))
    before = objects_after(range(4))
    assert objects_after([*range(4, 14), *[0] * 2000]) - before < 50


def test_compilations_keep_no_arrays_alive():
    def call():
        xs, table = np.arange(3), np.ones(100)
        lw.vmap(lambda k: table[k])(xs)
        return weakref.ref(xs), weakref.ref(table)

    references = call()
    gc.collect()
    assert [reference() for reference in references] == [None, None]
