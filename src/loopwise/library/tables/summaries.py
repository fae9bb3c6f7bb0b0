"""The reductions and running totals of a column of numbers, in which NaN is a missing value."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from loopwise.library.held import imported, refuse
from loopwise.library.intrinsics import Array, Scalar, folded, is_real, refuse_unless, static
from loopwise.library.tables import indexes, windows
from loopwise.library.tables.columns import Column


def _has_plain_moments() -> bool:
    """Before 3.1, pandas takes small moments for zero, by rules that differ between versions."""
    return bool(np.isnan(imported("pandas", "Series")(np.zeros(3)).skew()))


class Summaries(Column):
    @property
    def dtype(self) -> Any:
        return self._data.dtype

    def _missing(self) -> Array:
        return self._data != self._data

    def _present(self, skipna: bool) -> Array:
        x = self._data
        return x[x == x] if skipna and x.dtype.kind == "f" else x

    def _filled(self, value: Scalar, skipna: bool = True) -> Array:
        x = self._data
        return np.where(x != x, x.dtype.type(value), x) if skipna and x.dtype.kind == "f" else x

    def _float(self) -> Any:
        return self.dtype.type if self.dtype.kind == "f" else np.float64

    def sum(self, *, skipna: bool = True) -> Scalar:
        return self._filled(0, skipna).sum()

    def prod(self, *, skipna: bool = True) -> Scalar:
        return self._filled(1, skipna).prod()

    def any(self, *, skipna: bool = True) -> Scalar:
        return self._filled(0, skipna).any()

    def all(self, *, skipna: bool = True) -> Scalar:
        return self._data.all()

    def mean(self, *, skipna: bool = True) -> Scalar:
        total = self._filled(0, skipna).sum(dtype=np.float64)
        return self._float()(total / self.count())

    def var(self, *, skipna: bool = True, ddof: int = 1) -> Scalar:
        x, count = self._data.astype(np.float64), self.count()
        present = (x == x) | (not skipna)
        squares = np.where(present, (x - np.where(present, x, 0).sum() / count) ** 2, 0)
        return self._float()(squares.sum() / (count - ddof) if count > ddof else np.nan)

    def std(self, *, skipna: bool = True, ddof: int = 1) -> Scalar:
        return np.sqrt(self.var(skipna=skipna, ddof=ddof))

    def median(self, *, skipna: bool = True) -> Scalar:
        x = self._present(skipna).astype(self._float())
        return np.median(x) if len(x) else self._float()(np.nan)

    def _extreme(self, function: Callable[..., Any], skipna: bool) -> Scalar:
        x = self._present(skipna)
        if x.dtype.kind != "f":
            cause = "The extreme of an empty Series of integers, which is NaN, cannot be compiled."
            refuse_unless(len(x) > 0, cause, "Test its length first, or use astype(float).")
            return function(x)
        return function(x) if len(x) else x.dtype.type(np.nan)

    def min(self, *, skipna: bool = True) -> Scalar:
        return self._extreme(np.min, skipna)

    def max(self, *, skipna: bool = True) -> Scalar:
        return self._extreme(np.max, skipna)

    def _running(self, ufunc: Any, neutral: float, skipna: bool = True) -> Self:
        x, found = self._data, ufunc.accumulate(self._filled(neutral, skipna))
        return self._like(np.where(x != x, x, found) if x.dtype.kind == "f" else found)

    def cumsum(self, *, skipna: bool = True) -> Self:
        return self._running(np.add, 0, skipna)

    def cumprod(self) -> Self:
        return self._running(np.multiply, 1)

    def cummax(self) -> Self:
        return self._running(np.maximum, -np.inf)

    def cummin(self) -> Self:
        return self._running(np.minimum, np.inf)

    def sem(self, *, ddof: int = 1) -> Scalar:
        return self.std(ddof=ddof) / np.sqrt(self._float()(self.count()))

    def _standard_moment(self, order: int, skipna: bool) -> tuple[Scalar, Scalar]:
        """The count; and the moment about the mean, in units of the population's deviation."""
        if not folded(_has_plain_moments):
            refuse(
                "`skew` or `kurt`, before pandas 3.1,", self, "Use scipy.stats, with bias=False."
            )
        x = self._present(skipna).astype(np.float64)
        n = np.float64(len(x))
        if n < order:
            return n, np.float64(np.nan)
        x = x - x[0]  # Equal numbers then have no spread, however their mean would round.
        x = x - x.sum() / n
        return n, (x**order).sum() / n / ((x * x).sum() / n) ** (order / 2)

    def skew(self, *, skipna: bool = True) -> Scalar:
        n, moment = self._standard_moment(3, skipna)
        return self._float()(np.sqrt(n * (n - 1)) / (n - 2) * moment)

    def kurt(self, *, skipna: bool = True) -> Scalar:
        n, moment = self._standard_moment(4, skipna)
        return self._float()((n - 1) / ((n - 2) * (n - 3)) * ((n + 1) * moment - 3 * (n - 1)))

    kurtosis = kurt

    def quantile(self, q: Scalar = 0.5, interpolation: Any = "linear") -> Any:
        if isinstance(q, list | tuple):
            each = np.array([self.quantile(x, interpolation) for x in q])
            return self._like(each, indexes.names(tuple(static(q))))
        if np.ndim(q) or self.dtype.kind == "b":
            refuse("`quantile` of bools, or for an array,", self, "Give numbers, and a list.")
        if not 0 <= q <= 1:
            raise ValueError("percentiles should all be in the interval [0, 1]")
        x = self._present(True)
        if interpolation != "linear" and x.dtype.kind != "f":
            refuse("This `interpolation`, with integers,", self, "Use astype(float) first.")
        if len(x) == 0:
            return self._float()(np.nan)
        return self._float()(np.quantile(x.astype(np.float64), q, method=interpolation))

    def _paired(self, other: Any) -> tuple[Array, Array]:
        """The deviations from their means, where neither is missing."""
        if not isinstance(other, Summaries):
            refuse("A correlation with anything but a Series", self, "Use np.corrcoef.")
        a, b = self._data.astype(np.float64), self._aligned(other).astype(np.float64)
        both = (a == a) & (b == b)
        a, b = a[both], b[both]
        return a - a.sum() / len(a), b - b.sum() / len(b)

    def cov(self, other: Any) -> Scalar:
        a, b = self._paired(other)
        return (a * b).sum() / (len(a) - 1) if len(a) > 1 else np.float64(np.nan)

    def corr(self, other: Any) -> Scalar:
        a, b = self._paired(other)
        return np.clip((a * b).sum() / np.sqrt((a * a).sum()) / np.sqrt((b * b).sum()), -1, 1)

    def rank(self, *, ascending: bool = True, pct: bool = False) -> Any:
        """Ties share their mean rank."""
        x, ordered = self._data, np.sort(self._present(True))
        below, through = np.searchsorted(ordered, x), np.searchsorted(ordered, x, side="right")
        ranks: Array = (below + through + 1) / 2
        ranks = np.where(x != x, np.nan, ranks if ascending else len(ordered) + 1 - ranks)
        return self._numbers(ranks / len(ordered) if pct else ranks)

    def rolling(
        self, window: Any, min_periods: Any = None, center: bool = False
    ) -> windows.Rolling:
        if not isinstance(window, int | np.integer):
            refuse("`rolling` over a span of time", self, "Give a number of rows.")
        least = window if min_periods is None else min_periods
        refuse_unless(0 <= least <= window, "This `rolling` has no windows.", "Check its sizes.")
        return windows.Rolling(self, window, least, (window - 1) // 2 if center else 0)

    def ewm(
        self,
        com: Scalar = None,
        span: Scalar = None,
        halflife: Scalar = None,
        alpha: Scalar = None,
        min_periods: Any = 0,
        adjust: bool = True,
        ignore_na: bool = False,
    ) -> windows.Exponential:
        if not (halflife is None or is_real(halflife)):
            refuse("`ewm` over a span of time", self, "Give a number of rows.")
        decay = 1 / (1 + float(windows.centre_of_mass(com, span, halflife, alpha)))
        least = 0 if min_periods is None else int(min_periods)
        return windows.Exponential(self, decay, least, adjust, ignore_na)
