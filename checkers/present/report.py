"""A result, told as text."""

from collections.abc import Iterator, Sequence

from checkers.core.result import WARNING, Outcome, Result, dead_rows
from fsm.specification import describe_sizes
from fsm.values import printable


def report(result: Result) -> str:
    sizes = describe_sizes(result.sizes)
    title = result.spec + (f" ({sizes})" if sizes else "") + "".join(f" with {fault}" for fault in result.faults)
    lines = [f"{title}: {summary(result)}"]
    shown = [outcome for outcome in result.properties if outcome.verdict != "not-checked"]
    lines += [f"  {word(result, outcome):13} {outcome.name}{_length(outcome)}" for outcome in shown]
    if skipped := len(result.properties) - len(shown):
        lines.append(f"  {'not checked':13} {skipped} other {'property' if skipped == 1 else 'properties'}")
    lines += [f"  {note}" for note in result.notes]
    if any(outcome.verdict == "violated" and not outcome.trace for outcome in shown) and result.sizes:
        lines.append("  a goal that is not reached may only need larger sizes")
    if result.holds:
        coverage = list(_coverage(result))
        lines += coverage + lines[:1] * (len(coverage) > 10)  # or the verdict would scroll away
    return "\n".join(map(printable, lines)) + (f"\n\n{result.trace}" if result.trace else "")


def group_summary(results: Sequence[Result]) -> str:
    lines = [f"{WARNING}{result.spec}: {line}" for result in results for line in result.warnings]
    for verdict in ("violated", "inconclusive"):
        specs = [result.spec for result in results if result.verdict == verdict]
        lines += [f"{verdict.upper()}: {', '.join(specs)}"] * bool(specs)
    if all(result.holds for result in results):
        gaps = {outcome.name for result in results for outcome in result.properties if outcome.verdict == "known-gap"}
        facts = [f"{sum(result.states or 0 for result in results):,} states"]
        facts += ["every row fired"] * (not dead_rows(results))
        facts += ["assuming symmetry"] * any(result.details.get("symmetry_assumed") for result in results)
        lines.append(f"All {len(results)} specs hold: {', '.join(facts + [f'{len(gaps)} known gaps'] * bool(gaps))}.")
    return "\n".join(map(printable, lines))


def summary(result: Result) -> str:
    if result.runs is not None:
        runs = f"{result.runs:,} run{'s' * (result.runs != 1)}"
        return {"holds": f"no violation in {runs}", "violated": "VIOLATED"}.get(
            result.verdict, f"INCONCLUSIVE after {runs}"
        )
    warned = ""
    status = {"holds": "proved" if result.exhaustive else "no violation"}.get(result.verdict, result.verdict.upper())
    if result.exhaustive and result.holds and any(o.verdict == "not-checked" for o in result.properties):
        status = "proved in part"
    if result.holds and result.details.get("symmetry_assumed"):
        status += " assuming symmetry"
    if result.details.get("strict"):
        status = "FAILED, since a warning is an error under --strict"
    elif result.holds and (count := len(result.warnings)):
        warned = f", with {count} warning{'s' * (count != 1)}"
    if result.states is None:
        return status + warned
    return f"{status}, {result.states:,} states{'' if result.exhaustive else ' so far'}, depth {result.depth}{warned}"


def word(result: Result, outcome: Outcome) -> str:
    if outcome.verdict == "holds":
        return "reached" if outcome.trace else "holds" if result.exhaustive else "not violated"
    if outcome.verdict == "violated":
        return "VIOLATED" if outcome.trace else "NOT REACHED"
    return outcome.verdict.replace("-", " ")


def _length(outcome: Outcome) -> str:
    return f" ({len(outcome.trace.steps)} steps)" if outcome.trace and outcome.verdict != "holds" else ""


def _coverage(result: Result) -> Iterator[str]:
    total = len(result.fired) + len(result.unfired)
    if not total:
        return
    if result.details.get("shares_tables") and result.exhaustive and result.unfired:
        yield f"  {len(result.fired)} of {total} rows fired; it leaves the others to the rest of its group"
        return
    yield f"  {len(result.fired)} of {total} rows fired"
    label = "warning: never fired" if result.exhaustive else "not reached"
    yield from (f"  {label}: {row}" for row in result.unfired)
