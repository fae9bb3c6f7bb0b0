"""The source of functions that were typed, and so are in no file and no notebook cell.

Such code has a name like `<string>`, which many texts share. So these are only candidates, and the
front end takes one only if it compiles to the function's code.
"""

import ast
import linecache
import re
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

_MAGICS = {"<timed exec>": "time", "<timed eval>": "time", "<magic-timeit>": "timeit"}
"""By the file name that each of IPython's gives to the code that it runs."""
_OPTIONS = re.compile(r"\A((-[nprv]\s*\w+|-[cqot]|--no-raise-error)\s+)*")
"""Theirs, which come before the statement."""


def texts(code: CodeType) -> Iterator[str]:
    """Those that `code` may have been compiled from, the likeliest first."""
    if lines := _registered(code):
        yield "".join(lines)
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        yield from sys.orig_argv[-len(sys.argv) :][:1]
    if magic := _MAGICS.get(code.co_filename):
        yield from (text for text in _timed(magic) if code.co_name.strip("<>") in text)


def enclosure(code: CodeType) -> str:
    """The function at whose end the text of `code` was put, if any. `%timeit` makes one.

    Its parameters stand for variables that another text may have set, as the setup of a cell does.
    """
    is_enclosed = _MAGICS.get(code.co_filename) == "timeit"
    return f"def inner({', '.join(code.co_freevars)}): pass" if is_enclosed else ""


def _registered(code: CodeType) -> list[str]:
    """Since 3.13, Python keeps what its prompts and `-c` are given, for tracebacks."""
    return getattr(linecache, "_getlines_from_code", lambda code: [])(code)


def _timed(magic: str) -> Iterator[str]:
    """What IPython has run under this magic. Its history has that as strings in calls."""
    shell: Any = (ipython := sys.modules.get("IPython")) and ipython.get_ipython()
    for cell in reversed(shell.history_manager.input_hist_parsed if shell else []):
        for text in _given_to(magic, cell) if f"_magic({magic!r}" in cell else ():
            statement = _OPTIONS.sub("", text)
            yield shell.transform_cell(statement)
            yield shell.transform_cell(" ".join(statement.split()))  # As later versions have it.


def _given_to(magic: str, cell: str) -> Iterator[str]:
    """The rest of the magic's line, and the body of its cell."""
    try:
        tree = ast.parse(cell)
    except SyntaxError:
        return
    for node in ast.walk(tree):
        match node:
            case ast.Call(args=[ast.Constant(name), *given]) if name == magic:
                yield from (str(x.value) for x in given if isinstance(x, ast.Constant))
