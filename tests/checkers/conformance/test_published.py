"""Published bugs are found in the releases that had them, with no random run, and so on every seed."""

import pytest

from tests.checkers.conformance.releases import BUGS, conform, installed, steps_to_hang

pytestmark = pytest.mark.slow
UNHURRIED = "--seconds", "600", "--examples"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("releases")


@pytest.mark.parametrize(("package", "broken", "mended", "make", "spec", "options", "step"), BUGS)
def test_the_bug_is_found_and_its_fix_passes(folder, package, broken, mended, make, spec, options, step):
    found = conform(installed(folder, package, broken), make, spec, *UNHURRIED, "0", *options)
    assert steps_to_hang(found, step) in range(1, 9), found
    passed = conform(installed(folder, package, mended), make, spec, *UNHURRIED, "20", *options)
    assert passed["verdict"] == "holds", passed


@pytest.mark.parametrize(
    ("make", "contract", "options", "verdict"),
    [
        ("anyio_lock", "lock", [], "holds"),
        ("anyio_semaphore", "semaphore", [], "holds"),
        ("anyio_limiter_in_blocks", "semaphore", [], "holds"),
        ("anyio_event", "event", ["--operations", "wait,set"], "holds"),
        ("anyio_stream", "queue", [], "violated"),  # Task.cancel, just after an item was handed over, loses it
    ],
)
def test_anyio_against_the_contracts(folder, make, contract, options, verdict):
    options = [*options, "--set", "waiting=2", "--cancel", *UNHURRIED, "20"]
    result = conform(installed(folder, "anyio", "4.16.0"), make, f"contracts.{contract}", *options)
    assert result["verdict"] == verdict, result
