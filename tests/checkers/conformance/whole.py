"""A whole control plane in plain asyncio, with bugs that can be switched on.

It drives the participant that it is given, and writes and verifies real files. Of the project it imports only
`Episode`, which the participant's hooks take.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import threading
import time
import uuid
from collections import deque
from pathlib import Path

from specs.checkpoint.reference.wire import Episode

BUGS = {
    # Admission
    "prepare-does-not-close": "A prepare leaves admission open.",
    "closes-when-ready": "A prepare closes admission only once nothing blocks.",
    "missed-deadline-opens": "A prepare that answers `preparing` opens admission.",
    "failed-close-ignored": "A prepare carries on although closing admission raised.",
    "failed-close-stays-active": "A prepare whose closing raised leaves its id active.",
    "commit-opens": "A commit opens admission without waiting for the resume.",
    "restore-does-not-close": "A restore installs with admission open.",
    "restore-opens": "A restore opens admission without waiting for the resume.",
    "resume-does-not-open": "A resume goes idle with admission closed.",
    "expiry-does-not-open": "An expired lease goes idle with admission closed.",
    "cancel-does-not-open": "A cancelled prepare goes idle with admission closed.",
    "failed-open-ignored": "A checkpoint ends although opening admission raised.",
    "expiry-gives-up": "The timer does not try again after opening admission raised.",
    "fenced-resume-opens": "A repeated resume opens admission under the next checkpoint.",
    "failed-restore-stays-closed": "A failed install leaves admission closed, with no recovery pending.",
    "prepare-ignores-recovery": "A prepare is taken while recovery is pending.",
    "resume-ignores-recovery": "A resume does not complete a pending recovery.",
    "late-prepare-promotes": "A prepare that wakes after its id has ended answers `idle`, but prepares the next id.",
    "ready-from-blockers": "`ready` is true whenever no blocker is listed.",
    # Marks
    "forget-goes-part-way": "A forget that is refused has removed the other marks.",
    "retire-does-not-mark": "A retire stops the work and sets no mark.",
    "retire-marks-last": "A retire marks only once the work has stopped, so one that is cut short marks nothing.",
    "retire-marks-first-only": "A retire marks only the first episode that it names.",
    "refused-retire-marks": "A retire marks before it checks the phase.",
    "restore-does-not-mark": "A restore sets no marks.",
    "restore-marks-after-reading": "A restore that cannot read its files sets no marks.",
    "restore-marks-replacement": "A restore marks the attempt that is to continue.",
    "commit-marks": "A commit marks the episodes of its scope.",
    "forget-keeps-marks": "A forget removes nothing.",
    "forget-clears-all": "A forget removes the marks of all rollouts.",
    "overdue-forget-unmarks": "A forget removes the marks before it looks at its deadline.",
    "forget-ignores-retiring": "A forget is taken while a marked attempt still has work.",
    "reopen-clears-marks": "The marks end with the checkpoint.",
    # Records and files
    "saves-no-records": "A commit writes an empty file of records.",
    "drops-last-record": "A commit leaves out the last record.",
    "export-ignores-scope": "A commit exports everything, whatever its scope.",
    "empty-scope-is-everything": "A commit takes an empty scope for a null one.",
    "restart-in-scope-taken": "A commit takes a scope that names a restart.",
    "retry-changes-arguments": "The retry of a failed commit may name another directory or scope.",
    "overwrites-manifest": "A commit replaces the manifest of another checkpoint.",
    "restore-skips-digest": "A restore does not check the digest.",
    "restore-skips-count": "A restore does not check the number of records.",
    "restore-skips-identity": "A restore does not check the manifest's version, kind and instance.",
    "restore-skips-validate": "A restore does not let the participant validate the records.",
    "restore-ignores-scope": "A restore installs every record, whatever its scope.",
    "installs-nothing": "A restore reports the records and installs none.",
    "loser-deletes-records": "A refused commit deletes the records that the manifest in its way names.",
    "same-id-is-success": "Another manifest with the same id counts as its own.",
    "noted-restart-refused": "A commit refuses a scope that names another server's restart.",
    "restore-ignores-attempt": "A restore installs the records of any attempt of a rollout in its scope.",
    "restore-validates-all": "A restore refuses an invalid record that is outside its scope.",
    "restore-follows-path": "A restore reads the records from wherever the manifest says.",
    "reply-has-wrong-digest": "The reply's manifest is not the one on disk.",
    # Jobs, and the order of hooks
    "write-stops-too-early": "A write looks for an abort before each record, and not before it publishes.",
    "restarts-dropped-late": "The noted restarts are dropped only once admission has opened.",
    "export-outlives-abort": "An abort does not cancel a running export.",
    "write-outlives-abort": "An abort does not stop a running write, which then publishes its manifest.",
    "cleanup-outlives-abort": "An abort opens admission while the cleanup still runs.",
    "install-outlives-abort": "A restore that times out opens admission while the install still runs.",
    "timeout-cancels-export": "A commit that times out takes its export with it.",
    "retry-exports-again": "Each try of a commit starts an export of its own.",
    "export-reused": "The next checkpoint writes the records that the last one exported.",
    "failed-write-not-redone": "The retry of a commit reports the old write's failure.",
    "failed-cleanup-ignored": "A commit succeeds although its cleanup raised.",
    "no-cleanup": "A commit keeps the unclaimed state outside its scope.",
    "cleanup-before-write": "A commit deletes unclaimed state before the records are on disk.",
    "install-before-close": "A restore installs first and closes admission afterwards.",
    "installs-overlap": "A restore does not wait for an older install.",
    "no-discard": "The retry of a restore does not discard what the failed one left.",
    "retire-overtakes-install": "A retire does not wait for a running install.",
    "retire-frees-nothing": "A retire marks, and does not stop the work.",
    "retire-lowest-attempt": "A retire that names two attempts of a rollout stops only the lower.",
    "failed-retire-ignored": "A retire succeeds although stopping the work raised.",
    "restarts-not-noted": "The participant is not told of a prepare's restarts.",
    "restarts-replaced": "A second prepare's restarts replace the first one's.",
    "restarts-outlive-checkpoint": "The noted restarts stay after the checkpoint has ended.",
    "release-keeps-nothing": "A release does not pass on which checkpoints are kept.",
    # Replies
    "status-counts-no-marks": "`retired_rollouts` is always 0.",
    "accepting-follows-phase": "`accepting` is true when idle, even while a recovery keeps admission closed.",
    "blockers-left-out": "`blockers` is always empty.",
    "blocker-count-off": "`blocker_count` also counts the restarts and the sessions that do not block.",
    "report-drops-counts": "`counts` is always empty.",
    "report-drops-restarts": "`report.restarts` is always empty.",
    "manifest-has-old-id": "The manifest names the first checkpoint that this server committed.",
    "record-count-off": "The reply's `record_count` is one too many.",
    "commit-echoes-scope": "A commit's `episode_ids` are those of its scope, with or without a record.",
    "commit-drops-attempts": "A commit's `episode_ids` are rollout ids, without the attempt.",
    "restored-names-saved": "`restored` names the saved attempts, not their replacements.",
    "restored-echoes-scope": "`restored` names the whole scope, with or without a record.",
    "source-echoes-request": "`source_checkpoint_id` is the restore's own id.",
    "retired-counts-duplicates": "`retired_count` counts an episode as often as it is named.",
    "forgotten-counts-marks": "`forgotten_count` counts only the rollouts that had a mark.",
}
PATIENCE = 30  # seconds: what the timer allows a cleanup, and its pause after a failure


class Refusal(Exception):
    def __init__(self, code):
        self.code = code


class Plane:
    def __init__(self, grace, pause, participant, bug=None):
        assert bug is None or bug in BUGS
        self.grace, self.pause, self.server, self.bug = grace, pause, participant, bug
        self.lock, self.changed = asyncio.Lock(), asyncio.Event()
        self.phase, self.active, self.lease, self.timer = "idle", None, None, None
        self.fence, self.results, self.restarts = deque(maxlen=64), {}, set()
        self.pinned, self.export_failed, self.recovering, self.first_id = None, False, False, None
        self.export = self.write = self.writer = self.cleanup = self.install = None
        self.jobs = set()
        participant.on_change = self.notify

    async def call(self, operation, body=None):
        try:
            if operation == "status":
                return self.status()
            if operation == "prepare":
                return await self.prepare(body["checkpoint_id"], body)
            async with self.lock:
                return await getattr(self, operation)(body["checkpoint_id"], body)
        except Exception as error:  # A hook chooses the code by raising an error that has one.
            return {"error": {"code": getattr(error, "code", "internal_error"), "detail": repr(error)}}

    def status(self):
        server = self.server
        reply = {"kind": server.kind, "mode": server.mode, "instance": server.instance, **self.report(self.phase)}
        reply |= {"checkpoint_id": self.active, "lease_expires_at": self.lease, **server.status_extras()}
        reply["retired_rollouts"] = 0 if self.bug == "status-counts-no-marks" else len(server.marks)
        if self.bug == "accepting-follows-phase":
            reply["accepting"] = self.phase == "idle"
        return reply

    async def prepare(self, name, body):
        async with self.lock:
            if "prepare" in self.results and self.active == name:
                return self.results["prepare"]
            self.admit(name, "idle", "preparing")
            if self.phase == "idle":
                await self.begin(name, body)
            self.extend(body)
            earlier = set() if self.bug == "restarts-replaced" else self.restarts
            self.note(earlier | set(body.get("restarts", ())))
        try:
            await self.wait(name, body["deadline_ts"])
        except (Exception, asyncio.CancelledError):
            async with self.lock:
                if (self.active, self.phase) == (name, "preparing"):
                    await self.reopen(body["deadline_ts"], fence=False, opens=self.bug != "cancel-does-not-open")
            raise
        if self.pause:
            await self.pause()
        async with self.lock:
            ready = self.phase == "preparing" and self.server.ready()
            if self.active != name:
                if ready and self.bug == "late-prepare-promotes":
                    self.phase = "prepared"
                return self.report("idle")
            if ready:
                if self.bug == "closes-when-ready":
                    await self.server.close_admission()
                self.phase = "prepared"
                self.results["prepare"] = self.report("prepared")
            elif (self.phase, self.bug) == ("preparing", "missed-deadline-opens"):
                await self.server.open_admission()
            return self.report(self.phase)

    async def begin(self, name, body):
        if self.recovering and self.bug != "prepare-ignores-recovery":
            raise Refusal("checkpoint_restore_recovery_pending")
        self.phase, self.active = "preparing", name
        self.extend(body)
        try:
            if self.bug not in ("prepare-does-not-close", "closes-when-ready"):
                await self.server.close_admission()
        except (Exception, asyncio.CancelledError) as error:
            if self.bug == "failed-close-ignored" and isinstance(error, Exception):
                return
            if self.bug != "failed-close-stays-active":
                await self.reopen(body["deadline_ts"], fence=False)
            raise

    async def wait(self, name, deadline):
        while self.active == name and not self.server.ready() and (left := deadline - time.time()) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(left, 1)):
                    await self.changed.wait()

    async def renew(self, name, body):
        self.admit(name, "preparing", "prepared", "committed", "restored")
        self.extend(body)
        return {"lease_expires_at": self.lease}

    async def commit(self, name, body):
        directory, scope = arguments = body["checkpoint_dir"], scope_of(body)
        deadline = body["deadline_ts"]
        if "commit" in self.results and self.active == name:
            return self.replay("commit", arguments)
        self.admit(name, "prepared")
        if self.export_failed:
            raise Refusal("export_failed")
        self.extend(body)
        if self.export is None and not self.server.ready():
            self.export_failed = True
            raise Refusal("export_failed")
        restarts = {*self.server.report().restarts, *[*self.restarts] * (self.bug == "noted-restart-refused")}
        if any(episode.key in restarts for episode in scope or ()) and self.bug != "restart-in-scope-taken":
            raise Refusal("restart_in_scope")
        if self.pinned not in (None, arguments) and self.bug != "retry-changes-arguments":
            raise Refusal("checkpoint_conflict")
        self.pinned = arguments
        records = await self.exported(scope, deadline)
        if self.bug == "cleanup-before-write":
            await self.clean(scope, deadline)
        manifest = await self.written(name, directory, records, deadline)
        if self.bug not in ("cleanup-before-write", "no-cleanup"):
            await self.clean(scope, deadline)
        if self.bug == "commit-opens":
            await self.server.open_admission()
        if self.bug == "commit-marks":
            self.mark(scope or ())
        if self.bug == "record-count-off":
            manifest = manifest | {"record_count": len(records) + 1}
        if self.bug == "reply-has-wrong-digest":
            manifest = manifest | {"records_sha256": "0" * 64}
        saved = scope if self.bug == "commit-echoes-scope" and scope is not None else map(owner, records)
        keys = {episode.rollout_id if self.bug == "commit-drops-attempts" else episode.key for episode in saved}
        reply = {"phase": "committed", "manifest": manifest, "episode_ids": sorted(keys)}
        self.results["commit"] = reply | self.server.commit_extras(records)
        self.phase = "committed"
        return self.results["commit"]

    async def exported(self, scope, deadline):
        if self.bug == "export-ignores-scope" or (self.bug == "empty-scope-is-everything" and not scope):
            scope = None
        if self.export is None or self.bug == "retry-exports-again":
            self.export = self.start(self.server.export(scope))
        try:
            await ended(self.export, deadline)
        except Refusal:
            if self.bug == "timeout-cancels-export":
                self.export.cancel()
            raise
        if failed(self.export):
            self.export_failed = True
            raise Refusal("export_failed")
        return list(self.export.result())[: {"saves-no-records": 0, "drops-last-record": -1}.get(self.bug)]

    async def written(self, name, directory, records, deadline):
        self.first_id = self.first_id or name
        if self.write is None or (failed(self.write) and self.bug != "failed-write-not-redone"):
            self.writer = Store(directory, self.server, self.bug)
            name = self.first_id if self.bug == "manifest-has-old-id" else name
            self.write = self.start(asyncio.to_thread(self.writer.write, name, records))
        await ended(self.write, deadline)
        return self.write.result()

    async def clean(self, scope, deadline):
        if scope is None:
            return
        if self.cleanup is None or failed(self.cleanup):
            self.cleanup = self.start(self.server.drop_unclaimed(scope))
        await ended(self.cleanup, deadline)
        if self.bug != "failed-cleanup-ignored":
            self.cleanup.result()

    async def restore(self, name, body):
        directory, scope = arguments = body["checkpoint_dir"], scope_of(body)
        deadline = body["deadline_ts"]
        if "restore" in self.results and self.active == name:
            return self.replay("restore", arguments)
        self.admit(name, "idle")
        if self.bug not in ("restore-does-not-mark", "restore-marks-after-reading"):
            self.mark(map(successor, scope) if self.bug == "restore-marks-replacement" else scope)
        source, records = await timed(deadline, asyncio.to_thread, Store(directory, self.server, self.bug).read, scope)
        if self.bug == "restore-marks-after-reading":
            self.mark(scope)
        if self.installing() and self.bug != "installs-overlap":
            await ended(self.install, deadline)
        if self.recovering and self.bug != "no-discard":
            await timed(deadline, self.server.discard_failed_restore)
        try:
            await self.put_back(records, deadline)
        except (Exception, asyncio.CancelledError):
            self.recovering = self.bug != "failed-restore-stays-closed"
            if self.installing() and self.bug != "install-outlives-abort":
                self.start(self.recover_after(self.install))
            else:
                await self.recover()
            raise
        self.phase, self.active, self.pinned, self.recovering = "restored", name, arguments, False
        self.extend(body)
        saved = scope if self.bug == "restored-echoes-scope" else map(owner, records)
        restored = saved if self.bug == "restored-names-saved" else map(successor, saved)
        self.results["restore"] = {
            "phase": "restored",
            "source_checkpoint_id": name if self.bug == "source-echoes-request" else source,
            "restored": sorted(episode.key for episode in restored),
        }
        return self.results["restore"]

    async def put_back(self, records, deadline):
        if self.bug not in ("restore-does-not-close", "install-before-close"):
            await self.server.close_admission()
        self.install = self.start(self.server.install([] if self.bug == "installs-nothing" else records))
        await ended(self.install, deadline)
        self.install.result()
        if self.bug == "install-before-close":
            await self.server.close_admission()
        if self.bug == "restore-opens":
            await self.server.open_admission()

    async def recover_after(self, install):
        await asyncio.wait([install])
        async with self.lock:
            if self.install is install:
                await self.recover()

    async def recover(self):
        if self.recovering:
            with contextlib.suppress(Exception):  # The flag stays, for a resume or a restore to clear.
                await self.server.open_admission()
                self.recovering = False

    async def resume(self, name, body):
        deadline = body["deadline_ts"]
        if self.phase == "idle" and self.recovering and self.bug != "resume-ignores-recovery":
            if self.installing():
                await ended(self.install, deadline)
            try:
                await timed(deadline, self.server.open_admission)
            except Refusal:
                raise
            except Exception:
                raise Refusal("checkpoint_error") from None
            self.recovering = False
            self.end(name)
            return {"phase": "idle", "idempotent": False}
        if name in self.fence or self.phase == "idle":
            if self.active and self.bug == "fenced-resume-opens":
                await self.server.open_admission()
            self.end(name)
            return {"phase": "idle", "idempotent": True}
        if self.active != name:
            raise Refusal("checkpoint_conflict")
        await self.reopen(deadline, fence=True, opens=self.bug != "resume-does-not-open")
        return {"phase": "idle", "idempotent": False}

    async def retire(self, name, body):
        named = [episode_of(each) for each in body["episode_ids"]]
        if self.bug == "refused-retire-marks":
            self.mark(named)
        self.outside(name, body)
        if self.bug not in ("retire-does-not-mark", "retire-marks-last"):
            self.mark(named[:1] if self.bug == "retire-marks-first-only" else named)
        await timed(body["deadline_ts"], self.free, named)
        if self.bug == "retire-marks-last":
            self.mark(named)
        return {"retired_count": len(named if self.bug == "retired-counts-duplicates" else set(named))}

    async def free(self, episodes):
        if self.installing() and self.bug != "retire-overtakes-install":
            await asyncio.wait([self.install])
        rising = sorted(episodes, key=lambda each: each.attempt, reverse=self.bug == "retire-lowest-attempt")
        highest = {} if self.bug == "retire-frees-nothing" else {each.rollout_id: each for each in rising}
        slots = asyncio.Semaphore(32)

        async def stop(episode):
            async with slots:
                await self.server.retire(episode)

        for outcome in await asyncio.gather(*map(stop, highest.values()), return_exceptions=True):
            if outcome is not None and self.bug != "failed-retire-ignored":
                raise outcome

    async def forget(self, name, body):
        self.outside(name, body)
        rollouts, marks = set(body["rollout_ids"]), self.server.marks
        for rollout in rollouts if self.bug == "forget-goes-part-way" and body["deadline_ts"] > time.time() else ():
            if any(map(self.server.retiring, rollouts)) and not self.server.retiring(rollout):
                marks.forget(rollout)
        if any(map(self.server.retiring, rollouts)) and self.bug != "forget-ignores-retiring":
            raise Refusal("retire_incomplete")
        if self.bug != "overdue-forget-unmarks":
            time_left(body["deadline_ts"])
        before = len(marks)
        for rollout in {"forget-keeps-marks": (), "forget-clears-all": list(marks.highest)}.get(self.bug, rollouts):
            marks.forget(rollout)
        if self.bug == "overdue-forget-unmarks":
            time_left(body["deadline_ts"])
        return {"forgotten_count": before - len(marks) if self.bug == "forgotten-counts-marks" else len(rollouts)}

    async def release(self, name, body):
        if self.phase != "idle":
            raise Refusal("invalid_phase")
        kept = frozenset(() if self.bug == "release-keeps-nothing" else body["kept"])
        await timed(body["deadline_ts"], self.server.release, kept)
        return {"released": True}

    def admit(self, name, *phases):
        if name in self.fence:
            raise Refusal("stale_checkpoint")
        if self.active not in (None, name):
            raise Refusal("checkpoint_conflict")
        if self.phase not in phases:
            raise Refusal("invalid_phase")

    def outside(self, name, body):
        if self.phase not in ("idle", "restored"):
            raise Refusal("invalid_phase")
        if self.active not in (None, name):
            raise Refusal("checkpoint_conflict")
        if self.active:
            self.extend(body)

    def replay(self, operation, arguments):
        if arguments != self.pinned:
            raise Refusal("checkpoint_conflict")
        return self.results[operation]

    def report(self, phase):
        found = self.server.report()
        surplus = len(found.restarts) + found.counts.get("sessions", 0) if self.bug == "blocker-count-off" else 0
        report = {
            "ready": not found.blockers if self.bug == "ready-from-blockers" else self.server.ready(),
            "blockers": [] if self.bug == "blockers-left-out" else sorted(found.blockers)[:100],
            "blocker_count": len(found.blockers) + surplus,
            "counts": {} if self.bug == "report-drops-counts" else dict(found.counts),
            "restarts": [] if self.bug == "report-drops-restarts" else sorted(found.restarts),
        }
        return {"phase": phase, "report": report}

    def note(self, restarts):
        self.restarts = restarts
        if self.bug != "restarts-not-noted":
            self.server.note_restarts(frozenset(restarts))
        self.notify()

    def mark(self, episodes):
        for episode in episodes:
            self.server.marks.add(episode)

    def end(self, name):
        if name not in self.fence:
            self.fence.append(name)

    def notify(self):
        self.changed.set()
        self.changed = asyncio.Event()

    def installing(self):
        return self.install is not None and not self.install.done()

    def start(self, work):
        job = asyncio.create_task(work)
        self.jobs.add(job)
        job.add_done_callback(self.jobs.discard)
        job.add_done_callback(failed)  # Nobody may be waiting, and asyncio logs an error that was never looked at.
        return job

    def extend(self, body):
        self.lease = max(self.lease or 0, body["deadline_ts"] + self.grace)
        self.timer = self.timer or asyncio.create_task(self.expire())

    async def expire(self):
        while True:
            await asyncio.sleep(self.lease - time.time())
            try:
                async with self.lock:
                    if time.time() >= self.lease:
                        await self.reopen(time.time() + PATIENCE, fence=True, opens=self.bug != "expiry-does-not-open")
                        return
            except Exception:
                if self.bug == "expiry-gives-up":
                    return
                await asyncio.sleep(PATIENCE)

    async def reopen(self, deadline, fence, opens=True):
        if self.write and not self.write.done() and self.bug != "write-outlives-abort":
            self.writer.stop()
            self.write = None
        if self.export and self.bug != "export-outlives-abort":
            self.export.cancel()
        if self.cleanup and not self.cleanup.done() and self.bug != "cleanup-outlives-abort":
            await ended(self.cleanup, deadline)
        if self.bug not in ("restarts-outlive-checkpoint", "restarts-dropped-late"):
            self.note(set())
        with contextlib.suppress(*[Exception] * (self.bug == "failed-open-ignored")):
            if opens:
                await self.server.open_admission()
        if self.bug == "restarts-dropped-late":
            self.note(set())
        if fence:
            self.end(self.active)
        if self.bug == "reopen-clears-marks":
            self.server.marks.highest.clear()
        if self.timer is not asyncio.current_task():
            self.timer.cancel()
        if self.bug != "export-reused" or self.phase != "committed":
            self.export = None
        self.phase, self.results, self.export_failed = "idle", {}, False
        self.active = self.lease = self.timer = self.pinned = self.write = self.cleanup = None
        self.notify()


class Store:
    """One participant's files in one checkpoint directory. `write` and `read` run in a worker thread."""

    def __init__(self, directory, server, bug):
        self.folder, self.server, self.bug = Path(directory, "gym", server.kind, server.instance), server, bug
        self.identity = {"schema_version": 1, "kind": server.kind, "instance": server.instance}
        self.publishing, self.stopped = threading.Lock(), False

    def stop(self):
        with self.publishing:
            self.stopped = True

    def write(self, name, records):
        data, too_late = b"", False
        for record in records:
            too_late = self.stopped
            data += json.dumps(record).encode() + b"\n"
        digest = hashlib.sha256(data).hexdigest()
        manifest = self.identity | {"checkpoint_id": name, "record_count": len(records)}
        manifest |= {"records_file": f"records-{digest}.jsonl", "records_sha256": digest}
        temporary = self.folder / f".{uuid.uuid4().hex}.tmp"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(data)
            with self.publishing:
                if too_late if self.bug == "write-stops-too-early" else self.stopped:
                    raise Refusal("invalid_checkpoint_state")
                self.publish(temporary, manifest)
        except (OSError, ValueError):
            raise Refusal("invalid_checkpoint_state") from None
        finally:
            with contextlib.suppress(OSError):
                temporary.unlink()
        return manifest

    def publish(self, temporary, manifest):
        records, target = self.folder / manifest["records_file"], self.folder / "manifest.json"
        temporary.replace(records)
        temporary.write_text(json.dumps(manifest, sort_keys=True))
        try:
            (os.replace if self.bug == "overwrites-manifest" else os.link)(temporary, target)
        except FileExistsError:
            if records.name not in (existing := target.read_text()) or self.bug == "loser-deletes-records":
                records.unlink()
            same_id = json.loads(existing)["checkpoint_id"] == manifest["checkpoint_id"]
            if json.loads(existing) != manifest and not (same_id and self.bug == "same-id-is-success"):
                raise

    def read(self, scope):
        try:
            manifest = json.loads((self.folder / "manifest.json").read_text())
            digest, file = manifest["records_sha256"], manifest["records_file"]
            require(self.identity.items() <= manifest.items() or self.bug == "restore-skips-identity")
            require(isinstance(manifest["checkpoint_id"], str))
            require(file in (f"records-{digest}.jsonl", "records.jsonl") or self.bug == "restore-follows-path")
            data = (self.folder / file).read_bytes()
            records = [json.loads(line) for line in data.splitlines()]
            require(hashlib.sha256(data).hexdigest() == digest or self.bug == "restore-skips-digest")
            require(len(records) == manifest["record_count"] or self.bug == "restore-skips-count")
            kept = [record for record in records if owner(record) in scope or self.bug == "restore-ignores-scope"]
            if self.bug == "restore-ignores-attempt":
                kept = [each for each in records if owner(each).rollout_id in {one.rollout_id for one in scope}]
            for record in {"restore-skips-validate": [], "restore-validates-all": records}.get(self.bug, kept):
                self.server.validate(record)
        except (OSError, ValueError, KeyError, TypeError):
            raise Refusal("invalid_checkpoint_state") from None
        return manifest["checkpoint_id"], kept


def require(condition):
    if not condition:
        raise ValueError("the files do not agree with the manifest")


def episode_of(value):
    return Episode(**value)


def owner(record):
    return episode_of(record["episode_id"])


def successor(episode):
    return Episode(episode.rollout_id, episode.attempt + 1)


def scope_of(body):
    return None if body.get("episode_ids") is None else frozenset(map(episode_of, body["episode_ids"]))


def failed(job):
    return job.done() and (job.cancelled() or job.exception() is not None)


def time_left(deadline):
    if (left := deadline - time.time()) <= 0:
        raise Refusal("deadline_exceeded")
    return left


async def ended(job, deadline):
    """Wait for a job to end in any way. It runs on after the deadline."""
    await asyncio.wait([job], timeout=time_left(deadline))
    if not job.done():
        raise Refusal("deadline_exceeded")


async def timed(deadline, work, *arguments):
    """Do the work, which is cancelled at the deadline."""
    limit = asyncio.timeout(time_left(deadline))
    try:
        async with limit:
            return await work(*arguments)
    except TimeoutError:
        if limit.expired():
            raise Refusal("deadline_exceeded") from None
        raise


def maker(bug=None):
    def make(lease_grace_seconds, pause, participant):
        return Plane(lease_grace_seconds, pause, participant, bug)

    return make


make = maker()
