"""One rollout's resources session, under an admission that closes and opens at any time."""

import fsm
from fsm import Environment, FencepostError, Instance, System, change
from fsm.edits import apply
from specs.checkpoint.session import faults
from specs.checkpoint.session import resources as rows
from specs.checkpoint.session.admission import ADMISSION, governed
from specs.checkpoint.session.environment import ASKED_OF_ALL
from specs.checkpoint.session.events import CloseSession, Retire, Seed, Verify
from specs.checkpoint.session.properties.neighbours import UNTOUCHED, of_resources
from specs.checkpoint.session.resources import RESOURCES, ExportSession, InstallSession, Mode, Resources

# Only here may a caller give up. Under fairness, that would pass a request that is stuck for one that has ended.
IMPATIENT = change(RESOURCES, "wait for reopen", wait=(rows.reopened, rows.abandoned))


@fsm.spec("checkpoint.resources", faults=faults.OF_RESOURCES)
def spec(requests: int = 2, mode: str = "exported", replay_verify: bool = True) -> System:
    """Two attempts send a resources server any request at any time, with up to `requests` of them under way."""
    if mode not in (modes := [each.value for each in Mode]):
        raise FencepostError(f"checkpoint.resources: size 'mode' must be one of {', '.join(modes)}, not {mode!r}")
    initial = Resources(mode=Mode(mode), replay_verify=replay_verify)
    resources = Instance("resources", apply([IMPATIENT], RESOURCES), initial)
    admission = Instance("admission", ADMISSION)
    calls = [call for n in (0, 1) for call in (Seed(n), Verify(n), Verify(n, close_follows=True), CloseSession(n))]
    agent = Environment(resources, calls, name="agent", waiting=requests)
    return System(
        [
            resources,
            admission,
            UNTOUCHED,
            *governed(resources, admission),
            agent,
            Environment(
                resources, [ExportSession(), InstallSession(0), Retire(0), *ASKED_OF_ALL], name="control plane"
            ),
        ],
        of_resources(agent),
        shares_tables=True,
    )
