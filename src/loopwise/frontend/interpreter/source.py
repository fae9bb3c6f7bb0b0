"""Finding the syntax tree of a function, and making sure that it is the code that was loaded."""

import ast
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from loopwise.frontend import limits
from loopwise.interop import prompts, sources
from loopwise.provenance import provenance

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_IGNORED = {"NOP", "RESUME", "EXTENDED_ARG", "PUSH_NULL", "PRECALL", "CACHE", "NOT_TAKEN"}
"""Instructions that come and go with how the rest of a module was compiled."""


def definition(function: FunctionType) -> Definition | None:
    """None if there is no source, or if the source has changed since it was loaded."""
    code = function.__code__
    if _is_too_long(code):
        raise limits.TooLarge  # Parsing it would take seconds.
    for text in _texts(function):
        if found := _find(code, code.co_firstlineno, text, provenance(function).is_ours):
            return found
    return None


def typed_lines(function: FunctionType) -> Sequence[str]:
    """Those of the text that it was typed in, which `linecache` does not have under its file."""
    code = function.__code__
    texts = sources.typed(code) if code.co_filename.startswith("<") else ()
    return next((x.split("\n") for x in texts if _find(code, code.co_firstlineno, x, False)), ())


def _texts(function: FunctionType) -> Iterator[str]:
    """Those that may hold its source: its file as last read and as it is now, or what was typed."""
    code = function.__code__
    yield "".join(linecache.getlines(code.co_filename, function.__globals__))
    linecache.checkcache(code.co_filename)
    yield "".join(linecache.getlines(code.co_filename, function.__globals__))
    yield from sources.typed(code)


def _is_too_long(code: CodeType) -> bool:
    """Counts its operators and calls, and the stores and pops with which statements end."""
    opcodes = code.co_code[::2]
    operations, statements = (
        sum(opcodes.count(dis.opmap[name]) for name in names.split())
        for names in ("BINARY_OP CALL COMPARE_OP", "STORE_FAST STORE_SUBSCR STORE_ATTR POP_TOP")
    )
    if statements > limits.STATEMENTS:  # One may have several stores.
        statements = len({line for _, _, line in code.co_lines()})
    return operations > limits.OPS or statements > limits.STATEMENTS


@functools.lru_cache(maxsize=1024)
def _find(code: CodeType, line: int, text: str, trusted: bool) -> Definition | None:
    candidates = [node for node in _definitions(text).get(line, ()) if _name(node) == code.co_name]
    if trusted and len(candidates) == 1:
        return candidates[0]
    recompiled = [x for x in _compiled(text, prompts.enclosure(code)) if x.co_firstlineno == line]
    if not candidates or not (code in recompiled or _is_equivalent(code, recompiled, candidates)):
        return None
    if len(candidates) == 1:
        return candidates[0]
    # Of several lambdas on one line, take the innermost whose body holds every instruction.
    spans = spans_of(code)
    holders = [x for x in candidates if holds([x.body if isinstance(x, ast.Lambda) else x], spans)]
    return holders[-1] if holders and spans else None


def _is_equivalent(code: CodeType, others: list[CodeType], candidates: list[Definition]) -> bool:
    # pytest compiles `assert` statements in its own way, so those cannot be compared.
    asserts = [node for found in candidates for node in ast.walk(found) if type(node) is ast.Assert]
    skipped = {
        number
        for node in (asserts if _rewritten_by_pytest(code) else ())
        for number in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }
    loaded = _fingerprint(code, skipped)
    return any(_fingerprint(other, skipped) == loaded for other in others)


def _name(node: Definition) -> str:
    return node.name if isinstance(node, ast.FunctionDef) else "<lambda>"


def spans_of(code: CodeType) -> list[Any]:
    """Where its instructions are in the source."""
    return [span for span in code.co_positions() if span[2] or span[3]]


def holds(nodes: Sequence[ast.expr | ast.stmt], spans: list[Any]) -> bool:
    """Whether all the spans lie within these consecutive nodes."""
    first = nodes[0].lineno, nodes[0].col_offset
    last = nodes[-1].end_lineno, nodes[-1].end_col_offset
    return all(first <= (top, left) and (end, right) <= last for top, end, left, right in spans)


def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@functools.lru_cache(maxsize=128)
def _definitions(text: str) -> dict[int, list[Definition]]:
    """By first line, which is that of the first decorator; outer ones first."""
    found: dict[int, list[Definition]] = {}
    tree = _parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            _mangle(node)
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(first, []).append(node)
    return found


def _mangle(owner: ast.ClassDef) -> None:
    """Spell private names, like `self.__x`, as Python does inside a class."""
    for node in ast.walk(owner):
        for field in ("attr", "id", "arg"):
            name = getattr(node, field, None)
            if isinstance(name, str) and name.startswith("__") and not name.endswith("__"):
                setattr(node, field, f"_{owner.name.lstrip('_')}{name}")


@functools.lru_cache(maxsize=32)
def _compiled(text: str, enclosure: str) -> list[CodeType]:
    tree: Any = _parse(text)
    if enclosure:
        body, tree = tree.body, _parse(enclosure)
        tree.body[0].body += body
    try:
        with warnings.catch_warnings(action="ignore"):
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            return list(nested(compile(tree, "<source>", "exec", flags, True)))
    except SyntaxError:
        return []


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code` and that of every function in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _rewritten_by_pytest(code: CodeType) -> bool:
    return any("@pytest_ar" in inner.co_names for inner in nested(code))


def _fingerprint(code: CodeType, skipped: set[int]) -> tuple[Any, ...]:
    """What the instructions name and where they stand, whatever their exact encoding."""
    marks = set()
    for inner in nested(code):
        instructions = list(dis.get_instructions(inner))
        spans = {x.offset: x.positions and x.positions.lineno for x in instructions}
        for instruction in instructions:
            span, name, argument = instruction.positions, instruction.opname, instruction.argval
            if not span or not span.end_col_offset or span.lineno in skipped or name in _IGNORED:
                continue
            if instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs:
                argument = None if skipped else spans.get(argument)
            if skipped and (argument is None or "FAST" in name):
                continue  # These merge with their neighbours, which may be in an `assert`.
            text = sorted(map(repr, argument)) if isinstance(argument, frozenset) else argument
            kind = "" if instruction.opcode in dis.hasname else name
            marks.add((span, kind, "" if isinstance(text, CodeType) else repr(text)))
    count = code.co_argcount + code.co_kwonlyargcount
    return code.co_name, code.co_varnames[:count], marks
