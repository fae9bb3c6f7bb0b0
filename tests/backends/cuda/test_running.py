"""The CUDA back end against the plain loop: on a GPU if there is one, and otherwise emulated."""

import sys
import warnings

import numpy as np
import pytest

import loopwise as lw
from benchmarks.everyday import EVERYDAY
from loopwise.backends import progress
from loopwise.backends.cuda import device
from loopwise.driver import caches
from tests.backends.cuda.emulator import Emulator
from tests.oracle import assert_close, leaves, plain_loop

rng = np.random.default_rng(9)


def has_gpu():
    try:
        return bool(device.cupy())
    except RuntimeError:
        return False


@pytest.fixture(scope="module", params=["gpu" if has_gpu() else "stand-in"])
def hardware(request):
    """It is in the name of each test that uses it, and a stand-in is in the run's summary too."""
    if request.param == "stand-in":
        warnings.warn("NO GPU WAS USED: the CUDA tests ran on the CPU, with a stand-in for CuPy")
    return request.param


def install_emulator(monkeypatch):
    monkeypatch.setattr(caches, "_by_function", {})
    return Emulator().install(monkeypatch)


@pytest.fixture(params=["stand-in"])
def emulator(monkeypatch):
    return install_emulator(monkeypatch)


@pytest.fixture
def cp(hardware, monkeypatch):
    return device.cupy() if hardware == "gpu" else install_emulator(monkeypatch)


def on_gpu(fn, *args, **options):
    return lw.vmap(fn, *args, backend="cuda", **options)


def assert_same(fn, *args, rtol=0):
    for got, wanted in zip(leaves(on_gpu(fn)(*args)), plain_loop(fn, *args), strict=True):
        assert_close(got, wanted, rtol)


def escape(a, b):
    x = y = 0.0
    count = 0
    while x * x + y * y <= 4 and count < 200:
        x, y = x * x - y * y + a, 2 * x * y + b
        count += 1
    return count, x, count > 5


def relax(rate, steps):
    x = 1.0
    for _ in range(steps):
        x += 0.01 * np.sin(rate * x)
    return x


def test_arithmetic_keeps_every_bit(cp):
    assert_same(escape, rng.uniform(-2, 1, 300), rng.uniform(-1, 1, 300))


def test_arrays_of_every_kind_and_layout(cp):
    table, shift = rng.normal(size=(7, 5)).T, np.float32(0.5)

    def mixed(row, z, k):
        return np.sort(row[:4]) * shift, z * table[k, 2] + 1j, np.int8(k) * np.int8(100)

    rows = np.asfortranarray(rng.normal(size=(130, 6)), np.float32)
    assert_same(mixed, rows, rng.normal(size=130) + 2j, rng.integers(0, 5, 260)[::2], rtol=1e-15)


def test_private_arrays_outgrow_the_arena(cp):
    def sieve(n):
        prime = np.ones(n, bool)
        for k in range(2, n):
            prime[2 * k :: k] = False
        return prime[2:].sum()

    assert_same(sieve, rng.integers(3, 3000, 140))


def test_no_examples(cp):
    assert [x.shape for x in on_gpu(escape)(np.ones(0), np.ones(0))] == [(0,)] * 3


def checked(x):
    while x == 7:
        x = abs(x)
    if x < 0:
        raise ValueError(f"negative: {x}")
    return x + 1


def test_the_lowest_failure_is_raised_and_stops_endless_examples(cp):
    xs = np.ones(400)
    xs[[131, 140, 390, 200]] = -1.5, -2, -3, 7
    with pytest.raises(ValueError, match=r"negative: -1\.5") as caught:
        on_gpu(checked)(xs)
    assert caught.value.example == 131


def test_a_failure_that_needs_more_room_is_found_behind_an_endless_example(cp):
    def fn(n):
        marks = np.zeros(n)
        marks[n // 2] = 1.0
        assert marks.sum() < 0 or n < 50
        return checked(n + 6.0)

    with pytest.raises(AssertionError):
        on_gpu(fn)(np.array([1000, 1]))


def test_masked_failures(cp):
    results, ok = on_gpu(checked, errors="mask")(np.array([1.0, -1, 2]))
    assert (results.tolist(), ok.tolist()) == ([2, 0, 3], [True, False, True])


def test_an_interruption_stops_the_kernel_and_names_the_example(cp):
    def interrupt(done, total):
        raise KeyboardInterrupt

    mapped = on_gpu(checked)
    mapped(np.ones(3))
    with pytest.raises(KeyboardInterrupt, match="example 2 was") as caught:
        with progress.listening(interrupt):
            mapped(np.array([1.0, 1, 7]))
    assert "while x == 7" in str(caught.value)
    assert mapped(np.ones(2)).tolist() == [2, 2]


def test_a_tape_grows_and_is_never_cut(cp):
    rates, steps = rng.uniform(0.5, 2, 150), rng.integers(0, 700, 150)
    slopes = on_gpu(lw.jacobian(relax, mode="reverse"))(rates, steps)
    (above,), (below,) = (plain_loop(relax, rates + h, steps) for h in (1e-6, -1e-6))
    np.testing.assert_allclose(slopes, (above - below) / 2e-6, rtol=1e-5, atol=1e-7)


def test_the_gradient_of_a_sum_has_the_bits_of_the_cpu(cp):
    def total(rate, steps):
        return lw.vmap(relax, (None, 0))(2 * rate, steps).sum()

    steps = rng.integers(0, 40, 1500)
    assert lw.value_and_grad(total, backend="cuda")(0.7, steps) == lw.value_and_grad(total)(
        0.7, steps
    )


def test_device_arrays_give_device_arrays(cp):
    a, b = rng.uniform(-2, 1, 400), rng.uniform(-1, 1, 200)
    results = on_gpu(escape)(cp.asarray(a)[::2], b)
    assert all(isinstance(x, cp.ndarray) for x in results)
    for got, wanted in zip(results, plain_loop(escape, a[::2], b), strict=True):
        assert_close(got.get(), wanted)
    captured = cp.asarray(a)
    assert_close(lw.pfor(lambda i: 2 * captured[i], 9, backend="cuda").get(), 2 * a[:9])
    centred = lw.jit(lambda x: lw.vmap(lambda v: v + 1)(x) - x[0], backend="cuda")(captured)
    assert_close(centred.get(), a + 1 - a[0])
    with pytest.raises(TypeError, match='backend="cuda"'):
        lw.pfor(lambda i: captured[i], 9)


def test_dlpack_arrays_never_leave_the_device(emulator):
    class Foreign:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self):
            return np.arange(1000.0)

    result = on_gpu(checked, errors="mask")
    doubled = on_gpu(lambda x: 2 * x)(Foreign())
    assert emulator.downloaded < 100
    assert_close(doubled.get(), 2 * np.arange(1000.0))
    assert isinstance(result(doubled)[1], emulator.ndarray)


def test_a_batch_larger_than_the_device_runs_in_chunks(emulator):
    emulator.memory, xs = 4096, rng.uniform(0, 1, 1000)
    assert_same(checked, xs)
    assert len(emulator.launches) > 4
    xs[900] = -1
    with pytest.raises(ValueError, match="negative") as caught:
        on_gpu(checked)(xs)
    assert caught.value.example == 900


def test_chunks_and_tapes_stay_within_the_limit_of_the_pool(emulator):
    emulator.pool.limit = 2**13
    assert_same(checked, rng.uniform(0, 1, 3000))
    assert len(emulator.launches) > 4
    emulator.pool.limit, reverse = 2**17, lw.jacobian(relax, mode="reverse")
    rates, steps = rng.uniform(0.5, 2, 60), np.full(60, 200)
    assert_close(on_gpu(reverse)(rates, steps), lw.vmap(reverse)(rates, steps))


def test_no_host_memory_is_pinned(emulator):
    table = rng.normal(size=1000)
    assert_same(lambda k: table[k], rng.integers(0, 1000, 300))
    assert emulator.launches and emulator.pinned == 0


def test_a_fault_of_the_device_is_raised(emulator):
    emulator.fault = "cudaErrorIllegalAddress"
    with pytest.raises(RuntimeError, match=r"GPU failed.*cudaErrorIllegalAddress.*new process"):
        on_gpu(checked)(np.ones(3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_casts_out_of_range_give_the_integers_of_the_cpu(cp, dtype):
    def casts(x):
        return [x.astype(to) for to in (np.int8, np.uint16, np.int32, np.int64, np.uint64)]

    sizes = np.array([0, 1.5, 300, 7e4, 3e9, 2.0**63, 1.5 * 2**63, 2.0**64, 1e30, np.inf, np.nan])
    xs = np.concatenate([sizes, -sizes]).astype(dtype)
    for got, wanted in zip(on_gpu(casts)(xs), lw.vmap(casts)(xs), strict=True):
        assert_close(got, wanted)
    inside = xs[(xs >= 0) & (xs < 2.0**64)]
    assert_close(on_gpu(casts)(inside)[-1], inside.astype(np.uint64))


def test_tapes_larger_than_the_device_run_in_waves_or_are_refused(emulator):
    emulator.memory, rates = 2**17, rng.uniform(0.5, 2, 60)
    reverse = lw.jacobian(relax, mode="reverse")
    steps = np.full(60, 200)
    assert_close(on_gpu(reverse)(rates, steps), lw.vmap(reverse)(rates, steps))
    assert emulator.launches[-1] < 60
    with pytest.raises(MemoryError, match="checkpoints"):
        on_gpu(reverse)(rates, 1000 * steps)


def test_the_lowest_example_decides_what_happens_when_memory_is_short(emulator):
    def marked(n):
        assert n > 0
        marks = np.zeros(n)
        marks[n // 2] = 1
        return marks[n // 3]

    emulator.memory, mapped = 2**22, on_gpu(marked)
    with pytest.raises(AssertionError):
        mapped([100, 0, 10**7])
    with pytest.raises(MemoryError, match="example 1 "):
        mapped([100, 10**7])
    assert [mapped([n]).item() for n in (200_000, 200_001)] == [0, 0]
    assert not mapped(np.full(300, 7)).any() and emulator.launches[-1] == 300


def test_refusals_give_the_reason():
    with pytest.raises(lw.UnsupportedError, match="cannot print"):
        lw.pfor(lambda i: print(i), 3, backend="cuda")
    with pytest.raises(lw.UnsupportedError, match="pfor or a vmap"):
        lw.grad(relax, backend="cuda")(1.0, 3)
    with pytest.raises(ValueError, match="batch"):
        on_gpu(checked, strategy="batch")(np.ones(2))


def test_without_cupy_or_a_gpu(emulator, monkeypatch):
    def no_device():
        raise OSError("cudaErrorNoDevice")

    emulator.cuda.runtime.getDevice = no_device
    with pytest.raises(RuntimeError, match="no usable NVIDIA GPU: cudaErrorNoDevice"):
        on_gpu(checked)(np.ones(2))
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match="needs CuPy"):
        on_gpu(checked)(np.ones(2))


def test_containers_and_recursion(cp):
    for name in ("shortest_path", "event_queue", "simpson", "edit_distance"):
        workload = EVERYDAY[name].scaled(0.001)
        assert_same(workload.program, *workload.arguments(), rtol=1e-12)


def test_a_list_that_outgrows_its_first_room(cp):
    def fn(n):
        squares = [k * k for k in range(n) if k % 3]
        return sum(squares[::2])

    assert_same(fn, np.array([3, 50_000, 0]))


def test_examples_read_a_list_that_grew_before_them(cp):
    def fn(xs):
        positive = [x for x in xs if x > 0]
        return lw.pfor(lambda i: positive[i % len(positive)] * xs[i], len(xs))

    xs = rng.normal(size=9)
    assert np.array_equal(lw.jit(fn, backend="cuda")(xs), fn(xs))
