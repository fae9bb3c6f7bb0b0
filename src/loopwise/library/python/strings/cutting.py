"""Shorter strings from longer ones."""

import operator

from loopwise.library.intrinsics import Array, Scalar, codes_of, growing, text_of
from loopwise.library.python.strings import searching
from loopwise.library.python.strings.tables import passes
from loopwise.library.registry import implements

_RETURN, _NEWLINE = map(ord, "\r\n")


def _is_among(code: Scalar, characters: str | None) -> bool:
    if characters is None:
        return bool(passes("isspace", code))
    found = False
    for other in codes_of(characters):
        found |= bool(code == other)
    return found


def _after_run(codes: Array, start: int, characters: str | None) -> int:
    while start < len(codes) and _is_among(codes[start], characters):
        start += 1
    return start


def _before_run(codes: Array, characters: str | None) -> int:
    end = len(codes)
    while end > 0 and _is_among(codes[end - 1], characters):
        end -= 1
    return end


@implements("builtins.str.lstrip")
def lstrip(s: str, characters: str | None = None, /) -> str:
    return s[_after_run(codes_of(s), 0, characters) :]


@implements("builtins.str.rstrip")
def rstrip(s: str, characters: str | None = None, /) -> str:
    return s[: _before_run(codes_of(s), characters)]


@implements("builtins.str.strip")
def strip(s: str, characters: str | None = None, /) -> str:
    return s[_after_run(codes_of(s), 0, characters) : _before_run(codes_of(s), characters)]


@implements("builtins.str.removeprefix")
def removeprefix(s: str, prefix: str, /) -> str:
    return s[len(codes_of(prefix)) * searching.startswith(s, prefix) :]


@implements("builtins.str.removesuffix")
def removesuffix(s: str, suffix: str, /) -> str:
    return s[: len(s) - len(codes_of(suffix)) * searching.endswith(s, suffix)]


def _separator(sep: str) -> Array:
    if len(codes := codes_of(sep)) == 0:
        raise ValueError("empty separator")
    return codes


@implements("builtins.str.partition")
def partition(s: str, sep: str, /) -> tuple[str, str, str]:
    at = searching.first(codes_of(s), _separator(sep), 0, len(s))
    start, end = (at, at + len(sep)) if at >= 0 else (len(s), len(s))
    return s[:start], s[start:end], s[end:]


@implements("builtins.str.rpartition")
def rpartition(s: str, sep: str, /) -> tuple[str, str, str]:
    at = searching.last(codes_of(s), _separator(sep), 0, len(s))
    start, end = (at, at + len(sep)) if at >= 0 else (0, 0)
    return s[:start], s[start:end], s[end:]


def _pieces(codes: Array, sep: Array | None, cuts: int, step: int) -> list[str]:
    """After so many `cuts`, the rest is one piece. Each is read in the direction of `step`."""
    pieces: list[str] = growing()
    start = _after_run(codes, 0, None) if sep is None else 0
    while start < len(codes) + (sep is not None):
        end = len(codes) if len(pieces) == cuts else start
        if sep is None:
            while end < len(codes) and not passes("isspace", codes[end]):
                end += 1
        elif (end := searching.first(codes, sep, end, len(codes))) < 0:
            end = len(codes)
        pieces.append(text_of(codes[start:end][::step]))
        start = _after_run(codes, end, None) if sep is None else end + len(sep)
    return pieces


@implements("builtins.str.split")
def split(s: str, /, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    between = None if sep is None else _separator(sep)
    return _pieces(codes_of(s), between, operator.index(maxsplit), 1)


@implements("builtins.str.rsplit")
def rsplit(s: str, /, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    between = None if sep is None else _separator(sep)[::-1]
    pieces = _pieces(codes_of(s)[::-1], between, operator.index(maxsplit), -1)
    pieces.reverse()
    return pieces


@implements("builtins.str.splitlines")
def splitlines(s: str, /, keepends: bool = False) -> list[str]:
    codes, start = codes_of(s), 0
    lines: list[str] = growing()
    while start < len(codes):
        end = start
        while end < len(codes) and not passes("breaks_line", codes[end]):
            end += 1
        is_pair = end + 1 < len(codes) and codes[end] == _RETURN and codes[end + 1] == _NEWLINE
        after = end + (2 if is_pair else 1)
        lines.append(s[start : after if keepends else end])
        start = after
    return lines
