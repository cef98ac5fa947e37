"""What a system means, written again from the manual. It reads the declarations, and runs none of `fsm`'s code."""

from collections import namedtuple
from itertools import combinations, permutations
from types import SimpleNamespace

from attrs import evolve

from fsm import ANY, Call, Channel, Crash, Crashed, Environment, Instance, Link, Monitor, Own, Reply, Timeout, To, View

# `stage` is "flying", "waiting" (for the events in `data`) or "answered" (with `data`). A copy on an ordered channel
# that is to follow a message not yet sent is "ahead of its time". `caller` is "awaits", "listens" or None.
Item = namedtuple("Item", "event stage data caller")
Edge = namedtuple("Edge", "target moves mishap actor call")
EARLY = "ahead of its time"


class Refused(Exception):
    """The system is wrongly written."""


class TooLarge(Exception): ...


def without(items, at):
    return items[:at] + items[at + 1 :]


def choices(items):
    return [
        order for size in range(len(items) + 1) for some in combinations(items, size) for order in permutations(some)
    ]


class World:
    def __init__(self, state):
        self.state = state

    def __getitem__(self, part):
        return self.state[part if isinstance(part, str) else part.name]


class Oracle:
    """A state is a dict by name; a link's key is its two ends, and an environment's is its place among the parts."""

    def __init__(self, system, limit):
        self.system = system
        self.of = {kind: [p for p in system.parts if isinstance(p, kind)] for kind in (Instance, Link, View, Monitor)}
        self.machines = {each.name: each for each in self.of[Instance]}
        self.links = {(link.source, link.target): link for link in self.of[Link]}
        start = {part.name: part.initial for part in self.of[Instance] + self.of[Monitor]}
        for n, part in enumerate(system.parts):
            start |= {b.name: b.size for use in ("budget", "lose", "duplicate") if (b := getattr(part, use, None))}
            start |= {n: ()} if isinstance(part, Environment) else {}
        self.names = [name for name in start if isinstance(name, str)]
        self.states, self.depths, self.edges = [self.viewed(start | dict.fromkeys(self.links, ()))], [0], []
        numbers, self.put_off = {self.key(self.states[0]): 0}, set()
        for number, state in enumerate(self.states):
            self.edges.append([])
            for edge in self.steps(state):
                if (target := numbers.setdefault(self.key(edge.target), len(numbers))) == len(self.states):
                    self.states.append(edge.target)
                    self.depths.append(self.depths[number] + 1)
                self.edges[-1].append(edge._replace(target=target))
            if len(self.states) > limit:
                raise TooLarge

    def key(self, state):
        def text(name, value):
            if isinstance(name, str):
                return repr(value)
            in_order = getattr(self.links.get(name), "ordered", False)
            flying = [repr(item) for item in value if in_order and item.stage == "flying"]
            return (*flying, *sorted(repr(item) for item in value if not (in_order and item.stage == "flying")))

        return tuple(text(name, value) for name, value in state.items())

    def viewed(self, state):
        for view in self.of[View] * len(self.of[View]):
            value = view.summary(*(state[name] for name in view.of))
            state = state | {view.target: evolve(state[view.target], **{view.attribute: value})}
        return state

    # What may happen.

    def steps(self, state):
        for name, machine in self.machines.items():
            for row in machine.table.rows:
                if Own in row.event:
                    yield from self.run(state, (name, Own(row.name), None, None), actor=name)
        for n, part in enumerate(self.system.parts):
            if isinstance(part, Environment):
                for event in part.events:
                    if (paid := self.pay(state, part.budget)) and (not part.when or part.when(World(state), event)):
                        yield from self.run(paid, (part.target, event, n, Item(event, "", (), None)), asked=True)
                yield from self.wakes(state, n, part.target)
            elif isinstance(part, Link):
                yield from self.wakes(state, (part.source, part.target), part.target)
                yield from self.traffic(state, (part.source, part.target), part)
            elif isinstance(part, Crash) and (paid := self.pay(state, part.budget)):
                yield from [self.crash(paid, part)] * (not part.when or part.when(World(state)))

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

    def crash(self, state, crash):
        moves = []
        for name in crash.targets:
            machine, before = self.machines[name], state[name]
            after = evolve(machine.initial, **{field: getattr(before, field) for field in machine.table.durable})
            moves.append(self.move(name, "crash", Crashed(), Crashed(), before, after))
            state = self.record(state, moves[-1])
        for n, part in enumerate(self.system.parts):
            if isinstance(part, Environment) and part.target in crash.targets:
                state = state | {n: ()}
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
                self.put_off.add(len(self.edges) - 1)
        return [Edge(*end, mishap, actor, call) for end in self.work(state, [job], ())] if rows else []

    def matching(self, name, state, event):
        table = self.machines[name].table
        rows = [
            row
            for row in table.rows
            if type(event) in row.event
            and (type(event) is not Own or row.name == event.row)
            and (ANY in row.source or state.phase in row.source)
            and all(guard(state, event) for guard in row.when)
            and not any(guard(state, event) for guard in row.unless)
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
        for row in rows:
            after = state[name]
            for effect in row.then:
                after = effect(after, event)
            after = after if row.to is None else evolve(after, phase=row.to)

            def values(makers, after=after):
                made = [maker(after, event) if callable(maker) else maker for maker in makers]
                return tuple(each for one in made for each in (one if isinstance(one, list | tuple) else [one]))

            move = self.move(name, row.name, event, item.event if item else event, state[name], after)
            move.reply, move.waits, move.sent = values([row.reply])[0], values(row.wait), values(row.send)
            now, more = self.record(state, move), []
            if move.waits:
                if isinstance(home, int) and len(now[home]) == self.system.parts[home].waiting:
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
        outputs = {"reply": None, "waits": (), "sent": ()}
        return SimpleNamespace(instance=name, row=row, event=event, call=call, before=before, after=after, **outputs)

    def record(self, state, move):
        state = self.viewed(state | {move.instance: move.after})
        for monitor in self.of[Monitor]:
            if (not monitor.of or move.instance in monitor.of) and (not monitor.when or monitor.when(move)):
                state = state | {monitor.name: monitor.update(state[monitor.name], move)}
        return state

    # What is true of it.

    def items(self, number):
        return [item for name, value in self.states[number].items() if name not in self.names for item in value]

    def is_settled(self, number):
        """A run cannot end with a copy that is still to follow a later message."""
        return all(item.stage != EARLY for item in self.items(number))

    def is_stuck(self, number):
        state = self.states[number]
        if not self.is_settled(number) or any(not e.mishap and e.target != number for e in self.edges[number]):
            return False
        if self.system.finished:
            return not self.system.finished(World(state))
        resting = all(ANY in m.table.final or state[name].phase in m.table.final for name, m in self.machines.items())
        waiting = any(value for name, value in state.items() if isinstance(name, int))
        waiting = waiting or number in self.put_off
        return not resting or waiting or any(item.caller == "awaits" for item in self.items(number))

    def judged(self, claim):
        """The moves that a step property is about, with the state before each."""
        return [
            (number, move)
            for number, edges in enumerate(self.edges)
            for edge in edges
            for move in edge.moves
            if (not claim.of or move.instance in claim.of) and (not claim.on or type(move.event) in claim.on)
        ]

    def distance(self, claim):
        """The fewest steps that break a promise or reach a goal, or lead to a deadlock if there is no claim."""
        worlds = list(map(World, self.states))
        if claim is None:
            depths = [depth for number, depth in enumerate(self.depths) if self.is_stuck(number)]
        elif hasattr(claim, "on"):
            depths = [
                self.depths[n] + 1 for n, move in self.judged(claim) if claim.test(move, worlds[n]) == claim.sought
            ]
        else:
            depths = [self.depths[n] for n, world in enumerate(worlds) if claim.test(world) == claim.sought]
        return min(depths, default=None)

    def cases(self, claim):
        """For each case of a leads-to property, the states with the trigger and those without the goal."""
        for case in [()] if claim.each is None else [(each,) for each in claim.each]:
            worlds = list(enumerate(map(World, self.states)))
            yield {n for n, w in worlds if claim.trigger(w, *case)}, {n for n, w in worlds if not claim.goal(w, *case)}

    def leads_to(self, claim):
        def served(edge):
            own = [f for f in claim.fair if not f.rows and f.instance == edge.actor]
            named = [f for f in claim.fair for move in edge.moves if move.instance == f.instance and move.row in f.rows]
            return set() if edge.mishap else {(fair, edge.call) for fair in own + named}

        moves = [[(e.target, served(e)) for e in edges if e.target != n] for n, edges in enumerate(self.edges)]
        enabled = [set().union(*(duties for _, duties in here)) for here in moves]
        back = [[] for _ in moves]
        for n, here in enumerate(moves):
            for target, _ in here:
                back[target].append((n, None))

        def reach(starts, within, arrows=moves):
            seen = list(starts & within)
            found = set(seen)
            for n in seen:
                seen += (new := {target for target, _ in arrows[n]} & within - found)
                found |= new
            return found

        def has_fair_loop(states):
            while states:
                first = {min(states)}
                loop = reach(first, states) & reach(first, states, back)
                states = states - loop
                done = set().union(*(duties for n in loop for target, duties in moves[n] if target in loop))
                owed = set().union(*(enabled[n] for n in loop)) - done
                if strong := {duty for duty in owed if type(duty[0]).__name__ == "Strong"}:
                    if has_fair_loop({n for n in loop if not enabled[n] & strong}):
                        return True
                elif not any(all(duty in enabled[n] for n in loop) for duty in owed):
                    return True
            return False

        return not any(has_fair_loop(set(filter(self.is_settled, reach(*case)))) for case in self.cases(claim))
