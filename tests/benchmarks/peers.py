"""The workloads for the other checkers, packed by hand as their expert users would.

Run as `peers.py TOOL WORKLOAD SIZE`, this checks one with musil or minicheck and prints the number of states.
"""

import sys


def two_phase(managers):
    """A state is five bit masks over the managers, and the decision. An action is a guard and an effect."""
    everyone = (1 << managers) - 1
    actions = [
        (lambda s: s[5] == 0 and s[4] == everyone, lambda s: (*s[:5], 1)),
        (lambda s: s[5] == 0, lambda s: (*s[:5], 2)),
    ]
    for m in (1 << n for n in range(managers)):
        actions += [
            (lambda s, m=m: s[5] == 0 and s[3] & m, lambda s, m=m: (*s[:4], s[4] | m, 0)),
            (lambda s, m=m: s[0] & m, lambda s, m=m: (s[0] ^ m, s[1], s[2], s[3] | m, s[4], s[5])),
            (lambda s, m=m: s[0] & m, lambda s, m=m: (s[0] ^ m, s[1], s[2] | m, s[3], s[4], s[5])),
            (lambda s: s[5] == 1, lambda s, m=m: (s[0] & ~m, s[1] | m, s[2] & ~m, s[3], s[4], 1)),
            (lambda s: s[5] == 2, lambda s, m=m: (s[0] & ~m, s[1] & ~m, s[2] | m, s[3], s[4], 2)),
        ]
    return (everyone, 0, 0, 0, 0, 0), actions, lambda s: not (s[1] and s[2])


def counter(limit):
    return (0,), [(lambda s: True, lambda s: (min(s[0] + 1, limit),))], lambda s: s[0] <= limit


def wide_invariant(machines):
    turns = [(lambda s: True, lambda s, n=n: (*s[:n], (s[n] + 1) % 4, *s[n + 1 :])) for n in range(machines)]
    return (0,) * machines, turns, lambda s: sum(s) < machines * 4


def promela(workload, size):
    """The declarations, and one indivisible step for each action."""
    if workload == "counter":
        declarations, steps = "int n", [f"n < {size} -> n++; assert(n <= {size})"]
    elif workload == "wide_invariant":
        total = "+".join(f"d[{n}]" for n in range(size))
        declarations = f"byte d[{size}]"
        steps = [f"d[{n}] = (d[{n}] + 1) % 4; assert({total} < {size * 4})" for n in range(size)]
    else:
        everyone, check = (1 << size) - 1, "assert(!(yes && no))"
        declarations = f"{'short' if size > 8 else 'byte'} busy = {everyone}, yes, no, voted, heard; byte decision"
        steps = [f"decision == 0 && heard == {everyone} -> decision = 1", "decision == 0 -> decision = 2"]
        for m in (1 << n for n in range(size)):
            rest, stop = everyone - m, f"busy = busy & {everyone - m}"
            steps += [
                f"decision == 0 && (voted & {m}) -> heard = heard | {m}",
                f"busy & {m} -> {stop}; voted = voted | {m}",
                f"busy & {m} -> {stop}; no = no | {m}; {check}",
                f"decision == 1 -> {stop}; no = no & {rest}; yes = yes | {m}; {check}",
                f"decision == 2 -> {stop}; yes = yes & {rest}; no = no | {m}; {check}",
            ]
    return (
        f"{declarations};\nactive proctype main() {{ end: do\n"
        + "".join(f":: d_step {{ {s} }}\n" for s in steps)
        + "od }\n"
    )


def with_musil(initial, actions, invariant):
    from musil import Action, Model, check

    actions = [Action(str(n), *action) for n, action in enumerate(actions)]
    result = check(
        Model(init=[initial], actions=actions, invariants={"invariant": invariant}, terminal=lambda s: True),
        max_states=10**9,
    )
    assert result.ok and not result.truncated
    return result.states_explored


def with_minicheck(initial, actions, invariant):
    from minicheck import Protocol, check_safety

    def successors(state):
        return [("step", effect(state)) for guard, effect in actions if guard(state)]

    judge = lambda fields: invariant((*fields.values(),))  # noqa: E731
    model = Protocol(
        name="model",
        candidate=False,
        fields=tuple(range(len(initial))),
        initial=initial,
        transitions=successors,
        invariants={"invariant": judge},
    )
    result = check_safety(model, max_states=10**9)
    assert result["properties"]["invariant"]["holds"] is True
    return result["reachable_states"]


if __name__ == "__main__":
    tool, workload, size = sys.argv[1:]
    print(globals()[f"with_{tool}"](*globals()[workload](int(size))))
