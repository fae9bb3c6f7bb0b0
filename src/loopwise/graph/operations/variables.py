"""Reading and writing variables. The loader rewrites the old kind, `VariableV2`, with these.

A handle is a variable's name. `state` holds the values: it is a `graph.state.State`, or in compiled
code another class with the same methods.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.graph.operations import indexing, slicing
from loopwise.graph.operations.arguments import INT32
from loopwise.graph.operations.registry import Function, declare, operation
from loopwise.library.intrinsics import Array

WRITES: set[str] = set()
"""The ops that change the variable which is their first input."""


def writing(name: str, signature: str, **defaults: Any) -> Callable[[Function], Function]:
    WRITES.add(name)
    return operation(name, f"resource {signature}", stateful=True, **defaults)


def no_value(name: str) -> ValueError:
    return ValueError(f"the variable {name!r} has no value yet: run its initializer first")


def value_of(handle: str, dtype: Any, state: Any, is_first: bool = False) -> Array:
    value = state.read(handle, is_first)
    if (value.dtype != dtype) if isinstance(dtype, np.dtype) else (value.dtype.kind != "O"):
        raise TypeError(f"the variable {handle!r} has dtype {value.dtype}, not {dtype.name}")
    return value


def _alike(handle: str, x: Array, state: Any) -> Array:
    """The variable's value, which must have the dtype and the shape of `x`."""
    value = value_of(handle, x.dtype, state)
    if value.shape != x.shape:
        raise ValueError(f"the variable {handle!r} has shape {value.shape}, not {x.shape}")
    return value


declare("VarHandleOp", "-> resource", lambda *, variable: variable, stateful=True)
declare("DisableCopyOnRead", "resource ->", lambda handle: None)


@operation("VarIsInitializedOp", "resource -> bool", stateful=True)
def is_initialized(handle: str, *, state: Any) -> Array:
    return np.bool_(state.has(handle))


@operation("VariableShape", "resource -> out_type", stateful=True, out_type=INT32)
def shape_of(handle: str, *, out_type: Any, state: Any) -> Array:
    return np.array(state.read(handle).shape, out_type)


@operation("ReadVariableOp", "resource -> dtype", stateful=True)
def read(handle: str, *, dtype: Any, state: Any, is_first: bool = False) -> Array:
    return value_of(handle, dtype, state, is_first)


@operation("ResourceGather", "resource Tindices -> dtype", stateful=True)
def gather(handle: str, indices: Array, *, dtype: Any, state: Any, batch_dims: int = 0) -> Array:
    axis = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    return indexing.gather(value_of(handle, dtype, state), indices, axis, batch_dims=axis)


@operation("ResourceGatherNd", "resource Tindices -> dtype", stateful=True)
def gather_nd(handle: str, indices: Array, *, dtype: Any, state: Any) -> Array:
    return indexing.gather_nd(value_of(handle, dtype, state), indices)


@writing("AssignVariableOp", "dtype ->")
def assign(handle: str, x: Array, *, state: Any, validate_shape: bool = False) -> None:
    if state.has(handle):
        _alike(handle, x, state) if validate_shape else value_of(handle, x.dtype, state)
    state.write(handle, x)


@writing("AssignAddVariableOp", "dtype ->")
def assign_add(handle: str, x: Array, *, state: Any) -> None:
    state.write(handle, _alike(handle, x, state) + x)


@writing("AssignSubVariableOp", "dtype ->")
def assign_subtract(handle: str, x: Array, *, state: Any) -> None:
    state.write(handle, _alike(handle, x, state) - x)


@writing("ResourceApplyGradientDescent", "T T ->")
def descend(handle: str, rate: Array, slope: Array, *, state: Any) -> None:
    assign_subtract(handle, rate.reshape(()) * slope, state=state)


@writing("ResourceStridedSliceAssign", "Index Index Index T ->", **slicing.MASKS)
def assign_slice(
    handle: str, begin: Array, end: Array, strides: Array, x: Array, *, state: Any, **masks: int
) -> None:
    value = value_of(handle, x.dtype, state)
    state.write(handle, slicing.strided_update(value, begin, end, strides, x, **masks))


def _scatter_nd(
    combine: Any, handle: str, indices: Array, x: Array, *, state: Any, bad_indices_policy: str = ""
) -> None:
    value = value_of(handle, x.dtype, state)
    value = indexing.scatter(combine, value, indices, x, bad_indices_policy=bad_indices_policy)
    state.write(handle, value)


def _scatter(combine: Any, handle: str, indices: Array, x: Array, *, state: Any) -> None:
    """At rows. A scalar serves for all their elements."""
    rows = x if x.ndim else np.full(indices.shape + state.read(handle).shape[1:], x)
    _scatter_nd(combine, handle, np.expand_dims(indices, -1), rows, state=state)


@writing("ResourceScatterDiv", "Tindices dtype ->")
def scatter_divide(handle: str, indices: Array, x: Array, *, state: Any) -> None:
    if x.dtype.kind not in "fc":
        raise UnsupportedError("Only floats are divided in place.")
    _scatter(np.divide, handle, indices, x, state=state)


for _name, _ufunc in indexing.COMBINE.items():
    writing(f"ResourceScatterNd{_name}", "Tindices T ->")(functools.partial(_scatter_nd, _ufunc))
for _name, _combine in {**indexing.COMBINE, "Mul": np.multiply}.items():
    writing(f"ResourceScatter{_name}", "Tindices dtype ->")(functools.partial(_scatter, _combine))
