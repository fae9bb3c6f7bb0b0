"""Whole programs, written with no regard to what is supported, give the plain loop's answers."""

import numpy as np
import pytest

from tests.oracle import assert_same
from tests.programs import computing, engineering, natural_sciences

N = 21
rng = np.random.default_rng(0)


def uniform(low, high, *shape):
    return rng.uniform(low, high, (N, *shape))


def integers(low, high, *shape, dtype=np.int64):
    return rng.integers(low, high, (N, *shape), dtype)


def seismograms():
    return rng.normal(size=(N, 120)) * np.where(np.arange(120) > integers(50, 140, 1), 9, 1)


def covariates():
    return np.where(uniform(0, 1, 30, 2) < 0.05, np.nan, uniform(-2, 2, 30, 2))


INPUTS = {
    natural_sciences.epidemic: (uniform(0.005, 0.06), uniform(1e3, 5e4)),
    natural_sciences.pick_arrival: (seismograms(), uniform(4, 6)),
    natural_sciences.react: (uniform(280, 340), uniform(0.1, 5)),
    natural_sciences.align: (integers(0, 4, 12, dtype=np.uint8),),
    natural_sciences.reflectance: (uniform(400, 800), uniform(0, 80)),
    natural_sciences.flash: (uniform(0.1, 1, 4), uniform(200, 600), uniform(1, 80)),
    natural_sciences.photon_transport: (np.arange(N), uniform(0.3, 0.99), uniform(-0.5, 0.9)),
    engineering.endowment: (
        integers(20, 65),
        integers(5, 41),
        uniform(0, 0.08),
        uniform(0, 1) > 0.7,
    ),
    engineering.zero_phase_lowpass: (integers(-999, 999, 48, dtype=np.int16), uniform(0.03, 0.2)),
    engineering.balance: (uniform(0.4, 1.2), uniform(0.05, 2), uniform(-0.6, 0.6)),
    engineering.maximum_power: (uniform(-200, 1100), uniform(-10, 70)),
    engineering.call_centre: (uniform(0, 2, 40), uniform(0, 6, 40), integers(1, 7)),
    engineering.logistic_regression: (covariates(), integers(0, 2, 30)),
    computing.hull_summary: (uniform(-1, 1, 12, 2), uniform(-1, 1, 2)),
    computing.network: (uniform(0, 1, len(computing.EDGES)), integers(0, computing.NODES)),
    computing.encrypt: (integers(0, 2**32, 8, dtype=np.uint32), np.arange(N)),
    computing.segment: (integers(0, 256, 8, 9, dtype=np.uint8),),
    computing.best_move: (rng.choice([-1, 0, 0, 1], (N, 9)),),
}


@pytest.mark.parametrize("program", INPUTS, ids=lambda program: program.__name__)
def test_program(program):
    assert_same(program, *INPUTS[program], rtol=1e-9)
