"""Small random systems with choice, several starts, shared variables, constraints, refinement and claims about runs."""

from enum import Enum
from random import Random

from attrs import evolve, frozen, make_class

from fsm import (
    ANY,
    Always,
    AlwaysChange,
    AlwaysEventually,
    AlwaysStep,
    Budget,
    Call,
    Channel,
    Constraint,
    Crash,
    Environment,
    Eventually,
    EventuallyAlways,
    Id,
    Instance,
    LeadsTo,
    Link,
    Monitor,
    Own,
    Refines,
    Reply,
    Row,
    Shared,
    Sometimes,
    SometimesStep,
    State,
    Strong,
    System,
    Table,
    Timeout,
    To,
    View,
    Weak,
)
from tests.checkers.random_systems import PHASES, Hello, Phase, Poke, Wake

FORMS = [LeadsTo, Eventually, AlwaysEventually, EventuallyAlways]


class Dice(Random):
    def chance(self, odds=0.5):
        return self.random() < odds

    def pick(self, *values):
        return self.choice(values)

    def some(self, values, odds=0.5):
        return [value for value in values if self.chance(odds)]

    def few(self, values, most):
        return self.sample(values, self.randint(1, min(most, len(values))))

    def maybe(self, value, odds=0.5):
        return value if self.chance(odds) else None


def fairness(dice, machines):
    """Mostly it keeps every machine going, so that what is added to that decides."""

    def one():
        group = dice.few(machines, 3)
        rows = [(each.name, row) for each in group for row in each.table.rows]
        rows = dice.few(rows, 3) if dice.chance(0.75) else []
        names = [dice.pick(row.name, f"{name}: {row.name}") for name, row in rows]
        covered = [row for _, row in rows] or [row for each in group for row in each.table.rows]
        each_choice = any(row.choose for row in covered) and dice.chance(0.6)
        who = group[0] if len(group) == 1 and dice.chance(0.7) else group
        return dice.pick(Weak, Strong)(who, *names, each_choice=each_choice)

    kind = dice.pick(Weak, Strong)
    rows = [(each, row) for each in machines for row in each.table.rows]
    by_row = [kind(each, row.name, each_choice=bool(row.choose) and dice.chance(0.7)) for each, row in rows]
    base = dice.pick(
        [],
        [kind(machines)],
        [kind(each) for each in machines],
        [kind(machines, name) for name in dict.fromkeys(row.name for _, row in rows)],
        [kind(machines, f"{each.name}: {row.name}") for each, row in rows],
        dice.some(by_row, 0.85),
        by_row,
    )
    return base + [one() for _ in range(dice.randint(0, 3))]


def claims_about_runs(dice, machines, test, cases):
    """One of each form. `test()` makes a function of a world and, if it is given one, of one of the `cases`."""

    def claim(form, name, **options):
        if form is Always:
            first, second = test(), test()
            return Always(name, "", lambda w: first(w) or second(w))
        tests = [test() for _ in range(1 + (form is LeadsTo))]
        return form(name, "", *tests, each=dice.maybe(cases, 0.25), **options)

    def assuming():
        return [claim(dice.pick(Always, *FORMS), f"assumption {n}") for n in range(dice.pick(0, 0, 1, 1, 2))]

    return [claim(form, form.__name__, fair=fairness(dice, machines), assuming=assuming()) for form in FORMS]


Node = Enum("Node", {f"N{n}": n for n in range(5)})


def graph_system(seed):
    """One or two machines that walk a graph, so that the variety is in the claims about their runs.

    If they talk, some steps of the second need a message from the first.
    """
    dice = Dice(seed)
    names, talk = dice.pick(("p", False), ("pq", False), ("pq", True))
    nodes = list(Node)[: 5 if names == "p" else 3]

    def row(who, name, source):
        n, to = dice.randint(0, 1), dice.sample(nodes, 2)
        if talk and dice.chance(0.7):
            if who == "p":
                return Row(name, Own, source, to[0], send=[To("q", Poke(each)) for each in {n, source.value % 2}])
            return Row(name, Poke, dice.pick(source, ANY), to[0], when=lambda s, e: e.n == n, maybe=True)
        if dice.chance(0.6):
            return Row(name, Own, source, to[0])
        return Row(name, Own, dice.pick(source, dice.few(nodes, 2)), to, choose=to, goto=lambda s, node: node)

    def machine(name):
        sources = dice.some(nodes, 0.9) + dice.few(nodes, 4)
        table = Table(name, State(Node.N0), [row(name, f"e{n}", source) for n, source in enumerate(sources)], final=ANY)
        return Instance(name, table, starts=dice.maybe([State(node) for node in dice.few(nodes, 3)]))

    def test():
        who, some = dice.choice(machines), dice.few(range(len(nodes)), len(nodes) - 1)
        return lambda w, case=0: (w[who].phase.value + case) % len(nodes) in some

    machines = [*map(machine, names)]
    bound = Constraint("", lambda w: w[machines[0]].phase is not nodes[-1])
    claims = [Sometimes("goal", "", test()), *claims_about_runs(dice, machines, test, [0, 1])]
    return System([*machines, *[Channel("p", "q", keep=True)] * talk, *dice.some([bound], 0.3)], claims)


def number(given):
    """What a row's function makes of a choice, or of an event."""
    return given if isinstance(given, int) else getattr(given, "n", 0)


def choosing_rows(dice, phases, ballast, output, bounded):
    """The `ballast` fields follow `x`, to make the key of a state wider than a word."""

    def follow(s, _):
        return evolve(s, **dict.fromkeys(ballast, int(s.x)))

    def row(name, event, **more):
        choose = dice.pick(
            None, None, None, (0, 1), [1, True, 1], {0, 1},
            lambda s, e: range(s.x + 1), lambda s, e: [1 - number(e)] * s.y, lambda s, e: iter([s.y, s.seen]),
        )  # fmt: skip
        when = dice.pick(
            (), (), (), (),
            lambda s, v: s.x != number(v), lambda s, v: s.y == number(v), lambda s, v: s.seen == 0,
            lambda s, v: s.me == "p" or s.x == 1,
        )  # fmt: skip
        then = dice.pick(
            (), lambda s, v: evolve(s, x=number(v)), lambda s, v: evolve(s, y=int(number(v))),
            lambda s, v: evolve(s, x=1 - s.x), lambda s, v: evolve(s, y=1 - s.y), lambda s, v: evolve(s, y=int(s.x)),
        )  # fmt: skip
        options = {"choose": choose, "when": when, "then": [each for each in (then, ballast and follow) if each]}
        if phases:
            to, picks = dice.sample(phases, 2), dice.pick(lambda s, v: s.x, lambda s, v: number(v))
            options |= {"source": dice.pick(ANY, ANY, Phase.A, dice.sample(phases, 2))}
            options |= dice.pick({}, {"to": to[0]}, {"to": to, "goto": lambda s, v: to[picks(s, v)]})
        return Row(name, event, **options | more)

    rows = [row(f"own {n}", Own) for n in range(dice.randint(1, 2))]
    if output:
        spend = {"when": lambda s, v: s.credit > 0, "then": lambda s, v: evolve(s, credit=s.credit - 1)}
        rows.append(row("send", Own, send=lambda s, v: output(Poke(number(v))), **({} if bounded else spend)))
    rows += dice.some([
        row("maybe", Poke, maybe=True, reply=lambda s, v: number(v)),
        row("wait", Poke, wait=Wake(), unless=lambda s, v: s.y == 1),
        row("answered", (Reply, Timeout), unless=lambda s, v: s.x == 1),
    ], 0.4)  # fmt: skip
    rows += [row("wake", Wake, reply="woken"), row("take", Poke, unless=lambda s, v: s.seen == 1)]
    return [*rows, Row("late", (Reply, Timeout))]


def model_system(seed):
    """Two machines, with all of that among the parts of every other kind."""
    dice = Dice(seed)
    budget, bounded, slots = Budget("mishaps", 1), dice.chance(), dice.chance(0.85)

    def link(*ends):
        lose, duplicate = dice.pick(None, budget, Budget("endless", None)), dice.maybe(budget, 0.3)
        lossy = Channel(*ends, lose=lose, duplicate=duplicate, ordered=dice.chance(), late_replies=dice.chance(0.3))
        return dice.pick(Link(*ends), Channel(*ends, keep=True), lossy, lossy)

    def machine(name, link, incoming):
        phases, me = dice.pick([], PHASES[:2], PHASES), dice.pick("", Id())
        fields = {"me": me, "x": 0, "y": 0, "seen": 0, "credit": 1} | ({"phase": Phase.A} if phases else {})
        fields |= dict.fromkeys(ballast := [f"b{n}" for n in range(70 * dice.chance(0.04))], 0)
        initial = make_class("Data", list(fields), frozen=True, slots=slots)(**fields)
        envelope = link and dice.pick(To, To if getattr(link, "keep", False) else Call)
        rows = choosing_rows(dice, phases, ballast, link and (lambda event: envelope(link.target, event)), bounded)
        options = {"final": dice.pick(ANY, ANY, phases[:1]), "durable": ["credit", *dice.some(["x"])]}
        if getattr(incoming, "keep", False):  # it holds like waiting calls as one, and the oracle counts them
            rows = [row for row in rows if not row.wait]
        if type(incoming) is Link or dice.chance(0.7):
            rows.append(Row("ignore", Poke))
        elif dice.chance():
            options |= {"total": Poke, "busy": dice.maybe(lambda s, e: s.x == 0 or s.y == 1, 0.8)}
        others = [evolve(initial, x=1), evolve(initial, x=True), *(evolve(initial, phase=at) for at in phases[1:])]
        table = Table(name, initial, rows, identity=dice.maybe("me", 0.7), **options)
        return Instance(name, table, starts=dice.maybe(dice.few([initial, *others], 3)))

    links = [link("p", "q"), dice.maybe(link("q", "p"), 0.15)]
    p, q = machines = [*map(machine, "pq", links, links[::-1])]
    links = [*filter(None, links)]
    shared = dice.pick(
        Shared("y", machines),
        Shared("y", machines, starts=dice.few([0, 1], 2)),
        Shared("v", {p: "y", q: "x"}, starts=dice.few([0, 1], 2)),
    )
    optional = [
        Environment(p, dice.few([Poke(0), Poke(1)], 2), budget=dice.maybe(budget)),
        Crash(dice.few(machines, 2), budget=dice.maybe(budget, 0.7), flush=dice.chance()),
        View(q, "seen", p, lambda state: state.y),
        View(p, "seen", q, lambda state: int(state.x)),
    ]
    parts = [*machines, *links, *dice.some([shared], 0.6), *dice.some(optional, 0.3)]
    chosen = Monitor("chosen", 0, lambda _, m: int(m.choice), of=p, when=lambda m: m.choice in (0, 1))
    watching = []

    def reading():
        """A function of a world, which gives 0 or 1."""
        who, field = dice.choice(machines), dice.pick("x", "y")
        variables = [part for part in parts + watching if isinstance(part, Shared | Monitor)]
        return dice.pick(
            *[lambda w: int(getattr(w[who], field))] * 3,
            *[lambda w: int(w[who].phase is Phase.A)] * 2 * hasattr(who.initial, "phase"),
            *[lambda w, part=part: int(w[part]) for part in variables],
            lambda w: min(len(w[links[0]]), 1),
        )

    def test():
        first, second, a, b = reading(), reading(), dice.randint(0, 1), dice.randint(0, 1)
        return dice.pick(
            lambda w, case=a: first(w) == case,
            lambda w, case=a: first(w) == case or second(w) == b,
            lambda w, case=a: first(w) == case and second(w) == b,
        )

    def any_of(count):
        tests = [test() for _ in range(count)]
        return lambda w: any(each(w) for each in tests)

    initially = dice.maybe(any_of(2), 0.3)  # before there is a monitor to read, since an abstract system has none
    watching += dice.some([chosen], 0.25)
    room, before, after, kept = dice.pick(1, 1, 2), test(), any_of(2), reading()
    bounds = [Constraint("", lambda w: all(len(w[each]) <= room for each in links))] * bounded
    bounds += dice.some([Constraint("", any_of(2))], 0.45)
    change = dice.pick(
        lambda old, new: not before(old) or after(new),
        lambda old, new: kept(old) <= kept(new),
        lambda old, new: old[p] != new[p] or old[q] != new[q] or len(old[links[0]]) != len(new[links[0]]),
    )
    claims = [
        Always("state", "", any_of(3)),
        Sometimes("goal", "", test()),
        AlwaysStep("step", "", lambda m, w: m.choice != 1 or m.after.x == 0 or after(w), of=dice.few(machines, 2)),
        SometimesStep("step goal", "", lambda m, w: m.choice is True or (m.choice == 0 and m.after.me == "q")),
        AlwaysChange("change", "", change),
        refines_a_relation(dice, reading(), reading()),
        refines_its_like(dice, parts, watching + bounds, initially),
        *claims_about_runs(dice, machines, test, [0, 1]),
    ]
    return System([*parts, *watching, *bounds], claims, initially=initially, finished=dice.maybe(test(), 0.2))


@frozen
class Count:
    n: int = 0


def refines_a_relation(dice, high, low):
    pairs = dice.some([(a, b) for a in range(4) for b in range(4)], 0.8)
    row = Row("go", Own, choose=lambda s, _: [b for a, b in pairs if a == s.n], then=lambda _, n: Count(n))
    starts = [*map(Count, [0, *dice.some(range(1, 4), 0.7)])]
    machine = Instance("count", Table("count", Count(), [row]), starts=starts)
    return Refines("refines", "", System([machine]), lambda w: Count(2 * high(w) + low(w)))


def refines_its_like(dice, parts, ignored, initially):
    """The abstract system is this one, perhaps less a row, a start or a crash. Its monitors and bounds do not count."""
    p, *others = parts
    lesser = dice.pick(
        p,
        evolve(p, table=evolve(p.table, rows=p.table.rows[1:])),
        evolve(p, starts=p.starts and p.starts[:1]),
    )
    others = [part for part in others if not isinstance(part, Crash) or dice.chance(0.7)]
    abstract = System([lesser, *others, *ignored], initially=initially if lesser.starts == p.starts else None)
    mapped = [part for part in parts if isinstance(part, Instance | Link | Environment)] + abstract.budgets
    mapped += dice.some([part for part in parts if isinstance(part, Shared)])
    return Refines("refines its like", "", abstract, lambda w: {part: w[part] for part in mapped})


@frozen
class Peer:
    me: Id = Id()
    phase: Phase = Phase.A
    owner: Id | None = None


@frozen
class Desk:
    owner: Id | None = None
    last: Id | None = None
    eager: int = 0


def symmetric_model(seed):
    """Like peers, who know their names and share the name of an owner with a desk that chooses among them."""
    dice = Dice(seed)
    ids = [Id(f"m{n}") for n in range(dice.pick(2, 2, 3))]
    a, b, c = PHASES

    def owns(s, _):
        return s.owner == s.me

    rows = [
        Row("ask", Own, a, b, send=lambda s, _: Hello(s.me)),
        Row("enter", Own, b, (dice.pick(a, b), c), goto=lambda s, _: c if owns(s, _) else back),
        Row("leave", Own, c, dice.pick(a, c), then=lambda s, _: evolve(s, owner=None)),
        *dice.some([
            Row("grab", Own, b, when=lambda s, _: s.owner is None, then=lambda s, _: evolve(s, owner=s.me)),
            Row("pass", Own, c, a, when=owns, choose=lambda s, _: set(ids) - {s.me},
                then=lambda s, who: evolve(s, owner=who)),
        ], 0.4),
    ]  # fmt: skip
    back, table = rows[1].to[0], Table("peer", Peer(), rows, identity="me", final=dice.pick(ANY, a))
    starts = dice.maybe([Peer(), Peer(phase=dice.pick(b, c))], 0.6)
    peers = [Instance(name, table, starts=starts) for name in ids]
    free = dice.pick((), lambda s, _: s.owner is None, lambda s, _: s.owner is None)
    desk = Instance("desk", Table("desk", Desk(), [
        Row("note", Hello, then=dice.pick((), lambda s, e: evolve(s, last=e.sender))),
        Row("grant", Own, when=free, then=lambda s, who: evolve(s, owner=who),
            choose=dice.pick(ids, lambda s, _: {s.last} - {None}, lambda s, _: ids[: len(ids) * s.eager])),
    ], final=ANY))  # fmt: skip
    budget, kind = Budget("mishaps", 1), dice.pick(Link, Channel)
    options = dice.pick({}, {"lose": budget}) if kind is Channel else {}
    links = [kind(peer, desk, **options) for peer in peers]
    owner = Shared("owner", [desk, *peers], starts=dice.pick(None, [None, *ids], ids))

    def count(w, phase):
        return sum(w[peer].phase is phase for peer in peers)

    def test():
        phase, least = dice.choice(PHASES), dice.randint(1, 2)
        return dice.pick(
            lambda w, who=None: count(w, phase) >= least,
            lambda w, who=None: w[owner] == who,
            lambda w, who=None: (who or w[owner]) is None or w[who or w[owner]].phase is not phase,
        )

    parts = [desk, *peers, *links, owner, Constraint("", lambda w: sum(len(w[link]) for link in links) <= 1)]
    parts += [Crash(peer, budget=budget) for peer in peers] * dice.chance(0.3)
    parts += dice.some([
        Constraint("", lambda w: count(w, b) < 2),
        View(desk, "eager", peers, lambda *states: int(any(each.phase is b for each in states))),
        Monitor("granted", None, lambda _, m: m.choice, of=desk, when=lambda m: m.row == "grant"),
    ], 0.35)  # fmt: skip
    lock = Table("lock", Desk(), [
        Row("acquire", Own, when=lambda s, _: s.owner is None, choose=ids, then=lambda _, who: Desk(who)),
        Row("release", Own, then=lambda s, _: Desk()),
    ])  # fmt: skip
    abstract = System([Instance("lock", lock, starts=dice.maybe([*map(Desk, [None, *ids])], 0.8))])
    claims = [
        Always("state", "", lambda w: count(w, c) < 2),
        Sometimes("goal", "", lambda w: count(w, c) == len(peers)),
        AlwaysChange("change", "", lambda old, new: old[owner] in (None, new[owner]) or old[old[owner]].phase is c),
        Refines("refines", "", abstract, lambda w: Desk(w[owner])),
        dice.choice(claims_about_runs(dice, [desk, *peers], test, ids)),
    ]
    return System(parts, claims, symmetric=[peers], initially=dice.maybe(lambda w: count(w, a) >= len(peers) - 1))
