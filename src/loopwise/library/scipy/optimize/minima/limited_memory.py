"""The quadratic model of L-BFGS-B, and its minimum within bounds.

The model is from Byrd, Lu, Nocedal and Zhu, "A limited memory algorithm for bound constrained
optimization" (1995), with the projected subspace step of Morales and Nocedal (2011). With bounds,
its Hessian is formed as a dense matrix and not in the paper's compact form. That is quicker for a
few variables, but a step takes time in the cube of their number.
"""

from dataclasses import dataclass

import numpy as np

from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.linalg.matrices import span


class Memory:
    """The last `count` steps and the changes that they made to the gradient, in a ring."""

    def __init__(self, capacity: int, size: int) -> None:
        self.steps, self.changes = np.zeros((capacity, size)), np.zeros((capacity, size))
        self.curvatures = np.ones(capacity)
        self.forget()

    def forget(self) -> None:
        self.count = self.updates = 0
        self.scale = np.float64(1)

    def remember(self, step: Array, change: Array, curvature: Scalar) -> None:
        slot = self.updates % len(self.steps)
        self.steps[slot], self.changes[slot], self.curvatures[slot] = step, change, curvature
        self.updates += 1
        self.count = min(self.updates, len(self.steps))
        self.scale = change @ change / curvature

    def slot(self, k: int) -> int:
        """Where the pair is that has `k` older ones."""
        return (self.updates - self.count + k) % len(self.steps)

    def solve(self, vector: Array, scale: Scalar) -> Array:
        """The inverse Hessian times `vector`, by Nocedal's two loops (1980)."""
        shares = np.zeros(len(self.steps))
        for k in range(self.count - 1, -1, -1):
            slot = self.slot(k)
            shares[k] = self.steps[slot] @ vector / self.curvatures[slot]
            vector = vector - shares[k] * self.changes[slot]
        vector = vector / scale
        for k in range(self.count):
            slot = self.slot(k)
            share = shares[k] - self.changes[slot] @ vector / self.curvatures[slot]
            vector = vector + share * self.steps[slot]
        return vector

    def hessian(self) -> Array:
        matrix = self.scale * np.eye(self.steps.shape[1])
        for k in range(self.count):
            slot = self.slot(k)
            step, change = self.steps[slot].copy(), self.changes[slot].copy()
            image = matrix @ step
            matrix = matrix - np.outer(image, image / (step @ image))
            matrix = matrix + np.outer(change, change / self.curvatures[slot])
        return matrix

    def inverse_hessian(self) -> "InverseHessian":
        """SciPy takes the pairs as they lie in the ring, not by their age, and so does this."""
        is_kept = (np.arange(len(self.steps)) < self.count)[:, None]
        return InverseHessian(
            np.where(is_kept, self.steps, 0.0), np.where(is_kept, self.changes, 0.0)
        )


@dataclass(frozen=True)
class InverseHessian:
    """In place of SciPy's `LbfgsInvHessProduct`. Rows that are not in use are zeros."""

    steps: Array
    changes: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.steps.shape[-1], self.steps.shape[-1]

    def todense(self) -> Array:
        """With leading axes if `vmap` has stacked it."""
        identity = np.eye(self.steps.shape[-1])
        matrix = np.zeros(self.steps.shape[:-2] + self.shape) + identity
        for k in range(self.steps.shape[-2]):
            step, change = self.steps[..., k, :, None], self.changes[..., k, None, :]
            curvature = change @ step
            weighted = step / np.where(curvature == 0, 1.0, curvature)
            factor = identity - weighted * change
            matrix = factor @ matrix @ np.swapaxes(factor, -1, -2)
            matrix = matrix + weighted * np.swapaxes(step, -1, -2)
        return matrix

    def dot(self, x: Array) -> Array:
        return self.todense() @ np.asarray(x)

    def matvec(self, x: Array) -> Array:
        return self.dot(x)

    def __matmul__(self, x: Array) -> Array:
        return self.dot(x)


def room_along(x: Array, direction: Array, lower: Array, upper: Array) -> Array:
    """For each variable, the multiple of `direction` that takes it to its bound."""
    ahead = np.where(direction > 0, upper, lower) - x
    return np.where(direction == 0, np.inf, np.maximum(ahead / direction, 0.0))


def _cauchy_point(
    hessian: Array, x: Array, gradient: Array, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """The first minimum along the projected gradient, and which variables are free there."""
    times = np.where(lower == upper, 0.0, room_along(x, -gradient, lower, upper))
    is_resting = (gradient == 0) & ((x <= lower) | (x >= upper))
    times = np.where(is_resting, 0.0, times)
    edge = np.where(is_resting, x, np.where(gradient < 0, upper, lower))
    time = np.float64(0)
    for _ in range(len(x)):
        is_moving = times > time
        direction = np.where(is_moving, -gradient, 0.0)
        offset = np.where(is_moving, time * direction, edge - x)
        image = hessian @ direction
        fall = -(gradient @ direction + offset @ image)
        stop = time + (fall / (direction @ image) if fall > 0 else 0.0)
        corner = np.min(np.where(is_moving, times, np.inf))
        time = min(stop, corner)
        if not stop >= corner:
            break
    is_free = ~(times <= time)
    return np.where(is_free, x - time * gradient, edge), is_free


def _solve_definite(matrix: Array, vector: Array) -> Array:
    """Without pivots. It is NaN if rounding has left the matrix indefinite."""
    n = len(vector)
    matrix, vector = matrix.copy(), vector.copy()
    for k in span(0, n, n):
        pivot = matrix[k, k] if matrix[k, k] > 0 else np.nan
        row, entry = matrix[k] / pivot, vector[k] / pivot
        column = matrix[:, k].copy()
        matrix -= np.outer(column, row)
        vector -= column * entry
        matrix[k], vector[k] = row, entry
    return vector


def model_minimum(memory: Memory, x: Array, gradient: Array, lower: Array, upper: Array) -> Array:
    """From the Cauchy point, the Newton step in the free variables, brought back within bounds."""
    hessian = memory.hessian()
    corner, is_free = _cauchy_point(hessian, x, gradient, lower, upper)
    if memory.count == 0:
        return corner
    reduced = np.where(is_free[:, None] & is_free, hessian, np.eye(len(x)))
    newton = _solve_definite(reduced, np.where(is_free, -gradient - hessian @ (corner - x), 0.0))
    projected = np.minimum(np.maximum(corner + newton, lower), upper)
    if not (projected - x) @ gradient > 0:
        return projected
    room = room_along(corner, newton, lower, upper)
    share = min(np.min(room), 1.0)
    return np.where(room <= share, np.where(newton > 0, upper, lower), corner + share * newton)
