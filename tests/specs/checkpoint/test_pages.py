"""The figures and names on the protocol's pages are those of the specs."""

import re

import pytest

from checkers import check, load, load_all
from tests.docs.manual import DOCS
from tests.specs.results import checked

SPECS = load_all("checkpoint")
PAGES = "".join((DOCS / f"{name}.md").read_text("utf-8") for name in ("checkpoint", "participant", "session"))


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_the_sizes_and_the_count_of_states_stand_once(spec):
    (row,) = re.findall(rf"^\| `{spec.name}` \|.*", PAGES, re.MULTILINE)
    assert dict(re.findall(r"`(\w+)=(\w+)`", row)) == {name: str(size) for name, size in spec.sizes.items()}
    states = f" {checked(spec.name).states:,} "
    assert row.endswith(f"|{states}|") and PAGES.count(states) == 1


@pytest.mark.slow
def test_the_deep_setting_is_proved():
    result = check(load("checkpoint.deployment").set(ids=3, failures=1))
    assert result.holds and result.states >= 10_000_000
    assert f"`--set ids=3 --set failures=1`, proves {result.states:,} states" in PAGES


def test_the_races_and_holes_name_real_faults_and_every_gap():
    section = (DOCS / "checkpoint.md").read_text("utf-8").partition("## Races and holes")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`([\w-]+)`", " ".join(re.findall(r"^\|[^|]+\|([^|]+)\|", section, re.MULTILINE))))
    gaps = {name for spec in SPECS for name in spec.system.gap_names}
    assert gaps <= listed <= gaps | {fault.name for spec in SPECS for fault in spec.faults}
