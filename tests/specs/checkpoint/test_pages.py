"""The figures and names on the protocol's pages are those of the specs."""

import re

import pytest

from checkers import check, load, load_all
from fsm import Machine, Walk
from specs.checkpoint import PARTICIPANT, Commit, Error, Phase, Prepare, Refused, Renew, Restore, Resume
from specs.checkpoint.participant import events
from specs.checkpoint.participant.events import Request
from specs.checkpoint.reference.bodies import OPERATIONS
from tests.docs.manual import DOCS
from tests.specs.results import checked

SPECS = load_all("checkpoint")
PAGES = "".join((DOCS / f"{name}.md").read_text("utf-8") for name in ("controller", "participant", "session"))
FIRST_PAGE = (DOCS / "checkpoint.md").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_the_sizes_and_the_count_of_states_stand_once(spec):
    (row,) = re.findall(rf"^\| `{spec.name}` \|.*\| [\d,]+ \|$", PAGES, re.MULTILINE)
    assert dict(re.findall(r"`(\w+)=(\w+)`", row)) == {name: str(size) for name, size in spec.sizes.items()}
    states = f" {checked(spec.name).states:,} "
    assert row.endswith(f"|{states}|") and PAGES.count(states) == 1


@pytest.mark.slow
def test_the_deep_setting_is_proved():
    result = check(load("checkpoint.deployment").set(ids=3, failures=1))
    assert result.holds and result.states >= 10_000_000
    assert f"`--set ids=3 --set failures=1`, proves {result.states:,} states" in PAGES


def test_the_races_and_holes_name_real_faults_and_every_gap():
    section = FIRST_PAGE.partition("## Races and holes")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`([\w-]+)`", " ".join(re.findall(r"^\|[^|]+\|([^|]+)\|", section, re.MULTILINE))))
    gaps = {name for spec in SPECS for name in spec.system.gap_names}
    assert gaps <= listed <= gaps | {fault.name for spec in SPECS for fault in spec.faults}


def grid(corner):
    """The cells of the first page's table that starts with this one, line by line."""
    header, _, *lines = re.search(rf"^\| {corner} \|.*\n(\|.*\n)+", FIRST_PAGE, re.MULTILINE)[0].splitlines()
    return [line[2:-2].split(" | ") for line in (header, *lines)]


def participant_in(phase):
    machine = Machine(PARTICIPANT)
    if phase is Phase.PREPARING:
        machine.send(Prepare("A"))
    ways = {Phase.PREPARED: [Prepare], Phase.COMMITTED: [Prepare, Commit], Phase.RESTORED: [Restore]}
    for request in ways.get(phase, []):
        machine.call(request("A"))
    assert machine.phase is phase
    return machine


def cell(request, phase):
    machine = participant_in(phase)
    move = machine.send(request("A")) if request is Prepare else machine.call(request("A"))
    words = [f"→ {machine.phase.value}"] * (machine.phase is not phase) + ["waits"] * bool(move.waits)
    if isinstance(move.reply, Refused):
        words.append("-" if move.reply.error is Error.INVALID_PHASE else move.reply.error.value)
    return ", ".join(words + ["replayed"] * getattr(move.reply, "recorded", False)) or "ok"


def test_the_grid_of_phases_is_what_the_table_does():
    (_, *phases), *lines = grid("Request")
    assert phases == [phase.value for phase in Phase]
    shown = {getattr(events, name.title()): cells for names, *cells in lines for name in names.split(", ")}
    requests = {kind for kind in PARTICIPANT.events if issubclass(kind, Request)}
    assert set(shown) == requests, "the grid in docs/checkpoint.md needs a line for each request"
    assert shown == {request: [cell(request, phase) for phase in Phase] for request in shown}


def test_the_page_of_the_control_plane_has_each_route():
    page = (DOCS / "control-plane.md").read_text("utf-8")
    assert re.findall(r"^\| `(?:GET|POST) /(\w+)`", page, re.M) == list(OPERATIONS)


@pytest.mark.parametrize("phase", [phase for phase in Phase if phase is not Phase.IDLE])
def test_other_ids_and_ended_ids_get_what_the_page_says(phase):
    machine, four = participant_in(phase), (Prepare, Commit, Restore, Renew)
    assert {machine.call(request("B")).reply for request in (*four, Resume)} == {Refused(Error.CHECKPOINT_CONFLICT)}
    machine.call(Resume("A"))
    assert {machine.call(request("A")).reply for request in four} == {Refused(Error.STALE_CHECKPOINT)}


def test_the_one_checkpoint_is_a_run_of_the_deployment():
    walk = Walk(load("checkpoint.deployment").set(participants=1))
    for story, *phases, rows in grid("What happens")[1:]:
        for row in re.findall("`(.*?)`", rows):
            # The network may also duplicate a call, and then the walk has a choice.
            walk.steps.append(next(step for step in walk.enabled if row in step.rows))
        assert [walk.world[name].phase.name.lower() for name in ("controller", "agent", "session")] == phases, story
    assert walk.world["controller"].published and not walk.violated
