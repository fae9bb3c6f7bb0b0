"""Measure loopwise beside its peers, and print the results as Markdown.

Every measurement has a process of its own, and counts only if its result agrees with plain Python.
A peer that is not installed is left out. One that fails is reported, and the exit status is 1.
"""

import argparse
import importlib.metadata
import importlib.util
import platform
import re
import sys
from pathlib import Path

from benchmarks.contenders import CONTENDERS, PEERS
from benchmarks.everyday import EVERYDAY
from benchmarks.measuring import ROOT, Bench
from benchmarks.sections import SECTIONS, USUAL, Suite, cpu_count
from benchmarks.solvers import SOLVERS
from benchmarks.workloads import LARGE, TEN

CHART = ROOT / "docs" / "performance.svg"


def positive(text):
    if not 0 < (number := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return number


def parse(argv):
    parser = argparse.ArgumentParser("python -m benchmarks.run", description=__doc__)
    for flag, choices, default in [
        ("--sections", SECTIONS, f"those up to {list(USUAL)[-1]}"),
        ("--workloads", TEN | EVERYDAY | SOLVERS | LARGE, "all"),
        ("--contenders", CONTENDERS, "all; loopwise always runs"),
    ]:
        hint = f"any of {', '.join(choices)} (default: {default})"
        parser.add_argument(flag, nargs="+", choices=choices, metavar="NAME", help=hint)
    parser.add_argument("--scale", type=positive, default=1, help="multiplies every size")
    parser.add_argument(
        "--seconds", type=positive, default=0.3, help="for the warm calls of each measurement"
    )
    parser.add_argument(
        "--chart", type=Path, help="an .svg or .png file (default: the docs' own, after a full run)"
    )
    flags = parser.parse_args(argv)
    if not (flags.chart or flags.sections or flags.workloads or flags.contenders):
        flags.chart = CHART if flags.scale == 1 else None
    if flags.chart and (
        flags.chart.suffix not in (".svg", ".png") or not flags.chart.parent.is_dir()
    ):
        parser.error(f"--chart needs an .svg or .png file in an existing folder, not {flags.chart}")
    return flags


def processor():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.machine()


def setting(contenders):
    """The hardware and the versions."""
    distributions = importlib.metadata.packages_distributions()
    packages = {"numpy": "NumPy"} | {x: CONTENDERS[x].title for x in PEERS if x in contenders}
    versions = [f"Python {platform.python_version()}"] + [
        f"{title} {importlib.metadata.version(distributions[package][0])}"
        for package, title in packages.items()
    ]
    return f"Measured on {cpu_count()} CPUs ({processor()}) with {', '.join(versions)}."


def main(argv=None):
    flags = parse(argv)
    asked = ["loopwise", *(flags.contenders or CONTENDERS)]
    present = [name for name in asked if importlib.util.find_spec(CONTENDERS[name].package)]
    names = flags.workloads or list(TEN | EVERYDAY | SOLVERS | LARGE)
    suite = Suite(Bench(flags.seconds), names, present, flags.scale)

    print(setting(present), end="\n\n")
    if missing := [CONTENDERS[name].title for name in asked if name not in present]:
        print(f"Not installed, and so left out: {', '.join(missing)}.", end="\n\n")
    for name in flags.sections or USUAL:
        heading, *parts = SECTIONS[name](suite)
        print(f"## {heading}", *parts, sep="\n\n", end="\n\n", flush=True)
    if flags.chart and importlib.util.find_spec("matplotlib"):
        from benchmarks import chart

        chart.draw(suite, flags.chart)
    elif flags.chart:
        print("There is no chart, because matplotlib is not installed.", file=sys.stderr)
    for failure in suite.bench.failures:
        print(f"failed: {failure}", file=sys.stderr)
    return 1 if suite.bench.failures else 0


if __name__ == "__main__":
    sys.exit(main())
