"""`vmap` over Dask arrays computes nothing until asked, and then what it gives for NumPy's."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import loopwise as lw
from loopwise.distributed import dask_arrays
from loopwise.driver import pipeline
from tests.distributed.sharded import MEANS, WEIGHTS, assert_identical, kepler, misfit
from tests.isolated import PATIENCE
from tests.oracle import OPTIONS, assert_close, leaves, plain_loop


@pytest.fixture(scope="module")
def da():
    return pytest.importorskip("dask.array")


def computed(nest):
    import dask

    arrays = leaves(nest)
    assert all(map(dask_arrays.is_dask, arrays))
    results = dask.compute(*arrays, scheduler="threads")
    assert [(x.dtype, x.shape) for x in arrays] == [(x.dtype, x.shape) for x in results]
    return results


@pytest.mark.parametrize("options", OPTIONS, ids=lambda x: "-".join(x.values()))
def test_every_backend_and_strategy_gives_the_plain_loop(da, options):
    means, eccs = MEANS[:100], np.linspace(0, 0.9, 100)
    result = lw.vmap(kepler, **options)(da.from_array(means, 40), da.from_array(eccs, 25))
    assert result.chunks == ((25, 15, 10, 25, 5, 20),)
    assert_close(computed(result)[0], plain_loop(kepler, means, eccs)[0], rtol=1e-12)


def test_nothing_is_read_early_and_each_block_once_for_all_results(da):
    reads = []

    def load(block_id):
        reads.append(block_id[0])
        return np.arange(10.0) + 10 * block_id[0]

    xs = da.map_blocks(load, chunks=((10,) * 5,), meta=np.empty(0))
    results = lw.vmap(lambda x: (x + 1, np.array([x, -x])))(xs)
    assert not reads
    assert_identical(computed(results[0][20:25]), np.arange(21.0, 26))
    assert reads == [2]
    assert_identical(computed(results)[1], np.arange(50.0)[:, None] * [1, -1])
    assert sorted(reads[1:]) == [0, 1, 2, 3, 4]


def test_any_axes_and_nests_with_numpy_and_shared_arguments(da):
    captured = np.arange(8.0)[::-2]

    def combine(record, shared, factor, *, offset):
        row = record["grid"] * shared + record["flag"] * factor + offset
        return {"outer": np.outer(row, captured[1:]), "top": (row.max(), None)}

    grid, flags = np.arange(90, dtype=">i4").reshape(3, 30), np.arange(30) % 2 == 0
    shared, factor, offsets = np.float32([1, 2, 3]), np.float64(2.5), np.arange(30) * 1.5
    mapped = lw.vmap(combine, ({"grid": -1, "flag": 0}, None, None), {"outer": 1, "top": 0})
    result = mapped(
        {"grid": da.from_array(grid, (2, 7)), "flag": flags},
        da.from_array(shared, 2),
        da.from_array(factor),
        offset=da.from_array(offsets, 11),
    )
    expected = mapped({"grid": grid, "flag": flags}, shared, factor, offset=offsets)
    captured[:] = flags[:] = 0
    assert_identical(computed(result), expected)


def test_gradients_for_each_example_and_a_shared_dask_array_alone(da):
    slopes = lw.vmap(lw.grad(misfit), (None, 0))
    expected = slopes(WEIGHTS, MEANS)
    assert_identical(computed(slopes(WEIGHTS, da.from_array(MEANS, 999))), expected)
    assert_identical(computed(slopes(da.from_array(WEIGHTS, 1), MEANS)), expected)


def test_no_examples_and_empty_blocks_share_one_compilation(da, monkeypatch):
    built, build = [], pipeline.build
    monkeypatch.setattr(pipeline, "build", lambda *x: built.append(x) or build(*x))
    triple = lw.vmap(lambda x: 3.25 * x)
    for xs in (da.ones((0, 2)), da.ones((5, 2), chunks=((0, 3, 0, 2, 0), 2))):
        assert_identical(computed(triple(xs)), np.full(xs.shape, 3.25))
    assert len(built) == 1


def reciprocal(x, table):
    return table[x] / (int(x) - 57)


def test_an_error_has_its_global_index(da):
    result = lw.vmap(reciprocal, (0, None))(da.arange(100, chunks=25), np.ones(60))
    with pytest.raises(IndexError, match="index 75 is out of bounds") as raised:
        computed(result[75:])
    assert raised.value.example == 75
    assert "in example 75" in raised.value.__notes__[0]


def test_an_error_that_cannot_reach_the_caller_still_names_its_example_and_line(da):
    result = lw.vmap(reciprocal, (0, None))(da.arange(100, chunks=25), np.ones(60))
    saved = pickle.dumps(result)
    dask_arrays._kernels.clear()
    with pytest.raises(Exception, match=r"(?s)example 60 failed.*in reciprocal"):
        computed(pickle.loads(saved)[50:75])


def test_masked_errors(da):
    halves = lw.vmap(lambda x: 10 // int(x), errors="mask")(da.arange(-2, 3, chunks=2))
    assert_identical(computed(halves), (np.array([-5, -10, 0, 10, 5]), np.arange(5) != 2))


def test_a_dask_array_inside_a_data_array_stays_lazy(da):
    xarray = pytest.importorskip("xarray")
    labelled = xarray.DataArray(da.arange(6, chunks=2))
    assert_identical(computed(lw.vmap(lambda x: -x)(labelled)), -np.arange(6))


def test_what_cannot_be_lazy_is_refused_without_computing(da):
    def unreadable():
        raise AssertionError("it was computed")

    xs = da.map_blocks(unreadable, chunks=((2, 2),), meta=np.empty(0))
    length = xs.astype(int).sum()

    def positive(x):
        assert x > 0

    refused = {
        "Only vmap": lambda: lw.jit(np.sum)(xs),
        "put vmap outermost": lambda: lw.grad(np.sum)(xs),
        "cannot be used inside": lambda: lw.pfor(lambda i: xs[i], 4),
        "prints": lambda: lw.vmap(lambda x: print(x) or x)(xs),
        "returns no array": lambda: lw.vmap(positive)(xs),
        "MaskedArray": lambda: lw.vmap(abs)(da.ma.masked_less(xs, 0)),
        "shape of the result": lambda: lw.vmap(lambda x, n: MEANS[:n], (0, None))(xs, length),
    }
    for cause, attempt in refused.items():
        with pytest.raises(lw.UnsupportedError, match=cause):
            attempt()
    misused = {
        "unequal batch sizes: 4 and 5": lambda: lw.vmap(kepler)(xs, np.ones(5)),
        "compute_chunk_sizes": lambda: lw.vmap(abs)(xs[xs > 0]),
        "axis 1 of a value with 1 axes": lambda: lw.vmap(abs, 1)(xs),
    }
    for cause, attempt in misused.items():
        with pytest.raises(ValueError, match=cause):
            attempt()


@pytest.mark.parametrize("change", [lambda x: x[:1], lambda x: x.astype(np.int8)])
def test_a_block_that_is_not_as_declared_is_an_error(da, change):
    xs = da.ones(8, chunks=4).map_blocks(change, meta=np.empty(0))
    with pytest.raises(ValueError, match=r"declares a block of float64 with shape \(4,\)"):
        computed(lw.vmap(abs)(xs))


def test_the_gpu_is_refused_and_not_ignored(da):
    with pytest.raises(ValueError, match="takes no Dask arrays"):
        lw.vmap(np.sqrt, backend="cuda")(da.ones(3))


def test_explain_takes_the_first_block(da):
    mapped = lw.vmap(kepler, (0, None))
    lazy = lw.explain(mapped, da.from_array(MEANS[:20], 4), da.from_array(np.array(0.5)))
    assert lazy.ir == lw.explain(mapped, MEANS[:4], np.float64(0.5)).ir


def test_query_planning_changes_nothing(da):
    """Dask reads the setting once, when its arrays are imported."""
    chosen = "any_axes or read_early or global_index"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    subprocess.run(command, env=environment, timeout=PATIENCE, check=True)
