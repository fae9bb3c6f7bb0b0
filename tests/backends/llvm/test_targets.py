"""The one emitter, for processors other than the host."""

import ctypes
import re
import sys

import numpy as np
import pytest

import loopwise as lw
from loopwise import system
from loopwise.backends.llvm.target import Target, host
from loopwise.backends.native import kernel, linker, runtime
from loopwise.driver import disk_cache
from tests.ir.building import machine_code, translate
from tests.oracle import assert_close

X86 = {
    "x86-64": "+sse2",
    "haswell": "+avx2,+fma",
    "skylake-avx512": "+avx2,+fma,+avx512f,+avx512dq,+avx512vl,+avx512bw",
}
ROWS = np.random.default_rng(0).normal(size=(333, 3))
TABLE = np.arange(50, dtype=np.float32)


def divergent(row):
    x, counts = row[0], np.zeros(40, np.int32)
    while abs(x) < 40:
        k = int(abs(x))
        counts[k] += k // 3
        x = x * 1.5 + np.copysign(TABLE[k] + 1, x) if row[1] > 0 else np.floor(x) + 7
    return x, counts, np.sqrt(abs(row)) / np.float32(x)


def elementary(row):
    x, y, z = row
    return np.sin(x * 1e3), np.cos(y * 1e200), np.exp(z), np.log(abs(x)), np.tanh(y), abs(x) ** z


def compacted(row):
    x, steps = row[0], 0
    while abs(x) < 1e4 * abs(row[2]):
        x, steps = x * (1.01 + row[1] ** 2) + 0.01 * np.sign(x), steps + 1
    return np.float32([x, steps, row[1]])


def compiled(fn, target):
    translation = translate(lambda rows: lw.vmap(fn)(rows), ROWS)
    return translation, machine_code(translation, target)


@pytest.mark.parametrize("fn", [divergent, elementary, compacted])
@pytest.mark.parametrize(("cpu", "features"), X86.items(), ids=X86)
def test_every_x86_level_gives_the_same_bits(fn, cpu, features):
    if not set(features.split(",")) <= set(host().features.split(",")):
        pytest.skip(f"this processor lacks some of {features}")
    translation, executable = compiled(fn, Target(host().triple, cpu, features))
    results = translation.assemble(
        executable.load(disk_cache.cached)(translation.arguments, lambda: 2)
    )
    for actual, expected in zip(results, lw.vmap(fn)(ROWS), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize(
    ("target", "vector_multiply"),
    [
        *(
            (Target("x86_64-unknown-linux-gnu", cpu, features), rf"mulpd\s.*%{register}")
            for (cpu, features), register in zip(X86.items(), ["xmm", "ymm", "zmm"], strict=True)
        ),
        (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), r"fmul\s+v\d+\.2d"),
        (Target("arm64-apple-darwin", "apple-m1", "+neon"), r"fmul\.2d\s+v\d+"),
    ],
    ids=["sse2", "avx2", "avx512", "neon", "apple"],
)
def test_arithmetic_uses_vector_registers(target, vector_multiply):
    assert re.search(vector_multiply, compiled(divergent, target)[1].assembly)


def test_elementary_functions_on_neon_do_not_call_the_c_library():
    target = Target("aarch64-unknown-linux-gnu", "generic", "+neon")
    assembly = compiled(elementary, target)[1].assembly
    assert re.search(r"fmla\s+v\d+\.2d", assembly)
    assert not re.search(r"\bbl\s+(sin|cos|exp|log|tanh|pow|fma)\b", assembly)


@pytest.mark.skipif(sys.platform != "linux", reason="links as for Linux")
def test_code_for_apple_silicon_links(monkeypatch):
    """It cannot run here. But the count of slots, before the kernel, must have come along."""

    def link(text, exports, imports):
        code = apple.object_code(text, disk_cache.cached)
        exports, imports = [f"_{x}" for x in exports], {f"_{x}": imports[x] for x in imports}
        return linker.load(code, exports, imports)

    apple = Target("arm64-apple-darwin", "apple-m1", "+neon")
    monkeypatch.setattr(linker, "host", lambda: Target("aarch64-unknown-linux-gnu", "generic", ""))
    monkeypatch.setattr(linker, "_linker", linker._linker.__wrapped__)
    declared = re.findall(r"^declare .*@(\w+)\(", runtime.llvm_ir(), re.M)
    own = re.findall(r"^define .*@(loopwise_\w+)", runtime.llvm_ir(), re.M)
    libc = system.addresses(ctypes.pythonapi, *declared, "bzero", "memcpy", "memset")
    library = link(runtime.llvm_ir(), own, libc)
    text = re.sub(r"prefix i64 \d+", "prefix i64 77", compiled(compacted, apple)[1].text)
    linked = link(text, [kernel.ENTRY], libc | {name: library[f"_{name}"] for name in own})
    assert ctypes.c_int64.from_address(linked[f"_{kernel.ENTRY}"] - 8).value == 77
