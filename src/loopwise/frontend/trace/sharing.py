"""Tracing a call once, as a function of the IR, for all calls that have the same signature.

A light call is simply interpreted where it stands, and so is the first call of a function that the
source calls in only one place. A heavy one that recurs is traced on copies of all that it can
reach, with parameters for their run-time values. The function's results are what it returned, and
the new contents of the slots that it wrote.

The signature holds all that tracing may look at: constants, types, shapes, bounds and aliases.
Where a function cannot be made, the call is interpreted, so sharing never decides what compiles.
"""

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loopwise import ir
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.limits import LimitError
from loopwise.frontend.trace import catching, packing, scratch, state
from loopwise.frontend.trace.aliases import Mutable
from loopwise.frontend.trace.contexts import CallPaths, Context
from loopwise.frontend.trace.demands import Answerable
from loopwise.frontend.trace.model import Unshareable
from loopwise.frontend.trace.packing import Packing, Parts, Template
from loopwise.frontend.trace.state import Path, Reduction, Trace
from loopwise.ir import EscapeError, Function, Region, Type, Value
from loopwise.transforms import inlining

HEAVY = 48
"""The statements and ops, with each loop as `LOOP`, from which a call is worth sharing."""
LOOP = 32
PACKING_SHARE = 8
"""A call's signature may hold this many objects for each unit of its effort."""
PATIENCE = 8
"""Sharing stops after about this many calls that had nothing in common with an earlier one."""


class _Input(NamedTuple):
    """What a function may know of one run-time value."""

    itself: Value | None
    """An integer that guards could make constant is not passed, but used where it is."""
    dtype: ir.DType
    shape: tuple[Template, ...]
    bounds: tuple[int, int] | None
    fact: int | None
    nominal: state.Nominal | None


class _Signature(NamedTuple):
    arguments: Template
    blanks: tuple[Reduction, ...]
    contents: tuple[Template, ...]
    links: tuple[Template, ...]
    inputs: tuple[_Input, ...]
    surroundings: Hashable


@dataclass
class _Shared:
    """In its templates, the values and slots that it makes are numbered after those it is given."""

    function: Function
    operands: list[int | Value | None]
    """For each parameter: a given value's number, an input of the whole, or the call's path."""
    calls: CallPaths
    result: Template
    blanks: tuple[Reduction, ...]
    writes: dict[int, Template]
    links: tuple[Template, ...]
    facts: dict[int, int]
    nominal: dict[int, state.Nominal]
    raises: frozenset[type]
    """The classes of the exceptions that may leave it."""


@dataclass
class _Record:
    """What is known of one piece of source."""

    name: str
    effort: float = 0
    """Of its last call. Infinite if it is yet to be called, and will be called again."""
    credit: float = PATIENCE
    """Each function that is traced takes one, and each that is used again gives two."""
    functions: dict[_Signature, _Shared | None] = field(default_factory=dict)
    """None while it is being traced."""


class _Records(dict[Hashable, _Record]):
    def __missing__(self, code: Hashable) -> _Record:
        return self.setdefault(code, _Record(str(code)))


def expect_repeats(code: Hashable) -> None:
    state.current().memo(_Records).setdefault(code, _Record(str(code), math.inf))


def call(code: Hashable, run: Callable[..., object], arguments: tuple[object, ...]) -> object:
    """`run(*arguments)`, which interprets `code`."""
    trace = state.current()
    record = trace.memo(_Records)[code]
    in_custom_rule = len(trace.levels) < trace.differentiations
    in_handler = bool(catching.handlers().handling)
    may_share = trace.checked and not (trace.rewording or in_custom_rule or in_handler)
    if may_share and record.effort >= HEAVY and record.credit > 0:
        with contextlib.suppress(Unshareable):
            return _call_shared(trace, record, run, arguments)
    before = _effort(trace)
    result = run(*arguments)
    record.effort = max(_effort(trace) - before, HEAVY * bool(record.functions))
    return result


def _effort(trace: Trace) -> int:
    return trace.statements + trace.builder.emitted + LOOP * trace.loops


def _call_shared(
    trace: Trace, record: _Record, run: Callable[..., object], arguments: tuple[object, ...]
) -> object:
    given = Packing(PACKING_SHARE * record.effort, Parts())
    template, contents, links = given.pack(arguments), given.contents(), given.links()
    values, slots = [*given.values], [*given.slots]
    inputs = tuple(_describe(trace, value, given) for value in values)
    policy = (
        trace.promotes,
        trace.decides_outside,
        catching.handlers().is_masked,
        scratch.count(),
        trace.warning_filters,
    )
    around = (*trace.examples[:1], None, *trace.levels, trace.in_loop(), *policy)
    signature = _Signature(
        template, packing.blanks(slots, marked=False), contents, links, inputs, around
    )
    if signature in record.functions:
        record.credit += 2
    else:
        record.functions[signature], before = None, _effort(trace)
        caller = trace.builder.location
        try:
            shared = _trace(trace, record.name, signature, run)
        except (Unshareable, UnsupportedError, EscapeError) as error:
            if isinstance(error, LimitError) or _is_wish(trace, error):
                raise
            record.credit, trace.builder.location = -math.inf, caller
            raise Unshareable from None
        record.credit -= 1
        record.effort = max(_effort(trace) - before, HEAVY * (len(record.functions) > 1))
        if record.effort < HEAVY:
            del record.functions[signature]
            raise Unshareable
        record.functions[signature] = shared
    found = record.functions[signature]
    if not found or any(map(catching.handlers().may_want, found.raises)):
        raise Unshareable
    catching.handlers().escaping |= found.raises
    return _apply(trace, found, given.parts())


def _is_wish(trace: Trace, error: Exception) -> bool:
    return isinstance(error, Answerable) and not error.joins and trace.demands.may_answer(error)


def _describe(trace: Trace, value: Value, given: Packing) -> _Input:
    if not trace.builder.region.sees(value.region):
        raise Unshareable
    is_input = value.dtype.kind in "biu" and trace.captures.sources(value) is not None
    return _Input(
        value if is_input else None,
        value.dtype,
        tuple(map(given.pack, value.shape)),
        value.known_bounds,
        trace.path.fact(value),
        trace.nominal.get(value),
    )


@contextlib.contextmanager
def _inside_function(trace: Trace) -> Iterator[Path]:
    """A path that takes nothing from the code around it, and whose lines have no caller."""
    path = Path(Region(trace.builder.region, isolated=True), None)
    location = caller = trace.builder.location
    calls = trace.calls
    trace.builder.location = None
    trace.calls = CallPaths(path.region.add_param(Type(CallPaths.DTYPE)))
    try:
        with trace.within(Context()), path.open():
            yield path
    except Exception as error:
        location = Location.under(trace.builder.location, caller)
        if isinstance(error, UnsupportedError):
            error.location = Location.under(error.location, caller) if error.location else location
        raise
    finally:
        trace.builder.location, trace.calls = location, calls


def _trace(trace: Trace, name: str, signature: _Signature, run: Callable[..., object]) -> _Shared:
    with _inside_function(trace) as path, catching.apart() as handlers, trace.own_arena():
        parts, calls = _parameters(trace, signature.inputs), trace.calls
        values, slots = parts.values, parts.slots
        slots += (make(*arguments) for make, arguments in signature.blanks)
        for slot, template in zip(slots, signature.contents, strict=True):
            slot.value = parts.unpack(template)
        for template in signature.links:
            parts.unpack(template)
        returned = run(*parts.unpack(signature.arguments))
        made = Packing(math.inf, parts)
        result, contents, links = made.pack(returned), made.contents(), made.links(len(slots))
    if not path.reaches_end or path.after:
        raise Unshareable
    path.region.results = outputs = [*made.values][len(values) :]
    lengths = (size for x in outputs for size in x.shape if isinstance(size, Value))
    if any(size in outputs for size in lengths):
        raise Unshareable
    function, used = inlining.outline(name, path.region)
    numbers: dict[Value, int | None] = {x: k for k, x in enumerate(values)}
    numbers[calls.number] = None
    if not all(x in numbers or x in trace.captures.inputs or x in trace.examples[:1] for x in used):
        raise Unshareable
    return _Shared(
        function,
        [numbers.get(x, x) for x in used],
        calls,
        result,
        packing.blanks([*made.slots][len(slots) :]),
        {k: x for k, x in enumerate(contents) if k >= len(slots) or slots[k] in path.sites},
        links,
        {k: path.facts[x] for x, k in made.values.items() if x in path.facts},
        {k: trace.nominal[x] for x, k in made.values.items() if x in trace.nominal},
        frozenset(handlers.escaping),
    )


def _parameters(trace: Trace, inputs: Sequence[_Input]) -> Parts:
    parts = Parts()
    for input in inputs:
        shape = tuple(map(parts.unpack, input.shape))
        value = input.itself or trace.builder.region.add_param(
            Type(input.dtype, shape), input.bounds
        )
        parts.values.append(value)
        if input.fact is not None:
            trace.path.facts[value] = input.fact
        if input.nominal is not None:
            trace.nominal[value] = input.nominal
    return parts


def _apply(trace: Trace, shared: _Shared, parts: Parts) -> object:
    values, slots = parts.values, parts.slots
    written = (slots[k] for k in shared.writes if k < len(slots))
    if any(x.frozen for slot in written if isinstance(slot, Mutable) for x in slot.live_links()):
        raise Unshareable  # Interpreting it finds the line to blame.
    location, given = trace.builder.location, len(slots)
    path = trace.calls.add(location, shared.calls) if None in shared.operands else None
    operands = [values[x] if isinstance(x, int) else x or path for x in shared.operands]
    values += inlining.call(shared.function, [x for x in operands if x])
    slots += (make(*arguments) for make, arguments in shared.blanks)
    trace.path.facts.update((values[k], fact) for k, fact in shared.facts.items())
    trace.nominal.update((values[k], length) for k, length in shared.nominal.items())
    contents = {k: parts.unpack(template) for k, template in shared.writes.items()}
    for k in sorted(contents, key=lambda k: k < given):
        (slots[k].write if k < given else slots[k].set)(contents[k])
    for template in shared.links:
        parts.unpack(template)
    return parts.unpack(shared.result)
