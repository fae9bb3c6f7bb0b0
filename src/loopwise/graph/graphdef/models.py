"""SavedModels and MetaGraphDefs: a graph with signatures, and a checkpoint for its variables.

The graph has a *saver*: nodes that would write and restore a checkpoint. They are never run. Which
tensor belongs to which variable is read off their edges, and then they are dropped. No path that is
stored in a file is ever used.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from loopwise.graph import limits
from loopwise.graph.graphdef import files
from loopwise.graph.graphdef.files import source_of
from loopwise.graph.schema import MetaGraphDef, Proto, SavedModel
from loopwise.graph.signatures import Signature

_NAMES = "saved_model.pb", "saved_model.pbtxt"
_CALLS = "PartitionedCall", "StatefulPartitionedCall"
_PLUMBING = "Const", "PlaceholderWithDefault", "StringJoin"
"""What the saver makes its names and paths with."""


class Model(NamedTuple):
    graph: Proto
    signatures: dict[str, Signature]
    values: dict[str, NDArray[Any]]
    """By the name of the variable's node."""


def read(path: Path) -> Model:
    """A SavedModel's folder or main file, a `.meta` file, or a GraphDef under any name."""
    is_meta = ".meta" in path.suffixes[-2:] and not path.is_dir()
    if not (is_meta or path.is_dir() or path.name in _NAMES):
        return Model(files.load_message(path), {}, {})
    try:
        meta = files.load_message(path, MetaGraphDef) if is_meta else _saved_model(path)
    except ValueError:
        with contextlib.suppress(OSError, ValueError):
            return Model(files.load_message(path), {}, {})
        raise
    if not is_meta:
        return _model(meta, path if path.is_dir() else path.parent, "variables/variables")
    prefix = path.name.rpartition(".meta")[0]
    return _model(meta, path.parent, prefix if path.with_name(f"{prefix}.index").exists() else None)


def _saved_model(path: Path) -> Proto:
    if path.is_dir():
        if not (names := [x for x in _NAMES if (path / x).exists()]):
            raise ValueError(f"the folder has no {_NAMES[0]}, so it is not a SavedModel")
        path /= names[0]
    try:
        saved = files.load_message(files.inside(path.parent, path.name), SavedModel)
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None
    return _for_serving(saved.meta_graphs)


def _for_serving(metas: Sequence[Proto]) -> Proto:
    """Of several graphs, the one with the tag "serve" and the fewest others, such as "gpu"."""
    tagged = [x for x in metas if len(metas) == 1 or "serve" in x.meta_info_def.tags]
    if not tagged:
        tags = [list(x.meta_info_def.tags) for x in metas]
        raise ValueError(f"it has graphs with the tags {tags}, and none with 'serve'")
    return min(tagged, key=lambda x: len(x.meta_info_def.tags))


def _model(meta: Proto, folder: Path, prefix: str | None) -> Model:
    graph, saver = meta.graph_def, meta.saver_def
    signatures = {
        name: Signature(_tensor_names(x.inputs), _tensor_names(x.outputs))
        for name, x in sorted(meta.signature_def.items())
        if not name.startswith("__")  # These name ops that would initialize or train.
    }
    keys = dict(_Restorer(graph).restored(saver.restore_op_name)) if prefix else {}
    found = _checkpoint(folder, prefix, set(keys.values())) if prefix and keys else {}
    if saver.filename_tensor_name:
        _drop_saver(graph, source_of(saver.filename_tensor_name)[0])
    return Model(graph, signatures, {node: found[k] for node, k in keys.items() if k in found})


def _checkpoint(folder: Path, prefix: str, keys: set[str]) -> dict[str, NDArray[Any]]:
    try:
        from loopwise.graph.graphdef import checkpoints  # A GraphDef does without its libraries.
    except ModuleNotFoundError as error:
        raise ImportError(f"checkpoints need {error.name}: install loopwise[graphdef]") from error
    return checkpoints.read(folder, prefix, keys)


def _tensor_names(infos: Mapping[str, Proto]) -> dict[str, str]:
    """A sparse or composite tensor has no one name, so each of its parts gets a key."""
    names: dict[str, str] = {}
    for key, info in sorted(infos.items()):
        if info.HasField("coo_sparse"):
            parts = info.coo_sparse.ListFields()
            names |= {f"{key}/{x.name.removesuffix('_tensor_name')}": name for x, name in parts}
        elif info.HasField("composite_tensor"):
            components = enumerate(info.composite_tensor.components)
            names |= _tensor_names({f"{key}/{k}": x for k, x in components})
        else:
            names[key] = info.name
    return names


class _Restorer:
    """Follows the op that restores a checkpoint, and the functions that it calls."""

    def __init__(self, graph: Proto) -> None:
        self._graph = graph
        self._functions = {x.signature.name: x for x in graph.library.function}
        self._room = limits.INLINED_SIZE

    def restored(self, root: str) -> Iterator[tuple[str, str]]:
        """The name of each variable's node, with that of its tensor in the checkpoint."""
        nodes = {x.name: x for x in self._graph.node}
        needed = {name: nodes[name] for name in files.needed(nodes, [root])}
        return self._assignments(needed, {name: name for name in needed}, 0)

    def _assignments(
        self, nodes: Mapping[str, Proto], outer: Mapping[str, str], depth: int
    ) -> Iterator[tuple[str, str]]:
        """`outer` gives the graph's own node for a name that stands for one here."""
        self._room -= len(nodes) + 1
        if depth > limits.NESTING or self._room < 0:
            raise ValueError("the op that restores its checkpoint makes too many calls")
        for node in nodes.values():
            given = [outer.get(source_of(x)[0], "") for x in node.input]
            callee = node.attr["f"].func.name if node.op in _CALLS else node.op
            if function := self._functions.get(callee):
                names = (x.name for x in function.signature.input_arg)
                inner = {x.name: x for x in function.node_def}
                yield from self._assignments(
                    inner, dict(zip(names, given, strict=False)), depth + 1
                )
            elif node.op in ("Assign", "AssignVariableOp") and len(given) > 1 and given[0]:
                yield from ((given[0], key) for key in _key(nodes, node.input[1]))


def _key(nodes: Mapping[str, Proto], text: str) -> list[str]:
    """The name in the checkpoint, if `text` is a result of `RestoreV2`."""
    for _ in range(limits.NESTING):
        name, index = source_of(text)
        if (node := nodes.get(name)) is None or node.op != "Identity" or not node.input:
            break
        text = node.input[0]
    if node is None or node.op != "RestoreV2" or len(node.input) < 2 or index is None:
        return []
    names = nodes.get(source_of(node.input[1])[0])
    keys = names.attr["value"].tensor.string_val if names else []
    return [key.decode(errors="replace") for key in keys[index : index + 1]]


def _drop_saver(graph: Proto, filename: str) -> None:
    """All that depends on the checkpoint's path, and the constants that only those nodes use."""
    nodes, users = {x.name: x for x in graph.node}, defaultdict[str, set[str]](set)
    for node in graph.node:
        for text in node.input:
            users[source_of(text)[0]].add(node.name)
    pending, dropped = [filename], set()
    while pending:
        if (name := pending.pop()) in nodes and name not in dropped:
            dropped.add(name)
            pending += users[name]
            for source in (source_of(x)[0] for x in nodes[name].input):
                users[source].discard(name)
                if source in nodes and nodes[source].op in _PLUMBING and not users[source]:
                    pending.append(source)
    files.drop_nodes(graph, dropped)
