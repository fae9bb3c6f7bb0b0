"""Check that graphs give the same results when their nodes are dealt at random to several devices.

    python -m tools.check_devices FOLDER [--devices 2 3] [--seed 0] [--deals 1]

Each graph is a folder in FOLDER, with `graph.pb` or `graph.pbtxt`, a `case.json` that names its
`feeds` and `fetches`, and `case*.npz` files that hold `feed0`, `feed1` and so on. It runs on a
local cluster with a worker for each device, and must give the very bits that it gives unsplit.
"""

import argparse
import itertools
import json
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster

import loopwise as lw


def cases(folder: Path) -> Iterator[tuple[list[str], dict[str, np.ndarray]]]:
    """The fetches and the feeds of each."""
    names = json.loads((folder / "case.json").read_text())
    for path in sorted(folder.glob("case*.npz")):
        with np.load(path) as arrays:
            feeds = {name: arrays[f"feed{k}"] for k, name in enumerate(names["feeds"])}
        yield names["fetches"], feeds


def check(folder: Path, devices: int, seed: int, client: Client) -> None:
    graph = lw.graph.load(next(folder.glob("graph.pb*")))
    rng = random.Random(f"{folder.name} {devices} {seed}")
    for fetches, feeds in cases(folder):
        wanted = graph.run(fetches, feeds, engine="dataflow")
        for node in graph.nodes:
            node.device = f"/device:CPU:{rng.randrange(devices)}"
        for got, value in zip(graph.run(fetches, feeds, executor=client), wanted, strict=True):
            np.testing.assert_array_equal(got, value, strict=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--devices", type=int, nargs="+", default=[2, 3])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deals", type=int, default=1, help="for each case and number of devices")
    flags = parser.parse_args()
    folders = sorted(path.parent for path in flags.folder.glob("*/case.json"))
    if not folders:
        parser.error(f"no folder in {flags.folder} has a case.json")
    seeds = range(flags.seed, flags.seed + flags.deals)
    trials, wrong, start = [*itertools.product(folders, flags.devices, seeds)], 0, time.monotonic()
    with (
        LocalCluster(
            n_workers=max(flags.devices),
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        for folder, devices, seed in trials:
            try:
                check(folder, devices, seed, client)
            except Exception as error:
                wrong += 1
                cause = " ".join(repr(error).split())[:300]
                print(f"{folder.name}, {devices} devices, seed {seed}: {cause}", flush=True)
    seconds = time.monotonic() - start
    print(f"{len(folders)} graphs: {len(trials) - wrong} right, {wrong} wrong, in {seconds:.0f} s")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
