"""Python to IR, by interpreting syntax trees.

Real Python runs on whatever is known when compiling, and IR is emitted for the rest. The modules
are as mutually recursive as the language is, so they refer to each other by module, not by name.
"""

from loopwise.frontend import builtin_functions, custom_rules, iterators, protocols
from loopwise.frontend.attributes import get as attribute
from loopwise.frontend.binding import positional
from loopwise.frontend.calls import call
from loopwise.frontend.entry import Translation, translate
from loopwise.frontend.inputs import History
from loopwise.frontend.state import tracing
from loopwise.frontend.symbolic import Length, Symbolic

__all__ = [
    "History",
    "Length",
    "Symbolic",
    "Translation",
    "attribute",
    "builtin_functions",
    "call",
    "custom_rules",
    "iterators",
    "positional",
    "tracing",
    "translate",
]

protocols.install()
