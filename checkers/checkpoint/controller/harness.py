"""Steering a controller into the known gap of a restore."""

from collections.abc import Collection

from attrs import evolve

from checkers.checkpoint.controller.binding import Controlling
from checkers.checkpoint.controller.participants import ANOTHER_SOURCE, KINDS
from checkers.conformance.history import ANSWERS, ERRORS, Violation
from checkers.conformance.outputs.binding import OUTPUTS
from checkers.conformance.outputs.harness import OutputHarness
from checkers.conformance.outputs.play import answering
from checkers.conformance.script import Script


class ControllerHarness(OutputHarness):
    properties: Collection[str] = (OUTPUTS, ANSWERS, ERRORS)

    def steer(self, gap: str) -> None:
        """An ordinary restore; then one for each participant, in which it alone has read another checkpoint."""
        self.properties = (gap, *self.properties)
        if not self.first_run():
            return None
        if not (restore := next((each for each in self.binding.requests if each.operation == "restore"), None)):
            return self.doubts.append("the steps could not be played: they need the method `restore`")
        if self.attempt((restore,)).violation:
            return None
        for name in KINDS:
            player = self.attempt(script := (restore, answering(name, "restore", ANOTHER_SOURCE)))
            if player.violation:
                return self._blame(gap, script, name)
            self.doubts += [f"the steps could not be played: {why}" for why in player.unplayed]
        return self.notes.append(f"the steps of {gap} are restores, one with each participant as the odd one out")

    def _blame(self, gap: str, script: Script, name: str) -> None:
        """A finding is the gap's if the table without the fix explains the whole run."""
        spec = self.binding.spec
        unfixed = Controlling(evolve(spec, chosen_fixes=tuple(each for each in spec.chosen_fixes if each != gap)), True)
        unfixed.patience = self.binding.patience
        other = ControllerHarness(self.kind, self.target, unfixed, self.setup, self.directory / "unfixed")
        if not (player := other.attempt(script)).violation and not other.doubts:
            player.violation = Violation(gap, f"{name} read another checkpoint than the rest, and training continued")
            self.failure = player
