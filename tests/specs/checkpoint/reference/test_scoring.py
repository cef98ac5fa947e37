"""One case for each rule of the argument comparison."""

import itertools
import json
import random

import pytest

from specs.checkpoint.reference.scoring import Comparison, Malformed, UnreadableExpectation, score

MESSAGE = {"type": "message", "content": "Hello."}
TEXT = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Something else."}]}
TYPE, VALUE = "ARGUMENT_VALUE_TYPE_DIFFERENT", "ARGUMENT_VALUE_DIFFERENT"
KEYS, LENGTH = "ARGUMENT_OBJECT_KEYS_DIFFERENT", "ARGUMENT_LIST_LENGTH_DIFFERENT"
ONE, BATCH, COUNT = "EXPECTED_TOOL_CALL", "EXPECTED_TOOL_CALL_BATCH", "FUNCTION_CALL_BATCH_LENGTH_DIFFERENT"


def call(name="f", **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


def batch(calls):
    return {"type": "function_call_batch", "calls": list(calls)}


def scored(expected, output, **settings):
    result = score(expected, {"output": list(output)}, Comparison(**settings))
    return result.reward, result.category.name


@pytest.mark.parametrize(
    ("expected", "output", "result"),
    [
        (MESSAGE, [], (0, "NO_ACTION_FOUND")),
        (call(), [{"type": "reasoning"}], (0, "NO_ACTION_FOUND")),
        (MESSAGE, [TEXT | {"role": "user"}], (0, "NO_ACTION_FOUND")),
        (MESSAGE, [TEXT | {"content": [{"type": "refusal"}]}], (0, "NO_ACTION_FOUND")),
        (MESSAGE, [TEXT], (1, "EXPECTED_CHAT_MESSAGE_FOUND")),
        (MESSAGE, [call()], (0, "NO_EXPECTED_CHAT_MESSAGE")),
        (MESSAGE, [TEXT, call()], (0, "NO_EXPECTED_CHAT_MESSAGE")),
        (call(), [TEXT], (0, "NO_EXPECTED_TOOL_CALL")),
        (batch([call(), call()]), [TEXT], (0, "NO_EXPECTED_TOOL_CALL")),
        (call(), [TEXT, call()], (1, ONE)),
        (batch([call()]), [call()], (1, ONE)),
        (call(), [call("g") | {"arguments": "{"}], (0, "UNEXPECTED_TOOL")),
        (call(), [call() | {"arguments": "{"}], (0, "ARGUMENTS_DECODE_ERROR")),
        (call(), [call() | {"arguments": "[" * 100_000}], (0, "ARGUMENTS_DECODE_ERROR")),
    ],
)
def test_kinds_of_action(expected, output, result):
    assert scored(expected, output) == result


def test_expected_arguments_that_are_not_json_are_the_tasks_mistake():
    with pytest.raises(UnreadableExpectation, match="expected arguments of 'f' are not JSON"):
        scored(call() | {"arguments": "{"}, [call()])


@pytest.mark.parametrize(
    ("expected", "actual", "category"),
    [
        ("1", 1, TYPE),
        (1, 1.0, TYPE),
        (1.0, 1, TYPE),
        (None, 0, TYPE),
        ([], {}, TYPE),
        (1, True, ONE),
        (0, True, VALUE),
        (True, 1, TYPE),
        ({"a": 1}, {"a": 1, "b": 2}, KEYS),
        ({"a": 1, "b": 2}, {"a": 1}, KEYS),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, ONE),
        ([1], [1, 1], LENGTH),
        ([1, 2], [2, 1], VALUE),
        ({"a": [[1]], "b": 1}, {"b": "1", "a": [[]]}, LENGTH),  # depth first, in the expected order
        ([{"a": 1}, 1], [{"a": 2}, "1"], VALUE),
        (1.0, 1.0000009, ONE),
        (1.0, 1.0000011, VALUE),
        (1, 2, VALUE),
        (True, False, VALUE),
        (None, None, ONE),
        ("Paris", "Paris", ONE),
        ("Paris", "paris", VALUE),
        ("Paris", "Paris ", VALUE),
        ("Paris", "Paris France", VALUE),
        ("Paris France", "Paris", VALUE),
        ("Paris France", "FRANCE\n paris", ONE),
        ("Paris France", "Rome Italy", VALUE),
    ],
)
def test_values(expected, actual, category):
    assert scored(call(x=expected), [call(x=actual)]) == (category == ONE, category)


@pytest.mark.parametrize(("threshold", "category"), [(0.5, VALUE), (0.51, ONE)])
def test_floats_must_differ_by_strictly_less_than_the_threshold(threshold, category):
    assert scored(call(x=1.0), [call(x=1.5)], floating_point_comparison_threshold=threshold)[1] == category


@pytest.mark.parametrize(
    ("expected", "actual", "similarity"),
    [("a b", "a b", 0.5), ("a b", "a c", 0.25), ("a a b", "a a a a c", 0.25), ("a b", "c d", 0.0)],
)
def test_similarity_is_the_multiset_overlap_over_the_sum_of_the_word_counts(expected, actual, similarity):
    for threshold, category in [(similarity, ONE), (similarity + 0.001, VALUE)]:
        assert scored(call(x=expected), [call(x=actual)], word_count_similarity_threshold=threshold)[1] == category


ON = {"parallel_tool_call_rewarding": True}
SUBSET, SUPERSET = ON | {"allow_subset": True}, ON | {"allow_superset": True}
FRACTIONAL, F1 = ({"parallel_tool_call_reward_mode": mode} for mode in ("fractional", "f1"))


@pytest.mark.parametrize(
    ("expected", "actual", "settings", "result"),
    [
        ("ab", "ba", {}, (1, BATCH)),
        ("a", "xa", {}, (1, ONE)),
        ("ab", "bxa", {}, (1, BATCH)),
        ("ab", "a", {}, (0, COUNT)),
        ("aa", "ax", {}, (0, "UNEXPECTED_TOOL")),
        ("ab", "a", {"allow_subset": True} | FRACTIONAL, (0, COUNT)),
        ("ab", "ba", ON, (1, BATCH)),
        ("ab", "ax", ON, (0, "UNEXPECTED_TOOL")),
        ("ab", "x", SUPERSET | FRACTIONAL, (0, COUNT)),
        ("ab", "abx", SUBSET | FRACTIONAL, (0, COUNT)),
        ("ab", "b", SUBSET, (1, BATCH)),
        ("abc", "bx", SUBSET, (0, "UNEXPECTED_TOOL")),
        ("ab", "abx", SUPERSET, (1, BATCH)),
        ("abcd", "abcx", ON | FRACTIONAL, (0.75, "UNEXPECTED_TOOL")),
        ("abcd", "ax", SUBSET | FRACTIONAL, (0.5, "UNEXPECTED_TOOL")),
        ("ab", "axyz", SUPERSET | FRACTIONAL, (0.5, "UNEXPECTED_TOOL")),
        ("ab", "ab", ON | F1, (1, BATCH)),
        ("abc", "a", SUBSET | F1, (0.5, COUNT)),
        ("a", "axy", SUPERSET | F1, (0.5, COUNT)),
    ],
)
def test_batches(expected, actual, settings, result):
    assert scored(batch(map(call, expected)), map(call, actual), **settings) == result


def test_a_batch_is_blamed_on_the_first_unmatched_calls_first_failure_against_its_own_name():
    expected = batch([call("a"), call("b", x=1), call("c", x=1)])
    assert scored(expected, [call("c", x=2), call("a"), call("b", x="1"), call("b")]) == (0, TYPE)


def test_the_call_with_fewer_fits_is_matched_first_which_decides_the_category():
    # Both of the actual calls that fit the first expected call are the only fit of a later one.
    expected = batch([call(x=1.0), call(x=0.0), call(x=2.0)])
    actual = [call(x=0.5), call(x=1.5), call(x="1")]
    assert scored(expected, actual, floating_point_comparison_threshold=0.6) == (0, TYPE)


def by_brute_force(failures):
    """The reward and category, from what each expected call scores alone against each actual one."""
    size = len(failures)
    turns = sorted(range(size), key=lambda each: (failures[each].count(ONE), each))
    matchings = [
        {each for each in range(size) if failures[each][partners[each]] == ONE}
        for partners in itertools.permutations(range(size))
    ]
    matched = max(matchings, key=lambda matching: (len(matching), [each in matching for each in turns]))
    if len(matched) == size:
        return 1, BATCH
    blamed = failures[min(set(range(size)) - matched)]
    return len(matched) / size, next((f for f in blamed if f not in (ONE, "UNEXPECTED_TOOL")), "UNEXPECTED_TOOL")


def test_random_batches_score_as_the_rule_stated_by_brute_force():
    chance, settings = random.Random(0), {"floating_point_comparison_threshold": 1.5} | ON | FRACTIONAL
    choices = [call(x=float(x)) for x in range(5)] * 2 + [call(x="1"), call(y=1), call("g")]
    for _ in range(400):
        size = chance.randint(2, 5)
        expected, actual = (chance.choices(choices, k=size) for _ in range(2))
        failures = [[scored(each, [made], **settings)[1] for made in actual] for each in expected]
        assert scored(batch(expected), actual, **settings) == by_brute_force(failures), (expected, actual)


def test_the_matching_is_as_large_as_any():
    chance = random.Random(0)
    for _ in range(200):
        expected, actual = ([chance.randrange(8) for _ in range(4)] for _ in range(2))
        best = max(
            sum(abs(e - a) <= 1 for e, a in zip(expected, order, strict=True))
            for order in itertools.permutations(actual)
        )
        wanted, made = ([call(x=float(x)) for x in each] for each in (expected, actual))
        assert scored(batch(wanted), made, floating_point_comparison_threshold=1.5, **ON, **FRACTIONAL)[0] == best / 4


@pytest.mark.parametrize(
    ("expected", "response", "cause"),
    [
        (None, {"output": []}, "expected_action must be an object whose 'type'"),
        ({"type": "dance"}, {"output": []}, "not 'dance'"),
        (batch([]), {"output": []}, "at least one call"),
        (call() | {"arguments": {}}, {"output": []}, "'arguments' is a string"),
        (MESSAGE, {}, "response must be an object whose 'output' is a list"),
        (MESSAGE, {"output": [1]}, "every item of response.output"),
    ],
)
def test_malformed_input_is_refused_with_its_cause(expected, response, cause):
    with pytest.raises(Malformed, match=cause):
        score(expected, response, Comparison())
