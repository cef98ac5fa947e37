"""A checkpoint participant in plain asyncio, with bugs that can be switched on. It imports nothing of the project."""

import asyncio
import contextlib
import json
import time
from collections import deque
from pathlib import Path

BUGS = {
    "race": "A prepare that wakes reports whatever phase is current.",
    "resume-does-not-fence": "Resuming the active id leaves it usable.",
    "expiry-does-not-fence": "An expired id stays usable.",
    "idle-resume-does-not-fence": "An abort that overtakes its prepare is forgotten.",
    "conflict-fences": "A resume that is refused ends its id all the same.",
    "cancel-fences": "A cancelled prepare ends its id.",
    "cancel-stays-closed": "A cancelled prepare leaves admission closed.",
    "short-fence": "The fence holds 32 ids.",
    "long-fence": "The fence holds 65 ids.",
    "resume-refreshes-fence": "A repeated resume makes its id the newest, so that another falls off early.",
    "lease-shrinks": "The latest deadline sets the lease.",
    "lease-never-expires": "There is no timer.",
    "lease-ignores-renewal": "The timer does not look at the lease again.",
    "lease-ends-at-deadline": "The timer leaves out the grace.",
    "lease-ends-early": "The timer fires two seconds too soon.",
    "commit-does-not-extend": "A commit leaves the lease as it is.",
    "replay-extends": "A recorded prepare extends the lease.",
    "record-outlives-checkpoint": "Recorded replies are kept after their id has ended.",
    "commit-while-preparing": "A commit is taken before the participant is prepared.",
    "commit-ignores-blockers": "Readiness is not tested again at commit.",
    "export-failure-forgotten": "A failed export may be tried again.",
    "export-failure-leaks": "A failed export fails the next checkpoint too.",
    "replay-ignores-arguments": "A commit to another directory gets the first one's reply.",
    "stale-readiness": "A prepare trusts the readiness that woke it.",
    "duplicate-reverts-commit": "A prepare that wakes sets `prepared`, even after the commit.",
    "late-prepare-promotes": "A prepare that wakes after its id has ended answers `idle`, but prepares the next id.",
    "resume-any-id": "A resume ends whichever checkpoint is open.",
    "resume-not-idempotent": "A repeated resume says that it reopened.",
    "never-wakes": "A waiting prepare sleeps until its deadline.",
    "ignores-deadline": "A blocked prepare waits for ever.",
    "waits-under-lock": "A prepare keeps the lock while it waits.",
    "resume-without-lock": "A resume may run in the middle of a commit.",
    "timer-crashes": "The timer raises after it has reopened.",
    "renew-raises": "A renew of the committed id raises.",
    "restores-nothing": "A restore from a directory that does not exist succeeds.",
    "retire-when-closed": "A retire is taken during a checkpoint.",
}


class Refusal(Exception):
    pass


class Plane:
    """With `notifies` off, a waiting prepare sees a change only when it looks, once a second."""

    def __init__(self, grace, pause=None, bug=None, notifies=True, late_codes=False):
        assert bug is None or bug in BUGS
        self.grace, self.pause, self.bug, self.notifies, self.late_codes = grace, pause, bug, notifies, late_codes
        self.lock, self.changed = asyncio.Lock(), asyncio.Event()
        self.phase, self.active, self.lease, self.ready = "idle", None, None, True
        self.fence = deque(maxlen={"short-fence": 32, "long-fence": 65}.get(bug, 64))
        self.results, self.pinned, self.export_failed, self.timer = {}, None, False, None

    async def set_ready(self, ready):
        self.ready = ready
        self.notify()

    async def call(self, operation, body):
        try:
            if operation == "status":
                return {"checkpoint_id": self.active, "lease_expires_at": self.lease, **self.report(self.phase)}
            if operation == "prepare" or (operation, self.bug) == ("resume", "resume-without-lock"):
                return await getattr(self, operation)(body["checkpoint_id"], body)
            async with self.lock:
                return await getattr(self, operation)(body["checkpoint_id"], body)
        except Refusal as refusal:
            code = refusal.args[0]
            late = {"stale_checkpoint": "checkpoint_stale", "invalid_phase": "checkpoint_invalid_phase"}
            return {"error": {"code": late.get(code, code) if self.late_codes else code, "detail": "refused"}}

    async def prepare(self, name, body):
        async with self.lock:
            if (name, "prepare") in self.results:
                if self.bug == "replay-extends":
                    self.extend(body)
                return self.results[name, "prepare"]
            self.admit(name, "idle", "preparing")
            self.phase, self.active = "preparing", name
            self.extend(body)
            await asyncio.sleep(0)  # closing admission
            if self.bug == "waits-under-lock":
                await self.wait(name, body["deadline_ts"])
        try:
            await self.wait(name, body["deadline_ts"])
        except asyncio.CancelledError:
            async with self.lock:
                if (self.active, self.phase) == (name, "preparing") and self.bug != "cancel-stays-closed":
                    await self.reopen(fence=self.bug == "cancel-fences")
            raise
        was_ready = self.ready
        if self.pause:
            await self.pause()
        async with self.lock:
            if self.active != name:
                if (self.bug, self.phase) == ("late-prepare-promotes", "preparing") and self.ready:
                    self.phase = "prepared"
                return self.report(self.phase if self.bug == "race" else "idle")
            ready = self.ready or (was_ready and self.bug == "stale-readiness")
            if ready and (
                self.phase == "preparing" or (self.phase, self.bug) == ("committed", "duplicate-reverts-commit")
            ):
                self.phase = "prepared"
                self.results[name, "prepare"] = self.report("prepared")
            return self.report(self.phase)

    async def wait(self, name, deadline):
        while not self.ready and self.active == name:
            left = 1 if self.bug == "ignores-deadline" else deadline - time.time()
            if left <= 0:
                return
            if self.bug == "never-wakes":
                await asyncio.sleep(left)
                continue
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.changed.wait(), min(left, 1))

    async def renew(self, name, body):
        self.admit(name, "preparing", "prepared", "committed", "restored")
        if (self.bug, self.phase) == ("renew-raises", "committed"):
            raise KeyError(name)
        self.extend(body)
        return {"lease_expires_at": self.lease}

    async def commit(self, name, body):
        arguments = body["checkpoint_dir"], body.get("episode_ids")
        if (name, "commit") in self.results:
            return self.replay(name, "commit", arguments)
        self.admit(name, "prepared", *["preparing"] * (self.bug == "commit-while-preparing"))
        if self.export_failed:
            raise Refusal("export_failed")
        if self.bug != "commit-does-not-extend":
            self.extend(body)
        if not self.ready and not self.pinned and self.bug != "commit-ignores-blockers":
            self.export_failed = self.bug != "export-failure-forgotten"
            raise Refusal("export_failed")
        if self.pinned not in (None, arguments):
            raise Refusal("checkpoint_conflict")
        self.pinned = arguments
        await timed(body, write, Path(body["checkpoint_dir"]), name)
        self.phase = "committed"
        return self.results.setdefault((name, "commit"), {"phase": "committed", "manifest": {"record_count": 0}})

    async def restore(self, name, body):
        arguments = body["checkpoint_dir"], body["episode_ids"]
        if (name, "restore") in self.results:
            return self.replay(name, "restore", arguments)
        self.admit(name, "idle")
        file = Path(body["checkpoint_dir"], "manifest.json")
        invents = self.bug == "restores-nothing" and not file.exists()
        manifest = json.loads(await timed(body, (lambda: '{"id": ""}') if invents else file.read_text))
        self.phase, self.active, self.pinned = "restored", name, arguments
        self.extend(body)
        return self.results.setdefault((name, "restore"), {"phase": "restored", "source_checkpoint_id": manifest["id"]})

    async def resume(self, name, body):
        if name in self.fence:
            if self.bug == "resume-refreshes-fence":
                self.fence.remove(name)
                self.fence.append(name)
            return {"phase": "idle", "idempotent": self.bug != "resume-not-idempotent"}
        if self.phase == "idle":
            self.fence += [name] * (self.bug != "idle-resume-does-not-fence")
            return {"phase": "idle", "idempotent": True}
        if self.active != name and self.bug != "resume-any-id":
            self.fence += [name] * (self.bug == "conflict-fences")
            raise Refusal("checkpoint_conflict")
        await self.reopen(fence=self.bug != "resume-does-not-fence")
        return {"phase": "idle", "idempotent": False}

    async def retire(self, name, body):
        if self.bug != "retire-when-closed" or self.phase in ("idle", "restored"):
            await self.forget(name, body)
        return {"retired_count": len({(each["rollout_id"], each["attempt"]) for each in body["episode_ids"]})}

    async def forget(self, name, body):
        if self.phase not in ("idle", "restored"):
            raise Refusal("invalid_phase")
        if self.active not in (None, name):
            raise Refusal("checkpoint_conflict")
        if self.active:
            self.extend(body)
        return {"forgotten_count": await timed(body, len, set(body.get("rollout_ids", ())))}

    async def release(self, name, body):
        if self.phase != "idle":
            raise Refusal("invalid_phase")
        return {"released": await timed(body, bool, 1)}

    def admit(self, name, *phases):
        if name in self.fence:
            raise Refusal("stale_checkpoint")
        if self.active not in (None, name):
            raise Refusal("checkpoint_conflict")
        if self.phase not in phases:
            raise Refusal("invalid_phase")

    def replay(self, name, operation, arguments):
        if arguments != self.pinned and self.bug != "replay-ignores-arguments":
            raise Refusal("checkpoint_conflict")
        return self.results[name, operation]

    def report(self, phase):
        return {"phase": phase, "report": {"ready": self.ready, "blockers": [] if self.ready else ["r"]}}

    def notify(self):
        if self.notifies:
            self.changed.set()
            self.changed = asyncio.Event()

    def extend(self, body):
        lease = body["deadline_ts"] + self.grace
        self.lease = lease if self.bug == "lease-shrinks" else max(self.lease or 0, lease)
        if self.timer is None and self.bug != "lease-never-expires":
            self.timer = asyncio.create_task(self.expire())

    async def expire(self):
        early = {"lease-ends-at-deadline": self.grace, "lease-ends-early": 2}.get(self.bug, 0)
        while True:
            await asyncio.sleep(self.lease - early - time.time())
            async with self.lock:
                if time.time() >= self.lease - early or self.bug == "lease-ignores-renewal":
                    self.timer = None
                    await self.reopen(fence=self.bug != "expiry-does-not-fence")
                    assert self.bug != "timer-crashes"
                    return

    async def reopen(self, fence):
        if self.timer:
            self.timer.cancel()
        self.fence += [self.active] * fence
        if self.bug != "record-outlives-checkpoint":
            self.results.clear()
        self.phase, self.active, self.lease = "idle", None, None
        self.pinned, self.timer = None, None
        self.export_failed &= self.bug == "export-failure-leaks"
        self.notify()


async def timed(body, job, *arguments):
    if (left := body["deadline_ts"] - time.time()) <= 0:
        raise Refusal("deadline_exceeded")
    try:
        return await asyncio.wait_for(asyncio.to_thread(job, *arguments), left)
    except TimeoutError:
        raise Refusal("deadline_exceeded") from None
    except OSError:
        raise Refusal("invalid_checkpoint_state") from None


def write(directory, name):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "manifest.json").write_text(json.dumps({"id": name}))


def maker(bug=None, pauses=True, **options):
    return lambda grace, pause: Plane(grace, pause if pauses else None, bug, **options)


make, racy = maker(), maker("race")
