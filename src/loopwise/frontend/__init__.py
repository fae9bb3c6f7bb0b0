"""Python to IR, by interpreting syntax trees.

Real Python runs on whatever is known when compiling, and IR is emitted for the rest. The modules
are as mutually recursive as the language is, so they refer to each other by module, not by name.
"""

from loopwise.frontend.guards.inputs import History
from loopwise.frontend.interpreter import builtin_functions, iterators, protocols
from loopwise.frontend.interpreter.binding import positional
from loopwise.frontend.objects.attributes import get as attribute
from loopwise.frontend.objects.calls import call
from loopwise.frontend.staging import custom_rules
from loopwise.frontend.trace.state import tracing
from loopwise.frontend.translation import Translation, translate
from loopwise.interop.symbolic import Length, Symbolic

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
