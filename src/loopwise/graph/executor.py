"""The token executor: it runs any valid graph, whatever its shapes and the form of its loops.

A token is a value or a dead mark, and its tag is the `Iteration` whose lists it is put in. A step
fires once for each tag, when it has all its tokens; one with a dead input computes nothing and is
dead. The exceptions are those of TensorFlow (Yu et al., "Dynamic Control Flow in Large-Scale
Machine Learning", 2018):

- `Switch` sends a live token to one output, and a dead one to the other.
- `Merge` forwards its first live input. It is dead if all are, or in a loop's head if the Enter is.
- `Enter` starts or joins a loop. If it is constant, its token goes to every iteration.
- `NextIteration` drops a dead token. An iteration waits while `parallel_iterations` are in flight.
- `Exit` returns a live token at once or, having had none, a dead one when the loop ends.
- `ControlTrigger` is live even if its control inputs are dead.

The calling thread does all the routing, and runs the cheap nodes. A node that took long when it
last fired is put off until nothing cheap is left, and then runs on a thread beside the others like
it. An iteration is dropped when it is done, so memory does not grow with the trip count.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy import False_, True_

from loopwise.driver.threads import default_count
from loopwise.errors import UnsupportedError
from loopwise.graph.nodes import Output
from loopwise.graph.plan import Key, Plan, dead_fetch, describe, failure
from loopwise.graph.state import State
from loopwise.graph.steps import EMPTY, Edge, FrameLayout, Schedule, Step, as_token

EXPENSIVE_SECONDS = 3e-4
"""Several times what it costs to hand a node to a thread and get its result back."""


class Executor:
    """A plan, ready to run. It may be called many times, and from several threads."""

    def __init__(self, plan: Plan, execution: type[Execution] | None = None) -> None:
        self._schedule = Schedule(plan)
        self._execution = execution or Execution

    @np.errstate(all="ignore")
    def __call__(self, feeds: Mapping[Key, Any], state: State | None = None) -> list[Any]:
        """The fetches: arrays and NumPy scalars, which may be views of feeds or constants."""
        with contextlib.closing(self._execution(self._schedule, state or State())) as execution:
            return execution.results(feeds)


@dataclass(eq=False, slots=True, repr=False)
class Iteration:
    """The tokens of one tag."""

    loop: LoopExecution
    values: list[Any]
    pending: list[int]
    ready: list[Step]
    deaths: dict[Step, int]
    """The number of dead inputs, for the steps that have some."""
    busy: int = 0
    """The number of its inner loops, expensive nodes, sends and receives that are unfinished."""
    number: int = 0
    started: bool = False
    next: Iteration | None = None

    def copy(self) -> Iteration:
        return Iteration(self.loop, self.values[:], self.pending[:], self.ready[:], {**self.deaths})

    def receive(self, edges: Sequence[Edge], value: Any) -> None:
        values, pending = self.values, self.pending
        for target, index, slot in edges:
            values[slot] = value
            pending[index] = count = pending[index] - 1
            if not count:
                self.ready.append(target)

    def receive_dead(self, edges: Sequence[Edge]) -> None:
        deaths, pending = self.deaths, self.pending
        for target, index, slot in edges:
            if slot or not target.ignores_dead_control:
                deaths[target] = count = deaths.get(target, 0) + 1
                if count < target.fatal:
                    continue
            pending[index] = count = pending[index] - 1
            if not count:
                self.ready.append(target)


class LoopExecution:
    """One execution of a frame: its iterations in flight, oldest first."""

    def __init__(self, layout: FrameLayout, parent: Iteration | None) -> None:
        self.layout = layout
        self.parent = parent
        self.path: tuple[int, ...] = (*parent.loop.path, parent.number) if parent else ()
        """The numbers of the iterations that it is in, outermost first."""
        self.missing_enters = layout.enters
        self.exited: set[Step] = set()
        self.blank = Iteration(self, [EMPTY] * layout.slots, layout.pending[:], [], {})
        """What a new iteration starts as. It has the tokens of the constant Enters."""
        self.iterations = deque([self.blank.copy()])


class Task(NamedTuple):
    """An expensive node, with its inputs."""

    step: Step
    iteration: Iteration
    inputs: list[Any]


class Execution:
    def __init__(self, schedule: Schedule, state: State) -> None:
        self._schedule = schedule
        self._state = state
        self._root = LoopExecution(schedule.root, None).iterations[0]
        self._loops: dict[tuple[Iteration, FrameLayout], LoopExecution] = {}
        self._runnable: deque[Iteration] = deque()
        self._postponed: list[Task] = []
        self._running: dict[Future[Any], Task] = {}
        self._events: SimpleQueue[Any] = SimpleQueue()
        """What other threads have for this one: the futures of the tasks that have finished."""
        self._pool: ThreadPoolExecutor | None = None

    def results(self, feeds: Mapping[Key, Any]) -> list[Any]:
        root, runnable = self._root, self._runnable
        root.ready += self._schedule.sources
        for key, edges in self._schedule.feeds.items():
            root.receive(edges, as_token(feeds[key]))
        self._start(root)
        while True:
            while runnable:
                iteration = runnable.popleft()
                if iteration.started:
                    self._fire(iteration)
                    self._retire(iteration.loop)
            if not self._wait():
                return [self._fetched(x, step) for x, step in self._schedule.fetches]

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._root.values.clear()  # Frees the arrays now, though iterations are on cycles.

    def _fire(self, iteration: Iteration) -> None:
        """Fire steps until none is ready. Most of a run's time is spent here."""
        values, pending = iteration.values, iteration.pending
        ready, deaths = iteration.ready, iteration.deaths
        while ready:
            step = ready.pop()
            if deaths and deaths.get(step, 0) >= step.fatal:
                self._skip(step, iteration)
                continue
            kind, start, edges = step.kind, step.start, step.edges[0]
            if kind == "compute":
                inputs, values[start : step.stop] = values[start : step.stop], step.blanks
                if step.seconds > EXPENSIVE_SECONDS:
                    self._postponed.append(Task(step, iteration, inputs))
                    iteration.busy += 1
                    continue
                value = _compute(step, inputs)
                if not step.is_single:
                    _distribute(step, iteration, value)
                    continue
            elif kind == "constant":
                value = step.value
            elif kind == "forward":
                value, values[start] = values[start], EMPTY
            elif kind == "Switch":
                value, test, values[start] = values[start], values[start + 1], EMPTY
                side = 1 if test is True_ else 0 if test is False_ else _side(step, test)
                edges = step.edges[side]
                if untaken := step.untaken[1 - side]:
                    iteration.receive_dead(untaken)
            elif kind == "Merge":
                while values[start] is EMPTY:
                    start += 1
                value, values[start] = values[start], EMPTY
                if step.edges[1]:
                    iteration.receive(step.edges[1], np.int32(start - step.start))
            elif kind == "NextIteration":
                value, values[start] = values[start], EMPTY
                (iteration.next or self._extend(iteration)).receive(edges, value)
                continue
            else:
                self._pass_on(step, iteration)
                continue
            for target, index, slot in edges:  # As `receive`, without the cost of a call.
                values[slot] = value
                pending[index] = count = pending[index] - 1
                if not count:
                    ready.append(target)
        if iteration.next and iteration.next.ready:
            self._runnable.append(iteration.next)

    def _pass_on(self, step: Step, iteration: Iteration) -> None:
        """Fire a live Enter, Exit or gate, or a node on the state, which no other thread sees."""
        inputs = take_inputs(step, iteration)
        loop = iteration.loop
        if step.kind == "Enter":
            for receiver in self._enter(step, iteration):
                receiver.receive(step.edges[0], inputs[0])
        elif step.kind == "Exit":
            if step in loop.exited:
                raise ValueError(
                    f"{describe(step.node)} gets a live token in more than one iteration: it "
                    "should follow the output of a Switch that ends the loop"
                )
            assert loop.parent
            loop.exited.add(step)
            loop.parent.receive(step.edges[0], inputs[0])
            self._runnable.append(loop.parent)
        elif step.kind == "state":
            result = _compute(step, inputs, state=self._state)
            _distribute(step, iteration, [result] if step.is_single else result)
        else:
            _distribute(step, iteration, inputs)

    def _skip(self, step: Step, iteration: Iteration) -> None:
        """Fire a dead step."""
        take_inputs(step, iteration)
        if step.kind == "Enter":
            for receiver in self._enter(step, iteration):
                receiver.receive_dead(step.edges[0])
        elif step.kind == "Switch":  # Its control edges are in both lists, and get one token.
            iteration.receive_dead(step.edges[0])
            iteration.receive_dead(step.untaken[1])
        elif step.kind not in ("NextIteration", "Exit"):
            for edges in step.edges:
                iteration.receive_dead(edges)

    def _enter(self, step: Step, parent: Iteration) -> list[Iteration]:
        """The iterations that an Enter's token goes to."""
        assert step.loop
        loop = self._loops.get((parent, step.loop))
        if loop is None:
            loop = self._loops[parent, step.loop] = LoopExecution(step.loop, parent)
            loop.iterations[0].started = True
            parent.busy += 1
        loop.missing_enters -= 1
        is_constant = step.node.attrs.get("is_constant")
        receivers = [*loop.iterations] if is_constant else [loop.iterations[0]]
        self._runnable += receivers
        return [*receivers, loop.blank] if is_constant else receivers

    def _extend(self, last: Iteration) -> Iteration:
        loop = last.loop
        last.next = iteration = loop.blank.copy()
        iteration.number = last.number + 1
        loop.iterations.append(iteration)
        iteration.started = len(loop.iterations) <= loop.layout.frame.parallel_iterations
        return iteration

    def _start(self, iteration: Iteration) -> None:
        iteration.started = True
        self._runnable.append(iteration)

    def _retire(self, loop: LoopExecution) -> None:
        """Drop the iterations that can get no more tokens, and end the loop with its last."""
        iterations, parent = loop.iterations, loop.parent
        if loop.missing_enters or parent is None:
            return
        while iterations and not iterations[0].ready and not iterations[0].busy:
            iterations.popleft().started = False
            if len(iterations) >= loop.layout.frame.parallel_iterations:
                self._start(iterations[-1])
        if not iterations:
            for step in loop.layout.exits:
                if step not in loop.exited:
                    parent.receive_dead(step.edges[0])
            del self._loops[parent, loop.layout], loop.blank
            self._release(parent)

    def _release(self, iteration: Iteration) -> None:
        """One of the things that kept it busy has finished."""
        iteration.busy -= 1
        self._runnable.append(iteration)

    def _wait(self) -> bool:
        """Finish an expensive node, if there is any. One that is alone needs no thread."""
        if len(self._postponed) == 1 and not self._running:
            task = self._postponed.pop()
            self._finish(task, _compute(task.step, task.inputs))
        elif self._postponed or self._running:
            self._start_tasks()
            self._complete(self._events.get())
        else:
            return False
        return True

    def _start_tasks(self) -> None:
        self._pool = self._pool or ThreadPoolExecutor(max(default_count(), 2), "loopwise-graph")
        for task in self._postponed:
            future = self._pool.submit(_compute_quietly, task.step, task.inputs)
            self._running[future] = task
            future.add_done_callback(self._events.put)
        self._postponed.clear()

    def _complete(self, future: Future[Any]) -> None:
        self._finish(self._running.pop(future), future.result())

    def _finish(self, task: Task, result: Any) -> None:
        _distribute(task.step, task.iteration, [result] if task.step.is_single else result)
        self._release(task.iteration)

    def _fetched(self, fetch: Output, step: Step) -> Any:
        value = self._root.values[step.start]
        if step in self._root.deaths:
            raise dead_fetch(fetch)
        if value is EMPTY:
            loops = sorted({str(x.layout.frame) for x in self._loops.values()})
            cause = f"{', '.join(loops)} waits for" if loops else "it depends on a node without"
            raise ValueError(
                f"the graph stalled before the fetch {fetch.name!r} had a value: {cause} a token "
                "that nothing can send"
            )
        return value


def take_inputs(step: Step, iteration: Iteration) -> list[Any]:
    inputs = iteration.values[step.start : step.stop]
    iteration.values[step.start : step.stop] = step.blanks
    return inputs


def _distribute(step: Step, iteration: Iteration, outputs: list[Any]) -> None:
    """Send all a step's outputs. One that has none still sends its control tokens."""
    for edges, value in zip(step.edges, outputs or [None], strict=True):
        iteration.receive(edges, value)


def _side(switch: Step, test: Any) -> int:
    test = np.asarray(test)
    if test.shape or test.dtype != bool:
        raise ValueError(
            f"{describe(switch.node)} needs one boolean as its predicate, but has {test.dtype} of "
            f"shape {test.shape}"
        )
    return int(test)


def _compute(step: Step, inputs: list[Any], **run: Any) -> Any:
    start = perf_counter()
    try:
        result = step.function(*inputs, **run)
    except UnsupportedError as error:
        raise UnsupportedError(f"{describe(step.node)}: {error.cause}", error.rewrite) from error
    except Exception as error:
        raise failure(describe(step.node), error) from error
    step.seconds = perf_counter() - start
    return result


_compute_quietly = np.errstate(all="ignore")(_compute)
