"""Computing an element of an instruction from the elements of its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from hloopt.codegen.element import Element, choose, join, number, real
from hloopt.codegen.elemental.casts import convert
from hloopt.codegen.index import ZERO, Index, Indices, computed, confined, offset_of
from hloopt.codegen.loops import (
    DryRun,
    Nest,
    locate,
    narrowest_type,
    plain_nest,
    plan_nest,
    scopes_of,
)
from hloopt.codegen.memory import Buffer
from hloopt.codegen.targets import Target
from hloopt.codegen.value import BOOL, I64, Value
from hloopt.codegen.writer import Function, Scope, Unit
from hloopt.ir import Computation, ElementType, Instruction, Shape, UnsupportedError

T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[..., Element | list[Element]])
Key = tuple[Instruction, Indices]
Body = Callable[["Emitter", Indices], object]
Condition = Value | bool
"""A bool where the answer is known while the kernel is being written."""

_HANDLERS: dict[type[Instruction], Callable[..., Element | list[Element]]] = {}


def emits(*kinds: type[Instruction]) -> Callable[[Handler], Handler]:
    """Register `handler(emitter, op, index)`, which gives one element, or a list for a tuple."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


def unsupported(op: Instruction, why: str = "") -> UnsupportedError:
    reason = f": {why}" if why else ""
    return UnsupportedError(f"cannot generate code for {op.opcode} %{op.name}{reason}", op.location)


def either(condition: Condition, on_true: Element, on_false: Element) -> Element:
    if isinstance(condition, bool):
        return on_true if condition else on_false
    return choose(condition, on_true, on_false)


def both(first: Condition, second: Condition) -> Condition:
    if isinstance(first, bool):
        return first and second
    return second and first if isinstance(second, bool) else first & second


@dataclass
class Emitter:
    """The writer of the code for single elements, into `function`. The ops in `inputs` are loaded,
    and all others computed.

    `width` is the bytes of the widest element, or 0 if the kernel must stay scalar. With a
    `dry_run` it only notes indices there, and skips arithmetic. Nothing is written outside `floor`.
    """

    function: Function
    target: Target
    inputs: Mapping[Instruction, Buffer]
    width: int
    floor: Scope
    dry_run: DryRun | None = None
    kept_rows: set[Instruction] = field(default_factory=set)
    """Costly ops that several sweeps of a row need, so the first keeps the row on the stack."""
    recomputed: set[Instruction] = field(default_factory=set)
    """Reductions that several loops compute. No team shares one, so that its terms are taken in
    the same order each time: `x - max(x)` must be zero at the largest `x`."""
    arguments: Mapping[Instruction, Element] = field(default_factory=dict)
    """The values of the parameters, if this writes the body of a reducer or comparator."""
    _fork: Scope | None = None
    _elements: dict[Key, tuple[Scope, list[Element]]] = field(default_factory=dict)
    _rows: dict[Key, tuple[Scope, Buffer]] = field(default_factory=dict)
    _reductions: dict[Key, tuple[Scope, list[Element]]] = field(default_factory=dict)

    def read(self, op: Instruction, index: Indices = ()) -> Element:
        """Any index is safe; one outside the array gives an arbitrary element."""
        return self.read_all(op, index)[0]

    def read_as(self, element_type: ElementType, op: Instruction, index: Indices = ()) -> Element:
        """XLA lets the float operands of most ops differ in precision from their result."""
        return self.convert(self.read(op, index), op.shape.element_type, element_type)

    def read_all(self, op: Instruction, index: Indices) -> list[Element]:
        """The element of each array of the result."""
        if op.shape.is_array and op.shape.size == 1:
            index, fork = (ZERO,) * op.shape.rank, self._fork
            if fork and fork is not self.function.scope and self.function.sees(fork):
                with self.function.at(fork):
                    return self.read_all(op, index)
        if (known := self._elements.get((op, index))) and self.function.sees(known[0]):
            return known[1]
        scope = self.function.scope
        if not op.shape.size:
            elements = [self.number(op.shape.element_type, 0)]
        elif op in self.arguments:
            elements = [
                self.number(op.shape.element_type, 0) if self.dry_run else self.arguments[op]
            ]
        elif (buffer := self.inputs.get(op)) or (buffer := self._kept_row(op, index)):
            at = index[len(index) - buffer.shape.rank :]
            elements = [self.load(buffer, confined(at, buffer.shape.dims))]
        elif handler := _HANDLERS.get(type(op)):
            result = handler(self, op, confined(index, op.shape.dims))
            elements = result if isinstance(result, list) else [result]
        else:
            raise unsupported(op)
        self._elements[op, index] = scope, elements
        return elements

    @contextmanager
    def alternatives(self) -> Iterator[None]:
        """For branches of which one runs. What has a single element is computed ahead of them, or
        its code would be written in each, and double with each such choice in a chain."""
        outer = self._fork
        if not (outer and self.function.sees(outer)):
            self._fork = self.function.scope
        yield
        self._fork = outer

    def reduce_once(
        self, op: Instruction, index: Indices, write: Callable[[], list[Element]]
    ) -> list[Element]:
        """Run the loops of a reduction once for each `index`, however many elements need it."""
        if self.dry_run:
            self.dry_run.reduced.setdefault(op, []).append(index)

        def write_alone() -> list[Element]:
            with self.function.once(0, divergent=True):
                elements = write()
            scope = self.function.scope  # `once` has no branch, so its values are good outside
            return [join([part.within(scope) for part in each.parts]) for each in elements]

        is_alone = op in self.recomputed
        return self._hoisted(self._reductions, (op, index), write_alone if is_alone else write)

    def _hoisted(self, written: dict[Key, tuple[Scope, T]], key: Key, write: Callable[[], T]) -> T:
        """Write something with loops of its own, outside the loops that do not move its index."""
        if key not in written or not self.function.sees(written[key][0]):
            scope = self.floor if self.dry_run else self.home(key[1])
            with self.function.at(scope):
                written[key] = scope, write()
        return written[key][1]

    def home(self, index: Indices) -> Scope:
        return self.function.home([self.floor, *scopes_of(index)])

    def _kept_row(self, op: Instruction, index: Indices) -> Buffer | None:
        if op not in self.kept_rows:
            return None
        row_scope = self.home(index[:-1])
        if row_scope.divergent or row_scope is self.home(index):
            return None

        def fill() -> Buffer:
            shape = Shape(op.shape.element_type, op.shape.dims[-1:])
            row = Buffer(self.function.stack("i8", shape.byte_size), shape)
            self.kept_rows.remove(op)
            self.sweep(
                shape.dims,
                lambda e, at: e.store(row, at, e.read(op, index[:-1] + at)),
                may_repeat=True,
            )
            self.kept_rows.add(op)
            return row

        return self._hoisted(self._rows, (op, index[:-1]), fill)

    def apply(self, computation: Computation, arguments: Sequence[Element]) -> list[Element]:
        """Call a computation of scalars, on arguments of its parameters' types."""
        if self.dry_run:
            self.dry_run.work += len(computation.instructions) - len(arguments)
            return [self.number(x.element_type, 0) for _, x in computation.root.shape.leaves()]
        given = dict(zip(computation.parameters, arguments, strict=True))
        inner = Emitter(self.function, self.target, {}, 0, self.function.scope, arguments=given)
        for op in computation.post_order():  # so that a long chain does not recurse
            if op.shape.is_scalar:
                inner.read(op)
        return inner.read_all(computation.root, ())

    def load(self, buffer: Buffer, index: Indices) -> Element:
        offset = offset_of(index, buffer.shape)
        if self.dry_run:
            self.dry_run.offsets.append(offset)
            return self.number(buffer.shape.element_type, 0)
        return buffer.load(offset)

    def store(self, buffer: Buffer, index: Indices, element: Element) -> None:
        offset = offset_of(index, buffer.shape)
        if self.dry_run:
            self.dry_run.offsets.append(offset)
        else:
            buffer.store(offset, element)

    def number(self, element_type: ElementType, value: complex) -> Element:
        return number(self.function, element_type, value)

    def convert(self, element: Element, source: ElementType, result: ElementType) -> Element:
        if source is result:
            return element
        return self.number(result, 0) if self.dry_run else convert(element, source, result)

    def value_of(self, index: Index, *bounds: int) -> Value:
        """An index as a signed integer, which is wide enough for `bounds` too."""
        type = narrowest_type(self.function, index.low, index.high, *bounds)
        if self.dry_run:
            self.dry_run.numbers.append(index)
            return self.function.constant(type, 0)
        return locate(self.function, index).number(type)

    def within(self, index: Index, start: int, stop: int) -> Condition:
        if start <= index.low and index.high < stop:
            return True
        if index.high < start or stop <= index.low or stop <= start:
            return False
        if self.dry_run:
            self.dry_run.numbers.append(index)
            return self.function.named(BOOL, "undef")
        index, size = index - start, stop - start
        self.function.require_range(size)
        if (position := locate(self.function, index)).stays_between(size):
            return position.base.compare("ult", size)
        return self.value_of(index, size).compare("ult", size)

    def clamped(self, op: Instruction, index: Indices, high: int) -> Index:
        """An integer element as an index, forced into the range from 0 to `high`."""
        if high <= 0:
            return ZERO
        value = self.integer(op, index).intrinsic("smax", 0).intrinsic("smin", high)
        return computed(value.resize(self.function.index_type), high + 1)

    def integer(self, op: Instruction, index: Indices) -> Value:
        """An integer element as the nearest s64."""
        element_type = op.shape.element_type
        value = real(self.read(op, index)).resize(I64, signed=element_type.is_signed)
        is_u64 = element_type.is_unsigned and element_type.bits == 64
        return value.intrinsic("umin", 2**63 - 1) if is_u64 else value

    def plan(self, dims: Sequence[int], body: Body, order: Iterable[int] | None = None) -> Nest:
        """Loops that suit `body`, which this runs dry."""
        if self.dry_run:
            nest = plain_nest(dims, order)
            body(self, nest.index)
            return nest

        self.function.require_range(2 * math.prod(dims))  # a team counts on past the end

        def run_dry_at(index: Indices) -> DryRun:
            scratch, dry_run = Function(Unit(), self.function.index_type), DryRun()
            dry = Emitter(scratch, self.target, self.inputs, self.width, scratch.top, dry_run)
            dry.arguments = self.arguments
            body(dry, index)
            return dry_run

        return plan_nest(dims, range(len(dims)) if order is None else order, run_dry_at)

    def sweep(self, dims: Sequence[int], body: Body, *, may_repeat: bool = False) -> None:
        """Run `body` for every index of `dims`, with the whole team if that is still free.
        With `may_repeat` it does no harm to run it twice for some."""
        nest = self.plan(dims, body)
        if may_repeat:
            nest.allow_overlap()
        if not self.dry_run:
            is_free = not self.function.scope.divergent
            lanes = self.target.team_lanes(nest, self.width) if is_free else 1
            for _ in self.target.sweep(self.function, nest, lanes):
                body(self, nest.index)

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        """A branch on a condition that is the same in every lane."""
        if isinstance(condition, bool):
            condition = self.function.constant(BOOL, condition)
        with self.function.when(condition):
            yield
