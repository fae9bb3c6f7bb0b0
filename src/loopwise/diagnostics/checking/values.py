"""Comparing one example's compiled outcome with its plain one.

Integers, flags and exceptions must be equal. Floats need only agree in their first digits, since
functions such as `sin` round differently, and sums are reordered.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.diagnostics.checking.report import Difference

TOLERANCE = 1e-6
"""Relative to the largest element. It allows for a step in float32 inside the function."""
SINGLE_TOLERANCE = 3e-4
"""Where the result or an input has single precision."""


class Masked(Exception):
    """An example whose `ok` is false, under `errors="mask"`."""


def compare(inputs: Any, compiled: Any, expected: Any, nudged: Callable[[], Sequence[Any]]) -> None:
    """`nudged()` gives plain results for inputs that differ from `inputs` in their last bits."""
    if isinstance(compiled, Exception) or isinstance(expected, Exception):
        masked = isinstance(compiled, Masked) and isinstance(expected, Exception)
        if not masked and (type(compiled), str(compiled)) != (type(expected), str(expected)):
            raise Difference("what it raises", compiled, expected)
        return
    compiled, expected = (comparable(x, compiled) for x in (compiled, expected))
    if _outline(compiled) != _outline(nests.in_order_of(compiled, expected)):
        raise Difference("the form of its result", compiled, expected)
    for k, (x, y) in enumerate(zip(_leaves(compiled), _leaves(expected, compiled), strict=True)):
        tolerance = _tolerance((x, inputs))
        if _agree(x, y, tolerance):
            continue
        others = [_leaves(z, compiled)[k] for z in nudged() if _outline(z) == _outline(expected)]
        noise = np.max([_distance(z, y) for z in (y, *others)]) if _is_inexact(x) else 0
        is_rounding = noise and np.max(_distance(x, y)) <= 16 * noise
        if not (is_rounding and noise <= tolerance):  # Such as a residual that is all noise.
            difference = Difference("its value", compiled, expected)
            if is_rounding:
                difference.add_note("A change in the inputs' last bits moves Python's as much.")
            raise difference


def _leaves(nest: Any, model: Any = None) -> list[Any]:
    return [x for x in nests.leaves(nests.in_order_of(model, nest)) if x is not None]


def _outline(nest: Any) -> Any:
    if parts := nests.nest_contents(nest):
        return parts.layout, [*map(_outline, parts.items)]
    return None if nest is None else np.shape(nest)


def _is_inexact(x: Any) -> bool:
    return np.asarray(x).dtype.kind in "fc"


def _tolerance(nest: Any) -> float:
    dtypes = {x.dtype for x in nests.leaves(nest) if isinstance(x, np.ndarray | np.generic)}
    return SINGLE_TOLERANCE if dtypes & {np.dtype("f"), np.dtype("F")} else TOLERANCE


def _distance(x: Any, y: Any) -> Any:
    """Zero between two NaNs or like infinities, and NaN between one and a number."""
    x, y = np.asarray(x, complex), np.asarray(y, complex)
    return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, np.abs(x - y))


def _agree(x: Any, y: Any, tolerance: float) -> bool:
    if not _is_inexact(x):
        return bool(np.array_equal(x, y))
    sizes = np.abs(np.asarray(y, complex))
    scale = sizes.max(initial=np.finfo(np.result_type(x)).tiny, where=np.isfinite(sizes))
    return bool(np.all(_distance(x, y) <= tolerance * scale))


def other_dtype(compiled: Any, results: Sequence[Any], all_of_them: bool) -> Difference | None:
    """Whether the plain `results` would stack to other dtypes than one `compiled` result has.

    An example that was not run may widen them, so then only a narrower compiled dtype differs.
    """
    columns = zip(*(_leaves(result, compiled) for result in results), strict=True)
    for x, column in zip(_leaves(compiled), columns, strict=True):
        dtype = np.asarray(x).dtype
        if dtype.kind not in "biufc":
            continue
        stacked = np.result_type(*{np.asarray(y).dtype for y in column})
        joined = np.result_type(*column, *([] if all_of_them else [dtype]))
        if dtype not in (stacked, joined):
            return Difference("its dtype", dtype, stacked)
    return None


def comparable(x: Any, like: Any) -> Any:
    """A list that grew is an array in compiled results, and a collected exception is its text."""
    if isinstance(x, BaseException):
        return f"{type(x).__name__}: {x}"
    if isinstance(x, list) and isinstance(like, np.ndarray):
        return np.array(x) if x else like[:0]
    parts, others = nests.nest_contents(x), nests.nest_contents(like)
    if not (parts and others and parts.layout == others.layout):
        return x
    return parts.layout.build([*map(comparable, parts.items, others.items)])
