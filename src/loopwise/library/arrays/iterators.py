"""NumPy's iterators over the positions and the elements of arrays."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import each_index
from loopwise.library.intrinsics import Array, Shape, is_in_memory_order
from loopwise.library.python.messages import error_of
from loopwise.library.registry import implements, require_defaults

_FLAGS = "multi_index", "c_index", "f_index", "zerosize_ok", "refs_ok"
_ACCESSES = "readonly", "readwrite", "writeonly"
_NEGATIVE_LENGTH = error_of(np.ndindex, -1)[1]
_PAST_THE_END = "Iterator is past the end"


@implements("numpy.ndindex")
def ndindex(*shape: Shape) -> Iterator[tuple[int, ...]]:
    if len(shape) == 1 and isinstance(shape[0], tuple):
        shape = shape[0]
    lengths = tuple([operator.index(length) for length in shape])
    if any(length < 0 for length in lengths):
        raise ValueError(_NEGATIVE_LENGTH)
    return each_index(lengths)


@implements("numpy.ndenumerate")
def ndenumerate(arr: Array) -> Iterator[tuple[tuple[int, ...], Any]]:
    array = np.asarray(arr)
    return ((index, array[index]) for index in each_index(array.shape))


@implements("numpy.nditer")
def nditer(
    op: Any,
    flags: Sequence[str] | None = None,
    op_flags: Any = None,
    op_dtypes: Any = None,
    order: str = "K",
    casting: str = "safe",
    op_axes: Any = None,
    itershape: Any = None,
    buffersize: int = 0,
) -> "Elements":
    require_defaults(
        "np.nditer",
        op_dtypes=op_dtypes is None,
        order=order in ("K", "C", "F"),
        op_axes=op_axes is None,
        itershape=itershape is None,
    )
    flags = () if flags is None else tuple(flags)
    _require_among(flags, _FLAGS)
    given = tuple(op) if isinstance(op, (tuple, list)) else (op,)
    written = tuple([_is_written(x, op_flags, k) for k, x in enumerate(given)])
    present = [np.asarray(x) for x in given if x is not None]
    if order == "K" and not all(is_in_memory_order(x) for x in present):
        raise UnsupportedError(
            "`np.nditer` follows the order of an array in memory, which is not known here.",
            'Pass order="C".',
        )
    shape = _common_shape([x.shape for x in present])
    if math.prod(shape) == 0 and "zerosize_ok" not in flags:
        raise ValueError("Iteration of zero-sized operands is not enabled")
    operands = tuple([_operand(x, present, shape, written[k]) for k, x in enumerate(given)])
    return Elements(operands, written, shape, flags, order == "F")


def _require_among(flags: Sequence[str], known: tuple[str, ...]) -> None:
    for flag in tuple(flags):
        if flag not in known:
            raise UnsupportedError(
                f"`np.nditer` cannot be compiled with the flag {flag!r}.",
                "Loop over np.ndindex(a.shape), and index the arrays.",
            )


def _is_written(x: Array, op_flags: Any, position: int) -> bool:
    if op_flags is None:
        return x is None
    own = op_flags if isinstance(op_flags[0], str) else op_flags[position]
    _require_among(own, (*_ACCESSES, "allocate"))
    if sum([flag in _ACCESSES for flag in own]) != 1 or (x is None and "allocate" not in own):
        raise UnsupportedError(
            f"`np.nditer` cannot be compiled with the flags {own!r} for this operand.",
            'Give it one of "readonly", "readwrite" and "writeonly", and "allocate" if it is None.',
        )
    return "readonly" not in own


def _common_shape(shapes: list[Shape]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = "".join([f"{shape}".replace(" ", "") + " " for shape in shapes])
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None


def _operand(x: Array, others: list[Array], shape: tuple[int, ...], is_written: bool) -> Array:
    if x is None:
        return np.empty(shape, np.result_type(*others))
    if is_written and not isinstance(x, np.ndarray):
        raise TypeError(
            "Iterator operand is flagged as writeable, but is an object which cannot be written "
            "back to via WRITEBACKIFCOPY"
        )
    if is_written and x.size != math.prod(shape):
        raise UnsupportedError(
            "`np.nditer` cannot be compiled for an operand that is both written and broadcast.",
            "Loop over np.ndindex(a.shape), and index the arrays.",
        )
    return np.asarray(x)


class Elements:
    """An `np.nditer`. Each element is a view with no axes."""

    def __init__(
        self,
        operands: tuple[Array, ...],
        written: tuple[bool, ...],
        shape: tuple[int, ...],
        flags: tuple[str, ...],
        by_columns: bool,
    ) -> None:
        self.operands, self.nop, self.itersize = operands, len(operands), math.prod(shape)
        self._views: tuple[Array, ...] = tuple(
            [
                x[(None,) * (len(shape) - x.ndim) + (...,)]
                if written[k]
                else np.broadcast_to(x, shape)
                for k, x in enumerate(operands)
            ]
        )
        self._shape, self._flags, self._by_columns = shape, flags, by_columns
        self._done, self._is_started = 0, False

    def __getattr__(self, name: str) -> NoReturn:
        raise UnsupportedError(
            f"`{name}` of an `np.nditer` cannot be compiled.", "Loop over np.ndindex(a.shape)."
        )

    def __setattr__(self, name: str, value: object) -> None:
        if name not in ("operands", "nop", "itersize") and not name.startswith("_"):
            raise UnsupportedError(f"`{name}` of an `np.nditer` cannot be assigned.")
        object.__setattr__(self, name, value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Nothing is buffered, so nothing is left to write."""

    def close(self) -> None:
        """As `__exit__`."""

    def __iter__(self) -> Iterator[Any]:
        self._done += self._is_started and not self.finished
        self._is_started = True
        for done in range(self._done, self.itersize):
            self._done = done
            yield self.value
        self._done = self.itersize

    def __len__(self) -> int:
        return self.nop

    def __getitem__(self, operand: int) -> Array:
        return self._views[operand][(*self._position(), ...)]

    def __setitem__(self, operand: int, value: Array) -> None:
        self[operand][...] = value

    def iternext(self) -> bool:
        self._done = min(self._done + 1, self.itersize)
        return not self.finished

    def reset(self) -> None:
        self._done, self._is_started = 0, False

    def _position(self) -> tuple[int, ...]:
        if self.finished:
            raise ValueError(_PAST_THE_END)
        rest, position = self._done, []
        for length in self._shape if self._by_columns else self._shape[::-1]:
            position.append(rest % length)
            rest //= length
        return tuple(position if self._by_columns else position[::-1])

    @property
    def finished(self) -> bool:
        return self._done >= self.itersize

    @property
    def value(self) -> Any:
        return self[0] if self.nop == 1 else tuple([self[k] for k in tuple(range(self.nop))])

    @property
    def iterindex(self) -> int:
        if self.finished:
            raise ValueError(_PAST_THE_END)
        return self._done

    @property
    def multi_index(self) -> tuple[int, ...]:
        if "multi_index" not in self._flags and not self.finished:
            raise ValueError("Iterator is not tracking a multi-index")
        return self._position()

    @property
    def index(self) -> int:
        position, flat = self._position(), 0
        if "c_index" not in self._flags and "f_index" not in self._flags:
            raise ValueError("Iterator does not have an index")
        for axis in tuple(range(len(position)))[:: 1 if "c_index" in self._flags else -1]:
            flat = flat * self._shape[axis] + position[axis]
        return flat
