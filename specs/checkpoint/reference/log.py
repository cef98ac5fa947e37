"""Control calls and their replies as JSON Lines, for `fencepost validate`. The token never reaches this layer."""

import asyncio
import itertools
import json
import logging
import time
from typing import Final, TextIO

from attrs import frozen

from fsm import FencepostError
from specs.checkpoint.reference.plane import ControlPlane
from specs.checkpoint.reference.wire import Endpoint, Json

__all__ = ["Log"]

FORMAT: Final = 1


logger = logging.getLogger(__name__)


class Log:
    """One file, shared by any number of participants. Each line is flushed, so a kill cuts off at most the last.

    `ordered` tells `validate` that nothing is awaited between the move that decides a reply and its line. Once a write
    fails, `error` has the cause and nothing more is written: the calls go on, and the file has no hole.
    """

    def __init__(self, file: TextIO, lease_grace_seconds: float = 600, *, ordered: bool = True) -> None:
        self._file, self._ordered = file, ordered
        self.numbers = itertools.count(1)
        self.error: OSError | None = None
        self._append({"format": FORMAT, "lease_grace_seconds": lease_grace_seconds, "ordered": ordered})

    def write(self, entry: Json) -> None:
        if self.error is None:
            try:
                self._append(entry)
            except OSError as error:
                self.error = error
                logger.error("the call log ends here, since it cannot be written: %s", error)

    def wrap(self, participant: str, endpoint: Endpoint) -> Endpoint:
        """The same endpoint, with its calls recorded under this name."""
        if self._ordered and not isinstance(getattr(endpoint.call, "__self__", None), ControlPlane):
            kind = type(endpoint).__name__
            raise FencepostError(f"an ordered log wraps a ControlPlane; to wrap a {kind}, pass ordered=False")
        return _Logged(self, participant, endpoint)

    def _append(self, entry: Json) -> None:
        self._file.write(json.dumps(entry, default=repr) + "\n")
        self._file.flush()


@frozen
class _Logged:
    log: Log
    participant: str
    endpoint: Endpoint

    async def call(self, operation: str, body: Json | None = None) -> Json:
        number = next(self.log.numbers)
        self._write(number, operation=operation, body=body or {})
        try:
            reply = await self.endpoint.call(operation, body)
        except asyncio.CancelledError:
            self._write(number, cancelled=True)
            raise
        self._write(number, reply=reply)
        return reply

    def _write(self, number: int, **fields: object) -> None:
        self.log.write({"time": time.time(), "participant": self.participant, "call": number, **fields})
