"""Choosing the ops around a dot that its Triton kernel takes in."""

import math
from collections import deque
from dataclasses import dataclass, field

from hloopt import ops
from hloopt.ir import Instruction
from hloopt_passes._common.axes import pick
from hloopt_passes._common.dots import sides
from hloopt_passes.triton import _fragments
from hloopt_passes.triton._fragments import Fragments, UntileableError, relaid
from hloopt_passes.triton._support import missing_elementwise, missing_type

_MOST_INPUTS = 4
_SPARE_BYTES = 1024
_DEEPEST_SLICED_DOT = 1024


@dataclass(eq=False)
class Node:
    """One use of an op in the kernel. Without `operands` it stays outside, as an input."""

    op: Instruction
    fragments: Fragments = ()
    operands: "list[Node] | None" = None


@dataclass
class GemmPlan:
    """A kernel: the dot and the `chain` of its users. `reasons` says why others stay outside."""

    chain: list[Node]
    reasons: dict[Instruction, str] = field(default_factory=dict)


def plan_gemm(dot: ops.Dot | ops.ScaledDot) -> GemmPlan:
    plan = GemmPlan([Node(dot, _fragments.whole(dot.shape))])
    growths = []
    for number in range(len(dot.operands)):
        free = sides(dot)[number % 2].free
        free_axis = free[-1] if free else None
        splittable = free_axis if number == 0 and not dot.lhs_batch_dims else None
        growths.append(_Growth(plan, dot, free_axis, splittable))
    plan.chain[0].operands = [
        growth.toward_operands(x, _fragments.whole(x.shape), _MOST_INPUTS)
        for growth, x in zip(growths, dot.operands, strict=True)
    ]
    if isinstance(dot, ops.Dot):
        split = growths[0].split
        _Growth(plan, dot, None, 0 if split else None, split).toward_users()
    return plan


@dataclass
class _Growth:
    """The search on one side of a dot. `split` is the size that its rows are split by so far."""

    plan: GemmPlan
    dot: ops.Dot | ops.ScaledDot
    free_axis: int | None
    splittable: int | None
    split: int | None = None

    def toward_operands(self, op: Instruction, fragments: Fragments, most: float) -> Node:
        """Breadth first. An op that would pass `most` inputs waits for the count to fall."""
        start = Node(op, fragments)
        nodes = {(op, _fragments.joined(fragments)): start}
        pending, inputs, waiting = deque([start]), 1, 0
        while len(pending) > waiting:
            node = pending.popleft()
            if node.op.operands and inputs + len(node.op.operands) - 1 > most:
                self.plan.reasons[node.op] = f"a side of a dot reads at most {most} arrays"
                pending.append(node)
                waiting += 1
                continue
            waiting = 0
            try:
                found = self._operand_fragments(node.op, node.fragments)
                self._note_splits(found)
            except UntileableError as error:
                self.plan.reasons[node.op] = str(error)
                continue
            self.plan.reasons.pop(node.op, None)
            node.operands, known = [], len(nodes)
            for x, each in zip(node.op.operands, found, strict=True):
                operand = nodes.setdefault((x, _fragments.joined(each)), new := Node(x, each))
                node.operands.append(operand)
                if operand is new:
                    pending.append(new)
            inputs += len(nodes) - known - 1
        return start

    def toward_users(self) -> None:
        while len((last := self.plan.chain[-1]).op.users) == 1 and not last.op.is_root:
            (user,) = last.op.users
            try:
                _require_worth_writing(user, last.op)
                fragments = _fragments.of_result(user, last.op, last.fragments)
                self._note_splits([fragments])
            except UntileableError as error:
                self.plan.reasons[user] = str(error)
                return
            operands = [
                last
                if x is last.op
                else self.toward_operands(x, relaid(fragments, user.shape, x.shape), math.inf)
                for x in user.operands
            ]
            self.plan.chain.append(Node(user, fragments, operands))

    def _note_splits(self, arrays: list[Fragments]) -> None:
        sizes = {self.split, *(_fragments.split_size(x, self.splittable) for x in arrays)} - {None}
        if len(sizes) > 1:
            raise UntileableError("the dot's rows would be split in two different ways")
        self.split = sizes.pop() if sizes else None

    def _operand_fragments(self, op: Instruction, own: Fragments) -> list[Fragments]:
        _require_supported(op)
        if any(isinstance(user, ops.Concatenate | ops.DynamicSlice) for user in op.users):
            raise UntileableError("a concatenation or dynamic slice reads it")
        found = _fragments.of_operands(op, own, self.free_axis)
        for each in found:
            _fragments.split_size(each, self.splittable)
        if not (self._reads_a_broadcast(op, own) or self._is_worth_reading(op)):
            more = _added_bytes(op)
            raise UntileableError(f"the dot would read {more:,} bytes more for its operands")
        return found

    def _reads_a_broadcast(self, op: Instruction, own: Fragments) -> bool:
        if not isinstance(op, ops.BinaryElementwise):
            return False
        for x in op.operands:
            if isinstance(x, ops.Broadcast) and _is_given(x.operand):
                try:
                    return bool(self._operand_fragments(x, relaid(own, op.shape, x.shape)))
                except UntileableError:
                    continue
        return False

    def _is_worth_reading(self, op: Instruction) -> bool:
        if _added_bytes(op) <= _SPARE_BYTES:
            return True
        if len(op.users) > 1 or isinstance(op, ops.Multiply):
            return False
        if isinstance(op, ops.Slice):
            # Slices that are all alike can join their producer instead.
            users, dims = op.operand.users, op.shape.dims
            alike = all(isinstance(x, ops.Slice) and x.shape.dims == dims for x in users)
            depth = math.prod(pick(self.dot.operands[0].shape.dims, self.dot.lhs_contracting_dims))
            is_shallow = depth <= _DEEPEST_SLICED_DOT
            if _is_given(op.operand) or (is_shallow and not alike):
                return True
        return all(_is_given(x) and len(x.users) == 1 for x in op.operands)


def _is_given(op: Instruction) -> bool:
    return isinstance(op, ops.Parameter | ops.Constant)


def _is_argument(op: Instruction) -> bool:
    while isinstance(op, ops.Bitcast | ops.GetTupleElement):
        op = op.operand
    return op.is_parameter


def _added_bytes(op: Instruction) -> int:
    return sum(x.shape.byte_size for x in op.operands) - op.shape.byte_size


def _require_supported(op: Instruction) -> None:
    if not op.operands and not (isinstance(op, ops.Constant) and op.shape.is_scalar):
        raise UntileableError("")
    if op.has_control_edges or op.has_side_effects:
        raise UntileableError("it has a side effect or a control edge")
    if isinstance(op, ops.Power) and len(op.users) > 1:
        raise UntileableError("a power is too dear to compute once for each of its users")
    if isinstance(op, ops.GetTupleElement):
        raise UntileableError("")
    if reason := missing_elementwise(op) if op.is_elementwise else missing_type(op):
        raise UntileableError(reason)


def _require_worth_writing(op: Instruction, result: Instruction) -> None:
    _require_supported(op)
    for x in op.operands:
        source = x.operand if isinstance(x, ops.Broadcast) else x
        if x is not result and not (
            _is_argument(source) or (source is not x and not source.shape.dims)
        ):
            raise UntileableError(f"it also needs %{x.name}, which has to be computed first")
    users = list(op.users)
    is_returned = op.is_root or (len(users) == 1 and users[0].is_root and users[0].shape.is_tuple)
    if not is_returned and _added_bytes(op) < -_SPARE_BYTES:
        raise UntileableError(f"the dot would write {-_added_bytes(op):,} bytes more")
