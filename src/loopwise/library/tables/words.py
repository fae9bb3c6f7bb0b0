"""A column of strings or of categories, as codes into a vocabulary. A missing item is -1."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from loopwise.library.held import Held, refuse
from loopwise.library.intrinsics import Array, is_real, refuse_unless
from loopwise.library.tables import indexes
from loopwise.library.tables.columns import Column

_NO_CODE = -2
_NO_REGEX = "For plain text pass regex=False. Join several tests with `|`."
_OTHER_CATEGORIES = (
    "Columns whose categories differ, or differ in order, cannot be compared.",
    "Convert them with astype(str) outside the function.",
)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    words: Array
    """There is at least one."""
    order: Array
    """The codes, with their words ascending."""
    kind: str
    """One of "strings", "categories" and "ordered"."""
    holds: str
    """Either "text" or "numbers"."""
    gap: str
    """What a missing item is: "nan", "None", or "str" for the NaN of pandas' dtype of that name.

    It is empty if there are none, and "either" if some are None and others NaN.
    """
    fill: str
    """The same, for what `shift` brings in."""

    def with_gap(self, gap: str) -> "Vocabulary":
        return Vocabulary(self.words, self.order, self.kind, self.holds, gap, self.fill)

    def is_like(self, other: "Vocabulary") -> bool:
        if self.holds != other.holds or len(self.words) != len(other.words):
            return False
        return all(self.words[k] == other.words[k] for k in range(len(self.words)))

    def code(self, word: Any) -> Any:
        is_right_kind = isinstance(word, str) if self.holds == "text" else is_real(word)
        if isinstance(word, Held) or not is_right_kind:
            return _NO_CODE
        low, high = 0, len(self.order) - 1
        while low < high:
            middle = (low + high) // 2
            if self.words[self.order[middle]] < word:
                low = middle + 1
            else:
                high = middle
        return self.order[low] if self.words[self.order[low]] == word else _NO_CODE


def _ordering(test: Callable[..., Any]) -> Any:
    def apply(self: "Words", other: Any) -> Any:
        if self._coding.kind != "ordered" or isinstance(other, Held):
            refuse("This comparison of strings or categories", self, "Use `==` or `isin`.")
        code = self._coding.code(other)
        refuse_unless(code >= 0, "This value is not among the categories.", "Give one that is.")
        return self._numbers(test(self._data, code) & ~self._missing())

    return apply


class Words(Column):
    _rewrite = "Compare it with `==` or `isin`, or take its items one at a time."

    def _missing(self) -> Array:
        return self._data < 0

    def _keys(self) -> Array:
        if self._coding.kind != "strings":
            return self._data.astype(np.int64)
        return np.argsort(self._coding.order)[self._data]

    def _item(self, x: Any, is_pythons: bool) -> Any:
        coding = self._coding
        if coding.gap == "either":
            cause = "After `shift`, a missing item of this column may be None or NaN."
            refuse_unless(x >= 0, cause, "Test isna() first, or use astype(str) outside.")
        elif coding.gap and x < 0:
            return None if coding.gap == "None" else np.nan
        word = coding.words[x]
        return word.item() if is_pythons and coding.holds == "numbers" else word

    def _array(self) -> Array:
        if self._coding.gap:
            cause = "Strings or categories with missing values cannot be made into an array."
            refuse_unless(not self._missing().any(), cause, "Use dropna() first.")
        return self._coding.words[self._data]

    @property
    def values(self) -> Array:
        """An array of strings can only be indexed and iterated, which pandas' own does alike."""
        if self._coding.holds != "text":
            refuse("`values`, for categories,", self, "Use to_numpy().")
        return self._array()

    def _matches(self, label: Any) -> Array:
        return self._data == np.int64(self._coding.code(label))

    def _among(self, value: Any) -> Array:
        if self._coding.gap and not isinstance(value, str):
            cause = "`isin` cannot be compiled with a missing value."
            refuse_unless(value is not None and value == value, cause, "Use isna().")
        return self._matches(value)

    def _equal(self, other: Any) -> Array:
        if isinstance(other, Words) and self._coding.kind == other._coding.kind == "strings":
            self._index._require_equal(other._index)
            found = ~(self._missing() | other._missing())
            for k in range(len(self)):
                found[k] &= self._coding.words[self._data[k]] == other._coding.words[other._data[k]]
            return found
        if isinstance(other, Words) and self._coding.kind == other._coding.kind:
            self._index._require_equal(other._index)
            refuse_unless(self._coding.is_like(other._coding), *_OTHER_CATEGORIES)
            return (self._data == other._data) & ~self._missing()
        if not (other is None or isinstance(other, str) or is_real(other)):
            refuse("This comparison of strings or categories", self, self._rewrite)
        return self._matches(other)

    def __eq__(self, other: Any) -> Any:
        return self._numbers(self._equal(other))

    def __ne__(self, other: Any) -> Any:
        return self._numbers(~self._equal(other))

    eq, ne = __eq__, __ne__
    __lt__, __le__ = _ordering(operator.lt), _ordering(operator.le)
    __gt__, __ge__ = _ordering(operator.gt), _ordering(operator.ge)

    def shift(self, periods: int = 1) -> Self:
        gap, fill = self._coding.gap, self._coding.fill
        coding = self._coding.with_gap(fill if gap in ("", fill) else "either")
        return self.__class__(self._shifted(self._data, periods, -1), self._index, coding)

    def dropna(self) -> Self:
        kept = self._select(~self._missing())
        return self.__class__(kept._data, kept._index, self._coding.with_gap(""))

    def _best(self, is_least: bool) -> Any:
        if self._coding.kind == "categories":
            refuse("An extreme of categories that have no order", self, "Use astype(str) outside.")
        return super()._best(is_least)

    def _extreme(self, is_least: bool) -> Any:
        refuse_unless(self.count() > 0, "This Series has no extreme.", "Test count() first.")
        return self._coding.words[self._data[self._best(is_least)]]

    def min(self) -> Any:
        return self._extreme(True)

    def max(self) -> Any:
        return self._extreme(False)

    @property
    def str(self) -> "_Text":
        if self._coding.holds != "text":
            refuse("`str`, with categories that are numbers,", self, "Use astype(str) outside.")
        return _Text(self)


class _Text:
    def __init__(self, column: Words) -> None:
        self._column = column

    def _each(self, function: Callable[[Any], Any], fill: Any) -> Any:
        column = self._column
        found = np.full(len(column), fill)
        for k, code in enumerate(column._data):
            if code >= 0:
                found[k] = function(column._coding.words[code])
        return column._numbers(found)

    def _require_present(self, rewrite: str) -> None:
        cause = "This method of `str` cannot be compiled for missing values."
        refuse_unless(not self._column._missing().any(), cause, rewrite)

    def _test(self, function: Callable[[Any], bool], na: Any) -> Any:
        if na is None and self._column._coding.gap != "str":
            self._require_present("Pass na=False, or use dropna() first.")
        if not isinstance(na, bool | None):
            refuse("`na` that is not a bool", self._column, "Pass na=False or na=True.")
        return self._each(function, bool(na))

    def len(self) -> Any:
        self._require_present("Use dropna() first.")
        return self._each(len, 0)

    def startswith(self, pat: Any, na: Any = None) -> Any:
        return self._test(lambda word: word.startswith(pat), na)

    def endswith(self, pat: Any, na: Any = None) -> Any:
        return self._test(lambda word: word.endswith(pat), na)

    def contains(self, pat: Any, *, na: Any = None, regex: bool = True) -> Any:
        if regex:
            cause = "`str.contains` cannot be compiled for a regular expression."
            refuse_unless(not any(x in pat for x in ".^$*+?{}[]\\|()"), cause, _NO_REGEX)
        return self._test(lambda word: pat in word, na)

    def __getattr__(self, name: str) -> Any:
        refuse(f"`str.{name}`", self._column, "Take its items one at a time.")

    def __getitem__(self, key: Any) -> Any:
        refuse("`str[...]`", self._column, "Take its items one at a time.")


indexes.COLUMNS["words"] = Words
