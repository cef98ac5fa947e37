"""The reports that the browser tests open."""

from enum import Enum

from attrs import evolve
from transitions import Machine

import fsm
from checkers import adopt, check, load, show
from fsm.traces.trace import Finding
from tests.fsm.draw.odd import TEXTS, Box, odd_spec

RACE = load("classic.lease_lock").with_fault("no-fencing")
SOUND, LARGE = load("classic.tombstone"), load("classic.paxos")
TORN = "restores-one-checkpoint"  # its trace is long, and has more lanes than a screen


def long_names():
    phases = Enum(
        "Phase", ["等待所有参与者确认准备完成", "waiting_for_every_last_participant_to_answer", "完了", "Ждёт"]
    )
    names = [
        "协调者收到全部投票之后决定提交并且通知每一个参与者",
        "retry_once_the_backoff_has_run_out_and_the_lease_is_held",
        "중단 요청",
    ]
    rows = [
        fsm.Row(f"{names[(m + n) % 3]} {m}{n}", fsm.Own, source, target)
        for m, source in enumerate(phases)
        for n, target in enumerate(phases)
    ]
    return fsm.System([fsm.Instance("协调者", fsm.Table("两阶段提交的协调者", Box(next(iter(phases))), rows))])


def starving():
    finding = Finding("violation", "live", "It ends.", loop=5, starved=('lock, row "expire"',))
    return evolve(check(RACE).trace, finding=finding)


def order():
    """A machine with a state that is not reached, a trap and a dead end, after states that are sound."""
    stuck = "lost_somewhere_between_the_warehouse_and_the_door"
    moves = [["pay", "cart", "paid", lambda: True], ["deliver", "paid", "done"], ["lose", "paid", stuck]]
    moves += [["dispute", "paid", "asked"], ["review", "asked", "reviewed"], ["ask", "reviewed", "asked"]]
    states = ["cart", "paid", {"name": "done", "final": True}, "asked", "reviewed", stuck, "archived"]
    return adopt(Machine(states=states, initial="cart", transitions=moves))


PAIRED, LONE = "Call `<b>f</b>(x)` <i>now</i>.", "In state 'a`b', call `f`."
PAGES = {
    "order": lambda: show(order(), "html"),
    "ticks": lambda: show(evolve(SOUND, summary=PAIRED), "html"),
    "saved ticks": lambda: show(evolve(check(RACE).trace, about=(PAIRED, LONE)), "html"),
    "race": lambda: show(RACE, "html"),
    "saved race": lambda: show(check(RACE).trace, "html"),
    "loop": lambda: show(starving(), "html"),
    "prepare": lambda: show(load("checkpoint.participant").with_fault("prepare-reports-open-phase"), "html"),
    "wide": lambda: show(check(load("checkpoint.crash"), only=TORN)[TORN].trace, "html"),
    "deployment": lambda: show(load("checkpoint.deployment"), "html", max_states=10),
    "long names": lambda: show(long_names(), "html"),
    "sound": lambda: show([SOUND, load("classic.coordinator_crash").set(managers=1)], "html"),
    "cut": lambda: show([SOUND, LARGE], "html", max_states=100),
    "broken": lambda: show([SOUND, odd_spec("odd"), LARGE, RACE], "html", max_states=100),
    "one event": lambda: show(SOUND, "html", table="store", event="Rollback"),
    "one phase": lambda: show(SOUND, "html", table="store", phase="locked"),
    **{text: lambda text=text: show(odd_spec(text), "html") for text in TEXTS},
}
