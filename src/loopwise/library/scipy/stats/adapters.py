"""SciPy's distribution objects, frozen or not: they bind arguments and hand on to a `Member`."""

from typing import Any, ClassVar

import numpy as np
from scipy import stats

from loopwise.library.arrays.axes import flat
from loopwise.library.intrinsics import Adapter, Array, folded, is_static, static
from loopwise.library.registry import require_defaults
from loopwise.library.scipy.stats import variates
from loopwise.library.scipy.stats.families import Family, Member, floats
from loopwise.library.scipy.stats.samples import float_type

FAMILIES: dict[str, Family] = {}


def define(**formulas: Any) -> Family:
    """Make a family, and let it serve SciPy's distribution of the same name."""
    family = FAMILIES[formulas["name"]] = Family(**formulas)
    members = {"original": type(getattr(stats, family.name)), "_family": family}
    if family.entropy:
        members["entropy"] = _method("entropy")
    if family.fit:
        members["fit"] = _fit
    frozen = _FrozenDiscrete if family.is_discrete else _FrozenContinuous
    members["_made"] = type(family.name, (_Made, frozen), {"__module__": __name__})
    base = _Discrete if family.is_discrete else _Continuous
    type(family.name, (base,), {**members, "__module__": __name__})
    return family


def _in_order(family: Family, args: tuple[Any, ...], kwds: dict[str, Any]) -> tuple[Any, ...]:
    """All the parameters, by position."""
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
    return (*args, *rest)


def bind(family: Family, args: tuple[Any, ...], kwds: dict[str, Any]) -> Member:
    values, count = (*_in_order(family, args, kwds), 1), len(family.shapes)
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


def _fit(self: "_Distribution", data: Array, *guesses: Any, **options: Any) -> Any:
    floc, fscale = options.pop("floc", None), options.pop("fscale", None)
    require_defaults("fit", args=len(guesses) == 0, **dict.fromkeys(tuple(options), False))
    family: Any = self._family
    if floc is not None and fscale is not None and not family.shapes:
        raise ValueError("All parameters fixed. There is nothing to optimize.")
    sample = flat(floats(data)).astype(float_type(data))
    if not np.all(np.isfinite(sample)):
        raise ValueError("The data contains non-finite values.")
    return family.fit(sample, floc, fscale)


class _Distribution(Adapter):
    """A method that is missing here, such as `moment`, still runs on constants."""

    _family: ClassVar[Family]
    _made: ClassVar[type["_Made"]]

    ppf, isf = _method("ppf", "q"), _method("isf", "q")
    mean, median, var, std = map(_method, ("mean", "median", "var", "std"))
    support, interval = _method("support"), _method("interval", "confidence")

    def stats(self, /, *args: Any, moments: str = "mv", **kwds: Any) -> Any:
        if is_static((args, named := (*kwds.items(), ("moments", static(moments))))):
            return folded(_call_scipy, self._family.name, "stats", args, named)
        require_defaults("stats", moments=static(moments) in ("m", "v", "mv", "vm"))
        member = bind(self._family, args, kwds)
        if len(moments) == 2:
            return member.mean(), member.var()
        return member.mean() if moments == "m" else member.var()

    def rvs(self, /, *args: Any, size: Any = None, random_state: Any = None, **kwds: Any) -> Any:
        family = self._family
        if len(args) == len(family.shapes) + (2 if family.is_discrete else 3):
            args, size = args[:-1], args[-1]
        return variates.rvs(bind(family, args, kwds), size, variates.generator(random_state, self))

    def freeze(self, /, *args: Any, **kwds: Any) -> Any:
        if is_static((args, named := tuple(kwds.items()))):
            return folded(_call_scipy, self._family.name, "freeze", args, named)
        return self._made(self, args, kwds)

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
    dist: Any
    args: tuple[Any, ...]
    kwds: dict[str, Any]

    def _call(self, method: str, *at: Array, **options: Any) -> Any:
        return getattr(self.dist, method)(*at, *self.args, **self.kwds, **options)

    def cdf(self, x: Array) -> Array:
        return self._call("cdf", x)

    def logcdf(self, x: Array) -> Array:
        return self._call("logcdf", x)

    def sf(self, x: Array) -> Array:
        return self._call("sf", x)

    def logsf(self, x: Array) -> Array:
        return self._call("logsf", x)

    def ppf(self, q: Array) -> Array:
        return self._call("ppf", q)

    def isf(self, q: Array) -> Array:
        return self._call("isf", q)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        return self._call("rvs", size=size, random_state=random_state)

    def interval(self, confidence: Array) -> Any:
        return self._call("interval", confidence)

    def mean(self) -> Array:
        return self._call("mean")

    def median(self) -> Array:
        return self._call("median")

    def var(self) -> Array:
        return self._call("var")

    def std(self) -> Array:
        return self._call("std")

    def entropy(self) -> Array:
        return self._call("entropy")

    def stats(self, moments: str = "mv") -> Any:
        return self._call("stats", moments=moments)

    def moment(self, order: int) -> Array:
        return self._call("moment", order)

    def support(self) -> Any:
        return self._call("support")


class _FrozenContinuous(_Frozen):
    original = type(stats.norm())

    def pdf(self, x: Array) -> Array:
        return self._call("pdf", x)

    def logpdf(self, x: Array) -> Array:
        return self._call("logpdf", x)


class _FrozenDiscrete(_Frozen):
    original = type(stats.poisson(1))

    def pmf(self, k: Array) -> Array:
        return self._call("pmf", k)

    def logpmf(self, k: Array) -> Array:
        return self._call("logpmf", k)


class _Made(_Frozen):
    """Frozen by compiled code, which may choose among several by the data.

    So each family has a subclass, whose instances hold their parameters in one form.
    """

    def __init__(self, dist: Any, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self.dist, self._args, self._kwds = dist, args, kwds
        self._values, self._may_be_edited = _in_order(dist._family, args, kwds), False

    @property
    def args(self) -> tuple[Any, ...]:
        return self._args

    @args.setter
    def args(self, args: tuple[Any, ...]) -> None:
        self._args, self._may_be_edited = args, True

    @property
    def kwds(self) -> dict[str, Any]:
        self._may_be_edited = True
        return self._kwds

    @kwds.setter
    def kwds(self, kwds: dict[str, Any]) -> None:
        self._kwds, self._may_be_edited = kwds, True

    def _call(self, method: str, *at: Array, **options: Any) -> Any:
        if self._may_be_edited:
            return super()._call(method, *at, **options)
        return getattr(self.dist, method)(*at, *self._values, **options)
