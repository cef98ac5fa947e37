"""What counts as reading something outside the state, and what does not."""

import asyncio
import cProfile
import gc
import importlib
import logging
import os
import random
import secrets
import sys
import threading
import time
import uuid
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from random import Random, SystemRandom
from time import monotonic as tick
from types import SimpleNamespace

import numpy as np
import pytest

from checkers.purity.outside import noticing

DICE, NUMPY_DICE, NOW = Random(1), np.random.default_rng(1), partial(datetime.now, UTC)
HOLDER = SimpleNamespace(dice=np.random.RandomState(1), draw=partial(random.random))


def noticed(*functions):
    found = []
    with noticing(lambda what, frame: found.append((what, frame.f_code))):
        for function in functions:
            function()
    return found


READS = {
    "a random number": [
        lambda: random.random(),
        lambda: random.choice("ab"),
        lambda: DICE.randrange(5),
        lambda: Random().random(),
        lambda: SystemRandom(1).random(),
        lambda: secrets.token_hex(),
        lambda: os.urandom(1),
        lambda: uuid.uuid4(),
        lambda: np.random.rand(),
        lambda: np.random.default_rng().random(),
        lambda: NUMPY_DICE.integers(3),
        lambda: HOLDER.dice.rand(),
        lambda: HOLDER.draw(),
    ],
    "the clock": [
        lambda: time.time(),
        lambda: tick(),
        lambda: time.perf_counter_ns(),
        lambda: time.process_time(),
        lambda: time.localtime(),
        lambda: time.strftime("%H"),
        lambda: datetime.now(UTC),
        lambda: datetime.today(),
        lambda: date.today(),
        lambda: NOW(),
    ],
    "the environment": [lambda: os.getenv("A"), lambda: "A" in os.environ, lambda: dict(os.environ)],
    "the process id": [lambda: os.getpid()],
    "a file": [lambda: Path(__file__).read_text(), lambda: os.path.exists(__file__)],
}


@pytest.mark.parametrize(("what", "read"), [(what, read) for what, reads in READS.items() for read in reads])
def test_each_read_is_noticed_every_time_with_the_frame_that_made_it(what, read):
    assert set(noticed(read)) == {(what, read.__code__)}
    assert len(noticed(*[read] * 5)) >= 5


def test_a_uuid_of_the_time_is_noticed():
    assert noticed(lambda: uuid.uuid1(node=1))


def seeded_by_a_helper():
    def make():
        return Random(3)

    dice, later, theirs = make(), Random(), np.random.default_rng(3)
    later.seed("x")
    return [dice.random() + later.choice([1, 2]) + theirs.random() for _ in range(2)]


def log():
    logger = logging.Logger("own")
    logger.addHandler(handler := logging.StreamHandler())
    handler.addFilter(lambda record: time.time() < 0)
    logger.error("x")


def warn():
    with warnings.catch_warnings(record=True):
        warnings.simplefilter("always")
        warnings.warn("x", stacklevel=1)


@pytest.mark.parametrize(
    "pure",
    [
        lambda: Random(3).random(),
        seeded_by_a_helper,
        log,
        warn,
        lambda: time.strftime("%H", time.gmtime(5)),
        lambda: datetime(2000, 1, 1).time().strftime("%H"),
        lambda: importlib.reload(importlib.import_module("colorsys")),
        lambda: threading.Semaphore(0).acquire(timeout=0.001),
        lambda: asyncio.run(asyncio.sleep(0.001)),
    ],
)
def test_what_is_no_read(pure):
    assert noticed(pure, pure) == []


def test_a_seeded_generator_that_outlives_its_call_is_noticed():
    kept = {}

    def draw():
        if not kept:
            kept["dice"] = Random(1)
        return kept["dice"].random()

    assert len(noticed(draw, draw, draw)) == 2


def test_the_time_of_a_loop_counts_when_the_user_asks_for_it():
    async def ask():
        await asyncio.sleep(0.001)
        return asyncio.get_running_loop().time()

    assert noticed(lambda: asyncio.run(ask())) == [("the clock", ask.__code__)]


def test_callbacks_of_the_garbage_collector_do_not_count():
    times = []
    gc.callbacks.append(lambda *_: times.append(time.time()))
    try:
        assert noticed(lambda: gc.collect(0)) == [] and times
    finally:
        gc.callbacks.pop()


def test_the_inner_context_replaces_the_outer_and_a_profiler_is_put_back():
    inner = []
    with cProfile.Profile():
        before = sys.getprofile()
        outer = noticed(lambda: inner.extend(noticed(lambda: time.time())), lambda: os.getpid())
        assert sys.getprofile() is before
    assert [what for what, _ in inner + outer] == ["the clock", "the process id"]


def test_an_error_from_the_report_cannot_be_swallowed():
    def report(what, frame):
        raise LookupError(what)

    with pytest.raises(LookupError, match="the clock"), noticing(report), suppress(LookupError):
        time.time()
    assert sys.getprofile() is None
