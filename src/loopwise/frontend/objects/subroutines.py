"""The library's scalar functions, each traced once for each signature and shared from then on."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.frontend.guards.captures import Captures
from loopwise.frontend.guards.history import History
from loopwise.frontend.objects import numbers, protocol, table
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.trace import state
from loopwise.frontend.trace.demands import Demands
from loopwise.ir import Callee, DType, Function, Region, Type, Value
from loopwise.ops.parts import assemble, split
from loopwise.transforms.simplify import remove_dead_code


class _Traced(NamedTuple):
    callee: Callee
    weak: tuple[bool, ...]
    is_tuple: bool


def call(function: Callable[..., Any], args: Sequence[object]) -> object:
    """Call one on the program's numbers, which it takes as NumPy scalars."""
    operands = [numbers.as_value(x) for x in args]
    callee, weak, is_tuple = _trace(function, tuple(x.dtype for x in operands))
    results = tuple(map(numbers.number, ops.call(callee, operands), weak))
    return results if is_tuple else results[0]


def apply(
    function: Callable[..., Any], ufunc: np.ufunc, operands: Sequence[Value]
) -> Sequence[Value]:
    """Call a loop of `ufunc` on each element."""
    callee = _trace(function, tuple(x.dtype for x in operands)).callee
    # For complex numbers and for powers, NumPy's arrays give other results than its scalars.
    if operands[0].dtype.kind == "f" and ufunc is not np.power:
        callee.original = callee.original or ufunc
    return ops.call(callee, operands)


@functools.cache
def own_loop(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> Callee:
    """A special function as SciPy computes it, for inputs and then outputs of these dtypes."""
    with ir.Builder().active() as builder:
        body = builder.root
        params = [body.add_param(Type(dtype)) for dtype in dtypes[: ufunc.nin]]
        parts = iter(ops.ufunc_loop(ufunc, dtypes, [y for x in params for y in split(x)]))
        body.results = [assemble(dtype, parts) for dtype in dtypes[ufunc.nin :]]

    def reference(*operands: object) -> Sequence[object]:
        found = ufunc(*operands, signature=dtypes)
        return found if isinstance(found, tuple) else [found]

    def rule(position: int) -> Callee | None:
        rules = table.slopes_of_ufunc(ufunc)
        return _trace(found, dtypes).callee if rules and (found := rules[position]) else None

    return Callee(Function(ufunc.__name__, body), reference, rule=rule)


@functools.cache
def _trace(function: Callable[..., Any], dtypes: tuple[DType, ...]) -> _Traced:
    with state.Trace(
        Captures(Region(None), History(), (), protocol.capture), Demands(), checked=False
    ).active() as trace:
        body = trace.builder.root
        returned = protocol.of(function).interpret(
            [Scalar(body.add_param(Type(x))) for x in dtypes], {}
        )
        results = returned if isinstance(returned, tuple) else (returned,)
        body.results = [numbers.as_value(result) for result in results]

    def reference(*operands: object) -> Sequence[object]:
        def one(*elements: object) -> object:
            return function(*(dtype.type(x) for dtype, x in zip(dtypes, elements, strict=True)))

        made = np.vectorize(one, otypes=[result.dtype for result in body.results])(*operands)
        return made if isinstance(made, tuple) else [made]

    callee = Callee(remove_dead_code(Function(function.__name__, body)), reference)
    if rules := table.slopes_of(function):
        signature = (*dtypes, *(result.dtype for result in body.results))
        callee.rule = lambda k: (rule := rules[k]) and _trace(rule, signature).callee
    return _Traced(callee, tuple(map(numbers.is_weak, results)), isinstance(returned, tuple))
