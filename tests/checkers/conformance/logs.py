"""Logs for the tests and the benchmark."""

import json

HEADER = {"format": 1, "lease_grace_seconds": 600, "ordered": True}
PREPARED = {"phase": "prepared", "report": {"ready": True}}
REOPENED = {"phase": "idle", "idempotent": False}


def start(number, operation, name, time=0, participant="p", **more):
    body = {"checkpoint_id": name, "deadline_ts": time + 60, **more} if name else {}
    return {"time": time, "participant": participant, "call": number, "operation": operation, "body": body}


def end(number, reply, time=0, participant="p"):
    return {"time": time, "participant": participant, "call": number, "reply": reply}


def call(operation, name, reply, time=0, participant="p", **more):
    return [start(0, operation, name, time, participant, **more), end(0, reply, time, participant)]


def refused(code):
    return {"error": {"code": code}}


def checkpoints(count):
    """Ten lines for each, with a fresh id, at three participants in turn."""
    for n in range(count):
        name, at = f"step-{n}", (n * 10, f"server{n % 3}")
        lease = {"lease_expires_at": n * 10 + 660}
        yield start(1, "prepare", name, *at)
        yield from call(
            "status", None, {"phase": "preparing", "checkpoint_id": name, "report": {"ready": False}} | lease, *at
        )
        yield end(1, PREPARED, *at)
        yield from call("renew", name, lease, *at)
        yield from call("commit", name, {"phase": "committed"}, *at, checkpoint_dir=f"/c/{n}")
        yield from call("resume", name, REOPENED, *at)


def write(path, *parts):
    with path.open("w") as file:
        file.writelines(json.dumps(entry) + "\n" for part in parts for entry in part)
    return path
