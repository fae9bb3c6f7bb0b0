"""Messages on disk, in the binary or the text format."""

import io
import json
import os
import textwrap
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from loopwise.graph import limits
from loopwise.graph.replacing import replacing
from loopwise.graph.schema import GraphDef, MetaGraphDef, Proto, SavedModel
from loopwise.graph.searching import reached

TEXT_SUFFIXES = frozenset({".pbtxt", ".prototxt", ".textproto", ".txt", ".txtpb"})


def inside(folder: Path, name: str) -> Path:
    """A file of a model. A link must not lead out of its folder, nor a pipe make loading wait."""
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(os.path.realpath(folder)):
        raise ValueError("it is a link that leads out of the model's folder")
    if not path.is_file():
        raise ValueError("it is missing, or not a regular file")
    return path


def source_of(text: str) -> tuple[str, int | None]:
    """The node and the output that an input names. A control input has no output."""
    name, *rest = text.removeprefix("^").split(":")
    index = int(rest[-1]) if rest and rest[-1].isdecimal() else 0
    return name, None if text.startswith("^") else index


def needed(nodes: Mapping[str, Proto], inputs: Iterable[str]) -> Collection[str]:
    """The names of the `nodes` that these inputs depend on."""

    def sources(inputs: Iterable[str]) -> list[str]:
        return [name for name, _ in map(source_of, inputs) if name in nodes]

    return reached(sources(inputs), lambda name: sources(nodes[name].input))


def drop_nodes(graph: Proto, names: Collection[str]) -> None:
    if names:
        graph.node.sort(key=lambda node: node.name in names)
        del graph.node[sum(node.name not in names for node in graph.node) :]


def load_message(path: Path, kind: Proto = GraphDef) -> Proto:
    """The suffix is only a hint, since TensorFlow writes text by default, under any name."""
    _check_size(path.stat().st_size)
    data = path.read_bytes()
    if not data:
        raise ValueError("the file is empty")
    likely, other = (_parse_text, _parse_binary) if _is_text(path) else (_parse_binary, _parse_text)
    try:
        return _checked(likely(data, kind))
    except ValueError as error:
        try:
            return _checked(other(data, kind))
        except ValueError:
            raise ValueError(f"it is truncated, or not a {kind.__name__} ({error})") from None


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


def _parse_binary(data: bytes, kind: Proto) -> Proto:
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise ValueError(str(error)) from None


def _parse_text(data: bytes, kind: Proto) -> Proto:
    """Like JSON, the text starts in ASCII, so its first bytes tell which form of Unicode it is."""
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    try:
        return text_format.Parse(text, kind(), allow_unknown_field=kind is not GraphDef)
    except text_format.ParseError as error:
        place, _, rest = str(error).partition(" : ")  # The rest may quote a very long line.
        raise ValueError(textwrap.shorten(f"at {place}: {rest[-200:]}", 300)) from None
    except RecursionError:
        raise ValueError("its messages nest too deeply") from None


def _checked(message: Proto) -> Proto:
    """Many files of other kinds parse without complaint, as fields that are not known."""
    metas = message.meta_graphs if isinstance(message, SavedModel) else [message]
    if not metas:
        raise ValueError("it has no graph")
    for meta in metas:
        _check_nodes(meta.graph_def if isinstance(meta, MetaGraphDef) else meta)
    return message


def _check_nodes(message: Proto) -> None:
    if not message.node and not message.HasField("versions"):
        raise ValueError("it has no nodes")
    for k, node in enumerate(message.node):
        if not node.name or not node.op:
            raise ValueError(f"node {node.name or k!r} has no {'op' if node.name else 'name'}")
