"""Interpreting expressions."""

import ast
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from loopwise import ops
from loopwise.frontend.interpreter import functions, syntax
from loopwise.frontend.interpreter.frames import Frame
from loopwise.frontend.interpreter.handlers import Handlers
from loopwise.frontend.objects import (
    growing,
    iterators,
    numbers,
    protocol,
    rows,
    sites,
    table,
    text,
)
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.library.python import growth, iteration

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.MatMult: "matmul"},
    **{ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}

_READERS = {
    *(f"builtins.{name}" for name in ("all", "any", "len", "max", "min", "sum")),
    *(f"numpy.{name}" for name in ("array", "asarray", "max", "mean", "min", "prod", "sum")),
}
"""The functions that take a list of numbers as they would an array, and keep no hold on it."""
_MAKERS = {
    *(ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp),
    *(ast.Call, ast.BinOp, ast.UnaryOp, ast.Subscript),
}
"""The expressions that may make a container."""

_handlers = Handlers()
_handles = _handlers.register


def evaluate(frame: Frame, node: ast.expr) -> object:
    if type(node) not in _MAKERS:
        return _handlers.of(node)(frame, node)
    since = state.now()
    return sites.settle(_handlers.of(node)(frame, node), node, since)


def condition(frame: Frame, node: ast.expr) -> Test:
    """`bool(node)`, where the operands of `and` and `or` matter only for their truth."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return control.negation(condition(frame, node.operand))
    if not isinstance(node, ast.BoolOp):
        return protocol.truth(evaluate(frame, node))
    combine = control.both if isinstance(node.op, ast.And) else control.either

    def chain(parts: Sequence[ast.expr]) -> Test:
        first = condition(frame, parts[0])
        return combine(first, lambda: chain(parts[1:])) if parts[1:] else first

    return chain(node.values)


@_handles(ast.Constant)
def _constant(frame: Frame, node: ast.Constant) -> object:
    return node.value


@_handles(ast.Name)
def _name(frame: Frame, node: ast.Name) -> object:
    return frame.load(node.id)


@_handles(ast.NamedExpr)
def _walrus(frame: Frame, node: ast.NamedExpr) -> object:
    value = evaluate(frame, node.value)
    frame.store(node.target.id, value)
    return value


@_handles(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> object:
    return protocol.attribute(evaluate(frame, node.value), node.attr)


@_handles(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> object:
    owner, key = evaluate(frame, node.value), evaluate(frame, node.slice)
    frame.at(node)
    return protocol.item(owner, key)


@_handles(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> object:
    return slice(*(part and evaluate(frame, part) for part in (node.lower, node.upper, node.step)))


# Operators


@_handles(ast.BinOp)
def _binary(frame: Frame, node: ast.BinOp) -> object:
    left, right = evaluate(frame, node.left), evaluate(frame, node.right)
    frame.at(node)
    return protocol.binary(OPERATORS[type(node.op)], left, right)


@_handles(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> object:
    if isinstance(node.op, ast.Not):
        return numbers.boolean(condition(frame, node))
    return protocol.unary(OPERATORS[type(node.op)], evaluate(frame, node.operand))


def _short_circuit(first: object, rest: Callable[[], Any], stop_if: bool) -> object:
    test = control.as_flag(protocol.truth(first))
    return control.branch(test if stop_if else ops.invert(test), lambda: first, rest)


@_handles(ast.BoolOp)
def _and_or(frame: Frame, node: ast.BoolOp) -> object:
    def chain(parts: Sequence[ast.expr]) -> object:
        first = evaluate(frame, parts[0])
        if not parts[1:]:
            return first
        return _short_circuit(first, lambda: chain(parts[1:]), isinstance(node.op, ast.Or))

    return chain(node.values)


@_handles(ast.Compare)
def _compare(frame: Frame, node: ast.Compare) -> object:
    def chain(left: object, k: int) -> object:
        op, right = node.ops[k], evaluate(frame, node.comparators[k])
        if type(op) in OPERATORS:
            result = protocol.binary(OPERATORS[type(op)], left, right)
        else:
            is_identity = isinstance(op, ast.Is | ast.IsNot)
            test = (
                protocol.identical(left, right) if is_identity else protocol.contains(right, left)
            )
            result = numbers.boolean(
                control.negation(test) if isinstance(op, ast.IsNot | ast.NotIn) else test
            )
        if k + 1 == len(node.ops):
            return result
        return _short_circuit(result, lambda: chain(right, k + 1), stop_if=False)

    return chain(evaluate(frame, node.left), 0)


@_handles(ast.IfExp)
def _conditional(frame: Frame, node: ast.IfExp) -> object:
    return control.branch(
        condition(frame, node.test),
        lambda: evaluate(frame, node.body),
        lambda: evaluate(frame, node.orelse),
    )


# Displays


def _items(frame: Frame, nodes: Sequence[ast.expr]) -> list[object]:
    items = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += iterators.as_list(evaluate(frame, node.value))
        else:
            items.append(evaluate(frame, node))
    return items


@_handles(ast.Tuple)
def _tuple(frame: Frame, node: ast.Tuple) -> object:
    return _display(frame, node.elts, tuple)


def _display(frame: Frame, nodes: Sequence[ast.expr], kind: type) -> object:
    items: Any = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items = _followed_by(items, growing.collect(evaluate(frame, node.value)))
        elif isinstance(items, list):
            items.append(evaluate(frame, node))
        else:
            items = _followed_by(items, containers.track([evaluate(frame, node)]))
    if isinstance(items, list):
        return containers.track(items) if kind is list else tuple(items)
    return growing.collect(items, kind)


def _followed_by(items: object, more: object) -> object:
    return protocol.binary("add", containers.track(items) if type(items) is list else items, more)


@_handles(ast.List)
def _list(frame: Frame, node: ast.List) -> object:
    return _display(frame, node.elts, list)


@_handles(ast.Set)
def _set(frame: Frame, node: ast.Set) -> object:
    items = _display(frame, node.elts, tuple)
    is_folded = len(node.elts) > 2 and all(
        type(x) in (ast.Constant, ast.UnaryOp) for x in node.elts
    )
    if is_folded and protocol.is_concrete(items):  # Python starts from a frozenset, in its order.
        return protocol.call(set, frozenset(protocol.specialize(items)))
    return protocol.call(set, items)


@_handles(ast.Dict)
def _dict(frame: Frame, node: ast.Dict) -> object:
    pairs: object = []
    for key, value in zip(node.keys, node.values, strict=True):
        if key and isinstance(pairs, list):
            pairs.append((evaluate(frame, key), evaluate(frame, value)))
        elif key:
            pairs = _followed_by(
                pairs, containers.track([(evaluate(frame, key), evaluate(frame, value))])
            )
        else:
            more = protocol.attribute(protocol.call(dict, evaluate(frame, value)), "items")
            pairs = _followed_by(pairs, growing.collect(protocol.call(more)))
    return protocol.call(dict, tuple(pairs) if isinstance(pairs, list) else pairs)


@_handles(ast.JoinedStr)
def _f_string(frame: Frame, node: ast.JoinedStr) -> object:
    return text.text(text.joined, *(evaluate(frame, part) for part in node.values))


@_handles(ast.FormattedValue)
def _field(frame: Frame, node: ast.FormattedValue) -> object:
    value = evaluate(frame, node.value)
    spec = evaluate(frame, node.format_spec) if node.format_spec else ""
    return text.text(text.formatted, value, chr(max(node.conversion, 0)), spec)


# Functions


_VARIADIC = {
    zip: growing.unzipped,
    max: growth.largest,
    min: growth.smallest,
    itertools.chain: iteration.flattened,
}
"""What takes, as one list, a number of arguments that is known only at run time."""


def _variadic(function: object, args: Sequence[ast.expr]) -> object:
    is_starred = any(type(x) is ast.Starred for x in args)
    return is_starred and next((y for x, y in _VARIADIC.items() if x is function), None)


@_handles(ast.Call)
def _call(frame: Frame, node: ast.Call) -> object:
    function, kwargs = evaluate(frame, node.func), {}
    if (
        node.args
        and isinstance(first := node.args[0], ast.ListComp)
        and table.name_of(function) in _READERS
    ):
        args = [_comprehension(frame, first, only_read=True), *_items(frame, node.args[1:])]
    elif not frame.is_library and (variadic := _variadic(function, node.args)):
        args = [_display(frame, node.args, list)]
        function, args = (function, args[0]) if type(args[0]) is list else (variadic, args)
    else:
        args = _items(frame, node.args)
    for keyword in node.keywords:
        value = evaluate(frame, keyword.value)
        for name, item in (
            {keyword.arg: value} if keyword.arg else protocol.call(dict, value)
        ).items():
            if name in kwargs:
                failures.fail(TypeError(f"got multiple values for keyword argument '{name}'"))
            kwargs[name] = item
    frame.at(node)
    if function is super and not args:
        args = [frame.load("__class__"), frame.load(frame.syntax.positional[0])]
    if not frame.is_library and node in frame.syntax.repeated_calls:
        functions.expect_repeats(function)
    result = protocol.call(function, *args, **kwargs)
    frame.at(node)
    return containers.usable(result)


@_handles(ast.Lambda)
def closure(frame: Frame, node: ast.Lambda | ast.FunctionDef) -> object:
    defaults = tuple(evaluate(frame, default) for default in node.args.defaults)
    keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    named = {name.arg: evaluate(frame, default) for name, default in keywords if default}
    return functions.Closure.inside(frame, syntax.syntax_of(node), defaults, named)


@_handles(ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
def _comprehension(frame: Frame, node: syntax.Comprehension, only_read: bool = False) -> object:
    iterable = evaluate(frame, node.generators[0].iter)
    frame.at(node)
    items = protocol.call(functions.Closure.inside(frame, syntax.syntax_of(node), (), {}), iterable)
    most = protocol.of(iterable).known_length() if len(node.generators) == 1 else None
    items.count = None if node.generators[0].ifs else most
    if isinstance(node, ast.ListComp):
        frame.at(node)
        return (
            growing.of(items)
            if sites.is_general(node)
            else rows.comprehension(items, most, only_read)
        )
    collect = {ast.SetComp: set, ast.DictComp: dict}.get(type(node))
    return protocol.call(collect, items) if collect else items
