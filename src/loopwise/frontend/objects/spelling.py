"""The characters that `str`, `repr`, `format` and `%` give for run-time values.

Templates and format specs are constants, so they are parsed here, and real Python tries each on a
sample to raise its own errors. Floats are refused: their shortest digits are not reproduced.
"""

import re
import string
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import numbers, protocol, strings
from loopwise.frontend.trace import control, failures
from loopwise.frontend.trace.model import type_of
from loopwise.library.python.strings import building, writing

_SPEC = re.compile(
    r"(?:(?P<fill>.)?(?P<align>[<>=^]))?(?P<sign>[-+ ]?)(?P<alternate>#?)(?P<zero>0?)(?P<width>\d*)"
    r"(?P<separator>[,_]?)(?:\.(?P<precision>\d+))?(?P<kind>[sbodxX]?)",
    re.DOTALL,
)
_PERCENT = re.compile(
    r"%(?:\((?P<key>[^()]*)\))?"
    r"(?P<field>(?P<flags>[-+ #0]*)(?P<width>\d*)(?P<precision>\.\d*)?(?P<kind>.?))"
)
CONVERSIONS: dict[str, Callable[[object], str]] = {"s": str, "r": repr, "a": ascii}


def refuse(what: str) -> NoReturn:
    raise UnsupportedError(
        f"{what} can be printed or raised, but compiled code cannot read its characters.",
        "Return the values, and format them outside the compiled function.",
    )


def joined(*parts: object) -> object:
    if protocol.is_concrete(parts):
        return failures.attempt("".join, parts)
    if len(parts) == 1:
        return converted(str, parts[0])
    return protocol.call(building.concatenated, *parts)


@control.forks
def converted(function: Callable[[object], str], x: object) -> object:
    """`function(x)`, for one of the `CONVERSIONS`."""
    kind = type_of(x)
    if protocol.is_concrete(x):
        return failures.attempt(function, x)
    if kind in (bool, np.bool_):
        return _by_truth(x, lambda y: function(kind(y)))
    if issubclass(kind, str) and function is str:
        return strings.Text(str, strings.as_text(x).codes)
    if issubclass(kind, str):
        before, _, after = function(kind("7")).partition("'7'")
        return joined(before, protocol.call(writing.quoted, x, function is ascii), after)
    if issubclass(kind, int | np.integer):
        before, _, after = function(kind(7)).partition("7")
        return joined(*filter(None, [before]), _numeral(x, "d"), *filter(None, [after]))
    refuse(f"The text of {protocol.a_type_name(x)} that depends on the data")


def _by_truth(x: object, spell: Callable[[bool], str]) -> object:
    return control.branch(protocol.truth(x), lambda: spell(True), lambda: spell(False))


def _numeral(x: object, *style: str) -> object:
    wide = np.uint64 if type_of(x) is np.uint64 else np.int64
    return protocol.call(writing.numeral, protocol.call(wide, x), *style)


@control.forks
def formatted(x: object, spec: object = "") -> object:
    """`format(x, spec)`."""
    spec, kind = protocol.specialize(spec, "A format spec"), type_of(x)
    assert isinstance(spec, str)
    if protocol.is_concrete(x):
        return failures.attempt(format, x, spec)
    if kind in (bool, np.bool_):
        return _by_truth(x, lambda y: failures.attempt(format, kind(y), spec))
    if not issubclass(kind, str | int | np.integer):
        refuse(f"The text of {protocol.a_type_name(x)} that depends on the data")
    failures.attempt(format, kind(1), spec)
    if not (parts := _SPEC.fullmatch(spec)):
        refuse(f"A value in the format `{spec}`")
    fill, kept = parts["fill"] or parts["zero"] or " ", 0
    if issubclass(kind, str):
        align, made = parts["align"] or "<", converted(str, x)
        if parts["precision"]:
            made = protocol.item(made, slice(int(parts["precision"])))
    else:
        align = parts["align"] or ("=" if parts["zero"] else ">")
        if parts["separator"] and (fill, align) == ("0", "="):
            refuse(f"A value in the format `{spec}`")
        style, plus = parts["kind"] or "d", parts["sign"].strip("-")
        prefix = f"0{style}" if parts["alternate"] and style != "d" else ""
        made = _numeral(x, style, prefix, plus, parts["separator"])
        if align == "=":
            has_sign = bool(plus) or protocol.call(bool, protocol.binary("lt", x, 0))
            kept = protocol.binary("add", len(prefix), has_sign)
    if not parts["width"]:
        return made
    return protocol.call(building.padded, made, int(parts["width"]), fill, align, kept)


def field(x: object, conversion: str | None, spec: object) -> object:
    """Of an f-string."""
    return formatted(
        converted(CONVERSIONS[conversion], x) if conversion in CONVERSIONS else x, spec
    )


def by_braces(template: object, /, *args: object, **kwargs: object) -> object:
    """`template.format(*args, **kwargs)`."""
    text = protocol.specialize(template, "A template")
    parts: list[object] = []
    parsed: list[Any] = failures.attempt(lambda: [*string.Formatter().parse(text)])
    outline = "".join(f"{{{name}}}" for _, name, _, _ in parsed if name is not None)
    if re.search(r"[.\[]", outline) or any("{" in (spec or "") for _, _, spec, _ in parsed):
        refuse("A template with a nested field, an attribute or an index")
    failures.attempt(outline.format, *[0] * len(args), **dict.fromkeys(kwargs, 0))
    in_turn = iter(args)
    for literal, name, spec, conversion in parsed:
        parts.append(literal)
        if name is not None:
            failures.attempt(string.Formatter().convert_field, 0, conversion)
            x = args[int(name)] if name.isdecimal() else kwargs[name] if name else next(in_turn)
            parts.append(field(x, conversion, spec))
    return joined(*parts)


@control.forks
def by_percent(template: object, values: object) -> object:
    """`template % values`."""
    text = protocol.specialize(template, "A template")
    if issubclass(type_of(values), tuple | dict) and not isinstance(values, tuple | dict):
        refuse("A template filled from a container whose length depends on the data")
    given = values if isinstance(values, tuple) else (values,)
    fields = [x for x in _PERCENT.finditer(text) if x[0] != "%%"]
    if any(x["kind"] in "*(hlL" or (not x["key"]) == isinstance(values, dict) for x in fields):
        refuse(f"The template `{text}`, filled in this way,")
    blanks = dict.fromkeys(values, 0) if isinstance(values, dict) else (0,) * len(given)
    failures.attempt(text.__mod__, blanks)
    parts: list[object] = []
    end, in_turn = 0, iter(given)
    for found in fields:
        x = protocol.item(values, found["key"]) if found["key"] else next(in_turn)
        parts += text[end : found.start()] % (), _percent_field(found, x)
        end = found.end()
    return joined(*parts, text[end:] % ())


@control.forks
def _percent_field(found: re.Match[str], x: object) -> object:
    flags, width, precision, kind = found.group("flags", "width", "precision", "kind")
    if protocol.is_concrete(x):
        return failures.attempt(f"%{found['field']}".__mod__, (x,))
    if kind in CONVERSIONS:
        spec = f"{'<' if '-' in flags else '>'}{width}{f'.0{precision[1:]}' if precision else ''}"
        return field(x, kind, spec)
    if issubclass(type_of(x), str) or numbers.is_number(x):
        failures.attempt(f"%{kind}".__mod__, type_of(x)(1))
    if kind not in "diuoxX" or precision or not numbers.is_number(x):
        refuse(f"{protocol.a_type_name(x).capitalize()} in the format `{found[0]}`")
    sign = "+" if "+" in flags else " " if " " in flags else ""
    layout = f"<{sign}" if "-" in flags else f"0={sign}" if "0" in flags else sign
    spec = f"{layout}{'#' * ('#' in flags)}{width}{kind if kind in 'oxX' else 'd'}"
    return formatted(x if issubclass(type_of(x), np.integer) else protocol.call(int, x), spec)
