"""The results of several seeds, as one."""

from collections.abc import Iterator, Mapping

from checkers.core.result import Result
from checkers.core.verdicts import Scope, conclude, fatal
from fsm import Spec
from fsm.properties import Liveness


def merged(spec: Spec, by_seed: Mapping[int, Result]) -> Result:
    """All of them hold but perhaps the last. Of several traces for one property, the first seed's is kept."""
    results, (seed, last) = list(by_seed.values()), list(by_seed.items())[-1]
    found = {each.name: each.trace for result in results[::-1] for each in result.properties if each.trace}
    asked = fatal(spec.system) - {claim.name for claim in spec.system.claims if isinstance(claim, Liveness)}
    reached = {f"not reached: {kind} {name}" for name in found for kind in ("goal", "known gap")}
    notes = [f"found by seed {seed}"] if last.verdict == "violated" else list(_notes(by_seed, reached))
    return conclude(
        Scope.of(spec, is_sample=True),
        found,
        asked,
        asked if last.holds else (),
        {row for result in results for row in result.fired},
        notes,
        {**last.details, "steps": sum(result.details["steps"] for result in results), "seeds": list(by_seed)},
        runs=sum(result.runs or 0 for result in results),
    )


def _notes(by_seed: Mapping[int, Result], untrue: set[str]) -> Iterator[str]:
    for note in dict.fromkeys(note for result in by_seed.values() for note in result.notes if note not in untrue):
        seeds = [str(seed) for seed, result in by_seed.items() if note in result.notes]
        yield note + f" (seed {', '.join(seeds)})" * (len(seeds) < len(by_seed))
