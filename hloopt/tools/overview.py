"""A stage's totals in one place: time, collectives, memory and lint."""

from collections.abc import Callable
from typing import NamedTuple

from hloopt.ir import HloError
from hloopt.tools.collectives import cause_table, collective_report, totals_table
from hloopt.tools.lint import LintReport, lint_report, lint_table
from hloopt.tools.memory import MemoryUse, memory_report
from hloopt.tools.memory_rows import memory_rows, memory_table, row_notes
from hloopt.tools.tables import Table
from hloopt.tools.top import Costs, critical_path_summary, top_report, top_table
from hloopt.trace import Trace


class Overview(NamedTuple):
    """The tables by their titles. One that cannot be made has only a headline, which says why.

    `memory`, which is the device's, and `lint` are there if their tables could be made.
    """

    costs: Costs
    tables: dict[str, Table]
    memory: MemoryUse | None
    lint: LintReport | None


def overview_of(trace: Trace, position: int, costs: Costs, limit: int | None = None) -> Overview:
    """`costs` are those of that stage. A table's rows past the `limit` become one."""
    use: MemoryUse | None = None
    findings: LintReport | None = None

    def time() -> Table:
        table = top_table(report := top_report(costs), limit)
        return table._replace(notes=[critical_path_summary(report), *table.notes])

    def collectives() -> Table:
        report = collective_report(trace, position, costs)
        headline = totals_table(report).headline
        return cause_table(report, limit)._replace(headline=headline, notes=report.notes)

    def memory() -> Table:
        nonlocal use
        report = memory_report(trace, position)
        use = report.device
        table = memory_table(memory_rows(costs.module, use), "line", limit)
        return table._replace(notes=[*report.notes, *row_notes(costs.module)])

    def lint() -> Table:
        nonlocal findings
        return lint_table(findings := lint_report(trace, position))

    makers = {"Time": time, "Collectives": collectives, "Memory": memory, "Lint": lint}
    tables = {title: _made(maker) for title, maker in makers.items()}
    return Overview(costs, tables, use, findings)


def _made(maker: Callable[[], Table]) -> Table:
    try:
        return maker()
    except HloError as error:
        return Table(f"not known: {error.message}", (), ())
