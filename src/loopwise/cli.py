"""The `loopwise` command: describe, run or draw a GraphDef file.

It exits with 0, with 1 after an error in the graph or the data, or with 2 after one in its usage.
"""

import argparse
import collections
import os
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from loopwise.errors import InternalError, UnsupportedError
from loopwise.graph import Graph, Node, Output, load
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import PLACEHOLDERS, output_count
from loopwise.graph.replacing import replacing
from loopwise.graph.running import ENGINES
from loopwise.version import __version__

LISTED = 40
"""The most inputs, outputs or loops that `info` lists."""


def main(argv: Sequence[str] | None = None) -> int:
    flags = _parser().parse_args(argv)
    try:
        flags.action(load(flags.file), flags)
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
        "graph", help="describe, run or draw a TensorFlow GraphDef file"
    )
    actions = graph.add_subparsers(required=True)

    def action(function: Any, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(function.__name__.lstrip("_"), help=summary)
        command.add_argument("file", type=Path, metavar="FILE", help="a .pb or .pbtxt file")
        command.set_defaults(action=function)
        return command

    action(_info, "list the inputs, outputs, loops and ops")
    run = action(_run, "compute outputs")
    run.add_argument(
        "--feed",
        action="append",
        default=[],
        metavar="NAME=FILE.npy|FILE.npz",
        help="the value of one input, or an archive of values named after the inputs; repeatable",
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
    inputs = [Output(node) for node in nodes if node.op in PLACEHOLDERS]
    loops = collections.Counter(filter(None, map(graph._loops_around, nodes)))
    ops = sorted(collections.Counter(node.op for node in nodes).items())
    print(f"nodes: {len(nodes):,}")
    _section("inputs", [f"{x.name}  {_dtype(x)}  {_shape(x)}" for x in inputs])
    _section("outputs", [f"{x.name}  {_dtype(x)}" for x in _results(graph)])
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


def _dtype(x: Output) -> str:
    try:
        return str(x.dtype.name)
    except (UnsupportedError, ValueError):
        return "unknown dtype"


def _shape(x: Output) -> str:
    return "any shape" if x.shape is None else str(x.shape)


def _printable(text: str) -> str:
    """A file's names must not steer the terminal."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)


def _results(graph: Graph) -> list[Output]:
    """The outputs of the nodes that nothing uses, apart from the leavings of control flow."""
    used = {x.node for node in graph.nodes for x in node.inputs if x is not None}
    used.update(x for node in graph.nodes for x in node.control_inputs)
    last = [
        node
        for node in graph.nodes
        if node not in used
        and node.op not in PLACEHOLDERS
        and (node.op not in OPERATIONS or output_count(node))
        and len(graph._loops_around(node)) <= (node.op == "Exit")
        and not _is_pivot(node)
    ]
    return [Output(node) for node in [node for node in last if node.op != "Exit"] or last]


def _is_pivot(node: Node) -> bool:
    """Whether it only marks a side of a conditional, and so is dead when the other is taken."""
    source = next(iter(node.inputs), None) if node.op == "Identity" else None
    return (node if source is None else source.node).op == "Switch"


def _run(graph: Graph, flags: argparse.Namespace) -> None:
    fetches = flags.fetch or [x.name for x in _results(graph)]
    if not fetches:
        raise ValueError("the graph has no evident outputs: name some with --fetch")
    path = flags.output
    if path and path.suffix != ".npz" and (path.suffix != ".npy" or len(fetches) != 1):
        raise ValueError(f"{path} must end in .npz, or in .npy if there is just one result")
    feeds: dict[str, Any] = {}
    for name, value in (pair for text in flags.feed for pair in _read(text).items()):
        if feeds.setdefault(name, value) is not value:
            raise ValueError(f"{name!r} is fed twice")
    results = dict(zip(fetches, graph.run(fetches, feeds, flags.engine), strict=True))
    if path:
        _write(path, results)
    else:
        for name, value in results.items():
            print(f"{_printable(name)} = {value}")


def _read(feed: str) -> Mapping[str, Any]:
    is_archive = feed.endswith(".npz") and ("=" not in feed or os.path.exists(feed))
    name, _, path = ("", "", feed) if is_archive else feed.partition("=")
    if not path or not (name or is_archive):
        raise ValueError(f"--feed takes NAME=FILE.npy or FILE.npz, not {feed!r}")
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
