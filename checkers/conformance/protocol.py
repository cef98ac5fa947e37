"""Which binding an implementation gets. The loader lists the protocols that have bindings of their own."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, ClassVar

from attrs import frozen

from checkers.conformance.binding import Binding, Unusable, bind
from checkers.conformance.finding import Setup
from checkers.conformance.play import VirtualPlayer, build
from checkers.conformance.script import Json
from checkers.core.loading import PROTOCOLS, load
from checkers.core.result import Result
from fsm import FencepostError, Spec, System
from fsm.specification import as_spec

MAX_PATIENCE = 86_400  # the clock must stay small enough for a float to tell one instant from the next


@frozen
class Protocol:
    """This fits any spec. A protocol with a wire format, a clock or routes of its own overrides it."""

    spec: Spec
    setup: Setup
    usual_spec: ClassVar[str]  # the one that its group's name stands for
    header_keys: ClassVar[frozenset[str]] = frozenset()  # what it adds to the first line of a log

    def fits(self) -> bool:
        return True

    def in_process(self) -> Binding:
        return self.limited(bind(self.spec, self.setup.machine, self.setup.waive))

    def logged(self, header: Json) -> Binding:
        return self.in_process()

    async def connect(self, app: Any) -> object:
        """Something with `call`, for an ASGI app that `make` gave."""
        raise Unusable(f"{self.spec.name} has no HTTP routes; give a `make` function whose object has `call`")

    def run(self, make: Callable[..., Any], work: Callable[[Any], None]) -> Result:
        """Do a harness's work on what `make` makes."""
        from checkers.conformance import harness  # It brings Hypothesis, which a log does not need.

        binding = self.in_process()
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
        if self.setup.patience is not None or self.setup.cancel:
            if not binding.general:
                raise FencepostError(
                    f"{self.spec.name} has its own cancellations and clock, so it takes no --cancel or --patience"
                )
            binding.cancels = self.setup.cancel
        return binding


def protocol_of(spec: Spec | System | str | None, setup: Setup) -> Protocol:
    """With no spec, it is the usual one of the first protocol."""
    chosen = load(usual(spec)) if spec is None or isinstance(spec, str) else as_spec(spec)
    protocols = (kind(chosen, setup) for kind in [*map(resolve_name, PROTOCOLS.values()), Protocol])
    return next(filter(lambda protocol: protocol.fits(), protocols))


def usual(reference: str | None) -> str:
    """The reference to one spec that a protocol's name stands for. Any other stands for itself."""
    name = next(iter(PROTOCOLS)) if reference is None else reference
    return resolve_name(PROTOCOLS[name]).usual_spec if name in PROTOCOLS else name
