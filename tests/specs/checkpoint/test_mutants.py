"""The properties notice when a row of one of the three lifecycles is deleted."""

import pytest

from checkers import load, mutate

LIFECYCLES = ["participant", "controller", "session"]


@pytest.mark.parametrize("name", LIFECYCLES)
def test_the_table_is_total(name):
    assert [bool(table.total) for table in load(f"checkpoint.{name}").system.tables if table.name == name] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("name", LIFECYCLES)
def test_nine_in_ten_deletions_are_caught_and_the_rest_have_reasons(name):
    score = mutate(load(f"checkpoint.{name}"), tables=name, deletions=True)
    assert score.verdict == "holds", str(score)
    assert score.caught >= 0.9 * score.mutants, str(score)
