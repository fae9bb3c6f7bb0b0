"""Arrays as people hold them: converted without a copy where possible, or clearly refused."""

import array
import ctypes
import tracemalloc
import types

import numpy as np
import pandas as pd
import pytest

import loopwise as lw
from loopwise.interop import arrays
from tests.api.test_arguments import layouts
from tests.oracle import assert_close

XS = np.array([1.5, -2.0, 4.0])


def times(x, w):
    return x * w


def dot(x, w):
    return np.sum(x * x * w)


class Exporter:
    """Has DLPack's one required method."""

    def __init__(self, x):
        self._x = x

    def __dlpack__(self, **options):
        return self._x.__dlpack__(**options)


class OnDevice(Exporter):
    def __dlpack_device__(self):
        return self._x, 0

    def __array__(self, *args, **kwargs):
        raise AssertionError("it was copied from its device")


class Holder:
    def __init__(self, x):
        self._x = x

    def __array__(self, dtype=None, copy=None):
        return self._x


class Image:
    __array_interface__ = XS.__array_interface__


class CudaArray:
    __cuda_array_interface__ = types.MappingProxyType({"shape": (3,), "typestr": "<f8"})


class Quantity(Holder):
    units = "m"


class Metres(np.ndarray):
    pass


def data_array(x):
    return pytest.importorskip("xarray").DataArray(x, attrs={"units": "m"})


HOLDERS = {
    "DLPack": Exporter,
    "strided DLPack": lambda x: Exporter(x[::-1].copy()[::-1]),
    "__array__": Holder,
    "__array_interface__": lambda x: Image(),
    "ctypes": lambda x: (ctypes.c_double * 3)(*x),
    "Series": lambda x: pd.Series(x, index=[2, 0, 1]),
}
MAPPED_ONLY = {
    "array": lambda x: array.array("d", x),
    "memoryview": memoryview,
    "nullable": lambda x: pd.Series(x, dtype="Float64"),
    "categorical": lambda x: pd.Series(x, dtype="category"),
    "DataArray": data_array,
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_holders_in_every_place(hold):
    held = hold(XS)
    assert_close(lw.vmap(times)(held, w=held), XS * XS)
    assert_close(lw.vmap(times, (0, None))(XS, held), np.outer(XS, XS))
    assert_close(lw.jit(lambda nest: nest["x"][0] + 1)({"x": [held]}), XS + 1)
    assert_close(lw.grad(dot)(held, w=held), 2 * XS * XS)
    assert_close(lw.vjp(times, held, held)[1](held)[0], XS * XS)
    assert_close(lw.scan(lambda total, x: (total + x, total + x), 0.0, held)[1], XS.cumsum())


@pytest.mark.parametrize("hold", MAPPED_ONLY.values(), ids=MAPPED_ONLY)
def test_holders_of_examples(hold):
    assert_close(lw.vmap(times)(hold(XS), w=hold(XS)), XS * XS)


@pytest.mark.parametrize("hold", [Exporter, Holder, memoryview, pd.Series, data_array])
def test_conversion_shares_memory(hold):
    held = pd.Series(XS, copy=False) if hold is pd.Series else hold(XS)
    assert np.shares_memory(arrays.convert("native", held), XS)


def test_bytes_are_numbers_only_where_they_are_mapped():
    for held in (b"\x01\x07", bytearray(b"\x01\x07")):
        assert_close(lw.vmap(lambda x: x + 1)(held), np.array([2, 8]))
    assert lw.jit(lambda mode: mode == b"on")(b"on")


def test_frames_with_nullable_columns_keep_their_integers():
    frame = pd.DataFrame({"a": pd.array([2**60 + 1, 2], "Int64"), "b": [1, 2]})
    assert_close(lw.vmap(lambda row: row[0] + row[1])(frame), np.array([2**60 + 2, 4]))


def test_nan_is_not_missing():
    for held in (pd.Series([1.0, np.nan]), pd.Series([1.0, np.nan], dtype="Sparse[float]")):
        assert_close(lw.vmap(times)(held, held), np.array([1.0, np.nan]))


MASKED = np.ma.array(XS, mask=[False, True, False])
REFUSED = {
    "masked": (MASKED, "mask"),
    "masked, by __array__": (Holder(MASKED), "mask"),
    "matrix": (XS[None].view(np.matrix), "matrix"),
    "subclass": (XS.view(Metres), "Metres"),
    "units": (Quantity(XS), "units"),
    "Int64": (pd.Series([1, None, 3], dtype="Int64"), "missing"),
    "Float64": (pd.array([1.0, None, 3.0], dtype="Float64"), "missing"),
    "boolean": (pd.Series([True, None, False], dtype="boolean"), "missing"),
    "categorical": (pd.Categorical([1, None, 3]), "missing"),
}


@pytest.mark.parametrize(("held", "word"), REFUSED.values(), ids=REFUSED)
def test_meaning_is_never_dropped(held, word):
    for call in [
        lambda: lw.vmap(times)(held, XS),
        lambda: lw.vmap(times)(XS, w=held),
        lambda: lw.vmap(times, (0, None))(XS, {"w": [held]}),
        lambda: lw.jit(times)([held, held], 2),
        lambda: lw.grad(dot)(held, XS),
        lambda: lw.jvp(times, (XS, XS), (held, XS)),
        lambda: lw.vjp(times, XS, XS)[1](held),
        lambda: lw.scan(lambda total, x: (total, x), 0.0, held),
        lambda: lw.scan(lambda total, x: (total, held), 0.0, XS),
    ]:
        with pytest.raises(lw.UnsupportedError, match=word):
            call()
    with pytest.raises(lw.UnsupportedError):
        lw.pfor(lambda i: held[i], 1)


@pytest.mark.parametrize("xs", [list(MASKED), [list(MASKED)] * 30, [*[1.0] * 100, np.ma.masked]])
def test_masked_elements_of_lists(xs):
    for transform in (lw.vmap, lw.jit):
        with pytest.raises(lw.UnsupportedError, match="mask"):
            transform(np.sum)(xs)


def test_mask_that_appears_after_compiling():
    def fn(i):
        return table[i]

    table = XS
    assert_close(lw.pfor(fn, 3), XS)
    table = MASKED
    with pytest.raises(lw.UnsupportedError, match="mask"):
        lw.pfor(fn, 3)


def test_subclasses_made_inside_a_function():
    for fn in [
        lambda x: x if x > 0 else np.ma.masked,
        lambda x: x * np.ma.array([1.0, 2.0], mask=[False, True]).sum(),
    ]:
        with pytest.raises(lw.UnsupportedError, match="mask"):
            lw.vmap(fn)(XS)


def test_captured_series_is_not_read_by_position():
    column = pd.Series(XS, index=[2, 0, 1])
    assert_close(lw.pfor(lambda i: column[i], 3), XS[[1, 2, 0]])


def test_arrays_on_devices(monkeypatch):
    monkeypatch.setattr("loopwise.backends.cuda.device.adopt", lambda x: ("adopted", x))
    for held in (OnDevice(2), OnDevice(13), CudaArray()):
        assert arrays.convert("cuda", held) == ("adopted", held)
        with pytest.raises(TypeError, match='backend="cuda"'):
            lw.vmap(times)(held, XS)
    with pytest.raises(TypeError, match="DLPack type 8"):
        lw.vmap(times)(OnDevice(8), XS)


def test_layouts_as_shared_and_differentiated_arguments():
    shared, slope = lw.vmap(lambda k, table: table[k, 1], (0, None)), lw.grad(dot)
    for x in layouts(np.arange(12.0).reshape(4, 3)).values():
        assert_close(shared([3, 0], x), x[[3, 0], 1] + 0)
        assert_close(slope(x, x), 2 * x * x)


def test_memory_mapped_arrays_are_neither_copied_nor_changed(tmp_path):
    def overwrite(row):
        row[0] = -1
        return row[0] + row[1] > 0

    np.save(tmp_path / "x.npy", np.full((100_000, 16), 2.0))
    table = np.load(tmp_path / "x.npy", mmap_mode="r")
    for call in [
        lambda: lw.vmap(overwrite)(table),
        lambda: lw.vmap(overwrite)(table[::-1, ::2]),
        lambda: lw.pfor(lambda i: table[i, 3] == 2, len(table)),
    ]:
        assert call().all()
        tracemalloc.start()
        result = call()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert type(result) is np.ndarray and peak < table.nbytes / 10


@pytest.mark.parametrize("chunked", [False, True])
def test_under_apply_ufunc(chunked):
    xr = pytest.importorskip("xarray")
    cube = np.random.default_rng(0).normal(size=(4, 5, 6))
    data = xr.DataArray(cube, dims=["y", "time", "x"], coords={"x": np.arange(6) * 10})
    if chunked:
        pytest.importorskip("dask.array")
        data = data.chunk(y=3, x=4)
    peak = lw.vmap(lw.vmap(lambda series: series.max()))
    result = xr.apply_ufunc(peak, data, input_core_dims=[["time"]], dask="parallelized")
    assert (result.chunks is not None) == chunked
    xr.testing.assert_identical(result.compute(), data.max("time").compute())


def test_more_examples_than_32_bits_count():
    size, failing = 2**31 + 100, 2**31 + 7

    def body(i):
        assert i != failing

    with pytest.raises(AssertionError) as error:
        lw.pfor(body, size)
    assert error.value.example == failing
