"""A family of distributions as formulas for its standard form, and SciPy's methods from those.

Formulas take the point and then the shape parameters, as float64 arrays that broadcast. They need
to be right only inside the support and for valid shapes, and to pass NaN on. Everything else, and
`loc` and `scale`, is handled here. What is constant, such as an infinite end, costs nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import (
    Array,
    derivative_order,
    is_static,
    refuse_unless,
    stop_gradient,
)

Formula: TypeAlias = Callable[..., Any]

TIE = 1e-13
"""A discrete tail this close to a probability, in relative terms, counts as reaching it."""


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    shapes: tuple[str, ...] = ()
    is_discrete: bool = False
    valid: Formula | None = None
    """By default, all shapes must be positive."""
    support: Formula = lambda *shapes: (-np.inf, np.inf)
    is_open: bool = False
    """Whether the density is zero at the ends of the support, whatever its formula gives."""
    density: Formula | None = None
    log_density: Formula | None = None
    """One of the two is enough."""
    by_powers: Formula | None = None
    """The density as a product, which has slopes where a shape makes the logarithm infinite."""
    tails: Formula
    """The `cdf` and the `sf`. Whichever is not used is dead code."""
    log_tails: Formula | None = None
    """Their logarithms, if those can be had where the tails underflow."""
    ppf: Formula | None = None
    isf: Formula | None = None
    """Without these, a discrete family is searched."""
    mean: Formula
    var: Formula
    entropy: Formula | None = None
    fit: Formula | None = None
    """The likeliest parameters, from a sample and the fixed `loc` and `scale`, each or None."""


class Member:
    """One distribution of a family, or an array of them."""

    def __init__(self, family: Family, shapes: tuple[Array, ...], loc: Array, scale: Array) -> None:
        self.family, self.given = family, (shapes, loc, scale)
        self.shapes = tuple([floats(shape) for shape in shapes])
        self.loc, self.scale = floats(loc), floats(scale)
        self.is_valid = self.scale > 0
        if family.valid is None:
            for shape in self.shapes:
                self.is_valid = self.is_valid & (shape > 0)
        else:
            self.is_valid = self.is_valid & family.valid(*self.shapes)
        self.low, self.high = family.support(*self.shapes)

    def _checked(self, value: Array) -> Array:
        return np.where(self.is_valid, value, np.nan)[()]

    def _summary(self, value: Array) -> Array:
        """As `_checked`, for a value that may not have been broadcast against `loc`."""
        return np.where(self.is_valid & (self.loc == self.loc), value, np.nan)[()]

    def _standard(self, x: Array) -> Array:
        """An infinite point, such as the last edge of some bins, stays put as `scale` moves."""
        z = (floats(x) - self.loc) / self.scale
        return np.where(np.isinf(z), stop_gradient(z), z)[()] if derivative_order() else z

    # Densities

    def _inside(self, z: Array, value: Array, otherwise: float) -> Array:
        is_open = self.family.is_open
        if not _is_infinite(self.low):
            value = np.where(z <= self.low if is_open else z < self.low, otherwise, value)
        if is_open or not _is_infinite(self.high):
            value = np.where(z >= self.high if is_open else z > self.high, otherwise, value)
        return np.where(z > np.floor(z), otherwise, value) if self.family.is_discrete else value

    def pdf(self, x: Array) -> Array:
        family: Any = self.family
        z = self._standard(x)
        if family.density is None:
            log = family.log_density(z, *self.shapes)
            value = np.exp(log)
            if derivative_order() and family.by_powers is not None:
                product = family.by_powers(z, *self.shapes)
                value = np.where((log == -np.inf) & (product == 0), product, value)
        else:
            value = family.density(z, *self.shapes)
        return self._checked(self._inside(z, value / self.scale, 0.0))

    def logpdf(self, x: Array) -> Array:
        family: Any = self.family
        z = self._standard(x)
        if family.log_density is None:
            value = np.log(family.density(z, *self.shapes))
        else:
            value = family.log_density(z, *self.shapes)
        return self._checked(self._inside(z, value - np.log(self.scale), -np.inf))

    # Tails

    def _tail(self, x: Array, formula: Formula, side: int, below: float, above: float) -> Array:
        z, is_discrete = self._standard(x), self.family.is_discrete
        if is_discrete:
            z = np.floor(z)
        value = formula(z, *self.shapes)[side]
        if not _is_infinite(self.low):
            value = np.where(z < self.low if is_discrete else z <= self.low, below, value)
        if not (_is_infinite(self.low) and _is_infinite(self.high)):
            value = np.where(z >= self.high, above, value)
        return self._checked(value)

    def _log_tails(self, z: Array, *shapes: Array) -> Any:
        if self.family.log_tails is not None:
            return self.family.log_tails(z, *shapes)
        lower, upper = self.family.tails(z, *shapes)
        return log_tail(lower, upper), log_tail(upper, lower)

    def cdf(self, x: Array) -> Array:
        return self._tail(x, self.family.tails, 0, 0.0, 1.0)

    def sf(self, x: Array) -> Array:
        return self._tail(x, self.family.tails, 1, 1.0, 0.0)

    def logcdf(self, x: Array) -> Array:
        return self._tail(x, self._log_tails, 0, -np.inf, 0.0)

    def logsf(self, x: Array) -> Array:
        return self._tail(x, self._log_tails, 1, 0.0, -np.inf)

    # Quantiles

    def _search(self, q: Array, side: int) -> Array:
        """The first whole number whose tail on this `side` reaches `q`.

        The stride doubles until that is bracketed, and then the bracket is halved.
        """
        q, shapes, low, high = stop_gradient((q, self.shapes, self.low, self.high))
        family, slack = self.family, TIE * np.minimum(q, 1 - q)
        is_wanted = (q > 0) & (q < 1) & self.is_valid
        zeros = np.zeros(np.shape(is_wanted))
        short, enough = zeros + (low - 1), np.where(is_wanted, high, low)
        k = np.clip(zeros + np.floor(family.mean(*shapes)), low, high - 1)
        stride = np.floor(np.sqrt(family.var(*shapes)) + TIE * k) + 1
        is_open = is_wanted & (short < k) & (k < enough)
        while np.any(is_open):
            tail = family.tails(k, *shapes)[side]
            reaches = tail <= q + slack if side else tail >= q - slack
            enough = np.where(is_open & (reaches | np.isnan(tail)), k + 0 * tail, enough)
            short = np.where(is_open & ~reaches, k, short)
            middle = np.floor(0.5 * short + 0.5 * enough)
            k = np.where(reaches, np.maximum(k - stride, middle), np.minimum(k + stride, middle))
            is_open, stride = is_open & (short < k) & (k < enough), 2 * stride
        return enough

    def _quantile(self, q: Array, formula: Formula | None, side: int) -> Array:
        q, low = floats(q), self.low - 1 if self.family.is_discrete else self.low
        z = self._search(q, side) if formula is None else formula(q, *self.shapes)
        end = np.where(q == side, low, np.where(q == 1 - side, self.high, np.nan))
        return self._checked(np.where((q > 0) & (q < 1), z, end) * self.scale + self.loc)

    def ppf(self, q: Array) -> Array:
        return self._quantile(q, self.family.ppf, 0)

    def isf(self, q: Array) -> Array:
        return self._quantile(q, self.family.isf, 1)

    def median(self) -> Array:
        return self.ppf(0.5)

    def interval(self, confidence: Array) -> tuple[Array, Array]:
        confidence = floats(confidence)
        if np.any((confidence < 0) | (confidence > 1)):
            raise ValueError("alpha must be between 0 and 1 inclusive")
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    # Summaries

    def mean(self) -> Array:
        return self._checked(self.family.mean(*self.shapes) * self.scale + self.loc)

    def var(self) -> Array:
        return self._summary(self.family.var(*self.shapes) * self.scale * self.scale)

    def std(self) -> Array:
        return self._summary(np.sqrt(self.family.var(*self.shapes)) * self.scale)

    def entropy(self) -> Array:
        family: Any = self.family
        return self._summary(family.entropy(*self.shapes) + np.log(self.scale))

    def support(self) -> tuple[Array, Array]:
        """Ends keep the dtype of the parameters that they come from."""
        shapes, loc, scale = self.given
        low, high = self.family.support(*[np.asarray(shape) for shape in shapes])
        loc, scale = np.asarray(loc), np.asarray(scale)
        return self._end(low * scale + loc), self._end(high * scale + loc)

    def _end(self, end: Array) -> Array:
        if end.dtype.kind == "f":
            return self._checked(end)
        refuse_unless(
            np.all(self.is_valid),
            "For invalid parameters, `support` gives NaN in place of integers.",
            "Test the parameters first.",
        )
        return np.where(self.is_valid, end, 0)[()]


def floats(x: Array) -> Array:
    x = np.asarray(x)
    if x.dtype.kind not in "biuf":
        raise UnsupportedError("`scipy.stats` can be compiled only for real numbers.")
    return np.asarray(x, np.float64)[()]


def log_tail(tail: Array, other: Array) -> Array:
    """The logarithm of `tail`, which is `1 - other`, to full precision near zero too."""
    return np.where(tail < 0.5, np.log(tail), np.log1p(-other))


def _is_infinite(end: Array) -> bool:
    return is_static(end) and isinstance(end, float) and abs(end) == np.inf
