"""Runs through a spec, and all that they have found so far."""

from collections.abc import Callable
from functools import partial
from random import Random

from checkers.core.evidence import FAILURES, Impure, SpecCrashed, witness
from checkers.core.result import Result
from checkers.core.verdicts import Firing, Scope, conclude, fatal, fired_rows, left_out, untested, warned
from checkers.exploration.lookahead import Key, Lookahead, Option
from checkers.exploration.novelty import Novelty, Place
from checkers.exploration.retracing import shortened
from checkers.exploration.twins import Twins
from checkers.purity import Purity, vetted
from checkers.purity.order import in_every_order
from fsm import Spec, Trace
from fsm.properties import DEADLOCK, Liveness
from fsm.rows import phase_of
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Step
from fsm.values import exact

AFRESH = 0.5  # the share of runs that begin in an initial state, if there are several
PATIENCE = 8  # steps that show nothing new, after which a run goes back to a rarer state
MAX_REMEMBERED = 400_000  # states and answers; past this the steering starts afresh, so memory stays bounded


class Violation(AssertionError):
    """A run broke a property. The message is its `trace`."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(f"\n{trace}")
        self.trace = trace


class Explorer:
    """Each run goes on from a rare state of the earlier ones, and prefers what they have not done.

    The first violation or error is kept as the `failure`, and after it nothing more happens.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.runs = self.steps = 0
        self.found: dict[str, Trace] = {}
        self.failure: Exception | None = None
        self._fatal = fatal(spec.system)
        self._goals = spec.system.goal_names
        self._fired: set[Firing] = set()
        self._purity = Purity(spec.system)
        try:
            with self._purity.enforced():
                self._interpreter = vetted(partial(Interpreter, spec.system))
                self._unvisited = self._interpreter.starts[::-1]
        except FAILURES as error:
            raise SpecCrashed(spec, None, error) from error
        self._machines = [self._interpreter.where[name] for name in spec.system.instances]
        self._twins = Twins(spec.system)
        self._forget()

    def begin(self, random: Random) -> None:
        """Start a run."""
        self._attempt(self._begin, random)

    def advance(self, random: Random) -> None:
        """Take one step that changes the state."""
        self._attempt(self._advance, random)

    def _begin(self, random: Random) -> None:
        self.runs += 1
        if self._lookahead.size + len(self._novelty) > MAX_REMEMBERED:
            self._forget()
        # A start may show nothing new in itself, and yet lead where no other does.
        again = len(self._interpreter.starts) > 1 and random.random() < AFRESH
        self._restart(random, afresh=again or bool(self._unvisited))

    def _advance(self, random: Random) -> None:
        if not self._moves or self._bored >= PATIENCE:
            self._restart(random)
        if self._moves:
            place = self._place
            option, key = self._novelty.choose(random, place, self._moves)
            step = self._try(option)
            self.steps += 1
            self._arrive(Place(step.after, key, place, step, option.rows, place.depth + 1))

    def _forget(self) -> None:
        self._lookahead, self._novelty = Lookahead(self.spec.system), Novelty()
        self._place = Place(self._interpreter.initial, self._lookahead.key(self._interpreter.initial))
        self._moves: list[tuple[Option, Key]] = []
        self._bored = 0

    def _attempt(self, action: Callable[[Random], None], random: Random) -> None:
        try:
            if self.failure is None:
                with self._purity.enforced():
                    action(random)
        except (Violation, Impure) as error:
            self.failure = error
        except FAILURES as error:
            self.failure = SpecCrashed(self.spec, self._place.path, error, self._place.start)
            self.failure.__cause__ = error

    def _restart(self, random: Random, afresh: bool = False) -> None:
        self._arrive((None if afresh else self._novelty.restart(random)) or self._start(random))
        self._bored = 0

    def _start(self, random: Random) -> Place:
        """An initial state, and if possible one in which no run has begun."""
        starts = self._unvisited or list(self._interpreter.starts)
        state = starts.pop(random.randrange(len(starts)) if len(starts) > 1 else 0)
        self._place = Place(state, self._lookahead.key(state))
        for claim in in_every_order(partial(self._interpreter.found_at_start, state)):
            self._note(claim.name)
        return self._place

    def _arrive(self, place: Place) -> None:
        """Judge a state and every step that is possible in it, also those that change nothing."""
        self._place, state, interpreter = place, place.state, self._interpreter
        for claim in in_every_order(partial(interpreter.found_in_state, state)):
            self._note(claim.name)
        options = (
            self._lookahead.options(state, place.key) if in_every_order(partial(interpreter.within, state)) else []
        )
        for option in options:
            if not option.tried:
                self._try(option)
        self._moves = [(option, key) for option in options if (key := option.after(place.key))]
        at_rest = not any(self._lookahead.moves_on(option, place.key) for option, _ in self._moves)
        if at_rest and interpreter.stuck(state, interpreter.steps(state)):
            self._note(DEADLOCK)
        phases = tuple(phase_of(state[cell])._name_ for cell in self._machines)
        rows = list(dict.fromkeys(option.rows for option in options))
        new = self._novelty.note(
            place,
            rows=[(phases, each) for each in rows],
            pairs=[(place.rows, each) for each in rows],
            readings=self._lookahead.readings(state, place.key),
            options=options,
        )
        self._bored = 0 if new else self._bored + 1

    def _try(self, option: Option) -> Step:
        """Take a step in the plain interpreter and on `transitions`, and judge it."""
        take = partial(self._interpreter.take, option.offer, self._place.state)
        steps = in_every_order(take, lambda steps: {exact(step.after) for step in steps})
        if option.outcome >= len(steps):
            raise Impure(f"a row of {option.offer.instance}")
        step, option.tried = steps[option.outcome], True
        self._twins.follow(step)
        self._fired.update((move.instance, move.row, type(move.event)) for move in step.moves)
        for claim in in_every_order(partial(self._interpreter.found_in_step, step)):
            self._note(claim.name, step)
        return step

    def _note(self, name: str, *last: Step) -> None:
        if name not in self.found:
            start, steps = self._place.start, [*self._place.path, *last]
            short = steps if name in self._goals else shortened(self._interpreter, start, steps, name)
            self.found[name] = witness(self.spec, start, short, name)
            if name in self._fatal:
                raise Violation(self.found[name])

    def result(self, finished: bool = True) -> Result:
        """What the runs so far have shown. They are a sample, so what they did not find is not checked."""
        system, found = self.spec.system, self.found
        live = [claim.name for claim in system.claims if isinstance(claim, Liveness)]
        asked = self._fatal.difference(live)
        missed = [name for name in system.sentences if name not in {*found, *asked, *live}]
        notes = [f"not reached: {'goal' if name in self._goals else 'known gap'} {name}" for name in missed]
        notes += [f"liveness needs `check`: {', '.join(live)}"] if live else []
        starts, details = len(self._interpreter.starts), {"steps": self.steps}
        notes += [f"not reached: {len(self._unvisited):,} of {starts:,} initial states"] * (
            starts > 1 and bool(self._unvisited)
        )
        doubts = *untested(self._interpreter, self._fatal, self._fired), *self._purity.doubts(self._place.state)
        notes += [*warned(self.spec, *doubts), *left_out(system, asked, details)]
        notes = [] if asked & found.keys() else notes
        decided = asked if finished and self.runs and not self.failure else ()
        scope, fired = Scope.of(self.spec, is_sample=True), fired_rows(system, self._fired)
        return conclude(scope, found, asked, decided, fired, notes, details, runs=self.runs)
