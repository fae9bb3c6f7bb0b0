"""What the front end runs for an operation. Each takes its settings, then its operands.

`constants` are the arguments of the user's call, with `Hole` in place of each operand.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from loopwise import frontend, nests
from loopwise.errors import UnsupportedError
from loopwise.frontend.staging import differentiation, mapping, parameters


class Hole:
    """The class itself marks the place of an array in a nest."""


def filled(nest: Any, items: Sequence[Any]) -> Any:
    remaining = iter(items)
    return nests.map_leaves(lambda x: next(remaining) if x is Hole else x, nest)


def data_of(nest: Any) -> list[Any]:
    return [x for x in nests.leaves(nest) if x is not None]


def spread(items: Sequence[Any], positions: Sequence[int], count: int) -> tuple[Any, ...]:
    """The items at their positions, and None at the others."""
    return tuple(map(dict(zip(positions, items, strict=True)).get, range(count)))


class Block(NamedTuple):
    """The part of an operation's Jacobian that is asked for."""

    operands: tuple[int, ...]
    results: tuple[int, ...]
    operand_count: int
    result_count: int


def called(fn: Any, *operands: Any, constants: Any) -> Any:
    """A result has one dtype on all paths, so that `max(x, 0)` always has a derivative."""
    args, kwargs = frontend.adopt(filled(constants, operands))
    result = frontend.call(fn, *args, **kwargs)
    return frontend.adopt(nests.map_leaves(frontend.in_one_dtype, result))


def mapped(inner: Any, axes: Any, *operands: Any, constants: Any) -> Any:
    def example(*chosen: Any) -> Any:
        return frontend.call(inner, *chosen, constants=constants)

    return parameters.vmap(example, axes, 0, mapping.Handling(), (), *operands)


def tangents(inner: Any, block: Any, *operands: Any, constants: Any) -> Any:
    """The operands are those of `inner`, then the tangents of those in `block`."""
    return differentiation.jvp(*_restricted(inner, block, constants, operands))[1]


def cotangents(inner: Any, block: Any, *operands: Any, constants: Any) -> Any:
    """The operands are those of `inner`, then the cotangents of the results in `block`."""
    return differentiation.pull_back_alone(*_restricted(inner, block, constants, operands))


def _restricted(
    inner: Any, block: Any, constants: Any, operands: tuple[Any, ...]
) -> tuple[Callable[..., Any], tuple[Any, ...], tuple[Any, ...]]:
    """The function whose whole Jacobian is `block`, its arguments, and the remaining operands."""
    block = Block(*frontend.specialize(block))
    primals, seeds = operands[: block.operand_count], operands[block.operand_count :]

    def restricted(*chosen: Any) -> Any:
        given = dict(zip(block.operands, chosen, strict=True))
        merged = (given.get(k, x) for k, x in enumerate(primals))
        result = frontend.call(inner, *merged, constants=constants)
        if len(results := data_of(result)) != block.result_count:
            raise UnsupportedError(
                "The structure of the result depends on the data, so it has no derivative.",
                "Return numbers and arrays, with the same structure on every path.",
            )
        return tuple(results[k] for k in block.results)

    return restricted, tuple(primals[k] for k in block.operands), seeds
