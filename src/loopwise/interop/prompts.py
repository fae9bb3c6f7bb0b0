"""The source of functions that were typed, and so are in no file and no notebook cell.

Such code has a name like `<string>`, which many texts share. So these are only candidates, and the
front end takes one only if it compiles to the function's code.
"""

import ast
import linecache
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any


def texts(code: CodeType) -> Iterator[str]:
    """Those that `code` may have been compiled from, the likeliest first."""
    if lines := _registered(code):
        yield "".join(lines)
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        yield from sys.orig_argv[-len(sys.argv) :][:1]
    if code.co_filename in ("<timed exec>", "<timed eval>"):
        yield from (text for text in _timed() if code.co_name.strip("<>") in text)


def _registered(code: CodeType) -> list[str]:
    """Since 3.13, Python keeps what its prompts and `-c` are given, for tracebacks."""
    return getattr(linecache, "_getlines_from_code", lambda code: [])(code)


def _timed() -> Iterator[str]:
    """What IPython's `%time` and `%%time` have run. Its history has them as strings in calls."""
    shell: Any = (ipython := sys.modules.get("IPython")) and ipython.get_ipython()
    for cell in reversed(shell.history_manager.input_hist_parsed if shell else []):
        for statement in _timed_in(cell) if "_magic('time'" in cell else ():
            yield shell.transform_cell(statement)


def _timed_in(cell: str) -> Iterator[str]:
    try:
        tree = ast.parse(cell)
    except SyntaxError:
        return
    for node in ast.walk(tree):
        match node:
            case ast.Call(args=[ast.Constant("time"), *_, ast.Constant(str(statement))]):
                yield statement
                yield " ".join(statement.split())  # Later versions split a line into options.
