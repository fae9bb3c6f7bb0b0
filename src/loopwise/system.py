"""All that differs between Linux, macOS and Windows. The runtime's side of it is `system.h`."""

import ctypes
import functools
import os
import stat
import sys
from collections.abc import Callable
from pathlib import Path

IS_WINDOWS = sys.platform == "win32"

HAS_JITLINK = not IS_WINDOWS
"""Without it, llvmlite links with LLVM's older RuntimeDyld."""

TRIPLE_SUFFIX = "-elf" if IS_WINDOWS else ""
"""Code for Windows keeps its calling convention, but comes in the format that RuntimeDyld knows
best."""

_MEMORY = "malloc", "calloc", "realloc", "free", "memcpy", "memmove", "memset"
_ARITHMETIC = "ceil", "floor", "fma", "rint", "trunc"
"""LLVM calls these on a processor that has no instruction for them."""
_PTHREADS = "attr_init", "attr_setstacksize", "attr_destroy", "create", "detach"


# Processes


def at_fork(**hooks: Callable[[], object]) -> None:
    """As `os.register_at_fork`. Windows never forks."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def cpu_count() -> int:
    """Those that the process may run on, where the system says."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_private(folder: Path) -> bool:
    """Whether no other user can write there.

    On Windows, `stat` tells neither owner nor rights, but each user's profile is closed to others.
    """
    if sys.platform == "win32":
        return folder.resolve().is_relative_to(Path(os.path.expanduser("~")).resolve())
    status = folder.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


# The C library


def addresses(library: ctypes.CDLL, *names: str) -> dict[str, int]:
    return {name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names}


@functools.cache
def c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if IS_WINDOWS else None)


@functools.cache
def link_symbols() -> dict[str, int]:
    """What machine code may call, and the linker must not be left to find.

    A process on Windows has several C libraries, each with a heap of its own. And a function with a
    large frame calls `__chkstk`, which touches each of its pages in turn.
    """
    if not IS_WINDOWS:
        return {}
    names = *_MEMORY, *_ARITHMETIC, *(f"{name}f" for name in _ARITHMETIC)
    return addresses(c_library(), *names) | addresses(ctypes.CDLL("ntdll"), "__chkstk")


def services() -> dict[str, int]:
    """The fields of the runtime's `System` that this one has."""
    if IS_WINDOWS:
        (clock,) = addresses(c_library(), "_timespec64_get").values()
        threads = addresses(ctypes.CDLL("kernel32"), "CreateThread", "CloseHandle")
        return {"timespec_get": clock, **threads}
    huge_pages = ["madvise"] if sys.platform == "linux" else []
    return addresses(c_library(), "timespec_get", *huge_pages, *(f"pthread_{x}" for x in _PTHREADS))
