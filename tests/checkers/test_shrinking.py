"""The one shrinker, on runs of numbers."""

from checkers.core.shrinking import shrink


def shrunk(run, fails, variants=lambda run: (), is_spent=lambda: False, weight=len):
    return list(shrink(run, lambda each: each if fails(each) else None, variants, is_spent, weight))


def test_only_the_steps_that_matter_are_left():
    assert shrunk(range(200), lambda run: {3, 70, 199} <= {*run}) == [3, 70, 199]


def test_two_steps_that_need_each_other_go_together():
    assert shrunk([1, 2, 3, 4, 5], lambda run: {2, 3, 5} <= {*run} and (1 in run) == (4 in run)) == [2, 3, 5]


def test_a_variant_is_taken_only_if_it_is_lighter():
    def neighbours(run):
        return [[run[0] + 1], [run[0] - 1]]

    assert shrunk([0, 9], lambda run: sum(run) >= 4, neighbours, weight=lambda run: (len(run), sum(run))) == [4]


def test_nothing_is_played_once_the_budget_is_spent():
    played = []
    assert len(shrunk(range(64), lambda run: played.append(run) or 63 in run, is_spent=lambda: len(played) >= 2)) == 32
    assert len(played) == 2
