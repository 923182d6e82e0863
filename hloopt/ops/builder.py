"""Adding instructions to a computation, with their shapes inferred."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from hloopt.ir import (
    NO_ANNOTATIONS,
    S32,
    TOKEN,
    Computation,
    ElementType,
    Instruction,
    Literal,
    Metadata,
    Shape,
    ShapeError,
    did_you_mean,
)
from hloopt.ir.arrays import ArrayLike, np
from hloopt.ir.instruction import OPCODES
from hloopt.ops import (
    control,
    conversion,
    elementwise,
    indexing,
    linalg,
    movement,
    reduction,
    structure,
)
from hloopt.ops.attributes import WindowDimension
from hloopt.ops.rules import require_counts

Op = TypeVar("Op", bound=Instruction)


class Builder:
    """A maker of instructions in `computation`. What it makes gets `metadata`, and is listed in
    `created`.

    `make` builds any op; the other methods are shorthands for the common ones. Results are
    row-major unless the op keeps its operand's shape or a shape is given.
    """

    def __init__(self, computation: Computation, metadata: Metadata | None = None) -> None:
        self.computation = computation
        self.metadata = metadata
        self.created: list[Instruction] = []
        self.created_computations: list[Computation] = []

    @staticmethod
    def at(op: Instruction) -> Builder:
        """A builder for what stands in for `op`: beside it, and with its source line."""
        return Builder(op.parent, op.metadata)

    if not TYPE_CHECKING:  # which would then accept any name

        def __getattr__(self, name: str) -> NoReturn:
            by_class = {each.__name__.lower(): each for each in OPCODES.values()}
            kind = OPCODES.get(name.replace("_", "-")) or by_class.get(name.replace("_", ""))
            hint = f"; use b.make(ops.{kind.__name__}, ...)" if kind else ""
            hint = hint or did_you_mean(name, dir(Builder))
            raise AttributeError(f"a Builder has no '{name}'{hint}")

    def nested(self, name: str) -> Builder:
        """A builder for a new computation of the same module; end it with `finish`."""
        module = self.computation.module
        computation = module.add_computation(name, self.computation.execution_thread)
        self.created_computations.append(computation)
        return Builder(computation, self.metadata)

    def finish(self, root: Instruction) -> Computation:
        """Make `root` the result of a computation begun with `nested`, and return that."""
        self.computation.set_root(root)
        return self.computation

    def make(
        self,
        kind: type[Op],
        /,
        *operands: Instruction,
        shape: Shape | None = None,
        called: Iterable[Computation] = (),
        name: str = "",
        **attributes: Any,
    ) -> Op:
        """Build any op. Give `shape` where operands and attributes do not settle it."""
        for operand in operands:
            if not isinstance(operand, Instruction):
                raise TypeError(
                    f"an operand of {kind.opcode} must be an instruction, not "
                    f"{type(operand).__name__}; use b.full(shape, number) or b.constant(array)"
                )
        if shape is None and kind.infer_shape is Instruction.infer_shape:
            raise ShapeError(f"cannot build {kind.opcode}: it needs a shape")
        op = kind(
            name or kind.opcode,
            shape or TOKEN,
            operands,
            kind.pack(attributes),
            tuple(called),
            metadata=self.metadata,
        )
        return self._add(op, infer=shape is None)

    def clone(
        self,
        op: Op,
        operands: Iterable[Instruction] | None = None,
        *,
        shape: Shape | None = None,
        called: Iterable[Computation] | None = None,
        **attributes: Any,
    ) -> Op:
        """`op` again, with its annotations and its shape but for what is given here.

        A sharding or origin that no longer fits the shape is dropped.
        """
        if called is None and op.called:
            called = self.computation.module.callees_for(op)
            self.created_computations += (each for each in called if each not in op.called)
        copy = op.clone(operands, shape=shape, called=called, **attributes)
        if copy.annotations is not NO_ANNOTATIONS and not _same_structure(op.shape, copy.shape):
            copy._annotations = copy.annotations._replace(sharding=None, origin="")
        return self._add(copy, infer=False, clone_of=op)

    def rebuild(self, op: Op, operands: Iterable[Instruction], **attributes: Any) -> Op:
        """Like `clone`, for operands or attributes that imply another shape."""
        operands = tuple(operands)
        shape = _inferred(op.clone(operands, **attributes))
        return self.clone(op, operands, shape=shape, **attributes)

    def _add(self, op: Op, infer: bool, clone_of: Instruction | None = None) -> Op:
        if infer:
            op._shape = _inferred(op)
        self.created.append(self.computation.add(op, clone_of=clone_of))
        return op

    def parameter(self, shape: Shape, name: str = "") -> structure.Parameter:
        """The computation's next parameter."""
        number = len(self.computation.parameters)
        return self.make(structure.Parameter, shape=shape, name=name, number=number)

    def constant(
        self, value: ArrayLike | Literal, element_type: ElementType | None = None
    ) -> structure.Constant:
        """A constant with these values. Without `element_type` it has NumPy's: f64 for a float."""
        literal = value if isinstance(value, Literal) else Literal.of(value, element_type)
        return self.make(structure.Constant, literal=literal)

    def full(self, shape: Shape, value: ArrayLike) -> Instruction:
        """A scalar constant, broadcast to `shape` unless that is a scalar."""
        scalar = self.constant(np.asarray(value).reshape(()), shape.element_type)
        if shape.is_scalar:
            return scalar
        return self.make(movement.Broadcast, scalar, shape=shape, dimensions=())

    def iota(self, dims: Iterable[int], axis: int, element_type: ElementType = S32) -> Instruction:
        """An array that counts from 0 along `axis`."""
        shape = Shape(element_type, _sizes(dims))
        return self.make(movement.Iota, shape=shape, iota_dimension=axis)

    def tuple(self, elements: Iterable[Instruction]) -> Instruction:
        """A tuple of these values."""
        return self.make(structure.Tuple, *elements)

    def get_tuple_element(self, whole: Instruction, index: int) -> Instruction:
        """One element of a tuple."""
        return self.make(structure.GetTupleElement, whole, index=index)

    def unpack(self, whole: Instruction) -> list[Instruction]:
        """Each element of a tuple."""
        return [self.get_tuple_element(whole, index) for index in range(len(whole.shape.elements))]

    def copy(self, x: Instruction) -> Instruction:
        """`x` in a buffer of its own."""
        return self.make(structure.Copy, x)

    def negate(self, x: Instruction) -> Instruction:
        """`-x`, element by element."""
        return self.make(elementwise.Negate, x)

    def add(self, x: Instruction, y: Instruction) -> Instruction:
        """`x + y`, element by element. As for all such ops, both have the same dimensions."""
        return self.make(elementwise.Add, x, y)

    def subtract(self, x: Instruction, y: Instruction) -> Instruction:
        """`x - y`, element by element."""
        return self.make(elementwise.Subtract, x, y)

    def multiply(self, x: Instruction, y: Instruction) -> Instruction:
        """`x * y`, element by element."""
        return self.make(elementwise.Multiply, x, y)

    def divide(self, x: Instruction, y: Instruction) -> Instruction:
        """`x / y`, element by element. Integers round towards zero."""
        return self.make(elementwise.Divide, x, y)

    def maximum(self, x: Instruction, y: Instruction) -> Instruction:
        """The larger of each pair of elements."""
        return self.make(elementwise.Maximum, x, y)

    def minimum(self, x: Instruction, y: Instruction) -> Instruction:
        """The smaller of each pair of elements."""
        return self.make(elementwise.Minimum, x, y)

    def compare(self, x: Instruction, direction: str, y: Instruction) -> Instruction:
        """An array of `pred`. `direction` is EQ, NE, LT, LE, GT or GE."""
        return self.make(elementwise.Compare, x, y, direction=direction)

    def select(
        self, predicate: Instruction, on_true: Instruction, on_false: Instruction
    ) -> Instruction:
        """Each element from `on_true` where `predicate` holds, and else from `on_false`."""
        return self.make(elementwise.Select, predicate, on_true, on_false)

    def clamp(self, low: Instruction, x: Instruction, high: Instruction) -> Instruction:
        """Each element of `x`, held between `low` and `high`."""
        return self.make(elementwise.Clamp, low, x, high)

    def convert(self, x: Instruction, element_type: ElementType) -> Instruction:
        """`x` itself if it has that type."""
        if x.shape.element_type is element_type:
            return x
        return self.make(conversion.Convert, x, shape=x.shape.with_type(element_type))

    def broadcast(
        self, x: Instruction, dims: Iterable[int], dimensions: Iterable[int] = ()
    ) -> Instruction:
        """`x` repeated to the sizes `dims`. Its dimension `i` becomes `dimensions[i]`."""
        shape = x.shape.with_dims(_sizes(dims))
        return self.make(movement.Broadcast, x, shape=shape, dimensions=dimensions)

    def reshape(self, x: Instruction, dims: Iterable[int]) -> Instruction:
        """The elements of `x`, in row-major order, as an array of the sizes `dims`."""
        return self.make(movement.Reshape, x, shape=x.shape.with_dims(_sizes(dims)))

    def transpose(self, x: Instruction, dimensions: Iterable[int]) -> Instruction:
        """The array whose dimension `i` is `dimensions[i]` of `x`."""
        return self.make(movement.Transpose, x, dimensions=dimensions)

    def reverse(self, x: Instruction, dimensions: Iterable[int]) -> Instruction:
        """`x` backwards along `dimensions`."""
        return self.make(movement.Reverse, x, dimensions=dimensions)

    def slice(self, x: Instruction, ranges: Iterable[Sequence[int]]) -> Instruction:
        """Each range is (start, limit) or (start, limit, stride)."""
        return self.make(movement.Slice, x, ranges=ranges)

    def slice_axis(self, x: Instruction, axis: int, start: int, limit: int) -> Instruction:
        """The indices from `start` to below `limit` along one axis, and all along the others."""
        ranges = [(0, size) for size in x.shape.dims]
        ranges[axis] = start, limit
        return self.slice(x, ranges)

    def pad(
        self, x: Instruction, value: Instruction, padding: Iterable[Sequence[int]]
    ) -> Instruction:
        """Each padding is (low, high) or (low, high, interior)."""
        return self.make(movement.Pad, x, value, padding=padding)

    def concatenate(self, parts: Iterable[Instruction], dimension: int) -> Instruction:
        """The parts, joined along `dimension`."""
        return self.make(movement.Concatenate, *parts, dimensions=(dimension,))

    def dynamic_slice(
        self, x: Instruction, starts: Iterable[Instruction], sizes: Iterable[int]
    ) -> Instruction:
        """The part of `x` with these `sizes` at `starts`, one scalar for each dimension."""
        return self.make(indexing.DynamicSlice, x, *starts, sizes=sizes)

    def dynamic_update_slice(
        self, x: Instruction, update: Instruction, starts: Iterable[Instruction]
    ) -> Instruction:
        """`x` with `update` written at `starts`, one scalar for each dimension."""
        return self.make(indexing.DynamicUpdateSlice, x, update, *starts)

    def dot(
        self,
        lhs: Instruction,
        rhs: Instruction,
        contracting: Sequence[Iterable[int]],
        batch: Sequence[Iterable[int]] = ((), ()),
        **attributes: Any,
    ) -> Instruction:
        """`contracting` and `batch` are each (dimensions of lhs, dimensions of rhs)."""
        return self.make(
            linalg.Dot,
            lhs,
            rhs,
            lhs_contracting_dims=contracting[0],
            rhs_contracting_dims=contracting[1],
            lhs_batch_dims=batch[0],
            rhs_batch_dims=batch[1],
            **attributes,
        )

    def reduce(
        self, x: Instruction, initial: Instruction, dimensions: Iterable[int], to_apply: Computation
    ) -> Instruction:
        """`x` combined along `dimensions` by `to_apply`, which `reducer` can make."""
        return self.make(reduction.Reduce, x, initial, called=[to_apply], dimensions=dimensions)

    def reduce_window(
        self,
        x: Instruction,
        initial: Instruction,
        window: Iterable[WindowDimension],
        to_apply: Computation,
    ) -> Instruction:
        """Each position of a sliding window over `x`, combined by `to_apply`."""
        return self.make(reduction.ReduceWindow, x, initial, called=[to_apply], window=window)

    def reducer(self, kind: type[Instruction], element_type: ElementType) -> Computation:
        """A new computation that applies one binary op to two scalars."""
        inner = self.nested(f"{kind.opcode}_{element_type}")
        scalar = Shape(element_type)
        return inner.finish(inner.make(kind, inner.parameter(scalar), inner.parameter(scalar)))

    def call(self, callee: Computation, arguments: Iterable[Instruction]) -> Instruction:
        """The result of `callee` on `arguments`."""
        return self.make(control.Call, *arguments, called=[callee])

    def while_loop(
        self, condition: Computation, body: Computation, initial: Instruction
    ) -> Instruction:
        """The state after `body` has run on it for as long as `condition` holds."""
        return self.make(control.While, initial, called=[condition, body])

    def inline(self, callee: Computation, arguments: Sequence[Instruction]) -> Instruction:
        """Clone the body of `callee` onto `arguments`, and return what stands for its root."""
        clones = dict(zip(callee.parameters, arguments, strict=True))
        for op in callee.sequence():
            if op.is_parameter:
                continue
            clones[op] = clone = self.clone(op, [clones[each] for each in op.operands])
            for before in op.control_predecessors:
                self.computation.add_control_edge(clones[before], clone)
        return clones[callee.root]


def _sizes(dims: Iterable[int] | Shape) -> Iterable[int]:
    if isinstance(dims, Shape):  # as `full` takes, so the slip is easy
        raise TypeError(f"this takes the sizes, not the shape {dims}; write shape.dims")
    return dims


def _inferred(op: Instruction) -> Shape:
    try:
        require_counts(op)
        return op.infer_shape()
    except ShapeError as error:
        shapes = ", ".join(operand.shape.text_without_layout for operand in op.operands)
        raise ShapeError(f"cannot build {op.opcode}({shapes}): {error.message}") from None


def _same_structure(a: Shape, b: Shape) -> bool:
    """Whether they have arrays of the same ranks in the same places."""
    if a.rank != b.rank or len(a.elements) != len(b.elements):
        return False
    return a is b or all(map(_same_structure, a.elements, b.elements))
