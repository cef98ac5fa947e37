"""Judging a trace by the oracle: its words must be those of a real run, which shows what the trace says it does."""

from fsm import ANY, Cause
from fsm.values import describe


def in_words(move):
    return move.instance, move.row, describe(move.call), None if move.choice is ANY else describe(move.choice)


def layers(oracle, trace):
    """The states in which the trace may start, and for each of its steps the pairs of a state and an edge that fit."""
    told = {(owner, field): text for owner, fields in trace.start.items() for field, text in fields.items()}

    def looks_right(n):
        state = oracle.states[n]
        return all(describe(getattr(state[owner], field, state[owner])) == told[owner, field] for owner, field in told)

    def fits(edge, step):
        return (
            [*map(in_words, edge.moves)] == [(move.instance, move.row, move.call, move.choice) for move in step.moves]
            and edge.mishap == Cause(step.cause).is_mishap
            and len(oracle.items(edge.target)) == len(step.under_way)
            and looks_right(edge.target)
        )

    starts = here = set(filter(looks_right, oracle.first))
    found = []
    for step in trace.steps:
        told |= {(change.owner, change.field): change.after for change in step.changes}
        found.append([(n, edge) for n in here for edge in oracle.edges[n] if fits(edge, step)])
        here = {edge.target for _, edge in found[-1]}
    return starts, found


def shows(oracle, trace, claim):
    """Whether it ends by breaking a promise, by reaching a goal, or in a deadlock if there is no claim."""
    (starts, fitting), (states, steps) = layers(oracle, trace), oracle.showing(claim)
    if not fitting:
        return not starts.isdisjoint(states)
    return any(edge.target in states or (n, edge) in steps for n, edge in fitting[-1])


def is_counterexample(runs, trace):
    starts, fitting = layers(runs.oracle, trace)

    def paths(n, at):
        if at == len(fitting):
            yield [(n, None)]
        for source, edge in fitting[at] if at < len(fitting) else ():
            if source == n:
                yield from ([(n, edge), *rest] for rest in paths(edge.target, at + 1))

    return any(runs.is_counterexample(path, trace.finding.loop) for n in starts for path in paths(n, 0))
