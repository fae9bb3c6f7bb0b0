"""What the tests return, under SciPy's names, and p-values for each alternative.

Where SciPy's result is a tuple with further attributes, this one is a named tuple that shows only
its first fields.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Array, static
from loopwise.library.registry import require_defaults

Kind = TypeVar("Kind", bound=type)

LESS, TWO_SIDED, GREATER = -1, 0, 1


def side_of(alternative: str) -> int:
    sides = {"less": LESS, "two-sided": TWO_SIDED, "greater": GREATER}
    if (alternative := static(alternative)) not in sides:
        raise ValueError("`alternative` must be 'less', 'greater', or 'two-sided'.")
    return sides[alternative]


def p_value(tails: tuple[Array, Array], side: int) -> Array:
    """From the chances of a statistic that is at most, and at least, the one observed."""
    lower, upper = tails
    if side == TWO_SIDED:
        return np.minimum(2 * np.minimum(lower, upper), 1.0)
    return (lower if side == LESS else upper)[()]


class ConfidenceInterval(NamedTuple):
    low: Array
    high: Array


def _one_tail(confidence_level: Array, side: Array) -> Array:
    if np.any((confidence_level < 0) | (confidence_level > 1)):
        raise ValueError("`confidence_level` must be a number between 0 and 1.")
    return np.where(side == TWO_SIDED, (1 - confidence_level) / 2, 1 - confidence_level)


def _interval(center: Array, margin: Array, side: Array) -> tuple[Array, Array]:
    is_known = margin == margin
    low = np.where((side == LESS) & is_known, -np.inf, center - margin)
    high = np.where((side == GREATER) & is_known, np.inf, center + margin)
    return low.astype(center.dtype)[()], high.astype(center.dtype)[()]


def _showing(count: int) -> Callable[[Kind], Kind]:
    def hide_the_rest(kind: Any) -> Any:
        names = kind._fields[:count]
        kind.__iter__ = lambda self: iter([getattr(self, name) for name in names])
        kind.__getitem__ = lambda self, key: (*self,)[key]
        kind.__len__ = lambda self: count
        return kind

    return hide_the_rest


@_showing(5)
class LinregressResult(NamedTuple):
    slope: Array
    intercept: Array
    rvalue: Array
    pvalue: Array
    stderr: Array
    intercept_stderr: Array


@_showing(2)
class TtestResult(NamedTuple):
    statistic: Array
    pvalue: Array
    df: Array
    estimate: Array
    standard_error: Array
    side: Array

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        quantile = special.stdtrit(self.df, _one_tail(confidence_level, self.side))
        margin = -quantile * self.standard_error
        return ConfidenceInterval(*_interval(self.estimate, margin, self.side))


@_showing(2)
class PearsonRResult(NamedTuple):
    statistic: Array
    pvalue: Array
    size: Array
    side: Array

    @property
    def correlation(self) -> Array:
        return self.statistic

    def confidence_interval(
        self, confidence_level: float = 0.95, method: Any = None
    ) -> ConfidenceInterval:
        """By Fisher's transformation."""
        require_defaults("confidence_interval", method=method is None)
        margin = -special.ndtri(_one_tail(confidence_level, self.side)) / np.sqrt(self.size - 3)
        low, high = _interval(np.arctanh(self.statistic), margin, self.side)
        return ConfidenceInterval(
            np.where(self.size > 3, np.tanh(low), -1)[()],
            np.where(self.size > 3, np.tanh(high), 1)[()],
        )


@_showing(2)
class KstestResult(NamedTuple):
    statistic: Array
    pvalue: Array
    statistic_location: Array
    statistic_sign: Array


class SignificanceResult(NamedTuple):
    statistic: Array
    pvalue: Array

    @property
    def correlation(self) -> Array:
        return self.statistic


class HypothesisResult(NamedTuple):
    """For each of SciPy's results that has these two fields and no more."""

    statistic: Array
    pvalue: Array


class ModeResult(NamedTuple):
    mode: Array
    count: Array


class DescribeResult(NamedTuple):
    nobs: Array
    minmax: tuple[Array, Array]
    mean: Array
    variance: Array
    skewness: Array
    kurtosis: Array
