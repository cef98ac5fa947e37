"""Finding out which operations an implementation has."""

import asyncio
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from checkers.checkpoint.participant.in_process import InProcess
from checkers.conformance.binding import Scene
from checkers.conformance.clock import Blocked, VirtualLoop
from checkers.conformance.history import show
from checkers.conformance.play import Pause
from checkers.conformance.virtual import REAL_SECONDS

OPTIONAL = ("restore", "retire", "forget", "release")  # a checkpoint can be taken without them
NONSENSE = "no_such_operation"


def leave_out_missing(binding: InProcess, make: Callable[[Pause], Awaitable[Any]]) -> None:
    """An operation is missing if it fails just as one that does not exist. Any other failure is a finding."""

    async def failure(operation: str, body: dict[str, Any]) -> str | None:
        implementation = await make(lambda *_, **__: asyncio.sleep(0))
        try:
            reply = await asyncio.wait_for(implementation.call(operation, body), binding.patience)
        except (Exception, SystemExit) as error:
            telling = isinstance(error, NotImplementedError) or operation in str(error)
            return f"{type(error)} {error}".replace(operation, "") if telling else None
        text, seen = show(reply), binding.observed(reply)
        # A bare "something went wrong" could hide a crash.
        telling = binding.is_refusal(seen) and (seen != {"error": "internal_error"} or operation in text)
        return text.replace(operation, "") if telling else None

    async def missing(directory: Path) -> list[str]:
        found = []
        for operation in OPTIONAL:
            action = next(request for request in binding.requests if request.operation == operation)
            body = binding.body(action, time.time(), Scene("", directory / "run"))
            if (how := await failure(operation, dict(body))) and how == await failure(NONSENSE, body):
                found.append(operation)
        return found

    # Code that blocks the loop is for the runs to report.
    with tempfile.TemporaryDirectory(prefix="fencepost-", ignore_cleanup_errors=True) as directory, suppress(Blocked):
        loop = VirtualLoop()
        loop.patient = False
        if lacking := loop.run(missing(Path(directory)), REAL_SECONDS * 4):
            binding.limit_to({"status", *(request.operation for request in binding.requests)}.difference(lacking))
            binding.notes = (*binding.notes, f"the implementation does not offer {', '.join(lacking)}")
