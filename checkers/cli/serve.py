"""`fencepost serve`."""

import json
import os
import signal
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkers.cli.common import Faults, Json
from checkers.core.signals import handling

if TYPE_CHECKING:
    from specs.checkpoint.reference.serve import Served

API_KEY = "FENCEPOST_MODEL_API_KEY"


def command(
    port: Annotated[int, typer.Option(metavar="N", help="Use ports N to N+2. With 0, use free ones.")] = 0,
    token: Annotated[
        str | None, typer.Option(metavar="TEXT", envvar="FENCEPOST_TOKEN", help="The control token. Default: random.")
    ] = None,
    faults: Faults = None,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Record control calls as JSON Lines.")] = None,
    lease_grace: Annotated[float, typer.Option(metavar="SECONDS", help="How far a lease outlasts a deadline.")] = 600,
    wake_delay: Annotated[
        float, typer.Option(metavar="SECONDS", help="How late a prepare answers once its checkpoint has ended.")
    ] = 0.1,
    later_codes: Annotated[
        bool, typer.Option("--later-codes", help="Spell errors as checkpoint_stale, not stale_checkpoint.")
    ] = False,
    model_url: Annotated[
        str | None, typer.Option(metavar="URL", help=f"A Responses API, with the key in ${API_KEY}. Default: scripted.")
    ] = None,
    model_name: Annotated[str | None, typer.Option(metavar="NAME", help="The model to ask that API for.")] = None,
    scoring: Annotated[str, typer.Option(metavar="JSON", help="The verifier's settings.")] = "{}",
    skip_verification: Annotated[bool, typer.Option("--skip-verification", help="Give every rollout 0.")] = False,
    replay_verify: Annotated[bool, typer.Option(help="Without it, a verification in flight blocks prepare.")] = True,
    checkpointing: Annotated[bool, typer.Option(help="Without it, there are no control routes.")] = True,
    as_json: Json = False,
) -> None:
    """Start the reference agent, model and verifier on loopback."""
    import asyncio

    from checkers.core.loading import built_in_specs
    from fsm import FencepostError

    if model_name and not model_url:
        raise FencepostError("--model-name needs --model-url")
    if faults and not checkpointing:
        raise FencepostError("--fault needs checkpointing: without it no table runs")

    stopped = asyncio.Event()

    async def run() -> None:
        from specs.checkpoint.reference.deployment import deploy
        from specs.checkpoint.reference.model import Backend
        from specs.checkpoint.reference.scoring import Comparison
        from specs.checkpoint.reference.scripted import scripted_reply
        from specs.checkpoint.reference.serve import serve
        from specs.checkpoint.reference.serve_faults import fault_named
        from specs.checkpoint.reference.serve_http import ResponsesApi

        async with AsyncExitStack() as stack:
            backend: Backend = scripted_reply
            if model_url is not None:
                backend = api = ResponsesApi(model_url, model=model_name, api_key=os.environ.get(API_KEY))
                stack.push_async_callback(api.aclose)
            try:
                comparison = Comparison.from_json(json.loads(scoring))
            except (ValueError, RecursionError) as error:
                raise FencepostError(f"--scoring takes a JSON object of settings: {error}") from None
            names = list(dict.fromkeys(faults or ()))
            deployment = deploy(
                backend=backend,
                comparison=comparison,
                skip_verification=skip_verification,
                replay_verify=replay_verify,
                checkpointing=checkpointing,
                lease_grace_seconds=lease_grace,
                wake_delay_seconds=wake_delay,
                faults=map(fault_named, names),
            )
            async with (
                deployment,
                serve(deployment, port=port, token=token, later_codes=later_codes, log=log) as served,
            ):
                _announce(served, names, as_json)
                await stopped.wait()

    def stop(frame: object) -> None:
        loop.call_soon_threadsafe(stopped.set)

    with built_in_specs(), asyncio.Runner() as runner:
        loop = runner.get_loop()
        with handling(signal.SIGINT, stop), handling(signal.SIGTERM, stop):  # on Windows the loop takes no handlers
            runner.run(run())


def _announce(served: "Served", faults: list[str], as_json: bool) -> None:
    facts = dict(served.urls) | ({"token": served.token} if served.token else {})
    if as_json:
        print(json.dumps(facts | {"curl": served.curl, "faults": faults, "pid": os.getpid()}), flush=True)
        return
    lines = [f"{name:<9}{value}" for name, value in [*facts.items(), *(("fault", name) for name in faults)]]
    print(*lines, "", f"Try: {served.curl}", "Stop with Ctrl-C.", sep="\n", flush=True)
