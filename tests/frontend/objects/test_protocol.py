"""Objects follow Python's own rules of lookup, and what is not modelled is refused."""

import abc
import array
import collections.abc
import dataclasses
import enum
import queue
import types
import typing

import numpy as np
import pytest

import loopwise as lw
from tests.frontend.cases import FLOATS, VECTORS, agrees
from tests.oracle import assert_refused, assert_same, assert_same_error


class Shape(abc.ABC):
    sides = 0

    def __init__(self, size):
        self.size = size

    @abc.abstractmethod
    def area(self): ...

    def cost(self):
        return self.area() + self.sides

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def half(x):
        return x / 2


class Square(Shape):
    sides = 4

    def __init__(self, size):
        super().__init__(size)
        self.__markup = 2

    def area(self):
        return self.size * self.size

    def cost(self):
        return super().cost() * self.__markup

    @property
    def perimeter(self):
        return 4 * self.size

    @perimeter.setter
    def perimeter(self, length):
        self.size = length / 4


@agrees(FLOATS)
def test_inheritance(x):
    square = Square(x)
    return square.cost(), Square.unit().area(), square.half(x), isinstance(square, Shape)


@agrees(FLOATS)
def test_a_property_with_a_setter(x):
    square = Square(x)
    square.perimeter += 2
    return square.size


class Doubling:
    def __get__(self, instance, owner):
        return instance.stored

    def __set__(self, instance, value):
        instance.stored = 2 * value


class Hooked:
    doubled = Doubling()

    def __setattr__(self, name, value):
        object.__setattr__(self, name, value + 1)

    def __getattr__(self, name):
        return len(name)


@agrees(FLOATS)
def test_descriptors_and_hooks(x):
    hooked = Hooked()
    hooked.plain = x
    hooked.doubled = x
    return hooked.plain, hooked.doubled, hooked.missing


class Money:
    def __init__(self, amount):
        self.amount = amount

    def __add__(self, other):
        return Money(self.amount + other.amount) if isinstance(other, Money) else NotImplemented

    def __radd__(self, other):
        return Money(self.amount + other)

    def __lt__(self, other):
        return self.amount < other.amount

    def __eq__(self, other):
        return self.amount == other.amount

    def __bool__(self):
        return bool(self.amount)


class Bonus(Money):
    def __radd__(self, other):
        return Money(-1.0)


@agrees(FLOATS)
def test_reflected_operators(x):
    return sum([Money(x), Money(2.0)]).amount, (Money(x) + Bonus(x)).amount


@agrees(FLOATS)
def test_comparisons_that_follow_from_others(x):
    return Money(x) > Money(1.0), Money(x) != Money(1.0), not Money(x)


@agrees(FLOATS)
def test_an_augmented_assignment_falls_back_on_the_operator(x):
    total = alias = Money(x)
    total += Money(1.0)
    return total.amount, alias.amount


@dataclasses.dataclass(order=True)
class Entry:
    rank: float
    note: float = dataclasses.field(default=0.0, compare=False)


@dataclasses.dataclass(eq=False)
class Token:
    value: float


@dataclasses.dataclass(frozen=True, slots=True)
class Scaled:
    base: float
    factor: int = 2
    value: float = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "value", self.base * self.factor)


@agrees(FLOATS)
def test_generated_methods(x):
    compared = Entry(1.0, x) == Entry(1.0), Entry(x) < Entry(1.0), Token(x) == Token(x)
    return compared, Scaled(x).value, Scaled(x, 3).value, dataclasses.replace(Entry(x), note=x)


class Point(typing.NamedTuple):
    x: float
    y: float = 2.0

    def product(self):
        return self.x * self.y


@agrees(FLOATS)
def test_named_tuples(x):
    point = Point(x)
    return point.product(), point._replace(y=x), point._asdict(), sum(point), point == (1.0, 2.0)


class Phase(enum.Enum):
    SOLID = 1
    LIQUID = 2

    def doubled(self):
        return 2 * self.value


class Axis(enum.IntEnum):
    X = 0
    Y = 1


@agrees(VECTORS)
def test_enums(v):
    phase = Phase.SOLID if v[0] > 0 else Phase(2)
    looked_up = {Phase.SOLID: 1.5, Phase.LIQUID: 2.5}[phase]
    return phase.doubled(), phase is Phase["SOLID"], looked_up, v[Axis.Y], len(Phase)


@agrees(FLOATS)
def test_a_string_that_the_data_chose(x):
    word = "up" if x > 0 else "down"
    return len(word), word.upper() == "UP", word.startswith("d"), "o" in word


@agrees(VECTORS)
def test_a_bound_of_a_slice_that_may_be_none(v):
    return v[None if v[0] > 0 else 2 :].sum(), v[:: None if v[1] > 0 else -1]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: Money(x)[0],
        lambda x: len(Money(x)),
        lambda x: Money(x)(),
        lambda x: -Money(x),
        lambda x: Money(x) + 1,
        lambda x: list(Money(x)),
        lambda x: Money(x).missing,
        lambda x: Shape(x),
        lambda x: setattr(Scaled(x), "base", x),
    ],
)
def test_what_a_class_lacks_is_the_examples_own_error(misuse):
    assert_same_error(lambda x: misuse(x) if x > 5 else x, FLOATS)


def test_an_object_without_a_model_is_refused_and_left_alone():
    waiting = queue.SimpleQueue()
    assert_refused(lambda x: waiting.put(1), FLOATS, match=r"SimpleQueue\.put` has no compiled")
    assert waiting.empty()


def test_each_step_of_a_lookup_is_guarded():
    class Base:
        rate = 1.0

    class Derived(Base):
        pass

    model = Derived()
    compiled = lw.vmap(lambda x: x * model.rate, backend="numpy")
    for rate, owner in enumerate([Base, Base, Derived, model]):
        owner.rate = float(rate)
        np.testing.assert_array_equal(compiled(FLOATS), FLOATS * rate)
    del model.rate
    np.testing.assert_array_equal(compiled(FLOATS), FLOATS * 2)


def test_an_attribute_of_an_enum_member_is_guarded():
    member = enum.Enum("Kind", "HEAVY").HEAVY
    compiled = lw.vmap(lambda x: x * member.weight, backend="numpy")
    for member.weight in (1.0, 2.0):
        np.testing.assert_array_equal(compiled(FLOATS), FLOATS * member.weight)


class Pair(collections.abc.Sequence):
    def __init__(self, *items):
        self.items = items

    def __len__(self):
        return 2

    def __getitem__(self, k):
        return self.items[k]


RATES = types.MappingProxyType({"low": 0.5})
PRICE = Money(2.0)
RECENT = collections.deque([1.0, 2.0])
LETTERS = collections.Counter("aab")


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: sum(Pair(x, 1.0)),
        lambda x: x * PRICE.__dict__["amount"],
        lambda x: sorted(range(3), key=[3, 1, 2].__getitem__),
        lambda x: RATES["low"] + len(Phase.__members__),
        lambda x: RECENT[0] + sum(RECENT),
        lambda x: LETTERS["a"],
    ],
)
def test_everyday_containers(fn):
    assert_same(fn, FLOATS)


SAMPLES = array.array("d", [1.0, 2.0])
SEEN = {1.0}


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x: RECENT.append(x), "`append` cannot be compiled for this deque, which comes"),
        (lambda x: SAMPLES[1:], "Slicing cannot be compiled for this array.array, which comes"),
        (lambda x: SEEN.add(x), "`SEEN` comes from outside"),
    ],
)
def test_a_refusal_says_that_a_container_is_from_outside(fn, message):
    assert_refused(fn, FLOATS, match=message)


def test_the_advice_for_a_container_from_outside_works():
    assert_same(lambda x: sum(list(SAMPLES)[1:] + list(RECENT)) + x, FLOATS)


class Attributes(dict):
    __getattr__ = dict.__getitem__


class Angle:
    def __init__(self, degrees):
        self.degrees = degrees

    def __divmod__(self, k):
        return self.degrees // k, 1

    def __round__(self):
        return 7

    def __rsub__(self, other):
        return isinstance(other, np.generic)


class Switch(enum.Enum):
    OFF = 0
    LEVELS = [1.0]  # noqa: RUF012


GAINS = Attributes(low=2.0)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * GAINS.low,
        lambda x: (divmod(Angle(x), 2), round(Angle(x))),
        lambda x: x - Angle(x),
        lambda x: x * dict(RATES)["low"],
        lambda x: (bool(Switch.OFF), x),
    ],
)
def test_special_methods(fn):
    assert_same(fn, np.array([1.0, 5.0]))


def test_a_changed_value_of_an_enum_member_is_seen():
    mapped = lw.vmap(lambda x: x * Switch.LEVELS.value[0])
    mapped(np.ones(1))
    Switch.LEVELS.value[0] = 3.0
    assert mapped(np.ones(1)) == [3]
