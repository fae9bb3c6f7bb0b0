"""All use of CuPy: memory, loading, and launching. Everything happens on the current stream."""

import atexit
import functools
import hashlib
import importlib
import math
import os
import pathlib
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

BLOCK = 128
"""Threads to a block: few enough that a kernel may use all the registers that a thread can have."""
MEMORY_SHARE = 0.5
"""Of the free memory, for one chunk."""
SPIN, NAP = 0.02, 0.001
"""Seconds to wait for a kernel without sleeping, and then between looks at it."""
NOT_READY = 600
"""CUDA's status for work that is still under way."""


class Fault(RuntimeError):
    """The device has given up on a kernel, and with it on this process."""


def cupy() -> Any:
    try:
        module = importlib.import_module("cupy")
    except ImportError as error:
        raise RuntimeError(
            f'backend="cuda" needs CuPy, which the cuda extra installs: {error}'
        ) from None
    try:
        module.cuda.runtime.getDevice()
    except module.cuda.runtime.CUDARuntimeError as error:
        raise RuntimeError(
            f'backend="cuda" found no usable NVIDIA GPU: {error}. '
            "If this process was forked from one that used CUDA, start it by spawning instead."
        ) from None
    return module


def holds(x: Any) -> bool:
    """Whether `x` is an array in the device's memory."""
    return hasattr(x, "__cuda_array_interface__")


def adopt(x: Any) -> Any:
    """Another library's device array as CuPy's, on the same memory and ready for this stream."""
    cp = cupy()
    if isinstance(x, cp.ndarray):
        return x
    return cp.from_dlpack(x) if hasattr(x, "__dlpack__") else cp.asarray(x)


def empty(shape: Sequence[int], dtype: Any) -> Any:
    """What CuPy's pool holds unused counts towards its limit, so that may have to go first."""
    cp = cupy()
    pool, size = cp.get_default_memory_pool(), math.prod(shape) * np.dtype(dtype).itemsize
    if 0 < pool.get_limit() < pool.total_bytes() + size:
        pool.free_all_blocks()
    return cp.empty(shape, dtype)


def upload(x: Any) -> Any:
    """`x` on the device in row-major order, without a copy if it is that already.

    `cupy.asarray` would pass a host array through pinned memory of its size, and keep that.
    """
    cp = cupy()
    if not holds(x):
        (copy := empty(x.shape, x.dtype)).set(x)
        cp.cuda.get_current_stream().synchronize()
        return copy
    if x.device.id != (current := cp.cuda.runtime.getDevice()):
        raise ValueError(f"an array is on GPU {x.device.id}, but GPU {current} is the current one")
    return cp.asarray(x, order="C")


def download(x: Any) -> Any:
    return cupy().asnumpy(x) if holds(x) else x


def room() -> int:
    """The bytes that a chunk may take. What CuPy's pool holds unused is as good as free."""
    cp = cupy()
    pool = cp.get_default_memory_pool()
    free = cp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    if limit := pool.get_limit():
        free = min(free, limit - pool.used_bytes())
    return int(free * MEMORY_SHARE)


@functools.cache
def _folder() -> str:
    """It goes when this process exits, and not when a forked one does."""
    folder, owner = tempfile.mkdtemp(prefix="loopwise-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def load(ptx: str) -> Any:
    """CuPy reads the file again for each device, and takes equal paths for equal modules."""
    path = pathlib.Path(_folder(), hashlib.sha256(ptx.encode()).hexdigest() + ".ptx")
    if not path.exists():
        path.write_text(ptx)
    return cupy().RawModule(path=str(path))


def launch(
    kernel: Any, threads: int, arguments: Sequence[Any], waiting: Callable[[], None]
) -> None:
    """Run a kernel to its end, calling `waiting` meanwhile. Python handles signals all along."""
    cuda = cupy().cuda
    kernel((-(-threads // BLOCK),), (BLOCK,), tuple(arguments))
    finished, start = cuda.get_current_stream().record(), time.monotonic()
    while cuda.runtime.eventQuery(finished.ptr) == NOT_READY:  # `done` is false after a fault too.
        if time.monotonic() > start + SPIN:
            waiting()
            time.sleep(NAP)
    try:
        finished.synchronize()
    except cuda.runtime.CUDARuntimeError as error:
        raise Fault(
            f"the GPU failed while running a kernel: {error}. Start a new process to use it again."
        ) from None


def overwrite_now(words: Any, value: int) -> None:
    """Set the words of an array that a running kernel reads, without waiting for that kernel."""
    stream = cupy().cuda.Stream(non_blocking=True)
    words.set(np.full(words.shape, value, words.dtype), stream=stream)
    stream.synchronize()
