"""What the tests return, under SciPy's names, and p-values for each alternative.

Where SciPy's result is a tuple with further attributes, this one is a dataclass that unpacks and is
indexed as that tuple is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Array, static
from loopwise.library.registry import require_defaults
from loopwise.library.scipy.stats.tails import student_quantile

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


class _TupleLike:
    def _items(self) -> tuple[Array, ...]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Array]:
        return iter(self._items())

    def __getitem__(self, key: Any) -> Array:
        return self._items()[key]

    def __len__(self) -> int:
        return len(self._items())


@dataclass(frozen=True)
class LinregressResult(_TupleLike):
    slope: Array
    intercept: Array
    rvalue: Array
    pvalue: Array
    stderr: Array
    intercept_stderr: Array

    def _items(self) -> tuple[Array, ...]:
        return self.slope, self.intercept, self.rvalue, self.pvalue, self.stderr


@dataclass(frozen=True)
class TtestResult(_TupleLike):
    statistic: Array
    pvalue: Array
    df: Array
    _estimate: Array
    _standard_error: Array
    _side: Array

    def _items(self) -> tuple[Array, ...]:
        return self.statistic, self.pvalue

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        quantile = student_quantile(_one_tail(confidence_level, self._side), self.df)
        margin = -quantile * self._standard_error
        return ConfidenceInterval(*_interval(self._estimate, margin, self._side))


@dataclass(frozen=True)
class PearsonRResult(_TupleLike):
    statistic: Array
    pvalue: Array
    _count: Array
    _side: Array

    def _items(self) -> tuple[Array, ...]:
        return self.statistic, self.pvalue

    @property
    def correlation(self) -> Array:
        return self.statistic

    def confidence_interval(
        self, confidence_level: float = 0.95, method: Any = None
    ) -> ConfidenceInterval:
        """By Fisher's transformation."""
        require_defaults("confidence_interval", method=method is None)
        margin = -special.ndtri(_one_tail(confidence_level, self._side)) / np.sqrt(self._count - 3)
        low, high = _interval(np.arctanh(self.statistic), margin, self._side)
        return ConfidenceInterval(
            np.where(self._count > 3, np.tanh(low), -1)[()],
            np.where(self._count > 3, np.tanh(high), 1)[()],
        )


@dataclass(frozen=True)
class KstestResult(_TupleLike):
    statistic: Array
    pvalue: Array
    statistic_location: Array
    statistic_sign: Array

    def _items(self) -> tuple[Array, ...]:
        return self.statistic, self.pvalue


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


class DescribeResult(NamedTuple):
    nobs: Array
    minmax: tuple[Array, Array]
    mean: Array
    variance: Array
    skewness: Array
    kurtosis: Array
