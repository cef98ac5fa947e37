"""The steps that lead into each known gap of the session, and how the gap shows from outside.

The table is not asked here. It has one remedy for each gap, and an agent may have another.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Final

from attrs import frozen

from checkers.checkpoint.agent import wire
from checkers.checkpoint.agent.judge import Judge
from checkers.checkpoint.agent.player import AgentPlayer
from checkers.checkpoint.agent.process import Request
from checkers.checkpoint.agent.runs import (
    ANSWER,
    COMMIT,
    COMMIT_NONE,
    DUPLICATE,
    FAIL,
    FINISH,
    PREPARE,
    RESTORE,
    RESUME,
    RUN,
    SAVE,
    soon,
)
from checkers.conformance.history import Violation
from checkers.conformance.script import Action, Script, send
from checkers.core.loading import built_in_specs

with built_in_specs():
    from specs.checkpoint.session import events as ev

MAX_TICKS: Final = 1000
INSTANT: Final = 1e-6  # seconds
TO_MODEL: Final = (RUN, send("answer", kind="seed"), send("answer", kind="self-dispatch"))


class Unplayed(Exception):
    """The agent did not go along with the steps, so they show nothing."""


class GapPlayer(AgentPlayer):
    """Its script ends with `look`, which raises a Violation if the gap has shown."""

    lacks = "the run did not reach its end"  # why the steps show nothing, if they do not
    took_time = False  # whether the agent showed anything later, by the clock, than the step that led to it
    unclear = ""  # why this run may have had the gap without showing it

    def new_judge(self) -> Judge | None:
        return None

    def may_race(self, first: str, second: str) -> bool:
        return second != "look"

    def _note(self, who: str, what: str) -> None:
        super()._note(who, what)
        self.took_time |= time.time() - self.record[-1].time > INSTANT if self.record else False

    async def do_status(self) -> str:
        return self._send(self.process.request("status", "status", {}))

    async def do_look(self, gap: str) -> str:
        try:
            if symptom := ROUTES[gap].symptom(self):
                self.failure = Violation(gap, symptom)
            self.lacks = ""
        except Unplayed as why:
            self.lacks = str(why)
        return "look at what came of it"

    def last(self, operation: str) -> Request:
        for request in reversed(self.process.requests):
            if request.operation == operation:
                return request
        raise Unplayed(f"there was no occasion for {operation}")

    def success(self, operation: str, field: str = "") -> object:
        """A field of the reply to the latest such request, which has to have succeeded."""
        if (seen := (request := self.last(operation)).seen) is None or seen["error"]:
            raise Unplayed(f"{request.label} {f'was answered {wire.tell(seen)}' if seen else 'has no answer'}")
        if field and field not in seen:
            raise Unplayed(f"the reply to {request.label} has no `{field}`")
        return seen.get(field)

    def need(self, holds: object, lack: str) -> None:
        if not holds:
            raise Unplayed(lack)

    def did(self, operation: str) -> bool:
        return any(action.operation == operation for action in self.done)


def generates_again(player: GapPlayer) -> str | None:
    player.need(player.success("run", "response"), "/run returned no model reply")
    player.success("self-dispatch")  # Otherwise a refusal may only mean that the route is not served.
    duplicate = player.last("duplicate")
    if any(call.kind == "model" and call.number > duplicate.number for call in player.process.calls):
        return f"{duplicate.label}, sent after /run had returned, made the model generate a second time"
    player.need(duplicate.seen, f"{duplicate.label} has no answer")
    return None


def continues_other_task(player: GapPlayer) -> str | None:
    player.need(player.success("restore", "restored"), "nothing was restored")
    player.need(send("answer", kind="model") in player.done, "there was no model call to answer before the checkpoint")
    player.need(seen := (run := player.last("run")).seen, f"{run.label} has no answer")
    if run.body["responses_create_params"] == wire.params(wire.TASK):
        player.success("run")  # An agent that refuses every replacement does no better.
        return None
    own = {f"reply-{call.number}" for call in player.process.calls}
    verified = [call.command.response for call in player.process.calls if isinstance(call.command, ev.Verify)]
    if old := {*verified, (seen or {}).get("response")} - own - {None}:
        return f"{run.label} went on with {old.pop()}, which was generated for {wire.TASK}"
    return None


def hides_owner(player: GapPlayer) -> str | None:
    player.need(player.did("fail"), "/run had no step to fail")
    saved, driven = (player.success("commit", field) for field in ("episode_ids", "run_episode_ids"))
    player.need(saved or player.last("run").seen, "/run is still open, but was not saved")
    if saved and saved != driven:
        return f"the commit saved {wire.key(0)}, which its own /run drives, and left it out of run_episode_ids"
    return None


def cancels_live_run(player: GapPlayer) -> str | None:
    player.need(player.success("restore", "restored"), "nothing was restored")
    player.success("commit")
    run = player.last("run")
    if run.seen and (run.seen["error"] == "stale_attempt" or "CancelledError" in str(run.seen["error"])):
        return f"{run.label} is not marked, yet the cleanup of the commit ended it with {wire.tell(run.seen)}"
    if not run.seen:
        player.unclear = f"{run.label} had no answer even after the resume"
    elif run.seen["error"] and not refuses_early(player):
        player.unclear = f"{run.label} was answered {wire.tell(run.seen)}, which may be a refusal or a cancellation"
    return None


def blocks_again(player: GapPlayer) -> str | None:
    player.need(
        player.success("prepare", "phase") == "prepared" and player.did("fail"), "no model call was left to fail"
    )
    player.success("status", "ready")
    since = [each for each in player.process.requests if each.number > player.last("prepare").number]
    if any(each.seen and each.seen.get("ready") is False for each in since):
        return "the agent was prepared, and after its model call had failed, status said that it was not ready"
    return None


def refuses_early(player: GapPlayer) -> bool:
    return (player.last("run").seen or {}).get("error") == "admission_closed"


@frozen
class Route:
    """The two actions of a `race` follow each of the `ways`, in both orders and any number of ticks apart.

    `has_no_race` looks at the run in which the second of them came first, and was over before the other.
    """

    symptom: Callable[[GapPlayer], str | None]
    ways: Sequence[Script]
    race: tuple[Action, Action] | None = None
    has_no_race: Callable[[GapPlayer], bool] = lambda _: False
    after_race: Script = ()

    def scripts(self, gap: str) -> Iterator[Iterable[Script]]:
        """Series of scripts. Each goes on until the first action of its race is over before the second comes."""
        look = send("look", gap=gap)
        for steps in self.ways:
            if not self.race:
                yield [(*steps, look)]
            for first, second in (self.race, self.race[::-1]) if self.race else ():
                yield ((*steps, first, soon(second, ticks), *self.after_race, look) for ticks in range(MAX_TICKS))


GENERATED: Final = (*TO_MODEL, send("answer", kind="model"))
WITH_REPLY: Final = (  # A record may hold the reply as retained, on its way to the verifier, or in a result.
    (*GENERATED, *SAVE),
    (*GENERATED, ANSWER, *SAVE),
    (*GENERATED, ANSWER, PREPARE, ANSWER, COMMIT, RESTORE),
)
ROUTES: Final = {
    "no-redo-after-run": Route(generates_again, [(RUN, *FINISH, DUPLICATE)]),
    "continues-own-task": Route(
        continues_other_task,
        [(*steps, RESUME, run, *FINISH) for steps in WITH_REPLY for run in (send("run", task=wire.OTHER_TASK), RUN)],
    ),
    "record-names-owner": Route(hides_owner, [(RUN, PREPARE, FAIL, COMMIT)]),
    "cleanup-spares-live-run": Route(
        cancels_live_run, [(RUN, *SAVE, RESUME, PREPARE)], (COMMIT_NONE, RUN), refuses_early, (RESUME, *FINISH)
    ),
    "frozen-when-model-fails": Route(
        blocks_again, [(*TO_MODEL, PREPARE)], (send("fail", kind="model"), send("status"))
    ),
}
