"""Factorisations and triangular solves of small matrices, by elimination in the output.

A library call takes longer than these, and would keep a loop around them from running natively.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from hloopt import ops
from hloopt.codegen.element import Element, Pair, join
from hloopt.codegen.elemental.elementwise import compute
from hloopt.codegen.elemental.emitter import Emitter
from hloopt.codegen.index import Axis, Index, Indices, computed
from hloopt.codegen.kernels.context import Context
from hloopt.codegen.loops import Loop
from hloopt.codegen.memory import Buffer
from hloopt.codegen.value import BOOL, I32, Operand, Value
from hloopt.codegen.writer import Function, Variable
from hloopt.ir import C64, C128, F32, F64, S32, Instruction, Shape

_LU_TARGETS = {F32: "sgetrf", F64: "dgetrf", C64: "cgetrf", C128: "zgetrf"}
# Beyond these, blocked algorithms win. NumPy has Cholesky's as a single call.
_MOST_MULTIPLIES = 1 << 26
_MOST_LU_MULTIPLIES = 1 << 31
_LARGEST_CHOLESKY = 32
_LANES = 8
_PANEL, _FEWEST_STEPS_IN_PANELS = 4, 64


def is_lu(op: Instruction) -> bool:
    """Whether it is JAX's call of LAPACK's getrf, with the shapes that this has."""
    if not isinstance(op, ops.CustomCall) or len(op.operands) != 1:
        return False
    a = op.operands[0].shape
    if a.rank < 2 or op.target != f"lapack_{_LU_TARGETS.get(a.element_type)}_ffi":
        return False
    pivots, info = Shape(S32, [*a.dims[:-2], min(a.dims[-2:])]), Shape(S32, a.dims[:-2])
    return op.shape.compatible(Shape.tuple_of([a, pivots, info]))


def is_small_decomposition(op: Instruction) -> bool:
    if not (isinstance(op, ops.Cholesky | ops.TriangularSolve) or is_lu(op)):
        return False
    a, x = op.operands[0].shape, op.operands[-1].shape
    types = {each.shape.element_type for each in op.operands} | {op.shape.element_type}
    if a.element_type not in _LU_TARGETS or not x.size or (op.shape.is_array and len(types) > 1):
        return False
    if isinstance(op, ops.Cholesky):
        return a.dims[-1] <= _LARGEST_CHOLESKY
    multiplies = min(a.dims[-2:]) * x.dims[-2] * x.dims[-1]
    return multiplies <= (_MOST_LU_MULTIPLIES if is_lu(op) else _MOST_MULTIPLIES)


class _Span(NamedTuple):
    start: Operand
    stop: Operand

    @staticmethod
    def only(at: Value) -> _Span:
        return _Span(at, at + 1)


@dataclass(frozen=True)
class _Matrix:
    """One matrix of the batch in an output, or its transpose."""

    e: Emitter
    buffer: Buffer
    batch: Indices
    is_transposed: bool = False

    @staticmethod
    def of(e: Emitter, output: Buffer, batch: Indices, is_transposed: bool = False) -> _Matrix:
        return _Matrix(e, replace(output, changes=True), batch, is_transposed)

    @property
    def dims(self) -> tuple[int, ...]:
        return self.buffer.shape.dims[-2:][:: -1 if self.is_transposed else 1]

    def place(self, row: Index, column: Index) -> Indices:
        return (*self.batch, column, row) if self.is_transposed else (*self.batch, row, column)

    def __getitem__(self, at: tuple[Index, Index]) -> Element:
        return self.e.load(self.buffer, self.place(*at))

    def __setitem__(self, at: tuple[Index, Index], element: Element) -> None:
        self.e.store(self.buffer, self.place(*at), element)

    def block(
        self, rows: _Span | None = None, columns: _Span | None = None
    ) -> Iterator[tuple[Index, Index]]:
        """Loops over these rows and columns, by default all, with vectors along memory."""
        shape = self.buffer.shape
        order = [dim for dim in shape.layout.minor_to_major if shape.dims[dim] > 1]
        by_rows = (order[:1] == [shape.rank - 1]) != self.is_transposed
        sides = list(zip((rows, columns), self.dims, strict=True))
        outer, inner = sides if by_rows else sides[::-1]
        for major in _run(self.e.function, *outer, lanes=1):
            for minor in _run(self.e.function, *inner, lanes=_LANES):
                yield (major, minor) if by_rows else (minor, major)

    def divide(self, rows: _Span | None, columns: _Span | None, divisor: Element) -> None:
        type = self.buffer.shape.element_type
        for at in self.block(rows, columns):
            self[at] = compute(self.e, ops.Divide, type, self[at], divisor)

    def subtract_product(self, at: tuple[Index, Index], x: Element, y: Element) -> None:
        self.subtract_products(at, [(x, y)])

    def subtract_products(
        self, at: tuple[Index, Index], factors: Iterable[tuple[Element, Element]]
    ) -> None:
        type, rest = self.buffer.shape.element_type, self[at]
        for pair in factors:
            product = compute(self.e, ops.Multiply, type, *pair)
            rest = compute(self.e, ops.Subtract, type, rest, product)
        self[at] = rest


def _run(function: Function, span: _Span | None, size: int, lanes: int) -> Iterator[Index]:
    """Whole vectors from the span's start, and then the rest one by one."""
    start, stop = map(function.index, span or (0, size))
    loop = Loop([axis := Axis(size)])
    for width in (lanes, 1) if 1 < lanes < size else (1,):
        end = stop - (stop - start) % width
        with function.when(start < end), function.loop(start, end, width, width) as counter:
            loop.bind(counter, width)
            yield Index.of(axis)
        start = end


def _conjugate(x: Element) -> Element:
    return Pair(x.re, -x.im) if isinstance(x, Pair) else x


def write_triangular_solve(context: Context, op: ops.TriangularSolve) -> None:
    """A solve from the right is that of the transposes from the left."""
    is_transposed = (op.transpose_a in ("TRANSPOSE", "ADJOINT")) == op.left_side
    is_forward, size = op.lower != is_transposed, op.lhs.shape.dims[-1]

    def solve(e: Emitter, batch: Indices) -> None:
        def coefficient(i: Index, j: Index) -> Element:
            element = e.read(op.lhs, (*batch, j, i) if is_transposed else (*batch, i, j))
            return _conjugate(element) if op.transpose_a == "ADJOINT" else element

        x = _Matrix.of(e, context.outputs[0], batch, not op.left_side)
        for i, j in x.block():
            x[i, j] = e.read(op.rhs, x.place(i, j))
        with e.function.loop(0, size) as step:
            row = step if is_forward else size - 1 - step
            k = computed(row, size)
            if not op.unit_diagonal:
                x.divide(_Span.only(row), None, coefficient(k, k))
            for i, j in x.block(_Span(row + 1, size) if is_forward else _Span(0, row)):
                x.subtract_product((i, j), coefficient(i, k), x[k, j])

    context.each_scalar(op.shape.dims[:-2], solve)


def write_cholesky(context: Context, op: ops.Cholesky) -> None:
    """The other triangle is zero. A matrix that is not positive definite gives NaN throughout."""
    size, type = op.shape.dims[-1], op.shape.element_type

    def factor(e: Emitter, batch: Indices) -> None:
        a, zero = _Matrix.of(e, context.outputs[0], batch, not op.lower), e.number(type, 0)
        for i, j in a.block():
            a[i, j] = e.read(op.operand, a.place(i, j))
        is_positive = Variable(e.function.constant(BOOL, 1))
        with e.function.loop(0, size) as step:
            k, here, rest = computed(step, size), _Span.only(step), _Span(step + 1, size)
            pivot = a[k, k].parts[0]
            is_positive.set(is_positive.get() & (pivot > 0.0))
            a[k, k] = root = join([pivot.intrinsic("sqrt"), *zero.parts[1:]])
            a.divide(rest, here, root)
            for i, j in a.block(rest, rest):
                a.subtract_product((i, j), a[i, k], _conjugate(a[j, k]))
            for at in a.block(here, rest):
                a[at] = zero
        with e.when(~is_positive.get()):
            for at in a.block():
                a[at] = e.number(type, math.nan)

    context.each_scalar(op.shape.dims[:-2], factor)


def write_lu(context: Context, op: ops.CustomCall) -> None:
    """As LAPACK: partial pivoting, rows counted from 1, and `info` for the first zero pivot.

    A larger matrix is factored in panels of a few columns, so that the rest of it is read and
    written only once for each panel.
    """
    factors, pivots, info = context.outputs
    rows, columns = factors.shape.dims[-2:]
    steps = min(rows, columns)

    def factor(e: Emitter, batch: Indices) -> None:
        a, first_zero = _Matrix.of(e, factors, batch), Variable(e.function.constant(I32, 0))

        def eliminate(step: Value, last_column: Operand) -> None:
            k, below = computed(step, steps), _Span(step + 1, rows)
            row, magnitude = _largest_from(a, step, k)
            e.store(pivots, (*batch, k), (row + 1).resize(I32))
            for j in _run(e.function, None, columns, lanes=1):
                other = computed(row, rows)
                a[k, j], a[other, j] = a[other, j], a[k, j]
            with e.when(magnitude.ne(0.0)):
                a.divide(below, _Span.only(step), a[k, k])
            with e.when(magnitude.eq(0.0) & first_zero.get().eq(0)):
                first_zero.set((step + 1).resize(I32))
            for i, j in a.block(below, _Span(step + 1, last_column)):
                a.subtract_product((i, j), a[i, k], a[k, j])

        for i, j in a.block():
            a[i, j] = e.read(op.operands[0], a.place(i, j))
        if steps < _FEWEST_STEPS_IN_PANELS:
            with e.function.loop(0, steps) as step:
                eliminate(step, columns)
        else:
            with e.function.loop(0, steps, _PANEL) as start:
                stop = (start + _PANEL).at_most(steps)
                with e.function.loop(start, stop) as step:
                    eliminate(step, stop)
                _update_after_panel(a, start, stop)
        e.store(info, batch, first_zero.get())

    context.each_scalar(info.shape.dims, factor)


def _update_after_panel(a: _Matrix, start: Value, stop: Value) -> None:
    """The columns to its right. Only a whole panel has both those and rows below it."""
    (rows, columns), function = a.dims, start.function
    panel = [computed(start + n, min(rows, columns)) for n in range(_PANEL)]
    for j in _run(function, _Span(stop, columns), columns, lanes=1):
        with function.loop(start, stop) as step:
            k = computed(step, min(rows, columns))
            for i in _run(function, _Span(step + 1, stop), rows, lanes=1):
                a.subtract_product((i, j), a[i, k], a[k, j])
    for i, j in a.block(_Span(stop, rows), _Span(stop, columns)):
        a.subtract_products((i, j), [(a[i, k], a[k, j]) for k in panel])


def _largest_from(a: _Matrix, start: Value, column: Index) -> tuple[Value, Value]:
    """The row from `start` on that has the largest |re| + |im| in `column`, and that magnitude."""

    def magnitude_at(row: Value) -> Value:
        first, *rest = map(abs, a[computed(row, a.dims[0]), column].parts)
        return sum(rest, first)

    best, largest = Variable(start), Variable(magnitude_at(start))
    with start.function.loop(start, a.dims[0]) as row:
        magnitude = magnitude_at(row)
        with a.e.when(magnitude > largest.get()):
            best.set(row)
            largest.set(magnitude)
    return best.get(), largest.get()
