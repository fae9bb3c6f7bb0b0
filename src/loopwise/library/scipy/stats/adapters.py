"""SciPy's distribution objects, frozen or not: they bind arguments and hand on to a `Member`."""

from typing import Any, ClassVar

import numpy as np
from scipy import stats

from loopwise.library.intrinsics import Adapter, Array, folded, is_static
from loopwise.library.scipy.stats.families import Family, Member

FAMILIES: dict[str, Family] = {}


def define(**formulas: Any) -> Family:
    """Make a family, and let it serve SciPy's distribution of the same name."""
    family = FAMILIES[formulas["name"]] = Family(**formulas)
    members = {"original": type(getattr(stats, family.name)), "_family": family}
    base = _Discrete if family.is_discrete else _Continuous
    type(family.name, (base,), {**members, "__module__": __name__})
    return family


def bind(family: Family, args: tuple[Any, ...], kwds: dict[str, Any]) -> Member:
    names = (*family.shapes, "loc") if family.is_discrete else (*family.shapes, "loc", "scale")
    for name in tuple(kwds):
        if name not in names:
            raise TypeError(f"_parse_args() got an unexpected keyword argument {name!r}")
        if name in names[: len(args)]:
            raise TypeError(f"_parse_args() got multiple values for argument {name!r}")
    if len(args) > len(names):
        raise TypeError(
            f"_parse_args() takes from {len(family.shapes) + 1} to {len(names) + 1} positional "
            f"arguments but {len(args) + 1} were given"
        )
    for name in family.shapes[len(args) :]:
        if name not in kwds:
            raise TypeError(f"_parse_args() missing 1 required positional argument: {name!r}")
    rest = [kwds.get(name, 1 if name == "scale" else 0) for name in names[len(args) :]]
    values, count = (*args, *rest, 1), len(family.shapes)
    return Member(family, values[:count], values[count], values[count + 1])


def _call_scipy(name: str, method: str, args: tuple[Any, ...], named: Any) -> Any:
    with np.errstate(all="ignore"):
        return getattr(getattr(stats, name), method)(*args, **dict(named))


def _method(name: str, point: str | None = None, compiled: str | None = None) -> Any:
    """The method `name`, whose first parameter is `point`. On constants, SciPy's own runs."""

    def method(self: "_Distribution", /, *args: Any, **kwds: Any) -> Any:
        if is_static((args, named := tuple(kwds.items()))):
            return folded(_call_scipy, self._family.name, name, args, named)
        at: tuple[Any, ...] = ()
        if point is not None:
            if len(args) == 0 and point not in kwds:
                raise TypeError(f"{name}() missing 1 required positional argument: {point!r}")
            at, args = args[:1] or (kwds.pop(point),), args[1:]
        return getattr(bind(self._family, args, kwds), compiled or name)(*at)

    return method


class _Distribution(Adapter):
    _family: ClassVar[Family]

    ppf, isf = _method("ppf", "q"), _method("isf", "q")
    mean, median, var, std = map(_method, ("mean", "median", "var", "std"))
    entropy, support = map(_method, ("entropy", "support"))
    interval = _method("interval", "confidence")

    def freeze(self, /, *args: Any, **kwds: Any) -> Any:
        if is_static((args, named := tuple(kwds.items()))):
            return folded(_call_scipy, self._family.name, "freeze", args, named)
        bind(self._family, args, kwds)
        return (_FrozenDiscrete if self._family.is_discrete else _FrozenContinuous)(
            self, args, kwds
        )

    __call__ = freeze


class _Continuous(_Distribution):
    pdf, logpdf = _method("pdf", "x"), _method("logpdf", "x")
    cdf, logcdf = _method("cdf", "x"), _method("logcdf", "x")
    sf, logsf = _method("sf", "x"), _method("logsf", "x")


class _Discrete(_Distribution):
    pmf, logpmf = _method("pmf", "k", "pdf"), _method("logpmf", "k", "logpdf")
    cdf, logcdf = _method("cdf", "k"), _method("logcdf", "k")
    sf, logsf = _method("sf", "k"), _method("logsf", "k")


class _Frozen(Adapter):
    def __init__(self, dist: Any, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def cdf(self, x: Array) -> Array:
        return self.dist.cdf(x, *self.args, **self.kwds)

    def logcdf(self, x: Array) -> Array:
        return self.dist.logcdf(x, *self.args, **self.kwds)

    def sf(self, x: Array) -> Array:
        return self.dist.sf(x, *self.args, **self.kwds)

    def logsf(self, x: Array) -> Array:
        return self.dist.logsf(x, *self.args, **self.kwds)

    def ppf(self, q: Array) -> Array:
        return self.dist.ppf(q, *self.args, **self.kwds)

    def isf(self, q: Array) -> Array:
        return self.dist.isf(q, *self.args, **self.kwds)

    def interval(self, confidence: Array) -> Any:
        return self.dist.interval(confidence, *self.args, **self.kwds)

    def mean(self) -> Array:
        return self.dist.mean(*self.args, **self.kwds)

    def median(self) -> Array:
        return self.dist.median(*self.args, **self.kwds)

    def var(self) -> Array:
        return self.dist.var(*self.args, **self.kwds)

    def std(self) -> Array:
        return self.dist.std(*self.args, **self.kwds)

    def entropy(self) -> Array:
        return self.dist.entropy(*self.args, **self.kwds)

    def support(self) -> Any:
        return self.dist.support(*self.args, **self.kwds)


class _FrozenContinuous(_Frozen):
    original = type(stats.norm())

    def pdf(self, x: Array) -> Array:
        return self.dist.pdf(x, *self.args, **self.kwds)

    def logpdf(self, x: Array) -> Array:
        return self.dist.logpdf(x, *self.args, **self.kwds)


class _FrozenDiscrete(_Frozen):
    original = type(stats.poisson(1))

    def pmf(self, k: Array) -> Array:
        return self.dist.pmf(k, *self.args, **self.kwds)

    def logpmf(self, k: Array) -> Array:
        return self.dist.logpmf(k, *self.args, **self.kwds)
