"""The figures and labels on the protocol's pages are those of the specs."""

import re
from collections import defaultdict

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


def test_each_race_and_hole_lists_what_covers_it():
    covers = defaultdict(set)
    for spec in SPECS:
        for fault in spec.faults:
            for label in re.findall(r"\((R\d+)\)", fault.sentence):
                covers[label].add(fault.name)
        for gap in spec.system.gaps:
            covers[gap.because.partition(":")[0]].add(gap.property.name)
    page = (DOCS / "checkpoint.md").read_text("utf-8")
    rows = re.findall(r"^\| ([RH]\d+) \|[^|]+\|([^|]+)\|", page, re.MULTILINE)
    assert [label for label, _ in rows] == [*(f"R{n}" for n in range(1, 26)), *(f"H{n}" for n in range(1, 16))]
    assert {label: set(re.findall(r"`([\w-]+)`", names)) for label, names in rows} == covers
