"""Small random tables that use every declaration, for holding the searches and the runner against the same rows."""

from random import Random

from attrs import evolve, frozen

from fsm import (
    ANY,
    Always,
    AlwaysStep,
    Environment,
    Failure,
    Instance,
    Job,
    LeadsTo,
    Lock,
    Progress,
    Row,
    Sometimes,
    SometimesStep,
    System,
    Table,
    Weak,
    steps,
)
from tests.checkers.random_systems import PHASES, Phase


@frozen
class Desk:
    phase: Phase = Phase.A
    holder: object = None
    work: Progress = Progress.NONE
    flag: bool = False


@frozen
class Save:
    n: int


@frozen
class Clear: ...


@frozen
class Flip: ...


@frozen
class Peek: ...


@frozen
class Work:
    n: int


@frozen
class Worked: ...


@frozen
class Sweep: ...


@frozen
class Swept: ...


@frozen
class Note:
    last: bool = True


@frozen
class TimedOut: ...


CALLS = [Save(0), Save(1), Clear(), Flip(), Peek()]


def declared_table(seed):
    random = Random(seed)

    def chance(odds=0.5):
        return random.random() < odds

    def to():
        return random.choice([None, *PHASES])

    def flip(state, _):
        return evolve(state, flag=not state.flag)

    options = {
        "fails_for_good": True,
        "times_out": Failure("work runs on", then=flip, reply="late"),
        "reused": "save reuses",
        "ends_late": "work ends late",
        "fails_late": "work fails late",
    }
    outlives = chance(0.8)
    options = {name: value for name, value in options.items() if outlives and chance()}
    if "reused" in options:
        options = {**options, "times_out": None, "fails_late": "work fails late"}
    work = Job(Work, Worked, "work" if outlives else None, fails=Failure("work fails", reply="failed"), **options)
    sweep = Job(Sweep, Swept, fails=Failure("sweep fails", then=[flip] * chance(), reply="failed"))
    shared = [Row("{it} is refused", ANY, when=lambda s, _: s.flag)]
    waits_out = work.before(sweep, "clear sees work end", "clear awaits work") if outlives and chance() else sweep
    rows = [
        Row("peek", Peek, reply=lambda s, _: s.phase),
        Row("flip", Flip, ANY, to(), then=flip, send=[Note(last=False)] * chance() + [Note()], reply="flipped",
            fails=Failure(reply="failed")),
        *steps(Save, shared, random.choice(PHASES), it="save", reply="refused"),
        *steps(Clear, shared, random.choice(PHASES), it="clear", reply="refused"),
        *steps(Save, [Row("save starts", Save, wait=work), Row("save succeeds", Worked, ANY, to(), reply="saved")]),
        *steps(Clear, [
            Row("clear starts", Clear, send=Note(), wait=waits_out,
                fails=Failure("clear cannot start", reply="failed")),
            Row("clear succeeds", Swept, ANY, to(), then=[work.becomes(Progress.NONE)] if outlives else [], reply="ok"),
        ]),
        *steps(ANY, [Row("times out", TimedOut, reply="late")]),
    ]  # fmt: skip
    lock = Lock("holder", exempt=[Peek] * chance())
    return Table("desk", Desk(), rows, final=ANY, total=True, commands=Note, lock=lock, timeouts=TimedOut)


def declared_system(seed):
    random, desk = Random(seed), Instance("desk", declared_table(seed))
    phase, stage = random.choice(PHASES), random.choice(list(Progress))
    properties = [
        Always("state", "", lambda w: not (w[desk].phase is phase and w[desk].work is stage and w[desk].flag)),
        AlwaysStep("step", "", lambda m, w: m.reply != "saved" or m.before.phase is not phase),
        Sometimes("goal", "", lambda w: w[desk].phase is phase and w[desk].holder == Clear()),
        SometimesStep("step goal", "", lambda m, w: m.row == "work runs on"),
        LeadsTo("freed", "", lambda w: True, lambda w: w[desk].holder is None, fair=[Weak(desk)] * (seed % 2)),
    ]
    return System([desk, Environment(desk, CALLS, waiting=random.randint(1, 2))], properties)
