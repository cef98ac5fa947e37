"""Playing a script on a virtual clock, where the harness decides when time passes."""

import asyncio
import time

from checkers.conformance.binding import Binding
from checkers.conformance.clock import LEAST_LATE, Blocked, VirtualLoop
from checkers.conformance.history import ANSWERS, ERRORS, Violation
from checkers.conformance.play import Player
from checkers.conformance.script import Script
from checkers.conformance.timing import lateness, spans
from checkers.core.evidence import blame

REAL_SECONDS = 5.0  # code that keeps the loop to itself for longer has hung
SHORTLY = 1.0  # seconds from a timeout to the reply that tells of it
IN_THE_END = 60  # times the patience: how long a call may wait for a fair row
INSTANT = 1e-4  # a timer on the virtual clock fires only once nothing else can run


class VirtualPlayer(Player):
    """A fresh implementation on a loop of its own, with a virtual clock. `await target(pause)` makes it."""

    def run(self, script: Script) -> None:
        self.loop = VirtualLoop(0.8 * lateness(self.binding.timed_rows))
        try:
            self.loop.run(self._main(script), REAL_SECONDS)
        except Blocked as error:
            self.blocked = True
            where = blame(error).split("\n")[1:]
            raise Violation(ANSWERS, f"the loop was blocked for {REAL_SECONDS:g} s of real time", *where) from None
        finally:
            self.threaded = self.loop.threaded

    def jump(self, seconds: float) -> None:
        self.loop.jump(seconds)

    async def next_timer(self) -> float:
        await self._idle()
        return self._near_timer()

    def _near_timer(self) -> float:
        """A timer that is further off may be a timeout of an open call, which the table cannot know of."""
        seconds = self.loop.next_timer()
        return seconds + LEAST_LATE if seconds <= (self._horizon() if self.open else max(self.binding.jumps)) else 0.0

    def _horizon(self) -> float:
        return max([self.binding.patience, *spans(self.binding.timed_rows)])

    async def only_waiting(self) -> bool:
        if not self.binding.may_give_up:
            return False
        await self._idle()
        return bool(self._free()) and self.history.all_wait(time.time())

    async def settle(self) -> None:
        """Run until idle. If something may be left to do, give it time, and then insist that it has been done."""
        await self._idle()
        self.has_timers = self.has_timers or (self.binding.general and bool(self._near_timer()))
        while self.open or self.history.restless(time.time()):
            since, answers = time.time(), self.answers
            if self.binding.may_give_up:
                await asyncio.sleep(min(SHORTLY, self.binding.patience))
                self.history.not_timed_out(self._free(), time.time())
            await asyncio.sleep(self.binding.patience)
            await self._idle()
            if answers != self.answers:
                continue
            try:
                self.history.quiet(since, time.time(), self._free())
            except Violation:
                if self.loop.wait_for_threads(1.0):
                    continue
                if (until := self.history.busy_until(time.time())) <= since:
                    raise
                await self._next_answer(max(until - time.time(), 0))
                continue
            if not (self.binding.fair and (free := self._free()) and self.history.owed(free, time.time())):
                return
            await self._next_answer(seconds := IN_THE_END * max(Binding.patience, self._horizon()))
            if answers == self.answers and self._free():
                who = ", ".join(free.values())
                raise Violation(ANSWERS, f"{who} waited {seconds:g} s for rows that the spec assumes to be fair")

    async def _next_answer(self, seconds: float) -> None:
        await asyncio.wait([sent.task for sent in self.open], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        await self._idle()

    def stray_errors(self) -> list[BaseException]:
        return self.loop.stray_errors()

    async def _idle(self) -> None:
        self.loop.be_punctual()
        await asyncio.sleep(INSTANT)
        self.check()
        for error in self.stray_errors():
            raise Violation(ERRORS, *f"a background task raised {blame(error)}".split("\n"))
        # A cancelled call ends only now, in case it left its cleanup to another task.
        for sent in [each for each in self.open if each.task.done()]:
            self.open.remove(sent)
            self.answers += 1
            self.note(
                sent, "cancelled", self.history.cancelled(sent.call, time.time(), sent.label, sent.cancelled_in_flight)
            )

    async def _main(self, script: Script) -> None:
        self.began = time.time()
        self.implementation = await self.target(self.pause)
        self.loop.patient = False
        self.history.keep_time(self.began, time.time())
        try:
            await self.play(script)
        finally:
            self.ended = self.ended or time.time()
            self.stop()
