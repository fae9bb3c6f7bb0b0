"""Mapped lists of random generators.

Each example draws from the library's copy of its generator, and gives back how far it has got.
Python moves the real generators once the call has succeeded.
"""

from collections.abc import Callable, Iterator
from typing import Any

from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import generators, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.protocol import Object, Real
from loopwise.frontend.trace import containers, state
from loopwise.frontend.trace.model import Recipe, StandIn, models, recipe
from loopwise.frontend.trace.state import Slot
from loopwise.interop.generators import Generators, advance, are_apart
from loopwise.ir import Value

Store = Callable[[Iterator[Any], tuple[Any, ...], dict[str, Any]], None]
"""From run-time values and the call's arguments, changes the caller's objects."""


class GeneratorList(StandIn, Object):
    kind = list

    def __init__(self, real: Generators, access: Access) -> None:
        self.real, self.variable, self.path = real, access.variable, access.path
        self.item_kind = type(real.items[0])
        words = access.part(".words", real.words)
        assert isinstance(words, Array)
        self.words = words
        self.has_state = self.item_kind.__name__ != "SeedSequence"
        self.left = Slot(None, "a list of random generators", -1)
        """The progress of each example, and which of them passed."""

    def item(self, words: object) -> object:
        if self.has_state:
            is_pcg = self.item_kind.__name__ == "Generator"
            stream = generators.from_library("pcg.Pcg" if is_pcg else "twister.Resumed")
            words = protocol.call(stream, words)
        return protocol.call(generators.imitation(self.item_kind), words)

    def progress(self, item: object) -> object:
        stream = protocol.attribute(containers.usable(item, "A mapped generator"), "_stream")
        if (
            self.item_kind.__name__ != "Generator"
            and protocol.attribute(stream, "seed") is not None
        ):
            raise UnsupportedError(
                "An example seeds the generator that it was given.",
                "Map the seeds, and make the generator inside the function.",
            )
        return protocol.call(protocol.attribute(stream, "progress"))


class _Lists(list[GeneratorList]):
    pass


@models(Generators)
class _Given(Real):
    def capture(self, access: Access) -> object:
        access.by_type(self.subject)
        access.guard("type({x}.items[0]) is {}", type(self.subject.items[0]))
        made = GeneratorList(self.subject, access)
        if made.has_state:
            state.current().memo(_Lists).append(made)
        return made


def commit(sent: list[Value]) -> Store | None:
    """At the end of the program: what moves them, from the values that this appends to `sent`."""
    captures, lists = state.current().captures, state.current().memo(_Lists)
    if not lists:
        return None
    if captures.symbols:
        raise UnsupportedError(
            "A call on Dask arrays or the outputs of a graph runs later, so it cannot advance a "
            "list of generators.",
            "Map an array of seeds, and make one inside: rng = np.random.default_rng(seed)",
        )
    others = generators.used()
    if not are_apart(*(x.real for x in lists), *others):
        raise UnsupportedError(
            "A generator in a mapped list is there twice, or is also reached in another way, so "
            "what an example draws would depend on the others.",
            "Map independent ones, as in rng.spawn(n); or share one, with in_axes=None and "
            'randomness="different".',
        )
    names = (*(x.variable for x in lists), *map(captures.variable, others))
    captures.guard(f"{captures.constant(are_apart)}({', '.join(names)})")
    find = captures.finder(x.path for x in lists)
    makers: list[Recipe] = [recipe(x.left.value, sent, bounded=False) for x in lists]

    def store(got: Iterator[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        for given, make in zip(find(args, kwargs), makers, strict=True):
            if left := make(got):
                rows, ok = left
                for k, row in enumerate(rows.tolist()):
                    if ok is None or ok[k]:
                        advance(given.items[k], row)

    return store
