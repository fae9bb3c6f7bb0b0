"""Damaged files give clear errors or results: never a crash, nor a hang while they load."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import executor
from loopwise.graph.graphdef import files
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.schema import GraphDef
from tests.graph.graphdef.texts import FUNCTIONAL

HALVE = (Path(__file__).parent / "saved" / "halve-0.1.pbtxt").read_text()
SAMPLES = [(FUNCTIONAL, ["y"], {"x": 3}), (HALVE, ["halved", "trips"], {"x": [12.0, 3.0]})]
CONTROL = ["Switch", "Merge", "Enter", "Exit", "NextIteration", "ControlTrigger", "While", "If"]


def mutate_bytes(rng, message):
    data = bytearray(message.SerializeToString(deterministic=True))
    start = rng.randrange(len(data))
    flipped = data[start] ^ 1 << rng.randrange(8)
    data[start : start + rng.choice([1, 1, 1, 1, 0, 9, len(data)])] = [flipped]
    return bytes(data)


def mutate_text(rng, message):
    words = re.findall(r'"[^"]*"|\S+', str(message))
    place = rng.choice([k for k, word in enumerate(words) if word not in "{}"])
    alike = [x for k, x in enumerate(words) if words[k - 1] == words[place - 1]]
    words[place] = rng.choice([*rng.choices(alike, k=6), "-1", "0", str(1 << 40), '""', ""])
    return " ".join(words).encode()


def mutate_structure(rng, message):
    nodes = rng.choice(
        [message.node, *(x.node_def for x in message.library.function if x.node_def)]
    )
    node, other = rng.choice(nodes), rng.choice(nodes)
    match rng.randrange(7):
        case 0:
            node.op = rng.choice(rng.choice([CONTROL, sorted(OPERATIONS)]))
        case 1 if node.input:
            node.input[rng.randrange(len(node.input))] = other.name + rng.choice(["", ":1"])
        case 2 if node.input:
            del node.input[rng.randrange(len(node.input))]
        case 3 if node.attr:
            del node.attr[rng.choice(sorted(node.attr))]
        case 4 if node.attr and other.attr:
            value = other.attr[rng.choice(sorted(other.attr))]
            node.attr[rng.choice(sorted(node.attr))].CopyFrom(value)
        case 5:
            node.input.append(other.name)
        case _:
            node.input.append(f"^{other.name}")
    return message.SerializeToString(deterministic=True)


class Endless(BaseException):
    """A damaged loop may well be a valid one that never ends."""


def try_mutants(mutate, seeds, folder, monkeypatch, samples=SAMPLES):
    """The numbers of files that were refused, and that ran."""
    extend, trips, refused, ran = executor.Execution._extend, iter(()), 0, 0

    def extend_a_while(*args):
        if next(trips, None) is None:
            raise Endless
        return extend(*args)

    monkeypatch.setattr(executor.Execution, "_extend", extend_a_while)
    originals = [files._parse_text(text.encode(), GraphDef) for text, _, _ in samples]
    for seed in seeds:
        rng, trips, path = random.Random(seed), iter(range(100)), folder / "mutant.pb"
        original, (_, fetches, feeds) = rng.choice(list(zip(originals, samples)))
        path.write_bytes(mutate(rng, original.FromString(original.SerializeToString())))
        try:
            graph = lw.graph.load(path)
        except ValueError as error:
            assert "mutant.pb" in str(error)
            refused += 1
            continue
        graph.save(folder / "again.pb")
        try:
            results = graph.run(fetches, feeds, engine="dataflow")
        except Endless:
            continue
        except Exception as error:
            is_clear = isinstance(error, ValueError | TypeError | lw.UnsupportedError)
            assert is_clear or " node '" in str(error), seed
            assert "'" in str(error), seed  # It names something.
            refused += 1
            continue
        again = lw.graph.load(folder / "again.pb")
        trips = iter(range(100))
        np.testing.assert_equal(again.run(fetches, feeds, engine="dataflow"), results)
        ran += 1
    return refused, ran


@pytest.mark.parametrize("mutate", [mutate_bytes, mutate_text, mutate_structure])
def test_damaged_files(mutate, tmp_path, monkeypatch):
    refused, ran = try_mutants(mutate, range(120), tmp_path, monkeypatch)
    assert refused > 30 and ran > 0
