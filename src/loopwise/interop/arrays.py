"""Arrays as people hold them, as NumPy arrays.

Memory is shared wherever the holder allows it. What an array cannot express (a mask, a missing
value, a unit) is refused and never dropped. `held` keeps the meaning of labels and methods.
"""

import contextlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.interop.symbolic import Symbolic

READY = frozenset({np.ndarray, float, int, bool, np.float64, np.int64, str, type(None)})
"""The commonest types that need no conversion."""

_CPU, _CUDA, _CUDA_PINNED, _ROCM_PINNED, _CUDA_MANAGED = 1, 2, 3, 11, 13
"""DLPack's codes for kinds of memory."""
_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")
_OVERLAP_WORK: Any = 100_000
"""An exact test for overlap can take exponential time, so it gives up after this many steps."""


def convert(backend: str, x: Any) -> Any:
    """One leaf of a call's arguments, as an array if it is like one."""
    is_ready = type(x) in READY or isinstance(x, np.ndarray | np.generic | Symbolic)
    if is_ready or callable(x) or is_dask(x) or isinstance(x, bytes):
        return x
    if hasattr(type(x), "ngroup"):  # A groupby takes any other attribute for a column.
        return x
    if _is_from("xarray", x, "DataArray", "Variable"):
        return convert(backend, x.data)
    if _is_from("pandas", x, "DataFrame") and not all(isinstance(t, np.dtype) for t in x.dtypes):
        return np.stack([convert(backend, column) for _, column in x.items()], axis=1)
    require_untracked(x, "An argument")
    if _is_from("torch", x, "Tensor") and not hasattr(np, str(x.dtype).removeprefix("torch.")):
        raise UnsupportedError(
            f"A tensor has dtype {x.dtype}, which cannot be compiled.",
            "Convert it to a dtype that NumPy has, as with its .float().",
        )
    if _is_on_device(x, backend):
        from loopwise.backends.cuda import device

        return device.adopt(x)
    if any(hasattr(type(x), name) or name in getattr(x, "__dict__", ()) for name in _PROTOCOLS):
        _require_bare(x)
        return np.asanyarray(x)  # It may be a masked array, for the front end to refuse.
    if hasattr(type(x), "__dlpack__"):
        return np.from_dlpack(x)
    try:
        buffer = memoryview(x)
    except TypeError:
        return x
    return np.asarray(buffer)


def as_array(x: Any, name: str) -> NDArray[Any]:
    """A number or any kind of array, for code that is not compiled. `name` is for refusals."""
    parts = [convert("native", part) for part in nests.leaves(x)]
    for part in parts:
        if isinstance(part, np.ndarray):
            require_plain_array(part, name)
    return np.asarray(x if nests.nest_contents(x) else parts[0])


def require_plain_array(x: Any, name: str) -> None:
    """A subclass of ndarray has a meaning of its own, which its elements alone do not have."""
    if type(x) not in (np.ndarray, np.memmap):
        rewrite = "Pass np.asarray(...) of it, if that is what you mean."
        if hasattr(x, "mask"):
            rewrite = "Pass its .filled(...), or its .data and np.ma.getmaskarray(...) separately."
        raise UnsupportedError(
            f"{name} is a {type(x).__name__}, whose operations differ from an ndarray's.", rewrite
        )


def require_untracked(x: Any, name: str, *, is_captured: bool = False) -> None:
    """PyTorch or JAX may be following `x`, and would lose it in a plain compiled function.

    An argument is safe under `torch.no_grad`. What a layer captures is not, as all layers run so.
    """
    if _is_from("jax.core", x, "Tracer"):
        what, bridge = "a JAX tracer", "to_jax"
    elif _is_from("torch", x, "Tensor") and _is_tracked(x, is_captured):
        what, bridge = "a tensor that PyTorch is differentiating or mapping", "to_torch"
    else:
        return
    raise UnsupportedError(
        f"{name} is {what}, which only a layer can take, as an argument.",
        f"Make one with lw.{bridge}(function), and pass this value to it.",
    )


def _is_tracked(x: Any, is_captured: bool) -> bool:
    torch = sys.modules["torch"]
    return bool(
        (x.requires_grad and (is_captured or torch.is_grad_enabled()))
        or torch.func.debug_unwrap(x) is not x
        or torch.autograd.forward_ad.unpack_dual(x).tangent is not None
    )


def overlap(a: Any, b: Any) -> bool:
    """Whether two arrays may have an element in common."""
    if is_cupy(a) or is_cupy(b):
        return is_cupy(a) and is_cupy(b) and bool(sys.modules["cupy"].may_share_memory(a, b))
    try:
        return bool(np.shares_memory(a, b, max_work=_OVERLAP_WORK))
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(x: Any) -> bool:
    """Whether two elements may be in one place, as after `as_strided`."""
    extent = x.itemsize
    for stride, size in sorted(zip(map(abs, x.strides), x.shape, strict=True)):
        if size > 1 and stride < extent:
            return bool(x.size)
        extent += stride * (size - 1)
    return False


def assign(target: Any, values: Any) -> None:
    """`target[...] = values`, wherever each of them is."""
    if is_cupy(target):
        values = sys.modules["cupy"].asarray(values)
    elif is_cupy(values):
        values = values.get()
    target[...] = values


def is_cupy(x: Any) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(x, cupy.ndarray)


def is_dask(x: Any) -> bool:
    """Whether `x` is a Dask collection, or wraps one. This does not import Dask."""
    dask = sys.modules.get("dask")
    return bool(dask and hasattr(type(x), "__dask_graph__") and dask.is_dask_collection(x))


def has_dask(nest: Any) -> bool:
    return "dask" in sys.modules and any(map(is_dask, nests.leaves(nest)))


def has_arrow_lists(column: Any) -> bool:
    return _is_from("pyarrow", column.type, "ListType", "LargeListType", "FixedSizeListType")


def has_symbols(nest: Any) -> bool:
    """Whether some leaf has no value yet, as an output of a graph has not."""
    return any(isinstance(x, Symbolic) for x in nests.leaves(nest))


def _is_from(package: str, x: Any, *classes: str) -> bool:
    module = sys.modules.get(package)
    return any(isinstance(x, getattr(module, name, ())) for name in classes)


def _is_on_device(x: Any, backend: str) -> bool:
    """Whether `x` is in a GPU's memory. If so, `backend` must be able to read it there."""
    device = _CUDA if hasattr(x, "__cuda_array_interface__") else _CPU
    with contextlib.suppress(AttributeError, TypeError):  # Arrow will not say, if there are nulls.
        device = int(x.__dlpack_device__()[0])
    if device in (_CPU, _CUDA_PINNED, _ROCM_PINNED):
        return False
    if device not in (_CUDA, _CUDA_MANAGED):
        raise TypeError(
            f"an argument ({type(x).__name__}) is on a device of DLPack type {device}, "
            "which no back end can read; copy it to main memory"
        )
    if backend != "cuda":
        raise TypeError(
            f"an argument ({type(x).__name__}) is on a CUDA device; "
            'pass backend="cuda", or copy it to main memory'
        )
    return True


def _require_bare(x: Any) -> None:
    if hasattr(type(x), "units"):
        raise UnsupportedError(
            f"An argument is a {type(x).__name__}, whose units would be lost.",
            "Pass its magnitude, in the units that the function expects.",
        )
    if _has_missing_values(x):
        raise UnsupportedError(
            f"An argument is a {type(x).__name__} with missing values, which an array cannot hold.",
            "Drop or fill them, or convert to floats with NaN in their place.",
        )


def _has_missing_values(x: Any) -> bool:
    """In a column or table of pandas, Arrow or Polars. A float's NaN is a value like any other."""
    if hasattr(type(x), "isna"):
        dtype = getattr(x, "dtype", None)
        marker = getattr(dtype, "na_value", None)
        if dtype is None or marker is None or (dtype.kind == "f" and isinstance(marker, float)):
            return False
        return bool(x.isna().any())
    if hasattr(type(x), "itercolumns"):
        return any(map(_has_missing_values, x.itercolumns()))
    count: Any = x.null_count if hasattr(type(x), "null_count") else 0
    return bool(np.asarray(count() if callable(count) else count).any())
