"""A `prange` loop as a `pfor`, where that provably changes nothing but the order of its sums.

The syntax must show that no variable passes from one iteration to the next, except sums. The body
is then made a function, and traced once to see which arrays it writes. If it writes each only as
`a[i]`, every iteration gets a copy of its own row, and the arrays themselves are out of reach
meanwhile: any other use of them, under any name, is refused. After a refusal, the loop runs as it
was written.
"""

import ast
import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.interpreter.syntax import Syntax
from loopwise.frontend.modules.numba import arithmetic
from loopwise.frontend.objects import numbers, protocol
from loopwise.frontend.objects.arrays import Array, Cell
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.staging import mapping
from loopwise.frontend.trace import catching, control, sizes, state
from loopwise.frontend.trace.model import StandIn
from loopwise.frontend.trace.state import Poison
from loopwise.ir import INDEX, Dim, Op, Region, Type, Value
from loopwise.ops import dims

SHORT_ROW = 32
"""Copying a longer row takes longer than a few operations on each element do, so it must have a
loop for each."""

_SHARED = Poison("is written by other iterations.", "")
_ROWS, _RANGE, _DONE, _EACH, _ONCE = ".rows", ".range", ".done", ".each", ".once"
"""The names of variables that no source can have."""


# Syntax


def applying(function: object, *args: object) -> ast.Call:
    """A call of one of the compiler's functions, on expressions and constants."""
    parts: Any = (function, *args)
    first, *rest = (x if isinstance(x, ast.expr) else ast.Constant(x) for x in parts)
    return ast.Call(first, rest, [])


def rewrite(function: ast.FunctionDef) -> set[ast.AST]:
    """In place. Gives the statements that Numba runs in parallel, under NumPy's error model."""
    rewriter = _Loops(Syntax(function))
    rewriter.generic_visit(function)
    return rewriter.unchecked


def _is_prange(node: ast.expr) -> bool:
    return type(node) is ast.Call and ast.unparse(node.func).rpartition(".")[2] == "prange"


def _own(code: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that are not in the body of an inner loop."""
    for node in code:
        yield node
        is_loop = isinstance(node, ast.For | ast.While)
        yield from _own(getattr(node, "orelse", []) if is_loop else [*ast.iter_child_nodes(node)])


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


class _Loops(ast.NodeTransformer):
    def __init__(self, syntax: Syntax) -> None:
        self.syntax, self.liveness = syntax, syntax.liveness
        self.unchecked: set[ast.AST] = set()

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_For(self, node: ast.For) -> Any:
        inside = [x for statement in node.body for x in ast.walk(statement)]
        leaves = any(isinstance(x, ast.Return | ast.Yield | ast.YieldFrom) for x in inside)
        if not _is_prange(node.iter) or leaves or ast.Break in map(type, _own(node.body)):
            return self.generic_visit(node)
        is_unchecked = not any(isinstance(x, ast.Raise | ast.Assert) for x in inside)
        self.unchecked.update(node.body if is_unchecked else ())
        if (sums := self.sums(node, inside)) is None:
            return node
        each = _as_function(node, sums, inside)
        self.unchecked.update(each.body if is_unchecked else ())
        before = ast.Tuple([*map(_load, sums)], ast.Load())
        after = ast.Tuple([*map(_store, (_DONE, *sums))], ast.Store())
        code = (
            ast.Assign([_store(_RANGE)], node.iter),
            each,
            ast.Assign([after], applying(_run, _load(_RANGE), _load(_EACH), before)),
            ast.If(ast.UnaryOp(ast.Not(), _load(_DONE)), [node], []),
        )
        node.iter = _load(_RANGE)
        return [ast.copy_location(x, node) for x in code]

    def sums(self, loop: ast.For, inside: Sequence[ast.AST]) -> list[str] | None:
        """The variables that the loop only adds to. None if any other outlives an iteration."""
        assigned, index = _assigned(inside), getattr(loop.target, "id", None)
        binds = ast.FunctionDef | ast.Lambda | ast.alias | ast.Try | ast.Match
        if (
            not index
            or index in assigned
            or loop.orelse
            or any(isinstance(x, binds) for x in inside)
        ):
            return None
        if not {index, *assigned} <= {*self.syntax.mortal} or index in self.liveness.head[loop]:
            return None
        added = {x.target for x in inside if type(x) is ast.AugAssign and type(x.op) is ast.Add}
        used = {x.id for x in inside if type(x) is ast.Name and x not in added}
        carried = assigned & self.liveness.head[loop]
        return None if carried & used else sorted(carried)


def _assigned(nodes: Sequence[ast.AST]) -> set[str]:
    return {x.id for x in nodes if type(x) is ast.Name and type(x.ctx) is not ast.Load}


def _as_function(loop: ast.For, sums: Sequence[str], inside: Sequence[ast.AST]) -> ast.FunctionDef:
    """`.each(.rows, i, *sums)`, which gives the new sums. Its variables have names of their own."""
    index = ast.unparse(loop.target)
    own = _assigned(inside) | {index}
    body = [_Body(index, own).visit(x) for x in copy.deepcopy(loop.body)]
    if ast.Continue in map(type, _own(body)):
        body = [ast.For(_store(_ONCE), ast.Tuple([ast.Constant(0)], ast.Load()), body, [], None)]
    result = ast.Return(ast.Tuple([_load(f".{name}") for name in sums], ast.Load()))
    each: Any = ast.parse("def each(): pass").body[0]
    each.name, each.body = _EACH, [*body, result]
    each.args.args = [ast.arg(name) for name in (_ROWS, *(f".{x}" for x in (index, *sums)))]
    return each  # type: ignore[no-any-return]


class _Body(ast.NodeTransformer):
    def __init__(self, index: str, own: set[str]) -> None:
        self.index, self.own = index, own

    def visit_Name(self, node: ast.Name) -> ast.AST:
        node.id = f".{node.id}" if node.id in self.own else node.id
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        first, *rest = getattr(node.slice, "elts", None) or [node.slice]
        name, is_own_row = getattr(node.value, "id", None), getattr(first, "id", None) == self.index
        if name and name not in self.own and is_own_row:
            node.value = applying(_Rows.array, _load(_ROWS), name, node.value)
            first = applying(_Rows.position, _load(_ROWS), name, first)
            node.slice = (
                ast.Tuple([first, *rest], ast.Load()) if type(node.slice) is ast.Tuple else first
            )
        return self.generic_visit(node)


# Tracing


class _Rows(StandIn):
    """What `a[i]` means in one iteration, by the name of `a`."""

    def __init__(self, own: dict[str, Array]) -> None:
        self.own = own
        """The copies of its own rows, each with a first axis of length one."""
        self.seen: dict[str, object] = {}

    def array(self, name: str, whole: object) -> object:
        self.seen[name] = whole
        return self.own.get(name, whole)

    def position(self, name: str, index: object) -> object:
        return 0 if name in self.own else index


def _run(indices: object, each: object, sums: tuple[object, ...]) -> object:
    """Whether the loop has been run, and the sums."""
    trace = state.current()
    is_outermost = not trace.examples and not catching.handlers().wanted()
    if is_outermost and all(map(numbers.is_builtin, sums)):
        location = trace.builder.location
        with contextlib.suppress(UnsupportedError), trace.tentatively():
            return _in_parallel(indices, each, [*map(arithmetic.typed, sums)])
        trace.builder.location = location
    return False, *sums


def _in_parallel(indices: object, each: object, sums: Sequence[Any]) -> object:
    start, stop, step = (
        protocol.as_dim(protocol.attribute(indices, x)) for x in ("start", "stop", "step")
    )
    zeros = [x.dtype.type(0) for x in sums]
    if step != 1 or (written := _written(each, zeros)) is None:
        return False, *sums
    before = {
        name: Array(Cell(x.cell.get()), x.dtype, x.sizes, x.steps) for name, x in written.items()
    }

    def iteration(k: object) -> object:
        index = numbers.length(dims.add(start, protocol.as_dim(k)))
        own = {name: protocol.item(x, (index, None)).shallow_copy() for name, x in before.items()}
        terms = protocol.call(each, _Rows(own), index, *zeros)
        return tuple(protocol.item(x, 0) for x in own.values()), arithmetic.returned(
            terms, to_python=False
        )

    def run() -> object:
        for x in written.values():
            x.cell.set(_SHARED)
        count = dims.maximum(dims.subtract(stop, start), 0)
        found = mapping.pfor(iteration, numbers.length(count))
        if not isinstance(found, tuple):
            raise UnsupportedError("No iteration ends.")
        place = slice(numbers.length(start), numbers.length(dims.add(start, count)))
        for (name, x), stack in zip(written.items(), found[0], strict=True):
            x.cell.set(before[name].cell.value)
            protocol.set_item(x, place, stack)
        totals = (protocol.call(np.sum, stack) for stack in found[1])
        return True, *(
            arithmetic.binary("add", False, *pair) for pair in zip(sums, totals, strict=True)
        )

    outside = [
        ops.less(ops.as_value(start), 0),
        *(_passes(stop, x.dims[0]) for x in written.values()),
    ]
    return control.branch(control.any_of(outside if written else ()), lambda: (False, *sums), run)


def _passes(stop: Dim, length: Dim) -> control.Test:
    captures = state.current().captures
    stop, length = sizes.known(stop), sizes.known(length)
    if isinstance(stop, Value) and isinstance(length, Value):
        stop, length = captures.replacement(stop), captures.replacement(length)
        if stop is length or captures.equate(stop, length):
            return False
    return ops.less(ops.as_value(length), ops.as_value(stop))


def _written(each: object, zeros: Sequence[object]) -> dict[str, Array] | None:
    """The arrays that an iteration writes, by name. None if it changes anything else, or
    would not repay the copying of its rows.
    """
    rows, path = _Rows({}), state.new_path(repeats=True)
    with path.open():
        protocol.call(each, rows, Scalar(path.region.add_param(Type(INDEX)), weak=True), *zeros)
    arrays = {name: x for name, x in rows.seen.items() if isinstance(x, Array)}
    written = {name: x for name, x in arrays.items() if x.cell in path.after}
    cells = {x.cell for x in written.values()}
    is_plain = not any(x.read_only or x.cell.live_links() or not x.ndim for x in written.values())
    is_safe = is_plain and len(cells) == len(written) == len(path.after)
    has_long_rows = not all(map(_has_short_rows, written.values()))
    return written if is_safe and _loop_depth(path.region) >= 2 * has_long_rows else None


def _has_short_rows(x: Array) -> bool:
    size = ir.static_size(x.dims[1:])
    return size is not None and size <= SHORT_ROW


def _loop_depth(region: Region) -> int:
    def of(op: Op) -> int:
        inner = [op.callee.body] if op.callee else op.regions
        return ir.is_loop(op) + max(map(_loop_depth, inner), default=0)

    return max(map(of, region.ops), default=0)
