"""The HTML report: what a search found in a spec, with its traces and its tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from checkers.core.result import WARNING, Outcome, Result, summary, verdict_word
from fsm import Row, Spec, Table
from fsm.draw import grids, html
from fsm.draw.escape import Html, tag
from fsm.specification import describe_sizes

KEYS = "Step with ← and →, jump with Home and End, or click a step."
_TITLES = {"violated": "Counterexample", "known-gap": "Known gap", "holds": "Goal"}


def page(checked: Sequence[tuple[Spec, Result]], tables: Mapping[Table[Any], Sequence[Row[Any]]]) -> str:
    body = [part for number, each in enumerate(checked) for part in _spec(*each, number)]
    links = [tag("a", spec.name, href=f"#spec-{number}") for number, (spec, _) in enumerate(checked)]
    for number, (table, rows) in enumerate(tables.items()):
        body += [tag("h2", f"Table {table.name}", id=f"table-{number}"), *html.table(table, rows)]
        links.append(tag("a", f"table {table.name}", href=f"#table-{number}"))
    return html.document(", ".join(spec.name for spec, _ in checked), [tag("nav", *links), *body])


def _spec(spec: Spec, result: Result, number: int) -> Iterator[Html]:
    anchors = {outcome.name: f"trace-{number}-{n}" for n, outcome in enumerate(result.properties)}
    yield tag("h1", spec.name, id=f"spec-{number}")
    yield tag("p", spec.summary)
    yield from (tag("p", tag("b", f"Fault {name}: "), spec.fault(name).sentence) for name in spec.chosen_faults)
    yield from (tag("p", tag("b", "With the remedy for "), name) for name in spec.chosen_fixes)
    yield tag("p", tag("span", summary(result), class_=f"verdict {result.verdict}"), f" — {_bounds(spec)}")
    yield from (tag("p", note) for note in result.notes if not note.startswith(WARNING))
    yield from (tag("p", tag("span", WARNING, class_="verdict inconclusive"), line) for line in result.warnings)
    yield html.grid(grids.setting(spec.system))
    yield tag("h2", "Verdicts")
    yield html.table_of(("Verdict", "Property", "Says", "Trace"), _verdicts(spec, result, anchors))
    if result.unfired:
        fired = f"{len(result.fired)} of {len(result.fired) + len(result.unfired)} rows fired. These did not:"
        yield tag("details", tag("summary", fired), tag("p", "; ".join(result.unfired)))
    traced = [outcome for outcome in result.properties if outcome.trace]
    if traced:
        yield from (tag("h2", "Traces"), tag("p", KEYS, class_="hint"))
    for place, outcome in enumerate(sorted(traced, key=lambda outcome: list(_TITLES).index(outcome.verdict))):
        opened = place == 0 or outcome.verdict == "violated"
        yield tag("details", *_trace(spec, outcome), id=anchors[outcome.name], open="" if opened else None)
    if spec.faults:
        yield from (tag("h2", "Faults"), html.grid(grids.faults(spec.faults)))


def _bounds(spec: Spec) -> str:
    sizes = describe_sizes(spec.sizes)
    budgets = ", ".join(f"{b.name}={'unlimited' if b.size is None else b.size}" for b in spec.system.budgets)
    return (f"at sizes {sizes}" if sizes else "the spec has no sizes") + (f"; budgets {budgets}" if budgets else "")


def _verdicts(spec: Spec, result: Result, anchors: Mapping[str, str]) -> Iterator[Html]:
    assumed = {claim.name: grids.assumed(claim) for claim in spec.system.claims}
    for outcome in result.properties:
        says: list[str] = [outcome.sentence]
        if assumed.get(outcome.name):
            says.append(tag("div", f"Assumes {assumed[outcome.name]}.", class_="hint"))
        link = tag("a", _length(outcome), href=f"#{anchors[outcome.name]}") if outcome.trace else ""
        # A property that a cut search did not break must not look like one that holds.
        look = "inconclusive" if verdict_word(result, outcome) == "not violated" else outcome.verdict
        verdict = tag("span", verdict_word(result, outcome), class_=f"verdict {look}")
        yield html.line([verdict, outcome.name, tag("div", *says), link])


def _trace(spec: Spec, outcome: Outcome) -> Iterator[Html]:
    assert outcome.trace
    title = tag("span", _TITLES[outcome.verdict], class_=f"verdict {outcome.verdict}")
    yield tag("summary", title, " ", tag("b", outcome.name), f", {_length(outcome)}")
    for gap in spec.system.gaps:
        if gap.property.name == outcome.name:
            yield from (tag("p", tag("b", "Because: "), gap.because), tag("p", tag("b", "Remedy: "), gap.remedy))
    yield html.trace(outcome.trace, spec.system)


def _length(outcome: Outcome) -> str:
    count = len(outcome.trace.steps) if outcome.trace else 0
    return f"{count} step{'s' * (count != 1)}"
