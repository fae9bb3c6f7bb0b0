"""Dr.Jit's LLVM back end, with symbolic loops.

It needs a recent LLVM from the system (libllvm19 on Debian), and by itself may pick an older one.
"""

import glob
import os
import re
from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks.contenders import functional

LIBRARIES = ("/usr/lib*/libLLVM*.so*", "/usr/lib/*-linux-gnu/libLLVM*.so*")


def llvm_version(path):
    return [int(part) for part in re.findall(r"\d+", os.path.basename(path))]


if found := [path for pattern in LIBRARIES for path in glob.glob(pattern)]:
    os.environ.setdefault("DRJIT_LIBLLVM_PATH", max(found, key=llvm_version))

import drjit as dr  # noqa: E402
from drjit.llvm import Float64, UInt32  # noqa: E402
from drjit.llvm.ad import Float64 as Tracked  # noqa: E402


def namespace(array, **hints):
    def loop(test, body, state):
        return dr.while_loop(tuple(map(array, state)), test, body, mode="symbolic", **hints)

    names = {name: getattr(dr, name) for name in ("sincos", "sqrt", "minimum", "maximum")}
    return SimpleNamespace(loop=loop, where=dr.select, **names)


def on_scalars(program, *inputs):
    return program(namespace(Float64), *inputs).numpy()


def kepler_grad(*inputs):
    tracked = [Tracked(x) for x in inputs]
    dr.enable_grad(tracked)
    xp = namespace(Tracked, max_iterations=functional.KEPLER_TRIPS)
    dr.backward(functional.kepler(xp, *tracked))
    slopes = [dr.grad(x) for x in tracked]
    dr.eval(slopes)
    return tuple(slope.numpy() for slope in slopes)


def kalman(noise, tracks):
    stride = len(tracks) // len(noise)
    first = dr.arange(UInt32, len(noise)) * stride

    def body(offset, *state):
        z = [dr.gather(Float64, tracks, first + offset + k) for k in range(2)]
        return offset + 2, *functional.kalman_step(noise, state, z)

    start = dr.zeros(UInt32, len(noise)), *map(Float64, functional.KALMAN_START)
    x = dr.while_loop(start, lambda offset, *_: offset < stride, body, mode="symbolic")[1:5]
    dr.eval(x)
    return np.stack([part.numpy() for part in x], axis=1)


def iterate(a, steps):
    def body(count, x):
        return count + 1, functional.recurrence_step(a, x)

    return namespace(type(a)).loop(lambda count, _: count < steps, body, (0, 0.1))[1]


def recurrence_grad(a, steps):
    a = Tracked(a)
    dr.enable_grad(a)
    dr.set_grad(a, 1)
    return dr.forward_to(iterate(a, Tracked(steps)))[0]


PROGRAMS = {
    "kepler": partial(on_scalars, functional.kepler),
    "mandelbrot": partial(on_scalars, functional.mandelbrot),
    "van_der_pol": partial(on_scalars, functional.van_der_pol),
    "kalman": kalman,
    "recurrence": lambda a, steps: iterate(a, steps)[0],
    "kepler_grad": kepler_grad,
    "recurrence_grad": recurrence_grad,
}


def forms(workload, args):
    if workload.name not in PROGRAMS:
        return {}
    inputs = [Float64(np.ravel(arg).astype(float)) for arg in args]
    return {"": partial(PROGRAMS[workload.name], *inputs)}
