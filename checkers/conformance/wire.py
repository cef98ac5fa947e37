"""The values of a spec as JSON, and back."""

import json
import re
from collections.abc import Mapping, Set
from enum import Enum
from typing import Any

import cattrs

from checkers.conformance.script import Json
from fsm.values import field_names


def snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def to_json(value: object) -> object:
    """A value of a spec as JSON: an enum by its name, a record as its fields with its `kind`."""
    if isinstance(value, Enum):
        return str(value.name).lower()
    if field_names(type(value)) is not None:
        return {"kind": snake(type(value).__name__), **fields_of(value)}
    if isinstance(value, Mapping):
        return {to_json(key): to_json(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(to_json, value), key=json.dumps)
    if isinstance(value, tuple | list):
        return list(map(to_json, value))
    return str(value) if isinstance(value, str) else value


def fields_of(record: object) -> Json:
    return {name: to_json(getattr(record, name)) for name in field_names(type(record)) or ()}


def within(expected: object, actual: object) -> bool:
    """Equal as JSON, but for extra fields. True is not 1."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(k in actual and within(v, actual[k]) for k, v in expected.items())
    if isinstance(expected, list):
        return isinstance(actual, list | tuple) and len(actual) == len(expected) and all(map(within, expected, actual))
    return expected == actual and isinstance(expected, bool) == isinstance(actual, bool)


def _scalar(value: Any, kind: Any) -> object:
    """An enum goes by its name. Left to itself, cattrs would read null as "None", "false" as True and 1.5 as 1."""
    if value is None:
        return None
    if issubclass(kind, Enum):
        named = {to_json(member): member for member in kind}
        return named[value] if value in named else kind(value)
    if (made := kind(value)) != value and str(made) != str(value):
        raise ValueError(value)
    return made


CONVERTER = cattrs.Converter()
for _kind in (int, float, str, Enum):
    CONVERTER.register_structure_hook(_kind, _scalar)
