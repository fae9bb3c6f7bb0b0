"""SciPy's own objects: those from outside, which adapters serve, and the results of its solvers."""

import functools

from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import foreign, protocol, purity, table
from loopwise.frontend.objects.instances import Instance, Plain
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import containers, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.demands import Readiness
from loopwise.frontend.trace.state import UNBOUND
from loopwise.library import intrinsics
from loopwise.nests import Layout


class Adapted(Instance):
    """A real instance, with the methods of its `intrinsics.Adapter` and its own data."""

    is_concrete = True

    @property
    def own_class(self) -> type:
        adapter = table.adapter_of(self.kind)
        assert adapter
        return adapter

    @functools.cached_property
    def base(self) -> Object:
        return _Unadapted(self.subject)

    def getattr(self, name: str) -> object:
        """As for functions, the original serves constants if the adapter's method is refused."""
        found, trace = super().getattr(name), state.current()
        if not purity.is_pure_method(self.kind, name):
            return found
        if trace.demands.readiness is Readiness.EAGER:
            trace.went_general = True
            return found

        def call(*args: object, **kwargs: object) -> object:
            method = self.base.getattr(name) if foreign.at_hand((args, kwargs)) else found
            return protocol.call(method, *args, **kwargs)

        return call

    def has_method(self, name: str, function: object) -> bool:
        """Whether `function` is SciPy's method, which may have been looked up outside."""
        return getattr(self.kind, name, None) is function

    def own(self, name: str) -> object:
        x = self.subject
        if hasattr(self.own_class, name) or not hasattr(x, name):
            if state.current().captures.is_outside(x) and hasattr(x, "__dict__"):
                is_own = name in vars(x)  # SciPy itself replaces a few methods in this way.
                variable = state.current().captures.variable(x)
                state.current().captures.guard(f"({name!r} in {variable}.__dict__) is {is_own}")
            return UNBOUND
        value = getattr(x, name)
        is_method = getattr(value, "__self__", None) is x
        return UNBOUND if is_method else foreign.member(x, name, value)

    def hasattr(self, name: str) -> Test:
        return foreign.Opaque(self.subject).hasattr(name)

    def setattr(self, name: str, value: object) -> None:
        self.refuse(f"Assigning the attribute `{name}`")

    def contents(self) -> None:
        return None

    def reduce(self) -> None:
        return None

    def capture(self, access: Access) -> object:
        return access.by_reference(self.subject)


class _Unadapted(Plain):
    """A method that the adapter lacks may still run on constants, though nothing can guard it."""

    def getattr(self, name: str) -> object:
        value = failures.attempt(getattr, self.subject, name)
        if not purity.is_pure_method(self.kind, name):
            foreign.no_compiled_form(value)
        state.current().captures.complete = False
        return foreign.PureObject(self.subject).getattr(name)


@table.native(f"{intrinsics.__name__}.record")
def record(kind: type, /, **fields: object) -> object:
    return containers.build(Layout(kind, tuple(fields)), [*fields.values()])
