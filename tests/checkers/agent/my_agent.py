"""The plain agent behind FastAPI, for the manual's adapter."""

from fastapi import FastAPI, Request

from tests.checkers.agent.plain_agent import Agent

MISTAKE = None


def create_app(client, token):
    async def send(server, path, body, headers=None, cookies=None):
        cookie = "; ".join(f"{name}={value}" for name, value in (cookies or {}).items())
        reply = await client.post(f"http://{server}{path}", json=body, headers={"cookie": cookie, **(headers or {})})
        return {"body": reply.json(), "headers": reply.headers, "cookies": dict(reply.cookies)}

    app, agent = FastAPI(openapi_url=None), Agent(send, mistake=MISTAKE)

    @app.api_route("/{path:path}", methods=["GET", "POST"])
    async def serve(request: Request):
        path, body = request.url.path, await request.json() if request.method == "POST" else {}
        if not path.startswith("/ng-control/"):
            return await agent.post(path, body)
        if request.headers.get("authorization") != f"Bearer {token}":
            return {"error": {"code": "unauthorized"}}
        return await agent.call(path.rpartition("/")[2], body)

    return app
