"""A compilation as one page to share: its totals, handed to the page's writer."""

from collections.abc import Callable

from hloopt.driver import Producer, complaint_about
from hloopt.export.plot import svg_plot
from hloopt.export.report import Row, Section, Totals, report_page
from hloopt.export.units import seconds_text
from hloopt.ir import HloError
from hloopt.ir.garbage import collection_paused
from hloopt.tools.overview import Overview, overview_of
from hloopt.tools.top import costs_of
from hloopt.trace import Trace
from hloopt.trace.summary import Passes

_TITLES = {"Lint": "Findings"}


def report_of(producer: Producer, trace: Trace, passes: Callable[[], Passes] | None = None) -> str:
    """The page's HTML. Where the last stage has no totals, it says why in their place."""
    try:
        totals = _totals(_last_overview(producer, trace))
    except HloError as error:
        totals = Totals([Section("Totals", f"not known: {error}")], {}, {})
    return report_page(trace, totals, passes)


@collection_paused()
def _last_overview(producer: Producer, trace: Trace) -> Overview:
    module = trace[-1].module
    if complaint := complaint_about(module):
        raise complaint
    costs = costs_of(module, producer.machine_for(trace), producer.measurement(module))
    return overview_of(trace, len(trace) - 1, costs)


def _totals(overview: Overview) -> Totals:
    costs, tables, memory = overview
    plots = {}
    if memory:
        plots["Memory"] = svg_plot(memory.live_bytes, "Live bytes", memory.headline).decode()
    sections = [
        Section(
            _TITLES.get(title, title),
            table.headline,
            table.columns,
            [Row(*row) for row in table.rows],
            table.notes,
            plots.get(title),
        )
        for title, table in tables.items()
    ]
    estimated = {op: seconds_text(row.seconds) for op, row in costs.estimate.ops.items()}
    measured = {op: seconds_text(seconds) for op, seconds in (costs.measured or {}).items()}
    return Totals(sections, estimated, measured)
