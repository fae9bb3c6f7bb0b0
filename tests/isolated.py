"""Running a test in a process of its own, where a hang or a crash cannot take the others along."""

import functools
import subprocess
import sys
from pathlib import Path

PATIENCE = 120
"""Seconds after which a process counts as hung."""


def command(function):
    """The command that calls a module-level function."""
    program = (
        f"import runpy, sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r}); "
        f"f = runpy.run_path({function.__code__.co_filename!r})[{function.__name__!r}]; "
        "getattr(f, '__wrapped__', f)()"
    )
    return [sys.executable, "-X", "faulthandler", "-c", program]


def isolated(test):
    @functools.wraps(test)
    def in_a_process():
        subprocess.run(command(test), timeout=PATIENCE, check=True)

    return in_a_process
