"""The elements of a tensor array, a tensor list or a stack, as the token executor keeps them.

They lie in an immutable trie of wide nodes, and a write copies one path of at most seven. So a
copy shares everything and a write takes constant time, whichever older versions are still in use.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from loopwise.graph.operations.arguments import Integers
from loopwise.graph.values import PartialShape, may_equal
from loopwise.library.intrinsics import Array

BITS = 5
WIDTH = 1 << BITS
BLANK: tuple[Any, ...] = (None,) * WIDTH


class Trie(NamedTuple):
    """A map from indices to values, in which None stands for all that is absent."""

    root: Any = None
    shift: int = 0
    """The bits of an index below those that choose a child of the root."""

    def get(self, index: int) -> Any:
        node, shift = self
        if index >> shift >= WIDTH:
            return None
        while node is not None and shift >= 0:
            node, shift = node[(index >> shift) % WIDTH], shift - BITS
        return node

    def set(self, index: int, value: Any) -> Trie:
        root, shift = self
        while index >> shift >= WIDTH:
            root, shift = [root, *BLANK[1:]], shift + BITS
        root = list(root or BLANK)
        node = root
        for level in range(shift, 0, -BITS):
            slot = (index >> level) % WIDTH
            node[slot] = list(node[slot] or BLANK)
            node = node[slot]
        node[index % WIDTH] = value
        return Trie(root, shift)

    def below(self, size: int) -> Trie:
        """Without the indices from `size` on."""
        root, shift = self
        slot, rest = divmod(size, 1 << shift)
        if root is None or slot >= WIDTH:
            return self
        last = Trie(root[slot], shift - BITS).below(rest).root if rest else None
        return Trie([*root[:slot], last, *BLANK[slot + 1 :]], shift)

    def items(self, start: int = 0) -> Iterator[tuple[int, Any]]:
        for slot, child in enumerate(self.root or ()):
            if child is not None and self.shift:
                yield from Trie(child, self.shift - BITS).items(start + (slot << self.shift))
            elif child is not None:
                yield start + slot, child


def unwritten_shape(*hints: PartialShape) -> Integers:
    """The shape of an element that was never written. Each length is the first that is given."""
    shapes = [shape for shape in hints if shape is not None]
    if len({*map(len, shapes)}) > 1:
        raise ValueError(f"an element cannot have all of the shapes {shapes}")
    sizes = [[n for n in axis if n is not None] for axis in zip(*shapes, strict=True)]
    if not shapes or not all(sizes):
        raise ValueError("the shape of an element that was never written is not known")
    return tuple(axis[0] for axis in sizes)


class Storage:
    """A sequence of arrays that threads may write. An element never written reads as zeros.

    The operations check indices, and use nothing but the public names here. So compiled code runs
    them on another class with the same names.
    """

    are_alike = False
    """Whether all elements are known to have one shape."""

    def __init__(self, size: int, dtype: Any, shape: PartialShape, growable: bool) -> None:
        self.size = size
        self.dtype = dtype
        self.shape = shape
        """What is known beforehand of the shape of every element."""
        self.growable = growable
        self._elements = Trie()
        self._originals = Trie()
        """For zeros made in the image of other elements: those, which give them their shapes."""
        self._last_shape: Integers | None = None
        self._adds = False
        self._gradients: dict[str, Storage] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def read(self, index: int, shape: PartialShape) -> Array:
        element = self._elements.get(index)
        if element is not None:
            return element
        original = self._originals.get(index)
        if isinstance(original, Storage):
            return original.zeros_like()
        known = self._known_shape(shape) if original is None else np.shape(original)
        return self._zeros(known)

    def write(self, index: int, value: Array) -> None:
        shape = () if isinstance(value, Storage | bytes) else value.shape
        if shape != self._last_shape and not may_equal(shape, self.shape):
            raise ValueError(f"expected an element of shape {self.shape}, not {shape}")
        if isinstance(self.dtype, np.dtype) and value.dtype != self.dtype:
            raise TypeError(f"expected an element of dtype {self.dtype}, not {value.dtype}")
        with self._lock:
            if self._adds and (before := self._elements.get(index)) is not None:
                value = before + value
            self._elements = self._elements.set(index, value)
            self._last_shape = shape
            self.size = max(self.size, index + 1)

    def gather(self, indices: Array, shape: PartialShape) -> Array:
        if len(indices) == 0:
            return self._zeros((0, *self._known_shape(shape)))
        return np.stack([self.read(index, shape) for index in indices.tolist()])

    def scatter(self, indices: Array, values: Array) -> None:
        self._last_shape = self._last_shape if len(indices) else values.shape[1:]
        for index, value in zip(indices.tolist(), values, strict=True):
            self.write(index, value)

    def resize(self, size: int) -> None:
        with self._lock:
            self._elements = self._elements.below(size)
            self._originals = self._originals.below(size)
            self.size = size

    def copy(self) -> Storage:
        other = Storage(self.size, self.dtype, self.shape, self.growable)
        other._elements, other._originals = self._elements, self._originals
        other._last_shape = self._last_shape
        return other

    def zeros_like(self) -> Storage:
        zeros = self.copy()
        if self._elements.root is not None:
            zeros._elements, zeros._originals = Trie(), self._elements
        return zeros

    def gradient(self, source: str) -> Storage:
        """The cotangents of these elements, to which writes add. Each `source` has its own."""
        with self._lock:
            if source not in self._gradients:
                self._gradients[source] = self.zeros_like()
                self._gradients[source]._adds = True
            return self._gradients[source]

    def __add__(self, other: Storage) -> Storage:
        if self.size != other.size:
            raise ValueError(f"cannot add lists of {self.size} and {other.size} elements")
        total = self.copy()
        total._adds = True
        for index, value in other._elements.items():
            total.write(index, value)
        return total.copy()

    def _known_shape(self, hint: PartialShape) -> Integers:
        return unwritten_shape(self.shape, hint, self._last_shape)

    def _zeros(self, shape: Integers) -> Array:
        if not isinstance(self.dtype, np.dtype):
            raise ValueError(f"an element of dtype {self.dtype.value} was never written")
        return np.zeros(shape, self.dtype)
