"""One contender on one workload, measured in a fresh process.

A contender is a module in `contenders/`. Its `forms(workload, args, **options)` returns each way in
which it can run the workload, as a call without arguments, by a name that is empty if there is only
one. The fastest form counts. Memory is read from /proc, so only Linux gives it.
"""

import functools
import importlib
import os
import pickle
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks import checking
from benchmarks.timing import best_seconds, timed

ROOT = Path(__file__).parents[1]
TIME_LIMIT = 120
CHILD = "from benchmarks.measuring import serve; serve()"


@dataclass(frozen=True)
class Measurement:
    seconds: float
    first_call: float
    megabytes: float | None
    """How far the resident set rose over all calls, compilation and the result included."""
    form: str


@dataclass
class Bench:
    """Runs each measurement once, and remembers those that went wrong."""

    budget: float
    failures: list = field(default_factory=list)

    def __post_init__(self):
        self.measure = functools.cache(self.measure)

    def measure(self, contender, workload, cache="", **options):
        """The fastest form's `Measurement`, None if there is no form, or "failed".

        `cache` is the folder of loopwise's disk cache, which is off without one.
        """
        title = ", ".join([workload.name, contender, *(f"{k}={x}" for k, x in options.items())])
        print(f"measuring {title}", file=sys.stderr, flush=True)
        outcomes, count = [], 1
        try:
            while len(outcomes) < count:
                job = contender, workload, options, len(outcomes), self.budget
                outcome, count = in_fresh_process(job, cache)
                outcomes.append(outcome)
        except (ChildProcessError, subprocess.TimeoutExpired) as error:
            self.failures.append(f"{title}: {error}")
            return "failed"
        return min(outcomes, key=lambda outcome: outcome.seconds) if count else None


def in_fresh_process(job, cache):
    # An empty home holds none of the code that a peer has cached on disk.
    with tempfile.TemporaryDirectory() as home:
        settings = {"LOOPWISE_CACHE_DIR": cache, "TF_CPP_MIN_LOG_LEVEL": "3"}
        child = subprocess.run(
            [sys.executable, "-c", CHILD, home],
            input=pickle.dumps(job),
            capture_output=True,
            cwd=ROOT,
            env=os.environ | settings,
            timeout=TIME_LIMIT,
        )
        if child.returncode:
            said = child.stderr.decode(errors="replace").strip()
            raise ChildProcessError(f"exit status {child.returncode}\n{said[-2000:]}")
        return pickle.loads(Path(home, "outcome").read_bytes())


def serve():
    os.environ["HOME"] = home = sys.argv[1]
    Path(home, "outcome").write_bytes(pickle.dumps(measure_form(*pickle.load(sys.stdin.buffer))))


def measure_form(contender, workload, options, index, budget):
    """The `Measurement` of the form at `index`, and the number of forms."""
    module = importlib.import_module(f"benchmarks.contenders.with_{contender}")
    args = workload.arguments()
    if not (forms := module.forms(workload, args, **options)):
        return None, 0
    form, call = list(forms.items())[index]
    before = reset_peak()
    first_call = timed(call)[1]
    seconds = best_seconds(call, budget)
    megabytes = before and resident("VmHWM") - before

    if workload.check_size and workload.size > workload.check_size:
        workload = replace(workload, size=workload.check_size)
        args = workload.arguments()
        call = module.forms(workload, args, **options)[form]
    if not checking.agrees(workload, args, call()):
        sys.exit(f"{form or 'the result'} differs from plain Python")
    return Measurement(seconds, first_call, megabytes, form), len(forms)


def resident(name):
    kibibytes = re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kibibytes) * 1024 / 1e6


def reset_peak():
    """Lower the peak resident set to the present one, and return that; None if it cannot be."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return resident("VmRSS")


def import_seconds(package):
    """What importing `package` costs after NumPy, at best."""
    code = f"import numpy, time; t = time.time(); import {package}; print(time.time() - t)"
    command = [sys.executable, "-c", code]
    runs = (subprocess.run(command, capture_output=True, check=True) for _ in range(2))
    return min(float(run.stdout.split()[-1]) for run in runs)
