"""The sizes of shards, and how many are submitted."""

import pytest

from loopwise.distributed.shards import GANG, SHARD_BYTES, SHARD_SECONDS, Cutter


def cut_all(cutter, slots, seconds_each=0.0):
    shards = []
    while cutter.left:
        shards.append(cutter.cut(slots))
        cutter.learn(len(shards[-1]), len(shards[-1]) * seconds_each)
    return shards


@pytest.mark.parametrize("count", [0, 1, 7, 64, 65, 1000, 10**8 + 5])
@pytest.mark.parametrize("slots", [1, 3, 200])
@pytest.mark.parametrize("is_elastic", [False, True])
def test_shards_cover_the_examples_once_and_are_few(count, slots, is_elastic):
    shards = cut_all(Cutter(count, 0, is_elastic=is_elastic), slots)
    assert [0, *(x.stop for x in shards)] == [*(x.start for x in shards), count]
    assert min(slots, count) / 2 <= len(shards) <= 16 * slots + 3 * is_elastic


def test_shards_are_bounded_in_bytes():
    assert max(map(len, cut_all(Cutter(10**4, SHARD_BYTES // 10, is_elastic=False), 2))) == 10
    assert max(map(len, cut_all(Cutter(10, SHARD_BYTES * 10, is_elastic=True), 2))) == 1


def test_a_lone_worker_gets_only_seconds_of_a_long_job_at_a_time():
    shards = cut_all(Cutter(10**6, 0, is_elastic=True), 1, seconds_each=1e-3)
    assert max(map(len, shards)) <= SHARD_SECONDS / 1e-3 + GANG


def test_a_cluster_with_no_workers_gets_one_small_shard():
    cutter = Cutter(16, 0, is_elastic=True)
    assert (cutter.wanted(0), cutter.cut(0)) == (1, range(1))


def test_long_shards_are_submitted_further_ahead_if_memory_allows():
    def wanted(row_bytes, seconds):
        cutter = Cutter(10**6, row_bytes, is_elastic=True)
        cutter.learn(1000, seconds)
        return cutter.wanted(10)

    assert (wanted(8, 0.01), wanted(8, 2), wanted(SHARD_BYTES // 1000, 2)) == (20, 80, 20)
