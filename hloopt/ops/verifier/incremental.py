"""Verifying a module after each pass, at a cost that follows what the pass changed."""

from collections.abc import Sequence

from hloopt.ir import Computation, Instruction, Module
from hloopt.ir.journal import ADDED, EDITED, MODULE, Change
from hloopt.ops.verifier.walk import Walk


class IncrementalVerifier:
    """The verifier of a module that keeps changing. It checks all of it when it is made."""

    def __init__(self, module: Module) -> None:
        walk = Walk(module)
        walk.check(list(module._computations))
        self._placed = walk.placed

    def check(self, module: Module, changes: Sequence[Change]) -> None:
        """`module` is the one last checked, or a copy of it, after `changes`."""
        everything = list(module._computations)
        changed = {change.computation for change in changes}
        callers = [op for each in everything if each._id in changed for op in each._callers]
        suspects = self._placed | {x.instruction for x in changes} | {op._id for op in callers}
        edited = {change.instruction for change in changes if change.action is EDITED}
        has_new_header = any(change.action is MODULE for change in changes)

        def suspects_in(computation: Computation) -> list[Instruction]:
            ops = computation._instructions
            if has_new_header:
                return list(ops)
            if edited:
                suspects.update(x._id for op in ops if op._id in edited for x in op.users)
            return [op for op in ops if op._id in suspects]

        changed |= {op.parent._id for op in callers} | _newly_called(everything, changes)
        walk = Walk(module)
        walk.check([x for x in everything if has_new_header or x._id in changed], suspects_in)
        self._placed |= walk.placed


def _newly_called(computations: Sequence[Computation], changes: Sequence[Change]) -> set[int]:
    """The ids of those with a new or edited caller: a fusion constrains what it calls."""
    ids = {change.instruction for change in changes if change.action in (ADDED, EDITED)}
    return {each._id for each in computations for op in each._callers if op._id in ids}
