import copy
import math

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import OPTIONS, assert_refused, assert_same

XS = np.array([0.3, 4.0, -1.5, 2.0, 0.5])


class Orbit:
    def __init__(self):
        self.rate, self.error, self.calls = 2.0, None, 0

    def at(self, t):
        self.t, self.error = t, None
        self.angle = self.rate * self.t
        while self.angle > 1:
            self.angle -= 1
            self.last_turn = t
        if t < 0:
            self.error = f"{t} is before the epoch"
            return math.nan
        self.place = np.array([math.cos(self.angle), math.sin(self.angle)])
        return self.place.sum()

    def counted(self, t):
        self.calls += 1
        return t * self.calls

    def sometimes(self, t):
        if t > 0:
            self.t = t
        return self.t


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("count", [0, 3, 5])
def test_the_object_ends_as_the_plain_loop_leaves_it(options, count):
    plain, compiled = Orbit(), Orbit()
    expected = [plain.at(t) for t in XS[:count]]
    np.testing.assert_allclose(lw.vmap(compiled.at, **options)(XS[:count]), expected)
    assert vars(compiled).keys() == vars(plain).keys()
    for name, value in vars(plain).items():
        assert getattr(compiled, name) == pytest.approx(value)


def test_under_grad():
    orbit = Orbit()
    slopes = lw.vmap(lw.grad(lambda t: orbit.at(t)))(np.abs(XS) + 0.01)
    expected = [(orbit.at(t + 1e-6) - orbit.at(t - 1e-6)) / 2e-6 for t in np.abs(XS) + 0.01]
    np.testing.assert_allclose(slopes, expected, rtol=1e-6)


def test_reading_what_another_example_wrote_is_refused():
    orbit = Orbit()
    assert_refused(orbit.counted, XS, match="`calls`.* before assigning")
    assert assert_refused(orbit.sometimes, XS, match="`t`.* before assigning").example == 2
    assert vars(orbit) == vars(Orbit())
    assert_same(lambda t: copy.copy(orbit).counted(t), XS)


def test_jit_carries_an_attribute_from_call_to_call():
    orbit = Orbit()
    counted = lw.jit(orbit.counted)
    assert [counted(2.0), counted(2.0), counted(2.0), orbit.calls] == [2, 4, 6, 3]


def residual(x):
    residual.last = x * x
    return residual.last - residual.target


residual.target = 2.0


def marks_a_local_function(x):
    def event(t):
        event.calls += 1
        return t - event.level

    event.level, event.calls = x, 0
    if x > 1:
        event.terminal = True
    while event(event.calls * 0.5) < 0:
        pass
    return event.calls, getattr(event, "terminal", False)


def test_attributes_of_functions():
    assert_same(marks_a_local_function, XS)
    assert_same(residual, XS)
    assert residual.last == XS[-1] ** 2


class Box:
    size = 7.0


def sometimes_has_one(x):
    box = Box()
    if x > 1:
        box.label, box.size = x, 2 * x
    return hasattr(box, "label"), getattr(box, "label", 0.0), box.size


def test_an_attribute_that_only_some_paths_have():
    assert_same(sometimes_has_one, XS)


class Slotted:
    __slots__ = ("t",)


def rewrites_a_slot(x):
    held = Slotted()
    held.t = 0.0
    before = held.t
    held.t = x
    return before + held.t


def test_slots_are_read_afresh():
    assert_same(rewrites_a_slot, XS)
