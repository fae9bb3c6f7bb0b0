"""The IR as bytes, for another process to compile, or to tell whether it has been compiled.

Each value, op, region and callee is pickled by itself and named by a number in the others, so the
depth of the pickle does not grow with the program. Nothing of the user's goes along: a primitive
travels as its name, and a message stays behind and travels as its number and location.
"""

import functools
import io
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loopwise.errors import Location
from loopwise.ir.core import (
    PRIMITIVES,
    Callee,
    Function,
    Message,
    Op,
    Primitive,
    Region,
    Value,
    constant,
)

_NODES = Value, Op, Region, Callee
MessageMaker: TypeAlias = Callable[[int, Location | None, bool], Message]
"""Gives what takes the place of the message with a number, a location and `is_refusal`."""


class Packed(NamedTuple):
    code: bytes
    messages: list[Message]
    """In the order of their numbers."""


def pack(function: Function) -> Packed:
    """Equal programs give equal bytes."""
    stream = io.BytesIO()
    packer = _Packer(stream)
    packer.dump(function)
    for node in packer.nodes:  # Which grows meanwhile.
        packer.dump(_fields(node))
    return Packed(stream.getvalue(), packer.messages)


def unpack(code: bytes, message: MessageMaker) -> Function:
    unpacker = _Unpacker(io.BytesIO(code), functools.cache(message))
    function: Function = unpacker.load()
    for node in unpacker.nodes:
        for name, value in unpacker.load().items():
            setattr(node, name, value)
    return function


def _fields(node: Any) -> dict[str, Any]:
    """All but what only tracing, building and differentiating need."""
    if isinstance(node, Callee):
        return {"function": node.function, "original": node.original}
    fields = {name: getattr(node, name) for name in node.__slots__}
    return fields | {"shared": {}} if isinstance(node, Region) else fields


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.nodes: list[Any] = []
        self.messages: list[Message] = []
        self.numbers: dict[Any, int] = {}

    def number(self, x: Any, table: list[Any]) -> int:
        if x not in self.numbers:
            self.numbers[x] = len(table)
            table.append(x)
        return self.numbers[x]

    def persistent_id(self, x: Any) -> tuple[type, Any] | None:
        if isinstance(x, Primitive):
            return Primitive, x.name
        if isinstance(x, np.dtype):  # Equal ones need not be one object, which pickle would show.
            return np.dtype, x.str
        if isinstance(x, Message):
            return Message, (self.number(x, self.messages), x.location, x.is_refusal)
        if isinstance(x, Value) and x.const is not None and not x.shape:
            return object, x.const
        return (type(x), self.number(x, self.nodes)) if isinstance(x, _NODES) else None


class _Unpacker(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, message: MessageMaker) -> None:
        super().__init__(stream)
        self.message = message
        self.nodes: list[Any] = []

    def persistent_load(self, reference: tuple[type, Any]) -> Any:
        kind, key = reference
        if kind is Primitive:
            return PRIMITIVES[key]
        if kind is np.dtype:
            return np.dtype(key)
        if kind is Message:
            return self.message(*key)
        if kind is object:
            return constant(key)
        if key == len(self.nodes):
            self.nodes.append(object.__new__(kind))
        return self.nodes[key]
