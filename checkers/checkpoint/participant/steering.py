"""Steering code into a known gap of the participant. What it does there is judged by the gap, not by one remedy."""

from collections.abc import Callable, Sequence
from typing import cast

from checkers.checkpoint.participant.trials import STATUS, TRIALS, UNTRIED, Trial, fits
from checkers.conformance.harness import Harness
from checkers.conformance.history import SENTENCES, History, Violation, show
from checkers.conformance.play import Player, label
from checkers.conformance.script import Action

NEEDS = {
    "set_ready": "`make` must take a `participant`, or give something with `set_ready`",
    **dict.fromkeys(["hold", "fail", "free", "look"], "`make` must take a `participant`"),
}


class Unjudged:
    """A history that accepts everything. Code may have closed a gap in its own way, which no table knows."""

    inferred: Sequence[str] = ()
    calls: Sequence[object] = ()
    positions: Sequence[object] = ()

    def __getattr__(self, _: str) -> Callable[..., str]:
        return lambda *_: ""


class Steering(Harness):
    properties: Sequence[str] = ()

    def first_run(self) -> bool:
        self.properties = [*self.properties, *SENTENCES]
        return super().first_run()

    def steer(self, gap: str) -> None:
        binding, self.properties = self.binding, [*self.properties, gap]
        try:
            binding.learn(self._unjudged(binding.prelude).implementation)
        except Violation as violation:
            return self.doubts.append(f"the steps could not be played: {violation.lines[0]}")
        known = {each.operation for each in [*binding.requests, *sum(binding.long_runs, ()), STATUS]} | {""}
        known |= {"look"} if "hold" in known else set()
        for trial in TRIALS[gap]("hold" in known):
            lacking = sorted({step.action.operation for step in trial.steps} - known)
            if lacking and trial.optional:
                self.notes.append(f"the steps that need {lacking[0]} were left out")
            elif why := self._attempt(gap, trial) if not lacking else NEEDS.get(lacking[0], f"they need {lacking[0]}"):
                self.doubts.append(f"some steps could not be played: {why}")
            if self.failure:
                return None
        self.notes += [f"not tried: {UNTRIED[gap]}"] if gap in UNTRIED else []
        return self.notes.append(f"the steps of {gap} were judged by that property alone, not by the table")

    def _attempt(self, gap: str, trial: Trial) -> str:
        """Why the trial could not be played, if it could not."""
        self.runs += 1
        try:
            player = self._unjudged([step.action for step in trial.steps])
        except Violation as violation:
            return violation.lines[0]
        calls = [step for step in trial.steps if step.action.kind == "send"]
        for (action, wanted), reply in zip(calls, player.replies, strict=True):
            if wanted and not any(fits(reply, each) for each in wanted):
                answer = "had no answer" if reply is None else f"was answered {show(reply)}"
                return f"{label(action.operation, action.body)} {answer}"
        if player.unplayed:
            return player.unplayed[0]
        if (shows := trial.shows(player.replies)) is None:
            return "no marks can be seen, in `retired_rollouts` or in `participant.marks`"
        if shows:
            player.violation, self.failure = Violation(gap, trial.symptom), player
        return ""

    def _unjudged(self, script: Sequence[Action]) -> Player:
        player = self.player()
        player.history = cast(History, Unjudged())
        probe, self.binding.probe = self.binding.probe, None
        try:
            player.run(tuple(script))
        finally:
            self.binding.probe = probe
        return player
