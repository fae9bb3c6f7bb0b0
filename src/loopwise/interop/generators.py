"""The real random generators of NumPy and Python: drawing a seed, and reading and moving them."""

import contextlib
import contextvars
import copy
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.sources import Source

_CLASSES = {
    "numpy.random": ("Generator", "RandomState", "SeedSequence"),
    "random": ("Random", "SystemRandom"),
}
_WORDS_AT_ONCE = 1 << 16
_LOW = 2**64 - 1

_repeated = contextvars.ContextVar[dict[int, int] | None]("repeated", default=None)


def kind_name(kind: type) -> str | None:
    """The name of one of these classes. A subclass may draw in any way, so it has none."""
    names = ((home, name) for home, each in _CLASSES.items() for name in each)
    return next((x for home, x in names if getattr(sys.modules.get(home), x, None) is kind), None)


def is_generator(kind: type) -> bool:
    return kind_name(kind) not in (None, "SeedSequence")


def owner_of_state(generator: Any) -> object:
    """Several of NumPy's generators may draw from one bit generator."""
    return getattr(generator, "_bit_generator", generator)


def has_usual_bits(generator: Any) -> bool:
    """Whether its bits come from the source that the library has for its class."""
    usual = {"Generator": "PCG64", "RandomState": "MT19937", "Random": "Random"}
    return type(owner_of_state(generator)).__name__ == usual.get(type(generator).__name__)


# Seeds for a call


class Undrawn(int):
    """Holds the place of a seed among the arguments, until it is certain that the call will run."""

    generator: Any

    def __new__(cls, generator: Any) -> "Undrawn":
        made = super().__new__(cls)
        made.generator = generator
        return made

    def draw(self) -> int:
        if (seeds := _repeated.get()) is None:
            return _seed_from(self.generator)
        if id(self.generator) not in seeds:
            seeds[id(self.generator)] = _seed_from(self.generator)
        return seeds[id(self.generator)]


def _seed_from(generator: Any) -> int:
    if hasattr(generator, "getrandbits"):
        return int(generator.getrandbits(63))
    draw = generator.integers if hasattr(generator, "integers") else generator.randint
    return int(draw(2**63, dtype=np.int64))


@contextlib.contextmanager
def same_seeds() -> Iterator[None]:
    """For several calls that stand for one."""
    token = _repeated.set({})
    try:
        yield
    finally:
        _repeated.reset(token)


# States


def _words(x: Any) -> Any:
    """What the library's stream for `x` is made from."""
    if type(x).__name__ == "SeedSequence":
        return x.generate_state(4, np.uint64)
    if type(x).__name__ == "Generator":
        state = x.bit_generator.state
        pairs = (divmod(state["state"][part], _LOW + 1) for part in ("state", "inc"))
        return [*(word for pair in pairs for word in pair), state["uinteger"], state["has_uint32"]]
    if type(x).__name__ == "Random":
        _, words, spare = x.getstate()
        return [*words, np.float64(spare or 0).view(np.int64), spare is not None]
    _, words, position, has_spare, spare = x.get_state()
    return np.append(words, [position, np.float64(spare).view(np.int64), has_spare])


def advance(generator: Any, progress: Sequence[int]) -> None:
    """Take a real generator to where the library's stream has got, from the same start."""
    if type(generator).__name__ == "Generator":
        high, low, _, _, spare_bits, has_spare = progress
        state = generator.bit_generator.state
        state["state"]["state"] = high << 64 | low
        generator.bit_generator.state = state | {"has_uint32": has_spare, "uinteger": spare_bits}
        return
    drawn, spare_bits, has_spare = progress
    spare = float(np.int64(spare_bits).view(np.float64)) if has_spare else 0.0
    if type(generator).__name__ == "Random":
        for start in range(0, drawn, _WORDS_AT_ONCE):
            generator.getrandbits(32 * min(_WORDS_AT_ONCE, drawn - start))
        generator.gauss_next = spare if has_spare else None
    else:
        owner: Any = owner_of_state(generator)
        owner.random_raw(drawn, output=False)
        generator.set_state((*generator.get_state()[:3], has_spare, spare))


@dataclass(frozen=True, eq=False)
class Generators(Source):
    """A mapped list of generators or seed sequences, of one class."""

    items: Sequence[Any]
    words: Any
    """A row for each."""

    def __len__(self) -> int:
        return len(self.items)

    def _example(self, index: int) -> Any:
        return self.items[index]

    def spares(self, indices: Sequence[int]) -> "Generators":
        """Copies of some of them."""
        return Generators([copy.deepcopy(self.items[k]) for k in indices], self.words[[*indices]])


def as_source(items: Any) -> Generators | None:
    """None unless `items` is a list of them."""
    if type(items) is not list or not items or not (name := kind_name(type(items[0]))):
        return None
    for k, x in enumerate(items):
        if type(x) is not type(items[0]):
            raise TypeError(
                f"item {k} of a mapped list is a {type(x).__name__}, but item 0 is a {name}; "
                "all must be of one class"
            )
        if name != "SeedSequence" and not has_usual_bits(x):
            raise UnsupportedError(
                f"Item {k} of a mapped list draws from {type(owner_of_state(x)).__name__}, which "
                "compiled code does not have.",
                "Map generators that np.random.default_rng, RandomState or random.Random made "
                "from a seed.",
            )
    dtype = np.uint64 if name in ("Generator", "SeedSequence") else np.int64
    return Generators(items, np.array([*map(_words, items)], dtype))


def are_apart(*given: Any) -> bool:
    """Whether no state is in two of these places, each a generator or a `Generators`."""
    mapped = [id(owner_of_state(y)) for x in given if type(x) is Generators for y in x.items]
    others = {id(owner_of_state(x)) for x in given if type(x) is not Generators}
    return len(set(mapped) - others) == len(mapped)
