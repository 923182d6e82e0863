"""Choosing the GPU kernels of an instruction."""

from collections.abc import Callable, Iterator
from functools import partial

from hloopt import ops
from hloopt.analysis.attention import attention_under
from hloopt.analysis.dots import DotLike
from hloopt.codegen.gpu import atomics, dot, top_k
from hloopt.codegen.gpu.attention import write_attention
from hloopt.codegen.gpu.context import GpuContext
from hloopt.codegen.gpu.sort import Sorter, room_in_a_tile
from hloopt.codegen.gpu.target import GpuTarget
from hloopt.codegen.kernels import Kernels
from hloopt.codegen.kernels.context import Context, Phase
from hloopt.ir import Instruction, reachable
from hloopt.machine import Gpu, attention_tiles, suits_tiles

GpuPhase = Callable[[GpuContext], None]


class GpuKernels(Kernels):
    """The GPU kernels of one module. `shared_bytes` has what each symbol takes of a block's
    memory."""

    target: GpuTarget

    def __init__(self, target: GpuTarget) -> None:
        super().__init__(target)
        self.shared_bytes: dict[str, int] = {}

    def phases(self, op: Instruction, root: Instruction, in_place: bool) -> Iterator[Phase]:
        phases = _gpu_phases(self.target.gpu, op, root, list(super().phases(op, root, in_place)))
        # A phase that recurs must stay one object, to be written once.
        wrapped = {phase: partial(self._run, phase) for phase in phases}
        return (wrapped[phase] for phase in phases)

    def _run(self, phase: GpuPhase, context: Context) -> None:
        phase(own := GpuContext.of(context))
        context.scratch_bytes = own.scratch_bytes
        own.thread.is_unaliased = context.is_unaliased
        self.shared_bytes[own.thread.symbol] = own.thread.shared_bytes


def is_top_k_call(op: Instruction) -> bool:
    """Whether `op` is what `topk-specializer` makes."""
    if not isinstance(op, ops.CustomCall) or op.target != "__gpu$TopK":
        return False
    k = ops.top_k_of(op)
    return (
        k is not None and k <= top_k.MOST_KEPT and not op.operands[0].shape.element_type.is_complex
    )


def _gpu_phases(gpu: Gpu, op: Instruction, root: Instruction, plain: list[Phase]) -> list[GpuPhase]:
    """`plain` is what a CPU would run. That works on a GPU too, in parallel or not."""
    types = [leaf.element_type for _, leaf in root.shape.leaves()]
    match root:
        case ops.Sort() if room_in_a_tile(root) >= 2:
            return list(Sorter(root).phases())
        case ops.CustomCall() if is_top_k_call(root):
            return [partial(top_k.write_top_k, operand=root.operands[0])]
        case ops.Scatter() if root.unique_indices or atomics.can_be_atomic(root.to_apply, types):
            return [*plain[:-1], partial(atomics.write_scatter, op=root)]
        case ops.SelectAndScatter() if atomics.can_be_atomic(root.scatter, types):
            return [*plain[:-1], partial(atomics.write_select_and_scatter, op=root)]
    attention = attention_under(root) if isinstance(op, ops.Fusion) else None
    if attention and not isinstance(tiles := attention_tiles(gpu, attention), str):
        return [partial(write_attention, attention, tiles, root)]
    results = list(root.operands) if isinstance(root, ops.Tuple) else [root]
    if hero := _tiled_dot(results, set(op.operands)):
        return dot.tiled_phases(gpu, hero, results)
    return list(plain)


def _tiled_dot(results: list[Instruction], inputs: set[Instruction]) -> DotLike | None:
    """A dot or convolution that reaches the results through elementwise ops alone."""
    if not all(x.shape.is_array and x.shape.dims == results[0].shape.dims for x in results):
        return None
    above = reachable(
        results, lambda op: op.operands if op.is_elementwise and op not in inputs else ()
    )
    ends = [op for op in above if not op.is_elementwise and op not in inputs]
    # Elsewhere it would be summed again, in another order.
    read_again = set(
        reachable(
            [operand for op in ends for operand in op.operands],
            lambda op: () if op in inputs else op.operands,
        )
    )
    dots = (op for op in ends if isinstance(op, DotLike) and op not in read_again)
    return next(filter(suits_tiles, dots), None)
