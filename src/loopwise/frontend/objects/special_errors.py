"""The caller's `scipy.special.errstate`. Compiled code cannot report the errors of special
functions, so a request to be told of them is refused.

Unlike NumPy's state, this one can be read only by a call. So it is a guard, which only the
translations that use a special function have.
"""

import sys

from loopwise.errors import UnsupportedError
from loopwise.frontend.trace import state

_USERS = "scipy.special", "scipy.stats", "loopwise.library.scipy.stats"
"""The modules whose functions obey it. In the library's, a formula may replace a special one."""


def require_quiet_for(module: str) -> None:
    """Before a function of this module is called."""
    if module.startswith(_USERS):
        require_quiet()


def require_quiet() -> None:
    special, captures = sys.modules["scipy.special"], state.current().captures
    actions = special.geterr()
    for kind, action in actions.items():
        if action != "ignore" and kind != "memory":  # A lack of memory is raised by default.
            raise UnsupportedError(
                f"The error state of `scipy.special` has {kind}={action!r}, but compiled code "
                "cannot report the errors of special functions.",
                'Make the call under `with scipy.special.errstate(all="ignore"):`, and test the '
                "result with np.isfinite.",
            )
    captures.guard(
        f"tuple({captures.variable(special)}.geterr().values()) == {(*actions.values(),)}"
    )
