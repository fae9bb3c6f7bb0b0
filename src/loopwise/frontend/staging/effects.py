"""Emitting a `pfor` whose examples write to arrays from outside it."""

from collections.abc import Sequence
from typing import Any

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects.arrays import Cell
from loopwise.frontend.trace import failures, state
from loopwise.frontend.trace.state import Path, Slot
from loopwise.ir import INDEX, Dim, Region, Type, Value
from loopwise.ops.parts import by_parts
from loopwise.transforms.inlining import with_calls_inlined
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import prune
from loopwise.transforms.tallies.passing import Passage, guarded, in_turn
from loopwise.transforms.tallies.rows import Rows, narrowed, put_back
from loopwise.transforms.tallies.sums import is_tally, tallied


class Effects:
    """The arrays that the examples of one `pfor` write."""

    def __init__(self) -> None:
        self.initials: dict[Slot, Value] = {}

    def enter(self, body: Region) -> None:
        """Each is a parameter. Else a read of it could be folded or hoisted, and go unseen."""
        for cell, initial in self.initials.items():
            cell.set(body.add_param(initial.type))

    def learn(self, path: Path) -> bool:
        """Whether `path` wrote to more arrays, so that the body must be traced again."""
        changed = (x for x, end in path.after.items() if end is not x.value and path.reaches_end)
        new = [x for x in changed if x not in self.initials]
        for slot in new:
            if not (isinstance(slot, Cell) and isinstance(path.after[slot], Value)):
                raise _not_an_array(slot, path)
            self.initials[slot] = slot.get()
        return bool(new)

    def emit(self, count: Dim, path: Path, masked: bool) -> Sequence[Value]:
        """The stacks of the results of `path`. With `masked`, the last says which passed."""
        if not self.initials:
            return ops.pfor(count, path.region, masked=masked)
        trace = state.current()
        lengths = (x for x in trace.captures.replaced if x.type == Type(INDEX))
        copier = Rewriter({x: trace.captures.replacement(x) for x in lengths})
        body = copier.region(path.region)
        ends: list[Any] = [path.after[cell] for cell in self.initials]
        body.results += copier.values(ends)
        prune(body)
        if trace.examples:  # The example around these is what must be independent.
            body = guarded(body) if masked else body
            stacks, left = in_turn(body, [*self.initials.values()], 0, count, count)
        else:
            stacks, left = self._independently(count, with_calls_inlined(body), path, masked)
        for cell, contents in zip(self.initials, left, strict=True):
            cell.set(contents)
            trace.path.sites[cell] = path.sites.get(cell)
        return stacks

    def _independently(
        self, count: Dim, body: Region, path: Path, masked: bool
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        """The last results of `body` are the new contents of the arrays."""
        stacked = len(body.results) - len(self.initials)
        summed: dict[int, Value] = {}
        own: dict[int, tuple[Rows, slice, bool]] = {}
        for k, (cell, initial) in enumerate(self.initials.items(), stacked):
            passage = Passage(initial, body.params[1 + len(summed)], body.results[k])
            rows = Rows.find(body, passage)
            is_by_index = rows is not None and body.params[0] in rows.positions.values()
            if not is_by_index and is_tally(body, passage):
                summed[k] = initial
            elif rows:
                own[k] = (
                    rows,
                    slice(len(body.results), len(body.results) + len(rows.positions)),
                    is_by_index,
                )
                body = narrowed(body, rows)
            else:
                raise _dependence(cell, path)

        order = [*(k for k in range(len(body.results)) if k not in summed), *summed]
        body.results = [body.results[k] for k in order]
        if summed:
            body = guarded(body) if masked else body
            stacks, sums = tallied(count, body)
        else:
            stacks, sums = ops.pfor(count, body, masked=masked), []
        found = dict(zip(order, (*stacks, *sums), strict=True))
        results = [found[k] for k in range(len(order))]

        for k, initial in summed.items():
            results[k] = _plus(initial, results[k])
        for k, (rows, positions, is_by_index) in own.items():
            ok = results[stacked - 1] if masked else None
            results[k], is_apart = put_back(rows, results[k], results[positions], ok)
            failures.require(is_by_index or is_apart, _collision)
        return results[:stacked], results[stacked : stacked + len(self.initials)]


def _plus(initial: Value, added: Value) -> Value:
    """Adding nothing leaves a negative zero as it was."""
    if initial.dtype.kind == "f":
        return ops.subtract(initial, ops.subtract(0, added))
    return by_parts(_plus, initial, added) if initial.dtype.kind == "c" else ops.add(initial, added)


def _not_an_array(slot: Slot, path: Path) -> UnsupportedError:
    return UnsupportedError(
        f"One iteration of a pfor or vmap changes {slot.name}, which the others also see.",
        "Return the value from each iteration and combine the results, or use for_loop.",
        path.sites.get(slot),
    )


def _dependence(cell: Slot, path: Path) -> UnsupportedError:
    name = getattr(cell, "frozen", None) or "An array from outside the example"
    return UnsupportedError(
        f"{name} is written by all examples, and one could see or undo what another wrote.",
        "Only add to it, as in hist[k] += w, and do not read it; or keep each example to rows of "
        "its own, as in out[i] = x, if need be after a reshape outside the function. Otherwise "
        "return the values, or use for_loop.",
        path.sites.get(cell),
    )


def _collision() -> UnsupportedError:
    return UnsupportedError(
        "Two examples write to the same place in an array that they share.",
        "Give each its own place, or only add to the array, as in hist[k] += w.",
    )
