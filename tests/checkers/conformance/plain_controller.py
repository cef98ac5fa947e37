"""A checkpoint controller in plain asyncio, which imports nothing of the project. `bug` switches on one mistake.

`style` switches on ways of being different that are not mistakes.
"""

# ruff: noqa: SIM905
import asyncio
import time

BUGS = """
prepares-all-at-once prepares-agent-before-model prepares-resources-with-agents prepares-in-listed-order
prepare-skips-resources prepares-one-of-a-kind prepare-does-not-wait prepare-waits-for-first prepares-past-failure
prepares-past-preparing idle-is-prepared committed-is-prepared ready-is-prepared last-stage-is-not-checked
checks-first-of-stage silence-is-prepared prepares-twice
withholds-restarts passes-on-last-stage-only passes-on-first-of-stage restarts-outlive-checkpoint
commits-restarts ignores-last-restarts drops-whole-rollout restart-key-lacks-attempt commits-everything
empty-scope-is-everything no-scope-is-empty commit-skips-environment commits-under-another-id commits-elsewhere
publishes-before-commit publishes-failed-commit publishes-if-any-committed publishes-after-timeout
publishes-after-exception deadline-is-committed publishes-after-resume publishes-restarts publishes-one-reply
publishes-twice
no-resume-after-publish no-resume-after-failed-prepare no-resume-after-failed-commit resumes-only-the-prepared
resumes-in-prepare-order resumes-all-at-once resumes-model-before-agent resume-does-not-wait resume-stops-at-failure
resume-stops-at-exception resume-waits-for-ever resume-skips-the-failed resumes-first-id
restore-skips-model restores-replacements continues-partial-restore silence-is-restored continues-before-resume
continues-same-attempt no-resume-after-restore never-continues recovers-first-published recovers-unpublished
no-undo undo-retires-saved-attempt undo-skips-the-failed undo-all-at-once undo-under-another-id undo-after-resume
undo-past-failure no-resume-after-undo no-resume-after-failed-undo starts-over-at-retired-attempt never-starts-over
undoes-nothing-aloud
retires-all-at-once retires-callees-first retires-past-failure retires-nothing-aloud forgets-all-at-once
forgets-past-failure release-skips-resources release-keeps-nothing release-keeps-last
""".split()
STYLES = ["slow", "backwards", "one-by-one", "asks-status", "retries", "renews", "walks-away", "resumes-again"]
STYLES += ["compares-sources", "gathers-errors"]

PREPARE = [["environment"], ["model"], ["agent"], ["resources"]]
CALLERS_FIRST = [["environment"], ["agent"], ["model", "resources"]]
EVERYONE = [["environment", "model", "agent", "resources"]]


class Failed(Exception):
    pass


def key(episode):
    return episode["rollout_id"] + (f"-a{episode['attempt']}" if episode["attempt"] else "")


def from_key(text):
    rollout_id, _, attempt = text.partition("-a")
    return {"rollout_id": rollout_id, "attempt": int(attempt or 0)}


def later(episodes, attempts):
    return [{**each, "attempt": each["attempt"] + attempts} for each in episodes]


def failed(replies):
    return [name for name, reply in replies.items() if "error" in reply]


class Controller:
    def __init__(self, participants, send, bug=None, style=None):
        assert bug in (None, *BUGS) and style in (None, *STYLES)
        self.kinds, self.send, self.bug, self.style = participants, send, bug, style
        self.published, self.first_id, self.restarts, self.tasks = None, None, set(), []

    def pick(self, usual, **instead):
        return instead.get((self.bug or "").replace("-", "_"), usual)

    def stages(self, order, without=()):
        stages = [
            [name for name, kind in self.kinds.items() if kind in kinds and name not in without] for kinds in order
        ]
        return [stage[::-1] if self.style == "backwards" else stage for stage in stages if stage]

    async def post(self, name, operation, checkpoint_id, fields):
        if self.style == "slow":
            await asyncio.sleep(len(name))
        if self.style == "asks-status":
            assert (await self.send("status", None, to=name))["kind"] == self.kinds[name]
        body = {"checkpoint_id": checkpoint_id, "deadline_ts": time.time() + 60, **fields}
        call = self.send(operation, body, to=name)
        if self.style == "walks-away":
            self.tasks.append(asyncio.ensure_future(call))
            call = asyncio.shield(self.tasks[-1])
        try:
            return await asyncio.wait_for(
                call, None if (self.bug, operation) == ("resume-waits-for-ever", "resume") else 65
            )
        except TimeoutError:
            return {"error": {"code": "timeout"}}
        except ConnectionError:
            if (self.bug, operation) == ("resume-stops-at-exception", "resume") or self.style == "gathers-errors":
                raise
            return {"error": {"code": "unreachable"}}

    async def ask(self, names, operation, checkpoint_id, **fields):
        calls = (self.post(name, operation, checkpoint_id, fields) for name in names)
        if self.style == "one-by-one":
            return {name: await call for name, call in zip(names, calls, strict=True)}
        if self.bug in (f"{operation}-does-not-wait", f"{operation}-waits-for-first"):
            self.tasks += (tasks := [asyncio.ensure_future(call) for call in calls])
            if self.bug.endswith("first"):
                return {names[0]: await tasks[0]}
            return await asyncio.sleep(0, {})
        replies = await asyncio.gather(*calls, return_exceptions=self.style == "gathers-errors")
        replies = [{"error": {"code": "unreachable"}} if isinstance(each, Exception) else each for each in replies]
        return dict(zip(names, replies, strict=True))

    def is_prepared(self, reply):
        if "error" in reply:
            return self.bug == "silence-is-prepared" and reply["error"]["code"] == "timeout"
        good = self.pick([], idle_is_prepared=["idle"], committed_is_prepared=["committed"])
        return reply["phase"] in ["prepared", *good] or (self.bug == "ready-is-prepared" and reply["report"]["ready"])

    async def prepare(self, checkpoint_id, asked):
        order = self.pick(
            PREPARE,
            prepares_all_at_once=EVERYONE,
            prepares_agent_before_model=[["environment"], ["agent"], ["model"], ["resources"]],
            prepares_resources_with_agents=[["environment"], ["model"], ["agent", "resources"]],
            prepares_in_listed_order=[[kind] for kind in dict.fromkeys(self.kinds.values())],
            prepare_skips_resources=PREPARE[:-1],
            prepares_twice=[*PREPARE, ["resources"]],
        )
        restarts, last, prepared = self.restarts if self.bug == "restarts-outlive-checkpoint" else set(), set(), True
        for stage in (stages := self.stages(order)):
            stage = stage[:1] if self.bug == "prepares-one-of-a-kind" else stage
            told = self.pick(restarts, withholds_restarts=set(), passes_on_last_stage_only=last)
            asked += stage
            replies = await self.ask(stage, "prepare", checkpoint_id, **({"restarts": sorted(told)} if told else {}))
            heard = list(replies.values())
            reports = [reply["report"] for reply in heard if "report" in reply]
            last = {
                each
                for report in self.pick(reports, passes_on_first_of_stage=reports[:1])
                for each in report["restarts"]
            }
            is_last = stage == stages[-1]
            restarts |= set() if is_last and self.bug == "ignores-last-restarts" else last
            if all(map(self.is_prepared, self.pick(heard, checks_first_of_stage=heard[:1]))):
                continue
            if not (is_last and self.bug == "last-stage-is-not-checked"):
                prepared = False
            if not self.pick(False, prepares_past_failure=failed(replies), prepares_past_preparing=not failed(replies)):
                break
        return restarts if prepared else None

    def scope(self, episodes, restarts):
        if episodes is None:
            return [] if self.bug == "no-scope-is-empty" else None
        kept = [each for each in episodes if key(each) not in restarts]
        return self.pick(
            kept,
            commits_restarts=episodes,
            commits_everything=None,
            empty_scope_is_everything=kept or None,
            drops_whole_rollout=[e for e in kept if e["rollout_id"] not in restarts],
            restart_key_lacks_attempt=[e for e in episodes if key(e) not in restarts or e["attempt"]],
        )

    async def commit(self, checkpoint_id, directory, scope):
        (names,) = self.stages(EVERYONE, self.pick([], commit_skips_environment=["environment"]))
        checkpoint_id = self.pick(checkpoint_id, commits_under_another_id=f"{checkpoint_id}-commit")
        directory = self.pick(directory, commits_elsewhere=f"{directory}/latest")
        replies = await self.ask(names, "commit", checkpoint_id, checkpoint_dir=directory, episode_ids=scope)
        harmless = self.pick(
            None,
            publishes_after_timeout="timeout",
            publishes_after_exception="unreachable",
            deadline_is_committed="deadline_exceeded",
        )
        failures = [name for name in failed(replies) if replies[name]["error"]["code"] != harmless]
        return replies, self.pick(failures, publishes_failed_commit=[], publishes_if_any_committed=failures[4:])

    async def publish(self, checkpoint_id, directory, scope):
        record = {"checkpoint_id": checkpoint_id, "checkpoint_dir": directory, "episode_ids": scope}
        for _ in range(self.pick(1, publishes_twice=2)):
            await self.send("publish", record)
        self.published = self.pick(record, recovers_first_published=self.published or record)

    async def checkpoint(self, checkpoint_id, checkpoint_dir, episode_ids):
        asked, tries = [], 2 if self.style == "retries" else 1
        for _ in range(tries):
            if (restarts := await self.prepare(checkpoint_id, asked)) is not None:
                break
        else:
            if self.bug != "no-resume-after-failed-prepare":
                unasked = [name for name in self.kinds if name not in asked]
                await self.resume(checkpoint_id, self.pick([], resumes_only_the_prepared=unasked))
            raise Failed("prepare")
        scope = self.scope(episode_ids, restarts)
        if self.bug == "publishes-before-commit":
            await self.publish(checkpoint_id, checkpoint_dir, scope or [])
        if self.bug == "recovers-unpublished" and self.published:
            self.published = {**self.published, "checkpoint_dir": checkpoint_dir}
        for _ in range(tries):
            replies, failures = await self.commit(checkpoint_id, checkpoint_dir, scope)
            if not failures:
                break
        else:
            if self.bug != "no-resume-after-failed-commit":
                await self.resume(checkpoint_id, self.pick([], resume_skips_the_failed=failures))
            raise Failed("commit")
        if self.style == "renews":
            await self.ask(list(self.kinds), "renew", checkpoint_id)
        if scope is None:
            heard = self.pick(list(replies.values()), publishes_one_reply=list(replies.values())[:1])
            scope = [from_key(each) for reply in heard for each in reply.get("episode_ids", [])]
        if self.bug == "publishes-after-resume":
            await self.resume(checkpoint_id)
        if self.bug != "publishes-before-commit":
            await self.publish(checkpoint_id, checkpoint_dir, self.pick(scope, publishes_restarts=episode_ids or scope))
        if self.bug not in ("no-resume-after-publish", "publishes-after-resume"):
            await self.resume(checkpoint_id)

    async def resume(self, checkpoint_id, without=()):
        order = self.pick(
            PREPARE[::-1],
            resumes_in_prepare_order=PREPARE,
            resumes_all_at_once=EVERYONE,
            resumes_model_before_agent=[["resources"], ["model"], ["agent"], ["environment"]],
        )
        self.first_id, failures = self.first_id or checkpoint_id, []
        for stage in self.stages(order, without):
            failures += failed(
                await self.ask(stage, "resume", self.pick(checkpoint_id, resumes_first_id=self.first_id))
            )
            if failures and self.bug == "resume-stops-at-failure":
                break
        return failures

    async def resume_and_dispatch(self, checkpoint_id, operation, episodes, resumes):
        failures = await self.resume(checkpoint_id) if resumes else []
        if operation:
            await self.send(operation, {"episode_ids": episodes})
        if failures and self.style == "resumes-again":
            await self.resume(checkpoint_id)

    async def restore(self, checkpoint_id, checkpoint_dir, episode_ids):
        (names,) = self.stages(EVERYONE, self.pick([], restore_skips_model=["model"]))
        scope = later(episode_ids, self.pick(0, restores_replacements=1))
        replies = await self.ask(names, "restore", checkpoint_id, checkpoint_dir=checkpoint_dir, episode_ids=scope)
        failures = failed(replies)
        if self.bug == "silence-is-restored":
            failures = [name for name in failures if replies[name]["error"]["code"] != "timeout"]
        if self.style == "compares-sources" and not failures:
            sources = {reply["source_checkpoint_id"] for reply in replies.values()}
            if self.published and self.published["checkpoint_dir"] == checkpoint_dir:
                sources.add(self.published["checkpoint_id"])
            failures = list(replies) * (len(sources) > 1)
        if failures and self.bug != "continues-partial-restore":
            await self.undo(checkpoint_id, episode_ids, failures)
            raise Failed("restore")
        replacements = later(episode_ids, self.pick(1, continues_same_attempt=0))
        if self.bug == "continues-before-resume":
            await self.send("continue", {"episode_ids": replacements})
        operation = self.pick("continue", never_continues=None, continues_before_resume=None)
        await self.resume_and_dispatch(checkpoint_id, operation, replacements, self.bug != "no-resume-after-restore")

    async def undo(self, checkpoint_id, episodes, failures):
        if self.bug == "undo-after-resume":
            await self.resume(checkpoint_id)
        undone = True
        if self.bug != "no-undo" and (episodes or self.bug == "undoes-nothing-aloud"):
            undone = await self.in_turn(
                self.stages(
                    self.pick(CALLERS_FIRST, undo_all_at_once=EVERYONE), self.pick([], undo_skips_the_failed=failures)
                ),
                "retire",
                self.pick(checkpoint_id, undo_under_another_id="undo"),
                self.bug == "undo-past-failure",
                episode_ids=later(episodes, self.pick(1, undo_retires_saved_attempt=0)),
            )
        resumes = self.pick(
            True, no_resume_after_undo=False, undo_after_resume=False, no_resume_after_failed_undo=undone
        )
        fresh = later(episodes, self.pick(2, starts_over_at_retired_attempt=1))
        await self.resume_and_dispatch(checkpoint_id, self.pick("start_over", never_starts_over=None), fresh, resumes)

    async def in_turn(self, stages, operation, checkpoint_id, heedless, **fields):
        for stage in stages:
            if failed(await self.ask(stage, operation, checkpoint_id, **fields)) and not heedless:
                return False
        return True

    async def recover(self, checkpoint_id):
        await self.restore(checkpoint_id, self.published["checkpoint_dir"], self.published["episode_ids"])

    async def retire(self, episode_ids):
        order = self.pick(CALLERS_FIRST, retires_all_at_once=EVERYONE, retires_callees_first=CALLERS_FIRST[::-1])
        if episode_ids or self.bug == "retires-nothing-aloud":
            heedless = self.bug == "retires-past-failure"
            await self.in_turn(self.stages(order), "retire", "tidy", heedless, episode_ids=episode_ids)

    async def forget(self, rollout_ids):
        stages = self.stages(self.pick(CALLERS_FIRST, forgets_all_at_once=EVERYONE))
        if rollout_ids:
            await self.in_turn(stages, "forget", "tidy", self.bug == "forgets-past-failure", rollout_ids=rollout_ids)

    async def release(self, kept):
        (names,) = self.stages(EVERYONE, self.pick([], release_skips_resources=["resources"]))
        await self.ask(
            names, "release", "tidy", kept=self.pick(kept, release_keeps_nothing=[], release_keeps_last=kept[-1:])
        )


def maker(bug=None, style=None):
    return lambda participants, send: Controller(participants, send, bug, style)
