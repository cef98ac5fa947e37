"""A tool-simulation agent in plain asyncio, from the protocol's description. It imports nothing of the project.

`mistake` switches on one mistake, `remedies` close known gaps, and `lag` is awaited wherever a server might await.
"""

import asyncio
import json
import random
import re
import time
from pathlib import Path

MISTAKES = list(dict.fromkeys(re.findall(r'self\.errs\(\s*"([^"]+)"', Path(__file__).read_text())))


class Refusal(Exception):
    pass


def key(rollout, attempt):
    return f"{rollout}-a{attempt}" if attempt else rollout


class Session:
    def __init__(self, rollout, attempt):
        self.rollout, self.attempt, self.key = rollout, attempt, key(rollout, attempt)
        self.at = None  # the boundary of /run
        self.task = self.run = self.turn = None
        self.busy = self.turn_busy = self.calling = self.restart = self.unclaimed = self.retiring = False
        self.completed, self.reply = False, None
        self.ended = False


class Agent:
    outlives = False  # whether a handler that waits goes on waiting once its /run has ended
    unwinds = False  # whether a failed model call blocks for a tick, which is the one known gap that it lacks

    def __init__(self, send, skip_verification=False, mistake=None, remedies=(), lag=None):
        self.send_now, self.skips, self.mistake, self.remedies, self.lag = (
            send,
            skip_verification,
            mistake,
            remedies,
            lag,
        )
        self.sessions, self.marks, self.direct, self.finished = {}, {}, {}, {}
        self.closed, self.checkpoint, self.lock = False, None, asyncio.Lock()
        self.change = asyncio.Event()

    def errs(self, mistake):
        return mistake == self.mistake

    async def dawdle(self):
        if self.lag:
            await self.lag()

    async def send(self, server, owner, route, body, **more):
        await self.dawdle()
        reply = await self.send_now(server, f"/ng-rollout/{owner}{route}", body, **more)
        await self.dawdle()
        return reply

    def changed(self):
        self.change.set()
        self.change = asyncio.Event()

    async def until(self, holds):
        while not holds():
            await self.change.wait()

    async def answer(self, work):
        try:
            await self.dawdle()
            reply = await work()
        except Refusal as refusal:
            reply = {"error": {"code": str(refusal)}}
        await self.dawdle()
        return reply

    # The data plane.

    async def post(self, path, body):
        if path == "/run":
            return await self.answer(lambda: self.run(body))
        rollout, attempt = re.fullmatch(r"/ng-rollout/(.+?)(?:-a(\d+))?/v1/responses", path).groups()
        return await self.answer(lambda: self.respond(rollout, int(attempt or 0), body))

    def is_marked(self, rollout, attempt):
        mark = self.marks.get(rollout, -1)
        return attempt < mark if self.errs("the marked attempt itself is let in") else attempt <= mark

    async def run(self, body):
        rollout, attempt = body["_ng_rollout_id"], body["_ng_attempt_index"]
        session = self.sessions.get(rollout)
        if self.is_marked(rollout, attempt) and not self.errs("/run ignores the mark"):
            raise Refusal("stale_attempt")
        if session and session.attempt != attempt and not self.errs("/run ignores who holds the session"):
            if attempt < session.attempt or not self.errs("a later attempt takes over"):
                raise Refusal("stale_attempt")
            session = None
        if self.closed and not self.errs("/run is admitted while closed"):
            early = "cleanup-spares-live-run" in self.remedies or self.errs("a running attempt is told of admission")
            if not session or (early and (not session.run or self.mistake)):
                raise Refusal("admission_closed")
        if session and (session.run or session.retiring) and not self.errs("a second /run is let in"):
            if self.errs("a second /run ends the first"):
                self.drop(session)
            raise RuntimeError("it is running already")
        if session and "continues-own-task" in self.remedies and session.task != body["responses_create_params"]:
            raise Refusal("checkpoint_error")
        if not session or self.errs("the replacement starts afresh"):
            session = self.sessions[rollout] = Session(rollout, attempt)
        self.finished.pop(rollout, None)
        session.run, session.task = asyncio.current_task(), body["responses_create_params"]
        session.unclaimed = session.unclaimed and self.errs("/run does not claim")
        try:
            return await self.episode(session, body)
        except Exception:
            session.ended = self.errs("a failed /run keeps its session")
            raise
        finally:
            session.run = None
            if not session.retiring and not session.ended and not self.errs("/run keeps its session"):
                self.drop(session)
            self.changed()

    def drop(self, session):
        session.ended = True
        if self.sessions.get(session.rollout) is session:
            del self.sessions[session.rollout]
        if session.completed and "no-redo-after-run" in self.remedies and not session.retiring:
            self.finished[session.rollout] = session.attempt
        self.changed()

    def first(self):
        return {"next": "model" if self.skips else "seed"}

    async def park(self, session):
        session.busy = self.errs("a parked /run blocks")
        self.changed()
        if self.errs("a woken /run does not look again") and self.closed and not session.restart:
            reopened = self.reopened
            return await reopened.wait()
        await self.until(lambda: not self.closed or (session.restart and not self.errs("a restart parks")))

    async def boundary(self, session, at):
        if not self.errs("the boundary is stored after parking") or not session.at:
            session.at = at
        if at["next"] in ("verify", "return") and not self.errs("the reply is retained for ever"):
            session.reply = None
            session.completed = session.completed and not self.errs("the marker goes with the reply")
        skipped = {
            "seed": False,
            "model": self.errs("no parking before the model"),
            "verify": self.errs("no parking before the verifier"),
            "return": self.errs("no parking before the return"),
        }
        if not skipped[at["next"]]:
            await self.park(session)
        session.at, session.busy = at, True

    async def step(self, session, replays, server, route, body, **more):
        session.busy = self.errs("a replay step blocks") if replays else not self.errs("a wait step does not block")
        self.changed()
        try:
            return await self.send(server, session.key, route, body, **more)
        except BaseException as error:
            parks = replays and self.closed and not session.restart and not session.retiring
            if isinstance(error, asyncio.CancelledError) and self.errs("a cancelled step does not park"):
                raise
            if parks and not self.errs("a failed step does not park"):
                if not self.errs("a failed step keeps its boundary"):
                    session.at = self.first() if "record-names-owner" in self.remedies else None
                if not self.errs("a failed step keeps the marker"):
                    session.completed, session.reply = False, None
                await self.park(session)
            raise

    async def episode(self, session, body):
        at = session.at or self.first()
        while True:
            await self.boundary(session, at)
            cookies, replays = at.get("cookies"), at.get("replays", False)
            if at["next"] == "seed":
                seeded = await self.step(session, True, "resources", "/seed_session", body)
                headers = seeded["headers"]
                replays = headers.get("x-ng-checkpoint-verify") == "replay" or self.errs("every verification replays")
                if headers.get("x-ng-checkpoint-restart") == "1" and not self.errs("the restart header is ignored"):
                    if not self.errs("it turns into a restart while closed"):
                        await self.park(session)
                    session.restart = True
                at = {"next": "model", "cookies": seeded["cookies"], "replays": replays}
            elif at["next"] == "model":
                reply = (await self.step(session, True, "agent", "/v1/responses", session.task))["body"]
                at = at | {"next": "verify", "response": reply}
                if self.skips:
                    at |= {"next": "return", "result": body | {"response": reply, "verification_skipped": True}}
            elif at["next"] == "verify":
                follows = replays and not self.errs("no close-follows header")
                more = {"cookies": cookies, "headers": {"X-NG-Checkpoint-Close-Follows": "1"} if follows else {}}
                asked = body | {"response": at.get("response")}
                verified = await self.step(session, replays, "resources", "/verify", asked, **more)
                at = at | {"next": "return", "result": verified["body"]}
            else:
                if replays and not self.skips and not self.errs("the resources session is not closed"):
                    await self.close(session, cookies)
                return at["result"]

    async def close(self, session, cookies):
        session.busy = not self.errs("closing does not block")
        try:
            await self.send("resources", session.key, "/close_session", {}, cookies=cookies)
        except ConnectionError:
            if self.errs("a failed close fails /run"):
                raise

    async def respond(self, rollout, attempt, params):
        if self.is_marked(rollout, attempt) and not self.errs("/v1/responses ignores the mark"):
            raise Refusal("stale_attempt")
        if not (session := self.sessions.get(rollout)):
            return await self.call_directly(rollout, attempt, params)
        if session.attempt != attempt and not self.errs("the attempt is taken from the session"):
            raise Refusal("stale_attempt")
        while True:
            if session.ended or session.retiring:
                raise Refusal("checkpoint_error")
            if session.reply and not self.errs("the retained reply is not reused"):
                session.unclaimed = session.unclaimed and self.errs("reusing the reply does not claim")
                return session.reply
            if session.completed and not session.reply and not self.errs("the marker is ignored"):
                raise Refusal("activation_out_of_order")
            if not session.turn or self.errs("a duplicate does not wait"):
                break
            if self.errs("a duplicate is refused in place of waiting"):
                raise Refusal("checkpoint_error")
            await self.until(lambda: not session.turn or self.dismisses(session))
        session.turn = asyncio.current_task()
        session.unclaimed = session.unclaimed and self.errs("an activation does not claim")
        try:
            return await self.activation(session, params)
        finally:
            session.turn, session.turn_busy = None, False
            self.changed()

    def dismisses(self, session):
        return session.ended and (session.retiring or not self.outlives)

    async def activation(self, session, params):
        async def park():
            await self.until(lambda: not self.closed or self.dismisses(session))
            if self.dismisses(session):
                raise Refusal("checkpoint_error")

        if not self.errs("an activation does not park"):
            await park()
        session.turn_busy = self.errs("a model call blocks")
        owner = session.rollout if self.errs("the model is called under the first attempt's key") else session.key
        try:
            reply = (await self.send("model", owner, "/v1/responses", params))["body"]
        except ConnectionError:
            session.completed = self.errs("a failed model call sets the marker")
            if self.closed and "frozen-when-model-fails" in self.remedies and not session.ended:
                return await self.activation(session, params)
            if self.unwinds:
                session.turn_busy = True
                await asyncio.sleep(0)
            raise
        if self.errs("a late reply is retained before it is held"):
            session.completed, session.reply = True, reply
        if self.errs("the marker is set before a late reply is held"):
            session.completed = True
        if self.closed and not self.dismisses(session) and not self.errs("a late reply is not held"):
            session.turn_busy = self.errs("a held reply blocks")
            await park()
            if self.errs("a held reply is thrown away"):
                return await self.activation(session, params)
        if self.errs("an orphan feeds the next attempt"):
            session = self.sessions.get(session.rollout, session)
        session.completed = not self.errs("the marker is not set")
        session.reply = None if self.errs("the reply is not retained") else reply
        return reply

    async def call_directly(self, rollout, attempt, params):
        if attempt <= self.finished.get(rollout, -1):
            raise Refusal("activation_out_of_order")
        if self.closed and self.errs("a direct call is refused while closed"):
            raise Refusal("admission_closed")
        self.direct[task := asyncio.current_task()] = rollout, attempt
        try:
            return (await self.send("model", key(rollout, attempt), "/v1/responses", params))["body"]
        finally:
            if not self.errs("a direct call stays a restart"):
                del self.direct[task]
            self.changed()

    # The control plane: only as much of it as a controller in good order needs.

    async def call(self, operation, body):
        return await self.answer(lambda: getattr(self, operation)(body))

    def blockers(self):
        return [
            each.key
            for each in self.sessions.values()
            if (each.retiring and not self.errs("a retiring session does not block"))
            or ((each.busy or each.turn_busy) and (not each.restart or self.errs("a restart blocks")))
            or (each.unclaimed and self.errs("restored state blocks"))
        ]

    def report(self):
        sessions, blockers = self.sessions.values(), self.blockers()
        restarts = {each.key for each in sessions if each.restart and not self.errs("a restart is not reported")}
        restarts |= {key(*each) for each in self.direct.values() if not self.errs("a direct call is not reported")}
        if self.errs("blockers are named by rollout"):
            blockers = [each.partition("-a")[0] for each in blockers]
        counts = {"sessions": len(sessions), "at_boundary": sum(bool(each.turn) for each in sessions)}
        return {"ready": not blockers, "blockers": blockers, "counts": counts, "restarts": sorted(restarts)}

    async def status(self, body):
        return {"accepting": not self.closed, "report": self.report()}

    def shut(self):
        self.closed, self.reopened = True, asyncio.Event()

    async def prepare(self, body):
        async with self.lock:
            self.checkpoint = body["checkpoint_id"]
            await self.dawdle()
            if not self.errs("prepare does not close") and not self.errs("prepare closes once it is ready"):
                self.shut()
        if not self.errs("prepare does not wait"):
            await self.until(lambda: not self.blockers() or self.checkpoint != body["checkpoint_id"])
        if self.checkpoint != body["checkpoint_id"]:
            return {"phase": "idle"}
        if self.errs("prepare closes once it is ready"):
            self.shut()
        return {"phase": "prepared"}

    async def resume(self, body):
        async with self.lock:
            await self.dawdle()
            self.closed, self.checkpoint = self.closed and self.errs("resume does not open"), None
            if self.errs("resume drops restored state"):
                self.sessions = {name: each for name, each in self.sessions.items() if not each.unclaimed}
            if self.errs("resume clears the marks"):
                self.marks.clear()
            if not self.errs("resume wakes nobody"):
                getattr(self, "reopened", asyncio.Event()).set()
                self.changed()
        return {"phase": "idle"}

    def record(self, session):
        at = session.at and dict(session.at)
        for field, lost in {
            "cookies": self.errs("cookies are not saved"),
            "replays": self.errs("the step type is not saved"),
            "response": self.errs("the response is not saved"),
        }.items():
            if at and lost:
                at.pop(field, None)
        if at and at["next"] == "return" and self.errs("the result is not saved"):
            at["next"] = "verify"
        reply = None if self.errs("the retained reply is not saved") else session.reply
        completed = session.completed and not self.errs("the marker is not saved")
        attempt = session.attempt - (session.unclaimed and self.errs("restored state is saved under the old id"))
        return [session.rollout, attempt, at, completed, reply, session.task]

    async def commit(self, body):
        async with self.lock:
            await self.dawdle()
            scope = body["episode_ids"] and {key(each["rollout_id"], each["attempt"]) for each in body["episode_ids"]}
            if self.blockers():
                raise Refusal("export_failed")
            if scope and scope & set(self.report()["restarts"]) and not self.errs("a restart may be in scope"):
                raise Refusal("restart_in_scope")
            records = [
                self.record(each)
                for each in self.sessions.values()
                if (scope is None or each.key in scope or self.errs("the scope is ignored"))
                and (not each.restart or self.errs("a restart is saved"))
                and not (each.unclaimed and self.errs("restored state is not saved again"))
            ]
            await self.dawdle()
            Path(body["checkpoint_dir"]).mkdir(parents=True, exist_ok=True)
            Path(body["checkpoint_dir"], "agent").write_text(
                json.dumps([] if self.errs("nothing is written") else records)
            )
            if scope is not None and not self.errs("no cleanup"):
                await self.clean_up(scope)
        driven = [each for each in records if each[2] and not self.errs("no record is listed as a /run")]
        keys = {"episode_ids": records, "run_episode_ids": driven}
        return {"phase": "committed"} | {name: [key(*each[:2]) for each in saved] for name, saved in keys.items()}

    async def clean_up(self, scope):
        listed = [
            each
            for each in self.sessions.values()
            if (each.unclaimed or self.errs("cleanup takes live runs"))
            and (each.key not in scope or self.errs("cleanup ignores the scope"))
        ]
        await asyncio.sleep(0)
        for session in listed:
            if self.errs("cleanup marks"):
                self.marks[session.rollout] = session.attempt
            await self.stop(session.rollout, session.attempt)

    async def restore(self, body):
        async with self.lock:
            scope = [[each["rollout_id"], each["attempt"]] for each in body["episode_ids"]]
            records = [
                each for each in json.loads(Path(body["checkpoint_dir"], "agent").read_text()) if each[:2] in scope
            ]
            for rollout, attempt, *_ in records if self.errs("restore marks only what was saved") else scope:
                if not self.errs("restore sets no mark"):
                    self.mark(rollout, attempt)
            await self.dawdle()
            if self.sessions and not self.errs("restore takes a used process"):
                raise Refusal("checkpoint_error")
            if not self.errs("restore leaves admission open"):
                self.shut()
            for rollout, attempt, at, completed, reply, task in records:
                session = Session(rollout, attempt + (not self.errs("restore keeps the attempt")))
                session.at, session.completed, session.reply, session.task = at, completed, reply, task
                session.unclaimed = not self.errs("restored state counts as claimed")
                self.sessions[rollout] = session
                self.finished.pop(rollout, None)
        return {"phase": "restored", "restored": [key(each[0], each[1] + 1) for each in records]}

    def mark(self, rollout, attempt):
        self.marks[rollout] = attempt if self.errs("a mark can fall") else max(attempt, self.marks.get(rollout, -1))

    async def retire(self, body):
        async with self.lock:
            for each in body["episode_ids"]:
                rollout, attempt = each["rollout_id"], each["attempt"]
                if not self.errs("retire sets no mark") and not self.errs("retire marks last"):
                    self.mark(rollout, attempt)
                await self.dawdle()
                try:
                    async with asyncio.timeout(body["deadline_ts"] - time.time()):
                        await self.stop(rollout, attempt)
                except TimeoutError:
                    raise Refusal("deadline_exceeded") from None
                if self.errs("retire marks last"):
                    self.mark(rollout, attempt)
        return {"retired_count": len(body["episode_ids"])}

    async def stop(self, rollout, attempt):
        def covers(name, number):
            if self.errs("retire takes only the attempt that it names"):
                return (name, number) == (rollout, attempt)
            ours = name == rollout or self.errs("retire takes every rollout")
            return ours and (number <= attempt or self.errs("retire takes later attempts"))

        sessions = [each for each in self.sessions.values() if covers(each.rollout, each.attempt)]
        for session in sessions:
            session.retiring = True
            if self.errs("retire drops the session first"):
                self.drop(session)
        direct = [task for task, each in self.direct.items() if covers(*each)]
        await self.cancel([] if self.errs("retire leaves direct calls") else direct)
        for session in sessions:
            await self.cancel([] if self.errs("retire leaves the activation") else [session.turn])
            await self.cancel([] if self.errs("retire leaves /run") else [session.run])
            if not self.errs("retire keeps the session"):
                self.drop(session)

    async def cancel(self, tasks):
        tasks = [task for task in tasks if task]
        for task in tasks:
            if not task.cancelling() or self.errs("retire cancels twice"):
                task.cancel()
        if tasks and not self.errs("retire does not wait"):
            await asyncio.wait(tasks)


def laggard(seed):
    """Each await takes up to 3 ticks, or up to 3 seconds."""
    chance = random.Random(seed)

    async def lag():
        for _ in range(chance.randrange(4)):
            await asyncio.sleep(chance.choice([0, 0, 0, 1]))

    return lag


def maker(mistake=None, remedies=(), slow=None):
    """With `slow`, a seed, it lags."""

    def make(send, skip_verification=False):
        return Agent(send, skip_verification, mistake, remedies, None if slow is None else laggard(slow))

    return make


make = maker()
