import random

import numpy as np

from tests.library.entry import Entry

TITLE = "Random numbers"

SEEDS = np.array([*range(40), 2**32 - 1, 2**32, 2**40 + 7, 2**63 - 1])
WEIGHTS = np.array([0.1, 0.0, 0.6, 0.3])
COVARIANCE = np.array([[2.0, 0.5, 0.1], [0.5, 1.0, -0.3], [0.1, -0.3, 3.0]])


def drawing(methods, draw, **bound):
    """An entry that also draws once more afterwards, to show that the stream is still in step."""

    def call(seed):
        rng = np.random.default_rng(seed)
        return draw(rng), rng.integers(2**20)

    names = " ".join(f"numpy.random.Generator.{method}" for method in methods.split())
    return Entry(names, call, (SEEDS,), **bound)


def legacy(methods, draw, **bound):
    def call(seed):
        rng = np.random.RandomState(seed)
        return draw(rng), rng.randint(2**20)

    names = " ".join(f"numpy.random.RandomState.{method}" for method in methods.split())
    return Entry(names, call, (SEEDS[SEEDS < 2**32],), **bound)


def standard(methods, draw, **bound):
    def call(seed):
        rng = random.Random(int(seed))
        return draw(rng), rng.getrandbits(40)

    names = " ".join(f"random.Random.{method}" for method in methods.split())
    return Entry(names, call, (SEEDS,), **bound)


def seeded_globally(seed):
    np.random.seed(seed)
    return np.random.rand(), np.random.ranf(), np.random.sample(2)


def shuffled_list(rng):
    cards = list(range(9))
    rng.shuffle(cards)
    return cards


def seeded_in_every_way(seed, i):
    return (
        np.random.default_rng(int(seed)).random(),
        np.random.default_rng([seed, i]).random(),
        np.random.default_rng((7, i, seed, i, 0)).random(),
        np.random.default_rng(np.array([i, seed])).random(),
        np.random.default_rng([0x8C3C010CB4754C905776BDAC5EE7501, i]).random(),
    )


def shuffled(rng):
    cards, table = np.arange(9), np.arange(12.0).reshape(3, 4)
    rng.shuffle(cards)
    rng.shuffle(table, axis=1)
    return cards, table, rng.permutation(5), rng.permutation(table)


ENTRIES = [
    Entry(
        "numpy.random.default_rng",
        seeded_in_every_way,
        (SEEDS, SEEDS[::-1]),
        note="The seed is an integer or a sequence of integers, a `SeedSequence` or a `PCG64`.",
    ),
    Entry(
        "numpy.random.default_rng",
        lambda seed: np.random.default_rng(seed).random(),
        (np.array([1, -1]),),
        raises=True,
    ),
    drawing("random", lambda r: (r.random(), r.random((2, 3)), r.random(3, np.float32))),
    drawing("random", lambda r: r.random(out=np.empty((2, 2)))),
    drawing(
        "uniform", lambda r: (r.uniform(), r.uniform(-1, 3, 4), r.uniform(-1, WEIGHTS, (2, 4)))
    ),
    drawing(
        "integers",
        lambda r: (
            r.integers(6),
            r.integers(-3, 3, 5, endpoint=True),
            r.integers(4, 5),
            r.integers(3 * 2**30, size=4),
            r.integers(2**32),
            r.integers(-(2**62), 2**62 + 2**61, 4),
            r.integers([0, 5, -9], [2**40, 6, 9]),
        ),
    ),
    drawing(
        "integers",
        lambda r: (
            r.integers(-100, 100, 7, np.int8),
            r.integers(0, [40_000, 3, 2**16], dtype=np.uint16),
            r.integers(2, size=35, dtype=bool),
            r.integers(-5, 5, dtype=np.int32),
            r.integers(2**64, dtype=np.uint64),
        ),
    ),
    drawing("integers", lambda r: r.integers(r.integers(3)), raises=True),
    drawing("uniform", lambda r: r.uniform(0.1, r.random()), raises=True),
    drawing("normal", lambda r: r.normal(0, r.random() - 0.1), raises=True),
    drawing(
        "standard_normal normal",
        lambda r: (r.standard_normal(400), r.normal(), r.normal(WEIGHTS, 2.0, (2, 4))),
        rtol=1e-14,
        note="float64 only.",
    ),
    drawing(
        "standard_exponential exponential",
        lambda r: (
            r.standard_exponential(400),
            r.standard_exponential(method="inv"),
            r.exponential(WEIGHTS),
        ),
        ulp=2,
        note="float64 only.",
    ),
    drawing(
        "lognormal laplace logistic gumbel",
        lambda r: (r.lognormal(0, 0.5, 3), r.laplace(1, 2, 3), r.logistic(size=3), r.gumbel()),
        rtol=1e-14,
    ),
    drawing(
        "rayleigh pareto weibull standard_cauchy standard_t",
        lambda r: (
            (r.rayleigh(2), r.pareto(3), r.weibull(WEIGHTS)),
            (r.standard_cauchy(), r.standard_t(5)),
        ),
        rtol=5e-14,
    ),
    drawing(
        "standard_gamma gamma chisquare",
        lambda r: (r.standard_gamma(0.4, 9), r.gamma([0, 1, 1.1, 30], 2, (5, 4)), r.chisquare(3)),
        rtol=1e-14,
    ),
    drawing("beta", lambda r: r.beta([0.5, 1e-3, 2, 0.3], [0.5, 1e-3, 5, 4], (3, 4)), rtol=1e-14),
    drawing("poisson", lambda r: (r.poisson(), r.poisson([0, 3, 10, 1e4], (8, 4)))),
    drawing("binomial", lambda r: r.binomial([0, 9, 40, 1000, 10**6], [[0.3], [0.9]], (30, 2, 5))),
    drawing("binomial", lambda r: r.binomial(3, 1.1 * r.random()), raises=True),
    drawing(
        "geometric negative_binomial",
        lambda r: (r.geometric([1, 0.5, 0.01], (4, 3)), r.negative_binomial(2.5, [0.1, 0.8])),
    ),
    drawing("hypergeometric", lambda r: r.hypergeometric([40, 500], 200, [[5], [100], [235]])),
    drawing(
        "multinomial", lambda r: r.multinomial(200, WEIGHTS, 3), note="One `n`, and one vector."
    ),
    drawing(
        "dirichlet", lambda r: (r.dirichlet(9 * WEIGHTS, 2), r.dirichlet(WEIGHTS / 9)), rtol=1e-13
    ),
    drawing(
        "multivariate_normal",
        lambda r: [
            r.multivariate_normal([1, 2, 3], r.uniform(1, 2) * COVARIANCE, 2, method=method)
            for method in ("svd", "eigh", "cholesky")
        ],
        rtol=1e-13,
        note="A computed `cov` needs Cholesky if an eigenvalue repeats, or on a GPU past 25 rows.",
    ),
    drawing(
        "f power triangular vonmises wald",
        lambda r: (r.f(3, 5), r.power(2), r.triangular(0, 1, 4), r.vonmises(1, 3), r.wald(2, 3)),
        rtol=1e-12,
    ),
    drawing("shuffle permutation", lambda r: (shuffled(r), shuffled_list(r))),
    drawing(
        "choice",
        lambda r: (
            r.choice(5),
            r.choice([-1, 1]),
            r.choice(WEIGHTS, (2, 3)),
            r.choice(4, p=WEIGHTS),
            r.choice(np.eye(4), 3, p=WEIGHTS, axis=1),
        ),
    ),
    drawing(
        "choice",
        lambda r: (r.choice(9, 6, replace=False), r.choice(WEIGHTS, 2, False, shuffle=False)),
    ),
    drawing("choice", lambda r: r.choice(4, 3, False, WEIGHTS)),
    Entry(
        "numpy.random.Generator numpy.random.PCG64 numpy.random.SeedSequence",
        lambda seed: np.random.Generator(
            np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(2, seed)))
        ).random(),
        (SEEDS,),
        note="Only as seeds. Call `spawn` outside, and map the list.",
    ),
    Entry("numpy.random.seed numpy.random.ranf numpy.random.sample", seeded_globally, (SEEDS[:9],)),
    Entry(
        "numpy.random.RandomState",
        lambda seed: (np.random.RandomState(seed).rand(), np.random.RandomState([seed, 1]).rand()),
        (SEEDS[:9],),
        note="It and `np.random` have the distributions of `Generator`, but no `hypergeometric`.",
    ),
    legacy(
        "rand randint choice permutation",
        lambda r: (
            (r.rand(400), r.randint(-3, 2**40, 2), r.randint(0, 100, 5, np.int8)),
            (r.choice(9, 3, False), r.choice(4, p=WEIGHTS), r.permutation(5)),
        ),
    ),
    legacy(
        "randn exponential gamma binomial",
        lambda r: (r.randn(3), r.exponential(), r.gamma([0.5, 3]), r.binomial([0, 9, 900], 0.3)),
        rtol=1e-14,
    ),
    Entry(
        "random.Random",
        lambda seed: random.Random(int(seed) - 9).random(),
        (SEEDS,),
        note="The seed is an `int`. The module's functions are the same methods.",
    ),
    standard(
        "random randint randrange uniform choice choices sample shuffle",
        lambda r: (
            (r.random(), r.randint(1, 6), r.randrange(0, 99, 7), r.uniform(1, 2), r.choice([3, 4])),
            (r.choices([1, 2, 3], k=2), r.choices(range(4), WEIGHTS, k=3)),
            (r.sample(range(9), 3), shuffled_list(r)),
        ),
    ),
    standard(
        "gauss normalvariate lognormvariate expovariate triangular paretovariate weibullvariate",
        lambda r: (
            (r.gauss(), r.gauss(1, 2), r.normalvariate(0, 1), r.lognormvariate(0, 1)),
            (r.expovariate(2), r.triangular(), r.paretovariate(2), r.weibullvariate(1, 2)),
        ),
        rtol=1e-14,
    ),
    standard(
        "gammavariate betavariate vonmisesvariate",
        lambda r: (r.gammavariate(0.5, 2), r.betavariate(2, 3), r.vonmisesvariate(0, 2)),
        rtol=1e-13,
    ),
]
