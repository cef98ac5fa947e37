"""A state of a whole system, and how properties read it."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar, overload

from fsm.errors import SpecError, unknown
from fsm.parts import Budget, Environment, Instance, Link, Monitor, Pending
from fsm.rows import S

T = TypeVar("T")

# ("machine", name), ("monitor", name), ("budget", name), ("link", source, target) or ("caller", target, name, n, k)
Address = tuple[Any, ...]


class Cells(Protocol):
    """A system state: one value for each address. A tuple will do; the fast search watches what is read."""

    def __getitem__(self, cell: int, /) -> Any: ...


class World:
    """A system state, read by part: `world[instance]`, `world[monitor]`, `world[channel]`, `world["name"]`."""

    __slots__ = ("_cells", "_where")

    def __init__(self, where: Mapping[object, Any], cells: Cells) -> None:
        self._where = where
        self._cells = cells

    @overload
    def __getitem__(self, part: Instance[S]) -> S: ...
    @overload
    def __getitem__(self, part: Monitor[T]) -> T: ...
    @overload
    def __getitem__(self, part: Budget) -> int | None: ...
    @overload
    def __getitem__(self, part: Link) -> tuple[Pending, ...]: ...
    @overload
    def __getitem__(self, part: Environment) -> tuple[Pending | None, ...]: ...
    @overload
    def __getitem__(self, part: str) -> Any: ...
    def __getitem__(self, part: Any) -> Any:
        """A machine's state, a monitor's value, what is left of a budget, or the calls under way."""
        if type(part) is Instance and (cell := self._where.get(part.name)) is not None:
            return self._cells[cell]  # by far the most common, so it goes first
        if isinstance(part, Environment):
            return tuple(self._cells[cell] for cell in self._where.get(id(part)) or self._find(part))
        if isinstance(part, Link):
            return self._cells[self._find((part.source, part.target))]
        return self._cells[self._find(part if isinstance(part, str) else part.name)]

    def _find(self, key: object) -> Any:
        try:
            return self._where[key]
        except KeyError:
            raise SpecError(unknown("part", str(key), (k for k in self._where if isinstance(k, str)))) from None
