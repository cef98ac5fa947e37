"""Scoring a model's response by comparing its tool calls with the expected ones, as NeMo Gym 0.7.0 does."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, Literal

from attrs import asdict, fields_dict, frozen

from fsm.errors import unknown

__all__ = ["Category", "Comparison", "Malformed", "Score", "UnreadableExpectation", "score"]


class Category(Enum):
    """Why a response got its reward."""

    NO_ACTION_FOUND = auto()
    EXPECTED_CHAT_MESSAGE_FOUND = auto()
    NO_EXPECTED_CHAT_MESSAGE = auto()
    NO_EXPECTED_TOOL_CALL = auto()
    UNEXPECTED_TOOL = auto()
    ARGUMENTS_DECODE_ERROR = auto()
    ARGUMENT_VALUE_TYPE_DIFFERENT = auto()
    ARGUMENT_OBJECT_KEYS_DIFFERENT = auto()
    ARGUMENT_LIST_LENGTH_DIFFERENT = auto()
    ARGUMENT_VALUE_DIFFERENT = auto()
    FUNCTION_CALL_BATCH_LENGTH_DIFFERENT = auto()
    EXPECTED_TOOL_CALL = auto()
    EXPECTED_TOOL_CALL_BATCH = auto()


@frozen
class Comparison:
    """The settings that upstream calls `tool_call_comparator_config`, under the same names."""

    word_count_similarity_threshold: float = 0.1
    floating_point_comparison_threshold: float = 1e-6
    parallel_tool_call_rewarding: bool = False
    allow_subset: bool = False
    allow_superset: bool = False
    parallel_tool_call_reward_mode: Literal["binary_strict", "fractional", "f1"] = "binary_strict"

    def __attrs_post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name.endswith("_threshold"):
                valid, wanted = type(value) in (int, float) and value >= 0, "a number, 0 or more"
            elif name.endswith("_mode"):
                valid, wanted = value in ("binary_strict", "fractional", "f1"), "binary_strict, fractional or f1"
            else:
                valid, wanted = isinstance(value, bool), "true or false"
            if not valid:
                raise ValueError(f"{name} must be {wanted}, not {value!r:.80}")

    @classmethod
    def from_json(cls, settings: object) -> "Comparison":
        """Raises ValueError, with the cause, for anything but an object of valid settings."""
        if not isinstance(settings, dict):
            raise ValueError(f"expected an object, not {settings!r:.80}")
        for name in settings.keys() - fields_dict(cls):
            raise ValueError(unknown("setting", name, fields_dict(cls)))
        return cls(**settings)


@frozen
class Score:
    reward: float
    category: Category


@frozen
class ToolCall:
    name: str
    arguments: str


class Malformed(ValueError):
    """The expected action or the response does not have the shape of one."""


class UnreadableExpectation(ValueError):
    """The expected arguments are not JSON: a mistake in the task, which no response can be blamed for."""


def score(expected_action: object, response: object, settings: Comparison) -> Score:
    """The reward of a Responses API `response`, and its category."""
    expected = _expected_calls(expected_action)
    output = _objects(_member(response, "output", list, "response"), "response.output")
    actual = [_call(item, "a function_call of the response") for item in output if item.get("type") == "function_call"]
    if not actual and not any(map(_is_assistant_text, output)):
        return Score(0.0, Category.NO_ACTION_FOUND)
    if not expected and not actual:
        return Score(1.0, Category.EXPECTED_CHAT_MESSAGE_FOUND)
    if not expected or not actual:
        return Score(0.0, Category.NO_EXPECTED_CHAT_MESSAGE if actual else Category.NO_EXPECTED_TOOL_CALL)
    if len(expected) == len(actual) == 1:
        failure = _call_failure(expected[0], actual[0], settings)
        return Score(0.0, failure) if failure else Score(1.0, Category.EXPECTED_TOOL_CALL)
    return _score_batch(expected, actual, settings)


def _score_batch(expected: Sequence[ToolCall], actual: Sequence[ToolCall], settings: Comparison) -> Score:
    wanted, made = len(expected), len(actual)
    parallel = settings.parallel_tool_call_rewarding
    if parallel and made != wanted and not (settings.allow_subset if made < wanted else settings.allow_superset):
        return Score(0.0, Category.FUNCTION_CALL_BATCH_LENGTH_DIFFERENT)

    failures = [[_call_failure(each, call, settings) for call in actual] for each in expected]
    matched = _match([[index for index, failure in enumerate(row) if failure is None] for row in failures])
    required = min(wanted, made) if parallel and settings.allow_subset else wanted
    reward = {
        "binary_strict": float(len(matched) == required),
        "fractional": len(matched) / required,
        "f1": 2 * len(matched) / (wanted + made),
    }[settings.parallel_tool_call_reward_mode if parallel else "binary_strict"]

    if reward == 1:
        return Score(reward, Category.EXPECTED_TOOL_CALL if wanted == 1 else Category.EXPECTED_TOOL_CALL_BATCH)
    if len(matched) in (wanted, made):
        return Score(reward, Category.FUNCTION_CALL_BATCH_LENGTH_DIFFERENT)
    unmatched = next(row for index, row in enumerate(failures) if index not in matched)
    of_same_name = (failure for failure in unmatched if failure not in (None, Category.UNEXPECTED_TOOL))
    return Score(reward, next(of_same_name, None) or Category.UNEXPECTED_TOOL)


def _match(fits: Sequence[Sequence[int]]) -> dict[int, int]:
    """A largest one-to-one matching of expected calls to the actual calls that fit them.

    Those with the fewest fits have their turn first, and one that has a partner is never left without.
    """
    partner: dict[int, int] = {}
    owner: dict[int, int] = {}
    for start in sorted(range(len(fits)), key=lambda each: len(fits[each])):
        # Breadth first along alternating paths, until one ends at an actual call that nobody has.
        came_from: dict[int, int] = {}
        queue, free = [start], None
        for expected in queue:
            reached = [actual for actual in fits[expected] if actual not in came_from]
            came_from.update(dict.fromkeys(reached, expected))
            if (free := next((actual for actual in reached if actual not in owner), None)) is not None:
                break
            queue.extend(owner[actual] for actual in reached)
        while free is not None:
            expected = owner[free] = came_from[free]
            partner[expected], free = free, partner.get(expected)
    return partner


def _call_failure(expected: ToolCall, actual: ToolCall, settings: Comparison) -> Category | None:
    if expected.name != actual.name:
        return Category.UNEXPECTED_TOOL
    try:
        given = json.loads(actual.arguments)
    except (ValueError, RecursionError):
        return Category.ARGUMENTS_DECODE_ERROR
    try:
        wanted = json.loads(expected.arguments)
    except (ValueError, RecursionError) as error:
        raise UnreadableExpectation(f"the expected arguments of {expected.name!r} are not JSON: {error}") from None
    return _value_failure(wanted, given, settings)


def _value_failure(expected: Any, actual: Any, settings: Comparison) -> Category | None:
    """The first mismatch, depth first in the expected value's order."""
    pending = [(expected, actual)]
    while pending:
        expected, actual = pending.pop()
        if not isinstance(actual, type(expected)):  # so `true` passes for `1`, but not `1` for `true`
            return Category.ARGUMENT_VALUE_TYPE_DIFFERENT
        if isinstance(expected, dict):
            if expected.keys() != actual.keys():
                return Category.ARGUMENT_OBJECT_KEYS_DIFFERENT
            pending += [(expected[key], actual[key]) for key in reversed(expected)]
        elif isinstance(expected, list):
            if len(expected) != len(actual):
                return Category.ARGUMENT_LIST_LENGTH_DIFFERENT
            pending += zip(reversed(expected), reversed(actual), strict=True)
        elif not _alike(expected, actual, settings):
            return Category.ARGUMENT_VALUE_DIFFERENT
    return None


def _alike(expected: Any, actual: Any, settings: Comparison) -> bool:
    if isinstance(expected, float):
        return bool(abs(expected - actual) < settings.floating_point_comparison_threshold)
    if isinstance(expected, str):
        wanted, given = (Counter(text.lower().split()) for text in (expected, actual))
        if min(wanted.total(), given.total()) >= 2:
            similarity = (wanted & given).total() / (wanted.total() + given.total())
            return similarity >= settings.word_count_similarity_threshold
    return bool(expected == actual)


def _expected_calls(action: Any) -> list[ToolCall]:
    """The calls that an action expects; none if it expects a message."""
    match _member(action, "type", str, "expected_action"):
        case "message":
            _member(action, "content", str, "expected_action")
            return []
        case "function_call":
            return [_call(action, "expected_action")]
        case "function_call_batch":
            if calls := _member(action, "calls", list, "expected_action"):
                return [_call(call, "each of expected_action.calls") for call in calls]
            raise Malformed("expected_action.calls needs at least one call")
        case other:
            raise Malformed(
                f"expected_action.type must be message, function_call or function_call_batch, not {other!r}"
            )


def _is_assistant_text(item: Mapping[str, Any]) -> bool:
    if item.get("type") != "message" or item.get("role") != "assistant" or not isinstance(item.get("content"), list):
        return False
    return any(part.get("type") == "output_text" for part in _objects(item["content"], "a message's content"))


def _call(item: object, what: str) -> ToolCall:
    return ToolCall(_member(item, "name", str, what), _member(item, "arguments", str, what))


def _member(value: object, name: str, kind: type, what: str) -> Any:
    if not isinstance(value, dict) or not isinstance(value.get(name), kind):
        raise Malformed(f"{what} must be an object whose {name!r} is a {'string' if kind is str else 'list'}")
    return value[name]


def _objects(items: list[Any], what: str) -> list[dict[str, Any]]:
    if not all(isinstance(item, dict) for item in items):
        raise Malformed(f"every item of {what} must be an object")
    return items
