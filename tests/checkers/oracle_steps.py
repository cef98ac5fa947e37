"""What a system means, written again from the manual. It reads the declarations, and runs none of `fsm`'s code."""

from collections import namedtuple
from itertools import combinations, permutations, product
from types import SimpleNamespace

from attrs import evolve

from fsm import (
    ANY,
    Call,
    Channel,
    Constraint,
    Crash,
    Crashed,
    Environment,
    Instance,
    Link,
    Monitor,
    Own,
    Reply,
    Shared,
    Timeout,
    To,
    View,
)

# `stage` is "flying", "waiting" (for the events in `data`) or "answered" (with `data`). A copy on an ordered channel
# that is to follow a message not yet sent is "ahead of its time". `caller` is "awaits", "listens" or None.
Item = namedtuple("Item", "event stage data caller")
Edge = namedtuple("Edge", "target moves mishap actor call")
EARLY = "ahead of its time"


class Refused(Exception):
    """The system is wrongly written."""


def without(items, at):
    return items[:at] + items[at + 1 :]


def choices(items):
    return [
        order for size in range(len(items) + 1) for some in combinations(items, size) for order in permutations(some)
    ]


def is_in(state, phases):
    return ANY in phases or getattr(state, "phase", None) in phases


def allowed(row, state, event):
    """What a row's functions may be given: its choices or else the event, if the guards pass."""
    values = [event] if row.choose is None else row.choose(state, event) if callable(row.choose) else row.choose
    return [
        value
        for value in values
        if all(guard(state, value) for guard in row.when) and not any(guard(state, value) for guard in row.unless)
    ]


def place(part):
    """A state is a dict by name. A link's key is its two ends, and an environment's is its `id`."""
    if isinstance(part, Link):
        return part.source, part.target
    return id(part) if isinstance(part, Environment) else getattr(part, "name", part)


class World:
    def __init__(self, state):
        self.state, self.read = state, set()

    def __getitem__(self, part):
        self.read.add(place(part))
        return self.state[place(part)]


class Meaning:
    """How a system starts, and the steps from any state."""

    def __init__(self, system):
        self.system, self._shown = system, {}
        kinds = Instance, Link, View, Monitor, Shared, Constraint, Environment
        self.of = {kind: [part for part in system.parts if isinstance(part, kind)] for kind in kinds}
        self.machines, self.links, self.callers = (
            {place(part): part for part in self.of[kind]} for kind in (Instance, Link, Environment)
        )
        self.blank = {part.name: part.initial for part in self.of[Instance] + self.of[Monitor]}
        self.blank |= {variable.name: None for variable in self.of[Shared]}
        for part in system.parts:
            self.blank |= {b.name: b.size for use in ("budget", "lose", "duplicate") if (b := getattr(part, use, None))}
        self.names, self.put_off = list(self.blank), False
        self.blank |= dict.fromkeys([*self.callers, *self.links], ())

    def starts(self):
        options = {name: self.fresh(name) for name in self.machines}
        for variable in self.of[Shared]:
            name, field = variable.among[0]
            options[variable.name] = variable.starts or [getattr(options[name][0], field)]
        states = [self.wired(self.blank | dict(zip(options, each, strict=True))) for each in product(*options.values())]
        return [state for state in states if not self.system.initially or self.system.initially(World(state))]

    def fresh(self, name):
        machine, field = self.machines[name], self.machines[name].table.identity
        identity = {field: type(getattr(machine.initial, field))(name)} if field else {}
        return [evolve(start, **identity) for start in machine.starts or [machine.initial]]

    def sharing(self, name):
        return {field: variable.name for variable in self.of[Shared] for who, field in variable.among if who == name}

    def key(self, state):
        def shown(value):
            """A step leaves most values as they are. Each is kept, so that no other gets its `id`."""
            if id(value) not in self._shown:
                self._shown[id(value)] = value, repr(value)
            return self._shown[id(value)][1]

        def text(name, value):
            if isinstance(name, str):
                return shown(value)
            in_order = getattr(self.links.get(name), "ordered", False)
            flying = [shown(item) for item in value if in_order and item.stage == "flying"]
            return (*flying, *sorted(shown(item) for item in value if not (in_order and item.stage == "flying")))

        return tuple(text(name, value) for name, value in state.items())

    def wired(self, state):
        for variable in self.of[Shared]:
            state = state | {who: evolve(state[who], **{field: state[variable.name]}) for who, field in variable.among}
        for view in self.of[View] * len(self.of[View]):
            value = view.summary(*(state[name] for name in view.of))
            state = state | {view.target: evolve(state[view.target], **{view.attribute: value})}
        return state

    # What may happen.

    def steps(self, state):
        """Afterwards, `put_off` says whether a busy table left a request untaken."""
        self.put_off = False
        for name, machine in self.machines.items():
            for row in machine.table.rows:
                if Own in row.event:
                    yield from self.run(state, (name, Own(row.name), None, None), actor=name)
        for part in self.system.parts:
            if isinstance(part, Environment):
                n = place(part)
                for event in part.events:
                    if (paid := self.pay(state, part.budget)) and (not part.when or part.when(World(state), event)):
                        yield from self.run(paid, (part.target, event, n, Item(event, "", (), None)), asked=True)
                yield from self.wakes(state, n, part.target)
            elif isinstance(part, Link):
                yield from self.wakes(state, (part.source, part.target), part.target)
                yield from self.traffic(state, (part.source, part.target), part)
            elif isinstance(part, Crash) and (paid := self.pay(state, part.budget)):
                restarts = product(*map(self.fresh, part.targets)) if not part.when or part.when(World(state)) else ()
                yield from (self.crash(paid, part, starts) for starts in restarts)

    def pay(self, state, budget):
        if budget is None or budget.size is None:
            return state
        return state[budget.name] and state | {budget.name: state[budget.name] - 1}

    def wakes(self, state, home, target):
        for at, item in enumerate(state[home]):
            for event in item.data if item.stage == "waiting" else ():
                rest = state | {home: without(state[home], at)}
                yield from self.run(rest, (target, event, home, item), target, ("wake", home, repr(item.event)))

    def traffic(self, state, home, link):
        items, channel = state[home], isinstance(link, Channel)
        flying = [at for at, item in enumerate(items) if item.stage == "flying"]
        for at, item in enumerate(items):
            rest = state | {home: without(items, at)}
            if item.stage == "answered":
                call = "answer", home, repr(item.event)
                yield from self.run(rest, (link.source, item.data, None, None), link.source, call, asked=True)
            if at in (flying[:1] if channel and link.ordered else flying):
                job, call = (link.target, item.event, home, item), ("deliver", home, repr(item.event))
                yield from self.run(state if link.keep else rest, job, link.target, call, asked=True)
            if not channel or item.stage == EARLY:
                continue
            orphan = item._replace(caller="listens" if link.late_replies and item.caller else None)
            if link.lose and (paid := self.pay(state, link.lose)):
                lost = [without(items, at)] * (item.stage != "waiting")
                if item.caller != "awaits":
                    yield from (Edge(paid | {home: left}, (), True, None, None) for left in lost)
                else:
                    stays = item.stage != "answered" or (orphan.caller and isinstance(item.data, Reply))
                    for left in lost + [(*items[:at], orphan, *items[at + 1 :])] * bool(stays):
                        job = link.source, Timeout(link.target, item.event), None, None
                        yield from self.run(paid | {home: left}, job, mishap=True)
            if link.duplicate and at in flying and (paid := self.pay(state, link.duplicate)):
                copies = [(*items[:to], orphan, *items[to:]) for to in range(at + 1, len(items) + 1)]
                copies += [(*items, orphan._replace(stage=EARLY))] * link.ordered
                yield from (Edge(paid | {home: each}, (), True, None, None) for each in copies)

    def crash(self, state, crash, starts):
        moves = []
        for name, start in zip(crash.targets, starts, strict=True):
            before, kept = state[name], [*self.machines[name].table.durable, *self.sharing(name)]
            after = evolve(start, **{field: getattr(before, field) for field in kept})
            moves.append(self.move(name, "crash", Crashed(), Crashed(), before, after))
            state = self.record(state, moves[-1])
        state = state | {home: () for home, part in self.callers.items() if part.target in crash.targets}
        for source, target in self.links:
            items = [] if crash.flush and {source, target} <= {*crash.targets} else list(state[source, target])
            if target in crash.targets:
                cut = [item for item in items if item.stage == "waiting" and item.caller == "awaits"]
                items = [item for item in items if item.stage != "waiting"]
                items += [item._replace(stage="answered", data=Timeout(target, item.event)) for item in cut]
            if source in crash.targets:
                items = [item._replace(caller=None) for item in items if item.stage != "answered"]
            state = state | {(source, target): tuple(items)}
        return Edge(state, tuple(moves), True, None, None)

    # What the machines make of it.

    def run(self, state, job, actor=None, call=None, mishap=False, asked=False):
        name, event = job[:2]
        rows, table = self.matching(name, state[name], event), self.machines[name].table
        if (asked or mishap) and all(row.maybe for row in rows):
            counts = table.total is True or type(event) in (table.total or ())
            lock = table.lock
            locked = lock and type(event) not in lock.exempt and getattr(state[name], lock.attribute) is not None
            if (mishap and not rows) or (counts and not (locked or (table.busy and table.busy(state[name], event)))):
                raise Refused("total")
            if counts and not rows:
                self.put_off = True
        return [Edge(*end, mishap, actor, call) for end in self.work(state, [job], ())] if rows else []

    def matching(self, name, state, event):
        table = self.machines[name].table
        rows = [
            row
            for row in table.rows
            if type(event) in row.event
            and (type(event) is not Own or row.name == event.row)
            and is_in(state, row.source)
            and allowed(row, state, event)
        ]
        certain = [at for at, row in enumerate(rows) if not row.maybe]
        if table.exclusive and len(certain) > 1:
            raise Refused("exclusive")
        return rows[: certain[0] + 1] if certain else rows

    def work(self, state, jobs, moves):
        if not jobs:
            yield state, moves
            return
        (name, event, home, item), *jobs = jobs
        if not (rows := self.matching(name, state[name], event)):
            raise Refused("no row")
        for row, given in [(each, given) for each in rows for given in allowed(each, state[name], event)]:
            after = state[name]
            for effect in row.then:
                after = effect(after, given)
            after = after if row.to is None else evolve(after, phase=row.goto(after, given) if row.goto else row.to)

            def values(makers, after=after, given=given):
                made = [maker(after, given) if callable(maker) else maker for maker in makers]
                return tuple(each for one in made for each in (one if isinstance(one, list | tuple) else [one]))

            move = self.move(name, row.name, event, item.event if item else event, state[name], after)
            move.reply, move.waits, move.sent = values([row.reply])[0], values(row.wait), values(row.send)
            move.choice = ANY if row.choose is None else given
            now, more = self.record(state, move), []
            if move.waits:
                if isinstance(home, int) and len(now[home]) == self.callers[home].waiting:
                    continue
                now = now | {home: (*now[home], item._replace(stage="waiting", data=move.waits))}
            elif item and item.caller:
                reply = Reply(name, item.event, move.reply)
                if isinstance(self.links[home], Channel):
                    now = now | {home: (*now[home], item._replace(stage="answered", data=reply))}
                else:
                    more.append((home[0], reply, None, None))
            futures = [now]
            for output in move.sent:
                for ends, sent in self.routes(name, output):
                    if isinstance(self.links[ends], Channel):
                        futures = [each for future in futures for each in self.posted(future, ends, sent)]
                    else:
                        more.append((ends[1], sent.event, ends, sent))
            for future in futures:
                yield from self.work(future, jobs + more, (*moves, move))

    def routes(self, name, output):
        if isinstance(output, To | Call):
            return [
                ((name, output.target), Item(output.event, "flying", (), "awaits" if type(output) is Call else None))
            ]
        takers = [ends for ends in self.links if ends[0] == name]
        takers = [e for e in takers if any(type(output) in row.event for row in self.machines[e[1]].table.rows)]
        return [(ends, Item(output, "flying", (), None)) for ends in takers]

    def posted(self, state, home, item):
        items = state[home]
        if self.links[home].keep and repr(item) in map(repr, items):
            return [state]
        return [
            state
            | {
                home: (
                    *(each for at, each in enumerate(items) if at not in due),
                    item,
                    *(items[at]._replace(stage="flying") for at in due),
                )
            }
            for due in choices([at for at, each in enumerate(items) if each.stage == EARLY])
        ]

    def move(self, name, row, event, call, before, after):
        outputs = {"reply": None, "waits": (), "sent": (), "choice": ANY}
        return SimpleNamespace(instance=name, row=row, event=event, call=call, before=before, after=after, **outputs)

    def record(self, state, move):
        written = {variable: getattr(move.after, field) for field, variable in self.sharing(move.instance).items()}
        state = self.wired(state | written | {move.instance: move.after})
        for monitor in self.of[Monitor]:
            if (not monitor.of or move.instance in monitor.of) and (not monitor.when or monitor.when(move)):
                state = state | {monitor.name: monitor.update(state[monitor.name], move)}
        return state
