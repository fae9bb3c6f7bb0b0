"""`numba.vectorize` and `numba.guvectorize`: a kernel, mapped over broadcast arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.frontend.modules.numba import arithmetic
from loopwise.frontend.numpy import promotion, shapes
from loopwise.frontend.objects import numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.protocol import Args
from loopwise.frontend.staging import mapping
from loopwise.frontend.trace import failures, sizes, state
from loopwise.ir import Dim, DType
from loopwise.ops import dims


def is_a(x: object, *names: str) -> bool:
    """Whether `x` is an instance of one of Numba's classes with these names."""
    bases = type(x).__mro__
    return any(kind.__name__ in names and kind.__module__.startswith("numba.") for kind in bases)


def dtype_of(x: Any) -> DType | None:
    """For one of Numba's types of scalar."""
    return np.dtype(x.name) if is_a(x, "Boolean", "Integer", "Float", "Complex") else None


def call(function: Any, args: Args, kernel_of: Callable[[Any], object]) -> object:
    """`kernel_of` gives the function to interpret, for one of Numba's dispatchers."""
    is_general = is_a(function, "GUFunc")
    ufunc = function.ufunc
    if ufunc is None or len(args) != ufunc.nin or (is_general and function._is_dynamic):
        raise UnsupportedError(
            f"`{function.__name__}` can be compiled only if it makes its own results.",
            "Pass only its inputs, and give `guvectorize` a list of types.",
        )
    dispatcher = function.gufunc_builder.nb_func if is_general else function._dispatcher
    state.current().captures.variable(dispatcher)
    kernel, dtypes = kernel_of(dispatcher), _loop(function, args)
    operands = [promotion.as_array(x, dtype) for x, dtype in zip(args, dtypes, strict=False)]
    if is_general:
        return _general(function, kernel, operands, dtypes)

    def element(*items: object) -> tuple[object]:
        found = protocol.call(kernel, *items)
        return (
            arithmetic.cast(found, dtypes[-1]) if dtypes[len(args) :] else arithmetic.typed(found),
        )

    return _mapped(element, operands, [0] * len(operands))[0]


def _loop(function: Any, args: Args) -> Sequence[DType]:
    """The dtypes of the loop that NumPy picks; or the inputs' own, if Numba would add a loop."""
    ufunc, captures = function.ufunc, state.current().captures
    captures.guard(f"{captures.variable(function)}.ufunc.types == {ufunc.types}")
    operands = [promotion.as_operand(x) for x in args]
    own = [numbers.dtype_of(x) for x in operands]
    given = [
        numbers.WEAK_TYPES[dtype.kind] if numbers.is_weak(x) and dtype.kind != "b" else dtype
        for x, dtype in zip(operands, own, strict=True)
    ]
    resolve = functools.partial(ufunc.resolve_dtypes, (*given, *[None] * ufunc.nout))
    if function._frozen:
        found: Sequence[DType] = failures.attempt(resolve)
        return found
    try:
        return resolve() if ufunc.types else own
    except TypeError:
        return own


def _general(
    function: Any, kernel: object, operands: Sequence[Array], dtypes: Sequence[DType]
) -> object:
    builder, lengths = function.gufunc_builder, dict[str, Dim]()
    declared = next(
        x.args
        for x in builder._sigs
        if [dtype_of(getattr(y, "dtype", y)) for y in x.args] == [*dtypes]
    )
    given = [x.dims for x in operands]
    mismatch = failures.as_python(lambda *each: function.ufunc(*map(np.zeros, each, dtypes)))
    for x, names in zip(operands, builder.sin, strict=True):
        failures.require(x.ndim >= len(names), mismatch, *given)
        for name, size in zip(names, x.dims[x.ndim - len(names) :], strict=True):
            lengths[name] = sizes.agree(lengths.get(name, size), size, mismatch, *given)

    def core(*items: object) -> tuple[object, ...]:
        """What has no axes is passed as an array of one element, unless declared as a scalar."""
        inputs = (
            protocol.call(np.atleast_1d, x) if is_a(kind, "Array") else x
            for x, kind in zip(items, declared, strict=False)
        )
        outputs = [
            protocol.call(
                np.zeros, numbers.as_tuple(tuple(map(lengths.__getitem__, names))) or 1, dtype
            )
            for names, dtype in zip(builder.sout, dtypes[len(items) :], strict=True)
        ]
        protocol.call(kernel, *inputs, *outputs)
        pairs = zip(outputs, builder.sout, strict=True)
        return tuple(x if names else protocol.item(x, 0) for x, names in pairs)

    found = _mapped(core, operands, [*map(len, builder.sin)])
    return found[0] if len(found) == 1 else tuple(found)


def _mapped(
    function: Callable[..., tuple[object, ...]], operands: Sequence[Array], ranks: Sequence[int]
) -> Sequence[object]:
    """The results of `function` on the last `ranks` axes, stacked along the others."""
    pairs = [*zip(operands, ranks, strict=True)]
    outer = shapes.broadcast([x.dims[: x.ndim - rank] for x, rank in pairs])
    if not outer:
        return function(*(x if rank else protocol.item(x, ()) for x, rank in pairs))
    count = dims.product(outer)

    def flat(x: Array, rank: int) -> object:
        inner = x.dims[x.ndim - rank :]
        whole = protocol.call(np.broadcast_to, x, numbers.as_tuple((*outer, *inner)))
        return protocol.call(np.reshape, whole, numbers.as_tuple((count, *inner)))

    columns = [flat(*pair) for pair in pairs]
    stacks = mapping.pfor(
        lambda k: function(*(protocol.item(x, k) for x in columns)), numbers.length(count)
    )
    stacks = stacks if isinstance(stacks, tuple) else (stacks,)
    return [protocol.call(np.reshape, x, numbers.as_tuple((*outer, *x.dims[1:]))) for x in stacks]
