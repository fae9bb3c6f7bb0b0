"""Check many generated programs: `python -m tests.generated.run START COUNT`.

Each runs in a forked child, so a crash or a hang is reported like any other failure. The first
program to fail in each way is shrunk and printed.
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
from tests.generated.generator import generate
from tests.generated.shrinking import shrink


class Verdict(NamedTuple):
    status: str
    kind: str = ""
    """What stays the same while a program shrinks."""
    details: str = ""


def kind_of(error):
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: " + re.sub(r"`\w+\d`|-?\d[\d.]*", "_", first_line)[:120]


def judge(program):
    try:
        check(program)
    except lw.UnsupportedError as error:
        return Verdict("refused", kind_of(error), str(error))
    except Exception as error:
        return Verdict("failed", kind_of(error), traceback.format_exc(limit=-4))
    return Verdict("passed")


def judge_in_child(program, timeout):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(judge(program)))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(timeout) else Verdict("failed", "timeout")
    except EOFError:
        child.join()
        reason = signal.strsignal(-child.exitcode) if child.exitcode < 0 else child.exitcode
        return Verdict("failed", f"crash: {reason}")
    finally:
        child.kill()
        child.join()
        receiver.close()


def report(program, verdict, options):
    if options.shrink and verdict.kind != "timeout":
        same = lambda smaller: judge_in_child(smaller, options.timeout).kind == verdict.kind
        program = shrink(program, same)
        verdict = judge_in_child(program, options.timeout)
    parameters = ", ".join(f"{p.name}: {p.type}{list(p.shape) or ''}" for p in program.parameters)
    print(f"# {setting(program)}; {parameters}\n{program.source}\n{verdict.details}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--smooth", action="store_true", help="smooth float64 programs")
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--refusals", action="store_true", help="print refused programs too")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each program")
    options = parser.parse_args()

    lw.vmap(lambda x: x + 1)([1.0])  # The children inherit what the first compilation sets up.
    statuses, kinds = collections.Counter(), collections.Counter()
    with contextlib.suppress(KeyboardInterrupt):
        for seed in range(options.start, options.start + options.count):
            program = generate(seed, options.smooth)
            verdict = judge_in_child(program, options.timeout)
            statuses[verdict.status] += 1
            if verdict.status != "passed":
                kinds[verdict.kind] += 1
                print(f"seed {seed} {verdict.status}: {verdict.kind}", flush=True)
                if kinds[verdict.kind] == 1 and (options.refusals or verdict.status == "failed"):
                    report(program, verdict, options)
    for kind, count in kinds.most_common():
        print(f"{count:6} {kind}")
    print(", ".join(f"{statuses[s]} {s}" for s in ("passed", "refused", "failed")))
    return 1 if statuses["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
