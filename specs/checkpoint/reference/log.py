"""Control calls and their replies as JSON Lines, for `fencepost validate`. The token never reaches this layer."""

import asyncio
import itertools
import json
import time
from typing import Final, TextIO

from attrs import frozen

from specs.checkpoint.reference.wire import Endpoint, Json

FORMAT: Final = 1


class Log:
    """One file, shared by any number of participants. Each line is flushed, so a kill cuts off at most the last."""

    def __init__(self, file: TextIO, lease_grace_seconds: float = 600) -> None:
        self._file = file
        self.numbers = itertools.count(1)
        self.write({"format": FORMAT, "lease_grace_seconds": lease_grace_seconds})

    def write(self, entry: Json) -> None:
        self._file.write(json.dumps(entry, default=repr) + "\n")
        self._file.flush()

    def wrap(self, participant: str, endpoint: Endpoint) -> Endpoint:
        """The same endpoint, with its calls recorded under this name."""
        return _Logged(self, participant, endpoint)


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
