"""Kernels that write each element of their results once."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from hloopt import ops
from hloopt.codegen.elemental.emitter import Emitter, unsupported
from hloopt.codegen.index import ZERO, Indices
from hloopt.codegen.kernels.context import Context
from hloopt.codegen.memory import Buffer
from hloopt.ir import Instruction, Shape


class Output(NamedTuple):
    """One result of a kernel: array number `leaf` of `op`, which has `shape` and goes to
    `buffer`."""

    op: Instruction
    leaf: int
    shape: Shape
    buffer: Buffer


def write_loops(context: Context, results: Sequence[Instruction], by_rows: bool = False) -> None:
    """Outputs of the same dimensions share loops, and so share what they compute. With `by_rows`
    so does one with an element for each row; it must not overwrite an operand."""
    arrays = [(op, n, x) for op in _untupled(results) for n, (_, x) in enumerate(op.shape.leaves())]
    pending = [Output(*array, to) for array, to in zip(arrays, context.outputs, strict=False)]
    pending.sort(key=lambda output: -output.shape.size)
    while pending:
        hero = pending[0]
        if not hero.shape.is_array:
            raise unsupported(hero.op, f"a kernel cannot give a {hero.shape}")
        group, rest = list[Output](), list[Output]()
        for output in pending:
            shape = output.shape
            joins = shape.dims == hero.shape.dims or (by_rows and _leads(shape, hero.shape))
            (group if joins else rest).append(output)
        pending = rest
        if isinstance(hero.op, ops.Concatenate) and len(group) == 1:
            _write_pieces(context, hero.op, hero.buffer)
        else:
            order = hero.buffer.shape.layout.major_to_minor
            body = partial(_write_group, group)
            context.each(hero.shape.dims, body, order, may_repeat=context.is_unaliased)


def _untupled(results: Sequence[Instruction]) -> list[Instruction]:
    return [
        each
        for op in results
        for each in (_untupled(op.operands) if isinstance(op, ops.Tuple) else [op])
    ]


def _sizes(shape: Shape) -> list[int]:
    return [size for size in shape.dims if size != 1]


def _leads(shape: Shape, hero: Shape) -> bool:
    """Whether `shape` has one element for each row of `hero`."""
    own, heros = _sizes(shape), _sizes(hero)
    return bool(own) and hero.layout.is_row_major and 0 not in heros and own == heros[: len(own)]


def _write_group(group: Sequence[Output], e: Emitter, index: Indices) -> None:
    significant = [at for at, size in zip(index, group[0].shape.dims, strict=True) if size != 1]
    stores = []
    for output in group:
        remaining = iter(significant)
        at = tuple(ZERO if size == 1 else next(remaining) for size in output.shape.dims)
        element = e.read_all(output.op, at)[output.leaf]
        types = output.shape.element_type, output.buffer.shape.element_type
        stores.append((output.buffer, at, e.convert(element, *types)))
    # An output may overwrite an operand, so nothing is stored until everything is read.
    for buffer, at, element in stores:
        with e.function.at(e.function.scope if e.dry_run else e.home(at)):
            e.store(buffer, at, element)


def _write_pieces(context: Context, op: ops.Concatenate, output: Buffer) -> None:
    def write(piece: Instruction, start: int, e: Emitter, index: Indices) -> None:
        at = (*index[: op.dimension], index[op.dimension] + start, *index[op.dimension + 1 :])
        e.store(output, at, e.read_as(output.shape.element_type, piece, index))

    start = 0
    for piece in op.operands:
        order = output.shape.layout.major_to_minor
        body = partial(write, piece, start)
        context.each(piece.shape.dims, body, order, may_repeat=context.is_unaliased)
        start += piece.shape.dims[op.dimension]
