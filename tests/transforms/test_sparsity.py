"""Products with small captured matrices, whose zeros and ones are folded."""

import numpy as np
import pytest

import loopwise as lw
from loopwise import frontend
from tests.oracle import assert_close, plain_loop

STATES = np.random.default_rng(0).standard_normal((24, 4, 4))


def make():
    motion, sensor = np.eye(4) + 0.5 * np.eye(4, k=2), np.eye(2, 4)

    def predict(cov):
        for _ in range(5):
            cov = motion @ cov @ motion.T
            seen = sensor @ cov @ sensor.T
            if seen[0, 0] == 12345:
                raise ValueError(seen[1, 1])
        return cov, seen

    return predict, motion


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, 1e308, -0.0])
def test_special_values_spread_as_in_the_dense_product(special):
    predict, states = make()[0], STATES.copy()
    states.reshape(24, 16)[range(16), range(16)] = special
    states[16] = special
    for actual, expected in zip(lw.vmap(predict)(states), plain_loop(predict, states), strict=True):
        assert_close(actual, expected, 1e-13)
        assert not np.signbit(actual[expected == 0]).any()


def test_a_check_among_the_products_still_fails():
    states = STATES.copy()
    states[7] = np.diag([12345, 3, 0, 0])
    with pytest.raises(ValueError, match="3") as caught:
        lw.vmap(make()[0])(states)
    assert caught.value.example == 7


def test_only_a_new_pattern_compiles_again_and_only_once(monkeypatch):
    (predict, motion), translations, translate = make(), [], frontend.translate
    monkeypatch.setattr(frontend, "translate", lambda *x: translations.append(1) or translate(*x))
    mapped = lw.vmap(lambda cov: predict(cov)[0])
    for place, value, count in ((0, 2), 0.5, 1), ((0, 2), 3, 1), ((2, 0), 2, 2), ((1, 1), 0, 2):
        motion[place] = value
        assert_close(mapped(STATES), plain_loop(predict, STATES)[0], 1e-13)
        assert len(translations) == count
