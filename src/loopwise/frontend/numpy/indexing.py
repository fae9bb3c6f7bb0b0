"""NumPy's indexing: basic keys give a window, and advanced ones gather or scatter through it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.frontend.numpy import overlap, promotion, shapes
from loopwise.frontend.objects import arrays, composites, iterators, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.protocol import Real
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import control, failures, sizes, state
from loopwise.frontend.trace.model import StandIn, models, type_of
from loopwise.ir import BOOL, INDEX, Dim, Shape, Value
from loopwise.library import intrinsics
from loopwise.ops import Window, dims

Part: TypeAlias = Value | slice | EllipsisType | None


def _out_of_bounds(index: int, axis: int, size: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")


def _checked(index: Value, axis: int, size: Dim) -> Value:
    position, inside = dims.wrap(index, size)

    def fail() -> None:
        culprit = index
        if index.shape:
            flat, valid = (ops.reshape(x, (dims.product(x.shape),)) for x in (index, inside))
            order = ops.select(valid, ir.MAX_LENGTH, ops.iota(flat.shape[0]))
            first = ops.reduce(order, ops.as_value(ir.MAX_LENGTH), ops.minimum, 1)
            culprit = ops.row(flat, first)
        failures.require(False, _out_of_bounds, culprit, axis, size)

    if index.shape:
        control.branch(ops.all_true(inside), lambda: None, fail)
    else:
        failures.require(inside, _out_of_bounds, index, axis, size)
    return position


def _slice(key: slice, size: Dim) -> tuple[Dim, Dim, Dim]:
    """The start, length and step of a slice of an axis."""
    given = [None if x is None else _bound(x) for x in (key.start, key.stop, key.step)]
    parts = [None if x is None else _clamp(x) for x in given]
    if isinstance(size, int) and not any(isinstance(part, Value) for part in parts):
        chosen = range(*failures.attempt(slice(*parts).indices, size))
        return chosen.start if chosen else 0, len(chosen), chosen.step
    start, stop, step = parts[0], parts[1], 1 if parts[2] is None else parts[2]
    head, tail = start or 0, stop or 0
    if (
        step == 1
        and stop != 0
        and isinstance(head, int)
        and isinstance(tail, int)
        and tail <= 0 <= head
    ):
        return head, dims.maximum(dims.subtract(size, head - tail), 0), 1  # `[1:]` is like `[:-1]`
    by, length = ops.as_value(step), ops.as_value(size)
    failures.require(ops.invert(ops.equal(by, 0)), lambda: ValueError("slice step cannot be zero"))
    down = ops.less(by, 0)
    lowest, highest = ops.select(down, -1, 0), ops.subtract(length, ops.cast(down, INDEX))

    def end(bound: Dim | None, default: Value) -> Value:
        if bound is None:
            return default
        return ops.minimum(ops.maximum(dims.wrap(ops.as_value(bound), size)[0], lowest), highest)

    first, last = (
        end(start, ops.select(down, highest, lowest)),
        end(stop, ops.select(down, lowest, highest)),
    )
    span = ops.maximum(ops.select(down, ops.subtract(first, last), ops.subtract(last, first)), 0)
    stride = ops.absolute(by)
    count = ops.minimum(ops.floor_divide(ops.add(span, ops.subtract(stride, 1)), stride), length)
    if step == 1 and given[0] is not None and given[1] is not None:
        width = dims.subtract(given[1], given[0])
        if isinstance(width, int) and width >= 0 and isinstance(start, Value):
            count = ops.minimum(count, width)
            state.current().nominal[count] = state.Nominal(width, *_CUT_SHORT)
    return ops.as_dim(first), ops.as_dim(count), step


_CUT_SHORT = (
    "A slice has {got} elements where it must have {wanted}, as the other examples' do.",
    "Pad the array, so that its end does not cut the slice short.",
)


@native(f"{intrinsics.__name__}.leading")
def leading(a: Array, count: object, cause: str, rewrite: str) -> object:
    full = sizes.specialized(a.dims[0])
    length = dims.minimum(dims.maximum(protocol.as_dim(count), 0), full)
    if isinstance(full, int) and isinstance(length, Value):
        state.current().nominal[length] = state.Nominal(full, cause, rewrite)
    return Array.of(ops.view(a.read(), Window.whole((length, *a.dims[1:]))))


def _bound(x: object) -> Dim:
    if isinstance(x, numbers.Scalar) and x.dtype == np.uint64:
        x = numbers.number(ops.minimum(x.read(), ir.constant(ir.MAX_LENGTH, x.dtype)))
    return protocol.as_dim(x)


def _clamp(bound: Dim) -> Dim:
    """Any bound past the longest axis means the same, and this one cannot overflow."""
    return dims.minimum(dims.maximum(bound, -ir.MAX_LENGTH), ir.MAX_LENGTH)


@native("numpy.flatnonzero")
def flatnonzero(a: object) -> Array:
    return Array.of(ops.true_positions(numbers.as_value(promotion.as_array(a), BOOL)))


@dataclass
class _Key:
    """A key applied to a shape: a window, whose leading axes `indices` then index."""

    starts: list[Dim]
    axes: list[tuple[Dim, Shape]] = field(default_factory=list)
    """The size and the step of each axis that basic indexing leaves."""
    indexed: list[tuple[Dim, Shape]] = field(default_factory=list)
    indices: list[Value] = field(default_factory=list)
    position: int = 0
    """How many basic axes come before those of the indices, in the result."""

    @property
    def window(self) -> Window:
        axes = self.indexed + self.axes
        return Window(tuple(self.starts), tuple(x for x, _ in axes), tuple(x for _, x in axes))

    def order(self, rank: int) -> list[int]:
        """The result's axes, as axes of the gather, when the indices have `rank` axes."""
        basic = range(rank, rank + len(self.axes))
        return [*basic[: self.position], *range(rank), *basic[self.position :]]


def _normalized(item: object) -> Part:
    """One part of a key as None, `...`, a slice, an int64 scalar, or an int64 or boolean array."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if type(item) is int and numbers.fits(item, INDEX):
        return ops.as_value(item)
    if isinstance(item, list | tuple) and not item:
        return ir.constant(np.zeros(0, INDEX))
    item = None if isinstance(item, str) else promotion.as_operand(item)
    if item is None or numbers.dtype_of(item).kind not in "biu":
        if isinstance(item, Array):
            failures.fail(IndexError("arrays used as indices must be of integer (or boolean) type"))
        failures.attempt(np.zeros(1).__getitem__, 0.5)
    value = numbers.as_value(item)
    if value.dtype == BOOL:
        return value
    if value.dtype == np.uint64 and not value.shape:  # NumPy lets those in arrays wrap.
        too_large = failures.as_python(lambda: np.zeros(1)[np.uint64(2**63)], OverflowError)
        failures.require(ops.less_equal(0, ops.cast(value, INDEX)), too_large)
    value = ops.cast(value, INDEX)
    return value if value.shape else ops.as_value(sizes.known(value))


def _axes_used(item: Part) -> int:
    if isinstance(item, Value):
        return len(item.shape) if item.dtype == BOOL else 1
    return int(isinstance(item, slice))


def _mask_mismatch(axis: int, size: int, given: int) -> IndexError:
    return IndexError(
        f"boolean index did not match indexed array along axis {axis}; "
        f"size of axis is {size} but size of corresponding boolean axis is {given}"
    )


def _parse(shape: Shape, items: Sequence[Part]) -> _Key:
    rank, used = len(shape), sum(map(_axes_used, items))
    ellipses = sum(item is Ellipsis for item in items)
    if used > rank:
        failures.fail(
            IndexError(
                f"too many indices for array: array is {rank}-dimensional, but {used} were indexed"
            )
        )
    if ellipses > 1:
        failures.fail(IndexError("an index can only have a single ellipsis ('...')"))
    units, key, axis = Window.whole(shape).steps, _Key([0] * rank), 0
    advanced = [k for k, item in enumerate(items) if isinstance(item, Value)]
    for k, item in enumerate([*items, *[...] * (not ellipses)]):
        if advanced[:1] == [k] and advanced[-1] - k == len(advanced) - 1:
            key.position = len(key.axes)
        taken = range(axis, axis + (rank - used if item is Ellipsis else _axes_used(item)))
        if item is None:
            key.axes.append((1, (0,) * rank))
        elif item is Ellipsis:
            key.axes += [(shape[j], units[j]) for j in taken]
        elif isinstance(item, slice):
            key.starts[axis], count, step = _slice(item, shape[axis])
            key.axes.append((count, tuple(step if j == axis else 0 for j in range(rank))))
        elif item.dtype == BOOL:
            for j, size in zip(taken, item.shape, strict=True):
                sizes.agree(shape[j], size, _mask_mismatch, j, shape[j], size)
            key.indices += _unravel(ops.true_positions(item), item.shape or (1,))
            key.indexed += [(shape[j], units[j]) for j in taken] or [(1, (0,) * rank)]
        elif item.shape:
            key.indices.append(_checked(item, axis, shape[axis]))
            key.indexed.append((shape[axis], units[axis]))
        else:
            key.starts[axis] = ops.as_dim(_checked(item, axis, shape[axis]))
        axis = taken.stop
    key.indices = shapes.stretch_together(key.indices, _unlike_indices)
    return key


def _unlike_indices(*all_shapes: tuple[int, ...]) -> IndexError:
    listed = " ".join(map(shapes.spelled, all_shapes))
    return IndexError(
        f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed} "
    )


def _unravel(positions: Value, shape: Shape) -> list[Value]:
    """As `dims.unravel`, for an array of positions, which is not a `Dim` if it is constant."""
    indices = []
    for size in map(ops.as_value, shape[:0:-1]):
        indices.append(ops.remainder(positions, size))
        positions = ops.floor_divide(positions, size)
    return [positions, *reversed(indices)]


def _parts(key: object) -> tuple[object, ...]:
    if isinstance(key, StandIn) and issubclass(type_of(key), tuple):
        return (*iterators.as_list(key),)
    return key if isinstance(key, tuple) else (key,)


@native("numpy.ndarray.__getitem__")
def get(array: Array, key: object) -> object:
    found = _get(array, [*map(_normalized, _parts(key))])
    indices = [part for part in _parts(key) if isinstance(part, Array)]
    if isinstance(found, Array) and any(x.dtype != BOOL and x.is_permuted() for x in indices):
        found.cell.permuted = True
    # An index array with no axes selects as an integer does, but gives a copy.
    copies = any(not part.ndim for part in indices)
    return composites.copied(found) if copies else found


def _get(array: Array, items: Sequence[Part]) -> object:
    key = _parse(array.dims, items)
    if not key.indices:
        if any(item is Ellipsis for item in items):
            return array.through(key.window)
        return array.element_or_view(key.window)
    gathered = ops.gather(array.through(key.window).read(as_is=True), key.indices)
    shapes.require_countable(gathered.shape, [key.indices[0].shape])
    order = key.order(len(gathered.shape) - len(key.axes))
    found = arrays.result(ops.view(gathered, Window.transposed(gathered.shape, order)))
    if len(order) > 1:  # NumPy gathers into an array like this one, and then transposes.
        found.cell.permuted = order != sorted(order) or (len(key.axes) > 1 and array.is_permuted())
    return found


@native("numpy.ndarray.__setitem__")
def set_(array: Array, key: object, new: object, combine: ops.Elementwise | None = None) -> None:
    """`array[key] = new`, or with `combine`, what `ufunc.at` does."""
    items = [*map(_normalized, _parts(key))]
    if not numbers.is_number(new) and not isinstance(new, Array):
        new = promotion.as_array(new, array.dtype)
    value = promotion.as_element(new, array.dtype)
    mask = items[0] if len(items) == 1 and isinstance(items[0], Value) else None
    if mask and mask.dtype == BOOL and mask.shape == array.dims and not value.shape and not combine:
        return write(array, ops.select(mask, value, array.read()))
    key = _parse(array.dims, items)
    target = array.through(key.window)
    if not key.indices:
        if value.shape and not target.ndim and not any(item is Ellipsis for item in items):
            sizes.agree(
                1,
                dims.product(value.shape),
                lambda *_: ValueError("setting an array element with a sequence."),
            )
        value = shapes.stretch(value, target.dims)
        if not combine and overlap.copy_in_order(target, new):
            return None
        return write(target, combine(target.read(), value) if combine else value)
    selection = key.indices[0].shape
    shape, order = selection + target.dims[len(key.indices) :], key.order(len(selection))
    if value.shape:
        value = shapes.stretch(value, tuple(shape[k] for k in order))
        value = ops.view(value, Window.transposed(value.shape, np.argsort(order).tolist()))
    if mask and mask.dtype == BOOL and len(mask.shape) == array.ndim and not combine:
        overlap.require_apart(array, new)
    write(target, ops.scatter(target.read(as_is=True), key.indices, value, combine))


def write(array: Array, value: Value) -> None:
    failures.require(not array.read_only, lambda: ValueError("assignment destination is read-only"))
    array.write(value)


@models(type(np.s_))
class IndexExpression(Real):
    def getitem(self, key: object) -> object:
        return self.subject[key]
