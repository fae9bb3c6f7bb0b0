"""SciPy's BLAS. The kernels' own threads share out the work, so it is kept to one thread."""

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from loopwise.backends.llvm.text import VOID, Kind, Operand, Writer, memory_type
from loopwise.ir import Op

_lock = threading.Lock()
_users = 0
_limit: Any = None


def emit_gemm(w: Writer, op: Op, operands: Sequence[Operand]) -> str:
    """Gives the routine's name. BLAS is column-major, so it is asked for `b.T @ a.T`."""
    element = Kind(memory_type(op.operands[0].dtype))

    def reference(value: Operand) -> Operand:
        w.store(value, slot := w.stack(str(value.kind)), 1)
        return slot

    def integer(value: Operand) -> Operand:
        return reference(w.convert("trunc", value, Kind("i32")))

    def matrix(buffer: Operand, offset: Operand, spacing: Operand) -> list[Operand]:
        return [w.offset(buffer, element, offset), integer(spacing)]

    c, a, b = (matrix(*operands[k : k + 3]) for k in (0, 3, 6))
    flags = [reference(Kind("i8").constant(ord("NT"[x]))) for x in op.attrs["transposed"][::-1]]
    rows, inner, columns = map(integer, operands[9:])
    one, zero = (reference(element.constant(x)) for x in (1.0, 0.0))
    name = "sgemm" if element.element == "float" else "dgemm"
    w.call(VOID, f"loopwise_{name}", *flags, columns, rows, inner, one, *b, *a, zero, *c)
    return name


def address(name: str) -> int:
    """Of a routine such as "dgemm", which takes everything by reference."""
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__[name]
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return int(pointer(capsule, signature(capsule)))


@functools.cache
def _controller() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """The setting is the whole process's, so it is restored when the last such call ends."""
    global _users, _limit
    with _lock:
        _limit = _limit if _users else _controller().limit(limits=1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.restore_original_limits()


def _after_fork() -> None:
    """The calls that other threads were making do not go on in the child."""
    global _users
    if _users:
        _limit.restore_original_limits()
    _users = 0
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
