"""`rvs`, by the calls that SciPy makes of a generator, so that the streams are the same."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import as_tuple
from loopwise.library.intrinsics import Array, refuse_unless
from loopwise.library.scipy.stats.families import Member


def _integers(rng: Any, size: Any, low: Array, high: Array) -> Array:
    if np.ndim(low) or np.ndim(high):
        raise UnsupportedError(
            "`randint.rvs` takes only numbers for its bounds in compiled code.",
            "Call rng.integers(low, high).",
        )
    draw = rng.integers if isinstance(rng, np.random.Generator) else rng.randint
    return draw(low, high, size)


_STANDARD: dict[str, Callable[..., Array]] = {
    "bernoulli": lambda rng, size, p: rng.binomial(1, p, size),
    "beta": lambda rng, size, a, b: rng.beta(a, b, size),
    "binom": lambda rng, size, n, p: rng.binomial(n, p, size),
    "chi2": lambda rng, size, df: rng.chisquare(df, size),
    "expon": lambda rng, size: rng.standard_exponential(size),
    "f": lambda rng, size, above, below: rng.f(above, below, size),
    "gamma": lambda rng, size, a: rng.standard_gamma(a, size),
    "geom": lambda rng, size, p: rng.geometric(p, size),
    "halfnorm": lambda rng, size: abs(rng.standard_normal(size)),
    "hypergeom": lambda rng, size, total, good, n: rng.hypergeometric(good, total - good, n, size),
    "laplace": lambda rng, size: rng.laplace(0, 1, size),
    "logistic": lambda rng, size: rng.logistic(0, 1, size),
    "lognorm": lambda rng, size, s: np.exp(s * rng.standard_normal(size)),
    "nbinom": lambda rng, size, n, p: rng.negative_binomial(n, p, size),
    "norm": lambda rng, size: rng.standard_normal(size),
    "poisson": lambda rng, size, mu: rng.poisson(mu, size),
    "randint": _integers,
    "rayleigh": lambda rng, size: np.sqrt(rng.chisquare(2, size)),
    "t": lambda rng, size, df: rng.standard_t(df, size),
    "triang": lambda rng, size, c: rng.triangular(0, c, 1, size),
    "uniform": lambda rng, size: rng.uniform(0.0, 1.0, size),
}
_INVERTED = "cauchy", "genextreme", "gumbel_r", "invgamma", "pareto", "truncnorm", "weibull_min"
"""SciPy applies the `ppf` of these to uniform numbers."""


def generator(random_state: Any, owner: Any) -> Any:
    """What the option `random_state` of a method of `owner` stands for."""
    if random_state is None:
        return owner._random_state
    if isinstance(random_state, (int, np.integer)):
        return np.random.RandomState(random_state)
    if not isinstance(random_state, (np.random.Generator, np.random.RandomState)):
        raise UnsupportedError(
            "`random_state` must be None, an integer or one of NumPy's generators in compiled code."
        )
    return random_state


def rvs(member: Member, size: Any, rng: Any) -> Array:
    family, (shapes, loc, scale) = member.family, member.given
    shape = np.broadcast_shapes(*[np.shape(x) for x in (*shapes, loc, scale)])
    if shape != ():
        refuse_unless(
            shape[0] != 1 and (size is None or len(shape) <= len(as_tuple(size))),
            "`rvs` cannot be compiled where it would drop axes of its parameters.",
            "Squeeze the parameters, and give `size` as many axes as they have.",
        )
    shape = shape if size is None else as_tuple(size)
    if not np.all(Member(family, shapes, 0, 1).is_valid & (member.scale >= 0)):
        raise ValueError(
            "Domain error in arguments. The `scale` parameter must be positive for all "
            "distributions, and many distributions have restrictions on shape parameters. Please "
            f"see the `scipy.stats.{family.name}` documentation for details."
        )
    standard = np.zeros(shape)
    if not np.all(member.scale == 0):
        standard[...] = _standard(member, shape, rng)
    values = standard * np.broadcast_to(member.scale, shape) + np.broadcast_to(member.loc, shape)
    if family.is_discrete:
        return int(values) if shape == () else values.astype(np.int64)
    return values


def _standard(member: Member, size: Any, rng: Any) -> Array:
    family: Any = member.family
    if family.name in _INVERTED:
        return family.ppf(rng.uniform(0.0, 1.0, size), *member.shapes)
    return _STANDARD[family.name](rng, size, *member.given[0])
