"""The checkpoint protocol as a plain Hypothesis state machine: an agent's participant, and one of its sessions.

The rules are what may happen to the agent. The invariants judge only what it answered and what it sent.
Rules are few, as Hypothesis switches some off in each run, and have no preconditions, as those hinder its shrinking.
"""

from string import ascii_uppercase

from attrs import evolve
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from fsm import Machine, Move
from specs.checkpoint import PARTICIPANT, LeaseExpired, Participant, Phase, Prepare, PrepareReply, Resume, SetReady
from specs.checkpoint.participant.commands import CloseAdmission, OpenAdmission
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.state import blocks
from specs.checkpoint.session.table import SESSION


class CheckpointMachine(RuleBasedStateMachine):
    """Assign its `TestCase` to a name in a test module. To try other rows, give a subclass another machine."""

    # Each run resets these. To build them anew would take longer than the run.
    participant = Machine(PARTICIPANT)
    session = Machine(SESSION)

    def __init__(self) -> None:
        super().__init__()
        self.participant.state = self.participant.table.initial
        self.session.state = self.session.table.initial
        self._waiting: list[tuple[str, Move[Participant]]] = []  # the unanswered prepares, with their ids
        self._in_flight: list[object] = []  # the replies on their way to the rollout
        # What an onlooker has seen.
        self._open = ""  # the id whose prepare came first, until a resume or the lease ends it
        self._used: set[str] = set()
        self._reports: list[tuple[str, Phase, str]] = []  # a prepare's id, its answer, and the id then open
        self._escaped: list[object] = []  # what the rollout sent while a checkpoint was open

    @rule(checkpoint_id=st.sampled_from(ascii_uppercase), then_wake=st.booleans())
    def prepare(self, checkpoint_id: str, then_wake: bool) -> None:
        """The controller sends an id that may be new, open or ended. Then the waiting prepares may get their turn."""
        move = self.participant.send(Prepare(checkpoint_id))
        if not self._open and checkpoint_id not in self._used:
            self._open = checkpoint_id
            self._used.add(checkpoint_id)
        self._obey(move)
        self._hear(checkpoint_id, move)
        if then_wake:
            self._wake_prepares()

    @rule()
    def expire_lease(self) -> None:
        """The controller has been silent for too long."""
        self._open = ""
        self._obey(self.participant.call(LeaseExpired()))

    @rule()
    def reopen_admission(self) -> None:
        """The controller resumes the open checkpoint."""
        ended, self._open = self._open, ""
        if ended:
            self._obey(self.participant.call(Resume(ended)))

    @rule()
    def start_rollout(self) -> None:
        """The trainer sends /run, which the session may refuse."""
        self._tell(ev.Run(0))

    @rule()
    def deliver_late_reply(self) -> None:
        """The model or the verifier answers, whether or not a checkpoint has begun since it was called."""
        if self._in_flight:
            self._tell(self._in_flight.pop())

    @invariant()
    def prepare_reports_own_phase(self) -> None:
        for own, phase, open_id in self._reports:
            assert phase is Phase.IDLE or own == open_id, f"prepare {own} reported a phase of {open_id or None}"

    @invariant()
    def admission_follows_checkpoint(self) -> None:
        if self._open:
            assert self.session.state.closed, f"admission is open during checkpoint {self._open}"
        else:
            assert not self.session.state.closed, "admission is closed, but no checkpoint is open"

    @invariant()
    def rollout_stands_still(self) -> None:
        assert not self._escaped, f"the rollout sent {self._escaped[0]} during checkpoint {self._open}"

    def _wake_prepares(self) -> None:
        """However much has happened since they were sent. Those that the rollout still blocks wait on."""
        self.participant.send(SetReady(not blocks(self.session.state)))
        waiting, self._waiting = self._waiting, []
        for checkpoint_id, move in waiting:
            self._hear(checkpoint_id, self.participant.wake(move))

    def _hear(self, checkpoint_id: str, move: Move[Participant]) -> None:
        if move.waits:
            self._waiting.append((checkpoint_id, move))
        elif isinstance(move.reply, PrepareReply):
            self._reports.append((checkpoint_id, move.reply.phase, self._open))

    def _obey(self, move: Move[Participant]) -> None:
        """Close and open the session's admission as the participant commands. A needless wake-up must do no harm."""
        for command in move.sent:
            if isinstance(command, CloseAdmission | OpenAdmission):
                self.session.state = evolve(self.session.state, closed=isinstance(command, CloseAdmission))
                self._tell(ev.WakeActivation())
                self._tell(ev.WakeRun())

    def _tell(self, event: object) -> None:
        """Take the rollout as far as it goes without a reply from the model or the verifier."""
        for command in self.session.send(event).sent:
            if self._open and not isinstance(command, ev.WAKES):
                self._escaped.append(command)
            match command:
                case ev.WakeRun() | ev.WakeActivation():
                    self._tell(command)
                case ev.Seed():
                    self._tell(ev.Seeded())
                case ev.Dispatch():
                    self._tell(ev.Invoke(0, "/run"))
                case ev.CallModel():
                    self._in_flight.append(ev.ModelReplied("/run", "text"))
                case ev.Answer():
                    self._tell(ev.Dispatched("text"))
                case ev.Verify():
                    self._in_flight.append(ev.Verified("reward"))
