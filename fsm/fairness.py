"""What a property of runs may assume of the order in which steps are taken."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from attrs import frozen

from fsm.errors import SpecError
from fsm.parts import Instance, names_of
from fsm.values import Id

Machines: TypeAlias = Instance[Any] | str | Iterable[Instance[Any] | str]


@frozen(init=False)
class Fairness:
    """An assumption that a machine does not put off a group of rows for ever.

    It holds apart for each waiting call and each message, and for `each_choice` if it says so. With no rows named, it
    covers all that the machine begins itself: not a request of the environment, nor what reaches it over a direct
    link. A loss, a crash and a step that changes nothing satisfy no fairness.

    Of a list of machines it speaks `together`: any of the rows in any of them, for any call or message, satisfies it.
    A row of one of them alone is named `machine: row`.
    """

    instances: tuple[Id, ...]
    rows: tuple[str, ...]
    together: bool
    each_choice: bool

    def __init__(self, instance: Machines, *rows: str, each_choice: bool = False) -> None:
        if not all(isinstance(row, str) for row in rows):
            raise SpecError("fairness takes a machine, or a list of machines, and then the names of rows")
        self.__attrs_init__(names_of(instance), rows, not isinstance(instance, Instance | str), each_choice)

    def __str__(self) -> str:
        who = ", ".join(self.instances) + " together" * self.together
        rows = ", ".join(self.rows) or f"{'their' if self.together else 'its'} own steps"
        return f"{type(self).__name__.lower()} fairness for {who}: {rows}{', for each choice' * self.each_choice}"

    @property
    def instance(self) -> Id:
        return self.instances[0]


def covers(fair: Fairness, instance: str, row: str) -> bool:
    """Whether an assumption names this row of this machine."""
    return instance in fair.instances and (row in fair.rows or f"{instance}: {row}" in fair.rows)


class Weak(Fairness):
    """If one of the rows stays possible, one of them fires in the end."""


class Strong(Fairness):
    """If one of the rows is possible again and again, one of them fires in the end."""
