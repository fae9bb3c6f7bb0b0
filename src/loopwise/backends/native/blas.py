"""SciPy's BLAS. The kernels' own threads share out the work, so it is kept to one thread."""

import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from loopwise import system
from loopwise.backends.llvm.text import I1, I64, Kind, Operand, Writer, memory_type
from loopwise.backends.native.worker import WORKER
from loopwise.errors import UnsupportedError
from loopwise.ir import Op
from loopwise.ops import capsules

LONGEST = 2**30
"""No length or stride above this is passed to BLAS, whose integers may have 32 bits."""

_LENGTHS = 2, 3, 4, 7, 9, 12
"""Which of the 13 parameters of gemm are integers."""
_INTEGER_BITS = {"int": (32,), "int32_t": (32,), "int64_t": (64,), "blas_int": (32, 64)}
"""The widths that each name in a signature may stand for."""


def emit_gemm(w: Writer, op: Op, operands: Sequence[Operand]) -> str:
    """Gives the routine's name. BLAS is column-major, so it is asked for `b.T @ a.T`."""
    dtype = op.operands[0].dtype
    element, name = Kind(memory_type(dtype)), "sgemm" if dtype.itemsize == 4 else "dgemm"

    def matrix(buffer: Operand, offset: Operand, spacing: Operand) -> list[Operand]:
        return [w.offset(buffer, element, offset), spacing]

    c, a, b = (matrix(*operands[k : k + 3]) for k in (0, 3, 6))
    settings = map(I64.constant, (dtype.itemsize, LONGEST, *map(int, op.attrs["transposed"][::-1])))
    rows, inner, columns = operands[9:]
    routine = w.module.external(f"loopwise_{name}")
    arguments = routine, *settings, columns, rows, inner, *b, *a, *c
    is_done = w.call(I1, "loopwise_gemm", WORKER, *arguments)
    w.leave_if(w.invert(is_done), "restart")
    return name


def address(name: str) -> int:
    """Of a routine such as "dgemm", which takes everything by reference."""
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__[name]
    declared = capsules.name_of(capsule) or b""
    require_known_integers(name, declared.decode())
    return capsules.address_in(capsule, declared)


def require_known_integers(name: str, signature: str) -> None:
    """The runtime passes lengths as int64, which a BLAS with 32-bit integers reads the start of."""
    parameters = signature.partition("(")[2].rstrip(")").split(", ")
    kinds = {x.rstrip(" *") for k, x in enumerate(parameters) if k in _LENGTHS and x.endswith("*")}
    widths = [_INTEGER_BITS.get(kind.rpartition("cython_blas_")[2], ()) for kind in kinds]
    readable = {64, 32} if sys.byteorder == "little" else {64}
    if not (len(parameters) == 13 and len(widths) == 1 and widths[0] and {*widths[0]} <= readable):
        raise UnsupportedError(
            f"SciPy's `{name}` is declared as `{signature}`, whose integers cannot be passed.",
            'Install a standard build of SciPy, or pass backend="numpy".',
        )


# The limit on threads


class Limit(NamedTuple):
    """One library's limit on its threads."""

    swap: Callable[[int], int]
    """Sets it, and gives what it was."""
    per_thread: Any = None
    """The C function that sets it, if each thread has its own."""


def _swapping(read: Callable[[], int], write: Callable[[int], object]) -> Callable[[int], int]:
    def swap(limit: int) -> int:
        before = read()
        write(limit)
        return before

    return swap


def _limit_of(library: Any) -> Limit:
    """threadpoolctl's own setters hide their scope, and OpenBLAS's obeys only its first caller."""
    code = library.dynlib
    if library.internal_api == "mkl":
        return Limit(code.MKL_Set_Num_Threads_Local, code.MKL_Set_Num_Threads_Local)
    if library.internal_api != "openblas":
        return Limit(_swapping(library.get_num_threads, library.set_num_threads))
    if library.threading_layer == "openmp" and hasattr(code, "omp_set_num_threads"):
        write = code.omp_set_num_threads
        return Limit(_swapping(code.omp_get_max_threads, write), write)
    name = next(x for x in library.check_symbols if hasattr(code, x))
    return Limit(_swapping(code[name], code[name.replace("_get_", "_set_")]))


def _limits() -> list[Limit]:
    return _found_limits(has_scipys="scipy.linalg.cython_blas" in sys.modules)


@functools.cache
def _found_limits(*, has_scipys: bool) -> list[Limit]:
    """NumPy's library may be in use before SciPy's is loaded, so they are looked for twice."""
    import threadpoolctl

    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    return [*map(_limit_of, libraries)]


def thread_setters() -> Any:
    """Those that a helper thread must call, as a C array that ends in null."""
    setters = (x.per_thread for x in _limits() if x.per_thread)
    return _c_array(*(ctypes.cast(x, ctypes.c_void_p).value for x in setters))


@functools.cache
def _c_array(*addresses: int) -> Any:
    return (ctypes.c_void_p * (len(addresses) + 1))(*addresses)


_Saved = list[tuple[Limit, int]]
_lock = threading.Lock()
_users = 0
_shared: _Saved = []


def _restore(saved: _Saved) -> None:
    while saved:
        limit, before = saved.pop()
        limit.swap(before)


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """A limit that is the whole process's is restored when the last such call ends."""
    global _users
    own = [(x, x.swap(1)) for x in _limits() if x.per_thread]
    with _lock:
        if not _users:
            _shared.extend((x, x.swap(1)) for x in _limits() if not x.per_thread)
        _users += 1
    try:
        yield
    finally:
        _restore(own)
        with _lock:
            _users -= 1
            if not _users:
                _restore(_shared)


def _after_fork() -> None:
    """The calls that other threads were making do not go on in the child."""
    global _users
    _restore(_shared)
    _users = 0
    _lock.release()


system.at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
