"""The caller's `np.errstate`. Compiled code cannot report floating-point errors, so a request to
act on them is refused.

NumPy keeps the state as an immutable object in a context variable. A warm call only compares that
with the last one that was permitted.
"""

import contextvars

import numpy as np

from loopwise.errors import UnsupportedError

_context = contextvars.Context()
_context.run(np.seterr, all="ignore")
(variable,) = _context

_permitted: object = None


def require_quiet() -> None:
    global _permitted
    for kind, action in () if variable.get() is _permitted else np.geterr().items():
        if action in ("raise", "call", "log"):
            raise UnsupportedError(
                f"NumPy's error state has {kind}={action!r}, but compiled code cannot report "
                "floating-point errors.",
                'Make the call under `with np.errstate(all="ignore"):`, and test what matters in '
                "the function, as in: if not np.isfinite(y): raise FloatingPointError",
            )
    _permitted = variable.get()
