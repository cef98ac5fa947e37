"""The model participant: it lets no call in and no reply out while a checkpoint is open."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence, Set
from typing import TypeAlias

from attrs import evolve

from fsm import Table
from specs.checkpoint.reference.bodies import BadBody
from specs.checkpoint.reference.interface import Report
from specs.checkpoint.reference.scripted import scripted_reply
from specs.checkpoint.reference.server import Server
from specs.checkpoint.reference.traffic import Request, Response, no_route, raised
from specs.checkpoint.reference.wire import Episode, Json
from specs.checkpoint.session import model as rows
from specs.checkpoint.session.model import MODEL, Generation, Phase

__all__ = ["Backend", "Model"]

Backend: TypeAlias = Callable[[Json], Awaitable[Json]]

_NO_ROLLOUT = Episode("")  # No rollout has this id, so no mark or retire reaches a call without a prefix.


class Model(Server[Generation]):
    """`backend` turns a Responses API request into its reply. `calls` counts how often it did, by capture key.

    It keeps no capture ledger and no generation prefixes, so it exports nothing.
    """

    kind, mode = "model", "exported"

    def __init__(self, backend: Backend = scripted_reply, *, table: Table[Generation] = MODEL) -> None:
        super().__init__("model", table)
        self.backend = backend
        self.calls: Counter[str] = Counter()
        self._phases: Counter[Phase] = Counter()
        self._idle = table.initial  # what a call starts from

    async def __call__(self, request: Request) -> Response:
        if request.route != "/v1/responses":
            raise no_route(request, "/v1/responses")
        if request.body.get("stream"):
            raise BadBody("stream", "this server sends each reply whole; leave `stream` out")
        episode = request.episode or _NO_ROLLOUT
        return Response(await self.stoppable(episode, self._generate(episode, request.body)))

    async def _generate(self, episode: Episode, params: Json) -> Json:
        move = self.move(episode.rollout_id, self._idle, rows.Generate(episode.attempt))
        while True:
            if move.after.served and not self._idle.served:
                self._idle = evolve(self._idle, served=True)
            self._phases[move.after.phase] += 1
            try:
                match move.sent:
                    case [rows.Deliver(response=None, error=error)]:
                        raise raised(error)
                    case [rows.Deliver(response=dict(response))]:
                        return response  # whole and at once, so no reply is ever found half sent
                    case [rows.Infer()]:
                        event = await self._infer(episode, params)
                    case _:
                        await self.reopening()
                        event = rows.Reopened()
            finally:
                self._phases[move.after.phase] -= 1
            move = self.move(episode.rollout_id, move.after, event)

    async def _infer(self, episode: Episode, params: Json) -> object:
        self.calls[episode.key] += 1
        try:
            return rows.Inferred(dict(await self.backend(params)))
        except Exception as error:
            return rows.InferenceFailed(error)

    def ready(self) -> bool:
        return not self._phases[Phase.SENDING]

    def report(self) -> Report:
        generating, held = self._phases[Phase.GENERATING], self._phases[Phase.HELD]
        return Report(counts={"inflight": generating + held, "held": held, "cut": 0, "cut_failed": 0, "cut_skipped": 0})

    async def export(self, scope: Set[Episode] | None) -> Sequence[Json]:
        return []

    def validate(self, record: Json) -> None:
        raise ValueError("this model keeps no capture ledger, so it cannot take a record of one")

    async def install(self, records: Sequence[Json]) -> None:
        self._check_unused(_NO_ROLLOUT.rollout_id, self._idle)

    async def retire(self, episode: Episode) -> None:
        await self.stop(episode)

    def status_extras(self) -> Json:
        return {"restored_generation_cuts": 0}

    def commit_extras(self, records: Sequence[Json]) -> Json:
        return {"staging_keys": [], "staging_keys_by_episode": {}}
