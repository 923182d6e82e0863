"""Show how much memory a module needs on one device, and what fills it at the peak.

By default it plots the live bytes over the schedule, and lists the largest buffers. --by adds the
buffers up instead, by the line or the scope of your program that made them.

For the last stage of XLA's dump, the figures are XLA's own. A module that is not compiled yet goes
through hloopt's CPU pipeline first, unless you give --by, --passes or --platform. Arrays that are
offloaded to the host are counted apart.

examples:
  hloopt memory example:mlp_train
  hloopt memory xla_dump/ --by line
  hloopt memory xla_dump/ --top 30 -o memory.svg
  hloopt memory xla_dump/@fusion --json
"""

import argparse
import shutil
from collections.abc import Sequence
from typing import Any

from hloopt.cli.output import (
    add_output_flag,
    print_json,
    print_report_table,
    print_table,
    write_result,
)
from hloopt.cli.source_flags import SOURCE_HELP, add_source_flags, producer_from
from hloopt.driver import PARTITION_IF_SHARDED, TRANSFORMS, Engine, complaint_about
from hloopt.export.plot import character_plot, svg_plot
from hloopt.export.units import byte_text
from hloopt.ir import Module
from hloopt.tools.memory import LiveBuffer, MemoryReport, MemoryUse, memory_report, peaks_by_stage
from hloopt.tools.memory_notes import array_shapes
from hloopt.tools.memory_rows import memory_rows, memory_table, row_notes
from hloopt.tools.tables import line_shortener
from hloopt.trace import Trace
from hloopt.trace.summary import GAP

_PLOT_HEIGHT = 8
_NOTICEABLE = 0.005
_WIDEST_SHAPE = 40


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help=SOURCE_HELP)
    add_output_flag(parser, "OUT.svg", "also draw the plot in a file")
    add("--by", choices=("line", "scope"), help="add up the peak by line or by scope")
    add("--top", type=int, default=10, metavar="N", help="how many rows to list; default 10")
    add("--no-stages", action="store_true", help="leave out the peak after each pass")
    add("--json", action="store_true", help="print the report as JSON, with every buffer")
    add_source_flags(parser, TRANSFORMS)


def run(arguments: argparse.Namespace) -> int:
    if arguments.output and not arguments.output.lower().endswith(".svg"):
        arguments.parser.error("the plot is an SVG: the name after -o must end in .svg")
    producer = producer_from(arguments, arguments.source, tolerant=True)
    trace, notes = (
        _compiled(producer.engine, arguments) if producer.compiles else (producer.trace(), [])
    )
    position = producer.position_in(trace)
    module = trace[position].module
    report = memory_report(trace, position)
    if not module.config.is_scheduled:
        notes.append("there is no schedule yet, so the figures are for the printed order")
    report = report._replace(notes=[*notes, *report.notes])
    peaks = [] if arguments.no_stages or arguments.by else list(peaks_by_stage(trace))
    stages = [
        {
            "stage": at,
            "pass": trace[at].call or trace[at].name,
            "follows_gap": trace[at].follows_gap,
            "peak_bytes": peak,
        }
        for at, peak in peaks
    ]
    if arguments.output:
        title = f"Live bytes of {module.name}"
        plot = svg_plot(report.device.live_bytes, title, report.device.headline)
        write_result(arguments.output, plot)
    tables = {}
    if arguments.by:
        uses = {"rows": report.device, "host_rows": report.host}
        tables = {name: memory_rows(module, use, arguments.by) for name, use in uses.items()}
        report = report._replace(notes=[*report.notes, *row_notes(module)])
    if arguments.json:
        rows = {name: [row.as_json() for row in table] for name, table in tables.items()}
        print_json({"stage": position, **_as_json(report), "stages": stages, **rows})
        return 0
    _print_summary(report)
    top = max(arguments.top, 0)
    if arguments.by:
        for name, where in (("rows", ""), ("host_rows", " on the host")):
            if tables[name]:
                print()
                print_report_table(memory_table(tables[name], arguments.by, top, where))
    else:
        _print_plot_and_buffers(report, top)
        _print_stages(stages)
    return 0


def _compiled(engine: Engine, arguments: argparse.Namespace) -> tuple[Trace, list[str]]:
    """The stages as far as they go, with notes on how they were made and why they end."""
    module, notes, settings = next(engine.source.modules()), [], engine.settings
    if complaint := complaint_about(module):
        notes.append("the module is not valid, and counts by its declared shapes")
    is_unasked = arguments.platform is None and settings.passes is None
    if is_unasked and not (complaint or arguments.by) and _is_raw(module):
        engine = engine.on_cpu_by_default()
        if engine.backend and engine.backend.name == "cpu":
            # Rematerialization would fit the module into the memory of this machine.
            unwanted = *settings.disable_passes, "rematerialization"
            engine = engine.with_settings(disable_passes=unwanted)
    elif is_unasked and not (complaint or arguments.engine == "xla"):
        engine = engine.with_settings(passes=PARTITION_IF_SHARDED)
    if engine.backend:
        notes.append(f"the figures are for hloopt's {engine.backend.name} pipeline, not XLA's")
    trace = engine.run(module)
    if (failure := trace[-1].error) and settings.passes is None and len(trace) > 1:
        notes.append(f"the pipeline ends early: {failure.message}")
        return trace.until(len(trace) - 2), notes
    trace = engine.with_outputs(trace)
    if trace.output_error and not trace.outputs:
        notes.append(f"there is no buffer assignment: {trace.output_error.message}")
    return trace, notes


def _is_raw(module: Module) -> bool:
    """Whether it has no schedule, tiles or memory spaces for a pipeline to undo."""
    is_laid_out = any(shape.layout.is_tiled for shape in array_shapes(module)) or any(
        op.shape.layout.details for op in module.instructions()
    )
    return not (module.config.is_scheduled or is_laid_out)


def _as_json(report: MemoryReport) -> dict[str, Any]:
    def listed(use: MemoryUse) -> list[dict[str, Any]]:
        fields = ("name", "bytes", "shape", "opcode", "source")
        return [{name: getattr(each, name) for name in fields} for each in use.buffers]

    device, host = report.device, report.host
    return {
        "peak_bytes": device.peak_bytes,
        "host_peak_bytes": host.peak_bytes,
        "peak_step": device.peak_step,
        "peak_instruction": device.peak_instruction,
        "measured_by": "xla" if report.is_xlas else "hloopt",
        "notes": report.notes,
        "allocated_bytes": device.allocated or None,
        "host_allocated_bytes": host.allocated or None,
        "buffers": listed(device),
        "host_buffers": listed(host),
        "live_bytes": device.live_bytes,
    }


def _print_summary(report: MemoryReport) -> None:
    device, host = report.device, report.host
    origin = "XLA's live ranges" if report.is_xlas else "hloopt's analysis"
    where = " on the device" if host.peak_bytes else ""
    position = f"position {device.peak_step:,} of {len(device.steps):,}"
    print(f"{device.headline}{where}, {position} (from {origin})")
    _print_assignment(device)
    if host.peak_bytes:
        print(f"{host.headline} on the host")
        _print_assignment(host)
    for note in report.notes:
        print(f"note: {note}")


def _print_plot_and_buffers(report: MemoryReport, top: int) -> None:
    device, host = report.device, report.host
    width = shutil.get_terminal_size().columns
    print("", *character_plot(device.live_bytes, width, _PLOT_HEIGHT), "", sep="\n")
    _print_buffers(device.buffers, "alive at the peak", top)
    if host.peak_bytes:
        print()
        _print_buffers(host.buffers, "alive at the host's peak", top)


def _print_assignment(use: MemoryUse) -> None:
    if allocated := use.allocated:
        parts = ", ".join(f"{kind} {byte_text(size)}" for kind, size in allocated.items())
        print(f"buffer assignment: {byte_text(sum(allocated.values()))} ({parts})")


def _print_buffers(buffers: Sequence[LiveBuffer], heading: str, top: int) -> None:
    shorten = line_shortener(each.source for each in buffers[:top])
    rows = [
        [
            byte_text(each.bytes),
            each.name,
            each.opcode,
            each.shape[:_WIDEST_SHAPE],
            shorten(each.source) if each.source else "",
        ]
        for each in buffers[:top]
    ]
    if rest := buffers[top:]:
        rows.append([byte_text(sum(each.bytes for each in rest)), f"{len(rest)} more", "", "", ""])
    print_table(["size", heading, "opcode", "shape", "source"], rows, "><<<<")


def _print_stages(stages: list[dict[str, Any]]) -> None:
    """Only those that moved the peak noticeably."""
    rows, previous = [], None
    for entry in stages:
        peak = entry["peak_bytes"]
        if previous is None or abs(peak - previous) > _NOTICEABLE * previous:
            change = f"{peak / previous - 1:+.1%}" if previous else ""
            rows.append(
                [
                    str(entry["stage"]),
                    entry["pass"] + GAP * entry["follows_gap"],
                    byte_text(peak),
                    change,
                ]
            )
            previous = peak
    if len(stages) > 1:
        print()
        print_table(["stage", "pass", "peak by hloopt's analysis", "change"], rows, "><>>")
