"""Compiling a function to machine code, and calling it."""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import proclimits

from loopwise.backends import progress
from loopwise.backends.llvm.sites import word_layout
from loopwise.backends.llvm.target import Cache, Target
from loopwise.backends.llvm.ufuncs import Loop
from loopwise.backends.native import blas, kernel, linker, runtime
from loopwise.backends.native.kernel import ENTRY
from loopwise.backends.native.runtime import layout
from loopwise.ir import DType, Function
from loopwise.transforms.lower import Convention


@functools.cache
def allowance() -> int:
    """Half of the memory: the system would sooner kill the process than refuse it more."""
    budget = proclimits.get_memory_budget()
    memory = budget.limit if budget else proclimits.get_machine_memory_bytes() or sys.maxsize
    return memory // 2


def _wants() -> int:
    """Python handles signals only on its main thread."""
    if progress.listener.get():
        return layout.WANTS_SIGNALS_AND_PROGRESS
    is_main = threading.get_ident() == threading.main_thread().ident
    return layout.WANTS_SIGNALS if is_main else layout.WANTS_NOTHING


class Executable:
    """A function as machine code."""

    def __init__(self, lowered: Function, convention: Convention, target: Target) -> None:
        self.target = target
        self.convention = convention
        code = kernel.emit(lowered, target)
        self.text, self.sites, self.blas = str(code.unit.module), code.sites, code.blas
        self.loops = code.routines.union(code.unit.ufunc_loops or ())
        self.uses_blas = bool(self.blas) or any(isinstance(x, Loop) for x in code.routines)
        self.words = ctypes.c_int64 * self.sites.most_words
        self.context = word_layout(lowered.body.params)
        self.requests: dict[int, tuple[int, DType, Any]] = {}
        """For each site that asks for an output: its position, dtype, and its shape's C type."""
        for number, site in enumerate(self.sites):
            if site.output is not None:
                dtype, shape = self.convention.outputs[site.output]
                self.requests[number] = site.output, dtype, ctypes.c_int64 * len(shape)

    @property
    def assembly(self) -> str:
        return self.target.assembly(self.text)

    def load(self, cache: Cache, symbols: Mapping[str, int] = {}) -> Executable:
        routines = {f"loopwise_{name}": blas.address(name) for name in self.blas}
        routines |= {loop.symbol: loop.address for loop in self.loops}
        code = self.target.object_code(self.text, cache)
        self.runtime = runtime.load(cache)
        self.library = linker.load(code, [ENTRY], {**self.runtime.symbols, **routines, **symbols})
        self.entry = self.library[ENTRY]
        return self

    def __call__(self, arguments: Sequence[Any], threads: int) -> list[Any]:
        """Run on scalars and aligned arrays of the parameters' types. The results are arrays."""
        outputs: list[Any] = [None] * len(self.convention.outputs)
        words = self.words()
        call = layout.Call(
            host=functools.partial(self._serve, outputs),
            threads=threads,
            wants=_wants(),
            interval=progress.INTERVAL,
            allowance=allowance(),
            failed_site=layout.NO_SITE,
            failed_words=words,
            interrupted_site=layout.NO_SITE,
        )
        context = self.context.pack(*self.convention.flatten(arguments, self.runtime.address_of))
        try:
            if self.uses_blas:
                with blas.single_threaded() as setters:
                    call.limit_setters = ctypes.addressof(setters)
                    self.runtime.enter(call, self.entry, context)
            else:
                self.runtime.enter(call, self.entry, context)
        except KeyboardInterrupt as interruption:
            if call.interrupted_site != layout.NO_SITE:
                site = self.sites[call.interrupted_site]
                site.explain(interruption, call.interrupted_example)
            raise
        if call.failed_site != layout.NO_SITE:
            raise self._failure(call.failed_site, bytes(words))
        return outputs

    def _serve(self, outputs: list[Any], number: int, address: int) -> int:
        """Answer a site that has sent the words at `address`."""
        if number in self.requests:
            position, dtype, sizes = self.requests[number]
            outputs[position] = result = np.empty(sizes.from_address(address)[:], dtype)
            return self.runtime.address_of(result) or 1
        if number != layout.PROGRESS:
            site = self.sites[number]
            assert site.message
            site.message.deliver(site.decode(ctypes.string_at(address, 8 * len(site.dtypes))))
        elif listener := progress.listener.get():
            listener(*(ctypes.c_int64 * 2).from_address(address))
        return 1

    def _failure(self, site: int, words: bytes) -> BaseException:
        if site == layout.OUT_OF_MEMORY:
            return MemoryError("there is not enough memory for the arrays of the compiled function")
        if site == layout.TAPE_FULL:
            return MemoryError(
                "the tape of a reverse-mode derivative has outgrown the memory; pass "
                "checkpoints=1000 to grad or value_and_grad to recompute instead of storing"
            )
        return self.sites[site].failure(words)
