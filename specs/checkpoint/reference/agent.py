"""The tool-simulation agent: one model call, then one verification. Every decision is a row of the session table."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence, Set
from functools import partial
from typing import Any

from attrs import evolve

from fsm import Move, Table
from specs.checkpoint.reference import agent_records
from specs.checkpoint.reference.bodies import BadBody
from specs.checkpoint.reference.interface import Report
from specs.checkpoint.reference.server import RolloutServer, cancel_once
from specs.checkpoint.reference.traffic import (
    CLOSE_FOLLOWS_HEADER,
    RESTART_HEADER,
    VERIFY_HEADER,
    Request,
    Response,
    Send,
    episode_of_key,
    no_route,
    raised,
)
from specs.checkpoint.reference.wire import Episode, Json, Refusal, episode_to_json
from specs.checkpoint.session import events as ev
from specs.checkpoint.session import state as session
from specs.checkpoint.session.state import Phase, Session
from specs.checkpoint.session.table import SESSION

__all__ = ["Agent"]

_log = logging.getLogger(__name__)


class Agent(RolloutServer[Session]):
    """Serves /run and /v1/responses. It reaches the servers `model` and `verifier`, and itself through `dispatch`.

    With no verifier, verification is skipped and every reward is `unverified_reward`.
    """

    kind, mode = "agent", "exported"

    def __init__(
        self,
        model: Send,
        verifier: Send | None,
        *,
        unverified_reward: float = 0.0,
        checkpointing: bool = True,
        table: Table[Session] = SESSION,
    ) -> None:
        super().__init__("agent", table, evolve(table.initial, skip_verification=verifier is None))
        self.model, self.verifier = model, verifier
        self.dispatch: Send = self
        self.unverified_reward, self.checkpointing = unverified_reward, checkpointing
        self._stops: set[asyncio.Task[None]] = set()  # The loop holds tasks only weakly.
        # Each by rollout id.
        self._runs: dict[str, asyncio.Future[ev.Finish]] = {}
        self._steps: dict[str, asyncio.Task[object]] = {}
        self._changes: dict[str, asyncio.Event] = {}

    # Requests.

    async def __call__(self, request: Request) -> Response:
        if request.route == "/run":
            return Response(await self.run(request.body))
        if request.route != "/v1/responses":
            raise no_route(request, "/run", "/v1/responses")
        if not self.checkpointing:
            return await self.model(request)
        return Response(await self._invoke(request.required_episode(), request.body))

    async def run(self, body: Json) -> Json:
        """POST /run: the verifier's reply, with the reward. Raises `Refusal`."""
        if not isinstance(body.get("responses_create_params"), dict):
            raise BadBody("responses_create_params", "expected an object: the Responses API request")
        episode = _episode_of_run(body)
        if not self.checkpointing:
            return await self._run_unsaved(episode, body)
        if episode is None:
            raise Refusal("rollout_id_required", "give _ng_rollout_id, or _ng_task_index and _ng_rollout_index")
        rollout_id = episode.rollout_id
        move = self.step(rollout_id, ev.Run(episode.attempt, agent_records.RunBody(body)))
        if move.reply:
            raise raised(move.reply)
        finished = self._runs[rollout_id] = asyncio.get_running_loop().create_future()
        self._carry_out(rollout_id, move)
        try:
            finish = await finished
        except asyncio.CancelledError:
            if self._runs.get(rollout_id) is finished:
                if step := self._steps.pop(rollout_id, None):
                    step.cancel()
                self._send(rollout_id, ev.Failed(ev.CHECKPOINT_ERROR))
            raise
        return _outcome(finish.result, finish.error)

    async def _run_unsaved(self, episode: Episode | None, body: Json) -> Json:
        response = (await self.dispatch(Request("/v1/responses", body["responses_create_params"], episode))).body
        if self.verifier is None:
            return self._unverified(body, response)
        return (await self.verifier(Request("/verify", body | {"response": response}, episode))).body

    async def _invoke(self, episode: Episode, params: Json) -> Json:
        caller: asyncio.Future[ev.Answer] = asyncio.get_running_loop().create_future()
        move = self._send(episode.rollout_id, ev.Invoke(episode.attempt, caller, params))
        while move.waits:
            await self._change(episode.rollout_id)
            move = self._send(episode.rollout_id, move.waits[0])
        if move.reply:
            raise raised(move.reply)
        answer = await caller
        return _outcome(answer.response, answer.error)

    # The table's commands.

    def _send(self, rollout_id: str, event: object) -> Move[Session]:
        return self._carry_out(rollout_id, self.step(rollout_id, event))

    def _carry_out(self, rollout_id: str, move: Move[Session]) -> Move[Session]:
        if move.after is not move.before and (change := self._changes.pop(rollout_id, None)):
            change.set()
        for command in move.sent:
            match command:
                case ev.WakeRun() | ev.WakeActivation():
                    self._send(rollout_id, command)
                case ev.Answer(caller):
                    _settle(caller, command)
                case ev.Finish():
                    _settle(self._runs.pop(rollout_id, None), command)
                case ev.CallModel(attempt, caller):
                    episode = Episode(rollout_id, attempt)
                    task = self.start(episode, self._call_model(episode, command))
                    task.add_done_callback(partial(self._complete, rollout_id, partial(ev.ModelFailed, caller)))
                case ev.CancelDirect(attempt):
                    cancel_once(self.work_of(Episode(rollout_id, attempt)))
                case ev.Stop(attempt):
                    self._stops.add(stop := asyncio.create_task(self._stop(Episode(rollout_id, attempt))))
                    stop.add_done_callback(self._stops.remove)
                case _:
                    self._start_step(rollout_id, self._perform(Episode(rollout_id, command.attempt), command))
        return move

    def _start_step(self, rollout_id: str, work: Coroutine[Any, Any, object]) -> None:
        def ended(task: asyncio.Task[object]) -> None:
            if self._steps.get(rollout_id) is task:  # unless /run was cancelled meanwhile
                self._complete(rollout_id, ev.Failed, self._steps.pop(rollout_id))

        self._steps[rollout_id] = asyncio.create_task(work)
        self._steps[rollout_id].add_done_callback(ended)

    def _complete(self, rollout_id: str, failure: Callable[[object], object], task: asyncio.Task[object]) -> None:
        error = ev.STALE_ATTEMPT if task.cancelled() else task.exception()
        self._send(rollout_id, failure(error) if error else task.result())

    async def _call_model(self, episode: Episode, command: ev.CallModel) -> object:
        reply = await self.model(Request("/v1/responses", command.params, episode))
        return ev.ModelReplied(command.caller, reply.body)

    async def _perform(self, episode: Episode, step: ev.Seed | ev.Dispatch | ev.Verify | ev.CloseSession) -> object:
        """Make one step of /run, and give its completion."""
        if isinstance(step, ev.Dispatch):
            reply = await self.dispatch(Request("/v1/responses", step.body.json["responses_create_params"], episode))
            return ev.Dispatched(reply.body, self._unverified(step.body.json, reply.body))
        if self.verifier is None:
            raise Refusal("checkpoint_error", "this episode was saved on its way to a verifier, and the agent has none")
        if isinstance(step, ev.Seed):
            reply = await self.verifier(Request("/seed_session", step.body.json, episode))
            replay, restart = reply.headers.get(VERIFY_HEADER) == "replay", reply.headers.get(RESTART_HEADER) == "1"
            return ev.Seeded(dict(reply.cookies), replay, restart)
        if isinstance(step, ev.Verify):
            body = step.body.json | {"response": step.response}
            headers = {CLOSE_FOLLOWS_HEADER: "1"} if step.close_follows else {}
            reply = await self.verifier(Request("/verify", body, episode, step.cookies or {}, headers))
            return ev.Verified(reply.body)
        body = {"resources_session_id": f"run:{episode.key}", "episode_id": episode_to_json(episode)}
        try:
            await self.verifier(Request("/close_session", body, episode, step.cookies or {}))
        except Exception as error:
            _log.warning("could not close the resources session of %s: %s", episode.key, error)
        return ev.SessionClosed()

    async def _stop(self, episode: Episode) -> None:
        # The rows send one Stop for a session, so nothing here is cancelled twice.
        if calls := [call for call in self.work_of(episode) if call.cancel()]:
            await asyncio.wait(calls)
        if step := self._steps.get(episode.rollout_id):
            step.cancel()
            await asyncio.wait([step])
        self._send(episode.rollout_id, ev.Stopped())

    async def _change(self, rollout_id: str) -> None:
        await self._changes.setdefault(rollout_id, asyncio.Event()).wait()

    def _unverified(self, body: Json, response: Json) -> Json:
        return body | {"response": response, "reward": self.unverified_reward, "verification_skipped": True}

    # The control plane.

    def attempt(self, state: Session) -> int:
        return state.attempt

    def blocks(self, state: Session) -> bool:
        return session.blocks(state)

    def is_blank(self, state: Session) -> bool:
        # Under a fault, an absent session may still hold something, which must then be seen to do its harm.
        return state.phase is Phase.ABSENT and evolve(state, closed=False, mark=-1) == self.initial

    async def open_admission(self) -> None:
        await super().open_admission()
        for rollout_id in list(self.states):
            self._send(rollout_id, ev.WakeActivation())
            self._send(rollout_id, ev.WakeRun())

    def report(self) -> Report:
        states = self.states.items()
        sessions = sum(state.phase is not Phase.ABSENT for _, state in states)
        return Report(
            [self.episode(rollout_id).key for rollout_id in self.blocking],
            {"sessions": sessions, "at_boundary": sum(session.at_boundary(state) for _, state in states)},
            [Episode(rollout_id, attempt).key for rollout_id, state in states for attempt in session.restarts(state)],
        )

    async def export(self, scope: Set[Episode] | None) -> Sequence[Json]:
        saved = ((each.rollout_id, self.step(each.rollout_id, ev.Export()).reply) for each in self.in_scope(scope))
        return [agent_records.to_json(rollout_id, record) for rollout_id, record in saved if record]

    def validate(self, record: Json) -> None:
        agent_records.from_json(record)

    def _installation(self, episode: Episode, record: Json) -> object:
        return ev.Install(agent_records.from_json(record)[1])

    async def retire(self, episode: Episode) -> None:
        self._send(episode.rollout_id, ev.Retire(episode.attempt))
        while session.remains(self.state(episode.rollout_id), episode.attempt):
            await self._change(episode.rollout_id)

    def status_extras(self) -> Json:
        return {"accepting": not self.closed}

    def commit_extras(self, records: Sequence[Json]) -> Json:
        driven = (record["episode_id"] for record in records if record["episode"] is not None)
        return {"run_episode_ids": sorted(Episode(**episode).key for episode in driven)}


def _episode_of_run(body: Json) -> Episode | None:
    numbers = {name: body.get(f"_ng_{name}_index") for name in ("task", "rollout", "attempt")}
    for name, number in numbers.items():
        if number is not None and (type(number) is not int or number < 0):
            raise BadBody(f"_ng_{name}_index", f"expected a whole number, 0 or more, not {number!r:.80}")
    key = body.get("_ng_rollout_id")
    if key is None:
        if numbers["task"] is None or numbers["rollout"] is None:
            return None
        key = "{task}-{rollout}".format_map(numbers)
    if not isinstance(key, str):
        raise BadBody("_ng_rollout_id", f"expected a string, not {key!r:.80}")
    episode = episode_of_key(key)
    if episode.attempt and numbers["attempt"]:
        raise BadBody("_ng_attempt_index", f"{key!r:.80} names its attempt already")
    return Episode(episode.rollout_id, numbers["attempt"] or episode.attempt)


def _settle(future: asyncio.Future[Any] | None, value: object) -> None:
    if future is not None and not future.done():
        future.set_result(value)


def _outcome(value: Json | None, error: ev.Refused | Exception) -> Json:
    if value is None:
        raise raised(error)
    return value
