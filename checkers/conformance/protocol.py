"""Which binding an implementation gets. The loader lists the protocols that have bindings of their own."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from pkgutil import resolve_name
from typing import Any, ClassVar

from attrs import frozen

from checkers.conformance.binding import Binding, Unusable
from checkers.conformance.finding import Setup
from checkers.conformance.machines import bind
from checkers.conformance.making import build
from checkers.conformance.outputs.binding import Outputs
from checkers.conformance.outputs.play import OutputPlayer
from checkers.conformance.script import Json
from checkers.conformance.virtual import VirtualPlayer
from checkers.core.loading import PROTOCOLS, load, load_all, require
from checkers.core.result import Result
from fsm import FencepostError, Instance, Reply, Spec, System, Timeout
from fsm.specification import as_spec

MAX_PATIENCE = 86_400  # the clock must stay small enough for a float to tell one instant from the next


@frozen
class Protocol:
    """This fits any spec. A protocol with a wire format, a clock or routes of its own overrides it."""

    spec: Spec
    setup: Setup
    usual_spec: ClassVar[str]  # the one that its group's name stands for
    header_keys: ClassVar[frozenset[str]] = frozenset()  # what it adds to the first line of a log
    gaps: ClassVar[Collection[str]] = ()  # the known gaps that its harness can steer code into

    def fits(self) -> bool:
        return True

    def machines_of(self, state: type) -> list[Instance[Any]]:
        """By the name of the class, since a user's own `specs` package can make the loader import ours twice."""
        machines = [each for name, each in self.spec.system.instances.items() if self.setup.machine in (None, name)]
        return [each for each in machines if repr(type(each.initial)) == repr(state)]

    def in_process(self) -> Binding:
        return self.limited(bind(self.spec, self.setup.machine, self.setup.waive))

    def logged(self, header: Json) -> Binding:
        return _self_contained(self.in_process(), "a log does not show those, so use `conform` with `send`")

    async def connect(self, app: Any) -> object:
        """Something with `call`, for an ASGI app that `make` gave."""
        raise Unusable(f"{self.spec.name} has no HTTP routes; give a `make` function whose object has `call`")

    def run(self, make: Callable[..., Any], work: Callable[[Any], None]) -> Result:
        """Do a harness's work on what `make` makes."""
        # These bring Hypothesis, which a log does not need.
        from checkers.conformance import harness
        from checkers.conformance.outputs.harness import OutputHarness

        binding = self.in_process()
        if "send" in parameters(make):
            return OutputHarness.run(OutputPlayer, make, Outputs(binding), self.setup, work)
        _self_contained(binding, "give `make` a parameter `send`: see docs/outputs.md")
        return harness.run(VirtualPlayer, partial(build, make, binding, self.connect), binding, self.setup, work)

    def run_live(self, target: object, work: Callable[[Any], None]) -> Result:
        """Do a harness's work on a URL, or on an ASGI app that exists already."""
        raise FencepostError(f"{self.spec.name} has no HTTP routes; give a `make` function whose object has `call`")

    def limited(self, binding: Binding) -> Binding:
        if self.setup.operations is not None:
            binding.limit_to(self.setup.operations)
        if (patience := self.setup.patience) is not None:
            if not 0 < patience <= MAX_PATIENCE:
                raise FencepostError(f"--patience must be more than 0 and at most {MAX_PATIENCE:,} seconds")
            binding.patience = patience
        if self.setup.cancel:
            if not binding.general:
                raise FencepostError(f"{self.spec.name} has its own cancellations, so it takes no --cancel")
            binding.cancels = True
        return binding


def parameters(make: Callable[..., Any]) -> list[str]:
    """What `make` asks the harness for: its parameters, less those that a `partial` has bound."""
    try:
        return [name for name in inspect.signature(make).parameters if name not in getattr(make, "keywords", ())]
    except (TypeError, ValueError):  # a built-in may have no signature
        return []


def _self_contained(binding: Binding, advice: str) -> Binding:
    """The binding, unless its machine cannot be judged by its replies alone."""
    rows = binding.table.rows
    if {Reply, Timeout} & {*binding.table.events}:
        raise Unusable(f"{binding.instance} of {binding.spec.name} goes on by the answers to its own calls; {advice}")
    if any(row.send for row in rows) and all(row.reply is None and not row.wait for row in rows):
        raise Unusable(f"{binding.instance} of {binding.spec.name} gives no replies, only outputs; {advice}")
    return binding


def protocol_of(spec: Spec | System | str | None, setup: Setup) -> Protocol:
    """With no spec, it is the usual one of the first protocol."""
    chosen = load(usual(spec)) if spec is None or isinstance(spec, str) else as_spec(spec)
    protocols = (kind(chosen, setup) for kind in [*map(resolve_name, PROTOCOLS.values()), Protocol])
    fitting = [protocol for protocol in protocols if protocol.fits()]
    # A spec may have several machines, and a gap says which of them is meant.
    return max(fitting, key=lambda protocol: any(gap in protocol.gaps for gap in chosen.chosen_fixes))


def home_of(gaps: Collection[str], reference: str | None) -> str:
    """The spec to take these gaps from. A gap of a built-in machine may be in another spec of that machine."""
    group = (name := usual(reference)).partition(".")[0]
    specs = {spec.name: spec for spec in load_all(group)} if gaps and group in PROTOCOLS else {}
    if name not in specs or {*specs[name].system.gap_names}.issuperset(gaps):
        return name
    homes = {gap: spec.name for spec in specs.values() for gap in spec.system.gap_names}
    for gap in gaps:
        require("known gap", gap, homes)
    if len(names := {homes[gap] for gap in gaps}) > 1:
        raise FencepostError(f"{' and '.join(gaps)} are gaps of different specs; try them one at a time")
    gap = min(gaps)
    if reference is not None and gap not in protocol_of(specs[name], Setup(())).gaps:
        raise FencepostError(f"{gap} is not a gap of the machine that {name} is about; leave out --spec")
    return names.pop()


def usual(reference: str | None) -> str:
    """The reference to one spec that a protocol's name stands for. Any other stands for itself."""
    name = next(iter(PROTOCOLS)) if reference is None else reference
    return resolve_name(PROTOCOLS[name]).usual_spec if name in PROTOCOLS else name
