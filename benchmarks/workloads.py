"""What is measured: a program, its inputs, what is mapped and what is differentiated."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks import programs


@dataclass(frozen=True)
class Workload:
    name: str
    program: Callable
    inputs: Callable
    """Makes the arguments, from a random generator and a size."""
    size: int
    """The number of examples or, if nothing is mapped, of trips."""
    in_axes: tuple | None = (0, 0)
    """As in `vmap`; None if the program is called once."""
    derivative: str | None = None
    """What is wanted in place of the value: "grad", "reverse", "jacobian" or "hessian"."""
    argnums: int | tuple = 0
    check_size: int | None = None
    """The largest size to check at, where plain Python has no examples to sample."""

    def arguments(self):
        return self.inputs(np.random.default_rng(0), self.size)

    def example(self, args, index):
        pairs = zip(args, self.in_axes, strict=True)
        return [arg if axis is None else arg[index] for arg, axis in pairs]

    def scaled(self, factor):
        return replace(self, size=max(2, round(self.size * factor)))


def normal(rng, *shape, scale=1.0):
    values = rng.standard_normal(shape, np.float32)
    values *= scale
    return values


def orbits(rng, n):
    return rng.uniform(0, 2 * np.pi, n), rng.uniform(0, 0.99, n)


def points(rng, n):
    return rng.uniform(-2, 0.7, n), rng.uniform(-1.2, 1.2, n)


def oscillators(rng, n):
    return 10 ** rng.uniform(-1, 2, n), rng.uniform(0.5, 2, n)


def tracks(rng, n):
    return rng.uniform(0.5, 2, n), rng.standard_normal((n, 100, 2))


def trips(_, n):
    return np.float64(1.5), np.int64(n)


def sequences(rng, n):
    return normal(rng, n, 100, 128), rng.integers(1, 101, n)


def mlp_batch(rng, n):
    weights = normal(rng, 784, 128, scale=0.1), normal(rng, 128, 10, scale=0.1)
    return weights, normal(rng, n, 784, scale=0.1)


def features(rng, n):
    return (normal(rng, n, 32),)


def bias_and_rows(rng, n):
    return normal(rng, 1024), normal(rng, n, 1024)


def matrix_and_rows(rng, n):
    return normal(rng, 512, 512), normal(rng, n, 512)


def rnn_batch(rng, n):
    return normal(rng, 256, 128, scale=0.05), *sequences(rng, n)


def lstm_batch(rng, n):
    return normal(rng, 128, 256, scale=0.1), normal(rng, n, 20, 64)


def convnet_batch(rng, n):
    kernels = normal(rng, 1, 5, 5, 8, scale=0.2), normal(rng, 8, 3, 3, 16, scale=0.1)
    weights = *kernels, normal(rng, 400, 10, scale=0.05)
    return weights, normal(rng, n, 28, 28, 1), rng.integers(0, 10, n)


def one_sequence(rng, n):
    return normal(rng, 80, 256, scale=0.1), normal(rng, n, 16)


def by_name(*workloads):
    return {workload.name: workload for workload in workloads}


TEN = by_name(
    Workload("kepler", programs.kepler, orbits, 2**20),
    Workload("mandelbrot", programs.mandelbrot, points, 2**18),
    Workload("van_der_pol", programs.van_der_pol, oscillators, 2**14),
    Workload("kalman", programs.kalman, tracks, 4096),
    Workload("recurrence", programs.recurrence, trips, 10**6, None, check_size=10**6),
    Workload("kepler_grad", programs.kepler, orbits, 2**20, (0, 0), "grad", (0, 1)),
    Workload("recurrence_grad", programs.recurrence, trips, 10**6, None, "grad", check_size=10**6),
    Workload("lstm", programs.lstm, sequences, 256),
    Workload("per_example_grad", programs.mlp_loss, mlp_batch, 256, (None, 0), "grad"),
    Workload("batch_jacobian", programs.deep_net, features, 100, (0,), "jacobian"),
)
LARGE = by_name(
    Workload("add", programs.add, bias_and_rows, 4096, (None, 0)),
    Workload("matmul", programs.matmul, matrix_and_rows, 2048, (None, 0)),
    Workload("rnn", programs.rnn, rnn_batch, 256, (None, 0, 0)),
    TEN["per_example_grad"],
    Workload("lstm_grad", programs.lstm_loss, lstm_batch, 64, (None, 0), "grad"),
    Workload("convnet_grad", programs.convnet_loss, convnet_batch, 128, (None, 0, 0), "grad"),
    TEN["batch_jacobian"],
    Workload("lstm_hessian", programs.lstm_loss, one_sequence, 16, None, "hessian", 1),
)
