"""The alternating bit protocol, as in Lamport's *Specifying Systems*."""

from attrs import evolve, frozen

import fsm
from fsm import Budget, Channel, Constraint, Fault, Instance, LeadsTo, Own, Row, Strong, System, Table, Weak, drop


@frozen
class Sender:
    values: int = 0
    bit: int = 0
    acked: int = 0
    sent: int = 0


@frozen
class Receiver:
    bit: int = 0
    got: int = 0


@frozen
class Data:
    bit: int
    value: int


@frozen
class Ack:
    bit: int


# fmt: off
SENDER = Table("sender", Sender(), [
    Row("send",    Own, when=lambda s, _: s.acked == s.bit, choose=lambda s, _: range(s.values),
        then=lambda s, value: evolve(s, sent=value, bit=1 - s.bit), send=lambda s, _: Data(s.bit, s.sent)),
    Row("resend",  Own, when=lambda s, _: s.acked != s.bit, send=lambda s, _: Data(s.bit, s.sent)),
    Row("hear",    Ack, then=lambda s, ack: evolve(s, acked=ack.bit)),
])
RECEIVER = Table("receiver", Receiver(), [
    Row("ack",     Own,  send=lambda r, _: Ack(r.bit)),
    Row("receive", Data, then=lambda r, data: Receiver(data.bit, data.value)),
])
# fmt: on

SENDS_ONCE = Fault("sends-once", "What is lost is not sent again.", drop(SENDER, "resend"), breaks="arrives")


@fsm.spec("classic.alternating_bit", faults=[SENDS_ONCE])
def spec(values: int = 2, queue: int = 2, strong: bool = True) -> System:
    """What is sent over lossy queues gets there, if the fairness of the receives is `strong`."""
    sender = Instance("sender", SENDER, starts=[Sender(values, b, b, v) for b in (0, 1) for v in range(values)])
    receiver = Instance("receiver", RECEIVER, starts=[Receiver(b, v) for b in (0, 1) for v in range(values)])
    loss, fair = Budget("losses", None), Strong if strong else Weak
    links = [Channel(*ends, ordered=True, lose=loss) for ends in ((sender, receiver), (receiver, sender))]
    short = Constraint(
        f"No queue holds more than {queue}.",
        lambda world: all(len(world[link]) <= queue for link in links),
        excuse="a queue has no bound, and the published model is checked under the same constraint.",
    )
    arrives = LeadsTo(
        "arrives",
        "A value that is sent is received.",
        lambda world, value: world[sender].sent == value and world[sender].bit != world[sender].acked,
        lambda world, value: world[receiver].got == value,
        each=range(values),
        fair=[Weak(sender, "resend"), Weak(receiver, "ack"), fair(receiver, "receive"), fair(sender, "hear")],
    )
    return System([sender, receiver, *links, short], [arrives], initially=lambda w: w[sender].bit == w[receiver].bit)
