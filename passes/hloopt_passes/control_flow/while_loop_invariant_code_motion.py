from collections.abc import Sequence
from functools import partial

from hloopt import ops
from hloopt.analysis import invariants, keeps_state_shape, runs_at_most_once
from hloopt.ir import Instruction, Module, depth_first, reachable
from hloopt.ops import Builder, Constant, While
from hloopt.rewrite import (
    decline,
    each_op,
    eliminate_dead_code,
    find_pass,
    module_pass,
    own_callee,
    runs_any,
    substitute,
    trip_count,
)
from hloopt_passes._common.collectives import hoisting_budget
from hloopt_passes.control_flow._restating import Restating

_CHEAP = (ops.Bitcast, ops.Iota, ops.Rearrangement, ops.Tuple)
_PLACEMENT_MARKERS = ("MoveToDevice", "MoveToHost", "SPMDFullToShardShape", "SPMDShardToFullShape")


@module_pass("while-loop-invariant-code-motion")
def while_loop_invariant_code_motion(
    module: Module, *, hoist_constants: bool = False, only_resharding: bool = False
) -> None:
    """Compute once, before a loop, what its body would compute the same in every iteration.

    The values join the loop's state; tuple-simplifier and dce then tidy the module. Ops that fuse
    for free, such as broadcasts and slices, move only along with a user, and so do constants unless
    `hoist_constants` is set. A loop stays as it is if it runs at most once, holds sharding domains
    or host offloading markers, or is marked _xla_disable_loop_instr_hoisting.

    With `only_resharding` it moves just the collectives that hloopt's partitioner added, with what
    they need, and keeps their results within a sixteenth of the machine's memory.
    """
    changed = False
    choose = _resharding if only_resharding else partial(_worth_hoisting, constants=hoist_constants)
    for loop in each_op(module, While):
        if _may_hoist_from(loop) and choose(loop):
            own_callee(loop, 1)
            _Hoisting(loop, choose(loop)).apply("hoist")
            changed = True
    if changed:
        eliminate_dead_code(module)
        find_pass("tuple-simplifier").run(module, {})


def _may_hoist_from(loop: While) -> bool:
    if loop.annotations.frontend_attribute("_xla_disable_loop_instr_hoisting") is not None:
        decline(loop, "it is marked _xla_disable_loop_instr_hoisting")
    elif any(map(_marks_placement, loop.body.instructions)):
        decline(loop, "its body marks a sharding domain, a manual region or a move to the host")
    else:
        return loop.shape.is_tuple and keeps_state_shape(loop) and not runs_at_most_once(loop)
    return False


def _marks_placement(op: Instruction) -> bool:
    return isinstance(op, ops.Domain) or (
        isinstance(op, ops.CustomCall) and op.target in _PLACEMENT_MARKERS
    )


def _worth_hoisting(loop: While, constants: bool) -> list[Instruction]:
    invariant = {op for op in invariants(loop.body).values() if op.shape.is_array}
    if not (invariant or constants):
        return []
    worthwhile = []
    for op in loop.body.post_order():
        if op in invariant or not invariant.issuperset(op.operands) or not _may_move(op, loop):
            continue
        invariant.add(op)
        if not _is_cheap(op) and (constants or not isinstance(op, Constant)):
            worthwhile.append(op)
    return worthwhile


def _resharding(loop: While) -> list[Instruction]:
    """The last of each chain of collectives, so that no step on the way stays alive."""
    invariant = {op for op in invariants(loop.body).values() if op.shape.is_array}
    room, order = hoisting_budget(), loop.body.post_order()
    for op in order:
        if not (invariant.issuperset(op.operands) and _may_move(op, loop)) or op.is_control_flow:
            continue
        if isinstance(op, ops.Collective):
            if not op.annotations.causes or op.shape.byte_size > room:
                continue
            room -= op.shape.byte_size
        invariant.add(op)
    hoisted = {op for op in invariant if isinstance(op, ops.Collective)}
    varying = [op for op in order if op not in invariant]
    needed = set(reachable(varying, lambda op: () if op in hoisted else op.operands))
    return [op for op in order if op in hoisted and op in needed]


def _is_cheap(op: Instruction) -> bool:
    return isinstance(op, _CHEAP) or (isinstance(op, ops.CustomCall) and op.target == "Sharding")


def _may_move(op: Instruction, loop: While) -> bool:
    if op.is_parameter or op.is_root or op.has_side_effects or op.has_control_edges:
        return False
    if isinstance(op, While) or (op.called and runs_any(op, While)):
        return _runs_at_least_once(loop)  # else it might never end, where it never began
    return not isinstance(op, ops.AfterAll | ops.AsyncStart | ops.CopyStart)


def _runs_at_least_once(loop: While) -> bool:
    test = loop.condition.root
    return bool(test.literal.splat if isinstance(test, Constant) else trip_count(loop))


class _Hoisting(Restating):
    def __init__(self, loop: While, hoisted: Sequence[Instruction]) -> None:
        self._size = len(loop.shape.elements)
        self._hoisted = hoisted
        super().__init__(loop, [*range(self._size), *[None] * len(hoisted)])

    def first_state(self, b: Builder) -> Instruction:
        body, first = self.loop.body, self.loop.operand
        outside = {body.parameters[0]: first}
        for op in depth_first(self._hoisted, lambda op: op.operands):
            if not op.is_parameter:
                outside[op] = b.clone(op, [outside[each] for each in op.operands])
        return b.tuple([*b.unpack(first), *(outside[op] for op in self._hoisted)])

    def next_state(self, old: Instruction, state: Instruction, b: Builder) -> Instruction:
        added = range(self._size, len(self.sources))
        for slot, op in reversed(list(zip(added, self._hoisted, strict=True))):
            if not op.is_removed:
                substitute(op, b.get_tuple_element(state, slot))
        return b.tuple([*b.unpack(old), *(b.get_tuple_element(state, slot) for slot in added)])

    def to_old(self, state: Instruction, b: Builder) -> Instruction:
        return b.tuple(b.get_tuple_element(state, slot) for slot in range(self._size))
