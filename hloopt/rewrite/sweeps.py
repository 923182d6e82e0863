"""Applying rules in the order in which XLA's visitors do, so that both stop at the same graph."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from hloopt.ir import Computation, Instruction
from hloopt.ops import Builder, Fusion
from hloopt.rewrite.driver import Driver
from hloopt.rewrite.rule_index import BoundRule, RuleIndex


class Lookahead(NamedTuple):
    """Rules that a sweep tries on some users of an instruction while it visits that instruction.

    `after` names the rules that were defined before it, and so are tried first. With `only`, its
    rules are never tried on an instruction's own visit.
    """

    root: type[Instruction]
    users: Callable[..., Iterable[Instruction]]
    rules: frozenset[str]
    after: frozenset[str]
    only: bool


class SweepDriver(Driver):
    """A driver that walks each computation from its root, up to `sweeps` times."""

    def __init__(
        self,
        rules: RuleIndex,
        guards: Sequence[Callable[[Instruction, Instruction], bool]],
        enters: Callable[[Fusion], bool],
        lookaheads: Sequence[Lookahead],
        sweeps: int,
    ) -> None:
        super().__init__(rules, guards, False, enters)
        self._lookaheads = lookaheads
        self._sweeps = sweeps
        self._withheld = {name for each in lookaheads if each.only for name in each.rules}

    def _rewrite(self, computation: Computation) -> None:
        firings = computation.module.journal.firings
        for _ in range(self._sweeps):
            count = len(firings)
            for op in _sweep(computation):
                self._visit(op)
            if len(firings) == count:
                return

    def _visit(self, op: Instruction) -> None:
        rules = [rule for rule in self._rules.for_op(op) if rule.name not in self._withheld]
        for lookahead in self._lookaheads:
            if isinstance(op, lookahead.root):
                first = [rule for rule in rules if rule.name in lookahead.after]
                if self._fires(op, first) or self._look_ahead(op, lookahead):
                    return
                rules = rules[len(first) :]
        self._fires(op, rules)

    def _look_ahead(self, op: Instruction, lookahead: Lookahead) -> bool:
        has_fired = False
        for user in list(lookahead.users(op)):
            rules = [rule for rule in self._rules.for_op(user) if rule.name in lookahead.rules]
            # The sweep may be on its way through the user, and must go on to its other operands.
            has_fired |= self._fires(user, rules, keep=True)
        return has_fired

    def _fires(self, op: Instruction, rules: Sequence[BoundRule], keep: bool = False) -> bool:
        return bool(rules) and self._try_rules(op, rules, Builder(op.parent), keep) is not None


def _sweep(computation: Computation) -> Iterator[Instruction]:
    """A post order from the dead ends and then the root, of a graph that changes on the way.

    An instruction's operands are read when the walk first enters it. So what a rule builds is
    visited in the same sweep only if a user that has not been entered yet leads to it.
    """
    dead_ends = [op for op in computation.dead_ends() if not op.is_root]
    has_visited: dict[Instruction, bool] = {}
    for start in itertools.chain(dead_ends, [None]):
        stack = [start or computation.root]
        while stack:
            if (op := stack[-1]) not in has_visited and not op.is_removed:
                has_visited[op] = False
                inputs = reversed(op.operands + op.control_predecessors)
                stack += (each for each in inputs if each not in has_visited)
            elif not stack.pop().is_removed and not has_visited[op]:
                has_visited[op] = True
                yield op
