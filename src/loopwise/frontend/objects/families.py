"""Which model serves a class that has none of its own. The first family that it belongs to does."""

import enum
import sys
import types
from collections.abc import Callable, Iterator

import numpy as np

from loopwise import nests
from loopwise.frontend.objects import (
    adapted,
    borrowed,
    callables,
    constants,
    errors,
    foreign,
    generators,
    holders,
    instances,
    numbers,
    purity,
    ranges,
    table,
    wide,
)
from loopwise.frontend.trace.model import FAMILIES
from loopwise.interop.generators import is_generator
from loopwise.interop.held import is_tabular_class
from loopwise.interop.symbolic import Symbolic
from loopwise.library.held import Held
from loopwise.provenance import Provenance, provenance

DECLARING = borrowed, callables, ranges, wide
"""Modules whose models nothing else imports."""


def _below(*bases: type) -> Callable[[type], bool]:
    return lambda kind: issubclass(kind, bases)


def _is_array(kind: type) -> bool:
    return issubclass(kind, (np.ndarray, getattr(sys.modules.get("cupy"), "ndarray", np.ndarray)))


def _is_executor(kind: type) -> bool:
    return hasattr(kind, "submit") and hasattr(kind, "shutdown")


def _is_interpreted(kind: type) -> bool:
    """The classes of NumPy and SciPy are not, unless they are dicts."""
    is_trusted = provenance(kind) is Provenance.TRUSTED and not issubclass(kind, dict)
    return nests.is_written_in_python(kind) and not is_trusted


FAMILIES += [
    (is_tabular_class, holders.Tabular),
    (
        lambda kind: kind in numbers.WEAK_DTYPES or issubclass(kind, np.number | np.bool_),
        numbers.RealNumber,
    ),
    (_is_array, constants.RealArray),
    (_below(Symbolic), constants.Symbol),
    (_below(Held), holders.Holder),
    (is_generator, generators.Outside),
    (_below(type), instances.Class),
    (_below(types.ModuleType), foreign.Module),
    (_below(enum.Enum), instances.EnumMember),
    (lambda kind: issubclass(kind, tuple) and hasattr(kind, "_fields"), instances.NamedTuple),
    (lambda kind: provenance(kind) is Provenance.COMPILER, foreign.Own),
    (_is_executor, foreign.Opaque),
    (lambda kind: table.adapter_of(kind) is not None, adapted.Adapted),
    (purity.is_value_class, foreign.PureObject),
    (lambda kind: hasattr(kind, "n_sequence_fields"), foreign.Immutable),
    (lambda kind: issubclass(kind, BaseException) and _is_interpreted(kind), errors.UserError),
    (_below(BaseException), errors.BuiltinError),
    (_is_interpreted, instances.Instance),
    (_below(np.dtype, np.character), foreign.Immutable),
    (_below(Iterator), foreign.RealIterator),
    (lambda kind: True, foreign.Opaque),
]
