"""Small random systems that use every kind of part, for holding one checker against another."""

import copy
from enum import Enum, auto
from random import Random

from attrs import evolve, frozen, make_class

from fsm import (
    ANY,
    Always,
    AlwaysStep,
    Budget,
    Call,
    Channel,
    Crash,
    Crashed,
    Environment,
    Id,
    Instance,
    LeadsTo,
    Link,
    Monitor,
    Own,
    Reply,
    Row,
    Sometimes,
    SometimesStep,
    Strong,
    System,
    Table,
    Timeout,
    To,
    View,
    Weak,
)


class Phase(Enum):
    A = auto()
    B = auto()
    C = auto()


PHASES = list(Phase)
VALUES = (0, 1, True, 1.0)  # the last three are equal, and must not be confused


@frozen
class Poke:
    n: int


@frozen
class Wake: ...


def state_class(ballast):
    """The `ballast` fields follow `x`, so they make a state wider without making more states."""
    fields = ["phase", "x", "y", "credit", "seen", *(f"b{n}" for n in range(ballast))]
    return make_class("Data", fields, frozen=True, slots=True)


def random_rows(random, ballast, output):
    def guard():
        name, value = random.choice(["x", "y", "seen"]), random.choice(VALUES)
        tests = [
            lambda s, e: getattr(s, name) == value,
            lambda s, e: type(s.x) is not type(value),
            lambda s, e: s == evolve(s, y=0),
        ]
        return random.choice([(), (), (), *tests])

    def effect():
        value = random.choice(VALUES)
        return random.choice([
            (),
            lambda s, e: evolve(s, x=value, **{f"b{n}": (n, value) for n in range(ballast)}),
            lambda s, e: evolve(s, y=1 - s.y),
            lambda s, e: evolve(s, y=getattr(e, "n", 0)),
        ])  # fmt: skip

    def row(name, event, **more):
        source, to = random.choice([ANY, *PHASES, PHASES[:2]]), random.choice([None, *PHASES])
        return Row(name, event, source, to, **{"when": guard(), "then": effect(), **more})

    times = [{}, {"soonest": 1, "latest": 2}, {"latest": 1}]
    rows = [row(f"own {n}", Own, **times[n]) for n in range(random.randint(1, 3))]
    if output:
        spend = {"when": lambda s, e: s.credit > 0, "then": lambda s, e: evolve(s, credit=s.credit - 1)}
        rows.append(row("send", Own, send=output, **spend))
    rows += [
        row("maybe", Poke, maybe=True, reply=lambda s, e: s.x),
        row("wait", Poke, wait=Wake(), unless=lambda s, e: e.n == 0),
    ]
    rows += [row("wake", Wake, reply="woken"), row("answered", (Reply, Timeout), unless=lambda s, e: s.y == 1)]
    return [*rows, Row("ignore", (Poke, Reply, Timeout), reply="ignored")]


def random_system(seed, ballast=0):
    random = Random(seed)
    initial = state_class(ballast)(Phase.A, 0, 0, random.randint(1, 2), 0, *((n, 0) for n in range(ballast)))
    budget = Budget("mishaps", random.randint(0, 1))
    link = random.choice([
        Link("p", "q"),
        Channel("p", "q", keep=True),
        Channel("p", "q", lose=budget, duplicate=budget, ordered=random.random() < 0.5,
                late_replies=random.random() < 0.5),
    ])  # fmt: skip
    output = random.choice([Poke(1), To("q", Poke(0)), Call("q", Poke(1))][: 2 if getattr(link, "keep", False) else 3])
    final = random.choice([ANY, ANY, Phase.A])
    p = Instance("p", Table("p", initial, random_rows(random, ballast, output), final=final, durable="credit"))
    q = Instance("q", Table("q", initial, random_rows(random, ballast, None), final=ANY))
    woken = Monitor("woken", False, lambda value, move: True, when=lambda move: move.reply == "woken")
    optional = [
        Environment(p, [Poke(0), Poke(1)], waiting=random.randint(1, 2), budget=random.choice([None, budget])),
        Crash(random.choice([p, q, [p, q]]), budget=budget, flush=random.random() < 0.5),
        View(q, "seen", p, lambda state: state.y),
    ]
    phase, other, value = random.choice(PHASES), random.choice(PHASES), random.choice(VALUES)
    properties = [
        Always(
            "state", "", lambda w: not (w[p].phase is phase and w[q].phase is other and w[q].x is value and w[woken])
        ),
        AlwaysStep("step", "", lambda m, w: not (m.reply is value and m.before.y == 1 and w[p].phase is other), of=q),
        Sometimes("goal", "", lambda w: w[q].phase is phase),
        SometimesStep("step goal", "", lambda m, w: m.after.phase is other and m.after.y == 1),
    ]
    return System([p, q, link, woken, *(part for part in optional if random.random() < 0.5)], properties)


def widened_system(seed):
    """Three machines, with every option of every part, table and property, and functions that look hard at a state."""
    random = Random(seed)

    def chance(odds=0.5):
        return random.random() < odds

    def some(values):
        return [value for value in values if chance()]

    kind = make_class("Data", ["phase", "x", "y", "credit", "seen"], frozen=True, slots=chance(0.8), order=True)
    shared = Budget("mishaps", random.randint(1, 2))
    budgets = [None, shared, shared, Budget("spare", 1), Budget("nothing", 0)]
    prying = [
        lambda s, e: type(s) is kind and s.y == 0,
        lambda s, e: copy.copy(s).y == 1,
        lambda s, e: s >= evolve(s, y=1),
        lambda s, e: min({s.y, s.credit}) == 0,
    ]

    def link(source, target):
        lose = random.choice([*budgets, Budget("endless", None)])
        options = {"lose": lose, "duplicate": random.choice(budgets), "ordered": chance(0.7), "late_replies": chance()}
        return random.choice(
            [Link(source, target), Channel(source, target, keep=True), *[Channel(source, target, **options)] * 3]
        )

    def machine(name, links):
        outputs = [Poke(0), Poke(1), *(To(each.target, Poke(0)) for each in links)] if links else []
        if not any(getattr(each, "keep", False) for each in links):
            outputs += [Call(each.target, Poke(1)) for each in links]
        sent = outputs and [random.choice(outputs) for _ in range(random.randint(1, 2))]
        rows = random_rows(random, 0, sent and (lambda s, e: sent[s.credit % 2 :] or sent))
        lively = {"send": 0.9, "wait": 0.5, "wake": 0.7, "maybe": 0.3}
        rows = [evolve(row, source=ANY) if chance(lively.get(row.name, 0.2)) else row for row in rows]
        rows = [row for row in rows if row.name not in ("own 1", "own 2") or chance(0.3)]
        if chance():
            rows[0] = evolve(rows[0], unless=random.choice(prying))
        if chance(0.3) and all(isinstance(each, Channel) for each in incoming[name]):
            rows[-1:] = [Row("late", (Reply, Timeout)), evolve(rows[-1], event=Poke, source=random.sample(PHASES, 2))]
        options = {"final": random.choice([ANY, ANY, PHASES[:2]]), "durable": ["credit", *some(["x", "phase"])]}
        if chance(0.3):
            options |= {"total": random.choice([True, Poke]), "busy": random.choice([None, lambda s, e: s.y == 0])}
        credit = random.randint(1, 2) if name == "p" else 1
        return Instance(name, Table(name, kind(Phase.A, 0, 0, credit, 0), rows, exclusive=chance(0.03), **options))

    links = [link("p", "q"), *([link(random.choice("pq"), "r")] if chance(0.3) else [])]
    incoming = {name: [each for each in links if each.target == name] for name in "pqr"}
    machines = [machine(name, [each for each in links if each.source == name]) for name in "pqr"[: len(links) + 1]]
    (p, q, *_), (phase, other) = machines, random.sample(PHASES, 2)
    events, when = some([Poke(0), Poke(1), Poke(1)]), random.choice([None, lambda w, e: w[q].phase is not phase])
    callers = Environment(p, events, waiting=random.randint(1, 2), when=when, budget=random.choice(budgets))
    crash = Crash([p, *some(machines[1:])][-random.randint(1, 3) :], budget=shared, flush=chance())
    optional = [
        callers,
        evolve(callers),
        evolve(crash, when=random.choice([None, lambda w: w[p].y == 0])),
        View(q, "seen", p, lambda state: state.y),
        View(p, "seen", machines[1:], lambda *states: int(any(each.phase is phase for each in states))),
    ]
    answers = Monitor(
        "answers", 0, lambda n, move: min(n + 1, 2), of=some(machines), when=lambda m: m.reply is not None
    )

    def fairness():
        kinds = [random.choice([Weak, Strong]) for _ in range(random.randint(1, 4))]
        chosen = [random.choice(machines) for _ in kinds]
        names = [[row.name for row in each.table.rows] * chance(0.4) for each in chosen]
        return [fair(each, *some(rows)) for fair, each, rows in zip(kinds, chosen, names, strict=True)]

    on = random.choice([(), Poke, Wake, Crashed, (Reply, Timeout)])
    properties = [
        Always("state", "", lambda w: not (w[p].credit == 0 and w[q].y == 1 and w[answers] > 0)),
        AlwaysStep("step", "", lambda m, w: m.after.phase is not other or w[q].y == 0, of=some(machines), on=on),
        Sometimes("goal", "", lambda w: w[q].phase is phase and w[p].credit == 0),
        SometimesStep("step goal", "", lambda m, w: m.reply is True or (m.call == Poke(1) and m.before.y == 1), of=q),
        LeadsTo("sent", "", lambda w: True, lambda w: w[p].credit == 0 or w[p].phase is other, fair=fairness()),
        LeadsTo(
            "moves on",
            "",
            lambda w, at: w[q].phase is at and w[p].credit == 0,
            lambda w, at: w[q].phase is not at or w[answers] > 1,
            fair=fairness(),
            each=[Phase.A, *some(PHASES[1:2])],
        ),
    ]
    finished = random.choice([None, None, lambda w: w[p].credit == 0 or w[q].phase is not phase])
    parts = [*machines, *links, answers, *(part for part in optional if chance(0.35))]
    return System(parts, properties, finished=finished)


@frozen
class Member:
    me: Id
    phase: Phase = Phase.A


@frozen
class Hub:
    phase: Phase = Phase.A
    last: Id | None = None
    queue: tuple = ()
    known: frozenset = frozenset()


@frozen
class Hello:
    sender: Id


def random_symmetric_system(seed):
    """Like members around a hub that keeps their ids in a field, a tuple and a set, and sends them in messages."""
    random = Random(seed)
    effects = [
        lambda s, e: evolve(s, last=e.sender),
        lambda s, e: evolve(s, queue=(*s.queue, e.sender)[-2:]),
        lambda s, e: evolve(s, known=s.known ^ {e.sender}),
    ]
    back = random.choice(PHASES[1:])
    member = Table("member", Member(Id("m")), [
        Row("greet", Own, Phase.A, Phase.B, send=lambda s, e: Hello(s.me)),
        Row("wander", Own, *random.sample(PHASES[1:], 2)),
        Row("mine", Hello, Phase.B, Phase.C, when=lambda s, e: e.sender == s.me),
        Row("other", Hello, PHASES[1:], random.choice([None, back])),
    ], final=random.choice([ANY, Phase.C]))  # fmt: skip
    hub = Instance("hub", Table("hub", Hub(), [
        Row("echo", Hello, Phase.A, Phase.B, then=random.sample(effects, 1), send=lambda s, e: e, maybe=True),
        Row("note", Hello, then=random.sample(effects, 2)),
    ], final=ANY))  # fmt: skip
    members = [Instance(name, member, Member(Id(name))) for name in ["m1", "m2", "m3"][: random.randint(2, 3)]]
    channels = [Channel(*ends) for each in members for ends in ((each, hub), (hub, each))]
    phase, count = random.choice(PHASES), random.randint(1, 4)
    properties = [
        Always(
            "state", "", lambda w: w[hub].last is None or w[w[hub].last].phase is not phase or len(w[hub].known) < count
        ),
        AlwaysStep("step", "", lambda m, w: m.row != "mine" or len(w[hub].known) < count or m.after.me in w[hub].queue),
        Sometimes("goal", "", lambda w: all(w[each].phase is back for each in members)),
    ]
    return System([hub, *members, *channels], properties, symmetric=[members])


def queued_lock(clients, overtakes):
    """Clients queue at a hub. The search meets the values of their slots at different depths."""
    client = Table("client", Member(Id("m")), [
        Row("ask", Own, Phase.A, Phase.B, send=lambda s, e: Hello(s.me)),
        Row("enter", Hello, Phase.B, Phase.C),
        Row("leave", Own, Phase.C, Phase.A, send=lambda s, e: Hello(s.me)),
    ], final=ANY)  # fmt: skip
    hub = Instance("hub", Table("hub", Hub(), [
        Row("free", Hello, when=lambda s, e: e.sender in s.known,
            then=lambda s, e: evolve(s, known=s.known - {e.sender})),
        Row("queue", Hello, then=lambda s, e: evolve(s, queue=(*s.queue, e.sender))),
        Row("grant", Own, when=lambda s, e: bool(s.queue) and (not s.known or (overtakes and len(s.queue) > 1)),
            then=lambda s, e: evolve(s, last=s.queue[0], known=s.known | {s.queue[0]}, queue=s.queue[1:]),
            send=lambda s, e: To(s.last, Hello(s.last))),
    ], final=ANY))  # fmt: skip
    members = [Instance(f"m{n}", client, Member(Id(f"m{n}"))) for n in range(clients)]
    channels = [Channel(*ends) for each in members for ends in ((each, hub), (hub, each))]
    properties = [
        Always("alone", "", lambda w: sum(w[each].phase is Phase.C for each in members) <= 1),
        Sometimes("goal", "", lambda w: any(w[each].phase is Phase.C for each in members)),
    ]
    return System([hub, *members, *channels], properties, symmetric=[members])
