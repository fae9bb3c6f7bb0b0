"""What becomes of a function's writes to its arguments.

| The argument | A write to it |
|---|---|
| Is named in `inplace` | Stays, for the caller to see. |
| Is mapped, or given to `grad` and its kin | Goes to a copy, and is refused if nothing uses it. |
| Is given to `jit`, and returned | Is undone, and the result has a copy. |
| Is any other | Is refused. |

A write is found by comparing each slot of the arguments before and after the call.
"""

import ast
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.interpreter import functions
from loopwise.frontend.objects import arrays, composites, protocol
from loopwise.frontend.objects.arrays import Array, Cell
from loopwise.frontend.objects.holders import Holder
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.aliases import Mutable
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import is_same, model, slot_of
from loopwise.ir import Region, Shape, Value
from loopwise.ir.structured import Flow
from loopwise.nests import Contents
from loopwise.ops import Window

Arguments: TypeAlias = Mapping[str, object]
"""By the name of the parameter, or by position for one that has no name."""


def within(nest: Iterable[object]) -> list[object]:
    """The items of `nest`, and all that they hold or may be."""
    found, pending = dict[int, object](), list(nest)
    while pending:
        if id(x := pending.pop()) not in found:
            found[id(x)] = x
            if isinstance(x, Choice):
                pending += (option for _, option in x.possible())
            elif parts := model(x).contents():
                pending += parts.items
    return list(found.values())


def _slot(x: object) -> Mutable | None:
    return model(x).slot()


def is_changed(slot: Mutable, before: object) -> bool:
    after = slot.value
    if isinstance(before, Contents) and isinstance(after, Contents):
        return before.layout != after.layout or not all(map(is_same, before.items, after.items))
    return after is not before


class Watch:
    """Some arguments, as they are before a call."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.names = {
            slot: name for name, x in arguments.items() for slot in map(_slot, within([x])) if slot
        }
        self.before = {slot: slot.value for slot in self.names}

    def ignore(self, things: Iterable[object]) -> None:
        for slot in filter(None, map(_slot, within(things))):
            self.before.pop(slot, None)

    def written(self) -> list[Mutable]:
        return [slot for slot, before in self.before.items() if is_changed(slot, before)]

    def refusal(self, slot: Mutable, cause: str, rewrite: str) -> UnsupportedError:
        """In `rewrite`, `{name}` is the parameter and `{copy}` says how to work on a copy."""
        name, trace = self.names[slot], state.current()
        is_named = name.isidentifier()
        is_whole = is_named and isinstance(slot, Cell) and _slot(self.arguments[name]) is slot
        copy = f"a copy: {name} = {name}.copy()" if is_whole else "a copy, as in a = a.copy()"
        if is_named and isinstance(model(self.arguments[name]), Holder):
            rewrite = "Write to a copy: {name} = {name}.copy()"
        return UnsupportedError(
            f"The function writes to {f'`{name}`' if is_named else 'an argument'}, {cause}",
            rewrite.format(name=name if is_named else "a", copy=copy),
            trace.path.sites.get(slot) or trace.returned_at,
        )


OFFER = 'Pass inplace=("{name}",) to jit or vmap, or return it, or write to {copy}'


# jit


class _Original(NamedTuple):
    """The cell from which an argument was copied, as it was then."""

    cell: Cell
    value: object
    reads: int


def call_whole(
    run: Callable[[Arguments], Any], arguments: Arguments, inplace: Collection[str]
) -> object:
    """The function runs on the arguments themselves, so those that are one array stay so."""
    lent = Watch({name: x for name, x in arguments.items() if name in inplace}).names
    originals: dict[Mutable, _Original] = {}
    given = {
        name: x if name in inplace else _undoable(x, originals) for name, x in arguments.items()
    }
    watch, held = Watch(given), within(given.values())
    before = {x: x.value for slot in watch.names for x in (slot, *slot.live_links())}
    result = run(given)
    written = [slot for slot in watch.written() if slot not in lent]
    for slot, (cell, value, reads) in originals.items():
        if cell.value is not value or (slot in written and len(cell.reads) > reads + 1):
            raise watch.refusal(slot, "and also reaches its memory by another name.", OFFER)
    if not written:
        return result
    trace, returned = state.current(), _returned(result)
    for slot in written:
        lost = watch.refusal(slot, "and does not return it, so the write would be lost.", OFFER)
        for x in _distinct(held, slot):
            _require_among(x, returned, before[slot], lost)
        trace.captures.changed[originals[slot].cell if slot in originals else slot] = lost.location
    undone = {x for slot in written for x in (slot, *slot.live_links())}
    result = _detached(result, undone)
    for slot in (x for x in before if x in undone):
        slot.set(before[slot])
    return result


def _undoable(x: object, originals: dict[Mutable, _Original]) -> object:
    """Only a write to the whole of the program's own array can be undone. Others are copied."""
    if not (isinstance(x, Array) and (x.cell.frozen or x.steps)):
        return x
    original = _Original(x.cell, x.cell.value, len(x.cell.reads))
    copy = arrays.computed_from(x.read(as_is=True), [x])
    originals[copy.cell] = original
    return copy


def _distinct(things: Iterable[object], slot: Mutable) -> Iterable[object]:
    return {model(x).fingerprint(): x for x in things if _slot(x) is slot}.values()


def _returned(result: object) -> list[object]:
    """The arrays and nests in a result."""
    return [x for x in within([result]) if isinstance(x, Array) or nests.nest_contents(x)]


def _require_among(
    x: object, returned: list[object], before: object, lost: UnsupportedError
) -> None:
    """Where the data decides whether all of `x` is returned, so does a check at run time."""
    slot = slot_of(x)
    flags: dict[object, Test] = {y: link.flag for y, link in slot.live_links().items()}
    flags[slot] = True
    tests = [flags[other] for y in returned if (other := _slot(y)) in flags and _is_as_large(y, x)]
    if not tests:
        raise lost

    def is_unchanged() -> Test:
        if not (isinstance(before, Value) and isinstance(slot.value, Value)):
            return False
        old, new = Array.of(before), Array.of(slot.value)
        return protocol.truth(protocol.call(np.array_equal, old, new, equal_nan=True))

    is_kept = control.either(control.any_of(tests), is_unchanged)
    failures.require(is_kept, lambda: UnsupportedError(lost.cause, lost.rewrite))


def _is_as_large(a: object, b: object) -> bool:
    if not (isinstance(a, Array) and isinstance(b, Array)):
        return True
    is_transposed = Counter(a.dims) == Counter(b.dims)
    return is_transposed or ops.dims.product(a.dims) == ops.dims.product(b.dims)


def _detached(result: object, slots: Collection[Mutable]) -> object:
    """`result`, with copies in place of all that is in one of the `slots`."""
    if not any(_slot(x) in slots for x in within([result])):
        return result
    if parts := nests.nest_contents(result := composites.merged(result)):
        return containers.build(parts.layout, [_detached(x, slots) for x in parts.items])
    return composites.copied(result)


# Private copies

_UNREAD = "but gets a private copy of it, and nothing reads what was written."
_HOOKS = "__getattribute__", "__setattr__", "__delattr__"


def call_on_copies(function: object, /, *args: object, **kwargs: object) -> object:
    """Call `function` on arguments that it may change, for its own use."""
    args, kwargs = composites.copied((args, kwargs))
    watch = Watch({"": (*args, *kwargs.values())})
    result = protocol.call(function, *args, **kwargs)
    require_use(watch, result, "Return it, or write to {copy}")
    return result


def require_use(watch: Watch, result: object, rewrite: str, others: object = None) -> None:
    """Refuse a write to a private copy that neither `result` nor `others` is the better for."""
    if not (written := watch.written()):
        return
    kept = within([result, others])
    returned = {*map(_slot, kept)}
    live = _behind([*_values(kept), *_reported(ir.current().region)], _inputs_of)
    for slot in written:
        is_returned = not returned.isdisjoint((slot, *slot.links))
        if not (is_returned or _is_used(slot, watch.before[slot], live, result is others is None)):
            raise watch.refusal(slot, _UNREAD, rewrite)


def refusing_unread_fields(
    run: Callable[[Arguments], Any], function: object, private: Collection[str], rewrite: str
) -> Callable[[Arguments], Any]:
    """`run`, which calls `function` on copies of the arguments that are `private`.

    Reading a dict or an instance leaves no mark in the IR, so `require_use` cannot tell whether
    a value that is used came from there. The source can, if it only names the argument's fields.
    """

    def watched(arguments: Arguments) -> object:
        watch = Watch({name: arguments[name] for name in private})
        result = run(arguments)
        for slot in watch.written():
            name, before, after = watch.names[slot], watch.before[slot], slot.value
            if _slot(arguments[name]) is slot and isinstance(after, Contents):
                assert isinstance(before, Contents)
                if _is_unread(function, name, before, after, result):
                    raise watch.refusal(slot, _UNREAD, rewrite)
        return result

    return watched


def _is_unread(
    function: object, name: str, before: Contents, after: Contents, result: object
) -> bool:
    kind = before.layout.kind
    has_hooks = any(getattr(kind, x) is not getattr(object, x) for x in _HOOKS)
    if kind not in (dict, SimpleNamespace) and (has_hooks or not nests.is_plain_class(kind)):
        return False
    old, new = (dict(zip(cast(Any, x.layout.keys), x.items, strict=True)) for x in (before, after))
    changed = {k for k in old | new if not (k in old and k in new and is_same(old[k], new[k]))}
    given_back = [x for x in within([result]) if not protocol.is_concrete(x)]
    if any(is_same(new.get(k), x) for k in changed for x in given_back):
        return False
    uses = _field_uses(function, name, ast.Subscript if kind is dict else ast.Attribute)
    if uses is None or not {key for key, _ in uses} <= {*old, *new}:  # Such as a method.
        return False
    return changed.isdisjoint(key for key, is_read in uses if is_read)


def _field_uses(function: object, name: str, way: type[ast.expr]) -> set[tuple[Any, bool]] | None:
    """Each constant key or attribute of a parameter, and whether that use reads it.

    None if the function does anything else with the parameter.
    """
    closure = functions.with_source(function)
    if not closure or name not in closure.syntax.parameters:
        return None
    nodes = [node for statement in closure.syntax.body for node in ast.walk(statement)]
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    uses = set()
    for node in nodes:
        if any(
            isinstance(x, ast.Name) and x.id in (name, "super") for x in ast.iter_child_nodes(node)
        ):
            if isinstance(node, ast.Attribute) and way is ast.Attribute:
                key: object = node.attr
            elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
                key = node.slice.value if way is ast.Subscript else node
            else:
                return None
            uses.add((key, isinstance(node.ctx, ast.Load) or node in updated))
    return uses


def _is_used(slot: Mutable, before: Any, live: set[Value], returns_nothing: bool) -> bool:
    if isinstance(slot, Cell):
        reads = [
            (x, part) for x, part in slot.reads if x is not before and not _is_old(part, before)
        ]
        last = None if returns_nothing else slot.value  # Folding may hide a use of it.
        return any(x is last or x in live or part in live for x, part in reads)
    old, new = (
        set(_values(within(x.items))) if isinstance(x, Contents) else set()
        for x in (before, slot.value)
    )
    if new <= old:  # Only what is known when compiling has changed, and its uses leave no mark.
        return not returns_nothing
    return not live.isdisjoint(_behind(new - old, _earlier) - old)


def _is_old(part: object, before: Value) -> bool:
    """Whether `part` is an element that the writes since `before` plainly passed over."""
    if not (isinstance(part, Value) and (read := part.made_by(ops.view))):
        return False
    x, position = read.operands[0], _position(ops.view.window(read))
    while position and (write := x.made_by(ops.update)):
        if _position(ops.update.window(write)) in (None, position):
            return False
        x = write.operands[0]
    return x is before


def _position(window: Window) -> Shape | None:
    is_fixed_element = not window.shape and all(isinstance(k, int) for k in window.starts)
    return window.starts if is_fixed_element else None


def _values(things: Iterable[object]) -> Iterator[Value]:
    """Those known only at run time."""
    for x in things:
        if isinstance(x, Choice):
            yield from (flag for flag, _ in x.possible())
        value = x.cell.value if isinstance(x, Array) else x.value if isinstance(x, Scalar) else None
        if isinstance(value, Value) and value.region:
            yield value


def _reported(region: Region) -> Iterator[Value]:
    """What is printed or checked in `region`, and what decides whether it is."""
    for op in region.ops:
        if op.primitive in (ops.check, ops.notify, ops.foreign):
            yield from op.operands
        elif inner := [x for nested in op.regions for x in _reported(nested)]:
            yield from (*inner, *ir.controls(op))


def _behind(
    seeds: Iterable[Value], step: Callable[[ir.Op, Flow | None], Iterable[Value]]
) -> set[Value]:
    """All that `step` leads back to. It is given the op and the flow that a value comes from."""
    structured = (op for op in ir.current().region.walk() if op.regions)
    flows = {x: (op, flow) for op in structured for flow in ir.flows(op) for x in flow.holders}
    found, pending = set[Value](), list(seeds)
    while pending:
        if (value := pending.pop()) in found or not value.region:
            continue
        found.add(value)
        if value in flows:
            pending += step(*flows[value])
        elif value.op:
            pending += step(value.op, None)
    return found


def _inputs_of(op: ir.Op, flow: Flow | None) -> Iterable[Value]:
    """What a value is computed from."""
    return (*flow.sources, *ir.controls(op)) if flow else op.operands


def _earlier(op: ir.Op, flow: Flow | None) -> Iterable[Value]:
    """What the same variable held on the way through a loop or a branch."""
    return (*flow.sources, *flow.holders) if flow else ()
