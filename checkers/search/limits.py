"""What ends a search early."""

import re
from contextlib import AbstractContextManager
from pathlib import Path
from types import FrameType

import psutil

from checkers.core.resources import peak_memory
from checkers.core.signals import alarm
from checkers.purity import is_in_spec
from fsm import FencepostError

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


class CutShort(Exception):
    """The search cannot go on. The message says why."""


class OutOfTime(BaseException):
    """It is raised inside a spec's own code, which should neither catch it nor be blamed for it."""


def time_limit(seconds: float) -> AbstractContextManager[bool]:
    """Stop a spec's function that does not return, where there are signals to do it with. This counts CPU time."""

    def stop(frame: FrameType | None) -> None:
        if frame and is_in_spec(frame):  # the search's own tables must stay whole
            raise OutOfTime

    return alarm(stop, seconds, 0.1, cpu=True)


def parse_size(text: str) -> int:
    """Bytes, from text such as `500M` or `1.5 GiB`."""
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]?)(?:i?b)?\s*", text.lower())
    if not match or not float(match[1]):
        raise FencepostError(f"{text!r} is not a size of memory; write it like 500M or 4G")
    return int(float(match[1]) * _UNITS[match[2]])


class MemoryLimit:
    """By default, three quarters of what the machine or the container has free, on top of what is in use."""

    def __init__(self, limit: int | None) -> None:
        self._process = psutil.Process()
        self._used, self._peak, self._leap = self._process.memory_info().rss, peak_memory(), 0
        self.limit = limit if limit is not None else self._used + _free_memory() * 3 // 4

    def room(self) -> int:
        return max(0, self.limit - int(self._process.memory_info().rss))

    def check(self, about_to_use: int = 0) -> None:
        used, peak = self._process.memory_info().rss, peak_memory()
        # Tables grow by doubling, so the next leap may be twice the largest so far. It may overshoot by a twentieth.
        self._leap = max(self._leap, (peak if peak > self._peak else used) - self._used)
        self._used, self._peak = used, peak
        if used + max(about_to_use, 2 * self._leap - self.limit // 20) > self.limit:
            raise CutShort(f"it reached the memory limit of {self.limit / 2**20:,.0f} MiB")


def _free_memory() -> int:
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.is_file() else ""
    return min(psutil.virtual_memory().available, int(limit) if limit.isdigit() else 2**63)
