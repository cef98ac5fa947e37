"""A machine as a system, from its survey alone: none of its callbacks run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from enum import Enum
from functools import partial
from typing import Any

from checkers.adoption.chart import leaves
from checkers.adoption.claims import RUN_THEM, hidden, if_an_end, left_behind, promises, reaches, record, to_reach
from checkers.adoption.fields import Tests
from checkers.adoption.members import Member
from checkers.adoption.stand_ins import judge_of, unchanging
from checkers.adoption.survey import Place, title
from checkers.purity.reach import Reach, fresh
from fsm import Always, Environment, Instance, Row, Sometimes, State, System, Table, World
from fsm.parts import Part
from fsm.properties import DEADLOCK, Property
from fsm.values import AS_WRITTEN

Claim = Callable[[World], bool]


class ReadSystem:
    """Each machine is an instance. `undecided` are the claims that a callback may settle, and `doubts` say which.

    The system holds nothing of the user's machine, or the purity check would look through all of it.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members
        self._phases = {member: _phases(member.survey.places) for member in members}
        self._undecided: set[str] = set()
        self._doubts: list[str] = []

    def undecided(self) -> set[str]:
        return self._undecided

    def doubts(self) -> list[str]:
        return self._doubts

    def system(self, tests: Tests) -> System:
        parts: list[Part] = []
        claims: list[Property] = []
        for name, test in tests.items():
            reach = Reach({}, [test])
            claims += promises({name: test}, judge_of(reach, self._phases))
            self._doubts += unchanging(name, test, reach, self._members)
        for member in self._members:
            table = self._table(member)
            starts = [State(self._phases[member][place]) for place in member.survey.starts]
            instance = Instance(member.name, table, starts=starts if len(starts) > 1 else None)
            parts += [instance, Environment(member.name, [kind() for kind in table.events])]
            claims += [*self._goals(member), *self._sinks(member), *hidden(member)]
        finished = partial(_is_finished, [*map(self._resting, self._members)], [*map(self._in_doubt, self._members)])
        return System(parts, claims, finished=finished if DEADLOCK in self._undecided else None)

    def _table(self, member: Member) -> Table[Any]:
        survey, phases = member.survey, self._phases[member]
        ways: dict[tuple[str, Place | None], list[Place]] = {}  # the sources of each label, by where it leads
        edges = {}
        for place in survey.places:
            for outcome, after in survey.moves.get(place, ()):
                if after in phases and not outcome.error:
                    label = ", and ".join(edge.label for edge in outcome.edges)
                    ways.setdefault((label, after if outcome.left or after != place else None), []).append(place)
                    edges[label] = outcome.edges
        kinds = {
            name: record(name) for name in [e.trigger for e in survey.idle] + [e[0].trigger for e in edges.values()]
        }
        # These get the warning of a row that never fires.
        rows: list[Row[Any]] = [
            Row(member.qualified(edge.label), kinds[edge.trigger], when=lambda *_: False) for edge in survey.idle
        ]
        labels = {edge.label for edge in survey.idle}
        for (label, end), sources in ways.items():
            name = fresh(f"{label}, from {phases[sources[0]].value}" if label in labels else label, labels, " #")
            maybe = any(edge.transition.conditions for edge in edges[label])
            kind, source = kinds[edges[label][0].trigger], [phases[place] for place in sources]
            rows.append(Row(member.qualified(name), kind, source, phases[end] if end else None, maybe=maybe))
        rows.sort(key=lambda row: not (row.when or row.maybe))
        final = [phase for place, phase in phases.items() if member.ends.may_rest(place.held)]
        return Table(member.name, State(phases[survey.starts[0]]), rows, final=final)

    def _goals(self, member: Member) -> Iterator[Property]:
        survey = member.survey
        for state in to_reach(member, self._members):
            name, sentence = reaches(member, state)
            yield Sometimes(name, sentence, self._where(member, partial(_is_in, state)))
            if state in survey.unreached and survey.vague:
                self._leave_open(member, name, f"no transition leads to {state!r}", survey.vague)
            elif state in survey.unreached and (trigger := survey.shortcut_to(state)):
                self._undecided.add(name)
                line = f"only {trigger}, which your code names, leads to {state!r}; list it in `triggers` of `adopt`"
                self._doubts.append(member.qualified(f"{line}, or give that `attributes=[]` if a callback fires it"))
            elif state in survey.unreached and state in survey.behind:
                self._undecided.add(name)
                self._doubts.append(left_behind(member, state))

    def _sinks(self, member: Member) -> Iterator[Property]:
        places: dict[tuple[str, str], set[Place]] = {}
        for sink in member.survey.sinks:
            cycle = ", ".join(dict.fromkeys(title(place.held) for place in sink.places))
            flaws = [
                (
                    f"no dead end in {state}",
                    f"State {state!r} needs a way out. {if_an_end(state)}",
                    f"no transition leaves {state!r}",
                )
                for state in sink.stuck
            ]
            trap = (
                f"no trap in {cycle}",
                "This cycle needs a way to a final state.",
                f"no transition leaves the cycle {cycle}",
            )
            for name, sentence, fact in flaws or [trap]:
                found = places.setdefault((member.qualified(name), sentence), set())
                if sink.callbacks:
                    self._leave_open(member, member.qualified(name), fact, sink.callbacks)
                    self._undecided |= {DEADLOCK} if len(sink.places) == 1 else set()
                else:
                    found.update(sink.places)
        yield from (Always(*words, self._where(member, partial(_avoids, each))) for words, each in places.items())

    def _leave_open(self, member: Member, name: str, fact: str, callbacks: Sequence[str]) -> None:
        self._undecided.add(name)
        line = f"{fact}, but {' or '.join(callbacks)} may, and callbacks were not run; {RUN_THEM}"
        self._doubts.append(member.qualified(line))

    def _where(self, member: Member, test: Callable[[Place], bool]) -> Claim:
        return partial(_is_among, member.name, frozenset(p for place, p in self._phases[member].items() if test(place)))

    def _resting(self, member: Member) -> Claim:
        return self._where(member, lambda place: member.ends.may_rest(place.held))

    def _in_doubt(self, member: Member) -> Claim:
        places = {place for sink in member.survey.sinks if sink.callbacks for place in sink.places}
        return self._where(member, places.__contains__)


def _is_in(state: str, place: Place) -> bool:
    return state in leaves(place.held)


def _avoids(places: Collection[Place], place: Place) -> bool:
    return place not in places


def _is_among(name: str, phases: Collection[Enum], world: World) -> bool:
    return world[name].phase in phases


def _is_finished(resting: Sequence[Claim], in_doubt: Sequence[Claim], world: World) -> bool:
    """Or may yet go on, for all that is known."""
    return any(each(world) for each in in_doubt) or all(each(world) for each in resting)


def _phases(places: Sequence[Place]) -> dict[Place, Any]:
    """A place is named after its states. If that is not enough, it is named after what is due there too."""
    taken, names = set[str](), {}
    for place in sorted(places, key=lambda place: bool(place.due)):
        name, due = title(place.held), ", ".join(sorted({trigger for _, trigger in place.due}))
        names[place] = fresh(f"{name} ({due} may follow)" if name in taken and due else name, taken, " #")
    # Enum keeps some names for itself, so those are put right afterwards.
    members = [(f"'{names[p]}'" if names[p][:1] == "_" or names[p] == "mro" else names[p], names[p]) for p in places]
    phases: Any = Enum("Phase", members)  # type: ignore[misc]
    for phase in phases:
        phase._name_ = phase.value
    AS_WRITTEN.add(phases)
    return dict(zip(places, phases, strict=True))
