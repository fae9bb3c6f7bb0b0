"""Functions for both frameworks' tests, each with an equivalent in closed form."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

import loopwise as lw

A = np.array([0.5, 2.0, 30.0])
Z, R = 0.6 + 0.9j, 1.5


def root(a):
    """The square root, to rounding, in a number of trips that depends on `a`."""
    if a < 0:
        raise ValueError(f"no root of {a}")
    x = a + 1
    while (better := (x + a / x) / 2) < x * (1 - 1e-7):
        x = better
    x = (better + a / better) / 2
    return (x + a / x) / 2


def scaled(w, a):
    return w[0] * root(a) + w[1] ** 2 * a


def scaled_closed(w, a):
    return w[0] * a**0.5 + w[1] ** 2 * a


def bisected(a):
    low, high = 0.0, a + 1
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return lw.as_root(lambda x: x * x - a, low)


@dataclass
class Line:
    slope: object
    offset: object


def nested(line, data, count, *, mode, shift=0.0):
    total = line.offset + shift
    for k in range(count):
        total = total + line.slope * data["xs"][data["order"][k]] * (k + 1)
    return {"total": -total if mode == "negate" else total, "rest": (count * 2, None, total > 0)}


def positives(xs):
    return xs[xs > 0] ** 2


def noisy(x, seed):
    return x * np.random.default_rng(seed).normal()


def spiral(z, r):
    """Neither result is holomorphic."""
    w = z
    while abs(w) < 2:
        w = w * z * r
    return w * z.conjugate(), (w * r).imag


def spiral_closed(z, r):
    """For `Z` and `R`."""
    return z**3 * r**2 * z.conj(), (z**3 * r**3).imag


CHANGES = "element", "array", "number", "text", "function", "argument", "no source"


def changing(kind):
    """A function that is `2 * x**3` at first, its second argument, and what makes it `5 * x**3`."""
    given = np.ones(1)
    outside = SimpleNamespace(table=np.ones(1), scale=2.0, mode="low", helper=lambda x: x)

    def fn(x, given):
        factor = outside.table[0] * outside.scale * given[0] * {"low": 1, "high": 2.5}[outside.mode]
        return factor * outside.helper(x) ** 3

    change = {
        "element": lambda: outside.table.fill(2.5),
        "array": lambda: vars(outside).update(table=np.full(1, 2.5)),
        "number": lambda: vars(outside).update(scale=5.0),
        "text": lambda: vars(outside).update(mode="high"),
        "function": lambda: vars(outside).update(helper=lambda x: x * 2.5 ** (1 / 3)),
        "argument": lambda: given.fill(2.5),
        "no source": lambda: vars(outside).update(scale=5.0),
    }[kind]
    if kind == "no source":
        return eval("lambda x, given: outside.scale * x**3", {"outside": outside}), given, change
    return fn, given, change


@lw.custom_jvp
def cube(x):
    return lw.callback(lambda x: float(x) ** 3, 0.0)(x)


@cube.defjvp
def cube_slope(primals, tangents):
    return cube(*primals), 3 * primals[0] ** 2 * tangents[0]
