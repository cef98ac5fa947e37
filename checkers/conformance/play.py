"""Playing one script against one implementation, and telling the history what happens."""

import asyncio
import copy
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from attrs import define, evolve, field

from checkers.conformance.binding import Binding, Call, Scene, Unusable
from checkers.conformance.history import ERRORS, History, Violation, show
from checkers.conformance.script import Action, Json, Script
from checkers.core.evidence import blame
from fsm.traces.trace import HARNESS, TraceMove, TraceStep

Pause = Callable[..., Awaitable[None]]

_current: ContextVar["Sent | None"] = ContextVar("call", default=None)


@define(eq=False)
class Sent:
    """A call under way."""

    call: Call
    label: str
    hold: bool
    step: int
    task: "asyncio.Task[None]" = field(init=False)
    gate: asyncio.Event = field(factory=asyncio.Event)
    paused: bool = False
    was_paused: bool = False
    settled: bool = False  # it was still open when all was quiet, so it is in a wait
    cancelled_in_flight: bool = False
    reply: object = None


class Done(NamedTuple):
    """An action that was carried out. `number` counts, from 0, the call that it started or was done to."""

    action: Action
    time: float
    number: int
    open: list[int]  # the calls that were open then


class Player:
    """What all runs share. A subclass says what its `target` is, and how time passes."""

    control = True  # whether it owns the implementation's clock, pauses and tasks

    def __init__(self, target: Any, binding: Binding, directory: Path, fired: set[str], succeeded: set[str]) -> None:
        self.target, self.binding, self.succeeded = target, binding, succeeded
        self.scene = Scene("", directory)
        self.history = History(binding, fired)
        self.implementation: Any = None
        self.open: list[Sent] = []
        self.record: list[Done] = []
        self.began = self.ended = 0.0
        self.answers = 0
        self.blocked = False
        self.has_timers = False  # whether the code set one that could be raced
        self.threaded = False  # whether real threads had a say in the order of things
        self.failure: Exception | None = None
        self.violation: Violation | None = None  # what the run ended with
        self.steps: list[TraceStep] = []  # what was done, with the replies that came before the next step
        self._sent: list[Sent] = []
        self._held: list[Sent] = []
        self._skipped: list[str] = []
        self._acted = 0.0
        self._gap: int | None = 0  # the ticks since the last action that was not skipped

    @property
    def done(self) -> list[Action]:
        return [each.action for each in self.record]

    @property
    def replies(self) -> list[Any]:
        """What each call of the script was answered, or None."""
        return [sent.reply for sent in self._sent]

    @property
    def unplayed(self) -> list[str]:
        """What the script asked for and the implementation gave no chance to do."""
        unheld = [
            f"{sent.label} was to be held, but never awaited `pause`" for sent in self._held if not sent.was_paused
        ]
        return [*unheld, *self._skipped]

    @property
    def waited(self) -> set[str]:
        """The operations that the spec made wait."""
        sends = (each.operation for each in self.done if each.kind == "send")
        return {operation for operation, sent in zip(sends, self._sent, strict=False) if sent.call.waited}

    def run(self, script: Script) -> None:
        raise NotImplementedError

    async def settle(self) -> None:
        raise NotImplementedError

    def jump(self, seconds: float) -> None:
        raise NotImplementedError

    async def play(self, script: Script) -> None:
        for action in script:
            # A jump in the midst of a call would set off timeouts that the table cannot know of.
            passes_time = action.kind in ("jump", "sleep")
            action = evolve(action, ticks=None) if passes_time and self.binding.general else action
            if action.ticks is None and self.record and (passes_time or not await self.only_waiting()):
                await self.rest()
            for _ in range(action.ticks or 0):
                await asyncio.sleep(0)
            if action.kind == "timer":
                action = evolve(action, seconds=await self.next_timer())
            self.check()
            self.act(action)
            if action.kind == "sleep":
                await asyncio.sleep(action.seconds)
        await self.rest()
        while any(sent.hold for sent in self.open):
            self.act(Action("release"))
            await self.rest()

    async def next_timer(self) -> float:
        """Once nothing can run, the seconds until the code's next timer. 0 if there is none."""
        return 0.0

    async def only_waiting(self) -> bool:
        """Whether a rest could only use up the timeouts of the open calls, and so empty the state that was meant."""
        return False

    async def rest(self) -> None:
        await self.settle()
        if self.binding.probe:
            self.send(self.binding.probe)
            await self.settle()
        for sent in self.open:
            sent.settled = True

    def stop(self) -> None:
        """What is answered from here on is not judged."""
        self.failure = self.failure or Unusable("the run is over")

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def act(self, action: Action) -> None:
        gap = None if action.ticks is None or self._gap is None else self._gap + action.ticks
        self._gap, action, now, sent = gap, evolve(action, ticks=gap), time.time(), None
        if action.kind == "send":
            if self.binding.general and not self._offered(action):
                self._skipped.append(f"the spec does not offer {label(action.operation, action.body)} there")
                # The plan may have guessed wrong where the code had a choice, such as which item to lend.
                others = (r for r in self.binding.requests if r.operation == action.operation and r.body != action.body)
                if not (other := next(filter(self._offered, others), None)):
                    return
                action = evolve(action, body=other.body)
            self._sent.append(sent := self.send(action))
            cause, event = "request", sent.label + ", to be held at its pause" * action.hold
        elif action.kind == "jump":
            cause, event = "jump", f"the clock jumps {action.seconds:g} s"
            self.jump(action.seconds)
            self.history.stall(action.seconds)
        elif action.kind == "sleep":
            cause, event = "jump", f"{action.seconds:g} s pass"
        elif action.kind == "timer":
            cause, event = "jump", f"a timer is due, {action.seconds:.3g} s on" if action.seconds else "nothing can run"
            self.jump(action.seconds)
        elif action.kind == "release":
            if not (sent := _pick([each for each in self.open if each.hold], action)):
                return self._skipped.append("there was no call to release")
            cause, event = "release", f"release {sent.label}"
            sent.hold = sent.paused = False
            sent.gate.set()
        else:
            waiting = [
                each for each in self.open if (each.settled or self.binding.cancels) and not each.call.cancelling
            ]
            if not (sent := _pick([each for each in waiting if self.binding.cancellable(each.call)], action)):
                return self._skipped.append("there was no call to cancel")
            cause, event = "cancel", f"cancel {sent.label}"
            if self.binding.general and sum(each.label == sent.label for each in self.open) > 1:
                event += f" of step {sent.step}"
            sent.call.cancelling, sent.cancelled_in_flight = True, any(each.paused for each in self.open)
            sent.hold = sent.paused = False
            sent.task.cancel()
        if self.record and action.kind != "timer":
            event = haste(action.ticks) + event
        self.steps.append(TraceStep(cause, HARNESS, self.binding.name, event))
        still = [number for number, each in enumerate(self._sent) if each in self.open]
        self.record.append(Done(action, now, self._sent.index(sent) if sent else 0, still))
        self._gap, self._acted = 0, time.time()

    def _free(self) -> dict[Call, str]:
        """A call that is held may hold up others, for instance duplicates that share its result."""
        return {} if any(sent.paused for sent in self.open) else {sent.call: sent.label for sent in self.open}

    def _offered(self, action: Action) -> bool:
        now = time.time()
        return self.history.offers(Call(self.binding.event(action.operation, action.body), now), now)

    def send(self, action: Action) -> Sent:
        now = time.time()
        body = self.binding.body(action, now, self.scene)
        call = Call(self.binding.event(action.operation, body), now)
        sent = Sent(call, label(action.operation, action.body), action.hold, len(self.steps) + 1)
        self.history.start(call)
        self.open.append(sent)
        self._held += [sent] * action.hold
        sent.task = asyncio.create_task(self._call(sent, action.operation, copy.deepcopy(body)))
        return sent

    async def pause(self, *_: object, **__: object) -> None:
        """The implementation's offer to be held up. A task that no call started is taken to work for any call."""
        current = _current.get()
        sent = current if current in self.open else next((each for each in self.open if each.hold), None)
        if sent and sent.hold:
            sent.paused = sent.was_paused = True
            await sent.gate.wait()
            if sent is current and sent.call in self.history.calls:
                self.history.undecided(sent.call, time.time())

    def note(self, sent: Sent, reply: str, row: str) -> None:
        name, unseen, self.history.inferred = self.binding.name, self.history.inferred, []
        inferred = (TraceMove(name, "", each, "", hidden=True) for each in unseen)
        self.add_to_step(*inferred, TraceMove(name, sent.label, row, sent.label, reply))

    def add_to_step(self, *moves: TraceMove) -> None:
        """Show what the code did under the latest step."""
        step = self.steps.pop() if self.steps else TraceStep("start", HARNESS, self.binding.name, "at the start")
        self.steps.append(evolve(step, moves=(*step.moves, *moves)))

    async def _call(self, sent: Sent, operation: str, body: Json) -> None:
        _current.set(sent)
        try:
            reply = await self.binding.perform(self.implementation, operation, body)
        except asyncio.CancelledError:
            if not sent.call.cancelling and not sent.task.cancelling():
                self.failure = self.failure or Violation(ERRORS, f"{sent.label} raised CancelledError")
        except (Unusable, Violation) as error:
            self.failure = self.failure or error
        except (Exception, SystemExit) as error:
            self.failure = self.failure or Violation(ERRORS, *f"{sent.label} raised {blame(error)}".split("\n"))
        else:
            self.answers += 1
            free = self._free()
            self.open.remove(sent)
            if not self.failure:
                self._judge(sent, operation, self.binding.observed(reply), free)

    def _judge(self, sent: Sent, operation: str, observed: object, free: dict[Call, str]) -> None:
        sent.reply = observed
        row, since = "", time.time() - self.binding.patience
        try:
            # A late answer must not hide that it was late.
            if self.binding.timed_rows and since > max(self._acted, self.history.known_until()):
                self.history.quiet(since, time.time(), free)
            row = self.history.end(sent.call, observed, time.time(), sent.label)
            self.binding.heard(sent.call, observed)
        except Exception as error:
            self.failure, self.ended = error, time.time()
        self.note(sent, show(self.binding.brief(observed)), row)
        if not self.binding.is_refusal(observed):
            self.succeeded.add(operation)


def label(operation: str, body: Json) -> str:
    fields = ", ".join(f"{name}={value if isinstance(value, str) else show(value)}" for name, value in body.items())
    return f"{operation}({fields})"[:300]


def haste(ticks: int | None) -> str:
    """How a step says that it did not wait for quiet."""
    return {None: "", 0: "in the same tick, ", 1: "a tick later, "}.get(ticks, f"{ticks} ticks later, ")


def _pick(candidates: list[Sent], action: Action) -> Sent | None:
    return candidates[action.which % len(candidates)] if candidates else None
