"""Rewrites the pages that are drawn from the checkpoint specs: `python docs/generate.py`."""

import pkgutil
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from checkers import check
from checkers.core.loading import load_all
from checkers.mutation.mutants import DELETION
from fsm import FencepostError, Gap, Spec, Table, Trace
from fsm.draw import escape, grids, markdown
from fsm.draw.markdown import heading
from fsm.edits import Edit, apply
from fsm.properties import Liveness
from fsm.specification import describe_sizes
from specs import checkpoint

DOCS = Path(__file__).parent
NOTICE = "<!-- Generated from the specs. To change it, change them and run: python docs/generate.py -->"
GAPS_NOTICE = "<!-- Generated from gaps.toml. To change it, change that and run: python docs/generate.py -->"
GAPS_INTRODUCTION = """\
What NeMo Gym's checkpoint protocol does not guarantee, the most harmful first. Each name links to a trace and a fix,
both checked on the model. The italics say what happened on real code: in December 2026 each gap was tried on a
transcription of NeMo Gym's source, with stubs for the rest of it.

Each command steers your code into its gap. It exits 1 with the steps if the code has the gap, 0 if the steps were
played and the code did better, and 3 if they could not be played. `PARTICIPANT`, `AGENT` and `CONTROLLER` stand for
your adapter for a [participant](conformance.md#watching-the-hooks), an [agent](agent.md) or a
[controller](outputs.md#a-checkpoint-controller).

One more hole was seen only in the model, and has no command: [a lease that ends between two
exports](controller.md#what-the-stand-ins-lack) can tear a checkpoint."""


@frozen
class Summary:
    """An entry of gaps.toml. Its texts are Markdown."""

    harm: str
    adapter: str
    wrong: str
    standing: str
    remedy: str
    leaves: str = ""


def declared_tables() -> list[Table[Any]]:
    names = [module.name for module in pkgutil.walk_packages(checkpoint.__path__, f"{checkpoint.__name__}.")]
    names = [name for name in names if ".specs." not in name and ".reference" not in name]
    return [each for name in names for each in vars(import_module(name)).values() if isinstance(each, Table)]


def reference_pages(specs: Sequence[Spec], declared: Sequence[Table[Any]] = ()) -> dict[str, str]:
    """The pages that need no search, by their path under docs/."""
    # A spec may edit a shared table. Its page is about the one that is declared, and lists each spec's differences.
    used = {table.name: table for spec in specs for table in spec.system.tables}
    originals = {table.name: table for table in declared if not table.edited}
    tables = {name: originals.get(name, used[name]) for name in sorted(used)}
    pages = {_file(table): _table(table, specs) for table in tables.values()}
    pages |= {"README.md": _index(specs, tables), "properties.md": _properties(specs), "faults.md": _faults(specs)}
    pages["survivors.md"] = _survivors(specs)
    return {f"reference/{name}": markdown.document([NOTICE, *blocks]) for name, blocks in pages.items()}


def gap_summaries() -> dict[str, Summary]:
    entries = tomllib.loads((DOCS / "gaps.toml").read_text(encoding="utf-8"))
    return {name: Summary(**entry) for name, entry in entries.items()}


def list_of_gaps(specs: Sequence[Spec], summaries: Mapping[str, Summary]) -> str:
    """The page that ranks the known gaps, in the order of the summaries."""
    if odd := {name for spec in specs for name in spec.system.gap_names} ^ summaries.keys():
        raise FencepostError(f"docs/gaps.toml and the specs must have the same gaps; only one has {sorted(odd)}")
    return markdown.document([GAPS_NOTICE, *_gaps(summaries)])


def gap_pages(specs: Sequence[Spec]) -> dict[str, str]:
    """A page for each known gap, with its cause, its trace and its fix."""
    pages = {}
    for spec in specs:
        if spec.system.gaps:
            result = check(spec, only=spec.system.gap_names)
            for gap in spec.system.gaps:
                pages[f"gaps/{gap.property.name}.md"] = _evidence(spec, gap, result[gap.property.name].trace)
    return {name: markdown.document([NOTICE, *blocks]) for name, blocks in pages.items()}


def _file(table: Table[Any]) -> str:
    return "-".join(re.findall(r"\w+", table.name.replace("'", ""))) + ".md"


def _sizes(spec: Spec) -> str:
    return describe_sizes(spec.sizes) or "none"


def _index(specs: Sequence[Spec], tables: dict[str, Table[Any]]) -> Iterator[str]:
    yield "# Checkpoint reference"
    yield "[The checkpoint protocol](../checkpoint.md) introduces what these pages list."
    links = [f"- [Table {escape.markdown(name)}]({_file(table)})" for name, table in tables.items()]
    links += [f"- [{title}]({title.lower()}.md)" for title in ("Properties", "Faults", "Survivors")]
    yield "\n".join([*links, "- [Known gaps](../gaps.md)"])
    lines = [(s.name, s.summary, ", ".join(table.name for table in s.system.tables), _sizes(s)) for s in specs]
    yield markdown.grid(grids.grid(("Spec", "Models", "Tables", "Default sizes"), lines))


def _table(table: Table[Any], specs: Sequence[Spec]) -> Iterator[str]:
    users = {spec.name: each for spec in specs for each in spec.system.tables if each.name == table.name}
    yield heading(1, f"Table {table.name}")
    names = ", ".join(f"`{name}`" for name in users)
    yield f"Used by {names}. The first row that matches wins: see [Reading a spec](../reading.md)."
    yield from markdown.table(table, table.rows)
    usual = [grids.row_cells(row) for row in table.rows]
    for name, variant in users.items():
        theirs = [grids.row_cells(row) for row in variant.rows]
        if theirs != usual:
            yield heading(2, f"As {name} has it")
            kept = {row.name for row in variant.rows}
            dropped = ", ".join(row.name for row in table.rows if row.name not in kept)
            yield escape.markdown(f"Left out: {dropped}.") if dropped else ""
            yield markdown.grid(grids.grid(grids.ROW_HEADER, (cells for cells in theirs if cells not in usual)))


def _properties(specs: Sequence[Spec]) -> Iterator[str]:
    yield "# Properties"
    yield "Every spec is also checked for deadlock. A [known gap](../gaps.md) is a property that does not hold."
    for spec in specs:
        yield from (heading(2, spec.name), escape.markdown(f"{spec.summary} Default sizes: {_sizes(spec)}."))
        yield markdown.grid(grids.properties(spec.system))


def _faults(specs: Sequence[Spec]) -> Iterator[str]:
    yield "# Faults"
    yield "A fault is a mistake in the rows that a named property must catch: `fencepost check SPEC --fault FAULT`."
    for spec in specs:
        if spec.faults:
            yield from (heading(2, spec.name), markdown.grid(grids.faults(spec.faults)))


def _survivors(specs: Sequence[Spec]) -> Iterator[str]:
    yield "# Survivors"
    yield "The [mutants](../mutation.md) that no property catches, each with its reason. Deletions come first."
    survivors = sorted((each for spec in specs for each in spec.survivors), key=lambda s: DELETION not in s.change)
    for table in sorted({each.table for each in survivors}):
        lines = [(each.row, "; ".join(each.change), each.reason) for each in survivors if each.table == table]
        yield from (heading(2, table), markdown.grid(grids.grid(("Row", "Change", "Reason"), lines)))


def _gaps(summaries: Mapping[str, Summary]) -> Iterator[str]:
    yield "# Known gaps"
    yield GAPS_INTRODUCTION
    for harm, ranked in groupby(enumerate(summaries.items(), 1), key=lambda each: each[1][1].harm):
        yield heading(2, harm)
        yield "\n".join(_summary(rank, name, summary) for rank, (name, summary) in ranked)


def _summary(rank: int, name: str, gap: Summary) -> str:
    remedy = f"Partial remedy: {gap.remedy} But {gap.leaves}." if gap.leaves else f"Remedy: {gap.remedy}"
    command = f"`fencepost conform {gap.adapter} --fix {name}`"
    lines = [f"**[{name}](gaps/{name}.md)**. *{gap.standing}.*", gap.wrong, remedy, command]
    return f"{rank}. " + "\\\n    ".join(lines)


def _evidence(spec: Spec, gap: Gap, trace: Trace | None) -> Iterator[str]:
    name = gap.property.name
    if trace is None:
        raise FencepostError(f"the known gap {name} does not show in {spec.name}")
    yield heading(1, name)
    yield f"A [known gap](../gaps.md) of `{spec.name}`, at {escape.markdown(_sizes(spec))}."
    yield f"**The property that fails.** {escape.markdown(gap.property.sentence)}"
    yield f"**Because.** {escape.markdown(gap.because)}"
    yield f"**Remedy.** {escape.markdown(gap.remedy)}"
    yield heading(2, "A run that never gets there" if isinstance(gap.property, Liveness) else "The shortest trace")
    diagram, story = markdown.trace(evolve(trace, about=()))
    yield from (story, "<details><summary>As a sequence diagram</summary>", diagram, "</details>")
    yield heading(2, "The fix")
    yield markdown.grid(grids.grid(("Table", "Edit", *grids.ROW_HEADER), _edited_rows(spec, gap.fix)))
    yield markdown.fenced(shlex.join(["fencepost", "check", spec.name, "--fix", name]), "sh")


def _edited_rows(spec: Spec, edits: Sequence[Edit]) -> Iterator[tuple[str, ...]]:
    """Each row that an edit takes out, and each that it puts in."""
    tables = {table.name: table for table in spec.system.tables}
    for edit in edits:
        old = tables[edit.table].row(edit.row)
        new = edit.rewrite(old)
        kept = any(row is old for row in new)
        if not kept:
            yield (edit.table, "was" if new else "drop", *grids.row_cells(old))
        verb = f"insert before {old.name}" if kept else "becomes"
        yield from ((edit.table, verb, *grids.row_cells(row)) for row in new if row is not old)
        tables[edit.table] = apply([edit], tables[edit.table])


def main() -> None:
    specs = load_all("checkpoint")
    pages = reference_pages(specs, declared_tables()) | gap_pages(specs)
    pages["gaps.md"] = list_of_gaps(specs, gap_summaries())
    for path in DOCS.glob("*/*.md"):
        if path.read_text(encoding="utf-8").startswith(NOTICE):
            path.unlink()
    for name, text in pages.items():
        (DOCS / name).parent.mkdir(exist_ok=True)
        (DOCS / name).write_text(text, encoding="utf-8")
        print(f"Wrote docs/{name}")


if __name__ == "__main__":
    main()
