"""One rollout's resources session, under an admission that closes and opens at any time."""

import fsm
from fsm import Environment, FencepostError, Instance, System
from specs.checkpoint.session import faults
from specs.checkpoint.session.admission import ADMISSION, governed
from specs.checkpoint.session.events import CloseSession, Retire, Seed, Verify
from specs.checkpoint.session.properties.neighbours import OF_RESOURCES
from specs.checkpoint.session.resources import RESOURCES, ExportSession, InstallSession, Mode, Resources


@fsm.spec("checkpoint.resources", faults=faults.OF_RESOURCES)
def spec(requests: int = 2, mode: str = "exported", replay_verify: bool = True) -> System:
    """Two attempts send a resources server any request at any time, with up to `requests` of them under way."""
    if mode not in (modes := [each.value for each in Mode]):
        raise FencepostError(f"checkpoint.resources: size 'mode' must be one of {', '.join(modes)}, not {mode!r}")
    resources = Instance("resources", RESOURCES, Resources(mode=Mode(mode), replay_verify=replay_verify))
    admission = Instance("admission", ADMISSION)
    calls = [call for n in (0, 1) for call in (Seed(n), Verify(n), Verify(n, close_follows=True), CloseSession(n))]
    return System(
        [
            resources,
            admission,
            *governed(resources, admission),
            Environment(resources, calls, name="agent", waiting=requests),
            Environment(resources, [ExportSession(), InstallSession(0), Retire(0)], name="control plane"),
        ],
        OF_RESOURCES,
        shares_tables=True,
    )
