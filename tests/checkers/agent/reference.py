"""The reference agent, as `conform` wants it."""

from types import SimpleNamespace

from fsm.edits import apply
from specs.checkpoint.reference.agent import Agent
from specs.checkpoint.reference.plane import ControlPlane
from specs.checkpoint.reference.traffic import Request, Response, split_path
from specs.checkpoint.reference.wire import Refusal
from specs.checkpoint.session.table import SESSION


def maker(*edits, kind=Agent):
    table = apply(edits, SESSION)

    def make(send, skip_verification=False):
        def to(server):
            async def call(request):
                path = f"/ng-rollout/{request.episode.key}{request.route}"
                return Response(**await send(server, path, request.body, request.headers, request.cookies))

            return call

        async def post(path, body):
            route, episode = split_path(path)
            try:
                return (await agent(Request(route, body, episode))).body
            except Refusal as refusal:
                return refusal.body()

        agent = kind(to("model"), None if skip_verification else to("resources"), table=table)
        agent.dispatch = to("agent")
        return SimpleNamespace(call=ControlPlane(agent).call, post=post)

    return make


make = maker()
