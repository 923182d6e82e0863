"""Finding the few rules that may match an instruction."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from hloopt.ir import Instruction
from hloopt.ops import Builder
from hloopt.rewrite.editing import Kinds


@dataclass(slots=True)
class BoundRule:
    """A rule with its options filled in. `only_on` narrows the ops that it may rewrite."""

    name: str
    roots: tuple[type[Instruction], ...]
    of: Kinds
    function: Callable[[Instruction, Builder], Instruction | None]
    only_on: Callable[[Instruction], bool] | None
    caveat_on: Callable[[Instruction], str]
    own_layout: Callable[[Instruction], bool] | None

    def may_match(self, operand_kinds: Iterable[type[Instruction]]) -> bool:
        return not self.of or any(issubclass(each, self.of) for each in operand_kinds)


class RuleIndex:
    """Rules, in their order, by the class of an op and the classes of its operands."""

    def __init__(self, rules: Iterable[BoundRule]) -> None:
        self._rules = tuple(rules)
        self.for_class = lru_cache(maxsize=1024)(self._for_class)
        self._cached = lru_cache(maxsize=4096)(self._for_classes)

    def for_op(self, op: Instruction) -> list[BoundRule]:
        operands = op.operands
        # The common counts are spelt out, since unpacking costs more than the lookup.
        if len(operands) == 1:
            return self._cached(type(op), type(operands[0]))
        if len(operands) == 2:
            return self._cached(type(op), type(operands[0]), type(operands[1]))
        return self._cached(type(op), *set(map(type, operands)))

    def _for_class(self, kind: type[Instruction]) -> list[BoundRule]:
        return [rule for rule in self._rules if issubclass(kind, rule.roots)]

    def _for_classes(
        self, kind: type[Instruction], *operands: type[Instruction]
    ) -> list[BoundRule]:
        return [rule for rule in self.for_class(kind) if rule.may_match(operands)]
