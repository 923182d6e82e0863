"""Candidate orders for one computation. Each is best on some kind of graph."""

import heapq
import itertools
from collections import defaultdict
from functools import partial

from hloopt.analysis import Flow, Value, is_virtual, value_bytes
from hloopt.ir import Computation, Instruction, depth_first

Needs = dict[Instruction, tuple[Instruction, ...]]


def dependencies(computation: Computation) -> Needs:
    """What each op must run after, with the ops in a valid order. Side effects keep theirs."""
    order = computation.sequence()
    needs = {op: (*op.operands, *op.control_predecessors) for op in order}
    for earlier, later in itertools.pairwise(op for op in order if op.has_side_effects):
        needs[later] += (earlier,)
    return needs


def _depths(needs: Needs) -> dict[Instruction, int]:
    """The length of the longest chain of ops that run code, up to each op."""
    depth: dict[Instruction, int] = {}
    for op, needed in needs.items():
        depth[op] = max(map(depth.__getitem__, needed), default=0) + (not is_virtual(op))
    return depth


def has_one_order(needs: Needs) -> bool:
    """Whether the ops that run code form a single chain."""
    return max(_depths(needs).values()) == sum(not is_virtual(op) for op in needs)


def deepest_operand_first(flow: Flow, needs: Needs) -> list[Instruction]:
    """Finish one operand before starting the next, the one with most work behind it first.

    An op that frees at least what it takes runs as soon as it can.
    """
    deepest_first = partial(sorted, key=_depths(needs).__getitem__, reverse=True)
    ends = deepest_first(op for op in reversed(needs) if not op.users)
    return _eagerly(flow, needs, depth_first(ends, lambda op: deepest_first(needs[op])))


def given_order(flow: Flow, needs: Needs) -> list[Instruction]:
    """The present order, but an op that frees at least what it takes runs as soon as it can."""
    return _eagerly(flow, needs, list(needs))


def most_freed_first(flow: Flow, needs: Needs) -> list[Instruction]:
    """Of the ops that can run, always the one that adds least to the live bytes."""
    progress = _Progress(flow, needs)
    rank = {op: number for number, op in enumerate(needs)}
    heap: list[tuple[int, int, Instruction]] = []
    candidates = [op for op, needed in needs.items() if not needed]
    while candidates or heap:
        for op in candidates:
            heapq.heappush(heap, (progress.growth[op], rank[op], op))
        op = heapq.heappop(heap)[2]
        candidates = [] if op in progress.done else progress.run(op)
    return list(progress.done)


def _eagerly(flow: Flow, needs: Needs, order: list[Instruction]) -> list[Instruction]:
    progress = _Progress(flow, needs)
    for planned in order:
        pending = [planned]
        while pending:
            if (op := pending.pop()) not in progress.done:
                pending += (each for each in progress.run(op) if progress.growth[each] <= 0)
    return list(progress.done)


class _Progress:
    """A schedule being built. `growth` is what running each op now would add to the live bytes."""

    def __init__(self, flow: Flow, needs: Needs) -> None:
        self.done: dict[Instruction, None] = {}
        self.growth = dict.fromkeys(needs, 0)
        self._flow = flow
        self._waiting = {op: len(needed) for op, needed in needs.items()}
        self._followers: dict[Instruction, list[Instruction]] = defaultdict(list)
        for op, needed in needs.items():
            for each in needed:
                self._followers[each].append(op)
        self._unread: dict[Value, set[Instruction]] = {}
        kept = {*flow.outputs.values(), *(value.overwrites for value in flow.values())}
        for value in flow.values():
            if is_virtual(value.origin.op):
                continue
            if not value.overwrites and (value.readers or value in kept):
                self.growth[value.op] += value_bytes(value)
            if value not in kept:
                self._unread[value] = set(value.readers)
                self._credit_last_reader(value)

    def run(self, op: Instruction) -> list[Instruction]:
        """Append `op`, and return the ops that can run and whose prospects it changed."""
        self.done[op] = None
        changed = []
        for value in self._flow.read.get(op, ()):
            if value in self._unread:
                self._unread[value].remove(op)
                changed += self._credit_last_reader(value)
        changed = [each for each in changed if not self._waiting[each]]
        for follower in self._followers.get(op, ()):
            self._waiting[follower] -= 1
            if not self._waiting[follower]:
                changed.append(follower)
        return changed

    def _credit_last_reader(self, value: Value) -> list[Instruction]:
        if len(self._unread[value]) != 1:
            return []
        (last,) = self._unread.pop(value)
        self.growth[last] -= value_bytes(value)
        return [last]
