"""The library's scalar functions, each traced once for each signature and shared from then on."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise import ops
from loopwise.frontend.guards.captures import Captures
from loopwise.frontend.guards.inputs import History
from loopwise.frontend.numpy import promotion
from loopwise.frontend.objects import calls, table, values
from loopwise.frontend.objects.values import Scalar
from loopwise.frontend.trace import state
from loopwise.ir import Callee, DType, Function, Type, Value
from loopwise.transforms.simplify import remove_dead_code


class _Traced(NamedTuple):
    callee: Callee
    weak: tuple[bool, ...]
    is_tuple: bool


def call(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Call one on the program's numbers, which it takes as NumPy scalars."""
    operands = [promotion.as_value(x) for x in args]
    callee, weak, is_tuple = _trace(function, tuple(x.dtype for x in operands))
    results = tuple(map(values.number, ops.call(callee, operands), weak))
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
def _trace(function: Any, dtypes: tuple[DType, ...]) -> _Traced:
    with state.Trace(Captures(History()), checked=False).active() as trace:
        body = trace.builder.root
        returned = calls.interpret(function, [Scalar(body.add_param(Type(x))) for x in dtypes], {})
        results = returned if isinstance(returned, tuple) else (returned,)
        body.results = [promotion.as_value(result) for result in results]

    def reference(*operands: Any) -> Sequence[Any]:
        def one(*elements: Any) -> Any:
            return function(*(dtype.type(x) for dtype, x in zip(dtypes, elements, strict=True)))

        made = np.vectorize(one, otypes=[result.dtype for result in body.results])(*operands)
        return made if isinstance(made, tuple) else [made]

    callee = Callee(remove_dead_code(Function(function.__name__, body)), reference)
    if rules := table.slopes_of(function):
        signature = (*dtypes, *(result.dtype for result in body.results))
        callee.rule = lambda k: (rule := rules[k]) and _trace(rule, signature).callee
    return _Traced(callee, tuple(map(values.is_weak, results)), isinstance(returned, tuple))
