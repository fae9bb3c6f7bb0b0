import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_same, assert_same_error

pytestmark = pytest.mark.usefixtures("quick_code", "lanes_only")

SEEDS = np.array([0, 1, 7, 2**32 - 1])


@pytest.fixture(autouse=True)
def global_states_are_kept():
    numpys, pythons = np.random.get_state(), random.getstate()
    yield
    np.random.set_state(numpys)
    random.setstate(pythons)


def different(fn, count, **options):
    return lw.pfor(fn, count, randomness="different", **options)


def next_numbers(rng):
    return rng.gauss() if isinstance(rng, random.Random) else rng.normal(), rng.random()


# Generators that examples share


@pytest.mark.parametrize(
    "make",
    [
        np.random.default_rng,
        np.random.RandomState,
        random.Random,
        lambda seed: np.random.Generator(np.random.Philox(seed)),
    ],
)
def test_each_call_takes_one_draw(make):
    mapped = lw.vmap(lambda x, rng: x + rng.random(), (0, None), randomness="different")
    rng, twin = make(1), make(1)
    cold, warm = mapped(np.zeros(50), rng), mapped(np.zeros(50), rng)
    assert len(np.unique([cold, warm])) == 100
    assert np.array_equal(mapped(np.zeros(9), make(1)), cold[:9])
    for _ in range(2):
        if isinstance(twin, random.Random):
            twin.getrandbits(63)
        else:
            (twin.integers if hasattr(twin, "integers") else twin.randint)(2**63)
    assert next_numbers(rng) == next_numbers(twin)


def test_streams_are_independent():
    rng = np.random.default_rng(0)
    draws = different(lambda i: rng.random(64), 20_000)
    assert abs(draws.mean() - 0.5) < 1e-3 and abs(draws.var() - 1 / 12) < 3e-4
    assert np.abs(np.corrcoef(np.hstack([draws[1:], draws[:-1]]).T) - np.eye(128)).max() < 0.04


def test_each_generator_decides_its_own_draws():
    a, uniform = random.Random(), random.Random().random

    def both(i):
        return a.gauss(0, 1), uniform()

    runs = []
    for _ in range(2):
        a.seed(3)
        runs.append(different(both, 9))
    assert np.array_equal(runs[0][0], runs[1][0]) and not np.any(runs[0][1] == runs[1][1])


def step(x):
    for _ in range(np.random.randint(1, 4)):
        x += np.random.randn() if random.random() < 0.5 else np.random.sample()
    return x


def test_draws_do_not_depend_on_how_they_are_run():
    def run(**options):
        np.random.seed(0), random.seed(0)
        return different(lambda i: step(step(0.0)), 40, **options)

    with ThreadPoolExecutor(2) as pool:
        for options in {"strategy": "batch"}, {"backend": "numpy"}, {"executor": pool}:
            np.testing.assert_allclose(run(**options), run(threads=1), rtol=1e-13)


def test_batches_in_one_call_are_independent():
    def rounds(n):
        rows = np.zeros((n, 3, 5))
        for t in range(n):
            rows[t] = lw.pfor(
                lambda i: np.append(lw.pfor(lambda j: np.random.rand(), 4), np.random.rand()),
                3,
                randomness="different",
            )
        return rows

    assert len(np.unique(lw.jit(rounds)(50))) == 750


def test_a_seed_before_the_batch_fixes_it():
    @lw.jit
    def run(seed):
        np.random.seed(seed)
        return different(lambda i: np.random.rand(), 5), different(lambda i: np.random.rand(), 5)

    assert np.array_equal(run(1), run(1)) and len(np.unique([run(1), run(2)])) == 20


def test_derivatives_see_the_same_draws():
    rng = np.random.default_rng(0)

    def scaled(x):
        return x * rng.normal()

    values, slopes = lw.vmap(lw.value_and_grad(scaled), randomness="different")(np.ones(5))
    assert np.array_equal(values, slopes)
    values, pull_back = lw.vjp(lw.vmap(scaled, randomness="different"), np.ones(5))
    assert np.array_equal(values, pull_back(np.ones(5))[0])


def test_a_generator_with_no_seed():
    def draw(i):
        return np.random.default_rng().random()

    assert len(np.unique([different(draw, 9), different(draw, 9)])) == 18


def test_refusals_name_the_option_and_draw_nothing():
    rng = np.random.default_rng(0)

    def inner(i):
        return different(lambda j: rng.random(), 3)

    for run in lambda: lw.pfor(inner, 2), lambda: lw.jit(lambda x: x + rng.random())(1.0):
        with pytest.raises(lw.UnsupportedError, match='randomness="different"'):
            run()
    with pytest.raises(lw.UnsupportedError, match="bit_generator"):
        different(lambda i: rng.random() + rng.bit_generator.random_raw(), 2)
    assert rng.random() == np.random.default_rng(0).random()


def test_dask_arrays_are_refused():
    blocks = pytest.importorskip("dask.array").zeros(4, chunks=2)
    with pytest.raises(lw.UnsupportedError, match="seeds"):
        lw.vmap(lambda x: x + np.random.rand(), randomness="different")(blocks)


def test_a_generator_that_compiled_code_made():
    def run(seed, randomness):
        rng, unused = np.random.default_rng(seed), np.random.default_rng(seed)
        first = lw.pfor(lambda i: rng.normal(), 4, randomness=randomness)
        second = lw.pfor(lambda i: rng.normal(), 4, randomness=randomness)
        return np.append(first, second), rng.random(), unused.random()

    draws, later, untouched = lw.vmap(run, (0, None))(SEEDS, "different")
    assert len(np.unique(draws)) == 32
    wanted = np.transpose([np.random.default_rng(seed).random(3) for seed in SEEDS])
    assert np.array_equal([untouched, later], wanted[::2])
    with pytest.raises(lw.UnsupportedError, match="randomness"):
        lw.jit(run)(0, "error")


def test_numbas_own_generator_is_refused():
    jitted = pytest.importorskip("numba").njit(lambda i: np.random.seed(i))
    with pytest.raises(lw.UnsupportedError, match="Numba"):
        different(jitted, 2)


# Mapped lists


def several(rng, count):
    total = 0.0
    for _ in range(count):
        total += rng.random()
    if isinstance(rng, random.Random):
        return total + rng.gauss() + rng.randrange(9)
    return total + rng.normal() + rng.choice(9)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_mapped_generators_advance(make):
    ours, counts = [*map(make, range(4))], [0, 3, 311, 700]
    theirs = copy.deepcopy(ours)
    for _ in range(3):
        wanted = [*map(several, theirs, counts)]
        np.testing.assert_allclose(lw.vmap(several)(ours, counts), wanted, rtol=1e-14)
    np.testing.assert_allclose([*map(next_numbers, ours)], [*map(next_numbers, theirs)], rtol=1e-14)


def test_failures_leave_generators_alone():
    def risky(rng, x):
        return rng.random() / x

    rngs = np.random.default_rng(0).spawn(3)
    first, second = np.transpose([x.random(2) for x in copy.deepcopy(rngs)])
    with pytest.raises(ZeroDivisionError):
        lw.vmap(risky)(rngs, [1, 0, 1])
    lw.jit(lw.vmap(risky, errors="mask"))(rngs, [1, 0, 1])
    assert [x.random() for x in rngs] == [second[0], first[1], second[2]]


def test_generators_inside_examples():
    ours = [(rng, np.ones(k + 1)) for k, rng in enumerate(np.random.default_rng(0).spawn(3))]
    theirs, draw = copy.deepcopy(ours), lambda pair: pair[0].random() + pair[1].sum()
    for _ in range(2):
        assert lw.vmap(draw)(lw.examples(ours)).tolist() == [*map(draw, theirs)]


def test_check_spares_generators():
    rngs = np.random.default_rng(0).spawn(3)
    lw.check(lambda rng, x: x * rng.random(), rngs, np.ones(3))
    assert rngs[1].random() == np.random.default_rng(0).spawn(3)[1].random()


def test_choosing_strings():
    bases = np.array([*"ACGT"])

    def toss(seed):
        rng = np.random.RandomState(seed)
        return rng.choice(["heads", "tails"], p=[0.4, 0.6]), rng.choice(bases)

    assert np.array_equal(np.transpose(lw.vmap(toss)(SEEDS)), [*map(toss, SEEDS)])


def test_seed_sequences():
    def draw(seed):
        return np.random.Generator(np.random.PCG64(seed)).random()

    seeds = np.random.SeedSequence(5).spawn(4)
    assert lw.vmap(draw)(seeds).tolist() == [*map(draw, seeds)]


def test_lists_that_cannot_be_mapped():
    (a, b), mapped = np.random.default_rng(0).spawn(2), lw.vmap(lambda rng: rng.random())
    mapped([a, b])
    with pytest.raises(lw.UnsupportedError, match="twice"):
        mapped([a, a])
    with pytest.raises(lw.UnsupportedError, match="another way"):
        lw.vmap(lambda rng: rng.random() + a.random(), randomness="different")([a, b])
    with pytest.raises(lw.UnsupportedError, match=r"Item 1 .* Philox"):
        mapped([a, np.random.Generator(np.random.Philox(0))])
    with pytest.raises(TypeError, match="item 1"):
        mapped([a, 3])
    with pytest.raises(lw.UnsupportedError, match="Map the seeds"):
        lw.vmap(lambda rng: rng.seed(1))([random.Random(0)])


# Seeding inside the function


def seeded_globally(seed):
    np.random.seed(seed)
    random.seed(int(seed))
    for _ in range(seed % 1000):
        np.random.rand(2), random.random(), random.random()
    return np.random.randn() + random.gauss()


@pytest.mark.parametrize("compile", [lw.vmap, lambda f: lambda xs: [*map(lw.jit(f), xs)]])
def test_seeding_leaves_the_global_generators_as_the_loop_does(compile):
    wanted = [*map(seeded_globally, SEEDS), np.random.randn(), random.gauss(), random.random()]
    np.random.seed(99), random.seed(99)
    found = [*compile(seeded_globally)(SEEDS), np.random.randn(), random.gauss(), random.random()]
    np.testing.assert_allclose(found, wanted, rtol=1e-14)


def test_a_failed_call_leaves_the_global_generator_alone():
    def risky(seed):
        np.random.seed(seed)
        return np.random.rand()

    np.random.seed(5)
    with pytest.raises(ValueError, match="Seed must be between"):
        lw.vmap(risky)([1, -1])
    assert np.random.rand() == risky(5)


def test_seeding_again_in_a_loop():
    def total(seed):
        found = 0.0
        for k in range(seed % 5):
            np.random.seed([seed, k])
            found += np.random.rand()
        return found

    assert_same(total, SEEDS)


def test_drawing_after_examples_have_seeded_is_refused():
    def run(n):
        lw.pfor(lambda i: np.random.seed(i), n)
        return np.random.rand()

    with pytest.raises(lw.UnsupportedError, match="Seed it again"):
        lw.jit(run)(3)


def test_a_covariance_whose_factor_rounding_decides():
    def draw(seed, cov):
        return np.random.default_rng(seed).multivariate_normal(np.zeros(4), cov)

    for r in 0.2, 0.7:
        cov = np.full((4, 4), r) + (1 - r) * np.eye(4)
        np.testing.assert_allclose(lw.vmap(draw, (0, None))([1], cov)[0], draw(1, cov))
    with pytest.raises(lw.UnsupportedError, match="cholesky"):
        lw.vmap(draw)([1], cov[None])


def test_pythons_errors():
    assert_same_error(lambda n: random.Random(1).randrange(int(n)), [3, 0])
    assert_same_error(lambda n: random.Random(n).random(), [3])
