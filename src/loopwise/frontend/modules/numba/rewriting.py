"""Rewriting a function's syntax tree, so that its operators and calls follow Numba's rules.

A rule stands in the tree as a constant, so it needs no name in the function's scope.
"""

import ast
import copy
import functools
from collections.abc import Callable
from typing import Any

from loopwise.frontend.interpreter.expressions import OPERATORS
from loopwise.frontend.interpreter.source import Definition
from loopwise.frontend.interpreter.syntax import Syntax
from loopwise.frontend.modules.numba import arithmetic, parallel
from loopwise.frontend.modules.numba.parallel import applying
from loopwise.frontend.trace import control


@functools.lru_cache(maxsize=1024)
def rewritten(
    definition: Definition, call: Callable[..., object], *, checks: bool, is_parallel: bool
) -> Syntax:
    """Each call becomes `call(checks, name, function, ...)`, with the name that it is made by."""
    tree = copy.deepcopy(definition)
    unchecked = parallel.rewrite(tree) if is_parallel and type(tree) is ast.FunctionDef else set()
    return Syntax(ast.fix_missing_locations(_Rewriter(call, checks, unchecked).visit(tree)))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, call: Callable[..., object], checks: bool, unchecked: set[ast.AST]) -> None:
        self.call, self.checks, self.unchecked = call, checks, unchecked

    def visit(self, node: ast.AST) -> Any:
        outer, self.checks = self.checks, self.checks and node not in self.unchecked
        self.generic_visit(node)
        found, self.checks = self.rewrite(node), outer
        return ast.copy_location(found, node)

    def rewrite(self, node: ast.AST) -> ast.AST:
        checks = self.checks
        match node:
            case ast.BinOp(left, op, right):
                return applying(arithmetic.binary, OPERATORS[type(op)], checks, left, right)
            case ast.UnaryOp(op, operand) if type(op) is not ast.Not:
                return applying(arithmetic.unary, OPERATORS[type(op)], operand)
            case ast.Compare(left, ops, others) if all(type(op) in OPERATORS for op in ops):
                first, *rest = (
                    applying(control.forks(arithmetic.typed), x) for x in (left, *others)
                )
                return ast.Compare(first, ops, [*rest])
            case ast.AugAssign(ast.Name(name) as target, op, value):
                old = ast.Name(name, ast.Load())
                new = applying(arithmetic.in_place, OPERATORS[type(op)], checks, old, value)
                return ast.Assign([target], new)
            case ast.Subscript(owner, key, ast.Store() as context):
                return ast.Subscript(applying(arithmetic.Target, owner, checks), key, context)
            case ast.Call(function, args, keywords) if type(function) is not ast.Constant:
                name = getattr(function, "attr", None) or getattr(function, "id", "")
                made = applying(self.call, checks, name, function, *args)
                return ast.Call(made.func, made.args, keywords)
        return node
