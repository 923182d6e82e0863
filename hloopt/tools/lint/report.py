"""All the rules' findings for one compilation, as data and as a table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hloopt.export.units import byte_text
from hloopt.ir.garbage import collection_paused
from hloopt.tools.lint.constants import LARGE_CONSTANT
from hloopt.tools.lint.copies import LAYOUT_COPY, LOOP_COPY
from hloopt.tools.lint.donation import UNDONATED, UNUSED
from hloopt.tools.lint.finding import KIB, Finding
from hloopt.tools.lint.precision import UPCAST_DOT
from hloopt.tools.lint.program import Program
from hloopt.tools.lint.replication import REPLICATED
from hloopt.tools.tables import NO_LINES, Column, Table, TableRow, line_shortener
from hloopt.trace import Trace

RULES = (UNDONATED, UNUSED, UPCAST_DOT, LAYOUT_COPY, LOOP_COPY, LARGE_CONSTANT, REPLICATED)


class LintReport(NamedTuple):
    """A program's findings, most bytes first. `gaps` says, by rule, what it cannot see."""

    name: str
    findings: Sequence[Finding]
    minor: Sequence[Finding]
    gaps: Mapping[str, str]
    notes: Sequence[str]

    def with_minor(self) -> "LintReport":
        return self._replace(findings=_ranked([*self.findings, *self.minor]), minor=())

    def as_json(self) -> dict[str, Any]:
        return {
            "rows": [each.as_json() for each in self.findings],
            "minor_findings": len(self.minor),
            "gaps": self.gaps,
            "notes": self.notes,
        }


def lint_report(trace: Trace, position: int = -1) -> LintReport:
    """Each rule looks at the input, or at the stage at `position`, whichever shows its fault."""
    with collection_paused():
        program = Program(trace, position % len(trace))
        found = _ranked(
            [each for rule in RULES for each in rule.find(program) if each.bytes >= KIB]
        )
        gaps = {rule.name: gap for rule in RULES if (gap := rule.gap(program))}
        module = program.first.module
        has_lines = any(map(module.call_stack, module.instructions()))
    major, minor = ([x for x in found if x.is_minor == is_minor] for is_minor in (False, True))
    return LintReport(module.name, major, minor, gaps, [] if has_lines else [NO_LINES])


def _ranked(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: -each.bytes)


def lint_table(report: LintReport) -> Table:
    shorten = line_shortener(each.source.line for each in report.findings)
    rows = [
        TableRow([byte_text(x.bytes), x.rule, shorten(x.source.line), x.problem], x.ops, x.advice)
        for x in report.findings
    ]
    headline = f"{report.name}: {len(rows) or 'no'} finding{'s' * (len(rows) != 1)}"
    if report.minor:
        headline += f", and {len(report.minor):,} too small to matter"
    rules_by_gap: dict[str, list[str]] = {}
    for rule, gap in report.gaps.items():
        rules_by_gap.setdefault(gap, []).append(rule)
    gaps = [f"{', '.join(rules)}: {gap}" for gap, rules in rules_by_gap.items()]
    columns = [Column("bytes", "number"), Column("rule", "name"), Column("line", "line")]
    return Table(headline, [*columns, Column("problem")], rows, [*gaps, *report.notes])
