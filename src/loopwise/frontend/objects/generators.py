"""Random generators from outside the compiled function, the hidden ones of the modules included.

Compiled code never draws from the real object. Each example has a `_Use` of it, made where the
example first needs it, and what a draw means depends on what the example has done:

- If it has seeded the generator, its draws are the real ones. The real generator is then left as
  the last example left it.
- If not, under `randomness="different"`, they come from a stream of its own, keyed by its index and
  by one seed for the call.
- Otherwise they are refused.

A batch counts as one draw from the stream around it. So batches that nest, or follow each other in
one call, are independent.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.guards.inputs import Input
from loopwise.frontend.objects import foreign, protocol, table
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.trace import containers, control, scratch, state
from loopwise.frontend.trace.model import Unshareable, slot_of
from loopwise.frontend.trace.state import Arena, Marker, Slot
from loopwise.interop import generators
from loopwise.ir import INDEX, Type, Value

_UNSEEDED, _LEFT = Marker("unseeded"), Marker("left by examples")
_IMITATIONS = {
    "Generator": "generator.Generator",
    "SeedSequence": "generator.SeedSequence",
    "RandomState": "legacy.RandomState",
    "Random": "standard.Random",
    "SystemRandom": "standard.Random",
}


def from_library(path: str) -> Any:
    """That part is slow to import."""
    module, name = path.split(".")
    return getattr(importlib.import_module(f"loopwise.library.random.{module}"), name)


def imitation(kind: type) -> Any:
    return from_library(_IMITATIONS[kind.__name__])


class _Use(NamedTuple):
    position: Slot
    """Holds the example's place in the stream of its own."""
    seeded: Slot
    """Holds the generator that the example has made by seeding, or a marker."""


@dataclass
class _Level:
    """An example, or the whole call."""

    arena: Arena
    index: Value | None = None
    is_different: bool = False
    uses: dict[Any, _Use] = field(default_factory=dict)
    split: dict[Any, None] = field(default_factory=dict)
    """The generators in whose place it, or an example inside it, has a stream of its own."""
    reseeded: dict[Any, None] = field(default_factory=dict)

    def use(self, generator: object) -> _Use:
        if generator not in self.uses:
            position = containers.track(from_library("shared.Position")())
            slot, birth = slot_of(position), self.arena.birth
            slot.birth, slot.name = birth, "a random generator"
            made = _Use(Slot(position, slot.name, birth), Slot(_UNSEEDED, slot.name, birth))
            self.uses[generator] = made
            self.arena.update(((id(generator), k), x) for k, x in enumerate(made))
        return self.uses[generator]


class _Record:
    def __init__(self) -> None:
        self.levels = [_Level(state.current().arenas[0])]
        self.seeds: dict[Any, Value] = {}
        self.restorers: dict[Any, _Restorer] = {}
        self.names: dict[Any, str] = {}
        """Of those that the program has reached by a name."""


def _record() -> _Record:
    return state.current().memo(_Record)


def used() -> list[Any]:
    """The real generators that the call draws from or seeds."""
    return [*_record().seeds, *_record().restorers]


class Outside(foreign.Opaque):
    rewrite = (
        "Do that outside the compiled function, or build these numbers from `random`, `uniform` "
        "and the other distributions."
    )

    def getattr(self, name: str) -> object:
        if not self.defines(name):
            self.miss(name)
        if name.startswith("_") or not hasattr(imitation(self.kind), name):
            self.refuse(f"The attribute `{name}`")
        return functools.partial(_call, self.subject, name)

    def reduce(self) -> None:
        return None

    def capture(self, access: Access) -> object:
        _record().names.setdefault(self.subject, access.name)
        return access.by_reference(self.subject)


def _call(generator: Any, name: str, /, *args: object, **kwargs: object) -> object:
    trace, level = state.current(), _record().levels[-1]
    if trace.calls is not trace.all_calls:
        raise Unshareable
    if trace.captures.symbols:
        raise _runs_later()
    if name == "seed":
        _seed(generator, level, args, kwargs)
        return None

    def draw(seeded: object) -> object:
        source = _own_stream(generator) if seeded is _UNSEEDED else _usable(seeded)
        return protocol.call(protocol.attribute(source, name), *args, **kwargs)

    return control.forks(draw)(containers.usable(level.use(generator).seeded.value))


def _runs_later() -> UnsupportedError:
    return UnsupportedError(
        "A call on Dask arrays or the outputs of a graph runs later, so it cannot use a random "
        "generator from outside the function.",
        "Map an array of seeds, and make one inside: rng = np.random.default_rng(seed)",
    )


def _usable(seeded: object) -> object:
    if seeded is _LEFT:
        raise UnsupportedError(
            "A random generator is used after the examples of a pfor or vmap have seeded it.",
            "Seed it again, or let each example make its own: rng = np.random.RandomState(seed)",
        )
    return seeded


@table.native("numpy.random.seed")
def _seed_numpy(seed: object = None) -> object:
    return _call(np.random.mtrand._rand, "seed", seed)


@table.native("numpy.random.ranf", "numpy.random.sample")
def _sample_numpy(size: object = None) -> object:
    return _call(np.random.mtrand._rand, "random_sample", size)


# Streams of their own


def _own_stream(generator: Any) -> object:
    levels = _record().levels
    if len(levels) == 1 or not levels[1].is_different:
        raise _refusal(generator, is_in_example=len(levels) > 1)
    key: object = None
    for outer, level in itertools.pairwise(levels):
        assert level.index
        level.split[generator] = None
        use = outer.use(generator)
        inherit = functools.partial(_inherited, generator, use, key, Scalar(level.index))
        key = control.forks(inherit)(containers.usable(use.seeded.value))
    position = levels[-1].use(generator).position.value
    stream = protocol.call(from_library("shared.Keyed"), key, position)
    return protocol.call(imitation(type(generator)), stream)


def _inherited(generator: Any, use: _Use, key: object, index: object, seeded: object) -> object:
    """An example's key, from the `key` or the `seeded` generator of the code around it."""
    if seeded is _UNSEEDED:
        key, position = key or (_seed_of_call(generator), 0), use.position.value.value
    else:
        stream = protocol.attribute(_usable(seeded), "_stream")
        key, position = protocol.call(protocol.attribute(stream, "fingerprint"))
    return protocol.call(from_library("shared.branch"), key, position, index)


def in_example() -> bool:
    """Whether this is inside a `pfor` or `vmap`."""
    return len(_record().levels) > 1


def fresh_key(source: Any, seed: object = None) -> object:
    """128 bits that differ for each example, and each time that it gets here.

    They follow from `seed`, or else from one that each call draws from the generator `source`.
    """
    trace, levels = state.current(), _record().levels
    if trace.calls is not trace.all_calls:
        raise Unshareable
    branch, key = (
        from_library("shared.branch"),
        (_seed_of_call(source) if seed is None else seed, 0),
    )
    for outer, level in itertools.pairwise(levels):
        assert level.index
        level.split[source] = None
        position = outer.use(source).position.value.value
        key = protocol.call(branch, key, position, Scalar(level.index))
    position = protocol.call(protocol.attribute(levels[-1].use(source).position.value, "advance"))
    return protocol.call(branch, key, position, -1)


def _seed_of_call(generator: Any) -> Scalar:
    captures, seeds = state.current().captures, _record().seeds
    if generator not in seeds:
        expression = f"{captures.constant(generators.Undrawn)}({captures.variable(generator)})"
        seed = Input(expression, expression, "A random seed", generators.Undrawn(generator))
        seeds[generator] = captures.parameter(Type(INDEX), seed)
    return Scalar(seeds[generator])


def _refusal(generator: Any, is_in_example: bool) -> UnsupportedError:
    own = "rng = np.random.default_rng([seed, i])"
    if generator is from_library("generator.ENTROPY"):
        cause = "This generator has no seed, so it would ask the operating system for one."
    elif is_in_example:
        cause = (
            f"{_name(generator)} holds a random state that all examples can reach, so what each "
            "draws would depend on those before it."
        )
    else:
        cause = f"{_name(generator)} holds a random state from outside the compiled function."
    if not is_in_example:
        return limits.Obstacle(
            cause,
            'Draw from it in the examples of a pfor or vmap that has randomness="different", or '
            f"make one from a seed inside the function: {own}",
        )
    return limits.Obstacle(
        cause,
        'Pass randomness="different" to the outermost pfor or vmap, which gives each example an '
        "independent stream. For the numbers of the plain loop, map a list of generators, or make "
        f"one inside the function: {own}",
    )


def _name(generator: Any) -> str:
    module = "random" if hasattr(generator, "getrandbits") else "np.random"
    return _record().names.get(generator, f"`{module}`")


# Seeding


class _Restorer:
    """Assigning its attribute, once the call has succeeded, moves the real generator."""

    def __init__(self, generator: Any) -> None:
        self.generator = generator

    def _restore(self, left: tuple[Any, Any]) -> None:
        seed, progress = left
        self.generator.seed(np.asarray(seed).tolist())
        generators.advance(self.generator, progress.tolist())

    state = property(fset=_restore)


def _seed(generator: Any, level: _Level, args: Any, kwargs: Any) -> None:
    captures, restorers = state.current().captures, _record().restorers
    if not generators.has_usual_bits(generator):
        Outside(generator).refuse("`seed`, with this source of bits,")
    variable, is_usual = captures.variable(generator), captures.constant(generators.has_usual_bits)
    captures.guard(f"{variable} is {captures.constant(generator)} and {is_usual}({variable})")
    restorers.setdefault(generator, _Restorer(generator))
    made = protocol.call(imitation(type(generator)), None)
    protocol.call(protocol.attribute(made, "seed"), *args, **kwargs)
    level.use(generator).seeded.set(made)
    level.reseeded[generator] = None


def _leave_state(generator: Any, seeded: object) -> None:
    if not isinstance(seeded, Marker):
        stream = protocol.attribute(seeded, "_stream")
        progress = protocol.call(protocol.attribute(stream, "progress"))
        left = protocol.attribute(stream, "seed"), progress
        scratch.write(_record().restorers[generator], "state", left)


def leave_states() -> None:
    """At the end of an example or of the call: pass on where the seeded generators have got to."""
    level = _record().levels[-1]
    if _record().seeds and state.current().captures.symbols:
        raise _runs_later()
    for generator in level.reseeded:
        seeded = containers.usable(level.use(generator).seeded.value)
        control.forks(functools.partial(_leave_state, generator))(seeded)


# Batches


class Batch:
    """What the examples of one `pfor` do with generators from outside."""

    def __init__(self, is_different: bool) -> None:
        self.outer = _record().levels[-1]
        self.is_different = is_different or self.outer.is_different

    @contextlib.contextmanager
    def example(self, index: Value) -> Iterator[None]:
        levels = _record().levels
        levels.append(_Level(state.current().arenas[-1], index, self.is_different))
        self.inner = levels[-1]
        try:
            yield
            leave_states()
        finally:
            levels.pop()

    def finish(self) -> None:
        """After the `pfor`, and before what its examples have left is taken up."""
        for generator in self.inner.split:
            use = self.outer.use(generator)
            control.forks(functools.partial(_draw_once, use))(use.seeded.value)
        for generator in self.inner.reseeded:
            slot = self.outer.use(generator).seeded
            control.forks(functools.partial(_leave_state, generator))(containers.usable(slot.value))
            slot.set(_LEFT)
            self.outer.reseeded[generator] = None


def _draw_once(use: _Use, seeded: object) -> None:
    if seeded is _UNSEEDED:
        protocol.call(protocol.attribute(use.position.value, "advance"))
    else:
        protocol.call(protocol.attribute(protocol.attribute(seeded, "_stream"), "next64"))
