"""The range of an integer result, from those of the operands. Overflow is ignored."""

import itertools
import operator
from collections.abc import Callable

from loopwise.ir import Bounds


def corners(function: Callable[..., int]) -> Callable[..., Bounds]:
    """The bounds of a function that is monotonic in each argument."""

    def bounds(*operands: Bounds) -> Bounds:
        results = [function(*corner) for corner in itertools.product(*operands)]
        return min(results), max(results)

    return bounds


def of_and(a: Bounds, b: Bounds) -> Bounds | None:
    masks = [greatest for least, greatest in (a, b) if least >= 0]
    return (0, min(masks)) if masks else None


def of_quotient(a: Bounds, b: Bounds) -> Bounds | None:
    return corners(operator.floordiv)(a, b) if b[0] > 0 else None


def of_right_shift(a: Bounds, b: Bounds) -> Bounds | None:
    return corners(operator.rshift)(a, b) if b[0] >= 0 else None


def of_remainder(a: Bounds, b: Bounds) -> Bounds:
    return min(b[0] + 1, 0), max(b[1] - 1, 0)


def union(a: Bounds, b: Bounds) -> Bounds:
    return min(a[0], b[0]), max(a[1], b[1])
