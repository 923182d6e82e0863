"""What is alive at the peak of memory, summed by the user's lines or scopes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from hloopt.analysis import Value, dataflow, sequential_callees
from hloopt.analysis.routes import Place
from hloopt.export.units import byte_text
from hloopt.ir import Instruction, Module, Phase, SourceInfo
from hloopt.ir.garbage import collection_paused
from hloopt.tools.arguments import argument_groups, argument_name
from hloopt.tools.attribution import Attribution
from hloopt.tools.memory import LiveBuffer, MemoryUse
from hloopt.tools.tables import NO_LINES, Column, Table, TableRow, line_shortener, percent

Grouping = Literal["line", "scope"]

_NOTICEABLE = 0.005
_AFTER_FORWARD = (Phase.BACKWARD, Phase.RECOMPUTED)


class Role(StrEnum):
    """Why an array is in memory. A residual is kept from the forward pass for the backward one."""

    ARGUMENT = "arguments"
    RESIDUAL = "residuals"
    TEMPORARY = "temporaries"
    OUTPUT = "outputs"
    CONSTANT = "constants"


class HeldArray(NamedTuple):
    """A live buffer, with the instruction that computed what it holds, and that one's source.

    For an argument, `argument` is its path in the pytree, and `source` is empty.
    """

    buffer: LiveBuffer
    role: Role
    maker: Instruction | None = None
    source: SourceInfo = SourceInfo()
    argument: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.buffer.name,
            "bytes": self.buffer.bytes,
            "shape": self.buffer.shape,
            "role": self.role,
            "made_by": self.maker and self.maker.name,
            "argument": self.argument,
        }


class MemoryRow(NamedTuple):
    """The arrays of one line, scope or argument, largest first. `key` is None if unknown."""

    key: str | None
    arrays: Sequence[HeldArray]

    @property
    def bytes(self) -> int:
        return sum(each.buffer.bytes for each in self.arrays)

    @property
    def by_role(self) -> Counter[Role]:
        sizes: Counter[Role] = Counter()
        for each in self.arrays:
            sizes[each.role] += each.buffer.bytes
        return sizes

    @property
    def is_argument(self) -> bool:
        return all(each.argument for each in self.arrays)

    @property
    def instructions(self) -> list[Instruction]:
        return list(dict.fromkeys(each.maker for each in self.arrays if each.maker))

    def as_json(self) -> dict[str, Any]:
        roles = self.by_role
        return {
            "key": self.key,
            "bytes": self.bytes,
            **{role: roles[role] for role in Role},
            "buffers": [each.as_json() for each in self.arrays],
        }


def memory_rows(module: Module, use: MemoryUse, by: Grouping = "line") -> list[MemoryRow]:
    """The rows of one of a `MemoryReport`'s uses, largest first. They add up to its peak."""
    if not use.buffers:
        return []
    with collection_paused():
        arrays = list(map(_Holdings(module).explain, use.buffers))
    groups = argument_groups(each.argument for each in arrays if each.argument)
    by_key: dict[str | None, list[HeldArray]] = defaultdict(list)
    for each in arrays:
        own = each.source.line if by == "line" else each.source.scope or None
        by_key[groups[each.argument] if each.argument else own].append(each)
    return sorted((MemoryRow(*row) for row in by_key.items()), key=lambda row: -row.bytes)


def memory_table(
    rows: Sequence[MemoryRow], by: Grouping = "line", limit: int | None = None, where: str = ""
) -> Table:
    """With a column for each role that has a noticeable share. `where` goes in the headline."""
    total = MemoryRow(None, [each for row in rows for each in row.arrays])
    peak, sizes = total.bytes, total.by_role
    roles = [role for role in Role if sizes[role] > _NOTICEABLE * peak]
    shorten = line_shortener(row.key for row in rows if not row.is_argument)

    def table_row(row: MemoryRow, label: str, largest: str = "") -> TableRow:
        own = row.by_role
        parts = (byte_text(own[role]) if own[role] else "" for role in roles)
        cells = [byte_text(row.bytes), percent(row.bytes, peak), *parts, label, largest]
        return TableRow(cells, row.instructions)

    def label(row: MemoryRow) -> str:
        if row.is_argument:
            return argument_label(row.key)
        return shorten(row.key) if by == "line" else row.key or "(no scope)"

    shown = [table_row(row, label(row), _largest(row)) for row in rows[:limit]]
    if rest := rows[len(shown) :]:
        others = MemoryRow(None, [each for row in rest for each in row.arrays])
        shown.append(table_row(others, f"({len(rest):,} more)"))
    columns = [Column(name, "number") for name in ("size", "share", *roles)]
    columns += [Column(by, "line" if by == "line" else "name"), Column("largest")]
    split = ", ".join(f"{role} {byte_text(sizes[role])}" for role in roles)
    return Table(
        f"{byte_text(peak)} alive at the peak{where}: {split or 'nothing'}", columns, shown
    )


def argument_label(key: str | None) -> str:
    """An argument's row, marked since it stands in a column of lines or scopes."""
    return key if key and key.startswith("(") else f"{key} (argument)"


def _largest(row: MemoryRow) -> str:
    """The shape of its largest array, and how many it has of that."""
    shapes = [each.buffer.shape.partition("{")[0] for each in row.arrays]
    count = shapes.count(shapes[0])
    return f"{count} x " * (count > 1) + ("a tuple" if shapes[0].startswith("(") else shapes[0])


def row_notes(module: Module) -> Iterator[str]:
    """What a reader of the rows needs to know, beyond the notes on the peak."""
    if not (module.config.is_scheduled or any(each.is_fused for each in module.computations())):
        yield (
            "nothing is fused yet, so arrays count that a compiler would never store: give XLA's "
            "dump, or --platform"
        )
    if not any(map(module.call_stack, module.instructions())):
        yield NO_LINES
    if not any(op.metadata and op.metadata.op_name for op in module.instructions()):
        yield "the module has no op names, so it has no scopes, and residuals count as temporaries"


class _Holdings:
    """What a module's buffers hold, and what for."""

    def __init__(self, module: Module) -> None:
        self._flows, self._attribution = dataflow(module), Attribution(module)
        values = [value for flow in self._flows.values() for value in flow.values()]
        self._successors = {value.overwrites: value for value in values if value.overwrites}
        self._results = set(self._flows[module.entry].outputs.values())
        self._leaves = {
            value: leaf for flow in self._flows.values() for leaf, value in flow.outputs.items()
        }

    def explain(self, buffer: LiveBuffer) -> HeldArray:
        if buffer.op is None:
            return HeldArray(buffer, Role.TEMPORARY)
        place = Place(buffer.op, buffer.leaf)
        values = self._values_in(place)
        for first in (Place(value.origin.op, value.origin.index) for value in values):
            if first.is_argument:
                name = argument_name(first.op, first.leaf)
                return HeldArray(buffer, Role.ARGUMENT, first.op, argument=name)
        last = Place(values[-1].op, values[-1].index) if values else place
        # A loop fills what starts as zeros or as a copy of an argument.
        maker = self._attribution.maker(place) or self._attribution.maker(last)
        source = self._attribution.source(maker) if maker else self._attribution.credited(place)
        if values and values[0].is_constant:
            role = Role.CONSTANT
        elif values and values[-1] in self._results:
            role = Role.OUTPUT
        else:
            role = Role.RESIDUAL if self._is_residual(place, last, source) else Role.TEMPORARY
        return HeldArray(buffer, role, (maker or place).op, source)

    def _values_in(self, place: Place) -> list[Value]:
        """The value at `place`, and the last of each computation that its buffer is returned to."""
        values: list[Value] = []
        # It ends at a value that is not returned. XLA also lists buffers that have no value here.
        with suppress(LookupError):
            values.append(value := self._flows[place.op.parent].value(place.op, place.leaf))
            values.append(value := self._last_update(value))
            while caller := next(filter(sequential_callees, value.op.parent.callers), None):
                value = self._flows[caller.parent].value(caller, self._leaves[value])
                values.append(value := self._last_update(value))
        return values

    def _last_update(self, value: Value) -> Value:
        while value in self._successors:
            value = self._successors[value]
        return value

    def _is_residual(self, place: Place, last: Place, made: SourceInfo) -> bool:
        """What the backward pass slices out of a residual is its own temporary."""
        if made.phase in _AFTER_FORWARD or self._attribution.source(last).phase in _AFTER_FORWARD:
            return False
        readers = (reader for each in {place, last} for reader in self._attribution.readers(each))
        return any(self._attribution.source(each).phase in _AFTER_FORWARD for each in readers)
