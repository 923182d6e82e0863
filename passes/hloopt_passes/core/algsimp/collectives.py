"""Collectives of a constant, which every device has already."""

import numpy as np

from hloopt.ops import (
    Add,
    AllGather,
    AllReduce,
    AllToAll,
    Broadcast,
    Builder,
    Instruction,
    Maximum,
    Minimum,
    ReduceScatter,
)
from hloopt.rewrite import on_integers, operator_of, splat
from hloopt_passes._common.arrays import spread
from hloopt_passes._common.values import constant_scalar_of
from hloopt_passes.core.algsimp import algsimp


def _shared_constant(op: Instruction) -> Instruction | None:
    return constant_scalar_of(op.operands[0]) if op.shape.is_array else None


@algsimp.rule(AllGather, AllToAll, AllReduce, ReduceScatter, of=Broadcast)
def exchange_constant(op: Instruction, b: Builder) -> Instruction | None:
    """all-gather(broadcast(c)) -> broadcast(c); likewise all-to-all, and a max or min over all"""
    c = _shared_constant(op)
    if c and (not op.called or operator_of(op.called[0]) in (Maximum, Minimum)):
        return spread(b, c, op.shape)
    return None


@algsimp.rule(AllReduce, ReduceScatter, of=Broadcast, exact=on_integers)
def sum_constant_over_devices(op: AllReduce | ReduceScatter, b: Builder) -> Instruction | None:
    """all-reduce(broadcast(c), +) -> broadcast(c * the number of devices in a group)"""
    c, kind = _shared_constant(op), op.shape.element_type
    if not c or operator_of(op.to_apply) is not Add or (value := splat(c)) is None:
        return None
    sizes = set(map(len, op.replica_groups.groups))
    if len(sizes) > 1 or (not sizes and op.group_size == 1):
        return None  # the groups differ, or the module leaves the number of devices open
    if kind.is_integer:
        return b.full(op.shape, np.uint64(value * op.group_size % (1 << 64)))
    with np.errstate(over="ignore"):
        return b.full(op.shape, value * op.group_size) if kind.is_float else None
