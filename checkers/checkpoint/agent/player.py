"""Playing one script against an agent: what each action does, and what the judge is told of it."""

import asyncio
import copy
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from attrs import evolve

from checkers.checkpoint.agent import wire, worlds
from checkers.checkpoint.agent.binding import SKIP, AgentBinding
from checkers.checkpoint.agent.judge import Judge, Waived
from checkers.checkpoint.agent.process import Call, CallFailed, Process, Request
from checkers.checkpoint.agent.wire import Reply
from checkers.conformance.clock import LEAST_LATE
from checkers.conformance.history import ANSWERS, ERRORS, REPLIES, Violation
from checkers.conformance.play import Done, haste
from checkers.conformance.script import Json, Script
from checkers.conformance.virtual import VirtualPlayer
from checkers.core.evidence import blame
from checkers.core.loading import built_in_specs
from fsm.traces.trace import HARNESS, TraceMove, TraceStep

with built_in_specs():
    from specs.checkpoint.session import events as ev

FAR: Final = 1e7  # seconds to a deadline that is never met
DATA: Final = frozenset(["run", "duplicate", "answer", "fail"])
RACERS: Final = DATA | {"prepare", "resume"}  # The others come, and are left alone, once all is quiet.
WHILE_ENDING: Final = frozenset(["run", "duplicate", "prepare", "resume", "retire"])
PREPARE: Final = (worlds.Close(), worlds.UntilReady(), Reply.of(phase="prepared"))
RESUME: Final = (worlds.Open(), Reply.of(phase="idle"))


class AgentPlayer(VirtualPlayer):
    """An action is a `do_` method. It says what it did, or gives None if there was no occasion for it.

    An `attempt` counts from the current one, which a restore or a retire moves on.
    """

    binding: AgentBinding

    def __init__(self, target: Any, binding: AgentBinding, directory: Path, fired: set[str], sent: set[str]) -> None:
        super().__init__(target, binding, directory, fired, sent)
        self.number = itertools.count(1).__next__
        self.verifier = binding.verifiers[0]
        self.judge: Judge | None = None
        self.process = Process(self)
        self.attempt, self.phase, self.checkpoints = 0, "idle", 0
        self.saved: tuple[int, Json] | None = None  # the attempt and the body of the latest commit that succeeded
        self.idle_for = 0.0  # the seconds in which nothing could run, before the latest action in haste
        self._committing: tuple[int, Json] = (0, {})
        self._notes: list[TraceMove] = []
        self._has_errors = False

    # The run.

    async def _main(self, script: Script) -> None:
        starts = [action.body["verifier"] for action in script[:1] if action.operation == "start"]
        self.verifier = next(iter(starts), self.verifier)
        self.judge = self.new_judge()
        try:
            with suppress(Waived):
                await self._start()
                await self.play(script)
        finally:
            self._flush()
            self.stop()

    def new_judge(self) -> Judge | None:
        return Judge(self.binding, self.verifier == SKIP, self.history.fired)

    async def _start(self) -> None:
        self.process, self.phase, self.loop.patient = Process(self), "idle", True
        await self.process.start(
            self.target, {"skip_verification": self.verifier == SKIP} if self.binding.can_skip else {}
        )
        self.loop.patient = False

    async def play(self, script: Script) -> None:
        burst: list[str] = []  # what was done since all was quiet
        waited = 0
        for action in script:
            if action.ticks is not None and len(burst) == 1 and self.may_race(burst[0], action.operation):
                self.idle_for, waited = await self._ticks(action.ticks), waited + action.ticks
            elif burst:
                await self.rest()
                burst = []
            self.check()
            self._flush()
            action = evolve(action, ticks=waited if burst else None)
            allowed = not self.process.ending or action.operation in WHILE_ENDING
            if not (event := allowed and await getattr(self, f"do_{action.operation}")(**action.body)):
                self._skipped.append(f"there was no occasion for {action.operation} after step {len(self.steps)}")
                continue
            self.steps.append(TraceStep("request", HARNESS, self.binding.name, haste(action.ticks) + event))
            self.record.append(Done(action, time.time(), 0, []))
            burst, waited = [*burst, action.operation] if action.operation != "start" else [], 0
        await self.rest()

    def may_race(self, first: str, second: str) -> bool:
        return {first, second} <= RACERS and bool({first, second} & DATA)

    async def _ticks(self, count: int) -> float:
        """Let the loop go round. When nothing can run, the clock moves on: this gives by how much, or would have to."""
        idle = 0.0
        for _ in range(count):
            if not self.loop._ready:  # type: ignore[attr-defined]
                idle += (seconds := self.loop.next_timer() + LEAST_LATE)
                if idle > self.binding.patience:
                    break
                self.loop.jump(seconds)
            await asyncio.sleep(0)
        return idle

    async def rest(self) -> None:
        await self.settle()
        if self.judge and not self.process.ending:  # While a cleanup is held, anything may wait for it.
            self.judge.quiet()
        self.process.deliver(status := self.process.request("status", "", {}))
        await asyncio.wait([status.task], timeout=self.binding.patience)
        self.check()
        if status.is_open:
            raise Violation(ANSWERS, "status has no answer")

    async def settle(self) -> None:
        """Wait until the agent has shown nothing for as long as it may be slow."""
        shown = None
        while shown != (shown := self.answers):
            self.loop.be_punctual()
            await asyncio.sleep(self.binding.patience)
            if self.loop.wait_for_threads(1.0):
                shown = None
            self.check()
        if not self.process.ending:
            self.process.slow_to_end = None
        # After a failure, an error may rightly be left in a task whose caller has gone.
        for error in [] if self._has_errors else self.loop.stray_errors():
            raise Violation(ERRORS, *f"a background task raised {blame(error)}".split("\n"))

    # What the agent does.

    def guarded(self, process: Process, work: Callable[[], None]) -> None:
        if process is self.process and not self.failure:
            self.answers += 1
            try:
                work()
            except Exception as error:
                self.failure = error

    def answered(self, request: Request) -> None:
        assert request.seen is not None
        seen, error = request.seen, request.seen["error"]
        self.succeeded.update(seen)
        self._has_errors |= bool(error)
        if not request.label:  # the status that follows each rest
            return self.judge.status(seen) if self.judge else None
        self._note(request.label, wire.tell(seen))
        if self.judge:
            self.judge.answered(request.number, seen)
        if request.operation == "commit" and not error:
            self.phase, self.saved = "committed", self._committing
        elif request.operation == "restore" and not error:
            self.phase = "restored"
        elif seen.get("phase") == "prepared" and self.phase == "preparing":
            self.phase = "prepared"

    def called(self, call: Call) -> None:
        self._note("the agent", f"calls {wire.describe(call.command)}")
        if self.judge:
            self.judge.called(call.number, call.command)

    def cancelled(self, call: Call, again: bool) -> None:
        self._note("the agent", f"cancels {wire.describe(call.command)}")
        self._has_errors = True
        if again:
            raise Violation(REPLIES, f"the agent cancelled {wire.describe(call.command)} again, during its cleanup")
        if self.judge:
            self.judge.cancelled(call.number)

    def finished(self, call: Call) -> None:
        if self.judge:
            self.judge.end(call.number, ev.ModelFailed(None) if call.kind == "model" else None)

    def _note(self, who: str, what: str) -> None:
        self._notes.append(TraceMove(self.binding.name, who, "", who, what))

    def _flush(self) -> None:
        if self._notes:
            self.add_to_step(*self._notes)
            self._notes = []

    # The data plane.

    async def do_start(self, verifier: str) -> str | None:
        said = "skips verification" if verifier == SKIP else f"has a verifier whose seeds say {verifier}"
        return None if self.record else f"the agent {said}"

    async def do_run(self, attempt: int = 0, task: str = wire.TASK) -> str | None:
        if (attempt := self.attempt + attempt) < 0:
            return None
        request = self.process.request(
            "run", f"/run({wire.key(attempt)}, {task})", wire.run_body(attempt, task), "/run"
        )
        return self._send(request, ev.Run(attempt, task))

    async def do_duplicate(self, attempt: int = 0) -> str | None:
        if (attempt := self.attempt + attempt) < 0:
            return None
        path, label = f"/ng-rollout/{wire.key(attempt)}/v1/responses", f"duplicate /v1/responses({wire.key(attempt)})"
        request = self.process.request("duplicate", label, wire.params(wire.TASK), path)
        return self._send(request, ev.Invoke(attempt, request.number, wire.TASK))

    async def do_cancel(self) -> str | None:
        if not (
            run := next((each for each in self.process.requests if each.operation == "run" and each.is_open), None)
        ):
            return None
        run.cancelled = self._has_errors = True
        run.task.cancel()
        if self.judge:
            self.judge.request(run.number, worlds.Cancel(), ev.Failed())
        return f"cancel {run.label}"

    async def do_answer(self, kind: str = "", which: int = 0) -> str | None:
        """A self-dispatch takes two: one delivers it, and one brings back what it was answered."""
        if not (call := self._pick(kind, which, lambda each: not (each.delivered and each.delivered.is_open))):
            return None
        name = wire.describe(call.command)
        if not isinstance(call.command, ev.Dispatch):
            reply, event = wire.answer(call.command, call.number, call.body, self.verifier)
            return self._end(call, reply, event, f"answer {name}")
        if not (inner := call.delivered):
            call.delivered = inner = self.process.request(call.kind, name, call.body, call.path)
            return "deliver " + self._send(inner, ev.Invoke(call.command.attempt, inner.number, call.command.body))
        assert inner.seen
        if inner.seen["error"]:
            return self._end(call, None, ev.Failed(), f"bring the error of {name} back to /run")
        event = ev.Dispatched(token := inner.seen["response"], (token, None))
        return self._end(call, wire.response(inner.reply), event, f"bring {token} back to /run")

    async def do_fail(self, kind: str = "", which: int = 0) -> str | None:
        if not (call := self._pick(kind, which, lambda _: True)):
            return None
        event = {"model": ev.ModelFailed(None), "close": ev.SessionClosed()}.get(call.kind, ev.Failed())
        return self._end(call, None, event, f"make {wire.describe(call.command)} fail")

    def _pick(self, kind: str, which: int, fits: Callable[[Call], bool]) -> Call | None:
        calls = [
            each for each in self.process.calls if not each.outcome.done() and kind in ("", each.kind) and fits(each)
        ]
        return calls[which % len(calls)] if calls else None

    def _end(self, call: Call, reply: Json | None, event: object, said: str) -> str:
        if reply is None:
            self._has_errors = True
            call.outcome.set_exception(CallFailed(f"{wire.describe(call.command)} failed"))
        else:
            call.outcome.set_result(copy.deepcopy(reply))
        if self.judge:
            self.judge.end(call.number, event)
        return said

    def _send(self, request: Request, *steps: object, then: Request | None = None) -> str:
        """`steps` are what the request is to the table."""
        self.process.deliver(*filter(None, [request, then]))
        if self.judge:
            self.judge.labels |= {each.number: each.label for each in (request, then) if each}
            self.judge.request(request.number, *steps)
        return request.label

    # The control plane. It is only sent what its phase allows: the participant's own spec tries the rest.

    def _control(self, operation: str, said: str = "", seconds: float = FAR, **fields: object) -> Request:
        body = {"checkpoint_id": f"c{self.checkpoints}", "deadline_ts": time.time() + seconds, **fields}
        return self.process.request(operation, f"{operation}({said or body['checkpoint_id']})", body)

    def _prepare(self) -> Request:
        self.phase, self.checkpoints = "preparing", self.checkpoints + 1
        return self._control("prepare")

    async def do_prepare(self) -> str | None:
        return self._send(self._prepare(), *PREPARE) if self.phase == "idle" else None

    async def do_resume(self) -> str | None:
        if self.phase == "idle":
            return None
        self.phase = "idle"
        return self._send(self._control("resume"), *RESUME)

    async def do_reopen(self) -> str | None:
        """A prepare follows the reply to the resume with no await, so what that woke may not have run yet."""
        if self.phase in ("idle", "preparing"):
            return None
        resume, prepare = self._control("resume"), self._prepare()
        said = self._send(resume, *RESUME, worlds.Begin(prepare.number, PREPARE), then=prepare)
        return f"{said}, and {prepare.label} as soon as that is answered"

    async def do_commit(self, scope: str = "all") -> str | None:
        if self.phase != "prepared":
            return None
        own, directory = wire.scope(self.attempt), str(self.scene.directory / f"c{self.checkpoints}")
        ids, attempts = {"all": (None, None), "own": (own, (self.attempt,)), "none": ([], ())}[scope]
        self._committing = self.attempt, {"checkpoint_dir": directory, "episode_ids": own}
        said = {"all": "everything", "own": wire.key(self.attempt), "none": "nothing"}[scope]
        request = self._control("commit", said, checkpoint_dir=directory, episode_ids=ids)
        return self._send(request, worlds.Commit(attempts))

    async def do_restore(self, crash: bool = True) -> str | None:
        if not self.saved or not (crash or self.phase == "idle"):
            return None
        if crash:
            if self.judge:
                self.judge.crash()
            await self._start()
        attempt, fields = self.saved
        self.attempt, self.checkpoints = attempt + 1, self.checkpoints + 1
        request = self._control("restore", wire.key(attempt), **fields)
        self._send(request, worlds.Mark(attempt), worlds.Restore(attempt))
        return f"crash, and {request.label} in a fresh process" if crash else f"{request.label} in the same process"

    async def do_retire(self, attempt: int = 0, other: bool = False, slow: bool = False) -> str | None:
        """With `slow`, what the agent cancels does not end, so the retire times out. One without lets it end."""
        if self.phase not in ("idle", "restored") or (attempt := self.attempt + attempt) < 0:
            return None
        if other:
            request = self._control("retire", wire.OTHER_ROLLOUT, episode_ids=wire.scope(attempt, wire.OTHER_ROLLOUT))
            return self._send(request, Reply.of())
        process, said = self.process, ""
        if slow:
            process.slow_to_end, said = (
                process.slow_to_end or asyncio.Event(),
                ", while a cancelled call is slow to end",
            )
        elif process.slow_to_end:
            process.slow_to_end.set()
            process.slow_to_end, said = None, ", as the cancelled calls end"
        self.attempt = max(self.attempt, attempt + 1)
        seconds = self.binding.patience if slow else FAR
        request = self._control("retire", wire.key(attempt), seconds, episode_ids=wire.scope(attempt))
        steps = worlds.Mark(attempt), ev.Retire(attempt), worlds.UntilGone(attempt, slow), Reply.of()
        return self._send(request, *steps) + said
