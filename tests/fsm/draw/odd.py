"""A spec in which every name and value starts with a text of the test's choosing."""

from enum import Enum

from attrs import evolve, frozen

import fsm

TEXTS = [
    "<b>bold</b> </script> </title> <!-- &amp; &#60;",
    "a|b *c* _d_ `e` ``` [f](g) ![h](i) ~~j~~ $$k$$ # @l www.example.test http://example.test",
    "\"q\" 'r' \\n \\N \\ ; %% {s} --> [*] end: #35; %%{init: {}}%% fa:fa-car direction lr",
    "1. two\nlines\r\x1b[31m\u202e [red]é日本[/red] :smile:",
    "- wrap: x as y",
]


@frozen
class Say:
    text: str


@frozen
class Box:
    phase: Enum
    said: str = ""


def odd_spec(text: str) -> fsm.Spec:
    first, second = Enum("Phase", [f"{text} first", f"{text} second"])
    row = fsm.Row(f"{text} row", Say, first, second, then=lambda box, say: evolve(box, said=say.text), reply=text)
    table = fsm.Table(f"{text} table", Box(first), [row], final=fsm.ANY)
    box = fsm.Instance(f"{text} box", table)
    silent = fsm.Always(f"{text} gap", f"{text} sentence", lambda world: not world[box].said)
    gap = fsm.Gap(silent, f"{text} because", f"{text} remedy", fsm.drop(table, row.name))
    goal = fsm.Sometimes(f"{text} goal", f"{text} wish", lambda world: world[box].phase is second)
    fault = fsm.Fault(f"{text} fault", f"{text} mistake", fsm.drop(table, row.name), breaks=goal.name)

    @fsm.spec(f"{text} spec", faults=[fault])
    def spec(size: str = text) -> fsm.System:
        return fsm.System([box, fsm.Environment(box, Say(text), name=f"{text} caller")], [goal], gaps=[gap])

    return evolve(spec, summary=f"{text} summary")


def odd_trace(text: str) -> fsm.Trace:
    walk = fsm.Walk(odd_spec(text))
    walk.take()
    return walk.trace()
