from functools import partial

from hloopt import ops
from hloopt.analysis import sequential_computations
from hloopt.ir import Computation, Instruction, Module
from hloopt.machine import suits_a_cpu_kernel
from hloopt.rewrite import current_cpu, decline, module_pass, outline
from hloopt_passes.fusion._grouping import Group, Grouping


@module_pass("kernel-fusion")
def kernel_fusion(module: Module) -> None:
    """Group instructions into fusions, each of which becomes one kernel.

    A fusion is a loop with its producers, a reduction with its producers, or whole rows with the
    reductions over them, as in softmax. It may have several outputs. Cheap producers are copied
    into each fusion that needs them. Every producer that stays outside gets a note that says why.
    """
    for computation in sequential_computations(module):
        grouping = Grouping(computation, partial(suits_a_cpu_kernel, current_cpu()))
        for op, reason in grouping.reasons.items():
            decline(op, reason)
        for group in grouping.groups:
            # A bare dot is one for the matmul routine.
            if len(group.members) > 1 or isinstance(group.root, ops.Dot):
                fuse(computation, group)


def fuse(computation: Computation, group: Group) -> None:
    b, root = ops.Builder.at(group.root), group.root
    body, operands = outline(b, "fused_computation", group.members[::-1], group.outputs)
    reduces = [op for op in group.members if isinstance(op, ops.Reduce)]
    is_uneven = any(output.shape.dims != root.shape.dims for output in group.outputs)
    hero = f"{reduces[0].opcode}_" if reduces and reduces[0] is not root else ""
    fused = b.make(
        ops.Fusion,
        *operands,
        called=[body],
        kind="kInput" if reduces or is_uneven else "kLoop",
        name=f"{hero}{root.opcode}_fusion",
    )
    if len(group.outputs) == 1:
        computation.replace(root, fused, why=_rule_name(root, reduces))
        return
    pieces = b.unpack(fused)
    for output, piece in zip(group.outputs, pieces, strict=True):
        computation.replace(output, piece)
    computation.fired("fuse_several_outputs", root, fused)


def _rule_name(root: Instruction, reduces: list[ops.Reduce]) -> str:
    if any(each.shape.size < root.shape.size for each in reduces):
        return "fuse_rows"
    return "fuse_reduction" if reduces else "fuse_loop"
