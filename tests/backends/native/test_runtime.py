"""The generated runtime, and what it does when the system refuses memory or threads."""

import ctypes
import errno
import gc
import itertools
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import proclimits
import pytest

import loopwise as lw
from loopwise import system
from loopwise.backends.llvm.target import Target
from loopwise.backends.native import linker, runtime
from loopwise.backends.native.runtime import allowance
from loopwise.driver import disk_cache
from tests.ir.building import machine_code, translate
from tests.isolated import isolated
from tools import build_runtime

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize("name", ["runtime.ll", "layout.py"])
def test_generated_files_are_current(name):
    first_line = (build_runtime.FOLDER / name).read_text().partition("\n")[0]
    assert first_line.endswith(build_runtime.header()), "run `make runtime`"


def test_the_ir_names_no_target():
    assert not re.search(r"^target|^attributes|x86|clang|zeroext|\*|/", runtime.llvm_ir(), re.M)


@pytest.mark.parametrize(
    "triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin", "x86_64-pc-windows-msvc-elf"]
)
def test_the_ir_assembles_for_other_targets(triple):
    assembly = Target(triple, "generic", "").assembly(runtime.llvm_ir())
    assert "loopwise_poll:" in assembly and "__atomic" not in assembly


def test_a_call_leaves_no_references():
    table, double = np.arange(12.0).reshape(3, 4), lw.jit(lambda x: (2 * x, x.sum()))
    for array in table, table.T[::-1, 1:], np.broadcast_to(table[1], (5, 4)), table[3:]:
        double(array)
        references = sys.getrefcount(array), sys.getrefcount(array.dtype)
        for _ in range(3):
            assert sys.getrefcount(double(array)[0]) <= 3
        assert (sys.getrefcount(array), sys.getrefcount(array.dtype)) == references


@isolated
def test_a_runtime_can_be_collected():
    cycle = [runtime.Runtime(disk_cache.cached)]
    cycle.append(cycle)
    del cycle
    gc.collect()


@pytest.mark.parametrize(
    ("budget", "machine", "expected"),
    [(SimpleNamespace(limit=600), 1000, 300), (None, 1000, 500), (None, None, sys.maxsize // 2)],
)
def test_tapes_may_take_half_of_the_memory(monkeypatch, budget, machine, expected):
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: budget)
    monkeypatch.setattr(proclimits, "get_machine_memory_bytes", lambda: machine)
    assert allowance.__wrapped__() == expected


def compiled_with(stand_in, name, fn, *arguments):
    """A call of `fn` on four threads, whose runtime calls `stand_in` for the function `name`."""
    parameters = [ctypes.c_ssize_t] * stand_in.__code__.co_argcount
    callback = ctypes.CFUNCTYPE(ctypes.c_ssize_t, *parameters)(stand_in)
    address, load = ctypes.cast(callback, ctypes.c_void_p).value, linker.load
    services = system.services()
    translation = translate(lambda *arguments: fn(*arguments), *arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linker, "load", lambda *x: load(*x[:2], {**x[2], name: address}))
        if name in services:
            patch.setattr(system, "services", lambda: services | {name: address})
        patch.setattr(runtime, "load", runtime.Runtime)
        executable = machine_code(translation).load(disk_cache.cached)
    executable.callback = callback  # It must live as long as the code that calls it.
    return lambda: translation.assemble(executable(translation.arguments, lambda: 4))


def slow(x):
    for _ in range(20_000):
        x = np.sqrt(x + 2)
    return x


XS = np.linspace(0, 1, 2000)


def test_a_call_goes_on_alone_if_no_thread_can_start():
    name, refusal = ("CreateThread", 0) if system.IS_WINDOWS else ("pthread_create", errno.EAGAIN)
    refusals = []

    def refuse():
        refusals.append(1)
        return refusal

    np.testing.assert_allclose(compiled_with(refuse, name, lw.vmap(slow), XS)(), 2)
    assert 0 < len(refusals) < 4


def test_helpers_are_given_the_size_of_their_stack():
    name = "CreateThread" if system.IS_WINDOWS else "pthread_attr_setstacksize"
    sizes = set()
    call = compiled_with(lambda _, size: sizes.add(size) or 0, name, lw.vmap(slow), XS)
    np.testing.assert_allclose(call(), 2)
    assert sizes == {8 * 2**20}


def test_a_call_goes_on_alone_without_a_lock():
    call = compiled_with(lambda: 0, "PyThread_allocate_lock", lw.vmap(slow), XS)
    np.testing.assert_allclose(call(), 2)


def test_each_allocation_of_a_worker_may_fail():
    """The first is the calling thread's. Then a helper's."""
    calloc = system.c_library()["calloc"]
    calloc.argtypes, calloc.restype = [ctypes.c_ssize_t] * 2, ctypes.c_ssize_t

    def unreliable(count, size):
        return 0 if next(calls) == failing else calloc(count, size)

    call = compiled_with(unreliable, "calloc", lw.vmap(slow), XS)
    calls, failing = itertools.count(), 0
    with pytest.raises(MemoryError):
        call()
    calls, failing = itertools.count(), 1
    np.testing.assert_allclose(call(), 2)
    assert next(calls) > failing


def malloc_of_words_only(size):
    malloc = system.c_library()["malloc"]
    malloc.argtypes, malloc.restype = [ctypes.c_ssize_t], ctypes.c_ssize_t
    return malloc(size) if size < 256 else 0


def test_a_tape_that_cannot_grow():
    with pytest.raises(MemoryError, match="checkpoints"):
        compiled_with(malloc_of_words_only, "malloc", lw.grad(lambda x: slow(x.sum())), XS)()


def test_queues_that_cannot_be_allocated():
    def steps(n):
        count = 0
        while n > 1:
            n, count = n // 2 if n % 2 == 0 else 3 * n + 1, count + 1
        return count

    with pytest.raises(MemoryError):
        compiled_with(malloc_of_words_only, "malloc", lw.vmap(steps), np.arange(1000))()


@linux
@isolated
def test_calls_in_a_small_address_space():
    import resource

    def marked(n):
        marks = np.zeros(n)
        marks[n // 2] = 1
        return marks[n // 3 : n // 3 + 5].sum()

    large, mapped = lw.jit(marked, threads=1), lw.vmap(slow, threads=64)
    large(3), large(1000), mapped(XS[:1]), mapped(XS[:2])
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**22,) * 2)
    with pytest.raises(MemoryError):
        large(10**8)
    np.testing.assert_allclose(mapped(XS), 2)
    assert large(3) == 1


@isolated
def test_sizes_whose_product_wraps_around():
    def corner(x, n):
        table = x[:n, None] + x[:n]
        table[n // 2, 1] = 5
        return table[n // 3, 1]

    x = np.broadcast_to(1.0, 2**32)
    for n in (2**32, 2**31):  # The number of elements overflows, or only that of bytes.
        with pytest.raises(ValueError, match="too big"):
            lw.jit(corner)(x, n)
        with pytest.raises((MemoryError, ValueError)):
            lw.vmap(corner, in_axes=(None, 0), strategy="lanes")(x, np.array([3, n]))
    assert lw.jit(corner)(x, 3) == 5


@pytest.mark.parametrize("columns", [128, 131])
def test_results_too_large_for_the_cache(columns):
    rng = np.random.default_rng(0)
    xs, ys = rng.random((48, 784)), rng.random((48, columns))
    expected = xs[:, :, None] * ys[:, None, :]
    assert np.array_equal(lw.vmap(np.outer)(xs, ys), expected)
    assert np.array_equal(lw.jit(lambda x: 2 * x)(expected), 2 * expected)
