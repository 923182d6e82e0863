"""The CPU's routine for matrix multiplication, which is compiled once in a process.

It multiplies one block on one thread. The right operand is packed into panels, each a few vectors
wide, which stay in the second-level cache. A tile of rows of the left operand stays in the first,
and meets one panel after another, with its totals in registers.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

from hloopt.codegen import tiling
from hloopt.codegen.llvm import Library
from hloopt.codegen.loader import Loader
from hloopt.codegen.targets.cpu import CpuTarget
from hloopt.codegen.value import DOUBLE, FLOAT, I64, POINTER, Value, bits_of, mangled, vector_of
from hloopt.codegen.writer import Function, Unit, Variable
from hloopt.machine.cpu_dots import TILE_ROWS

MOST_ROW_BYTES = 512
"""The width of the widest block."""
_MOST_DEPTH = 512
"""A longer sum is taken in even pieces."""
_TILES_PACKED_AT_ONCE = 8
_PACKED_TILE_ROWS = 8
_RUNS_COPIED_AT_ONCE = 8
_PACKING = [POINTER, I64, I64, I64, POINTER]
_PARTS = {
    "matmul": [POINTER] * 2 + [POINTER, I64, I64] * 3 + [I64] * 3,
    **dict.fromkeys(["pack_columns", "pack_rows", "pack_tiles"], _PACKING),
}
"""The routine's functions, which `_Writer`'s methods of these names write, with their types."""
_loaded: dict[str, Library] = {}


class Matrix(NamedTuple):
    """A matrix in memory, with the steps between its rows and between its columns, in elements."""

    pointer: Value
    down: Value
    across: Value


class Arguments(NamedTuple):
    """Those of the routine, whose steps must be constants.

    The result's rows are dense. So are each operand's rows or its columns; if it is the right
    operand's columns, `depth` is at least `tiling.BLOCK`.
    """

    lhs: Matrix
    rhs: Matrix
    result: Matrix
    rows: Value
    columns: Value
    depth: Value


def panel_columns(target: CpuTarget, type: str) -> int:
    """Two vectors, and at least a cache line."""
    return max(2 * target.vector_bytes, 64) * 8 // bits_of(type)


def write_call(function: Function, type: str, arguments: Arguments) -> None:
    """A call of the routine, which is given the packers that these matrices need."""

    def packer(part: str) -> Value:
        symbol = _symbol(part, type)
        function.unit.declarations[symbol] = f"declare void @{symbol}({', '.join(_PACKING)})"
        return function.named(POINTER, f"@{symbol}")

    lhs, rhs, result = arguments[:3]
    left = function.named(POINTER, "null") if lhs.across.constant == 1 else packer("pack_tiles")
    right = packer("pack_rows" if rhs.across.constant == 1 else "pack_columns")
    flat = [left, right, *lhs, *rhs, *result, *arguments[3:]]
    function.statement(function.call_text(_symbol("matmul", type), "void", *flat))


class Routine:
    """The routine's functions among `called`. Other cores start on those not yet loaded."""

    def __init__(self, called: Container[str]) -> None:
        parts = {_symbol(part, type): (part, type) for part in _PARTS for type in (FLOAT, DOUBLE)}
        self._wanted = [symbol for symbol in parts if symbol in called]
        self._missing = [symbol for symbol in self._wanted if symbol not in _loaded]
        self._loader = Loader(CpuTarget.host(), unit := Unit())
        for symbol in self._missing:
            _define(unit, *parts[symbol])
            self._loader.add(symbol)
            if symbol == self._missing[0]:  # the longest
                self._loader.hand_over_all()

    def addresses(self) -> dict[str, int]:
        if self._missing:
            library = self._loader.finish(self._missing)
            for symbol in self._missing:
                _loaded.setdefault(symbol, library)  # another thread's may be in use by now
        return {symbol: _loaded[symbol].addresses[symbol] for symbol in self._wanted}


def _symbol(part: str, type: str) -> str:
    return f"hloopt_{part}_{mangled(type, 1)}"


def _define(unit: Unit, part: str, type: str) -> None:
    target = CpuTarget.host()
    function, types = target.new_function(unit, 0), _PARTS[part]
    arguments = [function.named(each, f"%argument{n}") for n, each in enumerate(types)]
    getattr(_Writer(function, type, panel_columns(target, type)), part)(*arguments)
    signature = f"@{_symbol(part, type)}({', '.join(map(str, arguments))})"
    function.finish(f"define void {signature} nounwind")


class _Writer:
    """The writer of one of the routine's functions."""

    def __init__(self, function: Function, type: str, panel: int) -> None:
        self._function, self._type, self._panel = function, type, panel
        self._alignment = f"align {bits_of(type) // 8}"

    def matmul(self, pack_left: Value, pack_right: Value, *arguments: Value) -> None:
        lhs, rhs, result = (Matrix(*arguments[start : start + 3]) for start in (0, 3, 6))
        function, (rows, columns, whole_depth) = self._function, arguments[9:]
        panels = function.stack("i8", MOST_ROW_BYTES * _MOST_DEPTH)
        pieces = (whole_depth + (_MOST_DEPTH - 1)) // _MOST_DEPTH
        with function.loop(0, pieces) as piece:
            start = piece * whole_depth // pieces
            depth = (piece + 1) * whole_depth // pieces - start
            right = self._at(rhs.pointer, start * rhs.down)
            stride = rhs.across.eq(1).select(rhs.down, rhs.across)
            self._call(pack_right, right, stride, depth, columns, panels)
            left = lhs._replace(pointer=self._at(lhs.pointer, start * lhs.across))
            for row, tile, height in self._tiles(left, rows, depth, pack_left):
                with function.loop(0, columns, self._panel) as column:
                    totals = self._sum_tile(tile, height, self._at(panels, column * depth), depth)
                    corner = self._at(result.pointer, row * result.down + column)
                    target = result._replace(pointer=corner)
                    self._store_tile(totals, target, height, columns - column, adds=piece.ne(0))

    def _tiles(
        self, lhs: Matrix, rows: Value, depth: Value, pack: Value
    ) -> Iterator[tuple[Value, Matrix, Value]]:
        """Loop over the tiles of rows, with the first row and the height of each. Dense rows are
        read where they lie, and others are packed first."""
        function, is_packed = self._function, lhs.across.ne(1)
        tiles = function.stack(self._type, _TILES_PACKED_AT_ONCE * _PACKED_TILE_ROWS * _MOST_DEPTH)
        with function.loop(0, (rows + (TILE_ROWS - 1)) // TILE_ROWS) as number:
            row, slot = number * TILE_ROWS, number % _TILES_PACKED_AT_ONCE
            source = self._at(lhs.pointer, row * lhs.down)
            with function.when(is_packed & slot.eq(0)):
                count = (rows - row).intrinsic("umin", _TILES_PACKED_AT_ONCE * TILE_ROWS)
                self._call(pack, source, lhs.across, depth, count, tiles)
            tile = Matrix(
                is_packed.select(self._at(tiles, slot * _PACKED_TILE_ROWS * depth), source),
                is_packed.select(1, lhs.down),
                is_packed.select(function.index(_PACKED_TILE_ROWS), 1),
            )
            yield row, tile, (rows - row).intrinsic("umin", TILE_ROWS)

    def pack_rows(self, *arguments: Value) -> None:
        self._pack_runs(self._panel, self._panel, *arguments)

    def pack_tiles(self, *arguments: Value) -> None:
        self._pack_runs(TILE_ROWS, _PACKED_TILE_ROWS, *arguments)

    def _pack_runs(
        self,
        step: int,
        lanes: int,
        source: Value,
        down: Value,
        depth: Value,
        columns: Value,
        target: Value,
    ) -> None:
        """Copy every `step` columns of a matrix with dense rows into a panel `lanes` wide."""
        function = self._function
        with (
            function.loop(0, depth, _RUNS_COPIED_AT_ONCE) as first,
            function.loop(0, columns, step) as column,
        ):
            last = (first + _RUNS_COPIED_AT_ONCE).intrinsic("umin", depth)
            runs, rest = self._at(source, column), columns - column
            panel = self._at(target, column // step * depth * lanes)
            with function.when(rest >= lanes), function.loop(first, last) as row:
                run = self._load(self._at(runs, row * down), lanes)
                self._store(self._at(panel, row * lanes), run)
            with function.when(rest < lanes), function.loop(first, last) as row:
                run = self._load_first(self._at(runs, row * down), lanes, rest)
                self._store(self._at(panel, row * lanes), run)

    def pack_columns(
        self, source: Value, across: Value, depth: Value, columns: Value, target: Value
    ) -> None:
        """Transpose a matrix with dense columns into panels. Its last column fills up the last
        panel, and the last square of a panel overlaps the one before."""
        function, side, panel = self._function, tiling.BLOCK, self._panel
        with function.loop(0, columns + (panel - 1) & -panel, side) as first:
            picked = ((first + n).intrinsic("umin", columns - 1) for n in range(side))
            runs = [self._at(source, column * across) for column in picked]
            corner = self._at(target, (first & -panel) * depth + (first & panel - 1))
            with function.loop(0, depth, side) as row:
                row = row.intrinsic("umin", depth - side)
                square = tiling.transposed([self._load(self._at(run, row), side) for run in runs])
                for n, vector in enumerate(square):
                    self._store(self._at(self._at(corner, row * panel), n * panel), vector)

    def _sum_tile(self, tile: Matrix, height: Value, panel: Value, depth: Value) -> Value:
        """The address of the tile's totals. Rows past its height repeat the last."""
        function, lanes = self._function, self._panel
        picked = ((height - 1).intrinsic("umin", n) for n in range(1, TILE_ROWS))
        rows = [tile.pointer, *(self._at(tile.pointer, row * tile.down) for row in picked)]
        totals = [Variable(function.constant(self._type, 0), lanes) for _ in rows]
        term = Variable(function.index(0))
        with function.loop(0, depth * lanes, lanes) as start:
            right, offset = self._load(self._at(panel, start), lanes), term.get()
            for row, total in zip(rows, totals, strict=True):
                total.set(self._load(self._at(row, offset), 1).fma(right, total.get()))
            term.set(offset + tile.across)
        kept = function.stack(self._type, TILE_ROWS * lanes)
        for n, total in enumerate(totals):
            self._store(self._at(kept, n * lanes), total.get())
        return kept

    def _store_tile(
        self, totals: Value, target: Matrix, height: Value, width: Value, adds: Value
    ) -> None:
        function, lanes = self._function, self._panel

        def store(own: Value, place: Value, count: int) -> None:
            total = Variable(self._load(own, count), count)
            with function.when(adds):
                total.set(total.get() + self._load(place, count))
            self._store(place, total.get())

        with function.loop(0, height) as row:
            own, place = self._at(totals, row * lanes), self._at(target.pointer, row * target.down)
            with function.when(width >= lanes):
                store(own, place, lanes)
            with function.when(width < lanes), function.loop(0, width) as column:
                store(self._at(own, column), self._at(place, column), 1)

    def _call(self, packer: Value, *arguments: Value) -> None:
        self._function.statement(f"call void {packer.text}({', '.join(map(str, arguments))})")

    def _at(self, pointer: Value, offset: Value | int) -> Value:
        return self._function.address(pointer, self._type, offset)

    def _load(self, pointer: Value, lanes: int) -> Value:
        text = f"load {vector_of(self._type, lanes)}, {pointer}, {self._alignment}"
        return self._function.effect(self._type, lanes, text)

    def _load_first(self, pointer: Value, lanes: int, count: Value) -> Value:
        """So many elements, and then zeros."""
        function, type = self._function, self._type
        mask = function.steps("i32", lanes) < count.resize("i32")
        symbol, zeros = f"llvm.masked.load.{mangled(type, lanes)}.p0", function.constant(type, 0)
        text = function.call_text(symbol, vector_of(type, lanes), pointer, mask, zeros.splat(lanes))
        return function.effect(type, lanes, text)

    def _store(self, pointer: Value, value: Value) -> None:
        self._function.statement(f"store {value}, {pointer}, {self._alignment}")
