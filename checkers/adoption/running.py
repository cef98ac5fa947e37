"""Running the user's own conditions and callbacks: put a state into the models, fire a trigger, and read it back."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, wraps
from traceback import walk_tb
from typing import Any

from attrs import frozen
from transitions import MachineError

from checkers.adoption.chart import Edge, leaves
from checkers.adoption.fields import Fields, Values
from checkers.adoption.flow import Risk
from checkers.adoption.later import bystanders, nothing_left
from checkers.adoption.members import Member
from checkers.adoption.reads import Read, Reads
from checkers.adoption.timers import shadowed
from checkers.adoption.values import thaw
from checkers.purity.order import in_every_order
from checkers.purity.outside import package_of
from fsm import SpecError
from fsm.values import exact

MAX_SECONDS = 5  # for one trigger of an async machine
MAX_REMEMBERED = 4096
REPEATS = 20  # of a trigger that read something which may decide the state


@frozen
class Effect:
    """What one trigger did. `fired` has the transitions that it fired itself; its callbacks may have fired others."""

    after: Values
    fired: tuple[Edge, ...]
    entered: frozenset[tuple[str, str]]

    @property
    def key(self) -> Hashable:
        return exact(self.after), self.fired, self.entered


class TriggerRunner:
    """It uses the real models, since callbacks may hold references to them, and puts them back as they were."""

    def __init__(self, fields: Fields) -> None:
        self.members, self.fields, self.start = fields.members, fields, fields.read()
        self._reads = Reads(fields)
        self.doubts = dict.fromkeys(self._reads.ignored())  # the warnings so far, in order
        self._effects: dict[Hashable, Effect] = {}

    def effect(self, values: Values, member: Member, trigger: str, arguments: tuple[Any, ...] | None) -> Effect:
        """With no `arguments`, not even empty ones, it is the timer of the state of that name that fires."""
        key = (exact(values), member.name, trigger, exact(arguments))
        if key not in self._effects:
            if len(self._effects) >= MAX_REMEMBERED:
                self._effects.clear()
            run = partial(self._settled, partial(self._run, values, member, trigger, arguments), trigger)
            self._effects[key] = in_every_order(run, lambda effect: effect.key)
        return self._effects[key]

    def bystanders(self) -> list[str]:
        return sorted(bystanders(self._reads.files))

    def judge(self, values: Values, test: Callable[..., bool]) -> bool:
        with self.fields.holding(values, "a property"), _no_exit("a property"), self._reads.noting() as reads:
            answer = test(*(member.model for member in self.members))
            if reads:
                raise SpecError(next(iter(reads)).refusal("a property"))
        return answer

    def _settled(self, run: Callable[[], tuple[Effect, list[Read]]], trigger: str) -> Effect:
        """The effect of a run, unless what it read outside the state can be shown to decide it."""
        effect, doubtful = run()
        for _ in range(REPEATS if doubtful else 0):
            if run()[0].key != effect.key:
                raise SpecError(doubtful[0].refusal(f"trigger {trigger!r}"))
        self.doubts |= dict.fromkeys(read.warning() for read in doubtful)
        return effect

    def _run(self, values: Values, member: Member, trigger: str, arguments: Any) -> tuple[Effect, list[Read]]:
        machine, subject = member.chart.machine, f"trigger {trigger!r}"
        held, is_timer = self.fields.state(member, values), arguments is None
        edges = [] if is_timer else member.chart.candidates(held).get(trigger, [])
        if is_timer:
            if trigger not in self.fields.running(member, values):
                return Effect(values, (), frozenset()), []
            subject, fire = f"the timeout of {trigger!r}", partial(self.fields.timers[member].fire, trigger)
        elif edges or machine.finalize_event or machine.on_exception:
            args, kwargs = thaw(arguments)
            if edges and (method := self._wrapper(member, trigger, args, kwargs)):
                fire = partial(method, *args, **kwargs)
            elif member.chart.separator:
                fire = partial(machine.trigger_event, member.model, trigger, *args, **kwargs)
            else:
                fire = partial(machine.events[trigger].trigger, member.model, *args, **kwargs)
        else:
            return Effect(values, (), frozenset()), []
        with self.fields.holding(values, subject):
            with (
                _no_exit(subject),
                _named(subject, self._reads.files),
                self._spying() as (fired, entered),
                self._intercepting(),
                nothing_left(subject, self._reads.files) as end,
                suppress(*[] if edges or is_timer else [MachineError]),
                self._reads.noting() as reads,
            ):
                if inspect.isawaitable(answer := fire()):
                    asyncio.run(_finish(answer, trigger, end))
            for read in reads:
                if self._reads.risk(read) is Risk.DECIDES:
                    raise SpecError(read.refusal(f"a condition of {subject}" if read.in_condition else subject))
            direct = tuple(dict.fromkeys(edge for edge in fired if edge in edges))[: len(leaves(held))]
            effect = Effect(self.fields.read(), direct, frozenset(entered))
        is_explained = direct or is_timer or member.has_bare_callbacks(trigger, edges)
        if not is_explained and exact(effect.after) != exact(values):
            raise SpecError(f"a condition of {subject} changed the model; do that in a `prepare` callback")
        self.doubts |= dict.fromkeys(self.fields.aliases(values, effect.after))
        return effect, [read for read in reads if self._reads.risk(read)]

    def _wrapper(self, member: Member, trigger: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What callers use in place of the trigger, if it takes these arguments."""
        try:
            if method := member.wrappers.get(trigger):
                inspect.signature(method).bind(*args, **kwargs)
            return method
        except TypeError:
            line = f"the model's own {trigger!r} was not run, only the trigger; give it its arguments in `triggers`"
            self.doubts[member.qualified(line)] = None
            return None

    @contextmanager
    def _intercepting(self) -> Iterator[None]:
        """Call each callback ourselves: `on_exception` and `finalize_event` swallow even `sys.exit` and Ctrl-C."""
        stops: list[BaseException] = []

        def call(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
            if type(function) is partial:  # it would hide a call of a clock, or of anything else written in C
                return call(function.func, *function.args, *args, **function.keywords | kwargs)
            try:
                return function(*args, **kwargs)
            except (SystemExit, KeyboardInterrupt) as stop:
                stops.append(stop)
                raise

        def resolve(original: Callable[..., Any], *args: object) -> Any:
            # A subclass may inspect what it resolves. A coroutine needs no help, since its task lets these through.
            function = call(original, *args)
            return function if inspect.iscoroutinefunction(function) else wraps(function)(partial(call, function))

        with ExitStack() as stack:
            for machine in {id(member.chart): member.chart.machine for member in self.members}.values():
                stack.enter_context(shadowed(machine, "resolve_callable", partial(resolve, machine.resolve_callable)))
            for state in dict.fromkeys(state for member in self.members for state in member.chart.states.values()):
                if "retry_counts" in vars(state):  # `Retry` counts even with no limit, and one with a limit is refused
                    stack.enter_context(shadowed(state, "retry_counts", Counter()))
            for timers in self.fields.timers.values():
                stack.enter_context(timers.standing_in())
            yield
        if stops:
            raise stops[0]

    @contextmanager
    def _spying(self) -> Iterator[tuple[list[Edge], set[tuple[str, str]]]]:
        """Note the transitions that fire, and the states that the models pass through on the way."""
        fired: list[Edge] = []
        entered: set[tuple[str, str]] = set()

        def note(edge: Edge | None, /, *args: object, **kwargs: object) -> None:
            fired.extend([edge] if edge else [])
            entered.update((member.name, leaf) for member in self.members for leaf in leaves(member.state))

        edges = dict.fromkeys(edge for member in self.members for edge in member.chart.edges)
        kept = [(edge.transition, edge.transition.before) for edge in edges]
        try:
            for edge in edges:
                edge.transition.before = [partial(note, edge), *edge.transition.before]
            yield fired, entered
            note(None)
        finally:
            for transition, before in kept:
                # What a callback added stays, to be found as a change.
                transition.before = before if transition.before[1:] == list(before) else transition.before


@contextmanager
def _no_exit(subject: str) -> Iterator[None]:
    try:
        yield
    except SystemExit as stop:
        error = SpecError(f"{subject} called sys.exit({stop.code!r}); to end the machine, enter a final state")
        raise error.with_traceback(stop.__traceback__) from None


@contextmanager
def _named(subject: str, files: Collection[str]) -> Iterator[None]:
    """An error that no line of the user's leads to has only its trigger to be known by."""
    try:
        yield
    except Exception as error:
        frames = [frame for frame, _ in walk_tb(error.__traceback__)]
        if package_of(frames[-1]) != "transitions" or any(each.f_code.co_filename in files for each in frames):
            raise
        raise SpecError(f"`transitions` itself raises {type(error).__name__} on {subject}: {error}") from None


async def _finish(answer: Awaitable[object], trigger: str, end: Callable[[], None]) -> None:
    task = asyncio.ensure_future(answer)
    await asyncio.wait([task], timeout=MAX_SECONDS)
    if not task.done():
        raise SpecError(f"trigger {trigger!r} did not finish within {MAX_SECONDS} seconds")
    task.result()
    if len(asyncio.all_tasks()) > 1:
        raise SpecError(f"trigger {trigger!r} left a task running, which cannot be modelled; make it a trigger")
    end()  # closing the loop would wait for its jobs
