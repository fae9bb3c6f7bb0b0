"""Products, solvers and factorizations. All but `MatMul` work on the last two axes of a batch."""

from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.graph.operations.arguments import BINARY, UNARY, constants
from loopwise.graph.operations.registry import declare, operation
from loopwise.library.arrays.axes import conjugated
from loopwise.library.arrays.creation import diagonal_numbers
from loopwise.library.intrinsics import Array, static


def _adjoint(x: Array, wanted: bool = True) -> Array:
    return conjugated(np.matrix_transpose(x)) if wanted else x


@operation("MatMul", BINARY)
def matmul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"expected two matrices, not shapes {a.shape} and {b.shape}")
    return (a.T if transpose_a else a) @ (b.T if transpose_b else b)


@operation("BatchMatMul BatchMatMulV2", BINARY)
def batch_matmul(a: Array, b: Array, *, adj_x: bool = False, adj_y: bool = False) -> Array:
    if a.ndim < 2 or b.ndim < 2:
        raise ValueError(f"expected matrices, not shapes {a.shape} and {b.shape}")
    return _adjoint(a, adj_x) @ _adjoint(b, adj_y)


@operation("BatchMatMulV3", "Ta Tb -> Tout")
def mixed_matmul(
    a: Array, b: Array, *, Tout: Any, adj_x: bool = False, adj_y: bool = False
) -> Array:
    return batch_matmul(a.astype(Tout), b.astype(Tout), adj_x=adj_x, adj_y=adj_y)


@operation("Einsum", "N*T -> T")
def einsum(operands: list[Array], *, equation: str) -> Array:
    labels = equation.partition("->")[2].replace(".", "")
    if any(labels.count(label) > 1 for label in labels):
        raise UnsupportedError(f"The result of the equation {equation!r} repeats a label.")
    return np.einsum(equation, *operands, optimize=len(operands) > 1)


declare("XlaEinsum", BINARY, lambda a, b, *, equation: einsum([a, b], equation=equation))
declare("Cross", BINARY, np.cross)

# Solving


@operation("MatrixSolve", BINARY)
def solve(a: Array, b: Array, *, adjoint: bool = False) -> Array:
    return np.linalg.solve(_adjoint(a, adjoint), b)


@operation("MatrixTriangularSolve", BINARY)
def triangular_solve(a: Array, b: Array, *, lower: bool = True, adjoint: bool = False) -> Array:
    """By substitution, so that a zero, an infinity or a NaN spoils only the rows that need it."""
    if min(a.ndim, b.ndim) < 2 or not a.shape[-2] == a.shape[-1] == b.shape[-2]:
        raise ValueError(f"cannot solve with matrices of shape {a.shape} for shape {b.shape}")
    a = _adjoint(a, adjoint)
    if lower != adjoint:
        return _substitute(a, b)
    return _substitute(a[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :]


def _substitute(lower: Array, b: Array) -> Array:
    size, below = b.shape[-2], np.tril(lower, -1)
    x = np.zeros(np.broadcast_shapes(lower.shape[:-2], b.shape[:-2]) + b.shape[-2:], b.dtype)
    for k in range(size):
        known = (below[..., k, None, :] @ x)[..., 0, :]
        x[..., k, :] = (b[..., k, :] - known) / lower[..., k, k, None]
    return x


declare("MatrixInverse", UNARY, lambda a, *, adjoint=False: np.linalg.inv(_adjoint(a, adjoint)))
declare("MatrixDeterminant", UNARY, np.linalg.det)


@operation("LogMatrixDeterminant", "T -> sign:T log_abs_determinant:T")
def log_determinant(a: Array) -> tuple[Array, Array]:
    sign, logarithm = np.linalg.slogdet(a)
    return sign, logarithm.astype(a.dtype)


# Factorizations. An output that an attribute turns off is zero. Cholesky's raises where
# TensorFlow's gives NaNs.

declare("Cholesky", UNARY, np.linalg.cholesky)


@operation("Qr", "T -> q:T r:T")
def qr(a: Array, *, full_matrices: bool = False) -> tuple[Array, Array]:
    q, r = np.linalg.qr(a, "complete" if full_matrices else "reduced")
    return q, r


def _signs(vectors: Array) -> Array:
    """The factors that make the largest element of each column positive.

    LAPACK and compiled code choose other signs, and a gradient from one must fit a value from the
    other. The weights decide between elements that differ only by rounding.
    """
    if static(vectors.shape[-2]) == 0:
        return np.ones((*vectors.shape[:-2], 1, vectors.shape[-1]), vectors.dtype)
    weights = np.linspace(1.01, 1, vectors.shape[-2])[:, None]
    largest = np.take_along_axis(vectors, (abs(vectors) * weights).argmax(-2, keepdims=True), -2)
    return conjugated(largest / abs(largest))


@operation("SelfAdjointEigV2", "T -> e:T v:T")
def eigh(a: Array, *, compute_v: bool = True) -> tuple[Array, Array]:
    if not compute_v:
        return np.linalg.eigvalsh(a).astype(a.dtype), a.dtype.type(0)
    values, vectors = np.linalg.eigh(a)
    return values.astype(a.dtype), vectors * _signs(vectors)


@operation("Svd", "T -> s:T u:T v:T")
def svd(a: Array, *, compute_uv: bool = True, full_matrices: bool = False) -> tuple[Array, ...]:
    """All that comes from a matrix with an infinity or a NaN is NaN."""
    is_sound = np.isfinite(a).all((-2, -1), keepdims=True)
    a, taint = np.where(is_sound, a, 0), np.where(is_sound, 1, np.nan).astype(a.dtype)
    if not compute_uv:
        return np.linalg.svdvals(a) * taint[..., 0], a.dtype.type(0), a.dtype.type(0)
    u, values, vh = np.linalg.svd(a, full_matrices)
    v, paired = _adjoint(vh), values.shape[-1]
    left, right = _signs(u), _signs(v)
    right[..., :paired] = left[..., :paired]
    return values * taint[..., 0], u * (left * taint), v * (right * taint)


# Diagonals


@operation("MatrixBandPart", "T Tindex Tindex -> T")
def band_part(x: Array, below: Array, above: Array) -> Array:
    offsets = diagonal_numbers(x.shape[-2], x.shape[-1])
    band = ((below < 0) | (-offsets <= below)) & ((above < 0) | (offsets <= above))
    return np.where(band, x, x.dtype.type(0))


@operation("DiagPart", UNARY)
def diag_part(x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    if x.shape != half + half:
        raise ValueError(f"shape {x.shape} is not one shape twice")
    size = int(np.prod(half))
    return np.diagonal(x.reshape((size, size))).reshape(half)


def _one_diagonal(k: Array) -> int:
    offsets = constants(k)
    if offsets[0] != offsets[-1]:
        raise UnsupportedError(f"A band of diagonals, {offsets}, is not supported: only one is.")
    return offsets[0]


@operation("MatrixSetDiag", BINARY)
def set_diagonal(x: Array, diagonal: Array, offset: int = 0) -> Array:
    expected = np.diagonal(x, offset, -2, -1).shape
    if diagonal.shape != expected:
        raise ValueError(f"expected a diagonal of shape {expected}, not {diagonal.shape}")
    result, steps = x.copy(), np.arange(expected[-1])
    result[..., steps + max(-offset, 0), steps + max(offset, 0)] = diagonal
    return result


@operation("MatrixSetDiagV2 MatrixSetDiagV3", "T T int32 -> T")
def set_diagonal_at(x: Array, diagonal: Array, k: Array) -> Array:
    return set_diagonal(x, diagonal, _one_diagonal(k))


@operation("MatrixDiagV2 MatrixDiagV3", "T int32 int32 int32 T -> T")
def from_diagonal_at(diagonal: Array, k: Array, rows: Array, columns: Array, rest: Array) -> Array:
    """A size of -1 is the least possible; but if both are, the matrices are square."""
    offset, length = _one_diagonal(k), diagonal.shape[-1]
    height = length + max(-offset, 0) if rows < 0 else int(rows)
    width = length + max(offset, 0) if columns < 0 else int(columns)
    if rows < 0 and columns < 0:
        height = width = max(height, width)
    return set_diagonal(np.full((*diagonal.shape[:-1], height, width), rest), diagonal, offset)


declare("Diag", UNARY, lambda x: np.diag(x.ravel()).reshape(x.shape + x.shape))
declare("MatrixDiag", UNARY, lambda x: set_diagonal(np.zeros(x.shape + x.shape[-1:], x.dtype), x))
declare("MatrixDiagPart", UNARY, lambda x: np.diagonal(x, 0, -2, -1))


@operation("MatrixDiagPartV2 MatrixDiagPartV3", "T int32 T -> T")
def diagonal_at(x: Array, k: Array, padding: Array) -> Array:
    return np.diagonal(x, _one_diagonal(k), -2, -1)
