"""Running one kernel: its record, an arena that grows until it suffices, and its failures."""

import functools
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
GROWTHS = 4, 1.25
"""A slot that is too small grows by the first of these factors that there is room for."""
SMALL_WAVE = 1024
"""After a wave of fewer threads, smaller slots are tried again."""
MOST_THREADS = 2**30
_NONE = np.iinfo(np.int64).max


class Launcher:
    def __init__(self, kernel: Kernel, module: Any) -> None:
        self.kernel = kernel
        self.function = module.get_function(kernel.name)
        self.layout = word_layout(kernel.body.params)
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

        Iteration 0 stands for example `first`, and `report` hears how many examples are done.
        """
        pairs = zip(self.kernel.convention.flatten(arguments), self.kernel.body.params, strict=True)
        flat = [_address(x) if param.shape else x for x, param in pairs]
        words = [*np.frombuffer(self.layout.pack(*flat), np.uint64), *map(_address, outputs)]
        room, least = max(device.room(), 1), np.full(len(self.rooms), FIRST_ROOM)
        rooms = self.rooms if self.rooms.sum() * min(count, SMALL_WAVE) <= room else least
        done, alone = 0, False
        while done < count:
            size = 1 if alone else min(max(room // max(int(rooms.sum()), 1), 1), MOST_THREADS)
            wave = range(done, min(done + size, count))
            record = self.wave(first, wave, rooms, words, functools.partial(report, first + done))
            done = int(record[LIMIT])
            if done == wave.stop:
                self.rooms, alone = rooms, False
                rooms = np.maximum(_whole(rooms // 2), least) if size < SMALL_WAVE else rooms
            elif done != record[STARVED]:
                record = self.wave(first, range(done, done + 1), rooms, words, lambda: None)
                site = self.kernel.sites[int(record[SITE])]
                raise site.failure(record[self.kernel.first_word :].tobytes())
            elif (grown := _grown(rooms, self.slots(record)[:, WANTED], room)) is not None:
                rooms = grown
            elif alone:
                raise _too_large(first + done)
            else:  # It may be higher iterations that wanted so much.
                rooms, alone = least, True

    def slots(self, record: Any) -> Any:
        return record[SLOTS : self.kernel.first_word].reshape(-1, SLOT_WORDS)

    def wave(
        self, first: int, wave: range, rooms: Any, words: Sequence[Any], waiting: Callable[[], None]
    ) -> Any:
        """One launch. Gives its record."""
        record = np.zeros(self.kernel.first_word + self.kernel.sites.most_words, np.int64)
        record[[LIMIT, STARVED, RUNNING]] = wave.stop, _NONE, _NONE
        self.slots(record)[:, ROOM] = rooms
        self.slots(record)[:, OFFSET] = (np.cumsum(rooms) - rooms) * len(wave)
        shared = device.upload(record)
        arena = device.empty([int(rooms.sum()) * len(wave)], np.uint8)
        bounds = np.int64(wave.start), np.int64(wave.stop)
        arguments = [_address(shared), _address(arena), *bounds, *words]
        try:
            device.launch(self.function, len(wave), arguments, waiting)
        except device.Fault:
            raise  # There is nothing left to stop, nor any memory to read.
        except BaseException as error:
            device.overwrite_now(shared[LIMIT : LIMIT + 1], 0)
            running = int(device.download(shared)[RUNNING])
            if isinstance(error, KeyboardInterrupt) and running != _NONE:
                iteration, site = divmod(running, 2**SITE_BITS)
                self.kernel.sites[site].explain(error, first + iteration)
            raise
        return device.download(shared)


def _whole(sizes: Any) -> Any:
    """Rounded up to words."""
    return sizes + -sizes % 8


def _grown(rooms: Any, wanted: Any, room: int) -> Any:
    """Larger rooms that one thread can have, or None."""
    for factor in GROWTHS:
        more = np.maximum(wanted.clip(0, 2**56), (factor * rooms).astype(int))
        if (grown := np.where(wanted, _whole(more), rooms)).sum() <= room:
            return grown
    return None


def _too_large(example: int) -> MemoryError:
    error = MemoryError(
        f"the tapes and arrays of example {example} have outgrown the GPU's memory; for a tape, "
        "pass checkpoints=1000 to grad or value_and_grad"
    )
    vars(error)["example"] = example
    return error


def _address(array: Any) -> np.uint64:
    return np.uint64(array.data.ptr)
