"""Emitting a `pfor` whose examples write to arrays from outside it."""

from collections.abc import Sequence

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects.arrays import Cell
from loopwise.frontend.trace import failures, state
from loopwise.frontend.trace.state import Path, Slot
from loopwise.ir import Dim, Region, Value
from loopwise.transforms import tallies
from loopwise.transforms.inlining import with_calls_inlined
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import prune
from loopwise.transforms.tallies import Rows, Thread


def emit(count: Dim, path: Path, masked: bool) -> Sequence[Value]:
    """The stacks of the results of `path`. With `masked`, the last says which examples passed."""
    for slot, end in path.after.items():
        if not (
            isinstance(slot, Cell) and isinstance(end, Value) and isinstance(slot.value, Value)
        ):
            raise UnsupportedError(
                f"One iteration of a pfor or vmap changes {slot.name}, which the others also see.",
                "Return the value from each iteration and combine the results, or use for_loop.",
                path.sites.get(slot),
            )
    cells = [slot for slot, end in path.after.items() if end is not slot.value]
    if not cells:
        return ops.pfor(count, path.region, masked=masked)
    copier = Rewriter()
    body = copier.region(path.region)
    stacked = len(body.results)
    body.results += (copier.value(_value(path.after[cell])) for cell in cells)
    prune(body)
    if state.current().examples:  # The example around these is what must be independent.
        starts = [cell.value for cell in cells]
        body = tallies.guarded(body, starts) if masked else body
        stacks, ends = tallies.in_turn(body, starts, starts, 0, count, count)
    else:
        stacks, ends = _independently(count, with_calls_inlined(body), stacked, cells, path, masked)
    for cell, end in zip(cells, ends, strict=True):
        cell.set(end)
        state.current().path.sites[cell] = path.sites.get(cell)
    return stacks


def _value(x: object) -> Value:
    assert isinstance(x, Value)
    return x


def _independently(
    count: Dim, body: Region, stacked: int, cells: Sequence[Slot], path: Path, masked: bool
) -> tuple[Sequence[Value], Sequence[Value]]:
    """`body` has `stacked` results, and then the new contents of each cell."""
    own: dict[int, tuple[Rows, slice]] = {}
    for k, cell in enumerate(cells, stacked):
        thread = Thread(cell.value, body.results[k])
        rows = Rows.find(body, thread)
        is_by_index = rows and body.params[0] in rows.positions.values()
        if not is_by_index and tallies.is_tally(body, thread):
            continue
        if not rows:
            raise _dependence(cell, path)
        before = len(body.results)
        body = tallies.narrowed(body, rows)
        own[k] = rows, slice(before, len(body.results))

    summed = [k for k in range(stacked, stacked + len(cells)) if k not in own]
    order = [k for k in range(len(body.results)) if k not in summed] + summed
    body.results = [body.results[k] for k in order]
    if starts := [cells[k - stacked].value for k in summed]:
        stacks, sums = tallies.tallied(
            count, tallies.guarded(body, starts) if masked else body, starts
        )
    else:
        stacks, sums = ops.pfor(count, body, masked=masked), []
    found = [x for _, x in sorted(zip(order, (*stacks, *sums), strict=True))]

    for k, (rows, positions) in own.items():
        ok = found[stacked - 1] if masked else None
        found[k], is_apart = tallies.put_back(rows, found[k], found[positions], ok)
        if body.params[0] not in rows.positions.values():
            failures.require(is_apart, lambda: _collision())
    return found[:stacked], found[stacked : stacked + len(cells)]


def _dependence(cell: Slot, path: Path) -> UnsupportedError:
    name = getattr(cell, "frozen", None) or "An array from outside the example"
    return UnsupportedError(
        f"{name} is written by all examples, and one could see or undo what another wrote.",
        "Only add to it, as in hist[k] += w, and do not read it; or keep each example to rows of "
        "its own, as in out[i] = x. Otherwise return the values, or use for_loop.",
        path.sites.get(cell),
    )


def _collision() -> UnsupportedError:
    return UnsupportedError(
        "Two examples write to the same place in an array that they share.",
        "Give each its own place, or only add to the array, as in hist[k] += w.",
    )
