"""Rollouts for the tests of the running servers, and a way to keep a message in transit."""

import asyncio
import functools
import json

from specs.checkpoint.reference.controller import Controller
from specs.checkpoint.reference.wire import Refusal

PATIENCE = 90  # seconds, after which a test is taken to hang


def task(key="r", city="Paris", **metadata):
    """The body of a /run. The scripted model asks for the weather in `city`, and only Paris is right."""
    params = {"input": json.dumps({"city": city}), "tools": [{"type": "function", "name": "weather"}]}
    return {
        "_ng_rollout_id": key,
        "responses_create_params": params | ({"metadata": metadata} if metadata else {}),
        "expected_action": {"type": "function_call", "name": "weather", "arguments": '{"city": "Paris"}'},
    }


def on_a_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        async def watched():
            errors = []
            asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
            await asyncio.wait_for(test(*args, **kwargs), PATIENCE)
            assert not errors

        asyncio.run(watched())

    return run


async def settle():
    """Let everything that can move without a timer or a thread do so."""
    for _ in range(60):
        await asyncio.sleep(0)


async def started(work):
    running = asyncio.ensure_future(work)
    await settle()
    return running


async def refusal(work):
    """The code with which the work is refused."""
    try:
        outcome = await work
    except Refusal as error:
        return error.code
    raise AssertionError(f"not refused: {outcome}")


def controller(deployment, **options):
    return Controller({name: (p.participant.kind, p) for name, p in deployment.planes.items()}, **options)


def counts(deployment):
    return deployment.model.calls.total(), deployment.verifier.calls.total()


class Transit:
    """Keeps the agent's requests on a link, or their replies, until `release`."""

    def __init__(self, agent, link, route, *, reply=False):
        self.send, self.route, self.reply = getattr(agent, link), route, reply
        self.released, self.error = asyncio.Event(), None
        setattr(agent, link, self)

    async def __call__(self, request):
        if request.route != self.route:
            return await self.send(request)
        reply = await self.send(request) if self.reply else None
        await self.released.wait()
        if self.error:
            raise self.error
        return reply or await self.send(request)

    async def release(self, error=None):
        self.error = error
        self.released.set()
        await settle()
