"""The plain interpreter: from a state to its steps. This is what a system means; every checker must agree."""

from bisect import bisect
from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from typing import Any

from attrs import evolve

from fsm.errors import NotTotal, SpecError, verdict_of
from fsm.events import Call, Crashed, Reply, Timeout, To
from fsm.fairness import Fairness, covers
from fsm.parts import Cells, Channel, Crash, Link, Monitor, Pending, starts_of
from fsm.properties import AlwaysChange, Liveness, Refines, StateProperty, StepProperty
from fsm.rows import Move, phase_of
from fsm.semantics.refinement import Abstraction, behaviour_of
from fsm.semantics.steps import Cause, Offer, Step
from fsm.semantics.wiring import Wiring
from fsm.system import System
from fsm.table import Table
from fsm.values import Bag, describe, exact, spliced

MAX_MOVES = 1000  # in one step; more is taken for machines that answer each other without end

# An event on its way into a machine: the machine, the event, the cells where it may wait, and its call.
Delivery = tuple[str, Any, tuple[int, ...], Pending | None]
StepClaim = StepProperty | AlwaysChange | Refines


class Interpreter(Wiring):
    """Runs a system. A state is a tuple with one value for each of `addresses`.

    A fault may leave a request without a row. Only a `strict` interpreter holds an edited table to being total.
    """

    def __init__(self, system: System, strict: bool = False) -> None:
        super().__init__(system)
        self.strict = strict
        self.state_claims = [claim for claim in system.claims if isinstance(claim, StateProperty)]
        self.step_claims = [claim for claim in system.claims if isinstance(claim, StepProperty)]
        self.change_claims = [claim for claim in system.claims if isinstance(claim, AlwaysChange | Refines)]
        self.abstractions = {c.name: _abstraction(c) for c in self.change_claims if isinstance(c, Refines)}
        self._judges: dict[tuple[str, type], list[StepProperty]] = {}
        self.crowded: set[Link] = set()  # kept channels in which waiting copies have been held as one
        self._monitors = system.all(Monitor)
        self.history = {self.where[monitor.name] for monitor in self._monitors}

    def steps(self, state: Cells) -> list[Step]:
        """Every step that is possible, whether or not it changes anything. There is none beyond the constraint."""
        if self.constraints and not self.within(state):
            return []
        return [step for source in self.sources for offer in source(state) for step in self.take(offer, state)]

    def take(self, offer: Offer, state: Cells) -> list[Step]:
        """The outcomes of one offer. There are none if no row takes it."""
        steps = []
        branches = list(self._begin(offer, Step(offer, state, {})))
        while branches:
            step, deliveries = branches.pop()
            if not deliveries:
                steps.append(step)
                continue
            name, event, _, pending = delivery = deliveries[0]
            table, before = self.instances[name].table, step[self.where[name]]
            moves = self.moves(name, before, event, pending and pending.event)
            if not moves and (step.moves or offer.cause is Cause.TIMEOUT):
                # Dropping the step would hide behaviour, and the search would pass without it.
                raise SpecError(f"{table.no_row(before, event)}, and it cannot wait; add a row, if only to ignore it")
            if table.total and (step.moves or offer.cause not in (Cause.OWN, Cause.WAKE)):
                self._insist_on_a_row(table, before, event, moves)
            if len(step.moves) >= MAX_MOVES:
                raise SpecError(f"one step made over {MAX_MOVES} moves: {name} is in a loop of direct links")
            for move in reversed(moves):
                branch = step if len(moves) == 1 else Step(step.offer, state, dict(step.writes), step.moves)
                if (more := self._follow(branch, delivery, move)) is not None:
                    branches.append((branch, deliveries[1:] + more))
        return steps

    def moves(self, name: str, state: Any, event: object, call: object) -> list[Move[Any]]:
        return self.instances[name].table.moves(state, event, name, call)

    def joined(self, crowd: Bag, call: Pending) -> Bag:
        """A crowd with one more waiting call. A search overrides this and `left`, so as not to count for ever."""
        return Bag((*crowd, call))

    def left(self, crowd: Bag, position: int) -> list[tuple[Pending, ...]]:
        """What may remain of a crowd when one of its calls goes on."""
        return [spliced(crowd, position, position + 1)]

    def found_in_state(self, state: Cells) -> list[StateProperty]:
        """The state properties that this state breaks, and the goals that it reaches."""
        world = self.world(state)
        return [claim for claim in self.state_claims if claim.found_in(world)]

    def found_at_start(self, state: Cells) -> list[Refines]:
        """The refinements that fail because the system may start like this."""
        claims = [claim for claim in self.change_claims if isinstance(claim, Refines)]
        return [claim for claim in claims if not self.abstractions[claim.name].may_start(self.world(state))]

    def found_in_step(self, step: Step) -> list[StepClaim]:
        """The step properties that this step breaks, and the goals that it reaches."""
        if not self.step_claims and not self.change_claims:
            return []
        world, found = self.world(step.before), list[StepClaim]()
        for move in step.moves:
            if (claims := self._judges.get(key := (move.instance, type(move.event)))) is None:
                claims = self._judges[key] = [claim for claim in self.step_claims if claim.judges(*key)]
            found += [claim for claim in claims if claim.found_in(move, world) and claim not in found]
        return found + [claim for claim in self.change_claims if self._breaks(step, claim)]

    def found_after(self, step: Step) -> list[StateProperty | StepClaim]:
        return [*self.found_in_step(step), *self.found_in_state(step.after)]

    def found_along(self, start: Cells, steps: Sequence[Step]) -> dict[str, int]:
        """All that a run from an initial state breaks or reaches, each with the number of steps that it takes."""
        lengths = {c.name: 0 for found in (self.found_in_state(start), self.found_at_start(start)) for c in found}
        for length, step in enumerate(steps, 1):
            lengths |= {claim.name: length for claim in self.found_after(step) if claim.name not in lengths}
        return lengths

    def changes_state(self, step: Step) -> bool:
        return any(True for _ in _changed(step))

    def finished(self, state: Cells) -> bool:
        """Whether a run may end here."""
        if not self.within(state):
            return True
        if self.system.finished:
            return verdict_of(self.system.finished(self.world(state)), "`finished`")
        for name, instance in self.instances.items():
            if phase_of(state[self.where[name]]) not in instance.table.expand(instance.table.final):
                return False
        callers = [cell for cell, address in enumerate(self.addresses) if address[0] == "caller"]
        if any(state[cell] for cell in callers) or any(p.awaited for c in self.links for p in state[c]):
            return False
        may_be_busy = any(instance.table.busy or instance.table.lock for instance in self.instances.values())
        return not (may_be_busy and any(self._put_off(o, state) for source in self.sources for o in source(state)))

    def stuck(self, state: Cells, steps: list[Step]) -> bool:
        """Whether a state with these steps is a deadlock. A monitor's change is a way on only if something heeds it."""
        changed = set()
        for step in (step for step in steps if not step.offer.cause.is_mishap):
            for cell in _changed(step):
                if cell not in self.history:
                    return False
                changed.add(cell)
        return not self.finished(state) and not (changed and changed & self._heeded(state))

    def _heeded(self, state: Cells) -> set[int]:
        """The cells that decide what is offered here, and whether the system has finished."""
        reading = _Reading(state)
        for source in self.sources:
            source(reading)
        if self.system.finished:
            self.system.finished(self.world(reading))
        return reading.cells

    def assumptions_met(self, claim: Liveness, step: Step) -> set[tuple[Fairness, Hashable]]:
        """The fairness that this step satisfies if it changes the state, each with its call and its choice."""
        offer = step.offer
        if offer.cause.is_mishap:
            return set()
        call = offer.pending and (offer.call_cells, offer.cause, exact(offer.pending.event))

        def serving(fair: Fairness) -> Sequence[Move[Any]]:
            if fair.rows:
                return [move for move in step.moves if covers(fair, move.instance, move.row)]
            # What it takes over a direct link is the sender's doing, and its own fairness cannot force the sender.
            return step.moves[: offer.instance in fair.instances and offer.cause is not Cause.REQUEST]

        return {
            (fair, (None if fair.together else call, exact(move.choice) if fair.each_choice else None))
            for fair in claim.fair
            for move in serving(fair)
        }

    def _breaks(self, step: Step, claim: AlwaysChange | Refines) -> bool:
        before, after = self.world(step.before), self.world(step)
        if isinstance(claim, Refines):
            return not self.abstractions[claim.name].may_step(before, after)
        return not verdict_of(claim.test(before, after), f"property {claim.name!r}") and self.changes_state(step)

    def _put_off(self, offer: Offer, state: Cells) -> bool:
        if offer.cause not in (Cause.REQUEST, Cause.DELIVER, Cause.ANSWER):
            return False
        name, machine = offer.instance, state[self.where[offer.instance]]
        busy = self.instances[name].table.is_busy(machine, offer.event)
        return busy and not self.moves(name, machine, offer.event, None)

    def _insist_on_a_row(self, table: Table[Any], state: Any, event: object, moves: list[Move[Any]]) -> None:
        if moves and moves[-1].row not in table.uncertain:
            return
        if (self.strict or not table.edited) and table.must_take(state, event):
            raise NotTotal(
                f"table {table.name!r} is total, but no row {'is certain to take' if moves else 'takes'} "
                f"{describe(event)} in {describe(state)}; add a row, if only to refuse it"
            )

    def _begin(self, offer: Offer, step: Step) -> Iterator[tuple[Step, list[Delivery]]]:
        """Do what the network or the crash does, and say what the machines are left to take."""
        cause, pending = offer.cause, offer.pending
        if offer.budget is not None:
            step.writes[offer.budget] = step[offer.budget] - 1
        if offer.crash:
            for starts in product(*(starts_of(self.instances[name]) for name in offer.crash.targets)):
                self._crash(branch := Step(offer, step.before, dict(step.writes)), offer.crash, starts)
                yield branch, []
            return
        if pending is None:
            yield step, [(offer.instance, offer.event, offer.call_cells, None)]
            return
        (cell,) = offer.call_cells
        if cell in self.crowds:
            for rest in self.left(step[cell], offer.position):
                yield Step(offer, step.before, {cell: rest}), [(offer.instance, offer.event, (cell,), pending)]
            return
        link = self.links.get(cell)
        ordered = isinstance(link, Channel) and link.ordered
        if cause is Cause.DUPLICATE:
            self._put(step, cell, evolve(self._abandoned(cell, pending), straggling=ordered), offer.position + 1)
            yield step, []
            return
        if link is None:
            step.writes[cell] = None
        elif not (cause is Cause.DELIVER and isinstance(link, Channel) and link.keep):
            step.writes[cell] = spliced(step[cell], offer.position, offer.position + 1)
        if cause is Cause.LOSE:
            yield step, []
        elif cause is Cause.ANSWER:
            yield step, [(offer.instance, offer.event, (), None)]
        elif cause is Cause.TIMEOUT:
            # Either the call was lost, or it is only slow. A call that has arrived cannot be lost.
            slow, orphan = Step(offer, step.before, dict(step.writes)), self._abandoned(cell, pending)
            if not orphan.answer or (orphan.late and isinstance(orphan.answer, Reply)):
                self._put(slow, cell, orphan, offer.position)
                yield slow, [(offer.instance, offer.event, (), None)]
            if not pending.waits:
                yield step, [(offer.instance, offer.event, (), None)]
        elif ordered and cause is Cause.DELIVER:
            delivery = (offer.instance, offer.event, offer.call_cells, evolve(pending, straggling=False))
            for queue in _next_in_line(step[cell]):
                yield Step(offer, step.before, step.writes | {cell: queue}), [delivery]
        else:
            yield step, [(offer.instance, offer.event, offer.call_cells, pending)]

    def _follow(self, step: Step, delivery: Delivery, move: Move[Any]) -> list[Delivery] | None:
        """Record a move, and give the deliveries that follow from it; None if the environment has no room to wait."""
        name, _, call_cells, pending = delivery
        deliveries: list[Delivery] = []
        link = self.links.get(call_cells[0]) if call_cells else None
        if move.waits:
            waiting = evolve(pending, waits=move.waits) if pending else Pending(move.event, move.waits)
            if link:
                self._put(step, call_cells[0], waiting)
            elif not call_cells:
                raise SpecError(f"row {move.row!r} waits, but {describe(move.event)} is not a call")
            elif (cell := call_cells[0]) in self.crowds:
                if step[cell] and not pending:  # under a limit it might find no room, so it must not hide a deadlock
                    step.offer = evolve(step.offer, cause=Cause.JOIN)
                step.writes[cell] = self.joined(step[cell], waiting)
            elif (free := next((cell for cell in call_cells if step[cell] is None), None)) is not None:
                step.writes[free] = waiting
            else:
                return None
        elif link and pending and (pending.awaited or pending.late):
            reply = Reply(link.target, pending.event, move.reply)
            if isinstance(link, Channel):
                self._put(step, call_cells[0], evolve(pending, waits=(), answer=reply))
            else:
                deliveries.append((link.source, reply, (), None))
        for view in self._views if move.after is not move.before else ():
            if view.target == name and self.differs(move.before, move.after, view.attribute):
                raise SpecError(f"row {move.row!r} changes {view.attribute!r}, which is a read-only view")
        self._record(step, move)
        for output in move.sent:
            deliveries += self._route(step, name, output)
        return deliveries

    def _record(self, step: Step, move: Move[Any]) -> None:
        step.moves += (move,)
        if move.after is not move.before:
            self._write(step, move, reset=type(move.event) is Crashed)
        for monitor in self._monitors:
            if (not monitor.of or move.instance in monitor.of) and (
                monitor.when is None or verdict_of(monitor.when(move), f"`when` of monitor {monitor.name!r}")
            ):
                cell = self.where[monitor.name]
                step.writes[cell] = monitor.update(step[cell], move)

    def _route(self, step: Step, sender: str, output: object) -> Iterator[Delivery]:
        if isinstance(output, To | Call):
            event = output.event
            call_cells = [self.where[sender, output.target]] if (sender, output.target) in self.where else []
        else:
            event = output
            targets = {cell: self.instances[link.target] for cell, link in self.links.items() if link.source == sender}
            call_cells = [cell for cell, target in targets.items() if type(event) in target.table.events]
        if not call_cells and type(event) not in self.instances[sender].table.commands:
            raise SpecError(f"{sender} sends {describe(output)}, but no link leads to a machine that takes it")
        for cell in call_cells:
            link, pending = self.links[cell], Pending(event, awaited=isinstance(output, Call))
            if not isinstance(link, Channel):
                yield link.target, event, (cell,), pending
            elif link.keep and pending.awaited:
                raise SpecError(f"{sender} calls {link.target} over a channel that keeps its messages; use To")
            else:
                self._put(step, cell, pending)

    def _put(self, step: Step, cell: int, pending: Pending, position: int | None = None) -> None:
        queue, link = step[cell], self.links[cell]
        if not (isinstance(link, Channel) and link.keep and exact(pending) in map(exact, queue)):
            at = len(queue) if position is None else position
            if queue and type(queue) is Bag:
                at = bisect(queue, describe(pending), key=describe)
            step.writes[cell] = spliced(queue, at, at, pending)
        elif pending.waits:
            self.crowded.add(link)

    def _abandoned(self, cell: int, pending: Pending) -> Pending:
        link = self.links[cell]
        late = isinstance(link, Channel) and link.late_replies and (pending.awaited or pending.late)
        return evolve(pending, awaited=False, late=late)

    def _crash(self, step: Step, crash: Crash, starts: Sequence[Any]) -> None:
        for name, start in zip(crash.targets, starts, strict=True):
            before, kept = step[self.where[name]], (*self.instances[name].table.durable, *self.shared.get(name, ()))
            after = evolve(start, **{field: getattr(before, field) for field in kept})
            self._record(step, Move("crash", Crashed(), before, after, instance=name, call=Crashed()))
        for cell, address in enumerate(self.addresses):
            if address[0] == "caller" and address[1] in crash.targets:
                step.writes[cell] = self.start[cell]
        for cell, link in self.links.items():
            caller_died, target_died = link.source in crash.targets, link.target in crash.targets
            if caller_died and target_died and crash.flush:
                step.writes[cell] = self.start[cell]
            elif caller_died or target_died:
                left = []
                for pending in step[cell]:
                    if target_died and pending.waits:
                        pending = evolve(pending, waits=(), answer=Timeout(link.target, pending.event), late=False)
                    if caller_died:
                        pending = evolve(pending, awaited=False, late=False)
                    if not pending.answer or pending.awaited or pending.late:
                        left.append(pending)
                step.writes[cell] = type(step[cell])(left)


class _Reading:
    def __init__(self, state: Cells) -> None:
        self._state, self.cells = state, set[int]()

    def __getitem__(self, cell: int) -> Any:
        self.cells.add(cell)
        return self._state[cell]


def _changed(step: Step) -> Iterator[int]:
    return (cell for cell, value in step.writes.items() if exact(value) != exact(step.before[cell]))


def _abstraction(claim: Refines) -> Abstraction:
    abstract = Interpreter(behaviour_of(claim.abstract))
    return Abstraction(claim, abstract, abstract.steps)


def _next_in_line(queue: tuple[Pending, ...]) -> Iterator[tuple[Pending, ...]]:
    """After a delivery, a copy at the front may straggle on; or it is next, and holds the rest up until it is taken."""
    for at, pending in enumerate(queue):
        if pending.straggling:
            yield evolve(pending, straggling=False), *spliced(queue, at, at + 1)
        elif pending.in_flight:
            break
    yield queue
