"""Running one kernel: its record, an arena that grows until it suffices, and its failures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise.backends.cuda import device
from loopwise.backends.cuda.kernel import (
    LIMIT,
    OFFSET,
    ROOM,
    RUNNING,
    SITE,
    SITE_BITS,
    SLOT_WORDS,
    SLOTS,
    STARVED,
    WANTED,
    Kernel,
)
from loopwise.backends.llvm.sites import word_layout

FIRST_ROOM = 256
"""Bytes for each thread in each slot, until that is found to be too little."""
GROWTH = 4
MOST_THREADS = 2**30
_NONE = np.iinfo(np.int64).max


class Launcher:
    def __init__(self, kernel: Kernel, module: Any) -> None:
        self.kernel = kernel
        self.function = module.get_function(kernel.name)
        self.layout = word_layout(kernel.lowered.function.body.params)
        self.rooms = np.full(len(kernel.slots), FIRST_ROOM)
        """Kept from call to call, since the next is likely to need as much."""

    def run(
        self,
        first: int,
        count: int,
        arguments: Sequence[Any],
        outputs: Sequence[Any],
        report: Callable[[int], None],
    ) -> None:
        """Run `count` iterations, in waves that the arena has room for. Arrays are on the device.

        `report` hears how many are done, and `first` is the example that iteration 0 stands for.
        """
        flat = self.kernel.lowered.flatten(arguments, _address)
        words = [*np.frombuffer(self.layout.pack(*flat), np.uint64), *map(_address, outputs)]
        done, rooms = 0, self.rooms
        while done < count:
            most = device.room() // int(rooms.sum()) if len(rooms) else MOST_THREADS
            if not most:
                raise MemoryError(
                    "one example's tapes and arrays have outgrown the GPU's memory; for a tape, "
                    "pass checkpoints=1000 to grad or value_and_grad"
                )
            wave = range(done, min(done + min(most, MOST_THREADS), count))
            record = self.wave(first, wave, rooms, words, lambda done=done: report(done))  # type: ignore[misc]
            if record[STARVED] == record[LIMIT]:
                wanted = self.slots(record)[:, WANTED].clip(0, 2**56)
                rooms = np.where(wanted, np.maximum(wanted + -wanted % 8, GROWTH * rooms), rooms)
            elif (failed := int(record[LIMIT])) < wave.stop:
                record = self.wave(first, range(failed, failed + 1), rooms, words, lambda: None)
                site = self.kernel.sites[int(record[SITE])]
                raise site.failure(record[self.kernel.first_word :].tobytes())
            else:
                done = wave.stop
        self.rooms = rooms

    def slots(self, record: Any) -> Any:
        return record[SLOTS : self.kernel.first_word].reshape(-1, len(SLOT_WORDS))

    def wave(
        self, first: int, wave: range, rooms: Any, words: Sequence[Any], waiting: Callable[[], None]
    ) -> Any:
        """One launch. Gives its record."""
        record = np.zeros(self.kernel.first_word + self.kernel.sites.most_words, np.int64)
        record[[LIMIT, STARVED, RUNNING]] = wave.stop, _NONE, _NONE
        self.slots(record)[:, ROOM] = rooms
        self.slots(record)[:, OFFSET] = (np.cumsum(rooms) - rooms) * len(wave)
        shared = device.upload(record)
        arena = device.cupy().empty(int(rooms.sum()) * len(wave), np.uint8)
        bounds = np.int64(wave.start), np.int64(wave.stop)
        arguments = [_address(shared), _address(arena), *bounds, *words]
        try:
            device.launch(self.function, len(wave), arguments, waiting)
        except BaseException as error:
            device.overwrite_now(shared[LIMIT : LIMIT + 1], 0)
            running = int(device.download(shared)[RUNNING])
            if isinstance(error, KeyboardInterrupt) and running != _NONE:
                iteration, site = divmod(running, 2**SITE_BITS)
                self.kernel.sites[site].explain(error, first + iteration)
            raise
        return device.download(shared)


def _address(array: Any) -> np.uint64:
    return np.uint64(array.data.ptr)
