"""A stand-in for a model, and the delays with which a caller keeps a rollout where it wants a checkpoint to find it."""

import asyncio
import math

from specs.checkpoint.reference.bodies import BadBody
from specs.checkpoint.reference.wire import Json

__all__ = ["scripted_reply"]


async def scripted_reply(params: Json) -> Json:
    """Echo the last input: as the arguments of a call to the first tool, or as a message if there are no tools."""
    match params.get("input"):
        case str(text) | [*_, {"content": str(text) | [*_, {"text": str(text)}]}]:
            pass
        case _:
            raise BadBody("input", "the scripted model needs a string, or a list that ends in a message with text")
    item: Json
    match params.get("tools"):
        case [{"name": str(name)}, *_]:
            item = {"type": "function_call", "call_id": "call_scripted", "name": name, "arguments": text}
        case None | []:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item = {"type": "message", "id": "msg_scripted", "role": "assistant", "content": content}
        case _:
            raise BadBody("tools", "expected a list of objects, each with a name")
    await delay(params, "model_delay")
    output = [item | {"status": "completed"}]
    return {"id": "resp_scripted", "object": "response", "model": "scripted", "status": "completed", "output": output}


async def delay(params: Json, name: str) -> None:
    """Sleep for the seconds that the request's `metadata` gives under this name, if it does."""
    metadata = params.get("metadata")
    if not isinstance(metadata, dict) or name not in metadata:
        return
    try:
        seconds = float(metadata[name])
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise BadBody(f"metadata.{name}", f"expected a number of seconds, 0 or more, not {metadata[name]!r:.80}")
    await asyncio.sleep(seconds)
