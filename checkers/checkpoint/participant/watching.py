"""Playing a script against code that drives the harness's participant."""

import asyncio
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from checkers.checkpoint.participant.binding import on
from checkers.checkpoint.participant.files import TAKEN, manifest_in
from checkers.checkpoint.participant.hooked import Hooked, Look, Meddle
from checkers.checkpoint.participant.watched import Began, Ended, Watched, is_provoked
from checkers.conformance.binding import Binding, Call
from checkers.conformance.history import REPLIES, Violation, show
from checkers.conformance.play import Sent
from checkers.conformance.script import Json
from checkers.conformance.virtual import VirtualPlayer
from fsm.traces.trace import TraceMove


class Driven(NamedTuple):
    """The implementation, with the participant that it drives."""

    call: Any
    participant: Watched
    set_ready: Any


class Watching(VirtualPlayer):
    """`await target(participant, pause)` makes the implementation. Each hook enters the history as a call."""

    binding: Hooked

    def __init__(self, target: Any, binding: Binding, *rest: Any) -> None:
        super().__init__(self._make, binding, *rest)
        self.participant = Watched(self._see, self.binding.used)
        self._unprompted = False  # a hook has ended with no call open
        self._build = partial(target, self.participant)

    async def _make(self, pause: Any) -> Driven:
        return Driven((await self._build(pause)).call, self.participant, self.participant.set_ready)

    def stray_errors(self) -> list[BaseException]:
        return [error for error in super().stray_errors() if not is_provoked(error)]

    async def settle(self) -> None:
        """Work that no call waits for may be as slow as a call, before its hook and after it."""
        await super().settle()
        duties = (duty for position in self.history.positions for duty in position.state.duties)
        if self._unprompted or any(duty.stage == "asked" for duty in duties):
            await asyncio.sleep(self.binding.patience)
            await super().settle()
            self._unprompted = False

    async def rest(self) -> None:
        await super().rest()
        self._see(Look(quiet=True))
        self.check()

    def note(self, sent: Sent, reply: str, row: str) -> None:
        if not isinstance(sent.call.event, Meddle):
            super().note(sent, reply, row * (not isinstance(sent.call.event, Look)))

    def _judge(self, sent: Sent, operation: str, observed: object, free: dict[Call, str]) -> None:
        super()._judge(sent, operation, observed, free)
        if isinstance(sent.call.event, on.Request):
            self._see(Look(), f"when {sent.label} was answered")

    def _see(self, event: Began | Ended | Look, when: str = "once all was quiet") -> None:
        if self.failure or self.implementation is None:
            return
        names, now = self.binding.visible(event), time.time()
        seen, look = {name: self._fact(name) for name in names}, Call(event, now)
        if not isinstance(event, Look):
            when = f"when {event.hook} {'was called' if isinstance(event, Began) else 'ended'}"
            self._show(event)
            self._unprompted |= isinstance(event, Ended) and not self.open
        self.history.start(look)
        try:
            self.history.end(look, seen, now, when)
        except Violation:
            allowed = [self.binding.expected(reply) for reply in self.history.replies(look, now, True)]
            self.failure = Violation(REPLIES, _complaint(event, when, seen, allowed), *self._refusals(now))
        except Exception as error:
            self.failure = error

    def _refusals(self, now: float) -> Iterator[str]:
        """A hook is often wrong because its call should have been refused."""
        for sent in self.open:
            if sent.call in self.history.calls:
                due = [self.binding.expected(reply) for reply in self.history.replies(sent.call, now, True)]
                if due and all(map(self.binding.is_refusal, due)):
                    yield f"the spec answers {sent.label} with {' or '.join(sorted({*map(show, due)}))}"

    def _fact(self, name: str) -> object:
        participant = self.participant
        match name:
            case "admission":
                return "open" if participant.accepting else "closed"
            case "marks":
                return sorted(on.Episode(*each).key for each in participant.marks.highest.items())
            case "running hooks":
                return sorted(set(participant.running))
            case "noted restarts":
                return sorted(participant.noted)
        folders = {sent.call.event.directory for sent in self._sent if isinstance(sent.call.event, on.Commit)}
        found = (each[1] for folder in folders if Path(folder).name != TAKEN and (each := manifest_in(folder)))
        return sorted(f"{each.get('checkpoint_id')} with {each.get('record_count')} records" for each in found)

    def _show(self, event: Began | Ended) -> None:
        if self.steps and (isinstance(event, Began) or event.failed):
            what = f"{event.hook} fails" if isinstance(event, Ended) else f"calls {_hook_call(event)}"
            self.add_to_step(TraceMove(self.binding.name, what, "", what))


def _hook_call(event: Began) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, frozenset | tuple):
            return [plain(each) for each in (sorted(value) if isinstance(value, frozenset) else value)]
        return getattr(value, "key", value)

    return f"{event.hook}({'' if event.argument is None else show(plain(event.argument))})"


def _complaint(event: Began | Ended | Look, when: str, seen: Json, allowed: list[Json]) -> str:
    if isinstance(event, Began) and not allowed:
        return f"the code called {_hook_call(event)}, which no row asks for here"
    nearest = min(allowed, key=lambda due: sum(show(due[name]) != show(seen[name]) for name in due))
    wrong = (name for name in seen if show(nearest[name]) != show(seen[name]))
    return f"{when}, " + "; ".join(f"{n}: {show(seen[n])}, where the spec has {show(nearest[n])}" for n in wrong)
