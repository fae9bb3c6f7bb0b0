"""Attributes, to and from their messages. What has no meaning here is kept as `Foreign`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from loopwise.graph import limits
from loopwise.graph.foreign import Foreign
from loopwise.graph.graphdef import tensors
from loopwise.graph.nodes import TensorShape
from loopwise.graph.schema import DATA_TYPES, REFERENCE, AttrValue, Proto
from loopwise.graph.signatures import REPEATED
from loopwise.graph.values import Opaque


class Decoder:
    """Decodes the attributes of one file, and keeps its constants within the limit."""

    def __init__(self) -> None:
        self._constant_bytes = 0

    def attributes(self, messages: Mapping[str, Proto]) -> dict[str, Any]:
        """Without the notes to TensorFlow's own runtime, whose names start with `_`."""
        kept = (name for name in sorted(messages) if name[:1] != "_" or name == REPEATED)
        return {name: self.value(messages[name]) for name in kept}

    def value(self, message: Proto) -> Any:
        kind = message.WhichOneof("value")
        if kind is None:
            return Foreign("an attribute without a value", b"")
        if kind != "list":
            return self._item(kind, getattr(message, kind))
        fields = message.list.ListFields()
        return tuple(self._item(field.name, x) for field, items in fields for x in items)

    def _item(self, kind: str, item: Any) -> Any:
        match kind:
            case "type" if item % REFERENCE in tensors.DTYPES:
                return tensors.DTYPES[item % REFERENCE]
            case "i" | "f" | "b":
                return item
            case "s":
                return item.decode(errors="surrogateescape")
            case "shape":
                return TensorShape(tensors.decode_shape(item))
            case "tensor" if tensors.is_decodable(item):
                self._reserve(tensors.decoded_bytes(item))
                return tensors.decode_tensor(item)
            case "type":
                description = f"dtype {_dtype_name(item)}"
            case "tensor":
                description = f"a constant of dtype {_dtype_name(item.dtype)}"
            case _:
                description = f"an attribute of the kind {kind!r}"
        return Foreign(description, AttrValue(**{kind: item}).SerializeToString(deterministic=True))

    def _reserve(self, size: int) -> None:
        self._constant_bytes += size
        if self._constant_bytes > limits.CONSTANT_BYTES:
            raise ValueError(
                f"with this constant of {size:,} bytes, the graph's constants pass the limit of "
                f"{limits.CONSTANT_BYTES:,} bytes"
            )


def _dtype_name(number: int) -> str:
    return DATA_TYPES.get(number % REFERENCE, f"number {number}").lower()


def encode(value: Any, message: Proto) -> None:
    match value:
        case tuple() | list():
            message.list.SetInParent()
            for x in value:
                encode(x, item := AttrValue())
                kind = item.WhichOneof("value")
                getattr(message.list, kind).append(getattr(item, kind))
        case np.dtype() | Opaque():
            message.type = tensors.dtype_number(value)
        case bool() | np.bool_():
            message.b = bool(value)
        case int() | np.integer():
            message.i = int(value)
        case float() | np.floating():
            message.f = float(value)
        case str():
            message.s = value.encode(errors="surrogateescape")
        case TensorShape():
            tensors.encode_shape(value.dims, message.shape)
        case np.ndarray():
            tensors.encode_tensor(value, message.tensor)
        case Foreign():
            message.MergeFromString(value.encoded)
        case _:
            raise ValueError(f"GraphDef has no attribute for {value!r}")
