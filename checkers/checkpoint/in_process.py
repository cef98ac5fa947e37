"""A participant in this process, and the calls worth making to it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from checkers.checkpoint.binding import BAD_FILES, IDS, Checkpoint, on
from checkers.conformance.binding import Call
from checkers.conformance.script import Action, Json, Script, jump, send
from fsm import Move, Spec

MISSING = "missing"


class InProcess(Checkpoint):
    """In process: the harness has the clock and the data plane, and nothing fails unless it is made to."""

    failures = (BAD_FILES, "install fails")  # the files and the process are the implementation's own affair
    jumps = (1100.0, 1600.0, 4000.0)  # past the near deadline; past its lease; past every lease
    notes: Sequence[str] = ("not provoked: failures of the disk and the data plane",)

    def __init__(self, spec: Spec, waive: Iterable[str]) -> None:
        super().__init__(spec, waive, grace=500.0)
        episodes = [{"rollout_id": "r", "attempt": 0}]
        operations: dict[str, list[Json]] = {
            "prepare": [{}],
            "renew": [{}],
            "commit": [{"checkpoint_dir": "first"}, {"checkpoint_dir": "second"}, _commit("first", [])],
            "resume": [{}],
            "restore": [_commit("saved", []), _commit(MISSING, []), _commit("saved", episodes)],
            "retire": [{"episode_ids": episodes}],
            "forget": [{"rollout_ids": ["r"]}],
            "release": [{"kept": []}],
        }
        self.offer([1000, 3000, -100, -1000], operations)
        self._fit()

    def learn(self, implementation: object) -> None:
        if callable(getattr(implementation, "set_ready", None)):
            self.requests += [send("set_ready", ready=False), send("set_ready", ready=True)]
            self._fit()
        else:
            self.notes = (*self.notes, "the implementation has no set_ready, so no prepare ever had to wait")

    def arguments(self) -> tuple[object, ...]:
        return (self.grace,)

    async def perform(self, implementation: Any, operation: str, body: Json) -> object:
        if operation == "commit":
            Path(body["checkpoint_dir"]).mkdir(parents=True, exist_ok=True)
        if operation != "set_ready":
            return await implementation.call(operation, body)
        if (pending := implementation.set_ready(body["ready"])) is not None:
            await pending
        return {}

    def event(self, operation: str, body: Json) -> object:
        return on.SetReady(bool(body["ready"])) if operation == "set_ready" else super().event(operation, body)

    def moves(self, state: Any, waits: tuple[Any, ...], call: Call, now: float) -> Iterable[Move[Any]]:
        moves = super().moves(state, waits, call, now)
        if isinstance(waits[0], on.FilesRead) and Path(call.event.directory).name == MISSING:
            # Here the harness knows how the read ends: nothing is ever written to that directory.
            return [m for m in moves if m.row == BAD_FILES or m.event != waits[0] or BAD_FILES in self.waived]
        return moves

    def limit_to(self, operations: Iterable[str]) -> None:
        super().limit_to(name for name in operations if name != "set_ready")
        self._fit()

    def explain(self, script: Script) -> Sequence[str]:
        if all(action.body.get("checkpoint_id") != "S" and action.operation != "restore" for action in script):
            return self.about
        return [*self.about, "A first run commits a checkpoint, S, to `saved`, so that the others can restore it."]

    def _fit(self) -> None:
        """The fixed runs, of those operations that there are."""
        known = {request.operation for request in self.requests}

        def calls(operation: str, names: Iterable[str], **more: object) -> list[Action]:
            return [send(operation, checkpoint_id=n, deadline_in=1000, **more) for n in names if operation in known]

        # In idle, a renew changes nothing, and shows whether its id is fenced.
        ask = "renew" if "renew" in known else "prepare"
        ended = [f"E{n}" for n in range(self.initial.fence_size)]
        # What a checkpoint leaves behind shows only in the next one.
        unblock = [send("set_ready", ready=True)] * ("set_ready" in known)
        cycle = (*unblock, *calls("prepare", "N"), *calls("commit", "N", checkpoint_dir="first"), *calls("resume", "N"))
        # The clock stops past the near deadline, and then a second before and well after each lease.
        self.epilogue = (*map(jump, [1100, 399, 101, 1899, 1101]), *calls(ask, IDS), *cycle)
        full = (*calls("resume", ended), *calls(ask, ended[:1]))
        # One more id pushes out the oldest and no other, although the oldest has just been used again.
        overfull = (*calls("resume", [ended[0], "F"]), *calls(ask, [ended[1], ended[0]]))
        self.long_runs = [(*full, *overfull)]
        saving = (*calls("prepare", "S"), *calls("commit", "S", checkpoint_dir="saved"))
        self.prelude = saving if "restore" in known else ()


def _commit(directory: str, episodes: list[Json]) -> Json:
    return {"checkpoint_dir": directory, "episode_ids": episodes}
