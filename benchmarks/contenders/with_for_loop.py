"""loopwise with one example, or one row of a Hessian, after another."""

from functools import partial

import numpy as np

import loopwise as lw
from benchmarks.contenders.with_loopwise import per_example


def forms(workload, args):
    program, one = workload.program, per_example(workload)

    def by_examples(*batch):
        return lw.for_loop(lambda i: one(*workload.example(batch, i)), None, len(batch[-1]))

    def by_rows(weights, x):
        def row(i):
            direction = (np.arange(x.size) == i).astype(x.dtype).reshape(x.shape)
            return lw.jvp(lw.grad(partial(program, weights)), (x,), (direction,))[1]

        return lw.for_loop(row, None, x.size).reshape(x.shape + x.shape)

    return {
        "": partial(lw.jit(by_rows if workload.derivative == "hessian" else by_examples), *args)
    }
