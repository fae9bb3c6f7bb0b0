"""What a layer of PyTorch or JAX costs, beside the same work called directly.

The gradient is that of a weighted sum of the results, by both arguments. PyTorch needs the call
before it, so that row has both, directly too. Times are processor times on one thread.
"""

import argparse
import time

import jax
import numpy as np
import torch

import loopwise as lw
from benchmarks.timing import table
from benchmarks.workloads import TEN

TARGET = 1.2
WORKLOADS = "kepler", "van_der_pol"


def best_times(calls, budget):
    """They take turns, so that a disturbance falls on all alike."""
    best, start = np.full(len(calls), np.inf), time.process_time()
    while np.isinf(best).all() or time.process_time() - start < budget:
        for k, call in enumerate(calls):
            before = time.process_time()
            call()
            best[k] = min(best[k], time.process_time() - before)
    return best


def contests(workload, size):
    """For each way to use a layer, the direct call and the bridged one."""
    rng = np.random.default_rng(0)
    args, weights = workload.inputs(rng, size), rng.normal(size=size)
    mapped = lw.vmap(workload.program, threads=1)
    gradient = lw.grad(lambda a, b, w: np.sum(w * mapped(a, b)), (0, 1), threads=1)

    def call():
        return mapped(*args)

    def slopes():
        return gradient(*args, weights)

    in_torch, tensors = lw.to_torch(mapped), [torch.from_numpy(x).requires_grad_() for x in args]

    def torch_both():
        results = in_torch(*tensors)
        return results.detach(), torch.autograd.grad(results, tensors, torch.from_numpy(weights))

    yield "PyTorch, call", call, lambda: in_torch(*tensors).detach()
    yield "PyTorch, call and gradient", lambda: (call(), slopes()), torch_both

    in_jax, arrays = lw.to_jax(mapped), [*map(jax.numpy.asarray, (*args, weights))]

    def jax_both(a, b, w):
        results, pullback = jax.vjp(in_jax, a, b)
        return results, pullback(w)

    def ready(f, count=3):
        return lambda: jax.block_until_ready(f(*arrays[:count]))

    jax_slopes = jax.grad(lambda a, b, w: (w * in_jax(a, b)).sum(), (0, 1))
    yield "JAX, call", call, ready(in_jax, 2)
    yield "JAX, call and gradient", lambda: (call(), slopes()), ready(jax_both)
    yield "`jax.jit`, call", call, ready(jax.jit(in_jax), 2)
    yield "`jax.jit`, gradient", slopes, ready(jax.jit(jax_slopes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS, choices=WORKLOADS)
    parser.add_argument("--seconds", type=float, default=1.0, help="to spend on each row")
    flags = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    torch.set_num_threads(1)
    print(f"The target is at most {TARGET} times the direct cost.")
    for name in flags.workloads:
        rows = []
        for way, *calls in contests(TEN[name], flags.size):
            for expected, found in zip(*(jax.tree.leaves(x()) for x in calls), strict=True):
                np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
            direct, bridged = best_times(calls, flags.seconds) * 1e3
            rows.append((way, direct, bridged, bridged / direct))
        print("\n" + table((f"`{name}`", "direct, ms", "bridged, ms", "ratio"), rows))


if __name__ == "__main__":
    main()
