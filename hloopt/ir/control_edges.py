"""Giving an instruction's control edges to its replacement, without closing a cycle."""

from collections.abc import Iterable

from hloopt.ir.instruction import Instruction
from hloopt.ir.walk import reachable


def hand_over_control_edges(
    old: Instruction, new: Instruction, readers: Iterable[Instruction]
) -> None:
    """`readers` read `old`, or did until `new` took its place."""
    befores, afters = old._control_predecessors, old._control_successors
    if not (befores or afters):
        return
    computation = old.parent
    computation.drop_control_edges(old)
    # What runs before `old` needs none of `afters`, and none of `befores` needs what runs after
    # it. So both searches end at its neighbours, rather than crossing the whole computation.
    earlier, later = {*old._operands, *befores}, {*readers, *afters}

    def needs(op: Instruction) -> Iterable[Instruction]:
        return () if op in earlier else op._operands + op._control_predecessors

    def waiters(op: Instruction) -> Iterable[Instruction]:
        return () if op in later else (*op.users, *op._control_successors)

    needed_by_new = set(reachable([new], needs)) if afters else set()
    waiting_for_new = set(reachable([new], waiters)) if befores else set()
    for after in afters:
        if after not in needed_by_new:
            computation.add_control_edge(new, after)
    for before in befores:
        if not new.is_parameter and before not in waiting_for_new:
            computation.add_control_edge(before, new)
        else:
            for after in afters:
                computation.add_control_edge(before, after)
