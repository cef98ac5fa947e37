"""The argument-comparison verifier: a resources server whose sessions hold nothing but their owner."""

from collections import Counter
from collections.abc import Sequence, Set

from attrs import evolve

from fsm import Table
from specs.checkpoint.reference.bodies import BadBody
from specs.checkpoint.reference.interface import Report
from specs.checkpoint.reference.scoring import Comparison, Malformed, UnreadableExpectation, score
from specs.checkpoint.reference.scripted import delay
from specs.checkpoint.reference.server import RolloutServer
from specs.checkpoint.reference.traffic import (
    CLOSE_FOLLOWS_HEADER,
    RESTART_HEADER,
    VERIFY_HEADER,
    Request,
    Response,
    no_route,
    raised,
)
from specs.checkpoint.reference.wire import Episode, Json, Refusal, episode_to_json
from specs.checkpoint.session import resources as rows
from specs.checkpoint.session.events import CloseSession, Refused, Retire, Seed, Seeded, Verify
from specs.checkpoint.session.resources import RESOURCES, Mode, Phase, Resources

__all__ = ["Verifier"]

ROUTES = ("/seed_session", "/verify", "/close_session")
_ECHOED = ("responses_create_params", "response", "expected_action")


class Verifier(RolloutServer[Resources]):
    """`calls` counts the verifications that it began, by capture key.

    `mode` and `replay_verify` let it stand in for a resources server of another kind.
    """

    kind = "resources"

    def __init__(
        self,
        comparison: Comparison | None = None,
        *,
        mode: str = "stateless",
        replay_verify: bool = True,
        checkpointing: bool = True,
        table: Table[Resources] = RESOURCES,
    ) -> None:
        super().__init__("verifier", table, evolve(table.initial, mode=Mode(mode), replay_verify=replay_verify))
        self.comparison, self.mode, self.checkpointing = comparison or Comparison(), mode, checkpointing
        self.calls: Counter[str] = Counter()

    async def __call__(self, request: Request) -> Response:
        if request.route not in ROUTES:
            raise no_route(request, *ROUTES)
        if not self.checkpointing:
            return Response(await self._handle(request))
        episode = request.required_episode()
        return await self.stoppable(episode, self._admit(episode, request))

    async def _admit(self, episode: Episode, request: Request) -> Response:
        close_follows = request.headers.get(CLOSE_FOLLOWS_HEADER) == "1"
        calls = (
            Seed(episode.attempt),
            Verify(episode.attempt, close_follows=close_follows),
            CloseSession(episode.attempt),
        )
        call, body = calls[ROUTES.index(request.route)], {}
        move = self.step(episode.rollout_id, call)
        while move.waits:
            parked = isinstance(move.waits[0], rows.Reopened)
            try:
                if parked:
                    await self.reopening()
                else:
                    body = await self._handle(request)
            except BaseException:
                self.step(episode.rollout_id, rows.Abandoned(call) if parked else rows.HandlerFailed(call))
                raise
            move = self.step(episode.rollout_id, move.waits[0])
        if isinstance(move.reply, Refused):
            raise raised(move.reply)
        if not isinstance(move.reply, Seeded):
            return Response(body)
        headers = {VERIFY_HEADER: "replay" if move.reply.replay_verify else "wait"}
        headers |= {RESTART_HEADER: "1"} if move.reply.restart else {}
        return Response(body, {"session": episode.rollout_id}, headers)

    async def _handle(self, request: Request) -> Json:
        if request.route != "/verify":
            return {}
        echo = {name: request.body.get(name) for name in _ECHOED}
        if not isinstance(params := echo["responses_create_params"], dict):
            raise BadBody("responses_create_params", "expected an object: the Responses API request")
        self.calls[request.episode.key if request.episode else ""] += 1
        try:
            result = score(echo["expected_action"], echo["response"], self.comparison)
        except Malformed as error:
            raise BadBody("", str(error)) from None
        except UnreadableExpectation as error:
            raise Refusal("internal_error", str(error)) from None
        await delay(params, "verify_delay")
        verdict = {"reward": result.reward, "category": result.category.name}
        return echo | verdict | {"mask_sample": False, "failure_kind": None, "failure_reason": None}

    def attempt(self, state: Resources) -> int:
        return state.owner

    def blocks(self, state: Resources) -> bool:
        return rows.blocks(state)

    def is_blank(self, state: Resources) -> bool:
        return state.phase is Phase.UNBOUND and not state.requests

    def report(self) -> Report:
        sessions = [self.episode(each).key for each, state in self.states.items() if state.phase is Phase.BOUND]
        counts = {"inflight": sum(self.states[each].inflight for each in self.blocking), "sessions": len(sessions)}
        return Report(counts=counts, restarts=sessions if self.initial.mode is Mode.RESTART_ONLY else ())

    async def export(self, scope: Set[Episode] | None) -> Sequence[Json]:
        return [
            {"episode_id": episode_to_json(episode), "session_id": episode.rollout_id, "state": None}
            for episode in self.in_scope(scope)
            if self.step(episode.rollout_id, rows.ExportSession()).reply is not None
        ]

    def validate(self, record: Json) -> None:
        if not isinstance(record.get("session_id"), str) or record.get("state") is not None:
            raise ValueError("a record of this verifier has a string `session_id` and a null `state`")

    def _installation(self, episode: Episode, record: Json) -> object:
        return rows.InstallSession(episode.attempt)

    async def retire(self, episode: Episode) -> None:
        await self.stop(episode)
        self.step(episode.rollout_id, Retire(episode.attempt))

    def retiring(self, rollout_id: str) -> bool:
        return rows.remains(self.state(rollout_id), self.marks.highest.get(rollout_id, -1))

    def status_extras(self) -> Json:
        retired = sum(map(self.retiring, self.states))
        return {"verify": "replay" if self.initial.replay_verify else "wait", "retired_sessions": retired}
