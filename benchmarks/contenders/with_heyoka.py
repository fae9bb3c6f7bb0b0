"""heyoka: Taylor's method on SIMD batches, a thread to a core. It is not for stiff problems."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cache

import heyoka
import numpy as np

from benchmarks.sections import cpu_count
from benchmarks.solvers import lorenz

WIDTH = 16
START = np.repeat([[1.0], [0.0], [0.0]], WIDTH, axis=1)


@cache
def solvers():
    y = heyoka.make_vars("x", "y", "z")
    system = list(zip(y, lorenz(None, y, heyoka.par[0]), strict=True))
    first = heyoka.taylor_adaptive_batch(system, START, tol=1e-8, pars=np.zeros((1, WIDTH)))
    return [deepcopy(first) for _ in range(cpu_count())]


def run(solver, batches):
    ends = np.empty_like(batches)
    for k, batch in enumerate(batches):
        solver.set_time(0.0)
        solver.state[:], solver.pars[0] = START, batch
        solver.propagate_until(3.0)
        ends[k] = solver.state[2]
    return ends.ravel()


def forms(workload, args):
    if workload.name != "ode":
        return {}
    batches = np.resize(args[0], (-(-workload.size // WIDTH), WIDTH))

    def call():
        with ThreadPoolExecutor(cpu_count()) as pool:
            ends = pool.map(run, solvers(), np.array_split(batches, cpu_count()))
            return np.concatenate(list(ends))[: workload.size]

    return {"": call}
