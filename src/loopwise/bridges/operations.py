"""A call of a compiled function, and its derivatives, as functions from arrays to arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from loopwise import frontend, nests
from loopwise.bridges import stages
from loopwise.bridges.snapshots import Snapshot
from loopwise.bridges.stages import Block, Hole
from loopwise.driver import dispatch
from loopwise.driver.options import Options
from loopwise.errors import InternalError, UnsupportedError
from loopwise.interop.symbolic import Symbolic
from loopwise.ir import DType, Function, Value
from loopwise.library.ragged import Ragged

Array: TypeAlias = NDArray[Any]

_CHANGED_SINCE_CALL = (
    "between the call and its derivative; change it afterwards, or pass it as an array of the "
    "framework"
)
_CHANGED_SINCE_TRACE = (
    "since JAX traced the call; pass it as a JAX array, or call jax.clear_caches() after a change"
)


class ArrayType(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType


class Invocation:
    """One call of a layer: what its operation shares with all that are made from it."""

    def __init__(self, constants: Any, options: Options) -> None:
        self.constants, self.options = constants, options
        self.result: Any = None
        """With holes for arrays, once the call has been run or its types have been inferred."""
        self._first: tuple[frontend.Translation, dispatch.Call] | None = None
        self._snapshot: Snapshot | None = None
        self._complaint = ""

    def record(self, result: Any, translation: frontend.Translation, call: dispatch.Call) -> None:
        """The first operation to be run or inferred is the user's call, perhaps mapped."""
        if not self._first:
            self.result = nests.map_leaves(lambda x: x if x is None else Hole, result)
            self._first = translation, call

    def watch(self, complaint: str = _CHANGED_SINCE_CALL) -> None:
        """The function may be run again, and must then read what it has just read."""
        if not self._snapshot:
            assert self._first
            self._snapshot, self._complaint = Snapshot(*self._first), complaint

    def require_unchanged(self) -> None:
        if self._snapshot and not self._snapshot.holds():
            raise RuntimeError(
                "a value that the function reads from outside, or a NumPy array that it was "
                f"given, has changed {self._complaint}"
            )


@dataclass(eq=False, slots=True)
class Operation:
    invocation: Invocation
    stage: functools.partial[Any]
    key: Hashable
    """Under which its compilations are kept."""
    tangents_of: tuple[Operation, Block] | None = None
    """What it is the forward derivative of, if it is one."""

    def __repr__(self) -> str:
        stage: Any = self.stage
        names = []
        while isinstance(stage, functools.partial):
            names.append(stage.func.__name__)
            stage = stage.args[0]
        return " ".join([*names[:-1], repr(stage)])

    def mapped(self, axes: Sequence[int | None]) -> Operation:
        """Each result has the examples along its first axis."""
        return self._under(stages.mapped, axes)

    def tangents(self, block: Block) -> Operation:
        made = self._under(stages.tangents, block)
        made.tangents_of = self, block
        return made

    def cotangents(self, block: Block) -> Operation:
        return self._under(stages.cotangents, block)

    def _under(self, outer: Callable[..., Any], settings: Sequence[Any]) -> Operation:
        stage = functools.partial(outer, self.stage, tuple(settings))
        return Operation(self.invocation, stage, (outer, self.key))

    def run(self, operands: Sequence[Array], destinations: Sequence[Array] = ()) -> list[Array]:
        """Those results that are built in the `destinations` are these very arrays."""
        invocation, options = self.invocation, self.invocation.options
        call = self._call(tuple(x if x.ndim else x[()] for x in operands))
        invocation.require_unchanged()
        translation, runner, arguments = dispatch.prepare(self.key, *call, options)
        _require_repeatable(translation)
        result = translation.assemble(runner(arguments, options.building_in(destinations)))
        invocation.require_unchanged()  # Other threads have gone on meanwhile.
        if self.stage.func is stages.mapped and _holds_ragged(result):
            raise UnsupportedError(
                "The length of a result depends on the example, so the framework's vmap cannot "
                "stack it.",
                "Pad it to a fixed length, or put lw.vmap inside the layer, which gives a Ragged.",
            )
        invocation.record(result, translation, call)
        return [np.asarray(_numeric(x)) for x in stages.data_of(result)]

    def infer(self, operands: Sequence[ArrayType]) -> list[ArrayType]:
        """The types of the results, for runs that are to come later."""
        call = self._call(tuple(_Abstract(*x) for x in operands))
        self.invocation.require_unchanged()
        translation, arguments = dispatch.translated(self.key, *call)
        _require_repeatable(translation)
        body = translation.function.body
        if not body.results:
            raise UnsupportedError(
                "The function always fails, or returns no array, so JAX would never run it.",
                "Call it outside jax.jit.",
            )
        known = dict(zip(body.params, arguments, strict=True))
        blanks = [
            np.broadcast_to(np.zeros((), x.dtype), [_length(size, known) for size in x.shape])[()]
            for x in body.results
        ]
        result = translation.assemble(blanks)
        self.invocation.record(result, translation, call)
        self.invocation.watch(_CHANGED_SINCE_TRACE)
        return [ArrayType(x.shape, x.dtype) for x in map(_numeric, stages.data_of(result))]

    def _call(self, args: tuple[Any, ...]) -> dispatch.Call:
        return self.stage, args, {"constants": self.invocation.constants}


def _require_repeatable(translation: frontend.Translation) -> None:
    if translation.seeds:
        raise UnsupportedError(
            "The function draws from a shared random generator, so its derivative would see "
            "other draws than its value.",
            "Pass seeds or the draws as an argument: rng = np.random.default_rng(seed).",
        )
    if translation.commit or translation.tallied:
        raise UnsupportedError(
            "The function changes an array, object or random generator outside itself, but a "
            "layer may be run again for its derivative.",
            "Return the new values. For random numbers, pass a seed as an argument.",
        )


def _holds_ragged(nest: Any) -> bool:
    parts = nests.nest_contents(nest)
    return isinstance(nest, Ragged) or any(map(_holds_ragged, parts.items if parts else ()))


def _numeric(x: Any) -> Any:
    if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "biufc":
        what = f"an array of {x.dtype}" if isinstance(x, np.ndarray) else f"a {type(x).__name__}"
        raise UnsupportedError(
            f"The result holds {what}, which a layer cannot return.",
            "Return numbers and arrays of them, in tuples, lists, dicts or dataclasses.",
        )
    return x


class _Abstract(Symbolic):
    """An operand of which only the type is known."""

    shape: tuple[int, ...] = ()
    dtype: DType = np.dtype(float)

    def __init__(self, shape: tuple[int, ...], dtype: DType) -> None:
        self.shape, self.dtype = shape, dtype

    def __repr__(self) -> str:
        return "an argument"

    def apply(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        raise InternalError("an abstract operand is only translated")


def _length(size: int | Value, known: dict[Value, Any]) -> int:
    """It may be computed from the arguments that are `known`, such as a captured array's length."""

    def value(x: Value) -> Any:
        if x.region is None:
            return x.const
        if x not in known and x.op and x.op.primitive.can_evaluate(x.op):
            results = x.op.primitive.evaluate(x.op, *map(value, x.op.operands))
            known.update(zip(x.op.results, results, strict=True))
        if x not in known or isinstance(known[x], _Abstract):
            raise UnsupportedError(
                "The length of a result depends on the data, but JAX must know it to compile.",
                "Pad it to a fixed length, or make the argument that decides it static.",
            )
        return known[x]

    return size if isinstance(size, int) else int(value(size))
