"""Check many generated programs: `python -m tests.generated.run START COUNT`.

They run in a forked child, so a crash or a hang is reported like any other failure. The first
program to fail in each way is shrunk and printed. To run thousands, pass `--native-every 49`.
"""

import argparse
import collections
import contextlib
import multiprocessing
import re
import signal
import sys
import traceback
from typing import NamedTuple

import loopwise as lw
from tests.generated.comparison import check, setting
from tests.generated.dynamic import FEATURES
from tests.generated.generator import generate
from tests.generated.shrinking import shrink
from tests.oracle import OPTIONS


class Verdict(NamedTuple):
    status: str
    kind: str = ""
    """What stays the same while a program shrinks."""
    details: str = ""


def kind_of(error):
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: " + re.sub(r"`\w+\d`|-?\d[\d.]*", "_", first_line)[:120]


def judge(program, options):
    ways = OPTIONS
    if program.seed % options.native_every:
        ways = [x for x in OPTIONS if x["backend"] == "numpy"][program.seed % 2 :][:1]
    try:
        check(program, ways)
    except lw.UnsupportedError as error:
        return Verdict("refused", kind_of(error), str(error))
    except Exception as error:
        return Verdict("failed", kind_of(error), traceback.format_exc(limit=-4))
    return Verdict("passed")


class Judge:
    """Checks programs in a child, which keeps its caches until it crashes or hangs."""

    def __init__(self, options):
        self.options, self.child = options, None

    def _serve(self, pipe):
        while True:
            pipe.send(judge(pipe.recv(), self.options))

    def __call__(self, program):
        if not self.child:
            context = multiprocessing.get_context("fork")
            self.pipe, theirs = context.Pipe()
            self.child = context.Process(target=self._serve, args=[theirs], daemon=True)
            self.child.start()
            theirs.close()
        self.pipe.send(program)
        try:
            if self.pipe.poll(self.options.timeout):
                return self.pipe.recv()
            kind = "timeout"
        except EOFError:
            self.child.join()
            code = self.child.exitcode
            kind = f"crash: {signal.strsignal(-code) if code < 0 else code}"
        self.child.kill()
        self.child.join()
        self.child = None
        return Verdict("failed", kind)


def report(program, verdict, judge_in_child, options):
    if options.shrink and verdict.kind != "timeout":
        program = shrink(program, lambda smaller: judge_in_child(smaller).kind == verdict.kind)
        verdict = judge_in_child(program)
    parameters = ", ".join(f"{p.name}: {p.type}{list(p.shape) or ''}" for p in program.parameters)
    print(f"# {setting(program)}; {parameters}\n{program.source}\n{verdict.details}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--smooth", action="store_true", help="smooth float64 programs")
    parser.add_argument(
        "--features", nargs="+", choices=FEATURES, default=[], help="untyped programs with these"
    )
    parser.add_argument(
        "--native-every", type=int, default=1, help="the other seeds run on NumPy alone"
    )
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--refusals", action="store_true", help="print refused programs too")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each program")
    options = parser.parse_args()

    lw.vmap(lambda x: x + 1)([1.0])  # The children inherit what the first compilation sets up.
    judge_in_child = Judge(options)
    statuses, kinds = collections.Counter(), collections.Counter()
    with contextlib.suppress(KeyboardInterrupt):
        for seed in range(options.start, options.start + options.count):
            program = generate(seed, options.smooth, options.features)
            verdict = judge_in_child(program)
            statuses[verdict.status] += 1
            if verdict.status != "passed":
                kinds[verdict.kind] += 1
                print(f"seed {seed} {verdict.status}: {verdict.kind}", flush=True)
                if kinds[verdict.kind] == 1 and (options.refusals or verdict.status == "failed"):
                    report(program, verdict, judge_in_child, options)
    for kind, count in kinds.most_common():
        print(f"{count:6} {kind}")
    print(", ".join(f"{statuses[s]} {s}" for s in ("passed", "refused", "failed")))
    return 1 if statuses["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
