"""Check that the public models give TensorFlow's results, on both engines.

    python -m tools.check_models FOLDER

FOLDER has `half_plus_two/`, `keras_lstm/`, `cond_test.meta` and `gru_with_dropout.pb`. Each
signature runs in a TensorFlow session too. `native` cannot be fed strings, so it must refuse the
signatures that parse them.
"""

import argparse
import copy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

import loopwise as lw

v1, rng = tf.compat.v1, np.random.default_rng(0)

Case = tuple[str, lw.graph.Graph, dict, list]
"""A title, a graph, its feeds, and TensorFlow's results."""


def floats(*shape: int) -> np.ndarray:
    return rng.normal(size=shape).astype(np.float32)


def example(x: float) -> bytes:
    feature = {"x": tf.train.Feature(float_list=tf.train.FloatList(value=[x]))}
    return tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString()


def signatures(path: Path) -> Iterator[Case]:
    with v1.Session(graph=tf.Graph()) as session:
        v1.saved_model.load(session, ["serve"], str(path))
        for name in lw.graph.load(path).signatures:
            graph, feeds = lw.graph.load(path, name), {}
            for x in map(session.graph.get_tensor_by_name, graph.inputs):
                shape = [n or 3 for n in x.shape] if x.shape.rank is not None else [3]
                is_text = x.dtype == tf.string
                feeds[x.name] = [*map(example, floats(*shape))] if is_text else floats(*shape)
            yield f"{path.name} {name}", graph, feeds, session.run(graph.outputs, feeds)


def meta_graph(path: Path) -> Iterator[Case]:
    with v1.Session(graph=tf.Graph()) as session:
        v1.train.import_meta_graph(str(path))
        graph = lw.graph.load(path)
        yield path.name, graph, {}, session.run(graph.outputs)


def dropout(path: Path) -> Iterator[Case]:
    """As it is, with nothing dropped. Then, with seeds put in, with half dropped."""
    message, x = v1.GraphDef.FromString(path.read_bytes()), floats(3, 784)
    for kept, seed in (1.0, 0), (0.5, 11):
        next(node for node in message.node if node.op == "RandomUniform").attr["seed"].i = seed
        with tempfile.TemporaryDirectory() as folder:
            (seeded := Path(folder, path.name)).write_bytes(message.SerializeToString())
            graph, feeds = lw.graph.load(seeded), {"X:0": x, "keep_prob:0": kept}
        with v1.Session(graph=tf.Graph()) as session:
            tf.import_graph_def(message, name="")
            yield f"{path.name} keeping {kept}", graph, feeds, session.run(graph.outputs, feeds)


def verdict(graph: lw.graph.Graph, feeds: dict, wanted: list, engine: str) -> str:
    try:
        got = copy.deepcopy(graph).run(graph.outputs, feeds, engine)
    except lw.UnsupportedError:
        if engine == "native" and any(isinstance(x, list) for x in feeds.values()):
            return "refused, as it is fed strings"
        raise
    assert len(got) == len(wanted) > 0
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 1e-5, strict=True)
    return f"right, within {max(np.abs(a - b).max() for a, b in zip(got, wanted, strict=True)):.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder, wrong = parser.parse_args().folder, 0
    cases = [
        *signatures(folder / "half_plus_two"),
        *signatures(folder / "keras_lstm"),
        *meta_graph(folder / "cond_test.meta"),
        *dropout(folder / "gru_with_dropout.pb"),
    ]
    for name, *case in cases:
        for engine in "dataflow", "native":
            try:
                text = verdict(*case, engine)
            except Exception as error:
                wrong, text = wrong + 1, f"WRONG: {' '.join(repr(error).split())[:400]}"
            print(f"{name}, {engine}: {text}", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
