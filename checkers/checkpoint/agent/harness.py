"""The search of an agent, the way into one of its gaps, and the verdict on either."""

import inspect

from attrs import evolve

from checkers.checkpoint.agent import runs, wire
from checkers.checkpoint.agent.binding import GAPS, AgentBinding
from checkers.checkpoint.agent.judge import OUTLIVED
from checkers.checkpoint.agent.player import AgentPlayer
from checkers.checkpoint.agent.steering import MAX_TICKS, ROUTES, GapPlayer
from checkers.checkpoint.agent.worlds import SITUATIONS
from checkers.conformance.binding import Unusable
from checkers.conformance.finding import observed, result
from checkers.conformance.harness import Harness
from checkers.conformance.history import SENTENCES
from checkers.conformance.script import Script
from checkers.core.result import Result
from fsm import FencepostError

TOUR_SHARE = 4  # times the seconds, after which the tour is cut short
RANDOM_SHARE = 0.5  # of the seconds, from the end of the tour
LEFT_OUT = (
    "left out: a second rollout, and races with a commit, restore, retire or cancellation; for leases, control calls "
    "out of order and damaged files, use --spec checkpoint.participant"
)
TIMED = "the agent waits for timers or threads in it, so a window of one tick may have been passed over"


class AgentHarness(Harness):
    """`succeeded` holds the fields that the agent has sent in a reply."""

    binding: AgentBinding

    properties: tuple[str, ...] = ()
    searched = False

    def search(self, seed: int, examples: int, seconds: float, keep_going: bool) -> None:
        self.keep_going, self.searched, self.properties = keep_going, True, (*self.properties, *SENTENCES)
        self.notes.append(LEFT_OUT)
        self.first_run()
        verifiers = self.binding.verifiers
        stages = [
            ("the tour", runs.tour(verifiers), seconds * TOUR_SHARE),
            ("the random runs", runs.walks(verifiers, seed, examples), seconds * RANDOM_SHARE),
        ]
        for name, scripts, limit in stages:
            for script in self.in_time(name, scripts, self._clock() + limit, name == stages[0][0]):
                if self.attempt(script).violation and not self.goes_on():
                    return
        self.doubts += [f"no run reached {each}" for each in SITUATIONS if each not in self.fired]
        self.notes += [OUTLIVED] * (OUTLIVED in self.fired)
        if allowed := [gap for gap in GAPS if gap not in self.properties]:
            self.notes.append(
                f"known gaps were allowed, and so were their remedies; try --fix with {', '.join(allowed)}"
            )

    def steer(self, gap: str) -> None:
        """Play the steps that show a known gap."""
        self.properties += (gap,)
        self.first_run()
        route, before, timed, unclear = ROUTES[gap], self.runs, False, ""
        for series in route.scripts(gap):
            for script in series:
                player, self.runs = self._play_unjudged(script), self.runs + 1
                if player.violation and player.violation.name == gap:
                    self.failure = player
                    return
                if why := player.violation.lines[0] if player.violation else player.lacks:
                    return self.doubts.append(f"the steps to {gap} could not be played: {why}")
                timed, unclear = timed or player.took_time or player.threaded, unclear or player.unclear
                if not route.race or player.idle_for > (self.binding.patience if timed else 0):
                    break
            else:
                return self.doubts.append(f"the race of {gap} was still not over after {MAX_TICKS} ticks")
        if route.race and (timed or unclear) and not route.has_no_race(player):
            return self.doubts.append(f"the race of {gap} did not show, but {unclear or TIMED}")
        tried = f", at each of {self.runs - before} distances in ticks" * bool(route.race)
        self.notes.append(f"the steps to {gap} were played{tried}, and the gap did not show")

    def repeat(self, script: Script) -> None:
        for action in script:
            try:
                method = getattr(AgentPlayer, f"do_{action.operation}")
                inspect.signature(method).bind(None, **action.body)
            except (AttributeError, TypeError):
                raise FencepostError(f"the trace does not fit: an agent has no step {action.operation!r:.80}") from None
        self.properties = tuple(SENTENCES)
        self.first_run()
        if not (player := self.attempt(script)).violation:
            self.doubts += [f"the trace could not be played: {why}" for why in player.unplayed]

    def first_run(self) -> bool:
        """An adapter that does not work is not an agent that is wrong."""
        player = self._play_unjudged((runs.RUN,))
        for request in player.process.requests:
            if request.seen and request.seen["error"]:
                name = request.label or request.operation
                raise Unusable(f"a fresh agent answered {name} with an error: {request.seen['error']}")
        if not player.violation and not player.process.calls:
            raise Unusable("/run made no call through `send`; the adapter has to route all of the agent's calls to it")
        return True

    def _play_unjudged(self, script: Script) -> GapPlayer:
        self.kind = GapPlayer
        player, self.kind = self._play(script), AgentPlayer
        assert isinstance(player, GapPlayer)
        return player

    def result(self) -> Result:
        traces, notes, details = [], [*self.notes], {}
        for player in [*self.findings.values(), *filter(None, [self.failure])]:
            assert player.violation
            about = [f"The known remedy: {GAPS[name].remedy}" for name in GAPS if name == player.violation.name]
            setup = evolve(self.setup, script=tuple(player.done))
            traces.append(observed(self.binding, player.steps, player.violation, setup, *about))
        if self.searched and not traces:
            missing = [name for name in wire.OPTIONAL if name not in self.succeeded]
            compared = [name for name in wire.OPTIONAL if name not in missing]
            reached = [each for each in SITUATIONS if each in self.fired]
            details = {"compared": compared, "not_compared": missing, "reached": reached}
            titles = {"compared": "compared", "not_compared": "not sent, so not compared", "reached": "reached"}
            notes += [f"{titles[name]}: {', '.join(each)}" for name, each in details.items() if each]
        doubts = list(dict.fromkeys(self.doubts))
        found = result(self.binding, self.properties, traces, doubts, self.fired, notes, self.runs, **details)
        return evolve(found, findings=tuple(traces)) if self.keep_going else found
