"""The transpose of a call, as two more functions, each made once for all like calls.

The forward sweep calls the part that is not linear. The backward sweep calls a function that runs
that part again and then transposes the rest. So no tape crosses a call, and a call tapes only its
arguments.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from itertools import compress
from typing import TYPE_CHECKING

from loopwise import ir
from loopwise.ir import Function, Op, Value
from loopwise.transforms import inlining
from loopwise.transforms.differentiate.activity import linear_values

if TYPE_CHECKING:
    from loopwise.transforms.differentiate.reverse import Transposer


def _derived(
    outer: Transposer, op: Op, name: str, key: object, emit: Callable[[Transposer], Sequence[Value]]
) -> tuple[Function, list[int]]:
    """The function whose results `emit` gives, and the positions of the parameters that it uses.

    It has the callee's parameters (the linear ones hold cotangents), and any that `emit` adds.
    """
    function: Function = op.attrs["function"]
    pattern = tuple(x in outer.linear for x in op.operands)

    def make() -> tuple[Function, list[int]]:
        linear = linear_values(function.body, compress(function.body.params, pattern))
        with ir.Builder().active() as builder:
            inner = type(outer)(linear, {}, outer.settings)
            inner.copy_params(function.body.params)
            builder.root.results = [*emit(inner)]
        made, used = inlining.outline(f"{function}_{name}", builder.root)
        return made, [*map(builder.root.params.index, used)]

    return function.derive((name, pattern, outer.settings, key), make)


def sweep_call(outer: Transposer, op: Op) -> None:
    body, masking = op.attrs["function"].body, outer.masking

    def emit(inner: Transposer) -> Sequence[Value]:
        inner.masking = masking
        return outer.primals(op, inner.sweep(body))

    function, used = _derived(outer, op, "primal", masking, emit)
    found = inlining.call(function, outer.values(op.operands[k] for k in used))
    outer.bind(outer.primals(op, op.results), found)


def transpose_call(outer: Transposer, op: Op) -> None:
    """The operands' cotangents so far go in, and come back with the call's share added."""
    body = op.attrs["function"].body
    seeded = tuple(k for k, x in enumerate(op.results) if x in outer.cotangents)
    linear = [k for k, x in enumerate(op.operands) if x in outer.linear]
    if not seeded:
        return

    def emit(inner: Transposer) -> Sequence[Value]:
        inner.settings = dataclasses.replace(inner.settings, quiet=True)
        params = [body.params[k] for k in linear]
        inner.add_all(params, inner.values(params))
        inner.sweep(body)
        for result in (body.results[k] for k in seeded):
            inner.add(result, ir.current().root.add_param(inner.type(result)))
        inner.transpose(body)
        return inner.take_all(params)

    function, used = _derived(outer, op, "transposed", seeded, emit)
    given = [*op.operands, *(op.results[k] for k in seeded)]
    needed = (given[k] for k in used)
    operands = [outer.take(x) if x in outer.linear else outer.primal(x) for x in needed]
    outer.add_all((op.operands[k] for k in linear), inlining.call(function, operands))
