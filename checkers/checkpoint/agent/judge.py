"""Is there a run of the session table that explains all that an agent has answered and called?"""

from collections.abc import Callable, Iterable

from attrs import evolve

from checkers.checkpoint.agent import wire
from checkers.checkpoint.agent.binding import AgentBinding
from checkers.checkpoint.agent.wire import Command, Reply
from checkers.checkpoint.agent.worlds import UNASKED, Next, World, onward
from checkers.conformance.history import ANSWERS, REPLIES, Violation
from checkers.conformance.script import Json
from checkers.core.loading import built_in_specs

with built_in_specs():
    from specs.checkpoint.session import events as ev

Worlds = dict[World, frozenset[str]]  # each with the rows that lie on every way to it


OUTLIVED = "where a waiting /v1/responses outlived its /run, the rest of that run was not judged"


class Waived(Exception):
    """The rest of the run cannot be judged, since a waived row may have fired or a handler has outlived its /run."""


class Judge:
    """Feed it what happens, in order. It raises Violation at the first thing that no world explains.

    What is under way may be taken in, and what is decided may show, in any order and however late: only once all is
    quiet must nothing be left.
    """

    def __init__(self, binding: AgentBinding, skips: bool, fired: set[str]) -> None:
        self.binding, self.fired = binding, fired
        self.blank = evolve(binding.initial, skip_verification=skips)
        self.worlds: Worlds = {World(self.blank, frozenset(range(len(binding.tables)))): frozenset()}
        self.labels: dict[int, str] = {}

    def request(self, number: int, *steps: object) -> None:
        self._change(lambda world: world.given(number, *steps))

    def crash(self) -> None:
        self._change(lambda world: World(self.blank, world.tables, world.saved))

    def end(self, number: int, event: object) -> None:
        """A call of the agent's has ended. A model call's event gets its caller here; None is no event."""

        def ended(world: World) -> World:
            call = dict(world.calls)[number]
            world = world._replace(calls=world.calls - {(number, call)}, stopping=world.stopping - {number})
            if isinstance(call, ev.CallModel) and isinstance(event, ev.ModelReplied | ev.ModelFailed):
                return world.given(number, evolve(event, caller=call.caller))
            return world.given(number, event) if event else world

        self._change(ended)

    def answered(self, number: int, seen: Json) -> None:
        worlds = self._closure()
        owed = [(w, each) for w in worlds for n, each in w.owed if n == number and isinstance(each, Reply)]
        if not any(reply.fits(seen) for _, reply in owed):
            self._allow_for_outliving(w for w in worlds if number in w.dismissed)
        self._keep(
            ((w._replace(owed=w.owed - {(number, reply)}), worlds[w]) for w, reply in owed if reply.fits(seen)),
            f"{self.labels[number]} was answered {wire.tell(seen)}",
            [wire.tell(dict(reply.fields)) for _, reply in owed],
        )

    def called(self, number: int, seen: Command) -> None:
        self.labels[number], worlds = wire.describe(seen), self._closure()
        owed = [(w, each) for w in worlds for _, each in w.owed if not isinstance(each, Reply)]
        if isinstance(seen, ev.CallModel) and not any(wire.as_seen(call) == seen for _, call in owed):
            self._allow_for_outliving(worlds)
        self._keep(
            (
                (w._replace(owed=w.owed - {(UNASKED, call)}, calls=w.calls | {(number, call)}), worlds[w])
                for w, call in owed
                if wire.as_seen(call) == seen
            ),
            f"the agent called {wire.describe(seen)}",
            [wire.describe(call) for _, call in owed],
        )

    def cancelled(self, number: int) -> None:
        """The agent has cancelled a call of its own, which has yet to end."""
        self._keep(
            (
                (w._replace(stopping=w.stopping | {number}), rows)
                for w, rows in self._closure().items()
                if number in w.stopping or w.is_orphan(dict(w.calls)[number])
            ),
            f"the agent cancelled {self.labels[number]}; if that was a timeout of its own, switch it off in `make`",
        )

    def quiet(self) -> None:
        """There has been time for all that can be done."""
        worlds = {world: rows for world, rows in self._closure().items() if not self._can_move(world)}
        if not (done := {world: rows for world, rows in worlds.items() if not world.owed and not world.stopping}):
            self._allow_for_outliving(w for w in worlds if {n for n, _ in w.owed} <= w.dismissed and not w.stopping)
            nearest = min(worlds, key=lambda world: (len(world.owed) + len(world.stopping), -len(world.tables)))
            raise Violation(ANSWERS, *sorted(self._left(nearest)))
        self.worlds = done

    def status(self, seen: Json) -> None:
        worlds = self._closure()
        replies = {world: wire.status_of(world.session) for world in worlds}
        self._keep(
            ((world, rows) for world, rows in worlds.items() if replies[world].fits(seen)),
            f"status was answered {wire.tell(seen)}",
            [wire.tell(dict(reply.fields)) for reply in replies.values()],
        )
        certain = frozenset.intersection(*self.worlds.values())
        self.fired |= certain
        self.worlds = {world: rows - certain for world, rows in self.worlds.items()}

    def _allow_for_outliving(self, worlds: Iterable[World]) -> None:
        if any(world.outlived() for world in worlds):
            self.fired.add(OUTLIVED)
            raise Waived

    def _left(self, world: World) -> Iterable[str]:
        for number, each in world.owed:
            if isinstance(each, Reply):
                yield f"{self.labels[number]} has no answer; the spec gives {wire.tell(dict(each.fields))}"
            else:
                yield f"the agent did not call {wire.describe(each)}"
        yield from (f"the agent did not cancel {self.labels[number]}" for number in world.stopping)

    def _can_move(self, world: World) -> bool:
        due = (work for work in world.todo if not world.may_put_off(work[1][0]))
        return any(next(onward(self.binding, world, work), None) for work in due)

    def _closure(self) -> Worlds:
        found, todo = dict(self.worlds), list(self.worlds)
        for world in todo:
            for after, rows in (each for work in world.todo for each in onward(self.binding, world, work)):
                if rows & self.binding.waived:
                    raise Waived
                rows |= found[world]
                if (known := found.get(after)) is None or not known <= rows:
                    found[after] = rows if known is None else known & rows
                    todo.append(after)
        return found

    def _change(self, change: Callable[[World], World]) -> None:
        self.worlds = _merged((change(world), rows) for world, rows in self.worlds.items())

    def _keep(self, worlds: Iterable[Next], what: str, allowed: Iterable[str] = ()) -> None:
        if not (kept := _merged(worlds)):
            lines = [f"the spec allows {each}" for each in sorted(set(allowed))]
            raise Violation(REPLIES, what, *lines or ["the spec allows none here"])
        self.worlds = kept


def _merged(worlds: Iterable[Next]) -> Worlds:
    merged: Worlds = {}
    for world, rows in worlds:
        merged[world] = merged.get(world, rows) & rows
    return merged
