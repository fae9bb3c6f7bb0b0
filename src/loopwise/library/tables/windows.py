"""What `rolling` and `ewm` give for a column of numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.held import refuse
from loopwise.library.intrinsics import Array, Scalar, with_slopes_of


def _observations(series: Any) -> Array:
    """In a window, an infinity is missing too."""
    x = series._data.astype(np.float64)
    return np.where(np.isinf(x), np.nan, x)


class Rolling:
    """Each window is reduced afresh, so no rounding builds up."""

    def __init__(self, series: Any, window: Any, least: Any, ahead: Any) -> None:
        self._series, self._window, self._least, self._ahead = series, window, least, ahead

    def _each(self, reduce: Callable[[Any], Any]) -> Any:
        x = _observations(self._series)
        found = np.full(len(x), np.nan)
        for k in range(len(x)):
            stop = k + 1 + self._ahead
            part = self._series._like(x[max(stop - self._window, 0) : stop])
            if part.count() >= self._least:
                found[k] = reduce(part)
        return self._series._like(found)

    def sum(self) -> Any:
        return self._each(lambda x: x.sum())

    def mean(self) -> Any:
        return self._each(lambda x: x.mean())

    def median(self) -> Any:
        return self._each(lambda x: x.median())

    def min(self) -> Any:
        return self._each(lambda x: x.min())

    def max(self) -> Any:
        return self._each(lambda x: x.max())

    def std(self, ddof: int = 1) -> Any:
        return self._each(lambda x: x.std(ddof=ddof))

    def var(self, ddof: int = 1) -> Any:
        return self._each(lambda x: x.var(ddof=ddof))

    def __getattr__(self, name: str) -> Any:
        refuse(f"`rolling(...).{name}`", self._series)


def centre_of_mass(com: Scalar, span: Scalar, halflife: Scalar, alpha: Scalar) -> Scalar:
    """From whichever of the ways to give a decay is not None."""
    if sum([x is not None for x in (com, span, halflife, alpha)]) != 1:
        raise ValueError("Must pass exactly one of comass, span, halflife, or alpha")
    if com is not None:
        if com < 0:
            raise ValueError("comass must satisfy: comass >= 0")
        return com
    if span is not None:
        if span < 1:
            raise ValueError("span must satisfy: span >= 1")
        return (span - 1) / 2
    if halflife is not None:
        if halflife <= 0:
            raise ValueError("halflife must satisfy: halflife > 0")
        return 1 / (1 - np.exp(np.log(0.5) / halflife)) - 1
    if alpha <= 0 or alpha > 1:
        raise ValueError("alpha must satisfy: 0 < alpha <= 1")
    return (1 - alpha) / alpha


class Exponential:
    """With each row, the weight of those before it shrinks by a factor of `1 - alpha`."""

    def __init__(self, series: Any, alpha: Scalar, least: Any, adjust: Any, ignore_na: Any) -> None:
        self._series, self._alpha, self._least = series, alpha, least
        self._adjust, self._ignore_na = adjust, ignore_na

    def mean(self) -> Any:
        xs = _observations(self._series)
        found, weight = np.full(len(xs), np.nan), 1.0 if self._adjust else self._alpha
        mean, past, count = np.float64(np.nan), 1.0, 0
        for k, x in enumerate(xs):
            if count > 0 and (x == x or not self._ignore_na):
                past *= 1 - self._alpha
            if x == x:
                if count > 0:
                    blend = (past * mean + weight * x) / (past + weight)
                    # Rounding must not move the mean of equal numbers.
                    mean = with_slopes_of(np.where(x == mean, x, blend)[()], blend, np.True_)
                    past = past + weight if self._adjust else 1.0
                else:
                    mean = x
                count += 1
            if count >= self._least:
                found[k] = mean
        return self._series._like(found)

    def __getattr__(self, name: str) -> Any:
        refuse(f"`ewm(...).{name}`", self._series)
