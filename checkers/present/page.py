"""The HTML report: what a search found in a spec, with its traces and its tables."""

from collections.abc import Iterator, Mapping, Sequence

from checkers.core.result import WARNING, Outcome, Result, summary, verdict_word
from fsm import Spec
from fsm.draw import graph, grids, html
from fsm.draw.escape import Html, tag
from fsm.specification import describe_sizes

KEYS = "Step with ← and →, jump with Home and End, or click a step."
_TITLES = {"violated": "Counterexample", "known-gap": "Known gap", "holds": "Goal"}
_WORST_FIRST = ("violated", "inconclusive", "known-gap", "holds", "not-checked")


def page(checked: Sequence[tuple[Spec, Result]], tables: Sequence[graph.Excerpt]) -> str:
    # A spec keeps its number wherever its verdict puts it, so that an address outlives a fix.
    ranked = dict(sorted(enumerate(checked), key=lambda each: _WORST_FIRST.index(each[1][1].verdict)))
    title, is_group = _title([spec.name for spec, _ in checked]), len(checked) > 1
    links = [tag("a", each.table.name, href=f"#table-{number}") for number, each in enumerate(tables)]
    body = [_banner(ranked), *(_overview(title, ranked) if is_group else ())]
    body += [tag("nav", tag("b", "Tables"), *links)]
    body += [part for number, each in ranked.items() for part in _spec(*each, number)]
    for number, each in enumerate(tables):
        body += [tag("h2", f"Table {each.table.name}", id=f"table-{number}")]
        body += [tag("p", f"Used by {', '.join(each.users)}.", class_="hint")] * is_group
        body += html.table(each)
    return html.document(title, body)


def _title(names: Sequence[str]) -> str:
    groups = {name.partition(".")[0] for name in names}
    return groups.pop() if len(names) > 1 and len(groups) == 1 else ", ".join(names)


def _banner(ranked: Mapping[int, tuple[Spec, Result]]) -> Html:
    """The worst verdict and what has it. It stays on the screen, so that no part can be taken for the whole."""
    results = [result for _, result in ranked.values()]
    links: list[Html] = []
    lead = " — "
    verdicts: list[str] = [result.verdict for result in results]
    worst = min(verdicts, key=_WORST_FIRST.index, default="inconclusive")
    if worst == "holds":
        gaps = {o.name for result in results for o in result.properties if o.verdict == "known-gap"}
        counts = {"known gap": len(gaps), "warning": sum(len(result.warnings) for result in results)}
        says = f"All {len(results)} specs hold" if len(results) > 1 else "The spec holds"
        says += "".join(f", {_counted(count, noun)}" for noun, count in counts.items() if count)
    elif len(results) == 1:
        outcomes, anchors = results[0].properties, _anchors(results[0], 0)
        links = [_link(outcome, anchors, 0) for outcome in outcomes if outcome.verdict == worst]
        says = worst.upper() + f": {len(links)} of {len(outcomes)} properties" * (bool(links) and len(outcomes) > 1)
    else:
        links = [tag("a", spec.name, href=f"#spec-{n}") for n, (spec, each) in ranked.items() if each.verdict == worst]
        says = worst.upper() + f": {len(links)} of {len(results)} specs" * bool(results)
        if worst == "violated" and "inconclusive" in verdicts:
            says += f", {verdicts.count('inconclusive')} inconclusive"
            lead += "violated: "  # or the names would read as those of the inconclusive
    named = [part for place, link in enumerate(links) for part in ("; " if place else lead, link)]
    return tag("header", tag("div", tag("b", says), *named), tag("a", "Top", href="#top"), class_=worst)


def _overview(title: str, ranked: Mapping[int, tuple[Spec, Result]]) -> Iterator[Html]:
    specs, gaps = [], []
    for number, (spec, result) in ranked.items():
        link, anchors = tag("a", spec.name, href=f"#spec-{number}"), _anchors(result, number)
        broken = [tag("div", _link(o, anchors, number)) for o in result.properties if o.verdict == "violated"]
        specs.append([link, tag("div", _summary(result), *broken)])
        for outcome in result.properties:
            if outcome.name in spec.system.gap_names:
                gaps.append([_verdict(result, outcome), _link(outcome, anchors, number), link, _says(outcome)])
    yield tag("h1", title)
    yield html.listing(("Spec", "Verdict"), specs)
    if gaps:
        yield from (tag("h2", "Known gaps"), html.listing(("Verdict", "Gap", "Spec", "Says"), gaps))


def _summary(result: Result) -> Html:
    return tag("span", summary(result), class_=f"verdict {result.verdict}")


def _anchors(result: Result, number: int) -> dict[str, str]:
    """Where each property's trace is. Those that get the same verdict from the same run share it."""
    runs: dict[object, str] = {}
    anchors = {}
    for place, outcome in enumerate(result.properties):
        if trace := outcome.trace:
            run = outcome.verdict, trace.opening, trace.steps, trace.finding and trace.finding.loop
            anchors[outcome.name] = runs.setdefault(run, f"trace-{number}-{place}")
    return anchors


def _link(outcome: Outcome, anchors: Mapping[str, str], number: int) -> Html:
    missed = " not reached" * (outcome.verdict == "violated" and not outcome.trace)
    return tag("a", outcome.name + missed, href="#" + anchors.get(outcome.name, f"spec-{number}"))


def _spec(spec: Spec, result: Result, number: int) -> Iterator[Html]:
    anchors = _anchors(result, number)
    yield tag("h1", spec.name, id=f"spec-{number}")
    yield tag("p", html.prose(spec.summary))
    for name in spec.chosen_faults:
        yield tag("p", tag("b", f"Fault {name}: "), html.prose(spec.fault(name).sentence))
    yield from (tag("p", tag("b", "With the remedy for "), name) for name in spec.chosen_fixes)
    yield tag("p", _summary(result), f" — {_bounds(spec)}")
    yield from (tag("p", html.prose(note)) for note in result.notes if not note.startswith(WARNING))
    for line in result.warnings:
        yield tag("p", tag("span", WARNING, class_="verdict inconclusive"), html.prose(line))
    yield html.grid(grids.setting(spec.system))
    yield tag("h2", "Verdicts")
    yield html.listing(("Verdict", "Property", "Trace", "Says"), _verdicts(spec, result, anchors))
    if result.unfired:
        fired = f"{len(result.fired)} of {len(result.fired) + len(result.unfired)} rows fired. These did not:"
        yield tag("details", tag("summary", fired), tag("p", "; ".join(result.unfired)))
    traced: dict[str, list[Outcome]] = {}
    for outcome in _worst_first(result):
        if outcome.trace:
            traced.setdefault(anchors[outcome.name], []).append(outcome)
    if traced:
        yield from (tag("h2", "Traces"), tag("p", KEYS, class_="hint keys"))
    for place, (address, outcomes) in enumerate(traced.items()):
        opened = place == 0 or outcomes[0].verdict == "violated"
        yield tag("details", *_trace(spec, outcomes, address), open="" if opened else None)
    if spec.faults:
        yield from (tag("h2", "Faults"), html.grid(grids.faults(spec.faults)))


def _worst_first(result: Result) -> list[Outcome]:
    return sorted(result.properties, key=lambda outcome: _WORST_FIRST.index(outcome.verdict))


def _bounds(spec: Spec) -> str:
    sizes = describe_sizes(spec.sizes)
    budgets = ", ".join(f"{b.name}={'unlimited' if b.size is None else b.size}" for b in spec.system.budgets)
    return (f"at sizes {sizes}" if sizes else "the spec has no sizes") + (f"; budgets {budgets}" if budgets else "")


def _verdicts(spec: Spec, result: Result, anchors: Mapping[str, str]) -> Iterator[list[str]]:
    assumed = {claim.name: grids.assumed(claim) for claim in spec.system.claims}
    for outcome in _worst_first(result):
        says = [_says(outcome)]
        if assumed.get(outcome.name):
            says.append(tag("div", f"Assumes {assumed[outcome.name]}.", class_="hint"))
        link = tag("a", _length(outcome), href=f"#{anchors[outcome.name]}") if outcome.trace else ""
        yield [_verdict(result, outcome), outcome.name, link, tag("div", *says)]


def _says(outcome: Outcome) -> Html:
    return html.claim(outcome.sentence, holds=outcome.verdict == "holds")


def _verdict(result: Result, outcome: Outcome) -> Html:
    # A property that a cut search did not break must not look like one that holds.
    word = verdict_word(result, outcome)
    return tag("span", word, class_=f"verdict {'inconclusive' if word == 'not violated' else outcome.verdict}")


def _trace(spec: Spec, outcomes: Sequence[Outcome], address: str) -> Iterator[Html]:
    outcome, *others = outcomes
    assert outcome.trace
    title = tag("span", _TITLES[outcome.verdict], class_=f"verdict {outcome.verdict}")
    yield tag("summary", title, " ", tag("b", "; ".join(each.name for each in outcomes)), f", {_length(outcome)}")
    also = [each.trace.finding for each in others if each.trace and each.trace.finding]
    yield html.trace(outcome.trace, address, spec.system, also)


def _length(outcome: Outcome) -> str:
    return _counted(len(outcome.trace.steps) if outcome.trace else 0, "step")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
