"""What can be known of a function from its syntax alone: its locals, and where each is live.

Lambdas and comprehensions are rewritten as `def`s, so that there is one kind of function. Liveness
lets a join ignore a variable that nothing will read, whatever the paths left in it.
"""

from __future__ import annotations

import ast
import collections
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Names: TypeAlias = frozenset[str]

_DEFERRED = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
"""Scopes that may run at any later time, and so keep whatever they name alive."""
NOTHING: Names = frozenset()


class Syntax:
    def __init__(self, node: ast.FunctionDef | ast.Lambda | Comprehension) -> None:
        self.is_comprehension = not isinstance(node, ast.FunctionDef | ast.Lambda)
        self.name = getattr(node, "name", "<lambda>")
        body: list[ast.stmt]
        if isinstance(node, ast.FunctionDef):
            self.arguments, body = node.args, [*node.body, _at(node.body[-1], ast.Return(None))]
        elif isinstance(node, ast.Lambda):
            self.arguments, body = node.args, [_at(node.body, ast.Return(node.body))]
        else:
            self.arguments = ast.arguments([], [ast.arg(".0")], None, [], [], None, [])
            body = [_as_loops(node), _at(node, ast.Return(None))]
        self.body = body
        self.positional = [part.arg for part in (*self.arguments.posonlyargs, *self.arguments.args)]

        own = list(_own_nodes(body))
        self.is_generator = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in own)
        self.is_lazy = self.is_generator and isinstance(node, ast.FunctionDef | ast.GeneratorExp)
        """Whether it is a generator in Python too, as a list comprehension is not."""
        self.globals = {name for part in own if type(part) is ast.Global for name in part.names}
        outer = {name for part in own if type(part) is ast.Nonlocal for name in part.names}
        if self.is_comprehension:  # `:=` binds in the function around a comprehension.
            outer |= {part.target.id for part in own if type(part) is ast.NamedExpr}
        self.parameters = [
            x.arg for x in ast.iter_child_nodes(self.arguments) if type(x) is ast.arg
        ]
        bound = {*self.parameters, *(name for part in own for name in _binds(part))}
        self.locals = bound - outer - self.globals
        shared = _reads(part for part in own if isinstance(part, _DEFERRED))
        if any(type(part) is ast.Name and part.id == "super" for part in own):
            shared |= set(self.positional[:1])
        self.mortal = [name for name in sorted(self.locals) if name not in shared]
        """The locals that only this function's own statements can read."""
        self.nonlocals = outer

    def __str__(self) -> str:
        return self.name

    @functools.cached_property
    def free(self) -> list[str]:
        """The names that it, or a function inside it, may take from the functions around it."""
        return sorted((_reads(self.body) | self.nonlocals) - self.locals - self.globals)

    @functools.cached_property
    def repeated_calls(self) -> set[ast.AST]:
        """The calls of something that the function also calls elsewhere."""
        calls = collections.defaultdict(list)
        for node in _own_nodes(self.body):
            if type(node) is ast.Call and type(node.func) in (ast.Name, ast.Attribute):
                calls[getattr(node.func, "id", None) or getattr(node.func, "attr", "")].append(node)
        return {node for nodes in calls.values() if len(nodes) > 1 for node in nodes}

    @functools.cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body)


syntax_of = functools.lru_cache(maxsize=4096)(Syntax)


@functools.lru_cache(maxsize=4096)
def runs_every_trip(loop: ast.stmt) -> bool:
    return not any(isinstance(part, ast.Break | ast.Return) for part in ast.walk(loop))


def yields(statement: ast.stmt) -> bool:
    return any(isinstance(part, ast.Yield | ast.YieldFrom) for part in _own_nodes([statement]))


def may_raise_again(handler: ast.ExceptHandler) -> bool:
    """Whether it may get at its exception without a name: by `raise`, or through `logging`."""
    parts = [*ast.walk(handler)]
    names = (getattr(x, "attr", None) or getattr(x, "arg", None) for x in parts)
    has_bare_raise = any(type(x) is ast.Raise and not x.exc for x in parts)
    return has_bare_raise or not {"exception", "exc_info"}.isdisjoint(names)


def bound_by(statement: ast.stmt) -> set[str]:
    return {name for part in _own_nodes([statement]) for name in _binds(part)}


def is_steady(node: ast.expr, block: Sequence[ast.stmt], function: Syntax) -> bool:
    """Whether an expression only names things, and means the same after `block` as before it."""
    naming = ast.Name | ast.Attribute | ast.Tuple | ast.Load
    inner = (x for part in function.body for x in ast.walk(part) if type(x) is ast.Nonlocal)
    bound = function.nonlocals.union(*map(bound_by, block), *(x.names for x in inner))
    return all(isinstance(x, naming) for x in ast.walk(node)) and not bound & _reads([node])


def _at(source: ast.AST, statement: ast.stmt) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(statement, source))


def _as_loops(node: Comprehension) -> ast.stmt:
    """The body of the generator that a comprehension drains. `.0` is the first iterable."""
    pair = isinstance(node, ast.DictComp) and ast.Tuple([node.key, node.value], ast.Load())
    inner = _at(node, ast.Expr(ast.Yield(pair or getattr(node, "elt", None))))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            inner = _at(test, ast.If(test, [inner], []))
        iterable = ast.Name(".0", ast.Load()) if clause is node.generators[0] else clause.iter
        inner = _at(clause.iter, ast.For(clause.target, iterable, [inner], [], None))
    return inner


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of one scope. Of a nested scope, only its root and any `:=` that reaches out."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Comprehension):
            reaching = (ast.NamedExpr, *_DEFERRED)
            inside = (part for child in ast.iter_child_nodes(node) for part in ast.walk(child))
            yield from (part for part in inside if isinstance(part, reaching))
        elif not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def _binds(node: ast.AST) -> Iterable[str]:
    if isinstance(node, ast.Name):
        return () if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.NamedExpr):
        return [node.target.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    named = isinstance(
        node, ast.FunctionDef | ast.ClassDef | ast.MatchAs | ast.MatchStar | ast.ExceptHandler
    )
    return [name] if named and (name := getattr(node, "name", None)) else ()


def _reads(nodes: Iterable[ast.AST | None]) -> Names:
    names = set()
    for part in (part for node in nodes if node for part in ast.walk(node)):
        if type(part) is ast.Name and type(part.ctx) is not ast.Store:
            names.add(part.id)
        elif type(part) is ast.AugAssign and type(part.target) is ast.Name:
            names.add(part.target.id)
        elif type(part) is ast.Nonlocal:
            names.update(part.names)
    return frozenset(names)


def _assigned(targets: Iterable[ast.expr]) -> Names:
    names = (part for target in targets for part in ast.walk(target) if type(part) is ast.Name)
    return frozenset(name.id for name in names if type(name.ctx) is ast.Store)


class _Targets(NamedTuple):
    """What is live where `break`, `continue` and an exception go."""

    on_break: Names = NOTHING
    on_continue: Names = NOTHING
    on_throw: Names = NOTHING
    """This is also kept for any other jump, which may have to pass a `finally`."""


class Liveness:
    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        """Live when the statement ends normally."""
        self.jumping: dict[ast.stmt, Names] = {}
        """Live where the jumps out of the statement go."""
        self.head: dict[ast.stmt, Names] = {}
        """Live before each test of a loop."""
        self.caught: dict[ast.AST, Names] = {}
        """Live when an exception reaches a `with`, a `try`, or the first line of a `finally`."""
        self._block(body, NOTHING, _Targets())

    def leaving(self, block: Sequence[ast.stmt]) -> Names:
        """Live on any way out of a block."""
        return self.after[block[-1]].union(*(self.jumping[statement] for statement in block))

    def _block(self, block: Sequence[ast.stmt], live: Names, targets: _Targets) -> Names:
        for statement in reversed(block):
            self.after[statement], self.jumping[statement] = live, NOTHING
            live = self._statement(statement, live, targets) | targets.on_throw
            self.jumping[statement] |= targets.on_throw
        return live

    def _statement(self, node: ast.stmt, live: Names, targets: _Targets) -> Names:
        if isinstance(node, ast.Break | ast.Continue):
            self.jumping[node] = targets[isinstance(node, ast.Continue)]
            return self.jumping[node]
        if isinstance(node, ast.Return | ast.Raise):
            return _reads([node])
        if isinstance(node, ast.Assign):
            return live - _assigned(node.targets) | _reads([node])
        if isinstance(node, ast.FunctionDef):
            return live - {node.name} | _reads([node])
        if isinstance(node, ast.AnnAssign) and node.value:
            return live - _assigned([node.target]) | _reads([node])
        if isinstance(node, ast.For | ast.While):
            return self._loop(node, live, targets)
        if isinstance(node, ast.Try):
            return self._try(node, live, targets)
        if isinstance(node, ast.If):
            blocks, reads = [node.body, node.orelse], _reads([node.test])
        elif isinstance(node, ast.With):
            self.caught[node] = live | targets.on_throw
            blocks, reads = [node.body], _reads(node.items)
            targets = targets._replace(on_throw=self.caught[node])
        elif isinstance(node, ast.Match):
            blocks, reads = [*(case.body for case in node.cases), []], _reads([node])
        else:
            return live | _reads([node])
        entries = [self._block(block, live, targets) for block in blocks]
        self.jumping[node] = NOTHING.union(*(self.jumping[s] for block in blocks for s in block))
        return reads.union(*entries)

    def _try(self, node: ast.Try, live: Names, targets: _Targets) -> Names:
        if node.finalbody:
            self.caught[node.finalbody[0]] = self._block(node.finalbody, NOTHING, targets)
            jumps = any(isinstance(x, ast.Break | ast.Continue) for x in ast.walk(node))
            onward = live | targets.on_break | targets.on_continue if jumps else live
            live = self._block(node.finalbody, onward, targets)
            targets = targets._replace(on_throw=self.caught[node.finalbody[0]])
        handlers = [self._block(x.body, live, targets) | _reads([x.type]) for x in node.handlers]
        self.caught[node] = targets.on_throw.union(*handlers)
        ended = self._block(node.orelse, live, targets)
        entry = self._block(node.body, ended, targets._replace(on_throw=self.caught[node]))
        blocks = node.body, node.orelse, node.finalbody, *(x.body for x in node.handlers)
        self.jumping[node] = NOTHING.union(*(self.jumping[s] for block in blocks for s in block))
        return entry

    def _loop(self, node: ast.For | ast.While, live: Names, targets: _Targets) -> Names:
        exhausted = self._block(node.orelse, live, targets)
        self.jumping[node] = NOTHING.union(*(self.jumping[statement] for statement in node.orelse))
        if isinstance(node, ast.For):
            bound, reads = _assigned([node.target]), _reads([node.target])
        else:
            bound, reads = NOTHING, _reads([node.test])
            if isinstance(node.test, ast.Constant) and node.test.value:
                exhausted = NOTHING
        head = self.head.get(node, NOTHING) | exhausted | reads | targets.on_throw
        while (
            not (
                entry := self._block(node.body, head, _Targets(live, head, targets.on_throw))
                - bound
            )
            <= head
        ):
            head |= entry
        self.head[node] = head
        return head | _reads([node.iter]) if isinstance(node, ast.For) else head
