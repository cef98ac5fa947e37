"""A copy of a machine with none of its callbacks, on which `transitions` itself shows what a trigger can do."""

from collections.abc import Collection, Iterator
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from attrs import frozen
from transitions.extensions.nesting import HierarchicalMachine, NestedEvent, NestedState, NestedTransition

from checkers.adoption.chart import Chart, Edge, Held, Path, entering, given, own_classes
from checkers.adoption.leaps import Leaps
from fsm import SpecError

MAX_WAYS = 200
APART = "adopt the regions one by one, or run it with `attributes=[]`"

Ran = tuple[str, Any, bool]  # the state that a callback acts on, the callback, and whether it is sure to run there
Fact = tuple[int, bool]  # a condition, by its number, and the answer that it gives

_ROUTING = ("execute", "check", "trigger_nested", "_trigger", "_process", "_change_state", "_eval_conditions")


class _State(NestedState):
    separator = "."  # users change that of the base class


class _Machine(HierarchicalMachine):
    state_cls = _State


@frozen
class Outcome:
    """One way in which a trigger can go. `error` is what `transitions` raised, if it did."""

    edges: tuple[Edge, ...]
    after: Held
    left: frozenset[str]
    ran: tuple[Ran, ...]
    error: str = ""


class Twin:
    """A condition keeps its answer until a callback runs, or until any transition fires if it reads the state."""

    def __init__(self, chart: Chart, leaps: Leaps) -> None:
        self._chart, self._leaps = chart, leaps
        # Any text can name a state, so the copy's are numbered. Equal names stay equal, as nested ones may clash.
        keys = dict.fromkeys(path[-1] for path in chart.paths.values())
        self._keys = {key: f"s{number}" for number, key in enumerate(keys)}
        self._names = {self._key(path): name for name, path in chart.paths.items()}
        self._machine: Any = _Machine(None, initial=None, auto_transitions=False, ignore_invalid_triggers=True)
        self._holders: dict[Path, Any] = {(): self._machine}
        for name, path in chart.paths.items():
            initial = [self._keys[chart.paths[child][-1]] for child in chart.initial(name) if child in chart.paths]
            enter, leave = (partial(self._passes_through, name, enters) for enters in (True, False))
            self._holders[path] = state = _State(self._keys[path[-1]], enter, leave, initial=initial)  # type: ignore[arg-type]
            state.final = chart.states[name].final  # some mixes of final regions make `transitions` raise
            self._holders[path[:-1]].states[state.name] = state
        self._known: dict[tuple[Held, str], list[Outcome]] = {}

    def outcomes(self, held: Held, trigger: str) -> list[Outcome]:
        """Those in which a transition fires, for every way in which the conditions can answer."""
        if (held, trigger) not in self._known:
            for edge in self._uncopied.pop(trigger, ()):
                self._copy(edge)
            found, self._scripts = [], [list[bool]()]
            while self._scripts:
                found.append(self._fire(held, trigger, self._scripts.pop()))
                if len(found) > MAX_WAYS and self._chart.is_parallel:
                    raise SpecError(f"the conditions of its regions let {trigger!r} go over {MAX_WAYS} ways; {APART}")
            self._known[held, trigger] = [outcome for outcome in found if outcome.edges]
        return self._known[held, trigger]

    @cached_property
    def _uncopied(self) -> dict[str, list[Edge]]:
        """Most shortcuts are never needed, and there is one for each pair of states."""
        edges: dict[str, list[Edge]] = {}
        for edge in self._chart.edges:
            edges.setdefault(edge.trigger, []).append(edge)
        return edges

    def _key(self, path: Path) -> str:
        return ".".join(self._keys[key] for key in path)

    def _copy(self, edge: Edge) -> None:
        source, dest = (
            end and self._key(self._chart.paths[end][len(edge.scope) :]) for end in (edge.source, edge.dest)
        )
        event = self._holders[edge.scope].events.setdefault(edge.trigger, NestedEvent(edge.trigger, self._machine))
        event.add_transition(NestedTransition(source or "", dest, partial(self._ask, edge)))  # type: ignore[arg-type]

    def _fire(self, held: Held, trigger: str, script: list[bool]) -> Outcome:
        """Where an edge may pass or fail, `script` says which. Past its end it passes, and the other way is kept."""

        def ours(part: Held) -> Any:
            return self._key(self._chart.paths[part]) if isinstance(part, str) else [*map(ours, part)]

        def theirs(part: Any) -> Held:
            return self._names[part] if isinstance(part, str) else tuple(map(theirs, part))

        self._script, self._chosen, self._answers, self._last = script, list[bool](), _Answers(), ""
        self._fired, self._left, self._ran = list[Edge](), set[str](), list[Ran]()
        self._judged, model = (0, 0), SimpleNamespace(state=ours(held))
        try:
            self._machine.trigger_event(model, trigger)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            return Outcome(tuple(self._fired), held, frozenset(), (), type(error).__name__)
        return Outcome(tuple(self._fired), theirs(model.state), frozenset(self._left), tuple(self._ran))

    def _ask(self, edge: Edge) -> bool:
        machine, transition = self._chart.machine, edge.transition
        fired, ran = self._judged
        moved = len(self._fired) > fired and any(map(self._leaps.reads_state, self._answers.conditions))
        prepared = transition.prepare or (machine.prepare_event and self._last != edge.source)
        if prepared or moved or len(self._ran) > ran or any(map(self._leaps.draws, self._answers.conditions)):
            self._answers = _Answers()
        self._last, self._judged = edge.source, (len(self._fired), len(self._ran))
        options = self._answers.options(transition)
        if len(options) > 1:
            if len(self._chosen) < len(self._script):
                options = [self._script[len(self._chosen)]]
            else:
                self._scripts.append([*self._chosen, False])
            self._chosen.append(options[0])
        self._answers.note(transition, options[0])
        if options[0]:
            self._fired.append(edge)
            state = edge.dest or edge.source
            self._run([*machine.before_state_change, *transition.before, *machine.after_state_change], state)
            self._ran += [(state, callback, True) for callback in transition.after]
        return options[0]

    def _passes_through(self, name: str, enters: bool) -> None:
        state = self._chart.states[name]
        if enters:
            self._ran += [(name, *each) for each in entering(state)]
            around = [self._chart.machine, *(self._chart.states[outer] for outer in self._chart.lineage(name)[1:])]
            self._run([each for holder in around for each in holder.on_final if state.final], name)
        else:
            self._left.add(name)
            self._run(given(state, "on_exit"), self._fired[-1].dest or name)

    def _run(self, callbacks: Collection[Any], state: str) -> None:
        self._ran += [(state, callback, False) for callback in callbacks]


class _Answers:
    """What is known of the conditions: the `_true` facts, and the sets of facts that are not all true."""

    def __init__(self) -> None:
        self.conditions: list[object] = []
        self._true: set[Fact] = set()
        self._failed: list[set[Fact]] = []

    def options(self, transition: Any) -> list[bool]:
        """Whether it passes: each answer that is still possible."""
        facts = self._facts(transition)
        passes, fails = _can_hold(self._true | facts, self._failed), _can_hold(self._true, [*self._failed, facts])
        return [True] * passes + [False] * fails

    def note(self, transition: Any, passed: bool) -> None:
        if passed:
            self._true |= self._facts(transition)
        else:
            self._failed.append(self._facts(transition))

    def _facts(self, transition: Any) -> set[Fact]:
        self.conditions += [each.func for each in transition.conditions if each.func not in self.conditions]
        return {(self.conditions.index(each.func), bool(each.target)) for each in transition.conditions}


def _can_hold(facts: set[Fact], failed: Collection[set[Fact]]) -> bool:
    """Whether the conditions can answer as `facts` say, and yet contradict something in each of `failed`."""

    def opposite(some: set[Fact]) -> set[Fact]:
        return {(condition, not answer) for condition, answer in some}

    if facts & opposite(facts):
        return False
    left = [each for each in failed if not each & opposite(facts)]
    choices = min((each - facts for each in left), key=len, default=None)
    return choices is None or any(_can_hold(facts | {fact}, left) for fact in opposite(choices))


def custom_routing(chart: Chart) -> Iterator[str]:
    """The user's overrides of how a trigger picks its transition, which reading the machine cannot follow."""
    transitions = [edge.transition for edge in chart.edges]
    parts = [
        chart.machine,
        *chart.machine.events.values(),
        *transitions,
        *(c for t in transitions for c in t.conditions),
    ]
    for kind in dict.fromkeys(base for each in dict.fromkeys(map(type, parts)) for base in own_classes(each)):
        for method in _ROUTING:
            if method in vars(kind) and any(hasattr(base, method) for base in kind.__mro__[1:]):
                yield f"{kind.__name__} overrides {method}, which only runs if you name the model's `attributes`"
