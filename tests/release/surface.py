"""What the installed version offers, found as a user would find it. Only public names may be used here."""

import ast
import inspect
import io
import json
import re
import shlex
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from enum import EnumType
from functools import cache
from importlib.metadata import entry_points
from unittest import mock

import httpx

import checkers
import fsm

GROUPS = ("checkpoint", "classic")
PROTOCOLS = ("__call__", "__getitem__", "__contains__", "__iter__", "__len__", "__enter__", "__aenter__")
CONTROL, TOKEN = "/ng-control/v1/checkpoint", "local-token"
(COMMAND,) = entry_points(group="console_scripts", name="fencepost")


# Python.


def shape(value):
    """The parameters of a function or class under "", and those of each member. What takes none has null."""
    pythons = isinstance(value, EnumType) or getattr(value, "_is_protocol", False)  # Python gives these theirs.
    found = {"": parameters(value) if is_ours(value) and not pythons else None}
    if inspect.isclass(value) or is_ours(type(value)):
        kind = value if inspect.isclass(value) else type(value)
        for name in members(kind):
            member = getattr(kind, name, None)
            found[name] = parameters(member) if inspect.isroutine(member) else None
    return found


def is_ours(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] in ("fsm", "specs", "checkers", "fencepost")


def parameters(function):
    """As they are written, less the annotations and the values of the defaults."""
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    bare = [p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...) for p in declared]
    return "async " * inspect.iscoroutinefunction(function) + str(inspect.Signature(bare)).replace("Ellipsis", "...")


@cache
def members(kind):
    names = set()
    for base in filter(is_ours, kind.__mro__):
        names.update(vars(base), inspect.get_annotations(base), *map(_assigned, vars(base).values()))
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def _assigned(method):
    """The attributes that a constructor gives to `self`."""
    if not inspect.isfunction(method) or method.__name__ not in ("__init__", "__attrs_post_init__"):
        return []
    try:
        nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method))))
    except OSError:  # It was generated.
        return []
    stored = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return [node.attr for node in stored if ast.unparse(node.value) == "self"]


@cache
def returned():
    """The members of the values that public functions return, but whose classes have no public name."""
    spec = checkers.load("classic.two_phase").with_fault("commits-early")
    outcome, step = checkers.check(spec)["consistent"], fsm.Walk(spec).enabled[0]
    told = outcome.trace.steps[0]
    values = {
        "Result[name]": outcome,
        "Walk.enabled[]": step,
        "Trace.finding": outcome.trace.finding,
        "Trace.steps[]": told,
        "Trace.steps[].moves[]": told.moves[0],
        "Trace.steps[].changes[]": told.changes[0],
    }
    return {name: members(type(value)) for name, value in values.items()}


def specs():
    """The names within each built-in spec."""
    found = {}
    for spec in (spec for group in GROUPS for spec in checkers.load_all(group)):
        names = {
            "size": spec.sizes,
            "property": [claim.name for claim in spec.system.claims],
            "gap": spec.system.gap_names,
            "fault": [fault.name for fault in spec.faults],
            "table": [table.name for table in spec.system.tables],
        }
        found[spec.name] = [f"{kind} {name}" for kind, each in names.items() for name in each]
        for table in spec.system.tables:
            rows = {*found.get(f"table {table.name}", ()), *(row.name for row in table.rows)}
            found[f"table {table.name}"] = sorted(rows)
    return found


# The command line.


def fencepost(line):
    """The exit status and the output."""
    out = io.StringIO()
    with mock.patch.multiple(sys, argv=["fencepost", *shlex.split(line)], stdin=io.StringIO(), stdout=out):
        try:
            COMMAND.load()()
        except SystemExit as end:
            return end.code or 0, out.getvalue()
    return 0, out.getvalue()


def flags():
    """The flags of each command, and of pytest. One that takes a value ends in `=`."""
    commands = re.findall(r"^  (\w+)", fencepost("--help")[1].partition("Commands:")[2], re.M)
    helps = {command: fencepost(f"{command} --help")[1].partition("Options:")[2] for command in commands}
    whole = subprocess.run([sys.executable, "-m", "pytest", "--help"], capture_output=True, text=True, check=True)
    helps["pytest"] = whole.stdout.partition("\nfencepost:\n")[2].partition("\n\n")[0]
    found = {}
    for command, text in helps.items():
        spellings = " / ".join(re.findall(r"^  (-.*?)(?:  |$)", text, re.M))
        found[command] = [flag + "=" * bool(value) for flag, value in re.findall(r"(--[\w-]+)([ =][^ /])?", spellings)]
    return found


def outcome(line):
    """The exit status of a command line, and the keys of its JSON."""
    status, output = fencepost(line)
    return [f"exit {status}", *(keys(json.loads(output)) if "--json" in line else ())]


def keys(value, path=""):
    if isinstance(value, list):
        return sorted({key for item in value for key in keys(item, f"{path}[]")})
    if isinstance(value, dict):
        return sorted(key for name, item in value.items() for key in (f"{path}.{name}", *keys(item, f"{path}.{name}")))
    return []


# HTTP.


@contextmanager
def serving(*options):
    """What `fencepost serve` announces, and a function that sends it a request."""
    start = f"from {COMMAND.module} import {COMMAND.attr} as main; main()"
    command = [sys.executable, "-c", start, "serve", "--json", "--token", TOKEN, *options]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        httpx.Client(headers={"authorization": f"Bearer {TOKEN}"}, trust_env=False, timeout=60) as client,
    ):
        try:
            announced = json.loads(process.stdout.readline())

            def send(server, path, body=None):
                return client.request("GET" if body is None else "POST", announced[server] + path, json=body)

            yield announced, send
        finally:
            process.terminate()


def task(key, seconds=0):
    params = {"input": "Hello.", "metadata": {"verify_delay": str(seconds)}}
    expected = {"type": "message", "content": ""}
    return {"_ng_rollout_id": key, "responses_create_params": params, "expected_action": expected}


def control(name, **more):
    return {"checkpoint_id": name, "deadline_ts": time.time() + 60, **more}


def files(directory):
    return {"checkpoint_dir": directory, "episode_ids": [{"rollout_id": "saved", "attempt": 0}]}


def routes(*options):
    """The status and the reply's keys of each route. It writes the folder `scratch`."""
    with serving(*options) as (announced, send):
        found = {"serve --json": keys(announced)}

        def ask(server, path, body=None, note=""):
            response = send(server, path, body)
            title = f"{server}: {response.request.method} {path}{note}"
            found[title] = [f"status {response.status_code}", *keys(response.json())]
            return response.json()

        for server in ("agent", "model", "verifier"):
            ask(server, f"{CONTROL}/status")
            ask(server, f"{CONTROL}/prepare", control("a"))
            ask(server, f"{CONTROL}/renew", control("a"))
            ask(server, f"{CONTROL}/commit", control("a", checkpoint_dir="scratch"))
            ask(server, f"{CONTROL}/resume", control("a"))
            ask(server, f"{CONTROL}/prepare", control("a"), " with an id that has ended")
            ask(server, f"{CONTROL}/prepare", {}, " with a bad body")
            ask(server, f"{CONTROL}/restore", control("b", **files("scratch")))
            ask(server, f"{CONTROL}/resume", control("b"))
            ask(server, f"{CONTROL}/retire", control("c", episode_ids=[{"rollout_id": "old", "attempt": 0}]))
            ask(server, f"{CONTROL}/forget", control("c", rollout_ids=["old"]))
            ask(server, f"{CONTROL}/release", control("c", kept=["a"]))
        ask("agent", "/run", task("r"))
        ask("agent", "/ng-rollout/s/v1/responses", {"input": "Hello."})
        ask("model", "/v1/responses", {"input": "Hello."})
        response = ask("model", "/ng-rollout/t/v1/responses", {"input": "Hello."})
        ask("verifier", "/ng-rollout/t/seed_session", {})
        ask("verifier", "/ng-rollout/t/verify", task("t") | {"response": response})
        ask("verifier", "/ng-rollout/t/close_session", {})
        ask("model", "/counts")
        ask("verifier", "/counts")
    return found
