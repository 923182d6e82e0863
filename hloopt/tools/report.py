"""A compilation as one page to share: its totals, handed to the page's writer."""

from collections.abc import Callable

from hloopt.driver import Producer, complaint_about
from hloopt.export.plot import svg_plot
from hloopt.export.report import Row, Section, Totals, report_page
from hloopt.export.units import seconds_text
from hloopt.ir import HloError
from hloopt.ir.garbage import collection_paused
from hloopt.tools.lint import lint_table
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
    return report_page(trace, totals._replace(origin=_origin(producer, trace)), passes)


def _origin(producer: Producer, trace: Trace) -> str:
    """Who compiled it, which the page's reader cannot know."""
    if all(stage.changes is None for stage in trace[1:]) and not producer.backend:
        is_xlas = len(trace) > 1 or not producer.compiles
        return "The totals are of the module that XLA compiled." if is_xlas else ""
    if any(stage.replayer for stage in trace):
        return "The totals are of the module that XLA compiled, after passes of hloopt's."
    return "The totals are of the module that hloopt's own passes made. XLA's would differ."


@collection_paused()
def _last_overview(producer: Producer, trace: Trace) -> Overview:
    module = trace[-1].module
    if complaint := complaint_about(module):
        raise complaint
    costs = costs_of(module, producer.machine_for(trace), producer.measurement(module))
    return overview_of(trace, len(trace) - 1, costs)


def _totals(overview: Overview) -> Totals:
    costs, tables, memory, lint = overview
    if lint and lint.minor:
        small = lint_table(lint._replace(findings=lint.minor, minor=(), gaps={}, notes=()))
        tables = tables | {"Small findings": small._replace(headline="")}
    plots = {}
    if memory:
        plots["Memory"] = svg_plot(memory.live_bytes, "Live bytes", memory.headline).decode()
    sections = [
        Section(
            _TITLES.get(title, title),
            table.headline.removeprefix(f"{costs.module.name}: "),  # the page's title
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
