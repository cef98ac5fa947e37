"""One call to the policy model, under an admission that closes and opens at any time."""

import fsm
from fsm import Environment, Instance, System
from specs.checkpoint.session import faults
from specs.checkpoint.session import model as rows
from specs.checkpoint.session.admission import ADMISSION, governed
from specs.checkpoint.session.events import CheckUnused
from specs.checkpoint.session.properties.neighbours import HAS_INFERRED, OF_MODEL, PROGRESS_OF_CALL, SAVED_CUT


@fsm.spec("checkpoint.model", faults=faults.OF_MODEL)
def spec() -> System:
    """The model holds its replies during a checkpoint, and carries a generation prefix over to the replacement."""
    model, admission = Instance("model", rows.MODEL), Instance("admission", ADMISSION)
    calls = [rows.Generate(attempt, digest) for attempt in (0, 1) for digest in (SAVED_CUT.digest, "another request")]
    worker = [rows.Inferred("reply"), rows.InferenceFailed("error"), rows.Delivered()]
    checkpoint = [rows.PrefixSaved("new prefix"), rows.ExportCut(), CheckUnused(), rows.InstallCut(SAVED_CUT)]
    return System(
        [
            model,
            admission,
            PROGRESS_OF_CALL,
            HAS_INFERRED,
            *governed(model, admission),
            Environment(model, calls, name="agent"),
            Environment(model, [*worker, rows.Reopened()], name="shell"),
            Environment(model, checkpoint, name="control plane", when=lambda world, _: world[model].closed),
        ],
        OF_MODEL.properties,
        shares_tables=True,
    )
