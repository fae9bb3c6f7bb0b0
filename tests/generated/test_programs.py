"""Generated programs give what plain Python gives. `run.py` checks more seeds, and shrinks."""

import dataclasses
import gc

import numpy as np
import pytest

import loopwise as lw
from tests.generated import comparison
from tests.generated.generator import generate
from tests.generated.shrinking import shrink
from tests.oracle import OPTIONS

SEEDS_PER_TEST = 15
"""Every driver with every batch size."""
FEATURES = [("joins", "classes"), ("joins", "enums"), ("generators", "edits")]


def ways(program):
    """A batch is the most code by far, so only every fourth program's goes through LLVM."""
    native_batch = {"backend": "native", "strategy": "batch"}
    return [x for x in OPTIONS if x != native_batch or program.seed % 4 == 0]


def refusals(programs):
    """Check each program, and return the messages of those that were refused."""
    messages = []
    for program in programs:
        try:
            comparison.check(program, ways(program))
        except lw.UnsupportedError as refusal:
            messages.append(str(refusal))
        except Exception as error:
            error.add_note(f"seed {program.seed}, {comparison.setting(program)}:\n{program.source}")
            raise
    return messages


@pytest.mark.parametrize("start", [0, SEEDS_PER_TEST])
def test_programs_match_plain_python_and_few_are_refused(start):
    refused = refusals(map(generate, range(start, start + SEEDS_PER_TEST)))
    assert len(refused) <= 3, "\n\n".join(refused)


@pytest.mark.parametrize("features", FEATURES, ids="+".join)
def test_untyped_programs_match_plain_python(features):
    refused = refusals(generate(seed, features=features) for seed in range(7))
    assert len(refused) <= 1, "\n\n".join(refused)


def test_smooth_programs_match_plain_python():
    refused = refusals(generate(seed, smooth=True) for seed in range(4))
    assert len(refused) <= 1, "\n\n".join(refused)


def test_smooth_programs_have_derivatives():
    for seed in range(60):
        program = generate(seed, smooth=True)
        fn, point = program.load(), [a[0] for a in program.arguments(1)]
        below, at, above = (fn(*(x + step for x in point)) for step in (-1e-7, 0, 1e-7))
        assert type(at) is np.float64
        assert above - at == pytest.approx(at - below, rel=1e-3, abs=1e-11), program.source


def test_a_seed_always_gives_the_same_program():
    assert generate(5) == generate(5)
    assert generate(5).source != generate(6).source


@pytest.mark.parametrize("wrong", [np.float64(-0.0), np.float64(5e-324), np.float32(0)], ids=repr)
def test_the_comparison_sees_the_smallest_difference(wrong):
    with pytest.raises(AssertionError):
        comparison.assert_rows([np.array([wrong])], [[0.0]], rtol=0)


def test_only_joins_may_widen_a_dtype_and_never_change_a_value():
    rows = [[np.uint8(246)], [0.1]]
    comparison.assert_rows([np.array([246.0])], rows[:1], joins=True)
    for wrong, joins in [([246.0], False), ([-10.0], True), (np.float32([246, 0.1]), True)]:
        with pytest.raises(AssertionError):
            comparison.assert_rows([np.array(wrong)], rows[: len(wrong)], joins=joins)


def test_shrinking_keeps_only_what_the_failure_needs():
    source = """
def program(x, y):
    z = x + 1
    y += 2
    for i in range(3):
        if x > i:
            y = z // 2
    return x, y
"""
    program = dataclasses.replace(generate(0), source=source)
    shrunk = shrink(program, lambda smaller: "//" in smaller.source)
    assert shrunk.source == "def program(x, y):\n    z = x + 1\n    y = z // 2\n    return (y,)\n"


def test_arrays_from_an_abandoned_attempt_are_no_aliases_though_not_yet_collected():
    gc.disable()
    try:
        assert refusals([generate(28)]) == []
    finally:
        gc.enable()


def test_flags_that_contradict_each_other_on_a_path_that_nobody_takes():
    assert refusals([generate(10509, features=("joins", "enums"))]) == []
