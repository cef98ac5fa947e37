"""Stand-ins for participants, against which the controller is checked. They keep to no protocol.

`checkpoint.peers` and `checkpoint.disk` hold the real participant against them.
"""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

from attrs import evolve, frozen

from fsm import ANY, FencepostError, Id, Instance, Own, Row, Table
from specs.checkpoint.controller.state import KINDS, Controller, PreparedWithRestarts, RestoredFrom
from specs.checkpoint.controller.table import CONTROLLER
from specs.checkpoint.participant.events import Commit, Forget, Prepare, Release, Renew, Restore, Resume, Retire
from specs.checkpoint.participant.replies import CommitReply, Done, Error, Phase, PrepareReply, Refused


class Up(Enum):
    UP = auto()


@frozen
class Peer:
    phase: Up = Up.UP
    restarts: frozenset[str] = frozenset()  # what it reports when it is prepared
    manifests: frozenset[tuple[str, str]] = frozenset()  # on its disk: a directory, and the id that was saved there


def manifest(peer: Peer, directory: str) -> str | None:
    return dict(peer.manifests).get(directory)


def prepared(peer: Peer, _: Prepare) -> PrepareReply:
    if peer.restarts:
        return PreparedWithRestarts(Phase.PREPARED, ready=True, restarts=peer.restarts)
    return PrepareReply(Phase.PREPARED, ready=True)


def blocked(peer: Peer, _: Prepare) -> PrepareReply:
    return PreparedWithRestarts(Phase.PREPARING, ready=False, restarts=peer.restarts)


def holds_another(peer: Peer, commit: Commit) -> bool:
    return manifest(peer, commit.directory) not in (None, commit.checkpoint_id)


def holds_none(peer: Peer, restore: Restore) -> bool:
    return manifest(peer, restore.directory) is None


def write(peer: Peer, commit: Commit) -> Peer:
    return evolve(peer, manifests=peer.manifests | {(commit.directory, commit.checkpoint_id)})


def read(peer: Peer, restore: Restore) -> RestoredFrom:
    return RestoredFrom(source=str(manifest(peer, restore.directory)))


REQUESTS = (Prepare, Renew, Commit, Restore, Resume, Retire, Forget, Release)
REFUSED, BAD_FILES = Refused(Error.CHECKPOINT_ERROR), Refused(Error.INVALID_CHECKPOINT_STATE)

# fmt: off
ERRATIC: Table[Peer] = Table("erratic participant", Peer(), [
    Row("refuse",            REQUESTS, maybe=True, reply=REFUSED),
    Row("answer idle",       Prepare,  maybe=True, reply=PrepareReply(Phase.IDLE, ready=True)),
    Row("answer preparing",  Prepare,  maybe=True, reply=PrepareReply(Phase.PREPARING, ready=False)),
    Row("answer committed",  Prepare,  maybe=True, reply=PrepareReply(Phase.COMMITTED, ready=True)),
    Row("answer prepared",   Prepare,              reply=prepared),
    Row("obey",              REQUESTS,             reply=Done()),
], final=ANY)

PLAIN: Table[Peer] = Table("plain participant", Peer(), [
    Row("refuse",            REQUESTS, maybe=True, reply=REFUSED),
    Row("answer preparing",  Prepare,  maybe=True, reply=blocked),
    Row("answer prepared",   Prepare,              reply=prepared),
    Row("answer restored",   Restore,              reply=RestoredFrom(source="earlier")),
    Row("obey",              REQUESTS,             reply=Done()),
], final=ANY)

DISK: Table[Peer] = Table("participant's disk", Peer(), [
    Row("keep the manifest", Commit,  when=holds_another,     reply=BAD_FILES),
    Row("fail to write",     Commit,  maybe=True,             reply=BAD_FILES),
    Row("write, then fail",  Commit,  maybe=True, then=write, reply=REFUSED),
    Row("write",             Commit,              then=write, reply=CommitReply()),
    Row("find no manifest",  Restore, when=holds_none,        reply=BAD_FILES),
    Row("read",              Restore,                         reply=read),
    Row("answer prepared",   Prepare,                         reply=prepared),
    Row("obey",              (Resume, Retire),                reply=Done()),
], final=ANY, durable="manifests")
# fmt: on

# A real participant does more than the last two. The specs that use them are smaller without these rows.
LATE_ANSWERS = [ERRATIC.row("answer idle"), ERRATIC.row("answer committed")]
# Only a trainer that uses one id for a checkpoint and for a restore can hear this.
RESTORED: Row[Peer] = Row("answer with a restore", Prepare, maybe=True, reply=PrepareReply(Phase.RESTORED, ready=True))
WIDE_PLAIN = evolve(PLAIN, rows=[*LATE_ANSWERS, RESTORED, *PLAIN.rows])


def wide_disk(commits: Iterable[Commit]) -> Table[Peer]:
    """A write outlives its call, so the manifest of any of these commits may appear at any time."""
    late: Row[Peer] = Row("write by itself", Own, choose=list(commits), unless=holds_another, then=write)
    return evolve(DISK, rows=[late, ERRATIC.row("refuse"), ERRATIC.row("answer preparing"), *LATE_ANSWERS, *DISK.rows])


def kinds(participants: int) -> list[Id]:
    """The names of so many participants, in the order of a prepare. Each is named for its kind."""
    if not 1 <= participants <= len(KINDS):
        raise FencepostError(f"size 'participants' must be from 1 to {len(KINDS)}, but is {participants}")
    chosen = ("agent", "model", "resources", "environment")[:participants]
    return [Id(kind) for kind in KINDS if kind in chosen]


def controller_of(participants: list[Instance[Any]]) -> Instance[Controller]:
    return Instance("controller", CONTROLLER, Controller(roster=tuple((p.name, str(p.name)) for p in participants)))
