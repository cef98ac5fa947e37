"""Playing the neighbours of an implementation: taking what it sends, and answering its calls.

A script lists only what is out of the ordinary. Any other call gets its usual answer, oldest first.
"""

import asyncio
import copy
import random
import time
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from functools import partial
from typing import Any, Final

from attrs import define, evolve

import fsm
from checkers.conformance.binding import Call, NotUnderstood, Unusable
from checkers.conformance.history import Violation
from checkers.conformance.outputs.binding import OUTPUTS, Answer, Output, Outputs
from checkers.conformance.outputs.history import OutputHistory
from checkers.conformance.play import Done, Sent, haste, label
from checkers.conformance.positions import Undecidable
from checkers.conformance.script import Action, Json, Script
from checkers.conformance.virtual import IN_THE_END, VirtualPlayer
from fsm import Reply
from fsm.traces.trace import HARNESS, TraceMove, TraceStep

SILENCE: Final = Action("timer")  # no more requests come, for as long as anything may take
SOON = 20  # ticks after which a request meets code that waits for its answers
SLOW = 2.0  # seconds that a slow callee takes
MAX_TURNS = 200  # of outputs and answers, between two actions
WALK_STEPS = 40


class Walk(tuple[Action, ...]):
    """A script that is made up while it is played, since only then is it known which calls the code makes."""

    seed: int


@define(eq=False)
class Request:
    """A Call that the code has made."""

    number: int
    output: Output
    call: fsm.Call
    future: "asyncio.Future[Any]"
    withheld: bool = False
    late: Answer | None = None  # what it gets once the code has gone on without it


def answering(to: str | None, operation: str, reply: str | None, **how: Any) -> Action:
    """The action that gives the next such call the reply of this name. With none, it is never answered."""
    return Action("release", body={"to": to, "operation": operation, "reply": reply}, **how)


class OutputPlayer(VirtualPlayer):
    """`await target(pause, send)` makes the implementation."""

    binding: Outputs
    history: OutputHistory

    def __init__(self, target: Any, binding: Outputs, directory: Any, fired: set[str], succeeded: set[str]) -> None:
        super().__init__(lambda pause: target(pause, self.take), binding, directory, fired, succeeded)
        self.history = OutputHistory(binding, fired)
        self.outputs = 0
        self.options: list[tuple[Set[object], Action]] = []  # what could have followed the script, and where
        self._requests: list[Request] = []
        self._stirred = asyncio.Event()

    @property
    def done(self) -> list[Action]:
        """A trace has a step at least."""
        return super().done or [SILENCE]

    # What the code does.

    async def take(self, operation: str, body: Json | None = None, to: str | None = None) -> Any:
        """The code's `send`."""
        if not (isinstance(operation, str) and isinstance(body, dict | None) and isinstance(to, str | None)):
            given = ", ".join(type(each).__name__ for each in (operation, body, to))
            self.failure = self.failure or Unusable(f"send(operation, body, to) takes str, dict, str, not {given}")
        if not self.failure:
            try:
                request = self._judge_output(Output(operation, body or {}, to))
            except Exception as error:
                self.failure = error
        self._stirred.set()
        if self.failure:  # The code stands still, so that it can neither catch the finding nor run on past it.
            await asyncio.Future()
        if request is None:
            return await asyncio.sleep(0)
        try:
            return await request.future
        except asyncio.CancelledError:
            self.dropped(request)
            raise

    def _judge_output(self, output: Output) -> Request | None:
        self.outputs += 1
        try:
            seen = self.binding.read(output)
        except NotUnderstood as error:
            raise Violation(OUTPUTS, f"the code sent {label(output.operation, output.body)}", str(error)) from None
        row, found = self.history.sent(self.outputs, seen, time.time())
        self._show("send", self.binding.told(seen), row)
        if not isinstance(found, fsm.Call):
            return None
        self._requests.append(Request(self.outputs, output, found, self.loop.create_future()))
        return self._requests[-1]

    def dropped(self, request: Request) -> None:
        self.history.dropped(request.number)
        if not self.failure:
            self._show("cancel", self._name(request), "")

    def _judge(self, sent: Sent, operation: str, observed: object, free: dict[Call, str]) -> None:
        super()._judge(sent, operation, observed, free)
        self._stirred.set()

    def stray_errors(self) -> list[BaseException]:
        """Code that waits for several calls, as `gather` does, may look at a failure only when all have ended."""
        return [] if any(not each.future.done() for each in self._requests) else super().stray_errors()

    def note(self, sent: Sent, reply: str, row: str) -> None:
        self.history.inferred = []
        super().note(sent, reply, row)

    def _show(self, deed: str, what: str, row: str) -> None:
        self.add_to_step(TraceMove(self.binding.name, what, row, deed, what))

    # What the harness does.

    async def play(self, script: Script) -> None:
        for action in script:
            await self._do(action)
        if isinstance(script, Walk):
            await self._walk(random.Random(script.seed))
        await self.rest()
        self._offer([*self._requests_offered(None), SILENCE])
        await self._rest(in_the_end=True)

    async def _do(self, action: Action) -> None:
        for _ in range(action.ticks or 0):
            await asyncio.sleep(0)
        self.check()
        if action.kind == "release":
            if action.ticks is None or not self._meant(action):
                await self._rest(lambda: bool(self._meant(action)))
            await self._release(action)
        elif action.kind == "send":
            if action.ticks is None:
                await self.rest()
            self.act(action)
        else:
            await self.rest()
            self._record(SILENCE, "jump", "time passes")
            await self._rest(in_the_end=True)
        self.options.clear()

    async def _walk(self, chance: random.Random) -> None:
        unruly = chance.choice([0.05, 0.2, 0.6])
        for _ in range(WALK_STEPS):
            await self._rest(lambda: bool(self._unanswered()))
            requests = self._unanswered()
            if not requests or (self.binding.overlapping and chance.random() < 0.2):
                offered = self._requests_offered(SOON if requests else None)
                if not offered or chance.random() < 0.05:
                    await self._do(SILENCE)
                    if not self._requests_offered(None):
                        return
                    continue
                await self._do(chance.choice(offered))
                if self.binding.overlapping and chance.random() < 0.3:
                    await self._do(evolve(chance.choice(offered), ticks=chance.randrange(4)))
                continue
            # Each is the first of its name, which is how a script tells them apart.
            for at, request in enumerate(chance.sample(requests, chance.randint(1, len(requests)))):
                if steps := list(self._steps_for(request)):
                    step = chance.choice(steps) if chance.random() < unruly else steps[0]
                    await self._do(evolve(step, ticks=chance.randrange(4)) if at else step)

    async def rest(self) -> None:
        await self._rest()

    async def _rest(self, until: Callable[[], bool] = bool, in_the_end: bool = False) -> None:
        """Give the usual answers until the code has nothing left to do. Time passes only when no answer is to come."""
        for turn in range(MAX_TURNS):
            await self._idle()
            if until():
                return
            if requests := self._unanswered():
                actions = [step for request in requests for step in self._steps_for(request)]
                actions += self._requests_offered(SOON) if self.binding.overlapping and not turn else []
                self._offer(actions)
                if not (answers := self._answers(requests[0])):
                    raise Undecidable(
                        f"no reply to {self._name(requests[0])} that the table takes was found in the spec"
                    )
                self.answer(requests[0], answers[0])
                continue
            since, withheld = time.time(), [r for r in self._requests if r.withheld and self.history.awaits(r.number)]
            if not ((long := in_the_end or bool(withheld)) or self.open or self.history.is_due(since)):
                return
            seconds = self.binding.patience * (IN_THE_END if long else 1)
            if not await self._stirs(seconds):
                self.history.insist(time.time(), seconds, long)
                return self.history.quiet(since, time.time(), self._free())
            await self._idle()
            for request in withheld:
                if request.late and not request.future.done():
                    self.answer(request, request.late, "at last, ")
        if self.open or self.history.is_due(time.time()):
            raise Undecidable(f"the code did not come to rest in {MAX_TURNS} outputs")

    async def _stirs(self, seconds: float) -> bool:
        """Whether the code sends or answers anything within so many seconds."""
        self._stirred.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stirred.wait(), seconds)
        await self._idle()
        return self._stirred.is_set()

    async def _release(self, action: Action) -> None:
        request, name = self._meant(action), action.body["reply"]
        answer = next((each for each in self._answers(request) if each.name == name), None) if request else None
        if not request or (name is not None and not answer):
            return self._skipped.append(f"there was no call of {action.body['operation']} to answer with {name}")
        if action.hold or not answer:
            request.withheld, request.late = True, answer
            return self._record(action, "release", f"{self._name(request)} gets no answer{' yet' * bool(answer)}")
        self._record(action)
        if action.seconds:
            await asyncio.sleep(action.seconds)
            self.check()
        if not request.future.done():
            self.answer(request, answer, f"{action.seconds:g} s later, " if action.seconds else haste(action.ticks))

    def answer(self, request: Request, answer: Answer, when: str = "") -> None:
        self.history.answered(request.number, answer.value, time.time())
        text = f"{when}{request.output.to} answers {request.output.operation}: {answer.name}"
        self.steps.append(TraceStep("release", HARNESS, self.binding.name, text))
        if isinstance(answer.wire, Exception):
            request.future.set_exception(copy.copy(answer.wire))
        else:
            request.future.set_result(copy.deepcopy(answer.wire))

    def _record(self, action: Action, cause: str = "", text: str = "") -> None:
        self.record.append(Done(action, time.time(), 0, []))
        self.steps += [TraceStep(cause, HARNESS, self.binding.name, text)] if text else []

    # What the harness could do.

    def _unanswered(self) -> list[Request]:
        return [each for each in self._requests if not each.future.done() and not each.withheld]

    def _meant(self, action: Action) -> Request | None:
        wanted = action.body["to"], action.body["operation"]
        return next((each for each in self._unanswered() if (each.output.to, each.output.operation) == wanted), None)

    def _answers(self, request: Request) -> list[Answer]:
        """Those that the table has a row for. A partial table is not the code's fault."""
        call, answers = request.call, list(self.binding.answers(request.call))
        if Reply in self.binding.always_taken:
            return answers
        states = [s for s in self.history.states(time.time()) if any(a.number == request.number for a in s.asked)]
        return [
            a for a in answers if all(self.binding.takes(s, Reply(call.target, call.event, a.value)) for s in states)
        ]

    def _steps_for(self, request: Request) -> Iterator[Action]:
        names = [each.name for each in self._answers(request)]
        step = partial(answering, request.output.to, request.output.operation)
        yield from map(step, names)
        if names and self.binding.may_be_lost(request.call):
            yield from (step(None), step(names[0], hold=True), step(names[0], seconds=SLOW))

    def _requests_offered(self, ticks: int | None) -> list[Action]:
        """Those that the table takes wherever the machine may be."""
        binding, states = self.binding, self.history.states(time.time())
        events = ((each, binding.event(each.operation, each.body)) for each in binding.requests)
        return [evolve(each, ticks=ticks) for each, event in events if all(binding.takes(s, event) for s in states)]

    def _offered(self, action: Action) -> bool:
        self.history.idle = action.ticks in (None, SOON)
        try:
            return super()._offered(action)
        finally:
            self.history.idle = True

    def _offer(self, actions: list[Action]) -> None:
        situations = {(self.binding.situation(each), len(self.open)) for each in self.history.states(time.time())}
        self.options += [(situations, action) for action in actions]

    def _name(self, request: Request) -> str:
        return f"{request.output.operation} to {request.output.to}"
