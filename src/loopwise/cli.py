"""The `loopwise` command: describe, run or draw a graph in one of TensorFlow's files.

It exits with 0, with 1 after an error in the graph or the data, or with 2 after one in its usage.
"""

import argparse
import ast
import collections
import contextlib
import os
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from loopwise.errors import InternalError, UnsupportedError
from loopwise.graph import Graph, Output, load, signatures, state
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.raising.function import stated_shape
from loopwise.graph.replacing import replacing
from loopwise.graph.running import ENGINES
from loopwise.version import __version__

LISTED = 40
"""The most inputs, outputs or loops that `info` lists."""


def main(argv: Sequence[str] | None = None) -> int:
    flags = _parser().parse_args(argv)
    try:
        flags.action(load(flags.file, flags.signature), flags)
    except InternalError:
        raise
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # A graph's nodes may raise anything that NumPy does.
        parts = [str(error) or type(error).__name__, *getattr(error, "__notes__", ())]
        print("loopwise: error:", _printable(" ".join(" ".join(parts).split())), file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="loopwise", description="A loop compiler for NumPy code.")
    parser.add_argument("--version", action="version", version=f"loopwise {__version__}")
    graph = parser.add_subparsers(required=True).add_parser(
        "graph", help="describe, run or draw a TensorFlow GraphDef or SavedModel"
    )
    actions = graph.add_subparsers(required=True)

    def action(function: Any, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(function.__name__.lstrip("_"), help=summary)
        command.add_argument(
            "file",
            type=Path,
            metavar="FILE",
            help="a .pb, .pbtxt or .meta file, or a SavedModel folder",
        )
        command.add_argument("--signature", metavar="NAME", help="which of a model's to use")
        command.set_defaults(action=function)
        return command

    action(_info, "list the inputs, outputs, signatures, variables, loops and ops")
    run = action(_run, "compute outputs")
    run.add_argument(
        "--feed",
        action="append",
        default=[],
        metavar="NAME=VALUE|NAME=FILE.npy|FILE.npz",
        help="one input, such as x=2.5, or an archive of values named after the inputs; repeatable",
    )
    run.add_argument(
        "--fetch",
        action="append",
        metavar="NAME",
        help="an output to compute; repeatable (default: those that `info` lists)",
    )
    run.add_argument("--engine", choices=ENGINES, default="auto")
    run.add_argument("-o", "--output", type=Path, help="a .npz, or for one result .npy, to write")
    draw = action(_draw, "draw the nodes and edges")
    draw.add_argument(
        "-o", "--output", type=Path, help="a .svg, .png, .pdf or .dot to write (default: print DOT)"
    )
    return parser


def _info(graph: Graph, flags: argparse.Namespace) -> None:
    nodes = graph.nodes
    inputs, outputs = (map(graph.output, names) for names in (graph.inputs, graph.outputs))
    loops = collections.Counter(filter(None, map(graph._loops_around, nodes)))
    ops = sorted(collections.Counter(node.op for node in nodes).items())
    print(f"nodes: {len(nodes):,}")
    _section("inputs", [f"{x.name}  {_dtype(x)}  {_shape(x)}" for x in inputs])
    _section("outputs", [f"{x.name}  {_dtype(x)}" for x in outputs])
    if graph.signatures:
        _section("signatures", [f"{k}  {_call(x)}" for k, x in graph.signatures.items()])
    if variables := [state.stand_in(x.handle.node) for x in graph.variables.values()]:
        _section("variables", [f"{x.node.name}  {_dtype(x)}  {_shape(x)}" for x in variables])
    _section("loops", [f"{' > '.join(path)}  {count} nodes" for path, count in loops.items()])
    for title, is_known in ("ops", True), ("unsupported ops", False):
        if counts := [f"{op} {count}" for op, count in ops if (op in OPERATIONS) is is_known]:
            print(_printable(f"{title}: {', '.join(counts)}"))


def _section(title: str, lines: Sequence[str]) -> None:
    print(f"{title}:" if lines else f"{title}: none")
    for line in lines[:LISTED]:
        print(f"  {_printable(line)}")
    if len(lines) > LISTED:
        print(f"  and {len(lines) - LISTED:,} more")


def _call(signature: signatures.Signature) -> str:
    return " -> ".join(f"({', '.join(side)})" for side in signature)


def _dtype(x: Output) -> str:
    try:
        return str(x.dtype.name)
    except (UnsupportedError, ValueError):
        return "unknown dtype"


def _shape(x: Output) -> str:
    shape = stated_shape(x)
    return "any shape" if shape is None else str(shape)


def _printable(text: str) -> str:
    """A file's names must not steer the terminal."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)


def _run(graph: Graph, flags: argparse.Namespace) -> None:
    """A model's inputs and outputs also go by the keys that its signature gives them."""
    keys = signatures.Signature({}, {})
    if graph.signatures:
        keys = signatures.choose(graph, graph.signatures, flags.signature)
    fetches = flags.fetch or [*keys.outputs] or graph.outputs
    if not fetches:
        raise ValueError(
            "the graph has no evident outputs: name some with --fetch, or a --signature"
        )
    path = flags.output
    if path and path.suffix != ".npz" and (path.suffix != ".npy" or len(fetches) != 1):
        raise ValueError(f"{path} must end in .npz, or in .npy if there is just one result")
    feeds: dict[str, Any] = {}
    for name, value in (pair for text in flags.feed for pair in _read(text).items()):
        if feeds.setdefault(keys.inputs.get(name, name), value) is not value:
            raise ValueError(f"{name!r} is fed twice")
    outputs = [keys.outputs.get(name, name) for name in fetches]
    results = dict(zip(fetches, graph.run(outputs, feeds, flags.engine), strict=True))
    if path:
        _write(path, results)
    else:
        for name, value in results.items():
            print(f"{_printable(name)} = {value}")


def _read(feed: str) -> Mapping[str, Any]:
    is_archive = feed.endswith(".npz") and ("=" not in feed or os.path.exists(feed))
    name, _, path = ("", "", feed) if is_archive else feed.partition("=")
    if not path or not (name or is_archive):
        raise ValueError(f"--feed takes NAME=VALUE, NAME=FILE.npy or FILE.npz, not {feed!r}")
    with contextlib.suppress(SyntaxError, ValueError):  # A file's name is no literal.
        return {name: ast.literal_eval(path)}
    with open(path, "rb") as file:
        try:
            if not is_archive:
                return {name: np.lib.format.read_array(file, allow_pickle=False)}
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except (EOFError, ValueError, zipfile.BadZipFile) as error:
            kind = ".npz" if is_archive else ".npy"
            raise ValueError(f"cannot read {path} as a {kind} file of numbers: {error}") from None


def _write(path: Path, results: Mapping[str, Any]) -> None:
    def write(file: IO[bytes], value: Any) -> None:
        array = np.asarray(value)
        plain = array.astype(bytes) if array.dtype.kind == "O" else array
        np.lib.format.write_array(file, plain, allow_pickle=False)

    with replacing(path) as file:
        if path.suffix == ".npy":
            return write(file, *results.values())
        with zipfile.ZipFile(file, "w") as archive:  # np.savez would take "file" as its keyword.
            for name, value in results.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    write(member, value)


def _draw(graph: Graph, flags: argparse.Namespace) -> None:
    picture, path = graph.draw(), flags.output
    if path is None:
        print(picture.source, end="")
        return
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("dot", "gv", "pdf", "png", "svg"):
        raise ValueError(f"{path} must end in .svg, .png, .pdf or .dot")
    contents = picture.source.encode() if kind in ("dot", "gv") else picture.pipe(format=kind)
    with replacing(path) as file:
        file.write(contents)
