"""Calling Python functions: real ones, and those that the compiled code itself defines."""

from __future__ import annotations

import functools
import inspect
import itertools
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from loopwise import ir, nests
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.interpreter import (
    binding,
    frames,
    nesting,
    resumption,
    source,
    sourceless,
    statements,
)
from loopwise.frontend.interpreter.frames import Frame
from loopwise.frontend.interpreter.syntax import Syntax, syntax_of
from loopwise.frontend.objects import foreign, growing, numbers, protocol, subroutines, table
from loopwise.frontend.objects.callables import PLACEHOLDER
from loopwise.frontend.objects.foreign import Opaque
from loopwise.frontend.objects.instances import Instance
from loopwise.frontend.objects.iterators import Consumer, Stream
from loopwise.frontend.objects.mixed import Mixed
from loopwise.frontend.objects.protocol import Args, Keywords, Object
from loopwise.frontend.objects.rows import Rows
from loopwise.frontend.trace import (
    catching,
    containers,
    control,
    failures,
    recursion,
    scratch,
    sharing,
    state,
)
from loopwise.frontend.trace.catching import Catcher, Caught, Clause
from loopwise.frontend.trace.control import Test, Undecided
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.forms import Choice, options_of
from loopwise.frontend.trace.model import StandIn, Unshareable, models, slot_of
from loopwise.frontend.trace.state import UNBOUND, Reduction, Slot
from loopwise.library import held, intrinsics, registry, scipy
from loopwise.provenance import Provenance, provenance


@dataclass(eq=False)
class Closure(StandIn, Object):
    """A function with its source."""

    syntax: Syntax
    function: types.FunctionType
    """The real function that it is, or whose source holds it."""
    cells: tuple[tuple[str, Slot], ...] = ()
    defaults: tuple[tuple[object, ...], tuple[tuple[str, object], ...]] | None = None
    """By position and by name. None if they are those of `function`."""

    wrapped: object = None
    """The function whose name `functools.wraps` has given it."""

    kind = types.FunctionType

    @staticmethod
    def inside(frame: Frame, syntax: Syntax, defaults: Args, named: Keywords) -> Closure:
        cells = tuple((name, slot) for name in syntax.free if (slot := frame.slot(name)))
        return Closure(syntax, frame.function, cells, (tuple(defaults), tuple(named.items())))

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.call(args, kwargs)

    def reduce(self) -> Reduction:
        if "attributes" in vars(self):
            raise Unshareable
        return Reduction(
            Closure, (self.syntax, self.function, self.cells, self.defaults, self.wrapped)
        )

    def bind(self, instance: object) -> object:
        return types.MethodType(self, instance)

    @functools.cached_property
    def attributes(self) -> Instance:
        """Made on first use, as if with the function."""
        own: dict[str, object] = {"__name__": self.syntax.name}
        if self.wrapped is not None:
            name = protocol.call(getattr, self.wrapped, "__name__", self.syntax.name)
            own = {"__name__": name, "__wrapped__": self.wrapped}
        made = containers.track(types.SimpleNamespace(**own))
        slot_of(made).birth = self.birth
        return Instance(made)

    def getattr(self, name: str) -> object:
        is_special = self.defines(name) and name != "__name__"
        return super().getattr(name) if is_special else self.attributes.getattr(name)

    def hasattr(self, name: str) -> Test:
        return self.defines(name) or self.attributes.hasattr(name)

    def setattr(self, name: str, value: object) -> None:
        is_special = self.defines(name) and name not in ("__name__", "__qualname__", "__doc__")
        super().setattr(name, value) if is_special else self.attributes.setattr(name, value)

    def call(self, args: Args, kwargs: Keywords) -> object:
        bound = self.arguments(args, kwargs)
        if not self.syntax.is_generator and state.current().grants(General.RECURSIVE, self.syntax):
            # With another function to work on, as in a double integral, it is another recursion.
            given = (x for x in bound.values() if isinstance(x, Closure | types.FunctionType))
            codes = tuple(x.syntax if isinstance(x, Closure) else x for x in given)
            key, names = (self.syntax, self.function, self.cells, codes), self.syntax.parameters
            return recursion.call(
                key,
                self.syntax.name,
                lambda values: _run(self, tuple(zip(names, values, strict=True))),
                tuple(bound[name] for name in names),
            )
        if not self.syntax.is_generator:
            return sharing.call(self.syntax, _run, (self, tuple(bound.items())))
        made_at = ir.current().location

        def run(consumer: Consumer) -> None:
            builder = ir.current()
            location, builder.location = builder.location, made_at
            _run(self, tuple(bound.items()), consumer)
            builder.location = location

        return Stream(run, functools.partial(self._stepping, bound, state.now()))

    def _stepping(self, bound: Keywords, birth: int) -> Callable[[], object]:
        """For a generator that was made at `birth`, what gives its next item or else `END`."""
        syntax, names = resumption.step_of(self.syntax)
        values = dict.fromkeys(names, UNBOUND) | resumption.GIVEN | {**bound}
        cells = ((name, Slot(x, resumption.described(name), birth)) for name, x in values.items())
        return functools.partial(_run, Closure(syntax, self.function, (*self.cells, *cells)), ())

    def arguments(self, args: Args, kwargs: Keywords) -> dict[str, object]:
        name = self.function.__qualname__
        name += "" if self.defaults is None else f".<locals>.{self.syntax.name}"
        is_replacement = provenance(self.function) is Provenance.LIBRARY
        return binding.bind(
            self.syntax, self._defaults, None if is_replacement else name, args, kwargs
        )

    def _defaults(self) -> tuple[Args | None, Keywords | None]:
        function = self.function
        if self.defaults is not None:
            return self.defaults[0], dict(self.defaults[1])
        if provenance(function).is_ours:
            return function.__defaults__, function.__kwdefaults__
        read, name = state.current().captures.read, f"A default argument of `{self.syntax.name}`"
        positional = read(function, ".__defaults__", function.__defaults__, name)
        named = read(function, ".__kwdefaults__", function.__kwdefaults__, name)
        assert isinstance(positional, tuple | None) and isinstance(named, dict | None)
        return positional, named


def _run(
    closure: Closure, bound: tuple[tuple[str, object], ...], consumer: Consumer | None = None
) -> object:
    trace, frame = state.current(), Frame(closure.syntax, closure.function, dict(closure.cells))
    frame.consumer = consumer
    for name, value in bound:
        frame.variables[name].value = value
    nesting.enter(frame, [value for _, value in bound])
    location = trace.builder.location
    trace.scopes.append(frame)
    outside = trace.decides_outside
    trace.decides_outside &= frame.promotes
    try:
        with trace.within(trace.context.next(closure.syntax)):
            body = functools.partial(statements.execute, frame, closure.syntax.body)
            _without_stopping(body) if closure.syntax.is_lazy and not frame.is_library else body()
    except Undecided:
        if not trace.decides_outside:  # The call cannot be taken back.
            raise control.undecided_refusal() from None
        raise
    finally:
        trace.scopes.pop()
        trace.decides_outside = outside
    nesting.leave(frame)
    trace.builder.location = location
    return containers.usable(frame.result.value, "The result")


def _without_stopping(generator: Callable[[], None]) -> None:
    """A `StopIteration` cannot leave a generator, since it would pass for its end."""
    depth = len(catching.handlers().catchers)

    def handle(caught: Caught) -> None:
        own = (x for x in caught if x[1].error_class is StopIteration)
        stops = control.any_of(flag for flag, x in own if depth not in x.origin.passes)
        error = functools.partial(RuntimeError, "generator raised StopIteration")
        failures.require(control.negation(stops), error)
        failures.raise_again(caught)

    catching.catch(Catcher([Clause((StopIteration,))]), generator, handle)


@models(Syntax)
class _Syntax(foreign.Singleton):
    pass


@models(types.FunctionType)
class Function(Opaque):
    is_concrete = True

    def call(self, args: Args, kwargs: Keywords) -> object:
        return foreign.call_known(self.subject, args, kwargs, lambda: self._call(args, kwargs))

    def getattr(self, name: str) -> object:
        return scratch.read(self.subject, name, functools.partial(super().getattr, name))

    def hasattr(self, name: str) -> Test:
        if not scratch.is_written(self.subject) or super().hasattr(name):
            scratch.note_read(self.subject, name)
            return super().hasattr(name)
        return control.negation(
            protocol.identical(scratch.read(self.subject, name, lambda: UNBOUND), UNBOUND)
        )

    def setattr(self, name: str, value: object) -> None:
        if self.defines(name) or not scratch.may_have(self.subject, name):
            return super().setattr(name, value)
        scratch.write(self.subject, name, value)

    def _call(self, args: Args, kwargs: Keywords) -> object:
        function, owner = self.subject, provenance(self.subject)
        if owner is Provenance.COMPILER:
            return function(*args, **kwargs)
        if owner is Provenance.TRUSTED:
            foreign.no_compiled_form(function)
        if frames.promotes(function) and not state.current().promotes:
            if held.is_among(args, kwargs) and _is_scipys_method(function):
                args, kwargs = protocol.call(held.for_scipy, function.__name__, *args, **kwargs)
            return _with_types_decided(lambda: self._interpret_call(args, kwargs), (args, kwargs))
        return self._interpret_call(args, kwargs)

    def _interpret_call(self, args: Args, kwargs: Keywords) -> object:
        function = self.subject
        is_scalar = function in registry.SCALAR_FUNCTIONS and not kwargs
        if is_scalar and all(map(numbers.is_number, args)):
            return subroutines.call(function, args)
        return self.interpret(args, kwargs)

    def interpret(self, args: Args, kwargs: Keywords) -> object:
        if closure := with_source(self.subject):
            return closure.call(args, kwargs)
        return sourceless.call(self.subject, args, kwargs)

    def bind(self, instance: object) -> object:
        return types.MethodType(self.subject, instance)

    def reduce(self) -> None:
        """One that real Python made while compiling may hide stand-ins in its closure."""
        x = self.subject
        if (
            x.__closure__
            and provenance(x) is not Provenance.LIBRARY
            and not state.current().captures.is_outside(x)
        ):
            raise Unshareable

    def capture(self, access: Access) -> object:
        x = self.subject
        if provenance(x) is not Provenance.USER:
            return access.by_identity(x)
        access.guard("{x}.__code__ is {}", x.__code__)
        return access.by_reference(x)


def _is_scipys_method(function: types.FunctionType) -> bool:
    """Its functions have been given arrays already."""
    is_function = function in registry.REPLACEMENTS.values()
    return function.__module__.startswith(scipy.__name__) and not is_function


def _with_types_decided(call: Callable[[], object], arguments: object) -> object:
    """A call that would promote the results of a fork inside it, so any fork must be around it."""
    leaves = [*nests.leaves(arguments)]
    for options in (x.possible() for x in leaves if type(x) is Choice):
        if len(options) > 1 and any(isinstance(y, growing.List | Rows) for _, y in options):
            again = functools.partial(_with_types_decided, call, arguments)
            return control.branch(options[0][0], again, again)
    each = [x.possible() for x in leaves if type(x) is Choice and x.is_of_dtypes()]
    each += (x.options() for x in leaves if isinstance(x, Mixed))
    flags = [flag for options in each for flag, _ in options[:-1]]
    lists = (y for x in leaves for _, y in options_of(x) if isinstance(y, growing.List | Rows))
    flags += (flag for x in lists for flag in x.deciding_flags())
    return control.outside(call, flags) if flags and not state.current().decides_outside else call()


def with_source(function: object) -> Closure | None:
    if not isinstance(function, types.FunctionType):
        return function if isinstance(function, Closure) else None
    if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        cause = f"`{function.__name__}` is an async function, which cannot be compiled."
        raise UnsupportedError(cause)
    definition = source.definition(function)
    return Closure(syntax_of(definition), function) if definition else None


def interpret(function: object, args: Args, kwargs: Keywords) -> object:
    """Follow a function's source, even if it is the compiler's own."""
    return protocol.of(function).interpret(args, kwargs)


def expect_repeats(function: object) -> None:
    """Note that the source calls `function` in several places."""
    function = getattr(function, "__func__", function)
    is_users = isinstance(function, types.FunctionType) and provenance(function) is Provenance.USER
    if (is_users or isinstance(function, Closure)) and (closure := with_source(function)):
        sharing.expect_repeats(closure.syntax)


def positional(function: object, args: Args, kwargs: Keywords) -> tuple[object, ...]:
    """The arguments of a call, all by position, with the defaults filled in."""
    closure = with_source(function)
    if closure and not closure.syntax.arguments.vararg and not closure.syntax.arguments.kwonlyargs:
        bound = closure.arguments(args, kwargs)
        return tuple(bound[name] for name in closure.syntax.positional)
    if kwargs:
        raise TypeError(f"the arguments {[*kwargs]} of a custom_jvp function must be positional")
    return tuple(args)


@table.native("functools.wraps")
def wraps(wrapped: object) -> object:
    def update(wrapper: object) -> object:
        if not isinstance(wrapper, Closure) or "attributes" in vars(wrapper):
            protocol.of(wrapper).refuse("`functools.wraps`, unless it decorates a `def`,")
        return replace(wrapper, wrapped=wrapped)

    return update


@table.native(f"{intrinsics.__name__}.positional_count")
def positional_count(function: object) -> int:
    return len(_positional_names(function))


def _positional_names(function: object) -> Sequence[str]:
    if isinstance(function, types.MethodType):
        return _positional_names(function.__func__)[1:]
    if isinstance(function, Closure):
        return function.syntax.positional
    if isinstance(function, functools.partial):  # From its first keyword on, all need keywords.
        inner, *given = (
            function.args if function.func is protocol.call else (function.func, *function.args)
        )
        taken = {k for k, x in enumerate(given) if x is not PLACEHOLDER}
        names = [name for k, name in enumerate(_positional_names(inner)) if k not in taken]
        return [*itertools.takewhile(lambda name: name not in function.keywords, names)]
    if isinstance(found := protocol.of(function), Instance) and found.special("__call__"):
        return _positional_names(found.special("__call__"))
    return failures.attempt(intrinsics.positional_names, function)
