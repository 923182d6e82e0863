"""The report's data, gathered into the parts that its views unpack."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hloopt.export.pages import Json, page, web_file
from hloopt.export.report.code import kernels_of, outputs_of
from hloopt.export.report.instructions import InstructionIndex
from hloopt.export.report.stages import StageIndex
from hloopt.ir import Instruction
from hloopt.trace import Trace
from hloopt.trace.summary import Passes, changing_passes

_SCRIPTS = "listing", "diagram", "columns", "totals", "instructions", "stages", "code", "main"


class Row(NamedTuple):
    """A row's cells, the instructions that it stands for, and a sentence to show below it."""

    cells: Sequence[str]
    ops: Sequence[Instruction]
    remark: str | None


class Section(NamedTuple):
    """A table of totals. A column is a heading and a kind, and `plot` is SVG."""

    title: str
    headline: str
    columns: Sequence[tuple[str, str]] = ()
    rows: Sequence[Row] = ()
    notes: Sequence[str] = ()
    plot: str | None = None


class Totals(NamedTuple):
    """The tables of a trace's last stage, its instructions' times as text, and who made it."""

    sections: Sequence[Section]
    estimated: Mapping[Instruction, str]
    measured: Mapping[Instruction, str]
    origin: str = ""


def report_page(trace: Trace, totals: Totals, passes: Callable[[], Passes] | None = None) -> str:
    """`passes` waits for the trace's `changing_passes`, where others are replaying them."""
    listed = [op for section in totals.sections for row in section.rows for op in row.ops]
    modules = dict.fromkeys(op.parent.module for op in listed)
    stages = StageIndex(trace, modules, replays=passes is None)
    kernels = kernels_of(trace.outputs)
    instructions = InstructionIndex(stages, modules, kernels)

    def section_json(section: Section) -> Json:
        rows = [
            row._asdict() | {"ops": [instructions.numbers[op] for op in row.ops]}
            for row in section.rows
        ]
        return section._asdict() | {"rows": rows}

    parts: Json = {
        "instructions": instructions.as_json(totals.estimated, totals.measured),
        "stages": stages.as_json(),
        **{f"output{number}": each.text for number, each in enumerate(trace.outputs)},
    }
    title = stages.last.name if stages.last else "trace"
    data: Json = {
        "title": title,
        "origin": totals.origin,
        "sections": list(map(section_json, totals.sections)),
        "stages": stages.summaries(passes() if passes else changing_passes(trace, replays=True)),
        "outputs": outputs_of(trace.outputs),
        "kernels": list(kernels.items()),
        "outputError": trace.output_error and str(trace.output_error),
    }
    scripts = [f"report/{name}.js" for name in _SCRIPTS]
    return page(title, web_file("report/body.html"), scripts, data, parts)
