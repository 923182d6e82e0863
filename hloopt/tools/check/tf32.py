"""Holding XLA:GPU to the precision that it promises, which for f32 is by default only TF32's."""

from hloopt import ops
from hloopt.analysis.dot_precision import dot_precision
from hloopt.ir import F32, Module
from hloopt.tools.check.reference import Reference


def allow_tf32(module: Module) -> bool:
    """Make the f32 dots and convolutions of default precision ask for it; say if there were any."""
    found = [
        op
        for op in module.instructions()
        if isinstance(op, ops.Dot | ops.Convolution)
        and op.operands[0].shape.element_type.component is F32
        and dot_precision(op.attributes).is_default
    ]
    for op in found:
        op.parent.update(op, operand_precision=("high", "high"))
    return bool(found)


def judge_of_xla(reference: Reference, platform: str) -> Reference:
    """The judge of what real XLA computes on `platform`."""
    if platform == "cpu" or not allow_tf32(module := reference.module.copy()):
        return reference
    return Reference(module, reference.options, reference.arguments)
