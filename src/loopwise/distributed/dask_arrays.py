"""`vmap` over Dask arrays, which gives Dask arrays and computes nothing.

The function is translated once, for a block of any number of examples. Each task of the result runs
that on one block: the mapped arguments are rechunked so that their blocks match and hold whole
examples, and a shared argument becomes one block that all tasks use.

Blocks run in any order, so the error that Dask reports is the lowest of its block, and a function
that prints is refused.
"""

from __future__ import annotations

import collections
import importlib
import itertools
import math
import operator
import uuid
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import nests, ops
from loopwise.distributed import worker
from loopwise.driver import dispatch
from loopwise.driver.compiled import Call
from loopwise.driver.options import Options
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.staging import batches
from loopwise.interop.arrays import has_dask, is_dask
from loopwise.interop.symbolic import Length, Symbolic
from loopwise.ir import Dim, DType, Function, Value
from loopwise.transforms.silencing import speaks

REMEMBERED_CALLS = 64
"""So many of the latest calls can make their errors even when their arrays have been dropped."""
_EXAMPLES = "examples"


def map_lazily(function: Any, axes: Any, call: Call, options: Options) -> Any:
    stand_ins: Any = batches.per_leaf(axes, call, _Batch(options).bring, "in_axes")
    args, kwargs = stand_ins
    result = dispatch.run(dispatch.identity(function), function, args, kwargs, options)
    if not has_dask(result):
        raise UnsupportedError(
            "The function returns no array, so on Dask arrays it would never run.",
            "Return a value for each example, and compute the result.",
        )
    return result


def first_block(axes: Any, call: Call, options: Options) -> Call:
    """The arguments that `call`'s first task would get, computed."""
    batch = _Batch(options)
    stand_ins = batches.per_leaf(axes, call, batch.bring, "in_axes")

    def computed(x: Any) -> Any:
        if type(x) is not _Block:
            return x
        array = _blocks(x, batch.sizes())
        return array[tuple(slice(lengths[0]) for lengths in array.chunks)].compute()

    args, kwargs = nests.map_leaves(computed, stand_ins)
    return args, kwargs


class _Block(Symbolic):
    """Any one block of an argument. A shared argument, which has no `axis`, is one block."""

    def __init__(self, array: Any, axis: int | None, batch: _Batch) -> None:
        self.array, self.axis, self.batch = array, axis, batch

    @property
    def dtype(self) -> DType:
        dtype: DType = self.array.dtype.newbyteorder("=")
        return dtype

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(None if k == self.axis else n for k, n in enumerate(self.array.shape))

    def apply(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        return self.batch.results(function, arguments) if function.body.results else []

    def __repr__(self) -> str:
        return "The Dask array" if is_dask(self.array) else "The array"


class _Batch:
    """The arguments of one call, and the graph that maps a function over their blocks."""

    def __init__(self, options: Options) -> None:
        if options.backend == "cuda":
            raise ValueError('backend="cuda" takes no Dask arrays, whose blocks run on CPUs')
        self.options = worker.options_for_tasks(options)
        self.count: int | None = None
        self.edges: set[int] = set()
        """Where the blocks of any mapped argument begin and end."""

    def bring(self, axis: Any, x: Any) -> Any:
        """What stands for an argument. A bad axis is left for the front end to report."""
        if is_dask(x):
            x = _dask_array(x)
        elif axis is None or type(x) not in (np.ndarray, np.memmap):
            return x
        if not isinstance(axis, int | np.integer) or not -x.ndim <= axis < x.ndim:
            return _Block(x, None, self)
        if self.count not in (None, x.shape[axis]):
            raise ValueError(f"vmap got unequal batch sizes: {self.count} and {x.shape[axis]}")
        self.count = x.shape[axis]
        self.edges.update(itertools.accumulate(x.chunks[axis] if is_dask(x) else [self.count]))
        return _Block(x, int(axis) % x.ndim, self)

    def firsts(self) -> list[int]:
        """The first example of each block."""
        return sorted({0} | self.edges - {self.count})

    def sizes(self) -> tuple[int, ...]:
        return tuple(b - a for a, b in itertools.pairwise([*self.firsts(), self.count or 0]))

    def results(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        """Both steps are `blockwise`, which Dask has with and without its query planning."""
        _refuse_prints(function)
        firsts, sizes = self.firsts(), self.sizes()
        bounds = _Block(np.column_stack([firsts, sizes]), 0, self)
        indexed = [_blocks(bounds, (1,) * len(sizes)), _indices(bounds, "bounds")]
        for k, x in enumerate(filter(_is_array, arguments)):
            indexed += _blocks(x, sizes), _indices(x, f"argument {k}")
        kernel = _Kernel(function, arguments, self.options)
        reports = _da().blockwise(
            _run_block,
            (_EXAMPLES,),
            kernel,
            None,
            *indexed,
            token="vmap",
            align_arrays=False,
            meta=np.empty(0, object),
        )

        count = next(op for op in function.body.ops if op.primitive is ops.pfor).operands[0]
        given = dict(zip(function.body.params, arguments, strict=True))

        def result(position: int, value: Value) -> Any:
            axes = {_EXAMPLES if n is count else f"axis {k}": n for k, n in enumerate(value.shape)}
            return _da().blockwise(
                operator.getitem,
                tuple(axes),
                reports,
                (_EXAMPLES,),
                position,
                None,
                token="vmap-result",
                align_arrays=False,
                adjust_chunks={_EXAMPLES: sizes},
                new_axes={x: int(_present(n, given)) for x, n in axes.items() if n is not count},
                meta=np.empty((0,) * len(axes), value.dtype),
            )

        return [*itertools.starmap(result, enumerate(function.body.results))]


def _da() -> Any:
    return importlib.import_module("dask.array")


def _dask_array(x: Any) -> Any:
    array = _da().asarray(x) if hasattr(type(x), "ndim") else x
    if not isinstance(array, _da().Array):
        raise TypeError(f"vmap takes Dask arrays, not a {type(x).__name__}")
    if any(map(math.isnan, array.shape)):
        raise ValueError(
            "vmap needs the sizes of a Dask array's chunks; call .compute_chunk_sizes() on it"
        )
    _require_plain(_da().utils.meta_from_array(array))
    return array


def _require_plain(block: Any) -> None:
    if type(block) not in (np.ndarray, np.memmap) and not np.isscalar(block):
        raise UnsupportedError(
            f"A Dask array's blocks are of type {type(block).__name__}, whose operations differ "
            "from an ndarray's.",
            "Pass an array of NumPy blocks, and its mask, if it has one, as a second array.",
        )


def _refuse_prints(function: Function) -> None:
    for op in function.body.reach():
        if speaks(op):
            raise UnsupportedError(
                "A function that prints, warns, logs or calls back cannot be mapped over Dask "
                "arrays, whose blocks run later, elsewhere and in any order.",
                "Return the values, or map over a computed slice of the array.",
                op.location,
            )


def _is_array(argument: Any) -> bool:
    return isinstance(argument, _Block | np.ndarray)


def _blocks(x: Any, sizes: tuple[int, ...]) -> Any:
    """A Dask array that is cut along the examples' axis, if it has one, and no other."""
    array, axis = (x.array, x.axis) if isinstance(x, _Block) else (x, None)
    chunks = tuple(sizes if k == axis else (n,) for k, n in enumerate(array.shape))
    return array.rechunk(chunks) if is_dask(array) else _da().from_array(array, chunks, name=False)


def _indices(x: Any, name: str) -> tuple[str, ...]:
    """Names for the axes of an argument. It shares only that of the examples with the others."""
    axis = x.axis if isinstance(x, _Block) else None
    return tuple(_EXAMPLES if k == axis else f"axis {k} of {name}" for k in range(len(x.shape)))


def _present(size: Dim, given: dict[Value, Any]) -> Any:
    """A length of a result, or a value that it is computed from."""
    if isinstance(size, int) or size.const is not None:
        return size if isinstance(size, int) else size.const
    if size in given and not isinstance(given[size], Symbolic | Length):
        return np.asarray(given[size], size.dtype)[()]
    if size.op is None or size.op.regions:
        raise UnsupportedError(
            "The shape of the result depends on the contents of a Dask array.",
            "Call .compute() on the shared argument that decides it.",
        )
    operands = (_present(x, given) for x in size.op.operands)
    return size.op.primitive.evaluate(size.op, *operands)[size.op.results.index(size)]


class _Kernel(worker.Shipment):
    """The function for one block, as Dask sends it to workers."""

    def __init__(self, function: Function, arguments: Sequence[Any], options: Options) -> None:
        super().__init__(function)
        self.arguments, self.options = [_describe(x) for x in arguments], options
        indices = {op.regions[0].params[0] for op in function.body.ops if op.primitive is ops.pfor}
        checks = (op for op in function.body.walk() if op.primitive is ops.check)
        numbered = {op.attrs["message"] for op in checks if op.operands[-1] in indices}
        self.sites = [(message.location, message in numbered) for message in self.messages]
        """Of each message, and whether it is sent an example's index in the block."""
        self.token = uuid.uuid4().hex
        _kernels[self.token] = self
        _recent.append(self)

    def __dask_tokenize__(self) -> str:
        return self.token


_kernels: weakref.WeakValueDictionary[str, _Kernel] = weakref.WeakValueDictionary()
"""Those that this process made, which alone have their messages."""
_recent: collections.deque[_Kernel] = collections.deque(maxlen=REMEMBERED_CALLS)


@dataclass
class _Expected:
    """An array argument. None stands for the number of examples."""

    dtype: DType
    shape: tuple[int | None, ...]

    def check(self, block: Any, size: int) -> Any:
        """Dask does not check what an array declares, and machine code would trust it."""
        _require_plain(block)
        block, shape = np.asarray(block), tuple(size if n is None else n for n in self.shape)
        if block.shape != shape or block.dtype.newbyteorder("=") != self.dtype:
            raise ValueError(
                f"a Dask array declares a block of {self.dtype} with shape {shape}, "
                f"but computes one of {block.dtype} with shape {block.shape}"
            )
        return block.astype(self.dtype, copy=False)


def _describe(argument: Any) -> Any:
    """A number as itself, an array as `_Expected`, and the number of examples as None."""
    if _is_array(argument):
        return _Expected(argument.dtype, argument.shape)
    if isinstance(argument, Symbolic):
        raise TypeError(f"Dask arrays cannot be mixed with {argument!r}")
    return None if isinstance(argument, Length) else argument


def _only(blocks: Any) -> Any:
    """`blockwise` gives a list of blocks along each axis that the result lacks. Ours have one."""
    return _only(*blocks) if type(blocks) is list else blocks


def _run_block(kernel: _Kernel, *blocks: Any) -> list[Any]:
    remaining = map(_only, blocks)
    ((first, size),) = next(remaining).tolist()
    arguments = [
        x.check(next(remaining), size) if isinstance(x, _Expected) else size if x is None else x
        for x in kernel.arguments
    ]
    task = worker.Task(kernel.code.digest, kernel.options, arguments)
    report = worker.run(task, {kernel.code.digest: kernel.code.contents})
    if report.failure:
        message, values = report.failure
        location, is_numbered = kernel.sites[message]
        values = [*values[:-1], values[-1] + first] if is_numbered else values
        raise _error(kernel.token, worker.Sent(message, values), location)
    return report.results


def _error(token: str, failure: worker.Sent, location: Location | None) -> BaseException:
    if kernel := _kernels.get(token):
        error: BaseException = kernel.messages[failure.message].deliver(failure.values)
        return error
    return ExampleError(token, failure, location)


class ExampleError(Exception):
    """A failure in another process than the one that called `vmap`.

    Unpickled there, it becomes the function's own exception, which therefore need not pickle.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _error, self.args

    def __str__(self) -> str:
        _, failure, location = self.args
        return f"example {failure.values[-1]} failed at:\n{location}"
