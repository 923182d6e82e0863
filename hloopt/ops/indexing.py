"""Ops that read or write at indices known only at run time."""

from collections.abc import Iterator, Sequence

from hloopt.ir import Instruction, Shape, ShapeError, counted
from hloopt.ir.declaration import Attribute, Callee, operand, operands_from
from hloopt.ops.attributes import BOOL, INT, INTS, Ints
from hloopt.ops.base import Operation
from hloopt.ops.factors import Factor, FactorKind
from hloopt.ops.rules import (
    INTEGER,
    Extent,
    array_of,
    bare,
    extents,
    one_or_tuple,
    other_axes,
    require_array,
    require_arrays,
    require_axes,
    require_common_type,
    require_length,
    require_operands,
    require_reducer,
    require_same_dims,
    require_shape,
)

_UNSORTED_IN_DUMPS = "; in a dump, XLA:GPU leaves it so only until scatter_simplifier"


class DynamicSlice(Operation, opcode="dynamic-slice"):
    """A slice at a computed position. `starts` is one scalar for each dimension or, in old modules,
    a single vector."""

    __match_args__ = ("operand", "starts")
    operand, starts = operand(0), operands_from(1)
    sizes = Attribute(INTS, spelling="dynamic_slice_sizes")

    def infer_shape(self) -> Shape:
        require_operands(self, 1)
        source = require_array(self.operand.shape)
        _require_starts(self.starts, source)
        _require_part("dynamic_slice_sizes", self.sizes, source)
        return array_of(source.element_type, _slice_extents(source, self.sizes))

    def factors(self) -> Iterator[Factor]:
        for axis, whole in enumerate(self.operand.shape.dims):
            if self.sizes[axis] == whole:
                yield Factor(whole, FactorKind.PARALLEL, [axis], [axis])
            else:
                yield Factor(whole, FactorKind.INDEXED, [axis])


class DynamicUpdateSlice(Operation, opcode="dynamic-update-slice"):
    """The operand with `update` written at `starts`, which are clamped so that it fits."""

    keeps_precision = True
    __match_args__ = ("operand", "update", "starts")
    operand, update, starts = operand(0), operand(1), operands_from(2)

    def infer_shape(self) -> Shape:
        require_operands(self, 2)
        target, update = require_arrays(self.operands[:2])
        require_common_type([target, update], "the operand and the update")
        _require_starts(self.starts, target)
        _require_part("the update's dimensions", update.dims, target)
        return target

    def factors(self) -> Iterator[Factor]:
        for axis, whole in enumerate(self.shape.dims):
            if self.update.shape.dims[axis] == whole:
                yield Factor(whole, FactorKind.PARALLEL, [axis, axis], [axis])
            else:
                yield Factor(whole, FactorKind.INDEXED, [axis], [axis])


class Gather(Operation, opcode="gather"):
    """Slices of the operand, of `slice_sizes`, at the positions that `indices` hold."""

    __match_args__ = ("operand", "indices")
    arity = 2
    operand, indices = operand(0), operand(1)
    offset_dims = Attribute(INTS)
    collapsed_slice_dims = Attribute(INTS)
    start_index_map = Attribute(INTS)
    operand_batching_dims = Attribute(INTS, ())
    start_indices_batching_dims = Attribute(INTS, ())
    index_vector_dim = Attribute(INT)
    slice_sizes = Attribute(INTS)
    indices_are_sorted = Attribute(BOOL, False)

    @property
    def batch_dims(self) -> Ints:
        """The dimensions of the result that run over the indices."""
        return other_axes(self.shape.rank, self.offset_dims)

    @property
    def operand_offset_dims(self) -> Ints:
        """The dimension of the operand that each of `offset_dims` runs along."""
        dropped = self.collapsed_slice_dims + self.operand_batching_dims
        return other_axes(self.operand.shape.rank, dropped)

    def infer_shape(self) -> Shape:
        source = require_array(self.operand.shape)
        batch = _index_batch(
            self, "start_index_map", "operand_batching_dims", "start_indices_batching_dims"
        )
        _require_part("slice_sizes", self.slice_sizes, source)
        _require_window_dims(
            self, "offset_dims", "collapsed_slice_dims", "operand_batching_dims", len(batch)
        )
        for axis in self.collapsed_slice_dims + self.operand_batching_dims:
            if self.slice_sizes[axis] > 1:
                raise ShapeError(
                    f"dimension {axis} is left out of the result, so its slice size must be "
                    f"0 or 1, not {self.slice_sizes[axis]}"
                )
        window = _slice_extents(source, self.slice_sizes)
        for position, axis in zip(self.offset_dims, self.operand_offset_dims, strict=True):
            batch.insert(position, window[axis])
        return array_of(source.element_type, batch)

    def check_strictly(self) -> None:
        _require_batching(
            self, self.start_index_map, self.operand_batching_dims, self.start_indices_batching_dims
        )

    def factors(self) -> Iterator[Factor]:
        batching = dict(
            zip(self.start_indices_batching_dims, self.operand_batching_dims, strict=True)
        )
        for axis, index in zip(self.batch_dims, _index_batch_dims(self), strict=True):
            places = [batching.get(index), index]
            yield Factor(self.shape.dims[axis], FactorKind.PARALLEL, places, [axis])
        offsets = dict(zip(self.operand_offset_dims, self.offset_dims, strict=True))
        for axis, whole in enumerate(self.operand.shape.dims):
            if axis in offsets and self.slice_sizes[axis] == whole:
                yield Factor(whole, FactorKind.PARALLEL, [axis], [offsets[axis]])
            elif axis not in self.operand_batching_dims:
                yield Factor(whole, FactorKind.INDEXED, [axis])


class Scatter(Operation, opcode="scatter"):
    """The `inputs`, into which `to_apply` combines the `updates` at the positions of `indices`."""

    __match_args__ = ("inputs", "indices", "updates")
    update_window_dims = Attribute(INTS)
    inserted_window_dims = Attribute(INTS)
    scatter_dims_to_operand_dims = Attribute(INTS)
    input_batching_dims = Attribute(INTS, ())
    scatter_indices_batching_dims = Attribute(INTS, ())
    index_vector_dim = Attribute(INT)
    indices_are_sorted = Attribute(BOOL, False)
    unique_indices = Attribute(BOOL, False)
    to_apply = Callee()

    @property
    def inputs(self) -> tuple[Instruction, ...]:
        return self.operands[: len(self.operands) // 2]

    @property
    def indices(self) -> Instruction:
        return self.operands[len(self.operands) // 2]

    @property
    def updates(self) -> tuple[Instruction, ...]:
        return self.operands[len(self.operands) // 2 + 1 :]

    @property
    def update_scatter_dims(self) -> Ints:
        """The dimensions of the updates that run over the indices."""
        return other_axes(self.operands[-1].shape.rank, self.update_window_dims)

    @property
    def input_window_dims(self) -> Ints:
        """The dimension of the inputs that each of `update_window_dims` runs along."""
        dropped = self.inserted_window_dims + self.input_batching_dims
        return other_axes(self.operands[0].shape.rank, dropped)

    def infer_shape(self) -> Shape:
        if len(self.operands) % 2 == 0:
            raise ShapeError(
                "it takes inputs, indices and an update for each input, "
                f"not {counted(len(self.operands), 'operand')}"
            )
        inputs, updates = (
            require_arrays(self.inputs, "input"),
            require_arrays(self.updates, "update"),
        )
        require_same_dims(inputs, "its inputs")
        require_same_dims(updates, "its updates")
        self._require_updates(inputs[0], updates[0])
        require_reducer(self.to_apply, updates)
        for pair in zip(inputs, updates, strict=True):
            require_common_type(pair, "an input and its update")
        return one_or_tuple(inputs)

    def check_strictly(self) -> None:
        _require_batching(
            self,
            self.scatter_dims_to_operand_dims,
            self.input_batching_dims,
            self.scatter_indices_batching_dims,
        )

    def factors(self) -> Iterator[Factor]:
        count, target, update = len(self.inputs), self.inputs[0].shape, self.updates[0].shape

        def factor(
            size: int, kind: FactorKind, own: int | None, index: int | None, updated: int | None
        ) -> Factor:
            return Factor(size, kind, [*[own] * count, index, *[updated] * count], [own] * count)

        batching = dict(
            zip(self.scatter_indices_batching_dims, self.input_batching_dims, strict=True)
        )
        for axis, index in zip(self.update_scatter_dims, _index_batch_dims(self), strict=True):
            kind = FactorKind.PARALLEL if index in batching else FactorKind.REDUCED
            yield factor(update.dims[axis], kind, batching.get(index), index, axis)
        windows = dict(zip(self.input_window_dims, self.update_window_dims, strict=True))
        for axis, whole in enumerate(target.dims):
            if axis in windows and update.dims[windows[axis]] == whole:
                yield factor(whole, FactorKind.PARALLEL, axis, None, windows[axis])
            elif axis not in self.input_batching_dims:
                yield factor(whole, FactorKind.INDEXED, axis, None, None)

    def _require_updates(self, target: Shape, update: Shape) -> None:
        batch = _index_batch(
            self,
            "scatter_dims_to_operand_dims",
            "input_batching_dims",
            "scatter_indices_batching_dims",
        )
        _require_window_dims(
            self, "update_window_dims", "inserted_window_dims", "input_batching_dims", len(batch)
        )
        rank = len(batch) + len(self.update_window_dims)
        if update.rank != rank:
            raise ShapeError(
                f"the indices and update_window_dims call for updates of "
                f"{counted(rank, 'dimension')}, not {bare(update)}"
            )
        for axis, (size, _) in zip(self.update_scatter_dims, batch, strict=True):
            if update.dims[axis] != size:
                raise ShapeError(
                    f"dimension {axis} of the updates runs over the indices, so its size must "
                    f"be {size}, not {update.dims[axis]}"
                )
        for axis, target_axis in zip(self.update_window_dims, self.input_window_dims, strict=True):
            if update.dims[axis] > target.dims[target_axis]:
                raise ShapeError(
                    f"dimension {axis} of the updates {bare(update)} must fit in "
                    f"dimension {target_axis} of {bare(target)}"
                )


def _index_batch_dims(op: Gather | Scatter) -> Ints:
    """The dimensions of the indices that run over the index vectors."""
    return other_axes(op.indices.shape.rank, [op.index_vector_dim])


def _require_starts(starts: Sequence[Instruction], source: Shape) -> None:
    shapes = [require_array(start.shape, "each start index", INTEGER) for start in starts]
    if len(shapes) == 1 and shapes[0].dims == (source.rank,):
        return
    if len(shapes) != source.rank:
        raise ShapeError(
            f"it takes a start index for each dimension of {bare(source)}, not {len(shapes)}"
        )
    for shape in shapes:
        require_shape(shape, Shape(shapes[0].element_type), "each start index")


def _require_part(name: str, sizes: Ints, whole: Shape) -> None:
    require_length(name, sizes, whole.rank, f"one for each dimension of {bare(whole)}")
    if not all(0 <= size <= limit for size, limit in zip(sizes, whole.dims, strict=True)):
        raise ShapeError(f"{name} {list(sizes)} must fit in {bare(whole)}")


def _slice_extents(source: Shape, sizes: Ints) -> list[Extent]:
    """A slice stays dynamic where it takes all of a dynamic dimension."""
    pairs = zip(sizes, extents(source), strict=True)
    return [(size, dynamic and size == whole and size != 1) for size, (whole, dynamic) in pairs]


def _require_batching(op: Gather | Scatter, indexed: Ints, ours: Ints, theirs: Ints) -> None:
    target, indices = op.operands[0].shape, op.indices.shape
    for own, their in zip(ours, theirs, strict=True):
        if own in indexed:
            raise ShapeError(f"dimension {own} cannot be both indexed and a batching dimension")
        if target.dims[own] != indices.dims[their]:
            raise ShapeError(
                f"batching dimension {own} of {bare(target)} must have the size of "
                f"dimension {their} of {bare(indices)}"
            )


# Gather and scatter have the same dimension numbers under different names, which these take.


def _index_batch(
    op: Gather | Scatter, index_map: str, batching: str, index_batching: str
) -> list[Extent]:
    """The dimensions of the indices, but for the one that holds each index vector."""
    target = op.operands[0].shape
    indices = require_array(op.indices.shape, "its indices", INTEGER)
    if not 0 <= op.index_vector_dim <= indices.rank:
        raise ShapeError(
            f"index_vector_dim must be from 0 to the indices' rank {indices.rank}, "
            f"not {op.index_vector_dim}"
        )
    batch = extents(indices)
    length = batch.pop(op.index_vector_dim)[0] if op.index_vector_dim < indices.rank else 1
    mapped, ours, theirs = (getattr(op, name) for name in (index_map, batching, index_batching))
    require_length(index_map, mapped, length, "the length of an index vector")
    require_axes(index_map, mapped, target.rank)
    require_length(index_batching, theirs, len(ours), f"like {batching}")
    require_axes(index_batching, theirs, indices.rank, "the indices")
    if op.index_vector_dim in theirs:
        raise ShapeError(f"{index_batching} must not include index_vector_dim")
    return batch


def _require_window_dims(
    op: Gather | Scatter, window: str, collapsed: str, batching: str, batch_rank: int
) -> None:
    rank = op.operands[0].shape.rank
    kept, dropped = getattr(op, window), getattr(op, collapsed) + getattr(op, batching)
    for name in (window, collapsed):
        if list(axes := getattr(op, name)) != sorted(axes):
            hint = _UNSORTED_IN_DUMPS * (name == "update_window_dims")
            raise ShapeError(f"{name} must be in increasing order, not {list(axes)}{hint}")
    require_axes(f"{collapsed} with {batching}", dropped, rank)
    require_length(
        window,
        kept,
        rank - len(dropped),
        f"the operand's dimensions not in {collapsed} or {batching}",
    )
    require_axes(window, kept, batch_rank + len(kept), "the array of slices")
