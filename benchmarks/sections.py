"""The sections of the report. Each yields a heading, then paragraphs and tables, as Markdown."""

import os
import statistics
import tempfile
from dataclasses import dataclass, replace

from benchmarks import arrays, reverse, tables, tallies
from benchmarks.contenders import CONTENDERS, PEERS
from benchmarks.everyday import EVERYDAY
from benchmarks.measuring import Bench, Measurement, import_seconds
from benchmarks.solvers import SOLVERS
from benchmarks.timing import table
from benchmarks.workloads import LARGE, TEN

PLAIN_SHARE, PLAIN_LEAST = 1 / 128, 64
SMALL_BATCH = 16


def read(outcome, name, unit=1):
    """A field of a measurement; or whatever stands in for a measurement that is missing."""
    if not isinstance(outcome, Measurement):
        return outcome
    value = getattr(outcome, name)
    return value and value * unit


def ratio(a, b):
    return a / b if isinstance(a, float) and isinstance(b, float) else None


def mean(ratios):
    known = [x for x in ratios if x]
    return statistics.geometric_mean(known) if known else None


def titles(contenders):
    return [CONTENDERS[name].title for name in contenders]


@dataclass
class Suite:
    """The workloads and contenders that were asked for."""

    bench: Bench
    names: list
    contenders: list
    scale: float

    def workloads(self, group=TEN):
        return [x.scaled(self.scale) for x in group.values() if x.name in self.names]

    def among(self, *contenders):
        return [name for name in contenders if name in self.contenders]

    def compilers(self):
        return self.among("loopwise", *PEERS)

    def ms(self, contender, workload, **options):
        if contender != "python":
            return read(self.bench.measure(contender, workload, **options), "seconds", 1e3)
        size = min(workload.size, max(round(workload.size * PLAIN_SHARE), PLAIN_LEAST))
        outcome = self.bench.measure(contender, replace(workload, size=size))
        return read(outcome, "seconds", 1e3 * workload.size / size)

    def fastest_peer(self, workload):
        times = {peer: self.ms(peer, workload) for peer in self.among(*PEERS)}
        return min((x for x in times if isinstance(times[x], float)), key=times.get, default=None)

    def lead(self, workload, peer, **options):
        """How many times as fast as `peer` loopwise is."""
        return peer and ratio(self.ms(peer, workload), self.ms("loopwise", workload, **options))


def speed(suite):
    yield "Ten workloads"
    yield (
        "Milliseconds for the best warm call. A blank means that the contender has no form of the "
        "workload. Plain Python is timed on a sample, and scaled."
    )
    workloads, contenders = suite.workloads(), suite.among("loopwise", *PEERS, "python")
    leads = [suite.lead(x, suite.fastest_peer(x)) for x in workloads]
    rows = [
        [x.name, f"{x.size:,}", *(suite.ms(name, x) for name in contenders), lead]
        for x, lead in zip(workloads, leads, strict=True)
    ]
    rows.append(["Geometric mean", None, *[None] * len(contenders), mean(leads)])
    yield table(["Workload", "Size", *titles(contenders), "Against the fastest peer"], rows)
    for peer in suite.among(*PEERS):
        winners = {}
        for x in workloads:
            if isinstance(outcome := suite.bench.measure(peer, x), Measurement) and outcome.form:
                winners.setdefault(outcome.form, []).append(x.name)
        if winners:
            said = "; ".join(f"{form} on {', '.join(names)}" for form, names in winners.items())
            yield f"{CONTENDERS[peer].title} was fastest with {said}."


def everyday(suite):
    yield "Containers and recursion"
    yield "Milliseconds for the best warm call, and seconds for loopwise's first."
    contenders, rows = suite.among("loopwise", "numba", "python"), []
    for x in suite.workloads(EVERYDAY):
        times = [suite.ms(name, x) for name in contenders]
        first = read(suite.bench.measure("loopwise", x), "first_call")
        lead = suite.lead(x, "numba") if "numba" in contenders else None
        rows.append([x.name, f"{x.size:,}", *times, first, lead])
    rows.append(["Geometric mean", *[None] * (len(contenders) + 2), mean(row[-1] for row in rows)])
    yield table(["Workload", "Size", *titles(contenders), "First call", "Against Numba"], rows)


def solvers(suite):
    yield "SciPy's solvers"
    yield (
        "Milliseconds for the best warm call, and seconds for the first. loopwise and plain Python "
        "run the same calls of SciPy, and the others have a rewrite."
    )
    peers, rows = suite.among("jax_solvers", "heyoka"), []
    contenders, compiled = ["loopwise", *peers, *suite.among("python")], ["loopwise", *peers[:1]]
    for x in suite.workloads(SOLVERS):
        times = [suite.ms(name, x) for name in contenders]
        firsts = [read(suite.bench.measure(name, x), "first_call") for name in compiled]
        lead = min(filter(None, (suite.lead(x, peer) for peer in peers)), default=None)
        rows.append([x.name, f"{x.size:,}", *times, lead, *firsts])
    firsts = [f"First call, {title}" for title in titles(compiled)]
    yield table(
        ["Workload", "Size", *titles(contenders), "Against the fastest peer", *firsts], rows
    )


def first_call(suite):
    yield "First call"
    yield (
        "Seconds for the first call in a process, compilation included. Disk caches are empty, "
        "except in the last column, where an earlier process has made the same call."
    )
    rows = []
    for x in suite.workloads():
        outcomes = [suite.bench.measure(name, x) for name in suite.compilers()]
        with tempfile.TemporaryDirectory() as cache:
            for _ in range(2):
                cached = Bench(0, suite.bench.failures).measure("loopwise", x, cache)
        rows.append([x.name, *(read(outcome, "first_call") for outcome in (*outcomes, cached))])
    yield table(["Workload", *titles(suite.compilers()), "loopwise, cached"], rows)


def memory(suite):
    yield "Peak memory"
    yield (
        "Megabytes by which the resident set rises once the imports are done and the inputs made. "
        "That covers the compiler, the intermediates and the result."
    )
    rows = [
        [x.name, *(read(suite.bench.measure(name, x), "megabytes") for name in suite.compilers())]
        for x in suite.workloads()
    ]
    yield table(["Workload", *titles(suite.compilers())], rows)


def cpu_count():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def threads(suite):
    yield "Threads"
    yield "Milliseconds for loopwise, by the number of threads."
    most, rows = cpu_count(), []
    fewer = [2**k for k in range((most - 1).bit_length())]
    for x in suite.workloads():
        if x.in_axes:
            times = [*(suite.ms("loopwise", x, threads=n) for n in fewer), suite.ms("loopwise", x)]
            rows.append([x.name, *times, ratio(times[0], times[-1])])
    yield table(["Workload", *map(str, fewer), str(most), "Speed-up"], rows)


def size(suite):
    yield "Ten times the size"
    yield "Milliseconds for loopwise, and for the peer that was fastest at the usual size."
    rows = []
    for x in suite.workloads():
        large, peer = x.scaled(10), suite.fastest_peer(x)
        ours = suite.ms("loopwise", large)
        peak = read(suite.bench.measure("loopwise", large), "megabytes")
        theirs = [*titles([peer]), suite.ms(peer, large)] if peer else [None, None]
        growth = ratio(ours, suite.ms("loopwise", x))
        rows.append([x.name, ours, growth, peak, *theirs, suite.lead(large, peer)])
    header = ["Workload", "loopwise", "Growth in time", "Peak MB", "Peer", "Its time", "Against it"]
    yield table(header, rows)


def variants(suite):
    yield "With `fastmath`, and with AVX2"
    yield (
        "Milliseconds for loopwise. Every other table has `fastmath` off, and code for the "
        "processor as it is. The peers are not held to AVX2."
    )
    rows, ways = [], [{}, {"fastmath": True}, {"avx2": True}]
    for x in suite.workloads():
        rows.append([x.name, *(suite.ms("loopwise", x, **options) for options in ways)])
    yield table(["Workload", "Default", "`fastmath=True`", "AVX2"], rows)


def fixed(suite):
    yield "Fixed costs"
    small, contenders = replace(TEN["kepler"], size=SMALL_BATCH), suite.compilers()
    calls = [read(suite.bench.measure(name, small), "seconds", 1e6) for name in contenders]
    imports = [
        import_seconds(CONTENDERS[name].package) if isinstance(call, float) else None
        for name, call in zip(contenders, calls, strict=True)
    ]
    rows = [
        [f"A warm call of kepler on {SMALL_BATCH} examples, µs", *calls],
        ["Import after NumPy, s", *imports],
    ]
    yield table(["Cost", *titles(contenders)], rows)


def large(suite):
    yield "Large examples"
    yield "Milliseconds, in float32."
    contenders = suite.among("loopwise", "for_loop", "numpy", "jax", "tensorflow")
    rows = [[x.name, *(suite.ms(name, x) for name in contenders)] for x in suite.workloads(LARGE)]
    yield table(["Workload", *titles(contenders)], rows)


def strategies(suite):
    yield "Strategies"
    yield "Milliseconds for loopwise under each `strategy`."
    rows, names = [], ("lanes", "threads", "batch")
    for x in suite.workloads(TEN | LARGE):
        if x.in_axes:
            forced = [suite.ms("loopwise", x, strategy=name) for name in names]
            best = min((time for time in forced if isinstance(time, float)), default=None)
            rows.append([x.name, *forced, auto := suite.ms("loopwise", x), ratio(auto, best)])
    yield table(["Workload", "Lanes", "Threads", "Batch", "Auto", "Auto over the best"], rows)


def reverse_mode(suite):
    yield "Reverse mode"
    yield "Milliseconds for the values, and for each example's gradient by its first argument."
    rows = []
    for x in suite.workloads(reverse.VALUES):
        value, gradient = suite.ms("loopwise", x), suite.ms("loopwise", reverse.gradient_of(x))
        rows.append([x.name, value, gradient, ratio(gradient, value)])
    yield table(["Workload", "Value", "Gradient", "Ratio"], rows)

    yield "Peak memory, the compiler's included, as the job grows."
    rows = []
    for title, workload, options in [
        ("A sum over {:,} examples", reverse.SUM, {}),
        ("A loop of {:,} trips, `checkpoints=1000`", reverse.LONG_LOOP, {"checkpoints": 1000}),
    ]:
        for x in workload.scaled(suite.scale / 100), workload.scaled(suite.scale):
            outcome = suite.bench.measure("loopwise", x, **options)
            costs = read(outcome, "seconds", 1e3), read(outcome, "megabytes")
            rows.append([title.format(x.size), *costs])
    yield table(["Gradient of", "Milliseconds", "Peak MB"], rows)


USUAL = {
    x.__name__: x
    for x in (speed, everyday, solvers, first_call, memory, threads, size, variants, fixed)
}
USUAL |= {"arrays": arrays.section, "tables": tables.section, "tallies": tallies.section}
SECTIONS = USUAL | {x.__name__: x for x in (large, strategies, reverse_mode)}
