"""Loop nests: which loops cover an array, and what a symbolic index comes to inside them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from hloopt.codegen.index import Atom, Axis, Computed, Index, Indices, Quotient, flatten, strides_of
from hloopt.codegen.value import I32, Value
from hloopt.codegen.writer import Function, Scope
from hloopt.ir import Instruction

_MAX_SPLITS = 6


class Tile(NamedTuple):
    """A run of `rows` iterations of a loop from `start`, and the copies that loads made for
    them."""

    start: Value
    rows: int
    copies: dict[object, Value]


class Loop:
    """One counter that runs through some axes in row-major order.

    While the loop is open it covers `lanes` elements from `counter`, a multiple of `multiple`.
    """

    counter: Value
    lanes: int
    multiple: int
    tile: Tile | None = None
    may_overlap = False
    """Whether its last vector may go over elements that the one before has covered."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.strides = strides_of([axis.size for axis in axes])
        self.size = math.prod(axis.size for axis in axes)
        for axis in axes:
            axis.loop = self

    def bind(self, counter: Value, lanes: int = 1, multiple: int = 1) -> None:
        self.counter, self.lanes = counter, lanes
        self.multiple = multiple if counter.constant is None else int(counter.constant)

    def step_in(self, index: Index) -> int | None:
        """How far `index` moves in one step of this loop, or None if that varies."""
        step = index.terms.get(self.axes[-1], 0)
        pairs = zip(self.axes, self.strides, strict=True)
        even = all(index.terms.get(axis, 0) == step * stride for axis, stride in pairs)
        return step if even else None

    def moves(self, indices: Iterable[Index]) -> bool:
        return any(leaf in self.axes for index in indices for leaf in index.leaves())


@dataclass
class DryRun:
    """What the body of a nest does with its index, noted on a dry run.

    `offsets` are those of its loads and stores, and `numbers` the other indices that it needs as
    numbers. `reduced` has the indices at which each reduction is computed, and `costly` those of
    each library function. `work` counts the arithmetic.
    """

    offsets: list[Index] = field(default_factory=list)
    numbers: list[Index] = field(default_factory=list)
    reduced: dict[Instruction, list[Indices]] = field(default_factory=dict)
    costly: dict[Instruction, list[Indices]] = field(default_factory=dict)
    work: int = 0

    @property
    def reductions(self) -> list[Indices]:
        return [index for indices in self.reduced.values() for index in indices]

    def recomputed(self) -> set[Instruction]:
        """The reductions that are computed in several different loops."""
        return {
            op
            for op, indices in self.reduced.items()
            if len({frozenset(x for part in at for x in part.leaves()) for at in indices}) > 1
        }

    def reduces_along_memory(self, loops: Sequence[Loop]) -> bool:
        """Whether a reduction reads consecutive elements where the last of `loops` would skip."""
        own = {axis for loop in loops for axis in loop.axes}
        return any(
            step == 1 and isinstance(atom, Axis) and atom not in own and atom.size >= 8
            for offset in self.offsets
            if not loops or loops[-1].step_in(offset) not in (0, 1, -1)
            for atom, step in offset.terms.items()
        )


@dataclass(frozen=True)
class Nest:
    """A loop nest, outermost first, that takes `index` through an array."""

    index: Indices
    loops: list[Loop]
    dry_run: DryRun

    def allow_overlap(self) -> None:
        """Say that an iteration can run twice without harm. That is of no use where an index has a
        quotient, whose steps a vector that starts anywhere would straddle."""
        indices = self.dry_run.offsets + self.dry_run.numbers
        if self.loops and not any(index.quotients() for index in indices):
            self.loops[-1].may_overlap = True


def plan_nest(
    dims: Sequence[int], order: Iterable[int], run_dry_at: Callable[[Indices], DryRun]
) -> Nest:
    """Loops over `dims`, nested in `order`. A dimension is split where that saves a division,
    and neighbours are merged where every access runs straight through both."""
    factors = {dim: [Axis(dims[dim])] if dims[dim] > 1 else [] for dim in order}
    for attempt in range(_MAX_SPLITS + 1):
        index = tuple(_spanned(factors[dim]) for dim in range(len(dims)))
        dry_run = run_dry_at(index)
        used = {*dry_run.offsets, *dry_run.numbers}
        quotients = [each for one in dry_run.offsets + dry_run.numbers for each in one.quotients()]
        if attempt == _MAX_SPLITS or not _split_axes(factors.values(), quotients):
            break
    divided = {leaf for quotient in quotients for leaf in quotient.numerator.leaves()}
    groups: list[list[Axis]] = []
    for axis in (axis for axes in factors.values() for axis in axes):
        if groups and divided.isdisjoint((groups[-1][-1], axis)):
            outer = groups[-1][-1]
            if all(one.terms.get(outer, 0) == one.terms.get(axis, 0) * axis.size for one in used):
                groups[-1].append(axis)
                continue
        groups.append([axis])
    return Nest(index, [Loop(group) for group in groups], dry_run)


def plain_nest(dims: Sequence[int], order: Iterable[int] | None = None) -> Nest:
    """One loop for each dimension."""
    axes = [Axis(size) for size in dims]
    ordered = axes if order is None else [axes[dim] for dim in order]
    loops = [Loop([axis]) for axis in ordered if axis.size > 1]
    return Nest(tuple(map(Index.of, axes)), loops, DryRun())


def _spanned(axes: Sequence[Axis]) -> Index:
    return flatten([Index.of(axis) for axis in axes], [axis.size for axis in axes])


def _split_axes(factors: Iterable[list[Axis]], quotients: Sequence[Quotient]) -> bool:
    changed = False
    for axes in factors:
        for axis in list(axes):
            for quotient in quotients:
                step = abs(quotient.numerator.terms.get(axis, 0))
                inner = quotient.divisor // math.gcd(step, quotient.divisor)
                if 1 < inner < axis.size and axis.size % inner == 0:
                    position = axes.index(axis)
                    axes[position : position + 1] = Axis(axis.size // inner), Axis(inner)
                    changed = True
                    break
    return changed


@contextmanager
def serially(function: Function, loops: Iterable[Loop]) -> Iterator[None]:
    with ExitStack() as stack:
        for loop in loops:
            loop.bind(stack.enter_context(function.loop(0, loop.size)))
        yield


def bind_flat(loops: Sequence[Loop], flat: Value, lanes: int = 1) -> None:
    """Set `loops` from one counter over all of them. The last advances by `lanes`."""
    for loop in reversed(loops):
        steps = loop.size // lanes
        counter = flat if loop is loops[0] else flat % steps
        loop.bind(counter * lanes if lanes > 1 else counter, lanes, lanes)
        if loop is not loops[0]:
            flat, lanes = flat // steps, 1


def scopes_of(indices: Iterable[Index]) -> Iterator[Scope]:
    for index in indices:
        for leaf in index.leaves():
            yield (leaf.value if isinstance(leaf, Computed) else leaf.loop.counter).scope


class Position(NamedTuple):
    """An index in terms of LLVM values: lane k is at `base` + k * `step`.

    `base` is a multiple of `multiple`. Where the lanes lie unevenly it is itself a vector.
    """

    base: Value
    step: int = 0
    lanes: int = 1
    multiple: int = 1

    def number(self, type: str = "") -> Value:
        base = self.base.resize(type or self.base.type, signed=True)
        return base + base.function.steps(base.type, self.lanes, self.step) if self.step else base

    def stays_between(self, *marks: int) -> bool:
        """Whether all its lanes always lie between the same two multiples of each mark."""
        return self.step == 1 and math.gcd(self.multiple, *marks) >= self.lanes


def locate(function: Function, index: Index) -> Position:
    """Raises `IndexOverflow` if the function's indices are too narrow for it."""
    function.require_range(index.low, index.high)
    return _position(function, index, function.index_type, {})


def _position(
    function: Function, index: Index, type: str, quotients: dict[Quotient, Value]
) -> Position:
    """`type` holds the range of `index`, and `quotients` are those that are written already."""
    terms: list[tuple[Value, int]] = []
    step, lanes, multiple = 0, 1, index.constant
    for atom, factor in index.terms.items():
        if not isinstance(atom, Axis) or atom.loop.step_in(index) is None:
            terms.append((_value_of(function, atom, quotients), factor))
            multiple = math.gcd(multiple, factor)
        elif atom is (loop := atom.loop).axes[-1]:
            terms.append((loop.counter, factor))
            multiple = math.gcd(multiple, factor * loop.multiple)
            if loop.lanes > 1:
                step, lanes = factor, loop.lanes
    total = function.constant(type, index.constant)
    # Outer terms come first, so that their sum is computed outside the inner loops.
    for value, factor in sorted(terms, key=lambda term: (term[0].lanes, term[0].scope.depth)):
        term = value.resize(type) if factor == 1 else value.resize(type) * factor
        total = term if total.constant == 0 and total.scope is function.top else total + term
    position = Position(total, step, lanes, multiple)
    return position if total.lanes == 1 else Position(position.number(), 0, total.lanes)


def _value_of(function: Function, atom: Atom, quotients: dict[Quotient, Value]) -> Value:
    """No atom is negative."""
    if isinstance(atom, Computed):
        return atom.value
    if isinstance(atom, Quotient):
        if atom not in quotients:
            type = narrowest_type(function, atom.numerator.high)
            position = _position(function, atom.numerator, type, quotients)
            even = position.stays_between(atom.divisor)
            quotients[atom] = (position.base if even else position.number()) // atom.divisor
        return quotients[atom]
    loop = atom.loop
    counter = Position(loop.counter, int(loop.lanes > 1), loop.lanes).number()
    return counter // loop.strides[loop.axes.index(atom)] % atom.size


def narrowest_type(function: Function, *bounds: int) -> str:
    """Twice as many 32-bit numbers fit a vector, and they are far quicker to divide."""
    function.require_range(*bounds)
    return I32 if max(map(abs, bounds)) < 2**31 else function.index_type
