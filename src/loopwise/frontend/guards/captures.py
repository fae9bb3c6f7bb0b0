"""What a function reads from outside itself, and how the next call finds it again.

Each outside value is reached by an access path from the call, such as
`function.__globals__["TABLE"]`. Its model then says how it enters the program: numbers and arrays
become parameters of the compiled code, and all else is guarded.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from loopwise import ir
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.guards.fetching import Role
from loopwise.frontend.guards.history import History
from loopwise.frontend.guards.inputs import Input, Inputs
from loopwise.frontend.limits import LimitError
from loopwise.interop.symbolic import Symbolic
from loopwise.ir import INDEX, Region, Type, Value
from loopwise.provenance import provenance

T = TypeVar("T")

ARGUMENTS = "The arguments"

_HEAP_TYPE = 1 << 9
_IMMUTABLE = bool, int, str, types.NoneType
_OWN = "function", "function.keywords", "kwargs"
"""What nobody else can change. The function is the `partial` that a transformation made."""


class Origin(NamedTuple):
    variable: str
    """In the fetcher."""
    real: object
    seen_as: object
    """What the program has in its place."""


class Holder(NamedTuple):
    """An array or a container from outside, which may be or overlap another."""

    origin: Origin
    path: str
    name: str
    lent: bool


@dataclass
class Access:
    """One outside value, while it is being brought in."""

    captures: Captures
    variable: str
    name: str
    varies: bool
    """Whether an integer here is likely to differ next time."""
    private: bool
    """Whether the program has a copy, which it may change."""
    lent: bool = False
    """Whether those changes are to reach the caller."""

    @property
    def path(self) -> str:
        return self.captures.paths[self.variable]

    def guard(self, condition: str, *constants: object) -> None:
        """In `condition`, `{x}` is the value, and each `{}` one of the constants."""
        names = map(self.captures.constant, constants)
        role = Role.LASTING if self.variable in self.captures.immutable else Role.EACH_CALL
        self.captures.guard(condition.format(*names, x=self.variable), role)

    def guard_layout(self, condition: str, *constants: object) -> None:
        """As `guard`, for an array's dtype, rank or flags."""
        names, captures = map(self.captures.constant, constants), self.captures
        captures.layouts[captures.guard(condition.format(*names, x=self.variable))] = self.variable

    def by_identity(self, x: T) -> T:
        self._guard_object("{x} is {}", x)
        return x

    def by_type(self, x: object) -> None:
        if self.path == "args":
            return
        can_change_class = type(x).__flags__ & _HEAP_TYPE or isinstance(x, types.ModuleType)
        guard = self.guard if can_change_class else self._guard_object
        guard("type({x}) is {}", type(x))

    def _guard_object(self, condition: str, constant: object) -> None:
        """As `guard`, for what holds as long as this is the same object, whatever its contents."""
        role = Role.LASTING if self.variable in self.captures.lasting else Role.EACH_CALL
        self.captures.guard(
            condition.format(self.captures.constant(constant), x=self.variable), role
        )

    def by_reference(self, x: object, convert: Callable[[], object] | None = None) -> object:
        """An object whose parts are guarded as they are read. All paths to it give one thing."""
        self.by_type(x)
        origins = self.captures.origins
        if id(x) in origins and not self.private:
            self.captures.guard(f"{self.variable} is {origins[id(x)].variable}")
            return origins[id(x)].seen_as
        if id(x) in origins and self.lent and convert:
            raise UnsupportedError(
                f"{self.name} is in `inplace`, and holds itself or is also another argument.",
                "Pass the parts of it that the function changes.",
            )
        origins.setdefault(id(x), Origin(self.variable, x, x))
        seen_as = convert() if convert else x
        if seen_as is not x and origins[id(x)].variable == self.variable:
            del origins[id(x)]
            if not self.private:
                origins[id(x)] = Origin(self.variable, x, seen_as)
        self.note_holder(Origin(self.variable, x, seen_as))
        return seen_as

    def note_holder(self, origin: Origin) -> None:
        self.captures.holders.append(Holder(origin, self.path, self.name, self.lent))

    def items(self, x: Sequence[object]) -> list[object]:
        """Of a tuple or a list, whose length is guarded."""
        captures, variable = self.captures, self.variable
        if self.path == "args" and x:  # Unpacking is quicker than counting and indexing.
            names = {f"{variable}[{k}]": f"{variable}_{k}" for k in range(len(x))}
            captures.lines[f"{', '.join(names.values())}, = {variable}"] = Role.EACH_CALL
            captures.unpacked |= names
        else:
            self.guard(f"len({{x}}) == {len(x)}")
        return [self.part(f"[{k}]", item) for k, item in enumerate(x)]

    def part(self, access: str, item: object) -> object:
        name = f"The argument {access[1:-1]}" if self.name == ARGUMENTS else self.name
        return self.captures.bring(
            self.variable,
            access,
            item,
            name,
            varies=self.varies,
            private=self.private,
            lent=self.lent,
        )

    def converted(self, convert: Callable[[Any, str], object], x: object) -> object:
        """`convert(x, name)` in its place. It raises a `TypeError` if it cannot take `x`."""
        self.by_type(x)
        function, access = self.captures.constant(convert), f"({self.variable}, {self.name!r})"
        self.captures.paths[function] = convert.__name__
        made = convert(x, self.name)
        is_own = self.private and not self.lent
        return self.captures.bring(function, access, made, self.name, varies=True, private=is_own)

    def parameter(self, type: Type, value: object, access: str = "") -> Value:
        input = Input(self.variable + access, self.path + access, self.name, value)
        return self.captures.parameter(type, input)

    def length(self, axis: int, value: object) -> Value:
        access, name = f".shape[{axis}]", f"The length of axis {axis} of {_lower(self.name)}"
        input = Input(self.variable + access, self.path + access, name, value)
        param = self.captures.parameter(Type(INDEX), input)
        param.known_bounds = 0, ir.MAX_LENGTH
        if input.is_at_hand and (axis or input.path in self.captures.required):
            self.captures.eager.add(param)
        return param


def _is_tuple(x: object) -> bool:
    return isinstance(x, tuple) and (type(x) is tuple or provenance(x).is_ours)


def _lower(name: str) -> str:
    return name[:1].lower() + name[1:]


class Captures(Inputs):
    def __init__(
        self,
        root: Region,
        history: History,
        required: Collection[str],
        convert: Callable[[object, Access], object],
    ) -> None:
        """`convert` gives what the program has in place of an outside value."""
        super().__init__(root, history, required)
        self.convert = convert
        self.paths: dict[str, str] = {}
        """The full access path of each variable of the fetcher."""
        self.unpacked: dict[str, str] = {}
        """The variables that already hold some expressions."""
        self.lasting: set[str] = set()
        """The variables that are the same object in each call of one function."""
        self.immutable: set[str] = set()
        """Those of them that have the same contents too."""
        self.seen: dict[str, object] = {}
        self.origins: dict[int, Origin] = {}
        self.arrays: dict[int, Origin] = {}
        """The captured ones. All paths to one give one thing, so that a write is seen by all."""
        self.packed: list[Origin] = []
        """The lists of arrays that the program has only a copy of, each seen as its name."""
        self.holders: list[Holder] = []
        self.changed: dict[object, Location | None] = {}
        """The slots that the plain function would write, though the caller will not see it."""
        self.strided: set[Value] = set()
        self.symbols: list[Symbolic] = []
        self.is_portable = True
        """False if it depends on a particular object, or on hashes, which differ by process."""
        self.complete = True
        """False once something has been read that cannot be guarded."""

    def is_outside(self, x: object) -> bool:
        return id(x) in self.origins

    def variable(self, owner: object) -> str:
        if id(owner) not in self.origins:
            self.is_portable &= callable(owner) or isinstance(owner, types.ModuleType)
            self.origins[id(owner)] = Origin(self.constant(owner), owner, owner)
            self.paths[self.origins[id(owner)].variable] = f"<{id(owner)}>"
        return self.origins[id(owner)].variable

    def guard_identity(self, x: object) -> None:
        """That later calls reach this very object, if it is from outside."""
        if self.is_outside(x):
            self.guard(f"{self.variable(x)} is {self.constant(x)}")

    def finder(self, paths: Iterable[str]) -> Callable[[Any, Any], list[Any]]:
        """From a call's `args` and `kwargs`, what it has at these access paths."""
        source = f"lambda args, kwargs: [{', '.join(paths)}]"
        find: Callable[[Any, Any], list[Any]] = eval(source, dict(self.constants))
        return find

    def item_access(self, key: object) -> str:
        return f"[{key!r}]" if type(key) in (str, int) else f"[{self.constant(key)}]"

    def origin(self, x: object) -> Origin | None:
        """Of an outside object, or of the program's copy of one."""
        copies = (holder.origin for holder in self.holders if holder.origin.seen_as is x)
        return self.origins.get(id(x)) or next(copies, None)

    def identical(self, a: object, b: object) -> bool:
        """Whether two outside objects, or the cells of two outside arrays, are one; guarded."""
        first, second = self.origin(a), self.origin(b)
        assert first and second
        self.guard(f"({first.variable} is {second.variable}) is {first.real is second.real}")
        return first.real is second.real

    def read(
        self, owner: object, access: str, value: object, name: str, *, varies: bool = False
    ) -> object:
        """Bring in `value`, which is `access` (such as ".scale") applied to the outside `owner`."""
        return self.bring(self.variable(owner), access, value, name, varies=varies)

    def bring(
        self,
        base: str,
        access: str,
        x: object,
        name: str,
        *,
        varies: bool,
        private: bool = False,
        lent: bool = False,
    ) -> object:
        path = self.paths.get(base, base) + access
        if path not in self.seen:
            if len(self.paths) >= limits.CAPTURED_VALUES:
                raise LimitError(
                    f"The function reads more than {limits.CAPTURED_VALUES} separate values "
                    "from outside.",
                    f"Put the numbers of {name} in a NumPy array.",
                )
            variable = f"v{len(self.paths)}"
            self.paths[variable] = path
            lasts = base in ("function", "kwargs") or (base in self.immutable and access[-1] != ")")
            source = self.unpacked.get(base + access, base + access)
            self.lines[f"{variable} = {source}"] = Role.LASTING if lasts else Role.EACH_CALL
            if lasts:
                self.lasting.add(variable)
            if lasts and (type(x) in _IMMUTABLE or _is_tuple(x) or path in _OWN):
                self.immutable.add(variable)
            self.seen[path] = self.convert(x, Access(self, variable, name, varies, private, lent))
        return self.seen[path]
