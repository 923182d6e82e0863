"""Reports of cost as tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from hloopt.export.style import clip
from hloopt.export.units import byte_text, flops_text, seconds_text
from hloopt.ir import Instruction, Phase, counted
from hloopt.tools.tables import Column, Table, TableRow, code_at, line_shortener, percent
from hloopt.tools.top.costs import Costs, Part
from hloopt.tools.top.report import TopReport, TopRow, opcode_of

_WIDEST_CODE = 60
_WIDEST_SHAPE = 32
_PHASE_HEADINGS = {Phase.FORWARD: "fwd", Phase.BACKWARD: "bwd", Phase.RECOMPUTED: "remat"}


def top_table(report: TopReport, limit: int | None = None) -> Table:
    """Rows past the `limit` become one."""
    by, total, shown = report.by, report.total, report.rows[:limit]
    frames = [row.frame for row in shown]
    shorten = line_shortener(frame and str(frame) for frame in frames)
    rows = []
    for row, frame in zip(shown, frames, strict=True):
        line = shorten(str(frame)) if frame else ""
        if by == "line":
            code = clip(code_at(frame), _WIDEST_CODE)
            names = [shorten(row.key), code or _end_of(row.scope or ""), ""]
        elif by == "kernel":
            names = [f"%{row.key}", line, row.mostly(lambda part: opcode_of(part.member)) or ""]
        else:
            names = [row.key or f"(no {by})", line, ""]
        rows.append(TableRow([*_figures(row, report), *names], [*row.instructions]))
    if rest := report.rows[len(shown) :]:
        others = TopRow(None, [part for row in rest for part in row.parts], report.costs)
        cells = [*_figures(others, report), f"({len(rest):,} more)", "", ""]
        rows.append(TableRow(cells, [*others.instructions]))
    numbers = "measured", "estimated", "share", "flops", "bytes", *_PHASE_HEADINGS.values()
    columns = [
        *(Column(heading, "number") for heading in numbers),
        Column("bound"),
        Column(by, "line" if by == "line" else "name"),
        Column("") if by == "line" else Column("mostly at", "line"),
        Column("costliest op"),
    ]
    return Table(_headline(total), columns, rows, report.notes).without_empty_columns()


def _end_of(scope: str) -> str:
    return scope if len(scope) <= _WIDEST_CODE else f"…{scope[1 - _WIDEST_CODE :]}"


def _figures(row: TopRow, report: TopReport) -> list[str]:
    phases = {} if report.by == "phase" else row.phases
    return [
        "" if row.measured_seconds is None else seconds_text(row.measured_seconds),
        seconds_text(row.estimated_seconds),
        percent(row.seconds, report.total.seconds),
        flops_text(row.flops),
        byte_text(row.bytes),
        *(percent(phases[each], row.seconds) if phases.get(each) else "" for each in Phase),
        row.bound or "",
    ]


def _headline(total: TopRow) -> str:
    estimate, measured = total.costs.estimate, total.measured_seconds
    time = f"an estimated {seconds_text(estimate.seconds)} on {estimate.machine.name}"
    if measured is not None:
        time = f"{seconds_text(measured)} measured, and {time}"
    flops = f"{flops_text(estimate.flops)} ({percent(estimate.dot_flops, estimate.flops)} in dots)"
    return f"{total.costs.module.name}: {time}; {flops}, {byte_text(estimate.bytes)} moved"


def row_summary(row: TopRow) -> str:
    """One row's figures as a sentence."""
    estimate = row.costs.estimate
    share = percent(row.estimated_seconds, estimate.seconds)
    phases = [f"{percent(x, row.seconds)} {phase}" for phase, x in row.phases.items() if x]
    return (
        f"an estimated {seconds_text(row.estimated_seconds)} on {estimate.machine.name}, {share} "
        f"of all; {flops_text(row.flops)}, {byte_text(row.bytes)} moved{'; ' * bool(phases)}"
    ) + ", ".join(phases)


def instruction_table(
    costs: Costs, ops: Sequence[Instruction], seconds: Mapping[Instruction, float] | None = None
) -> Table:
    """A row for each, with these `seconds`, or else all of its own."""
    rows = []
    for op in ops:
        own = costs.estimate.ops.get(op)
        is_here = op.parent.module is costs.module
        time = seconds.get(op) if seconds is not None else own and own.seconds
        cells = [
            "" if time is None else seconds_text(time),
            f"{own.runs:,}" if own else "",
            f"%{op.name}",
            opcode_of(op),
            clip(op.shape.text_without_layout, _WIDEST_SHAPE),
            (costs.sources.of(op).phase or "") if is_here else "",
        ]
        rows.append(TableRow(cells, [op]))
    numbers = Column("estimated", "number"), Column("runs", "number")
    others = map(Column, ("opcode", "shape", "phase"))
    return Table(
        "", [*numbers, Column("instruction", "name"), *others], rows
    ).without_empty_columns()


def critical_path_table(costs: Costs) -> Table:
    """The kernels of the critical path, in order."""
    kernels: dict[Instruction, list[Part]] = defaultdict(list)
    by_op: dict[Instruction, list[Part]] = defaultdict(list)
    for part in costs.parts:
        by_op[part.op].append(part)
    for op in costs.critical_path:
        kernels[costs.estimate.ops[op].kernel] += by_op[op]
    path = [TopRow(kernel.name, parts, costs) for kernel, parts in kernels.items()]
    lines = [row.mostly(lambda part: part.source.line) for row in path]
    shorten, total = line_shortener(lines), sum(costs.critical_path.values())
    rows = [
        TableRow(
            [
                seconds_text(row.critical_seconds),
                percent(row.critical_seconds, total),
                f"%{row.key}",
                shorten(line) if line else "",
                row.bound or "",
            ],
            [kernel],
        )
        for kernel, row, line in zip(kernels, path, lines, strict=True)
    ]
    columns = [
        *(Column(heading, "number") for heading in ("estimated", "share")),
        *(Column("kernel", "name"), Column("mostly at", "line"), Column("bound")),
    ]
    return Table("the critical path, in order", columns, rows).without_empty_columns()


def critical_path_summary(report: TopReport, named: int = 3) -> str:
    """Its length, and the rows that make most of it."""
    costs = report.costs
    total = sum(costs.critical_path.values())
    kernels = {costs.estimate.ops[op].kernel for op in costs.critical_path}
    seconds = {row.key: row.critical_seconds for row in report.rows if row.key}
    keys = sorted(filter(seconds.__getitem__, seconds), key=lambda key: -seconds[key])[:named]
    shorten = line_shortener(seconds) if report.by == "line" else str
    mostly = ", ".join(f"{shorten(key)} {percent(seconds[key], total)}" for key in keys)
    count = counted(len(kernels), "kernel")
    return f"critical path: an estimated {seconds_text(total)} through {count}" + (
        f" ({mostly})" if mostly else ""
    )
