"""The token executor's part in `_Send` and `_Recv`.

A token that is sent, live or dead, is *addressed* by its edge and by the numbers of the iterations
that it is in. It meets the receive with the same address, whichever of the two comes first.

An iteration lasts until its receives have their tokens, and until the tokens that it sent have been
taken. So `parallel_iterations` bounds how far a sender runs ahead, and the memory that this takes.
"""

from typing import Any, NamedTuple, TypeAlias

from loopwise.graph.executor import Execution, Iteration, take_inputs
from loopwise.graph.plan import describe
from loopwise.graph.state import State
from loopwise.graph.steps import Schedule, Step
from loopwise.graph.transfers import RECEIVE, SEND, Channel

Address: TypeAlias = tuple[Channel, tuple[int, ...]]

DEAD = None
"""A dead token, while it travels."""


class Waiter(NamedTuple):
    """A send or a receive that has fired, and that holds up its iteration."""

    step: Step
    iteration: Iteration
    is_live: bool


class Rendezvous(Execution):
    """An execution that has both ends of every edge. A subclass may have one end elsewhere."""

    def __init__(self, schedule: Schedule, state: State) -> None:
        super().__init__(schedule, state)
        self._sends: dict[Address, Waiter] = {}
        self._receives: dict[Address, Waiter] = {}
        self._tokens: dict[Address, Any] = {}
        """Those that came before their receive fired."""

    def _send(self, address: Address, token: Any) -> None:
        self._arrive(address, token)

    def _acknowledge(self, address: Address) -> None:
        self._taken(address)

    def _pass_on(self, step: Step, iteration: Iteration) -> None:
        if step.kind in (SEND, RECEIVE):
            self._transfer(Waiter(step, iteration, is_live=True))
        else:
            super()._pass_on(step, iteration)

    def _skip(self, step: Step, iteration: Iteration) -> None:
        if step.kind in (SEND, RECEIVE):
            self._transfer(Waiter(step, iteration, is_live=False))
        else:
            super()._skip(step, iteration)

    def _transfer(self, waiter: Waiter) -> None:
        step, iteration, is_live = waiter
        address = step.value, (*iteration.loop.path, iteration.number)
        iteration.busy += 1
        if step.kind == SEND:
            (value,) = take_inputs(step, iteration)
            self._sends[address] = waiter
            self._send(address, token := value if is_live else DEAD)
            _emit(waiter, token)
        else:
            self._receives[address] = waiter
            if address in self._tokens:
                self._arrive(address, self._tokens.pop(address))

    def _arrive(self, address: Address, token: Any) -> None:
        if waiter := self._receives.pop(address, None):
            _emit(waiter, token)
            self._release(waiter.iteration)
            self._acknowledge(address)
        else:
            self._tokens[address] = token

    def _taken(self, address: Address) -> None:
        self._release(self._sends.pop(address).iteration)

    def _wait(self) -> bool:
        if super()._wait():
            return True
        if self._receives or self._sends:
            raise stalled(self._oldest_wait()[1])
        return False

    def _oldest_wait(self) -> tuple[tuple[int, ...], str]:
        """The iteration of the first send or receive that is held up, and words for it."""
        waiters = {**self._sends, **self._receives}
        address = min(waiters, key=lambda address: address[1])
        (step, _, _), trips = waiters[address], address[1][1:]
        when = f" in iteration {'.'.join(map(str, trips))}" if trips else ""
        fault = "has a token that nothing takes" if step.kind == SEND else "gets no token"
        return trips, f"{describe(step.node)} {fault}{when}"


def stalled(wait: str) -> ValueError:
    return ValueError(
        f"the graph stalled: {wait}. The variables of a loop that is split over devices must all "
        "advance just when its LoopCond is true: keep any other loop on one device"
    )


def _emit(waiter: Waiter, token: Any) -> None:
    if waiter.is_live and token is not DEAD:
        waiter.iteration.receive(waiter.step.edges[0], token)
    else:
        waiter.iteration.receive_dead(waiter.step.edges[0])
