"""The events and envelopes that the toolkit itself defines."""

from typing import Any

from attrs import field, frozen

from fsm.values import Id


@frozen
class Own:
    """A step that a machine takes by itself. Such rows do not compete: each may fire whenever it matches."""

    row: str


@frozen
class To:
    """An output for one neighbour. A bare event goes to every linked neighbour that has a row for it."""

    target: Id = field(converter=Id)
    event: Any


@frozen
class Call:
    """An output for one neighbour, which comes back as a Reply or a Timeout."""

    target: Id = field(converter=Id)
    event: Any


@frozen
class Reply:
    """The answer to a Call."""

    sender: Id
    call: Any
    value: Any


@frozen
class Timeout:
    """The caller gave up on a Call, which may or may not have been carried out."""

    target: Id
    call: Any


@frozen
class Crashed:
    """What properties and monitors see as the event of a crash. No row takes it."""
