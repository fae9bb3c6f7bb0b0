"""Seeded arrays for the function table. The first axis counts the examples."""

import numpy as np

EXAMPLES = 24
EDGES = (np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1.0, 1.0)


class Samples:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def real(self, *shape):
        return self.rng.normal(size=(EXAMPLES, *shape))

    def single(self, *shape):
        return self.real(*shape).astype(np.float32)

    def complex(self, *shape):
        return self.real(*shape) + 1j * self.real(*shape)

    def uniform(self, low, high, *shape):
        return self.rng.uniform(low, high, (EXAMPLES, *shape))

    def integer(self, low, high, *shape, dtype=np.int64):
        return self.rng.integers(low, high, (EXAMPLES, *shape)).astype(dtype)

    def edgy(self, *shape, edges=EDGES):
        """Reals, with a share of `edges` that grows from none in the first example to 60%."""
        share = np.linspace(0, 0.6, EXAMPLES).reshape(-1, *[1] * len(shape))
        chosen = self.uniform(0, 1, *shape) < share
        return np.where(chosen, self.rng.choice(edges, chosen.shape), self.real(*shape))

    def gappy(self, *shape):
        return self.edgy(*shape, edges=[np.nan])

    def conditioned(self, *shape, imaginary=False):
        """Matrices whose singular values lie between 1 and 10."""
        draw = self.complex if imaginary else self.real
        u, s, vh = np.linalg.svd(draw(*shape), full_matrices=False)
        return u * self.rng.uniform(1, 10, s.shape)[..., None, :] @ vh

    def definite(self, *shape, imaginary=False):
        """Positive definite matrices whose eigenvalues lie between 1 and 100."""
        a = self.conditioned(*shape, imaginary=imaginary)
        return a @ a.conj().mT


def edges(dtype):
    """The values of `dtype` at which arithmetic is most likely to go wrong."""
    if dtype is bool:
        return np.array([False, True])
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        ends = np.array([limits.min, limits.min + 1, limits.max], dtype)
        return np.concatenate([ends, np.array([-12, -2, -1, 0, 1, 3, 7, 18, 100]).astype(dtype)])
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, 0.1, 1, 2.5, limits.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, [dtype(np.nan)]])


def grid(values):
    """Every pair of `values`, as two arrays."""
    return tuple(axis.ravel() for axis in np.meshgrid(values, values))


def numpy(names, prefix="numpy"):
    """The dotted paths of `names`, for `Entry.names`."""
    return " ".join(f"{prefix}.{name}" for name in names.split())
