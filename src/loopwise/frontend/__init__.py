"""Python to IR. Real Python runs on what is known when compiling, and IR is emitted for the rest.

These names and the transformations in `staging` are all that other packages may use.
"""

from collections.abc import Callable

from loopwise.frontend.guards.inputs import History
from loopwise.frontend.interpreter import builtin_functions, iterators, protocols
from loopwise.frontend.interpreter.binding import positional
from loopwise.frontend.limits import BRANCH_DEPTH
from loopwise.frontend.numpy.creation import new_shape
from loopwise.frontend.numpy.promotion import as_operand, as_value
from loopwise.frontend.numpy.shapes import agree, as_dim, as_tuple, pinned, require_equal, static
from loopwise.frontend.objects.attributes import get as attribute
from loopwise.frontend.objects.attributes import outside_item
from loopwise.frontend.objects.calls import call, interpret
from loopwise.frontend.objects.constants import new as adopt
from loopwise.frontend.objects.table import native
from loopwise.frontend.objects.values import StandIn, dtype_of, length, result, supported
from loopwise.frontend.staging import custom_rules
from loopwise.frontend.trace.containers import track
from loopwise.frontend.trace.control import decided
from loopwise.frontend.trace.failures import attempt, fail, require
from loopwise.frontend.trace.state import (
    DEAD,
    Path,
    Poison,
    Slot,
    Unreachable,
    current,
    now,
    tracing,
)
from loopwise.frontend.translation import Translation, translate

protocols.install()


def new_path(*, repeats: bool = False) -> Path:
    """A path that starts here, with a region of its own."""
    return current().new_path(repeats=repeats)


def keep_facts(path: Path) -> None:
    """Know here what was known at the end of `path`, whose ops have been moved here."""
    current().path.facts.update(path.facts)


def retry(emit: Callable[[], bool]) -> None:
    """Call `emit` until it gives True. Only the last call counts towards the limits on size."""
    trace = current()
    work = trace.builder.emitted, trace.statements
    while not emit():
        trace.builder.emitted, trace.statements = work
