"""Compiling a function to machine code, and calling it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

import numpy as np

from loopwise.backends import progress
from loopwise.backends.llvm.sites import Site, Sites
from loopwise.backends.llvm.target import Cache, Target
from loopwise.backends.llvm.ufuncs import Loop
from loopwise.backends.native import blas, kernel, linker, runtime
from loopwise.backends.native.kernel import ENTRY
from loopwise.backends.native.routines import Overload
from loopwise.backends.native.runtime import layout
from loopwise.ir import DType, Function
from loopwise.ops import memory
from loopwise.transforms.lower import Convention

_FORMS = {"f8": layout.AS_DOUBLE, "f4": layout.AS_FLOAT, "b1": layout.AS_BOOL}


class Executable:
    """A function as machine code."""

    def __init__(self, lowered: Function, convention: Convention, target: Target) -> None:
        self.target = target
        code = kernel.emit(lowered, target)
        self.text = str(code.unit.module)
        self._image = functools.partial(
            Image,
            convention=convention,
            sites=code.sites,
            blas=code.blas,
            loops={*code.routines, *(code.unit.ufunc_loops or ())},
            uses_blas=bool(code.blas) or any(x.routine.uses_blas for x in code.routines),
            is_portable=not memory.sends(lowered.body),
        )

    @property
    def assembly(self) -> str:
        return self.target.assembly(self.text)

    def load(self, cache: Cache, symbols: Mapping[str, int] = {}) -> Loaded:
        return self._image(self.target.object_code(self.text, cache)).load(cache, symbols)


class Image(NamedTuple):
    """Object code, and what it takes to load it."""

    code: bytes
    convention: Convention
    sites: Sites
    blas: set[str]
    loops: set[Overload | Loop]
    uses_blas: bool
    is_portable: bool
    """Whether Python hears from it only when it fails."""

    def load(self, cache: Cache, symbols: Mapping[str, int] = {}) -> Loaded:
        routines = {f"loopwise_{name}": blas.address(name) for name in self.blas}
        routines |= {loop.symbol: loop.address for loop in self.loops}
        system = runtime.load(cache)
        library = linker.load(self.code, [ENTRY], {**system.symbols, **routines, **symbols})
        return Loaded(self, library, system)


class Loaded:
    """Machine code in this process."""

    def __init__(self, image: Image, library: Any, system: runtime.Runtime) -> None:
        self.image, self.library, self.system = image, library, system
        parameters, results = image.convention.parameters, image.convention.results
        ports = [_port(*x) for x in (*parameters, *results)]
        self.ports = (layout.Port * len(ports))(*ports)
        self.program = layout.Program(
            kernel=library[ENTRY],
            host=Host(image.sites, image.uses_blas),
            ports=ctypes.addressof(self.ports),
            parameters=len(parameters),
            results=len(results),
            most_words=image.sites.most_words,
            allowance=runtime.allowance(),
        )
        self.address = ctypes.addressof(self.program)

    def __call__(
        self,
        arguments: Sequence[Any],
        count_threads: Callable[[], int],
        destinations: Sequence[Any] = (),
    ) -> list[Any]:
        """Run on scalars and aligned arrays of the parameters' types.

        If there is a destination for each result, a result is built in its own if it fits.
        """
        flat = self.image.convention.flatten(arguments)
        return [*self.system.run(self.address, count_threads, *flat, *destinations)]

    def shortcut(
        self, count_threads: Callable[[], int], watched: Sequence[ContextVar[Any]]
    ) -> layout.Shortcut:
        """For the runtime's `run_shortcut`, while the `watched` keep their present values."""
        pairs = (layout.Watch(x, ctypes.py_object(x.get())) for x in watched)
        watches = (layout.Watch * len(watched))(*pairs)
        pointer = ctypes.cast(watches, ctypes.c_void_p)
        return layout.Shortcut(self.address, count_threads, pointer, len(watched))


def _port(dtype: DType, rank: int) -> layout.Port:
    form = layout.AS_ARRAY if rank else _FORMS.get(dtype.str[1:], layout.AS_INTEGER)
    return layout.Port(np.dtype(dtype.name), rank, form)


class Host:
    """The methods that the runtime calls."""

    def __init__(self, sites: Sequence[Site], uses_blas: bool) -> None:
        self.sites, self.uses_blas = sites, uses_blas
        self.limits: dict[int, contextlib.ExitStack] = {}
        """On BLAS, for the address of each call that is running."""

    def prepare(self, address: int) -> None:
        """For a call that has turned out long. Python handles signals only on its main thread."""
        call = layout.Call.from_address(address)
        call.threads, call.interval = call.count_threads(), progress.INTERVAL
        if progress.listener.get():
            call.wants = layout.WANTS_SIGNALS_AND_PROGRESS
        elif threading.get_ident() == threading.main_thread().ident:
            call.wants = layout.WANTS_SIGNALS
        if self.uses_blas:
            self.limits[address] = contextlib.ExitStack()
            self.limits[address].enter_context(blas.single_threaded())
            call.limit_setters = ctypes.addressof(blas.thread_setters())

    def hear(self, number: int, address: int) -> None:
        """A site has sent the words at `address`."""
        if number != layout.PROGRESS:
            site = self.sites[number]
            assert site.message
            site.message.deliver(site.decode(ctypes.string_at(address, 8 * len(site.dtypes))))
        elif listener := progress.listener.get():
            listener(*(ctypes.c_int64 * 2).from_address(address))

    def conclude(self, address: int, error: BaseException | None = None) -> None:
        """Ends a call that was prepared, or in which Python has raised."""
        if limit := self.limits.pop(address, None):
            limit.close()
        call = layout.Call.from_address(address)
        if isinstance(error, KeyboardInterrupt) and call.interrupted_site != layout.NO_SITE:
            self.sites[call.interrupted_site].explain(error, call.interrupted_example)

    def fail(self, number: int, address: int) -> NoReturn:
        if number == layout.OUT_OF_MEMORY:
            raise MemoryError("there is not enough memory for the arrays of the compiled function")
        if number == layout.TAPE_FULL:
            raise MemoryError(
                "the tape of a reverse-mode derivative has outgrown the memory; pass "
                "checkpoints=1000 to grad or value_and_grad to recompute instead of storing"
            )
        site = self.sites[number]
        raise site.failure(ctypes.string_at(address, 8 * len(site.dtypes)))
