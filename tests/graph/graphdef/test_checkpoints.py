"""Loading a SavedModel without TensorFlow, and the errors when its files are damaged.

TensorFlow wrote `saved/affine`. Its variables are `w = [1, 2]` and `b = 0.5`. The signature
"serving_default" gives `y = w * x + b`, and "bump" adds `step` to `b`.
"""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import loopwise as lw
from loopwise.cli import main

pytest.importorskip("google.protobuf")

from loopwise.graph import schema
from loopwise.graph.graphdef import checkpoints

INDEX, SHARD = "variables/variables.index", "variables/variables.data-00000-of-00001"


@pytest.fixture
def model(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "saved/affine", tmp_path / "affine"))


def predict(g):
    return g.run(g.outputs, {g.inputs[0]: [10, 10]})[0].tolist()


def test_signatures_share_the_variables(model):
    g = lw.graph.load(model)
    assert predict(g) == predict(lw.graph.load(model / "saved_model.pb")) == [10.5, 20.5]
    bump = g.signatures["bump"]
    assert lw.graph.load(model, "bump").inputs == [bump.inputs["step"]]
    g.run(bump.outputs["b"], {bump.inputs["step"]: 1})
    assert predict(g) == predict(pickle.loads(pickle.dumps(g))) == [11.5, 21.5]


@pytest.mark.parametrize("name", ["copy.pbtxt", "saved_model.pb", "copy.meta"])
def test_a_saved_graph_has_the_present_values(model, name):
    g = lw.graph.load(model)
    g.run(g.variables["b"].assign(0))
    g.save(model / name)
    again = lw.graph.load(model / name)
    assert [x.name for x in again.nodes] == [x.name for x in g.nodes]
    assert again.run(g.outputs, {g.inputs[0]: [1, 1]})[0].tolist() == [1, 2]


def test_the_command_line_takes_keys(model, capsys):
    np.save(model / "step.npy", 2.0)
    assert main(["graph", "info", str(model)]) == 0
    text = capsys.readouterr().out
    assert "signatures:\n  bump  (step) -> (b)\n  serving_default  (x) -> (y)\n" in text
    assert "  w  float32  (2,)\n" in text and "unsupported" not in text
    run = ["graph", "run", str(model), "--feed", f"step={model / 'step.npy'}", "--signature"]
    assert main([*run, "bump"]) == 0 and capsys.readouterr().out == "b = 2.5\n"
    assert main([*run, "hop"]) == 1
    assert "no signature 'hop', only 'bump', 'serving_default'" in capsys.readouterr().err


@pytest.mark.parametrize("name", [INDEX, SHARD, "saved_model.pb"])
def test_a_truncated_or_missing_file_is_named(model, name):
    data = (model / name).read_bytes()
    for size in len(data) - 1, len(data) // 2, 3:
        (model / name).write_bytes(data[:size])
        with pytest.raises(ValueError, match=f"{name}.*truncated"):
            lw.graph.load(model)
    (model / name).unlink()
    with pytest.raises(ValueError, match=name):
        lw.graph.load(model)


@pytest.mark.parametrize("name", [INDEX, SHARD])
def test_no_damaged_byte_changes_a_value(model, name):
    data, keys = (model / name).read_bytes(), {"w/.ATTRIBUTES/VARIABLE_VALUE"}
    errors = []
    for k in range(len(data)):
        (model / name).write_bytes(data[:k] + bytes([data[k] ^ 0x41]) + data[k + 1 :])
        try:
            (value,) = checkpoints.read(model, "variables/variables", keys).values()
        except ValueError as error:
            errors.append(str(error))
        else:
            assert name == INDEX and value.tolist() == [1, 2]
    assert all(name in x for x in errors)
    assert sum("checksum" in x for x in errors) > len(data) / 2


@pytest.mark.parametrize("name", [INDEX, SHARD, "variables", "saved_model.pb"])
def test_a_link_must_stay_inside_the_folder(model, name):
    path = model / name
    path.symlink_to(inner := path.rename(model / "moved"))
    (link := model.with_name("link")).symlink_to(model)
    assert predict(lw.graph.load(link)) == [10.5, 20.5]
    path.unlink()
    path.symlink_to(inner.rename(model.with_name("outside")))
    with pytest.raises(ValueError, match="leads out of the model's folder"):
        lw.graph.load(model)


def test_a_pipe_is_not_waited_for(model):
    (model / SHARD).unlink()
    os.mkfifo(model / SHARD)
    with pytest.raises(ValueError, match="not a regular file"):
        lw.graph.load(model)


def test_a_checkpoint_must_fit_the_variables(model):
    saved = schema.SavedModel.FromString((model / "saved_model.pb").read_bytes())
    (w,) = (x for x in saved.meta_graphs[0].graph_def.node if x.name == "w")
    w.attr["shape"].shape.dim[0].size = 3
    (model / "saved_model.pb").write_bytes(saved.SerializeToString())
    with pytest.raises(ValueError, match=r"saved value of 'w' must have .* shape \(3,\)"):
        lw.graph.load(model)


def test_a_meta_graph_in_text(model):
    (meta,) = schema.SavedModel.FromString((model / "saved_model.pb").read_bytes()).meta_graphs
    path = model / "variables/variables.meta"
    path.write_text(f"{meta} collection_def {{ key: 'unread' }}")
    assert predict(lw.graph.load(path)) == [10.5, 20.5]
    (model / INDEX).unlink()
    with pytest.raises(ValueError, match="has no value yet"):
        predict(lw.graph.load(path))


def test_a_compressed_block():
    """Two entries and their trailer as one Snappy literal."""
    plain = b"\0\2\1ab1" + b"\1\1\1c2" + bytes(4) + b"\1\0\0\0"
    block = bytes([len(plain), (len(plain) - 1) << 2]) + plain + b"\1"
    data = block + checkpoints._checksum(block).to_bytes(4, "little")
    assert dict(checkpoints._block(data, 0, len(block) - 1)) == {b"ab": b"1", b"ac": b"2"}


def test_examples_are_parsed():
    g, shapes = lw.graph.Graph(), (lw.graph.nodes.TensorShape((2,)),) * 2
    text, none = g.placeholder(bytes, [None]), np.array([], object)
    attrs = dict.fromkeys(["sparse_types", "ragged_value_types", "ragged_split_types"], ())
    inputs = [text, none, none, ["x", "n"], none, np.zeros(0, np.float32), np.array([7, 8])]
    node = g.add("ParseExampleV2", inputs, {**attrs, "num_sparse": 0, "dense_shapes": shapes})

    def parse(*values):
        feature = {"x": {"float_list": {"value": values}}} if values else {}
        message = schema.Example(features={"feature": feature})
        return [x.tolist() for x in g.run(node.outputs, {text: [message.SerializeToString()]})]

    assert parse(1, 2) == [[[1, 2]], [[7, 8]]]
    with pytest.raises(ValueError, match="lacks the feature 'x'"):
        parse()
    with pytest.raises(ValueError, match="'x' must be a float_list of 2"):
        parse(1)
