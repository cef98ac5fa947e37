"""The runs for code that has outputs: each thing that its neighbours could do differently, and then random ones."""

import inspect
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from attrs import evolve

from checkers.conformance.binding import Unusable
from checkers.conformance.finding import Setup
from checkers.conformance.harness import Harness, run
from checkers.conformance.history import SENTENCES
from checkers.conformance.making import build
from checkers.conformance.outputs.binding import OUTPUTS, Outputs
from checkers.conformance.outputs.play import OutputPlayer, Walk
from checkers.conformance.play import Pause
from checkers.conformance.script import Action, Script
from checkers.core.result import Result
from fsm import FencepostError

MAX_TOUR = 1500  # runs of a stage
SHARE = 0.3  # of the time, for the random runs


class OutputHarness(Harness):
    binding: Outputs
    properties: Collection[str] = (OUTPUTS, *SENTENCES)

    @classmethod
    def run(
        cls,
        kind: type[OutputPlayer],
        make: Callable[..., Any],
        binding: Outputs,
        setup: Setup,
        work: Callable[[Any], None],
    ) -> Result:
        if setup.cancel or setup.waive:
            raise FencepostError("--cancel and --waive do not go with `send`: the table alone says what is sent")
        return run(kind, partial(_made, make, binding), binding, setup, work, cls)

    def search(self, seed: int, examples: int, seconds: float, keep_going: bool) -> None:
        self.keep_going = keep_going
        if not self.first_run() and not self.goes_on():
            return
        known, outputs = set[Hashable](), 0
        singles, pairs = deque[Script]([()]), deque[Script]()
        stages = [
            ("the tour", chain(self.binding.long_runs, _drained(singles)), seconds * 4),
            ("the tour of pairs", _drained(pairs, singles), seconds),
            ("the random runs", (_walk(seed * 1_000_003 + number) for number in range(examples)), seconds * SHARE),
        ]
        for name, scripts, limit in stages:
            for count, script in enumerate(self.in_time(name, scripts, self._clock() + limit, name == stages[0][0])):
                if count == MAX_TOUR and not isinstance(script, Walk):
                    self.notes.append(f"{name} stopped after {MAX_TOUR:,} runs, short of the end of the spec's graph")
                    break
                player = self.attempt(script)
                assert isinstance(player, OutputPlayer)
                outputs += player.outputs
                if player.violation and not self.goes_on():
                    return
                if not (player.violation or isinstance(script, Walk) or script in self.binding.long_runs):
                    for is_new, longer in _branches(script, player, known):
                        (singles if is_new else pairs).append(longer)
        if not outputs:
            self.doubts.append("the code never called `send`, so no output was checked")

    def repeat(self, script: Script) -> None:
        for action in script:
            answers = action.kind == "release" and action.body.keys() == {"to", "operation", "reply"}
            if not answers and action.kind not in ("send", "timer"):
                raise FencepostError("the trace does not fit: it was saved from a `make` that had no `send`")
        super().repeat(script)

    def result(self) -> Result:
        self.notes.insert(0, f"an output could be {self.binding.patience:g} s slow; set that with --patience")
        found = super().result()
        return evolve(found, notes=tuple(note for note in found.notes if "--waive" not in note))


async def _made(make: Callable[..., Any], binding: Outputs, pause: Pause, send: Callable[..., Any]) -> Any:
    """`make` is given its arguments by name."""
    offered = {**binding.given(), "pause": pause, "send": send}
    wanted = {name: offered[name] for name in inspect.signature(make).parameters if name in offered}
    return await build(lambda _: make(**wanted), binding, _no_routes, pause)


async def _no_routes(app: object) -> object:
    raise Unusable("`make` gave an ASGI app, but code with `send` needs an object with methods, or with `call`")


def _branches(script: Script, player: OutputPlayer, known: set[Hashable]) -> Iterator[tuple[bool, Script]]:
    """The script with each action that is new in its situation, or failing that, new after the last action."""
    last = tuple(map(_kind, script[-1:]))
    for situations, action in player.options:
        kind = _kind(action)
        singles = {(situation, kind, action.body.get("to")) for situation in situations} - known
        if singles or (last, kind) not in known:
            known |= {*singles, (last, kind)}
            yield bool(singles), (*script, action)


def _drained(*queues: deque[Script]) -> Iterator[Script]:
    while queue := next(filter(None, queues), None):
        yield queue.popleft()


def _walk(seed: int) -> Walk:
    walk = Walk()
    walk.seed = seed
    return walk


def _kind(action: Action) -> Hashable:
    """An action, whoever answers."""
    if action.kind == "release":
        return action.body["operation"], action.body["reply"], action.hold, action.seconds
    return action.operation, repr(action.body), action.ticks
