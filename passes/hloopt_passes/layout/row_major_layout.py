from functools import lru_cache

from hloopt import ops
from hloopt.ir import Annotations, Computation, Instruction, Layout, Module, Shape, Signature
from hloopt.rewrite import module_pass
from hloopt_passes.layout._pinned import can_lay_out, is_pinned, pinned_operands


@module_pass("row-major-layout")
def row_major_layout(module: Module) -> None:
    """Make every array row-major and dense, with copies where something needs another layout.

    The entry's signature, bitcasts, fusions, asynchronous ops and ops with layout constraints
    keep their order of dimensions. Only the signature keeps tiles, packing and memory spaces.
    """
    if not can_lay_out(module):
        return
    parameters, result = module.signature
    signature = Signature(tuple(map(_for_callers, parameters)), _for_callers(result))
    for computation in module.computations():
        if any(isinstance(op, ops.Fusion | ops.AsyncStart) for op in computation.callers):
            for op in computation.post_order():
                computation.update(op, shape=_dense(op.shape), why="drop_layout_details")
        elif not _is_settled(computation, signature):
            _Assigner(computation, signature if computation.is_entry else None).run()
    if module.config.entry_computation_layout is not None:
        module.configure(entry_computation_layout=signature)


def _is_settled(computation: Computation, signature: Signature) -> bool:
    """Whether all is row-major already and nothing asks for more, as in most programs."""
    shapes = {op.shape for op in computation.instructions}
    if computation.is_entry:
        shapes.update(signature.parameters, [signature.result])
    if any(shape is not _row_major(shape) or shape.is_dynamic for shape in shapes):
        return False
    return not any(isinstance(op, ops.Fusion) or is_pinned(op) for op in computation.instructions)


class _Assigner:
    def __init__(self, computation: Computation, signature: Signature | None) -> None:
        self._computation = computation
        self._signature = signature
        self._copies: dict[tuple[Instruction, Shape], Instruction] = {}

    def run(self) -> None:
        computation = self._computation
        order = computation.sequence()
        wanted = {op: self._operand_shapes(op) for op in order}
        root = computation.root
        result = self._signature.result if self._signature else _row_major(root.shape)
        for op in order:
            pairs = zip(op.operands, wanted[op], strict=True)
            operands = [self._as(x, shape) if shape else x for x, shape in pairs]
            if isinstance(op, ops.Copy) and op.shape.is_tuple:
                operands = [self._as(x, _dense(x.shape)) for x in operands]
            computation.set_operands(op, operands, why="copy_to_layout")
            computation.update(op, shape=self._result_shape(op), why="assign_layout")
        computation.set_root(self._as(root, result), why="copy_to_layout")
        computation.remove_dead(op for op, _ in self._copies)

    def _operand_shapes(self, op: Instruction) -> list[Shape | None]:
        """None where any layout will do."""
        if isinstance(op, ops.Tuple | ops.GetTupleElement | ops.Copy):
            return [None] * len(op.operands)
        if isinstance(op, ops.Fusion):
            return list(pinned_operands(op))
        if is_pinned(op):
            return [_dense(shape) for shape in pinned_operands(op)]
        return [_row_major(x.shape) for x in op.operands]

    def _result_shape(self, op: Instruction) -> Shape:
        if isinstance(op, ops.Tuple | ops.GetTupleElement | ops.Fusion):
            inferred = op.infer_shape()
            return inferred if inferred.compatible(op.shape) else _row_major(op.shape)
        if isinstance(op, ops.Parameter) and self._signature:
            return _laid_out_like(op.shape, self._signature.parameters[op.number])
        is_free = not (is_pinned(op) or isinstance(op, ops.Copy))
        return _row_major(op.shape) if is_free else _dense(op.shape)

    def _as(self, x: Instruction, model: Shape) -> Instruction:
        """`x` in the layout of `model`."""
        shape = _laid_out_like(x.shape, model)
        if x.shape is shape:
            return x
        if (x, shape) not in self._copies:
            b = ops.Builder.at(x)
            if shape.is_tuple:
                parts = x.operands if isinstance(x, ops.Tuple) else b.unpack(x)
                new = b.tuple(map(self._as, parts, shape.elements))
            else:
                new = b.make(ops.Copy, x, shape=shape)
            self._computation.update(new, annotations=Annotations(x.annotations.sharding))
            self._copies[x, shape] = new
        return self._copies[x, shape]


@lru_cache(maxsize=1024)
def _row_major(shape: Shape) -> Shape:
    return shape.without_layout()


@lru_cache(maxsize=1024)
def _dense(shape: Shape) -> Shape:
    return shape.map_arrays(lambda array: array.with_layout(Layout(array.layout.minor_to_major)))


def _for_callers(shape: Shape) -> Shape:
    return shape.map_arrays(lambda array: array.with_layout(array.layout.keeping("T", "E", "S")))


def _laid_out_like(shape: Shape, model: Shape) -> Shape:
    if shape is model:
        return shape
    if shape.is_tuple:
        return Shape.tuple_of(map(_laid_out_like, shape.elements, model.elements))
    return shape.with_layout(model.layout) if shape.is_array else shape
