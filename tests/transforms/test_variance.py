from loopwise import ops
from loopwise.ops import memory
from loopwise.transforms.variance import Variance
from tests.ir.building import FLOAT, INT, build


def analyse(body):
    """`body` takes the lane's index and a shared integer."""
    region = build(body, INT, INT).body
    return region, Variance(region, {region.params[0]: 1})


def varies(body):
    region, variance = analyse(body)
    return [value in variance for value in region.results]


def test_only_what_depends_on_the_lane_varies():
    assert varies(lambda i, n: [ops.add(i, n), ops.multiply(n, n)]) == [True, False]


def test_variance_travels_round_a_loop():
    def body(i, n):
        return ops.counted_loop(n, [n, n, i, n], lambda _, s: [s[1], s[2], s[2], ops.add(s[3], 1)])

    assert varies(body) == [True, True, True, False]


def test_counter_is_uniform_inside_a_divergent_loop_and_varies_after_it():
    region, variance = analyse(lambda i, n: ops.counted_loop(i, [n], lambda k, _: [k]))
    counter = region.ops[-1].regions[1].params[0]
    assert counter not in variance and region.results[0] in variance


def test_buffer_varies_once_lanes_write_different_things():
    def body(i, n):
        same, placed, counted = (memory.allocate(FLOAT.dtype, (100,)) for _ in range(3))
        value = ops.cast(n, FLOAT.dtype)
        memory.store(same, n, value)
        memory.store(placed, i, value)
        ops.counted_loop(i, [], lambda k, _: memory.store(counted, k, value) or [])
        return [memory.load(buffer, 0) for buffer in (same, placed, counted)]

    assert varies(body) == [False, True, True]


def test_strides_of_affine_indices():
    def body(i, n):
        return [ops.add(ops.multiply(i, 3), n), ops.subtract(n, i), ops.multiply(i, i)]

    region, variance = analyse(body)
    assert [variance.strides.get(value) for value in region.results] == [3, -1, None]
