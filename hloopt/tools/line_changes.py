"""Which of the user's lines gained or lost time, flops, bytes, memory and traffic."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hloopt.export.units import byte_text, flops_text, seconds_text
from hloopt.machine import Machine
from hloopt.tools.collectives import collective_report
from hloopt.tools.memory import memory_report
from hloopt.tools.memory_rows import argument_label, memory_rows
from hloopt.tools.moved_lines import moved_lines
from hloopt.tools.tables import Column, Table, TableRow, line_shortener
from hloopt.tools.top import costs_of, top_report
from hloopt.trace import Trace

_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "estimated_seconds": ("estimated", seconds_text),
    "flops": ("flops", flops_text),
    "bytes": ("bytes", byte_text),
    "peak_bytes": ("at the peak", byte_text),
    "sent_bytes": ("sent", byte_text),
}
_NOTICEABLE = 0.001

Figures = dict[str, float]


class LineCosts(NamedTuple):
    """A stage's figures by `file:line`. The memory of arguments is under their names."""

    trace: Trace
    machine: Machine
    by_line: dict[str | None, Figures]
    arguments: set[str | None]
    notes: Sequence[str]

    @staticmethod
    def of(trace: Trace, position: int, machine: Machine) -> "LineCosts":
        costs = costs_of(trace[position].module, machine)
        by_line: dict[str | None, Figures] = defaultdict(lambda: dict.fromkeys(_MEASURES, 0))
        for row in top_report(costs, "line").rows:
            by_line[row.key] |= {
                x: getattr(row, x) for x in ("estimated_seconds", "flops", "bytes")
            }
        held = memory_rows(costs.module, memory_report(trace, position).device)
        for each in held:
            by_line[each.key]["peak_bytes"] = each.bytes
        for moved in collective_report(trace, position, costs).rows:
            for piece in moved.pieces:
                sent = round(piece.share * moved.sent_bytes * moved.times)
                by_line[piece.source.line]["sent_bytes"] += sent
        arguments = {each.key for each in held if each.is_argument}
        notes = [*costs.estimate.uncounted, *costs.estimate.assumptions]
        return LineCosts(trace, machine, dict(by_line), arguments, notes)

    def total(self, measure: str) -> float:
        return sum(figures[measure] for figures in self.by_line.values())


class LineChange(NamedTuple):
    """A line's figures on both sides. `was` is its key before, and `key` after, or else before."""

    key: str | None
    was: str | None
    before: Figures
    after: Figures
    is_gone: bool = False

    def gain(self, measure: str) -> float:
        return self.after.get(measure, 0) - self.before.get(measure, 0)

    def as_json(self) -> dict[str, Any]:
        pairs = {x: [side.get(x, 0) for side in (self.before, self.after)] for x in _MEASURES}
        return {"key": self.key, "was": self.was, "is_gone": self.is_gone, **pairs}


class LineChanges(NamedTuple):
    """The rows that changed noticeably, by the largest share of a total that each moved."""

    before: LineCosts
    after: LineCosts
    rows: Sequence[LineChange]

    @property
    def notes(self) -> list[str]:
        """What the figures assume or leave out. One that holds for a single side names it."""
        first, second = self.before.notes, self.after.notes
        return [
            *(note if note in second else f"in A, {note}" for note in first),
            *(f"in B, {note}" for note in second if note not in first),
        ]


def line_changes(before: LineCosts, after: LineCosts) -> LineChanges:
    moved: dict[str, str | None] = {}
    if before.trace is not after.trace:
        moved = moved_lines(before.trace[0].contents.module, after.trace[0].contents.module)
    rows, new = [], dict(after.by_line)
    # Lines that were followed choose first; the others keep their key, if that is still free.
    for was in sorted(before.by_line, key=lambda key: key not in moved):
        key = moved.get(was, was) if was else was
        if was and key is None:
            rows.append(LineChange(was, was, before.by_line[was], {}, is_gone=True))
        else:
            rows.append(LineChange(key, was, before.by_line[was], new.pop(key, {})))
    rows += (LineChange(key, None, {}, figures) for key, figures in new.items())
    totals = {x: max(before.total(x), after.total(x)) or 1 for x in _MEASURES}

    def weight(row: LineChange) -> float:
        return max(abs(row.gain(measure)) / total for measure, total in totals.items())

    noticeable = (row for row in rows if weight(row) >= _NOTICEABLE)
    return LineChanges(before, after, sorted(noticeable, key=weight, reverse=True))


def changes_table(changes: LineChanges, limit: int | None = None) -> Table:
    before, after, rows = changes
    arguments = before.arguments | after.arguments
    shorten = line_shortener(row.key for row in rows if row.key not in arguments)

    def label(row: LineChange) -> str:
        if row.key in arguments:
            return argument_label(row.key)
        numbers = [(key or "").rpartition(":")[2] for key in (row.was, row.key)]
        remark = " (new)" if row.key and not row.was else f" (was {numbers[0]})"
        return shorten(row.key) + (" (in A)" if row.is_gone else remark * (len({*numbers}) > 1))

    def cells(gains: Callable[[str], float]) -> list[str]:
        return [_signed(gains(measure), text) for measure, (_, text) in _MEASURES.items()]

    table = [TableRow([*cells(row.gain), label(row)]) for row in rows[:limit]]
    if rest := rows[len(table) :]:
        gained = Counter({x: sum(row.gain(x) for row in rest) for x in _MEASURES})
        table.append(TableRow([*cells(gained.__getitem__), f"({len(rest):,} more)"]))
    if table:
        table.append(TableRow([*cells(lambda x: after.total(x) - before.total(x)), "(all)"]))
    times = [
        f"{seconds_text(side.total('estimated_seconds'))} on {side.machine.name}"
        for side in (before, after)
    ]
    what = "B minus A, by line" if table else "no line's cost changed"
    columns = [*(Column(name, "number") for name, _ in _MEASURES.values()), Column("line", "line")]
    headline = f"{what}; A takes an estimated {times[0]}, and B {times[1]}"
    return Table(headline, columns, table).without_empty_columns()


def _signed(gain: float, text: Callable[[float], str]) -> str:
    size = text(abs(gain))
    return "" if size == text(0) else f"{'+' if gain > 0 else '-'}{size}"
