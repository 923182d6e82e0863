"""The loop that reductions, windows and dots share."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from hloopt import ops
from hloopt.codegen import floats
from hloopt.codegen.element import Cell, Element, real
from hloopt.codegen.elemental.elementwise import compute, total_order_key
from hloopt.codegen.elemental.emitter import Condition, Emitter, both, either
from hloopt.codegen.index import Axis, Computed, Index, Indices, computed
from hloopt.codegen.loops import Loop, Nest, Tile, serially
from hloopt.codegen.memory import Buffer
from hloopt.codegen.value import Value
from hloopt.ir import F32, PRED, S32, S64, Computation, ElementType, Instruction, Shape
from hloopt.machine.cpu_dots import TILE_ROWS

OpClass = type[Instruction]

_IDEMPOTENT = ops.Maximum, ops.Minimum, ops.And, ops.Or
_EXTREMES = ops.Maximum, ops.Minimum
_COMMUTATIVE = ops.Add, ops.Multiply, *_EXTREMES, ops.And, ops.Or, ops.Xor


class Term(NamedTuple):
    """What one iteration of the loop brings, if it is `present`: elements, or two factors."""

    elements: Sequence[Element]
    present: Condition = True


Terms = Callable[[Emitter, Indices], Term]


class Monoid(NamedTuple):
    """One commutative op on `type`, whose terms may be taken in any order."""

    operator: OpClass
    type: ElementType

    @staticmethod
    def of(reducer: Computation) -> "Monoid | None":
        """Narrow floats are combined as f32, and rounded once at the end."""
        root = reducer.root
        if not isinstance(root, _COMMUTATIVE) or set(root.operands) != set(reducer.parameters):
            return None
        element_type = root.shape.element_type
        if element_type.is_complex and not isinstance(root, ops.Add):
            return None
        return Monoid(type(root), F32 if floats.is_narrow(element_type) else element_type)

    def neutral(self, e: Emitter) -> Element:
        bits = 1 if self.type is PRED else self.type.bits - self.type.is_signed
        highest = math.inf if self.type.is_float else 2**bits - 1
        lowest = -math.inf if self.type.is_float else -(2**bits) * self.type.is_signed
        numbers: dict[OpClass, float] = {
            ops.Multiply: 1,
            ops.And: -1,
            ops.Maximum: lowest,
            ops.Minimum: highest,
        }
        zero = complex(-0.0, -0.0) if self.type.is_complex else -0.0
        return e.number(self.type, numbers.get(self.operator, zero))

    def combine(self, e: Emitter, x: Element, y: Element) -> Element:
        return compute(e, self.operator, self.type, x, y)

    def take(self, e: Emitter, total: Element, term: Term) -> Element:
        x, *factor = term.elements
        if factor and self.type.is_float:
            return either(term.present, x.parts[0].fma(factor[0].parts[0], total.parts[0]), total)
        if factor:
            x = compute(e, ops.Multiply, self.type, x, factor[0])
        return either(term.present, self.combine(e, total, x), total)


def reduce_any_order(
    e: Emitter,
    monoid: Monoid,
    initial: Element,
    dims: Sequence[int],
    terms: Terms,
    order: Iterable[int] | None = None,
) -> Element:
    """Combine `initial` with the term at every index of `dims`, with the team if it is free."""
    if not math.prod(dims):
        return initial
    nest = e.plan(dims, terms, order)
    if e.dry_run:
        return initial
    if rows := _open_tile(e, nest):
        return monoid.combine(e, initial, _reduce_tile(e, monoid, nest, terms, *rows))
    if e.function.scope.divergent or not (e.width and nest.loops):
        [total] = _reduce_serially(
            e, nest, [initial], terms, lambda x, t: [monoid.take(e, x[0], t)]
        )
        return total
    if monoid.type.is_float and monoid.operator in _EXTREMES and e.target.slow_float_extremes:
        return _extreme_by_keys(e, monoid, initial, nest, terms)
    return _reduce_in_team(e, monoid, initial, nest, terms)


def _extreme_by_keys(
    e: Emitter, monoid: Monoid, initial: Element, nest: Nest, terms: Terms
) -> Element:
    """The largest or smallest float, as the largest of integers. Their order is the floats' total
    order, turned so that the negative NaNs at its start come last."""
    type, nans = S32 if monoid.type is F32 else S64, (1 << monoid.type.mantissa_bits) - 1

    def signed(x: Value) -> Value:
        return x if monoid.operator is ops.Maximum else -x

    def key_of(x: Element) -> Value:
        return total_order_key(signed(real(x))) - nans

    def keys(e: Emitter, index: Indices) -> Term:
        [element], present = terms(e, index)
        return Term([key_of(element)], present)

    best = real(_reduce_in_team(e, Monoid(ops.Maximum, type), key_of(initial), nest, keys))
    float_type = real(initial).type
    return signed(total_order_key(best + nans).bitcast(float_type))  # it is its own inverse


def _reduce_in_team(
    e: Emitter, monoid: Monoid, initial: Element, nest: Nest, terms: Terms
) -> Element:
    if monoid.operator in _IDEMPOTENT:
        nest.allow_overlap()
    lanes, used = e.target.team_lanes(nest, e.width), []
    widths = filter(None, (lanes, nest.loops[-1].size % lanes))  # a remainder has its own total
    totals = {width: Cell([monoid.neutral(e)], width) for width in widths}
    for is_own in e.target.sweep(e.function, nest, lanes):
        term, by_lane = terms(e, nest.index), totals[e.function.scope.lanes]
        if is_own is not None:
            term = term._replace(present=both(term.present, is_own))
        by_lane.set([monoid.take(e, by_lane.get()[0], term)])
        used.append(by_lane)
    total = e.target.merge([x.get()[0] for x in dict.fromkeys(used)], partial(monoid.combine, e))
    return monoid.combine(e, initial, total)


def _open_tile(e: Emitter, nest: Nest) -> tuple[Loop, Tile] | None:
    """The loop over a tile's rows that this reduction stands in, if it can run ahead of it."""
    dry_run, scope = nest.dry_run, e.function.scope
    leaves = {leaf for index in dry_run.offsets + dry_run.numbers for leaf in index.leaves()}
    is_late = any(isinstance(leaf, Computed) and leaf.value.scope is scope for leaf in leaves)
    if dry_run.reductions or dry_run.costly or is_late:
        return None
    for loop in (leaf.loop for leaf in leaves if isinstance(leaf, Axis)):
        if loop.tile and loop.tile.rows <= TILE_ROWS and loop.counter.scope is scope:
            return loop, loop.tile
    return None


def _reduce_tile(
    e: Emitter, monoid: Monoid, nest: Nest, terms: Terms, loop: Loop, tile: Tile
) -> Element:
    """Reduce for all the rows of the tile at once, so that they share their common loads.
    The totals wait on the stack for their rows' iterations."""
    function, counter, lanes = e.function, loop.counter, e.function.scope.lanes
    loop.tile = None
    with function.at(function.around(counter.scope)):
        totals = [Cell([monoid.neutral(e)]) for _ in range(tile.rows)]
        with serially(function, nest.loops):
            for row, total in enumerate(totals):
                loop.bind(tile.start + row)
                with function.once(0):  # so that the emitter forgets this row's elements
                    term = terms(e, nest.index)
                    total.set([monoid.take(e, total.get()[0], term)])
        shape = Shape(monoid.type, [tile.rows, lanes])
        kept, column = Buffer(function.stack("i8", shape.byte_size), shape), Loop([Axis(lanes)])
        column.bind(function.index(0), lanes)
        for row, total in enumerate(totals):
            kept.store(Index.of(column.axes[0]) + row * lanes, total.get()[0])
    loop.tile = tile
    loop.bind(counter)
    own_row = computed(counter - tile.start, tile.rows)
    return kept.load(own_row * lanes + Index.of(column.axes[0]))


def take_in_order(
    e: Emitter, reducer: Computation, totals: list[Element], term: Term
) -> list[Element]:
    results = e.apply(reducer, [*totals, *term.elements])
    given = (leaf.element_type for _, leaf in reducer.root.shape.leaves())
    wanted = (parameter.shape.element_type for parameter in reducer.parameters)
    return [
        either(term.present, e.convert(result, source, type), total)
        for result, source, type, total in zip(results, given, wanted, totals, strict=False)
    ]


def reduce_in_order(
    e: Emitter, reducer: Computation, initials: list[Element], dims: Sequence[int], terms: Terms
) -> list[Element]:
    """Apply any reducer from the left, in row-major order."""
    if not math.prod(dims):
        return initials
    nest, take = e.plan(dims, terms), partial(take_in_order, e, reducer)
    return initials if e.dry_run else _reduce_serially(e, nest, initials, terms, take)


def _reduce_serially(
    e: Emitter,
    nest: Nest,
    initials: list[Element],
    terms: Terms,
    take: Callable[[list[Element], Term], list[Element]],
) -> list[Element]:
    totals = Cell(initials)
    with serially(e.function, nest.loops):
        term = terms(e, nest.index)
        totals.set(take(totals.get(), term))
    return totals.get()
