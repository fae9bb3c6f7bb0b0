"""Python to IR. Real Python runs on what is known when compiling, and IR is emitted for the rest.

These names and the transformations in `staging` are all that other packages may use.
"""

from loopwise.frontend.guards.fetching import Fetcher, Fetching, Role, indented
from loopwise.frontend.guards.history import History
from loopwise.frontend.interpreter import builtin_functions, builtin_iterators, dunders, exceptions
from loopwise.frontend.interpreter.functions import interpret, positional
from loopwise.frontend.limits import BRANCH_DEPTH
from loopwise.frontend.modules import logs, numba, operators, statistics, tables, walking, warning
from loopwise.frontend.numpy import indexing, linalg, ufuncs, views
from loopwise.frontend.numpy.creation import new_shape
from loopwise.frontend.numpy.promotion import as_operand
from loopwise.frontend.objects import families
from loopwise.frontend.objects.arrays import result
from loopwise.frontend.objects.composites import in_one_dtype
from loopwise.frontend.objects.constants import adopt
from loopwise.frontend.objects.foreign import outside_item, read_outside
from loopwise.frontend.objects.generators import fresh_key, in_example
from loopwise.frontend.objects.numbers import as_tuple, as_value, dtype_of, length, supported
from loopwise.frontend.objects.protocol import as_dim, attribute, call, specialize
from loopwise.frontend.objects.table import native
from loopwise.frontend.staging import custom_rules
from loopwise.frontend.trace.containers import track
from loopwise.frontend.trace.control import decided
from loopwise.frontend.trace.failures import attempt, fail, require, rewording
from loopwise.frontend.trace.model import Recipe, StandIn
from loopwise.frontend.trace.scratch import write as write_outside
from loopwise.frontend.trace.sizes import agree, require_equal, specialized
from loopwise.frontend.trace.state import (
    DEAD,
    Path,
    Poison,
    Slot,
    Unreachable,
    active_trace,
    current,
    new_path,
    now,
    retry,
    tracing,
)
from loopwise.frontend.translation import Translation, is_verbatim, translate

dunders.install()
