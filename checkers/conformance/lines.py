"""A file of JSON Lines, read one object at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from os import PathLike
from typing import Any

from attrs import define

from checkers.conformance.history import show
from checkers.conformance.script import Json
from fsm import FencepostError

MAX_LINE = 32 * 2**20  # characters


@define
class Lines:
    """`number` is that of the latest line. `cut_off` is None until the end of the file has been seen."""

    path: str | PathLike[str]
    number: int = 0
    cut_off: bool | None = None

    def __iter__(self) -> Iterator[Json]:
        try:
            # Bytes that are not UTF-8 are kept, so that the error can name their line.
            with open(self.path, encoding="utf-8-sig", errors="surrogateescape") as file:
                while text := file.readline(MAX_LINE + 1):
                    self.number += 1
                    if len(text) > MAX_LINE:
                        raise self.error(f"it is longer than {MAX_LINE:,} characters")
                    if not text.isspace() and (entry := self._parse(text)) is not None:
                        yield entry
        except OSError as error:
            raise FencepostError(f"cannot read {self.path}: {error.strerror}") from None
        self.cut_off = bool(self.cut_off)

    def error(self, cause: object) -> FencepostError:
        return FencepostError(f"{self.path}, line {self.number}: {cause}")

    def _parse(self, text: str) -> Json | None:
        try:
            entry = _DECODER.decode(text.removeprefix("\ufeff"))  # Logs that were joined have a mark in the middle.
            text.encode()
        except RecursionError:
            raise self.error("it is nested too deeply") from None
        except UnicodeError:
            raise self.error("it is not UTF-8") from None
        except json.JSONDecodeError as error:
            if _is_unfinished(error):
                self.cut_off = True
                return None
            is_text = not re.search("[\udc80-\udcff]", text)
            raise self.error(f"it is not JSON ({error.msg})" if is_text else "it is not UTF-8") from None
        except ValueError as error:
            raise self.error(error) from None
        if not isinstance(entry, dict):
            raise self.error(f"expected a JSON object, not {show(entry)[:40]}")
        return entry


def _is_unfinished(error: json.JSONDecodeError) -> bool:
    """Whether the file ends within an object, with nothing wrong before its last word. A crash may leave zeros."""
    if error.doc.endswith("\n") or not error.doc.lstrip().startswith("{") or error.msg == "Extra data":
        return False
    return error.msg.startswith("Unterminated") or bool(re.fullmatch(r"[\w.+\\\0-]*", error.doc[error.pos :]))


def _object(pairs: list[tuple[str, Any]]) -> Json:
    if len(made := dict(pairs)) < len(pairs):
        raise ValueError(f"it has the key {show(Counter(key for key, _ in pairs).most_common(1)[0][0])} twice")
    return made


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
