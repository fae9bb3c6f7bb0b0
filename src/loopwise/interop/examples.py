"""`lw.examples`, and the other mapped arguments whose examples are not the rows of an array."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.interop import arrays, generators, sequences
from loopwise.library.ragged import Ragged
from loopwise.library.sources import Columns, Source


class Examples(Sequence[Any]):
    """Items that `vmap` takes one to an example. They are read afresh at each call."""

    def __init__(self, items: Iterable[Any]) -> None:
        must_be_listed = isinstance(items, Iterable) and not isinstance(items, Sequence)
        self.items: Any = list(items) if must_be_listed else items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, key: Any) -> Any:
        return Examples(self.items[key]) if isinstance(key, slice) else self.items[key]

    def columns(self) -> Columns:
        return Columns(_columns(list(self.items), ""), np.empty(len(self), bool))

    def arrays(self) -> Iterator[Any]:
        """All those in the items."""
        return (x for item in self.items for x in nests.leaves(item) if isinstance(x, np.ndarray))

    def __repr__(self) -> str:
        return f"<{len(self)} examples>"


def as_source(x: Any) -> Source | Columns | None:
    """For a mapped argument. None if it is not one of these."""
    if isinstance(x, Source | Columns):
        return x
    if isinstance(x, Examples):
        return x.columns()
    return generators.as_source(x) or _list_column(x)


def _columns(items: list[Any], path: str) -> Any:
    """`path` leads from an item of the user's to these."""
    if not items:
        return Ragged.from_rows([])
    if all(x is None for x in items):
        return None
    if found := generators.as_source(items):
        return found
    if all(type(x) is np.ndarray for x in items) or all(map(sequences.is_list_of_numbers, items)):
        return _arrays(items, path)
    parts = [*map(nests.nest_contents, (nests.in_order_of(items[0], x) for x in items))]
    for k, part in enumerate(parts):
        if (part and part.layout) != (parts[0] and parts[0].layout):
            raise ValueError(
                f"item {k}{path} of the examples is {_describe(items[k])}, but item 0{path} is "
                f"{_describe(items[0])}; all must be nested alike"
            )
    if parts[0]:
        layout = parts[0].layout
        keys: Any = range(layout.keys) if isinstance(layout.keys, int) else layout.keys
        fields = zip(keys, zip(*(part.items for part in parts if part), strict=True), strict=True)
        return layout.build([_columns([*field], f"{path}[{key!r}]") for key, field in fields])
    if (simple := sequences.convert(items)) is not None:
        return simple
    for k, x in enumerate(items):
        if isinstance(x, np.ndarray) and isinstance(items[0], np.ndarray):
            arrays.require_plain_array(x, f"Item {k}{path} of the examples")
        elif len({*map(type, items)}) == 1:
            raise UnsupportedError(
                f"Each item{path} of the examples is {_describe(x)}, which cannot be mapped.",
                "Make them numbers, strings or NumPy arrays, in tuples, dicts or dataclasses.",
            )
        elif type(x) is not type(items[0]):
            raise UnsupportedError(
                f"Item {k}{path} of the examples is {_describe(x)}, and item 0{path} is "
                f"{_describe(items[0])}. Those cannot be mapped together.",
                "Give each place in the items one kind: numbers, strings, or NumPy arrays.",
            )
    return _arrays(items, path)


def _arrays(items: list[Any], path: str) -> Any:
    rows = [np.asarray(x) for x in items]
    typical = next((k for k, row in enumerate(rows) if row.size), 0)
    for k, row in enumerate(rows):
        if row.ndim != rows[0].ndim:
            raise ValueError(
                f"item {k}{path} of the examples has {row.ndim} axes, but item 0{path} has "
                f"{rows[0].ndim}; reshape them to as many"
            )
        differs = row.dtype != rows[typical].dtype and row.dtype.kind != "U"
        if differs and isinstance(items[k], np.ndarray):
            raise UnsupportedError(
                f"Item {k}{path} of the examples has dtype {row.dtype}, but item {typical}{path} "
                f"has {rows[typical].dtype}.",
                "Convert them to one dtype, as in [x.astype(float) for x in items].",
            )
    return np.stack(rows) if len({row.shape for row in rows}) == 1 else Ragged.from_rows(rows)


def _describe(x: Any) -> str:
    if isinstance(x, dict):
        return f"a dict with the keys {[*x]}"
    return f"a {type(x).__name__}" + (f" of {len(x)}" if isinstance(x, tuple | list) else "")


def _list_column(x: Any) -> Ragged | None:
    """A column of Arrow or Polars whose items are lists."""
    polars, arrow = sys.modules.get("polars"), sys.modules.get("pyarrow")
    if polars and isinstance(x, polars.Series) and x.dtype == polars.List:
        values, lengths = x.filter(x.list.len() > 0).explode(), x.list.len()
        if lengths.null_count() or values.null_count():
            raise ValueError("the lists have nulls, which an array cannot hold: fill or drop them")
        offsets = np.concatenate([[0], np.cumsum(lengths.to_numpy(), dtype=np.int64)])
        return Ragged(values.to_numpy(), offsets)
    if arrow and isinstance(x, arrow.Array | arrow.ChunkedArray) and arrays.has_arrow_lists(x):
        return Ragged.from_arrow(x)
    return None
