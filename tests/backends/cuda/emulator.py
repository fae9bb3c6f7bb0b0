"""A stand-in for the part of CuPy that loopwise uses. It runs the kernels' own LLVM IR on the CPU.

As in CuPy's source, the pool counts unused blocks towards its limit, `asarray` pins
as much host memory as it copies, and every wait after a fault raises. Casts saturate, as in PTX.

`python -m tests.backends.cuda.emulator SCRIPT ...` runs a script with it.
"""

import ctypes
import pathlib
import re
import runpy
import sys
import threading
import types
import weakref

import numpy as np
import pytest

from loopwise.backends.cuda import ptx
from loopwise.backends.llvm import target
from loopwise.backends.native import linker
from loopwise.driver import disk_cache


class DeviceArray:
    """Like CuPy's, it does not turn into a NumPy array unasked."""

    device = types.SimpleNamespace(id=0)
    __cuda_array_interface__ = property(lambda self: self.hidden.__array_interface__)

    def __init__(self, hidden):
        self.hidden = hidden
        self.data = types.SimpleNamespace(ptr=hidden.ctypes.data)
        for name in ("dtype", "shape", "ndim", "nbytes", "itemsize", "strides", "flags", "fill"):
            setattr(self, name, getattr(hidden, name))

    def __array__(self, *args, **kwargs):
        raise TypeError("implicit conversion to a NumPy array")

    def __getitem__(self, index):
        return DeviceArray(np.asarray(self.hidden[index]))

    def copy(self):
        return DeviceArray(self.hidden.copy())

    def transpose(self, order):
        return DeviceArray(self.hidden.transpose(order))

    def set(self, values, stream=None):
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        self.hidden[...] = values

    def get(self, out=None):
        gpu = sys.modules["cupy"]
        gpu.synchronize()
        gpu.downloaded += self.nbytes
        if out is None:
            return self.hidden.copy()
        assert out.flags.c_contiguous and (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self.hidden
        return out


class Pool:
    """It never uses a block again, which is the worst that CuPy's can do."""

    def __init__(self):
        self.limit = self.used = self.total = 0

    def get_limit(self):
        return self.limit

    def used_bytes(self):
        return self.used

    def total_bytes(self):
        return self.total

    def free_bytes(self):
        """`memGetInfo` has counted them already."""
        return 0

    def free_all_blocks(self):
        self.total = self.used

    def allocate(self, array):
        if 0 < self.limit < self.total + array.nbytes:
            raise MemoryError("the pool has reached its limit")
        self.used, self.total = self.used + array.nbytes, self.total + array.nbytes
        weakref.finalize(array, self.release, array.nbytes)

    def release(self, size):
        self.used -= size


class Emulator:
    """The module `cupy`, and what tests want to know of its use. It is its own event."""

    ndarray, ptr = DeviceArray, 0

    def __init__(self):
        self.memory, self.pool, self.pinned, self.fault = 2**28, Pool(), 0, None
        self.sources, self.running, self.launches, self.downloaded = {}, [], [], 0
        runtime = types.SimpleNamespace(
            getDevice=lambda: 0,
            memGetInfo=lambda: (self.memory, self.memory),
            eventQuery=self.status,
            CUDARuntimeError=OSError,
        )
        self.cuda = types.SimpleNamespace(
            runtime=runtime,
            get_current_stream=lambda: types.SimpleNamespace(
                record=lambda: self, synchronize=self.synchronize
            ),
            Stream=lambda non_blocking: types.SimpleNamespace(synchronize=lambda: None),
        )

    def install(self, patch):
        def assembly(text):
            self.sources[code := target.Target.assembly(ptx_target, text)] = text
            return code

        ptx_target = ptx.TARGET
        patch.setattr(ptx, "TARGET", types.SimpleNamespace(assembly=assembly))
        patch.setitem(sys.modules, "cupy", self)
        return self

    def status(self, event):
        for block in self.running:
            block.join(0.001)
        return 600 if any(block.is_alive() for block in self.running) else 700 if self.fault else 0

    def synchronize(self):
        self.finish()
        if self.fault and self.launches:
            raise OSError(self.fault)

    def finish(self):
        while self.running:
            self.running.pop().join()

    def get_default_memory_pool(self):
        return self.pool

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        if array.nbytes > self.memory:
            raise MemoryError("the device is out of memory")
        self.pool.allocate(array)
        array.reshape(-1).view(np.uint8)[:] = 0xAB if array.dtype != bool else 1
        return DeviceArray(array)

    def asarray(self, x, order="K", blocking=False):
        if isinstance(x, DeviceArray):
            return x if order == "K" or x.flags.c_contiguous else x.copy()
        copy = self.empty(x.shape, x.dtype)
        copy.set(x)
        self.pinned += x.nbytes
        return copy

    def from_dlpack(self, x):
        return DeviceArray(np.from_dlpack(x.__dlpack__()))

    def asnumpy(self, x):
        return x.get() if isinstance(x, DeviceArray) else np.asarray(x)

    def RawModule(self, *, path):
        """The special registers become leading parameters."""
        text = self.sources[pathlib.Path(path).read_text()]
        names = re.findall(r"ptx_kernel void @(\w+)", text)
        text = re.sub(r"ptx_kernel (void @\w+\()", r"\1i32 %ctaid, i32 %ntid, i32 %tid, ", text)
        text = re.sub(r"call i32 @llvm.nvvm.read.ptx.sreg.(\w+).x\(\)", r"add i32 %\1, 0", text)
        text = re.sub(r"declare i32 @llvm.nvvm.*", "", text)
        text = re.sub(r"fptosi (\w+) (\S+) to i64", r"call i64 @llvm.fptosi.sat(\1 \2)", text)
        library = linker.load(target.host().object_code(text, disk_cache.cached), names, {})
        return types.SimpleNamespace(get_function=lambda name: self._kernel(library, name))

    def _kernel(self, library, name):
        def launch(grid, block, arguments):
            assert all(isinstance(x, np.int64 | np.uint64) for x in arguments)
            words = [int(x) % 2**64 for x in arguments]
            kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * (3 + len(words)))(library[name])

            def run_block(number):
                for thread in range(block[0]):
                    kernel(number, block[0], thread, *words)

            self.finish()
            self.launches.append(int(arguments[3] - arguments[2]))
            for number in range(grid[0]):
                self.running.append(threading.Thread(target=run_block, args=(number,)))
                self.running[-1].start()

        return launch


if __name__ == "__main__":
    Emulator().install(pytest.MonkeyPatch())
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
