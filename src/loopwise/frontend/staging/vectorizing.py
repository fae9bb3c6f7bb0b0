"""`vectorize`: one `pfor` over all the places of the shape that the arguments broadcast to."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loopwise import nests, ops
from loopwise.frontend.numpy import promotion, shapes
from loopwise.frontend.objects import arrays, composites, constants, labels, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.staging import mapping, writes
from loopwise.frontend.staging.failing import Failures
from loopwise.frontend.trace import control, sizes, state
from loopwise.ir import Dim, DType, Shape, Value
from loopwise.library.ragged import Ragged
from loopwise.library.sources import Columns, Source
from loopwise.ops import Window, dims

Core: TypeAlias = tuple[str, ...]

_SINGLE = np.dtype(np.float32), np.dtype(np.complex64)
_CORE = r"\((?:\w+(?:,\w+)*)?\)"
_SIGNATURE = re.compile(f"{_CORE}(?:,{_CORE})*->{_CORE}(?:,{_CORE})*")


class Signature(NamedTuple):
    inputs: tuple[Core, ...]
    outputs: tuple[Core, ...]

    @staticmethod
    def parse(text: str) -> "Signature":
        if not isinstance(text, str) or not _SIGNATURE.fullmatch(bare := "".join(text.split())):
            raise ValueError(f'not a valid signature, such as "(n),()->(n)": {text!r}')
        sides = (re.findall(_CORE, side) for side in bare.split("->"))
        return Signature(*(tuple((*re.findall(r"\w+", x),) for x in side) for side in sides))


class _Operand:
    def __init__(self, x: object, core: Core) -> None:
        self.labels = x if isinstance(x, labels.Labels) else None
        self.array = self.labels.codes if self.labels else promotion.as_array(x)
        rank = len(self.labels.shape) if self.labels else self.array.ndim
        if rank < len(core):
            raise ValueError(
                f"{rank}-dimensional argument does not have enough dimensions for all core "
                f"dimensions {core!r}"
            )
        self.core, self.cut = core, rank - len(core)
        for size in self.array.sizes[: self.cut]:
            state.current().captures.eager.discard(size)

    def rows(self, grid: Shape) -> tuple[Value, bool]:
        """Its values, and whether they have a row for each place, or else the axes of `grid`."""
        value = self.array.read(as_is=True)
        own, tail = tuple(map(sizes.known, value.shape[: self.cut])), value.shape[self.cut :]
        value = ops.view(value, Window.whole((*own, *tail)))
        if own == grid and (len(grid) == 1 or not (self.array.steps or self.array.cell.permuted)):
            return ops.reshape(value, (dims.product(grid), *tail)), True
        return (shapes.stretch(value, (*grid, *tail)) if own else value), False

    def example(self, rows: tuple[Value, bool], grid: Shape, index: Value, weak: bool) -> object:
        value, is_flat = rows
        for position in [index] if is_flat else dims.unravel(index, grid) if self.cut else ():
            value = ops.row(value, position)
        if self.labels:
            return self.labels.item(arrays.result(value))
        found = arrays.result(value)
        return protocol.call(protocol.attribute(found, "item")) if weak else found


def _inconsistent(name: str, first: int, other: int) -> ValueError:
    return ValueError(f"inconsistent size for core dimension {name!r}: {other} vs {first}")


def _agree(lengths: dict[str, Dim], core: Core, shape: Shape) -> None:
    for name, size in zip(core, shape, strict=False):
        known = int(name) if name.isdigit() else lengths.setdefault(name, size)
        lengths[name] = sizes.agree(known, size, functools.partial(_inconsistent, name))


def vectorize(
    fn: object,
    signature: Signature | None,
    handling: mapping.Handling,
    /,
    *args: object,
    **kwargs: object,
) -> object:
    """As in NumPy, a function with no signature gets Python's numbers, for keywords too."""
    signature, handling = protocol.specialize((signature, handling))
    if signature and len(args) != len(signature.inputs):
        raise TypeError(
            f"wrong number of positional arguments: expected {len(signature.inputs)}, "
            f"got {len(args)}"
        )
    given: dict[Any, object] = dict(enumerate(args)) | kwargs
    cores = dict(enumerate(signature.inputs)) if signature else dict.fromkeys(given, ())
    operands = {
        key: _Operand(given[key], core) for key, core in cores.items() if _is_data(given[key])
    }
    lengths: dict[str, Dim] = {}
    for x in operands.values():
        _agree(lengths, x.core, x.array.dims[x.cut :])
    grid = tuple(
        map(sizes.known, shapes.broadcast([x.array.dims[: x.cut] for x in operands.values()]))
    )
    rows = {key: x.rows(grid) for key, x in operands.items()}

    def result_at(index: Value, weak: bool) -> object:
        own: dict[Any, object] = given | {
            key: x.example(rows[key], grid, index, weak) for key, x in operands.items()
        }
        positional = [own.pop(k) for k in range(len(args))]
        return writes.call_on_copies(fn, *positional, **own)

    def run(index: Value) -> object:
        if signature:
            return _conforming(result_at(index, False), signature.outputs, dict(lengths))
        if not any(x.array.dtype in _SINGLE for x in operands.values()):
            return result_at(index, True)
        dtypes: list[DType | None] = []  # NumPy takes them from a call on its own numbers.
        with state.new_path().open():
            found = map(composites.in_one_dtype, nests.leaves(result_at(index, False)))
            dtypes = [numbers.dtype_of(x) if numbers.is_number(x) else None for x in found]
        return _narrowed(result_at(index, True), dtypes)

    results, ok, failures = mapping.each(dims.product(grid), run, handling, is_final=False)
    if isinstance(failures, Failures) and len(grid) > 1:
        failures.grid = [*map(ops.as_value, grid)]
    return mapping.Outcome(_shaped(results, grid), _shaped(ok, grid), failures).reported(handling)


def _narrowed(result: object, dtypes: Sequence[DType | None]) -> object:
    leaves = [*nests.leaves(result)]
    if len(leaves) != len(dtypes):
        return result
    pairs = zip(leaves, dtypes, strict=True)
    cast = (protocol.call(y.type, x) if y is not None and y in _SINGLE else x for x, y in pairs)
    return constants.adopt(nests.with_leaves(result, cast))


def _is_data(x: object) -> bool:
    """Anything else, such as a function or a string, is passed to each call as it is."""
    is_column = hasattr(x, "_data") and getattr(x, "_coding", None) is None
    if isinstance(x, Source | Columns) and not is_column:
        raise TypeError(f"vectorize takes arrays, not a {type(x).__name__}; use vmap for that")
    is_sequence = isinstance(x, labels.Labels | list | tuple | range)
    return is_sequence or numbers.is_numeric(x) or is_column


@control.forks
def _conforming(result: object, cores: Sequence[Core], lengths: dict[str, Dim]) -> object:
    outputs = list(result) if isinstance(result, tuple) else [result]
    if len(outputs) != len(cores):
        raise ValueError(f"wrong number of outputs: expected {len(cores)}, got {len(outputs)}")
    for k, (x, core) in enumerate(zip(outputs, cores, strict=True)):
        if labels.can_encode(x):
            continue
        outputs[k] = x = promotion.as_operand(x)
        if len(shape := numbers.shape_of(x)) != len(core):
            raise ValueError(f"output {k} has {len(shape)} axes, but the signature gives it {core}")
        _agree(lengths, core, shape)
    return (*outputs,) if len(cores) > 1 else outputs[0]


@control.forks
def _shaped(x: Any, grid: Shape) -> Any:
    if isinstance(x, labels.Labels):
        return labels.Labels(x.coding, _shaped(x.codes, grid))
    if isinstance(x, Ragged):
        return x if len(grid) == 1 else _shaped(protocol.call(x._stacked), grid)
    if isinstance(x, Array):
        return Array.of(ops.reshape(x.read(as_is=True), (*grid, *x.sizes[1:])))
    parts = nests.nest_contents(x)
    return (
        constants.adopt(parts.layout.build([_shaped(y, grid) for y in parts.items])) if parts else x
    )
