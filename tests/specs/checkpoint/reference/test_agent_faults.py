"""A fault in the tables is the same fault in the running servers: with it, a test that otherwise passes fails."""

import inspect
from functools import partial

import pytest

from specs.checkpoint.reference.controller import RoundFailed
from specs.checkpoint.reference.deployment import deploy
from specs.checkpoint.reference.serve_faults import all_faults, fault_named, is_served
from tests.specs.checkpoint.reference import test_agent as live
from tests.specs.checkpoint.reference import test_agent_restore as restore


def replacement(case):
    return partial(restore.test_the_replacement_does_only_what_was_not_saved, restore.CASES[case], 2)


stale = restore.test_other_attempts_are_stale_and_leave_the_retained_reply_alone
seed = live.test_a_seed_waits_through_checkpoints_and_a_restart_is_not_declared_during_one
retire = live.test_a_retire_that_is_cut_short_blocks_is_not_exported_and_lets_the_cleanup_finish
activation = live.test_an_activation_that_starts_while_closed_parks_before_its_model_call
holding = live.test_the_model_holds_replies_and_new_calls_even_if_one_checkpoint_follows_another_at_once
CAUGHT_BY = {
    "late-reply-runs-on": replacement("late reply held"),
    "verify-ends-session": replacement("verified while closed"),
    "replay-step-runs-on": replacement("verified while closed"),
    "failed-step-runs-on": replacement("failed while closed"),
    "marker-outlives-failure": replacement("failed while closed"),
    "reply-not-exported": replacement("reply on its way to run"),
    "unclaimed-not-exported": replacement("seed in flight"),
    "old-attempt-accepted": stale,
    "agent-ignores-mark": restore.test_a_marked_attempt_with_no_session_is_refused_by_the_agent_itself,
    "old-cookie-accepted": stale,
    "seed-crosses-cut": seed,
    "request-ignores-admission": seed,
    "wake-ignores-admission": seed,
    "restart-during-checkpoint": seed,
    "retiring-session-exported": retire,
    "retire-cancels-twice": retire,
    "retire-drops-session-first": retire,
    "activation-ignores-admission": activation,
    "model-wait-blocks": activation,
    "model-answers-while-closed": holding,
    "waiting-call-outlives-mark": live.test_a_model_call_that_waits_is_refused_if_its_attempt_is_marked_meanwhile,
    "restart-exported": live.test_a_restart_is_not_exported_whatever_the_scope,
    "duplicate-generates": restore.test_a_late_duplicate_is_refused_before_and_after_a_restore,
    "orphan-feeds-next-attempt": live.test_the_orphaned_model_call_of_a_cancelled_run_does_not_feed_the_next_attempt,
    "late-reply-never-released": partial(
        restore.test_with_no_crash_the_rollout_goes_on_and_nothing_is_done_twice, restore.CASES["late reply held"]
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CAUGHT_BY)
def test_the_fault_changes_the_running_servers(name, tmp_path, monkeypatch):
    def attempt(folder):
        test = CAUGHT_BY[name]
        test(*[tmp_path / folder for _ in inspect.signature(test).parameters])

    attempt("correct")
    for module in (live, restore):
        monkeypatch.setattr(module, "deploy", partial(deploy, faults=[fault_named(name)]))
    with pytest.raises((AssertionError, RoundFailed)):
        attempt("faulty")


def test_every_served_fault_of_the_data_plane_is_tried():
    served = (fault for fault in all_faults().values() if is_served(fault))
    tried = {f.name for f in served if any(edit.table in ("session", "model", "resources") for edit in f.edits)}
    assert tried == CAUGHT_BY.keys()
