"""`backend="cuda"` beside JAX and hand-written Numba CUDA kernels. It needs a GPU.

Inputs and results stay on the device, and each call is timed to the end of its kernel.
"""

import argparse
import math
import os

import cupy
from numba import cuda

import loopwise as lw
from benchmarks.checking import agrees
from benchmarks.timing import best_seconds, table
from benchmarks.workloads import TEN

SIZES = {"mandelbrot": 2**24, "van_der_pol": 2**20}
OVER_JAX, OVER_KERNEL = 5, 1.2
"""The targets: at least so many times faster than JAX, and at most so many slower than Numba."""
BLOCK = 128


@cuda.jit
def mandelbrot(real, imaginary, counts):
    if (k := cuda.grid(1)) < counts.size:
        a, b, x, y, count = real[k], imaginary[k], 0.0, 0.0, 0
        while x * x + y * y <= 4 and count < 500:
            x, y = x * x - y * y + a, 2 * x * y + b
            count += 1
        counts[k] = count


@cuda.jit(device=True)
def force(mu, x, v):
    return mu * (1 - x * x) * v - x


@cuda.jit
def van_der_pol(mus, starts, ends):
    if (k := cuda.grid(1)) < ends.size:
        mu, x, t, h, v = mus[k], starts[k], 0.0, 0.01, 0.0
        while t < 10:
            h = min(h, 10 - t)
            a1 = force(mu, x, v)
            v2 = v + 0.5 * h * a1
            a2 = force(mu, x + 0.5 * h * v, v2)
            v3 = v + 0.75 * h * a2
            a3 = force(mu, x + 0.75 * h * v2, v3)
            x4 = x + h * (2 / 9 * v + 1 / 3 * v2 + 4 / 9 * v3)
            v4 = v + h * (2 / 9 * a1 + 1 / 3 * a2 + 4 / 9 * a3)
            error_x = -5 / 72 * v + 1 / 12 * v2 + 1 / 9 * v3 - 1 / 8 * v4
            error_v = -5 / 72 * a1 + 1 / 12 * a2 + 1 / 9 * a3 - 1 / 8 * force(mu, x4, v4)
            error = 1e5 * h * (abs(error_x) + abs(error_v))
            if error <= 1:
                t, x, v = t + h, x4, v4
            h *= max(0.2, min(4.0, 0.9 / math.sqrt(math.sqrt(error + 1e-12))))
        ends[k] = x


KERNELS = {"mandelbrot": (mandelbrot, "int64"), "van_der_pol": (van_der_pol, "float64")}


def with_loopwise(workload, args, **options):
    inputs = [cupy.asarray(x) for x in args]
    mapped = lw.vmap(workload.program, backend="cuda", **options)
    return mapped(*inputs).get(), best_seconds(lambda: mapped(*inputs))


def with_numba(workload, args):
    (kernel, dtype), inputs = KERNELS[workload.name], [cuda.to_device(x) for x in args]
    output = cuda.device_array(workload.size, dtype)

    def call():
        kernel[-(-workload.size // BLOCK), BLOCK](*inputs, output)
        cuda.synchronize()

    call()
    return output.copy_to_host(), best_seconds(call)


def with_jax(workload, args):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    from benchmarks.contenders import with_jax

    (call,) = with_jax.forms(workload, args).values()
    result = call()
    print(f"JAX ran {workload.name} on {result.device.platform}.")
    return result, best_seconds(call)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    scale, rows, met = parser.parse_args().scale, [], True
    for name, size in SIZES.items():
        workload = TEN[name].scaled(scale * size / TEN[name].size)
        args = workload.arguments()
        runs = [with_loopwise(workload, args, fastmath=fused) for fused in (False, True)]
        runs += [with_jax(workload, args), with_numba(workload, args)]
        if not all(agrees(workload, args, result) for result, _ in runs):
            raise SystemExit(f"{name}: a result differs from plain Python's")
        ours, _, jax, kernel = times = [1e3 * seconds for _, seconds in runs]
        rows.append([name, *times, jax / ours, ours / kernel])
        met &= jax / ours >= OVER_JAX and ours / kernel <= OVER_KERNEL
    header = "loopwise, ms", "`fastmath`", "JAX", "Numba CUDA", "JAX / ours", "Ours / Numba"
    print(table(["Workload", *header], rows))
    print(f"The targets, {OVER_JAX} and {OVER_KERNEL}, are {'met' if met else 'missed'}.")
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
