"""What a controller's run has of its own: fresh ids, `status`, and jobs that raise when a participant has failed."""

import asyncio
import os
import time
from contextlib import suppress
from typing import Any, Final

from attrs import evolve

import fsm
from checkers.checkpoint.controller.binding import Controlling, Raised, key_of
from checkers.checkpoint.controller.participants import FILES, KINDS, RESTARTING, status
from checkers.conformance.binding import Call, NotUnderstood
from checkers.conformance.history import ERRORS, Violation
from checkers.conformance.outputs.binding import Answer, Output
from checkers.conformance.outputs.play import OutputPlayer, Request
from checkers.conformance.play import Sent, label
from checkers.conformance.positions import Undecidable
from checkers.conformance.script import Action, Json

FRUITS: Final = {"checkpoint": "publish", "restore": "continue", "recover": "continue"}


class ControllerPlayer(OutputPlayer):
    binding: Controlling

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._phases: dict[str, tuple[str, str | None]] = dict.fromkeys(KINDS, ("idle", None))
        self._troubled = False  # whether anything has gone wrong in this job
        self._earlier = 0  # the outputs of the jobs before this one
        self._fruit: str | None = None  # what it has yet to send if nothing does

    def send(self, action: Action) -> Sent:
        self._troubled, self._fruit, self._earlier = False, FRUITS.get(action.operation), self.outputs
        name = f"c{len(self._sent) + 1}"
        named = {"checkpoint_id": name} if self._fruit else {}
        if source := {"checkpoint": name, "restore": "earlier"}.get(action.operation):
            named["checkpoint_dir"] = source + FILES
        sent = super().send(evolve(action, body=named | action.body))
        scope = {key: value for key, value in action.body.items() if key == "episode_ids" and value}
        keys = {key: [key_of(each) for each in value] for key, value in scope.items()}
        sent.label = label(action.operation, named | action.body | keys).replace('"', "")
        return sent

    async def take(self, operation: str, body: Json | None = None, to: str | None = None) -> Any:
        if operation == "status" and isinstance(to, str) and to in KINDS:
            await asyncio.sleep(0)
            return status(to, *self._phases[to])
        if isinstance(body, dict) and isinstance(directory := body.get("checkpoint_dir"), str):
            body = {**body, "checkpoint_dir": directory.removeprefix(f"{self.scene.directory}{os.sep}")}
        self._fruit = None if operation == self._fruit else self._fruit
        return await super().take(operation, body, to)

    def _judge_output(self, output: Output) -> Request | None:
        try:
            return super()._judge_output(output)
        except Violation:
            if self.outputs == self._earlier + 1:
                raise
            with suppress(NotUnderstood):
                call, states = self.binding.read(output), self.history.states(time.time())
                if isinstance(call, fsm.Call) and any(self.binding.may_begin(each, call) for each in states):
                    why = "only the rounds of the job are known, so keep it out of the job in the adapter"
                    raise Undecidable(f"the controller went on to a {output.operation} of its own; {why}") from None
            raise

    def answer(self, request: Request, answer: Answer, when: str = "") -> None:
        self._troubled |= answer.name not in (RESTARTING, self.binding.answers(request.call)[0].name)
        if isinstance(answer.wire, dict) and (phase := answer.wire.get("phase")):
            self._phases[request.call.target] = phase, None if phase == "idle" else request.call.event.checkpoint_id
        super().answer(request, answer, when)

    async def _release(self, action: Action) -> None:
        self._troubled |= action.hold or bool(action.seconds) or action.body["reply"] is None
        await super()._release(action)

    def _judge(self, sent: Sent, operation: str, observed: object, free: dict[Call, str]) -> None:
        if isinstance(observed, Raised) and not self._troubled:
            lines = f"{sent.label}, in which no participant failed, raised {observed.error}".split("\n")
            self.failure = Violation(ERRORS, *lines)
            return self._stirred.set()
        told = f"raised {observed.error.splitlines()[0]}" if isinstance(observed, Raised) else observed
        super()._judge(sent, operation, told, free)

    def note(self, sent: Sent, reply: str, row: str) -> None:
        super().note(evolve(sent, label=sent.label.split("(")[0]), reply.strip('"')[:100], "")

    async def rest(self) -> None:
        await super().rest()
        # The table lets a controller abort at any time, but one that does so for no reason has not been tested.
        if self._fruit and not self._troubled:
            raise Undecidable(f"no participant failed, and yet the controller did not {self._fruit}")
