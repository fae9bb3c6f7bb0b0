"""A generator as a function that runs to its next `yield`, and gives that item or else `END`.

A `for` loop needs none of this: its body simply runs where the generator yields. For `next`, the
locals are kept outside, and `.at` holds the number of the `yield` to go on from. While it is not 0,
statements are skipped, and only the branches and loops around that `yield` are entered.
"""

import ast
import copy
import functools
import itertools
from collections.abc import Sequence

from loopwise.frontend.interpreter.handlers import unsupported_syntax
from loopwise.frontend.interpreter.syntax import Syntax, yields
from loopwise.frontend.objects.iterators import END
from loopwise.library.python import iteration

GIVEN = {".at": 0, ".end": END, ".begin": iteration.begin, ".advance": iteration.advance}
"""What it needs besides the generator's own locals, under names that no Python name is like."""


@functools.lru_cache(maxsize=256)
def step_of(generator: Syntax) -> tuple[Syntax, list[str]]:
    """The function, and the names of all that it keeps between calls."""
    rewriter, first = _Rewriter(), generator.body[0]
    body = [*rewriter.block(generator.body), *_parse(first, "return END")]
    live = (generator.liveness.after.get(x, generator.locals) for x in rewriter.yields)
    passing = {*generator.mortal}.difference(generator.parameters, *live)
    kept = [*sorted(generator.locals - passing), *rewriter.names]
    outer = ast.Nonlocal([*kept, *GIVEN, *generator.nonlocals])
    arguments = ast.arguments([], [], None, [], [], None, [])
    node = ast.FunctionDef(generator.name, arguments, [ast.copy_location(outer, first), *body], [])
    step = Syntax(ast.fix_missing_locations(ast.copy_location(node, first)))
    step.is_lazy = True
    return step, kept


def described(name: str) -> str:
    """For messages about one of the names that `step_of` keeps."""
    return f"`{name}`" if name.isidentifier() else "What a resumed generator loops over"


class Reentered(ast.With):
    """A `with` that is left at each `yield`, and entered again after it."""


class _Filler(ast.NodeTransformer):
    def __init__(self, parts: dict[str, object]) -> None:
        self.parts = {name[1:].upper(): name for name in GIVEN} | parts

    def visit_Name(self, node: ast.Name) -> object:
        part = self.parts.get(node.id, node)
        return ast.Name(part, node.ctx) if isinstance(part, str) else part

    def visit_Expr(self, node: ast.Expr) -> object:
        return self.visit(node.value) if type(node.value) is ast.Name else self.generic_visit(node)


def _parse(like: ast.AST, template: str, **parts: object) -> list[ast.stmt]:
    """Statements on the line of `like`, with names in capitals replaced by `parts`."""
    tree = ast.parse(template)
    for node in ast.walk(tree):
        ast.copy_location(node, like)
    filled: ast.Module = _Filler(parts).visit(tree)
    return filled.body


class _Finisher(ast.NodeTransformer):
    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        return _parse(node, "AT = VALUE; AT = -1; return END", VALUE=node.value or ast.Constant(0))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        return node


class _Rewriter:
    def __init__(self) -> None:
        self.count = 0
        """Of the `yield`s so far, so that those in any block have consecutive numbers."""
        self.names: list[str] = []
        self.yields: list[ast.stmt] = []

    def block(self, block: Sequence[ast.stmt]) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for suspends, group in itertools.groupby(block, yields):
            if suspends:
                made += (line for statement in group for line in self.statement(statement))
            else:
                plain = _Finisher().visit(ast.Module(copy.deepcopy([*group]), [])).body
                made += _parse(plain[0], "if not AT: PLAIN", PLAIN=plain)
        return made or [ast.Pass()]

    def statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield):
            self.count += 1
            self.yields.append(node)
            template = "if not AT: ITEM = VALUE; AT = {0}; return ITEM\nif AT == {0}: AT = 0"
            value = node.value.value or ast.Constant(None)
            return _parse(node, template.format(self.count), VALUE=value, ITEM="item.")
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.YieldFrom):
            self.names.append(name := f".{len(self.names) + 1}")
            return self.block(_parse(node, "for X in ALL: yield X", X=name, ALL=node.value.value))
        if isinstance(node, ast.With):
            return [ast.copy_location(Reentered(node.items, self.block(node.body)), node)]
        if not isinstance(node, ast.If | ast.While | ast.For):
            raise unsupported_syntax(node)
        start, body = self.count, self.block(node.body)
        inside = f"{start} < AT <= {self.count}"
        parts: dict[str, object] = {"BODY": body, "REST": self.block(node.orelse)}
        if isinstance(node, ast.For):
            self.names.append(name := f".{len(self.names) + 1}")
            parts |= {"ITEMS": name, "ALL": node.iter, "TARGET": node.target, "X": "item."}
            template = (
                "if not AT: ITEMS = BEGIN(ALL)\n"
                f"while {inside} or (not AT and (X := ADVANCE(ITEMS, END)) is not END):\n"
                "    if not AT:\n        if X is END: return END\n        TARGET = X\n"
                "    BODY\nelse: REST"
            )
            return _parse(node, template, **parts)
        head = "if" if isinstance(node, ast.If) else "while"
        template = f"{head} {inside} or (not AT and TEST): BODY\nelse: REST"
        return _parse(node, template, **parts, TEST=node.test)
