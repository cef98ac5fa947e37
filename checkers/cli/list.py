"""`fencepost list`."""

import json
from typing import Annotated

import typer

from checkers.cli.common import SPEC_HELP, Faults, Json, Sizes
from checkers.cli.console import say


def command(
    reference: Annotated[str | None, typer.Argument(metavar="[SPEC]", help=SPEC_HELP)] = None,
    sizes: Sizes = None,
    faults: Faults = None,
    as_json: Json = False,
) -> None:
    """List the specs, with their sizes, properties and faults."""
    from checkers.core.loading import GROUPS, configure, load_all
    from fsm.values import printable

    named = [spec for name in ([reference] if reference else GROUPS) for spec in load_all(name)]
    specs = configure(named, sizes or (), faults or ())
    entries = [
        {
            "name": spec.name,
            "summary": spec.summary,
            "parameters": dict(spec.sizes),
            "properties": [claim.name for claim in spec.system.claims],
            "known_gaps": spec.system.gap_names,
            "faults": [fault.name for fault in spec.faults],
        }
        for spec in specs
    ]
    if as_json:
        say(json.dumps(entries, indent=1))
        return
    for spec in specs:
        lines = [spec.name, f"  {spec.summary}"] if spec.summary else [spec.name]
        lines += [f"  size       {name}={value}" for name, value in spec.sizes.items()]
        lines += [f"  property   {claim.name}" for claim in spec.system.properties]
        lines += [f"  known gap  {name}" for name in spec.system.gap_names]
        lines += [f"  fault      {fault.name} (breaks {fault.breaks})" for fault in spec.faults]
        say("\n".join(map(printable, lines)), end="\n\n")
