"""GraphDef messages on disk, in the binary or the text format."""

import io
import json
import textwrap
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from loopwise.graph import limits
from loopwise.graph.graphdef.schema import GraphDef, Proto
from loopwise.graph.replacing import replacing

TEXT_SUFFIXES = frozenset({".pbtxt", ".prototxt", ".textproto", ".txt", ".txtpb"})


def load_message(path: Path) -> Proto:
    """The suffix is only a hint, since TensorFlow writes text by default, under any name."""
    _check_size(path.stat().st_size)
    data = path.read_bytes()
    if not data:
        raise ValueError("the file is empty")
    likely, other = (_parse_text, _parse_binary) if _is_text(path) else (_parse_binary, _parse_text)
    try:
        return _checked(likely(data))
    except ValueError as error:
        try:
            return _checked(other(data))
        except ValueError:
            hint = ", but a SavedModel: freeze it first" if path.stem == "saved_model" else ""
            raise ValueError(f"it is truncated, or not a GraphDef{hint} ({error})") from None


def save_message(message: Proto, path: Path) -> None:
    if _is_text(path):
        data = text_format.MessageToString(message, as_utf8=False).encode()
    else:
        data = message.SerializeToString(deterministic=True)
    _check_size(len(data))
    with replacing(path) as file:
        file.write(data)


def _is_text(path: Path) -> bool:
    return path.suffix.lower() in TEXT_SUFFIXES


def _check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise ValueError(f"the file takes {size:,} bytes, and the limit is {limits.FILE_BYTES:,}")


def _parse_binary(data: bytes) -> Proto:
    try:
        return GraphDef.FromString(data)
    except DecodeError as error:
        raise ValueError(str(error)) from None


def _parse_text(data: bytes) -> Proto:
    """Like JSON, the text starts in ASCII, so its first bytes tell which form of Unicode it is."""
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    try:
        return text_format.Parse(text, GraphDef())
    except text_format.ParseError as error:
        place, _, rest = str(error).partition(" : ")  # The rest may quote a very long line.
        raise ValueError(textwrap.shorten(f"at {place}: {rest[-200:]}", 300)) from None
    except RecursionError:
        raise ValueError("its messages nest too deeply") from None


def _checked(message: Proto) -> Proto:
    """Many files of other kinds parse without complaint, as fields that are not known."""
    if not message.node and not message.HasField("versions"):
        raise ValueError("it has no nodes")
    for k, node in enumerate(message.node):
        if not node.name or not node.op:
            raise ValueError(f"node {node.name or k!r} has no {'op' if node.name else 'name'}")
    return message
