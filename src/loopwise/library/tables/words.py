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
    """What a missing item is: "nan" or "None". It is empty if there are none."""

    def code(self, word: Any) -> Any:
        if isinstance(word, Held) or not (
            isinstance(word, str) if self.holds == "text" else is_real(word)
        ):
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
        if coding.gap and x < 0:
            return np.nan if coding.gap == "nan" else None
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
        return self._array() if self._coding.holds == "text" else self._no_values()

    def _no_values(self) -> Array:
        refuse("`values`, for categories,", self, "Use to_numpy().")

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
        old = self._coding
        coding = Vocabulary(old.words, old.order, old.kind, old.holds, old.gap or "nan")
        return self.__class__(self._shifted(self._data, periods, -1), self._index, coding)

    def dropna(self) -> Self:
        old, kept = self._coding, self._select(~self._missing())
        coding = Vocabulary(old.words, old.order, old.kind, old.holds, "")
        return self.__class__(kept._data, kept._index, coding)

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
        if self._coding.holds != "text" or self._coding.gap:
            refuse("`str`, with missing values or numbers,", self, "Use dropna() first.")
        return _Text(self)


class _Text:
    def __init__(self, column: Words) -> None:
        self._column = column

    def _each(self, function: Callable[[Any], Any], dtype: Any = bool) -> Any:
        found = np.zeros(len(self._column), dtype)
        for k, word in enumerate(self._column):
            found[k] = function(word)
        return self._column._numbers(found)

    def len(self) -> Any:
        return self._each(len, np.int64)

    def startswith(self, pat: Any) -> Any:
        return self._each(lambda word: word.startswith(pat))

    def endswith(self, pat: Any) -> Any:
        return self._each(lambda word: word.endswith(pat))

    def contains(self, pat: Any, *, regex: bool = True) -> Any:
        if regex:
            cause = "`str.contains` cannot be compiled for a regular expression."
            refuse_unless(not any(x in pat for x in ".^$*+?{}[]\\|()"), cause, "Pass regex=False.")
        return self._each(lambda word: pat in word)

    def __getattr__(self, name: str) -> Any:
        refuse(f"`str.{name}`", self._column, "Take its items one at a time.")

    def __getitem__(self, key: Any) -> Any:
        refuse("`str[...]`", self._column, "Take its items one at a time.")


indexes.COLUMNS["words"] = Words
