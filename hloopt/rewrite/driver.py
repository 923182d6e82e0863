"""Applying rules to a module, in time proportional to its size and to the firings."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from hloopt.ir import NO_ANNOTATIONS, Computation, HloError, Instruction, Module, ShapeError
from hloopt.ir.journal import Change, Firing
from hloopt.ops import Builder, Fusion
from hloopt.ops.rules import similar
from hloopt.rewrite.annotations import annotate
from hloopt.rewrite.blame import blame
from hloopt.rewrite.context import decline, shortcut
from hloopt.rewrite.dead_code import drop_unused_operands
from hloopt.rewrite.editing import is_async_body
from hloopt.rewrite.rule_index import BoundRule, RuleIndex

# A computation's budget of firings. Real modules use about one for every instruction.
_BASE_BUDGET = 2000
_BUDGET_PER_INSTRUCTION = 25


class _Worklist:
    """The instructions to try, in sweeps of post order: first all, then those near a change."""

    def __init__(self, order: list[Instruction]) -> None:
        self._order = order
        # A new instruction takes the rank of the one it replaces.
        self._ranks = dict(zip(order, itertools.count()))
        self._heap: list[tuple[int, int, int, Instruction]] = []
        self._waiting: set[Instruction] = set()
        self._serial = itertools.count()
        self._sweep = self._rank = 0

    def __iter__(self) -> Iterator[Instruction]:
        for rank, op in enumerate(self._order):
            self._rank = rank
            yield op
        while self._heap:
            self._sweep, self._rank, _, op = heapq.heappop(self._heap)
            self._waiting.remove(op)
            yield op

    def push(self, ops: Iterable[Instruction]) -> None:
        waiting, current = self._waiting, self._rank
        for op in ops:
            if op not in waiting:
                rank = self._ranks.setdefault(op, current)
                if sweep := self._sweep + (rank <= current):  # the first takes in all anyway
                    waiting.add(op)
                    heapq.heappush(self._heap, (sweep, rank, next(self._serial), op))


class Driver:
    def __init__(
        self,
        rules: RuleIndex,
        guards: Sequence[Callable[[Instruction, Instruction], bool]],
        revisit: bool,
        enters: Callable[[Fusion], bool],
    ) -> None:
        self._rules = rules
        self._guards = guards
        self._revisit = revisit
        self._enters = enters
        self._computations: deque[Computation] = deque()

    def run(self, module: Module) -> None:
        if not any(map(self._rules.for_class, set(map(type, module.instructions())))):
            return
        self._journal = module.journal
        self._computations.extend(module.computations())
        while self._computations:
            computation = self._computations.popleft()
            if not any(map(self._rules.for_op, computation.instructions)):
                continue
            fusions = [op for op in computation.callers if isinstance(op, Fusion)]
            if all(map(self._enters, fusions)) and not is_async_body(computation):
                self._rewrite(computation)
                for fusion in fusions:
                    drop_unused_operands(fusion)

    def _rewrite(self, computation: Computation) -> None:
        firings = computation.module.journal.firings
        budget = _BASE_BUDGET + _BUDGET_PER_INSTRUCTION * len(computation.instructions)
        last_allowed = len(firings) + budget
        work = _Worklist(computation.post_order())
        rewired: set[Instruction] = set()
        builder, rules_for = Builder(computation), self._rules.for_op
        for op in work:
            rules = rules_for(op)
            if not rules or (neighbours := self._try_rules(op, rules, builder)) is None:
                if op in rewired:  # patterns look through it, so its users may match now
                    rewired.remove(op)
                    work.push(op.users)
                continue
            if len(firings) > last_allowed:
                raise HloError(_loop_report(computation, budget, firings))
            if self._revisit:
                rewired.update(neighbours)
                work.push(builder.created + neighbours)
                self._computations += [x for x in builder.created_computations if x.callers]
            builder = Builder(computation)

    def _try_rules(
        self, op: Instruction, rules: Sequence[BoundRule], builder: Builder, keep: bool = False
    ) -> list[Instruction] | None:
        """Fire the first rule that matches, and return the instructions worth another look.

        With `keep`, `op` stays behind as dead code.
        """
        if op.is_removed or op.is_opaque:
            return None
        journal = self._journal
        changes = journal.changes
        mark = len(changes)
        builder.metadata = op.metadata
        for rule in rules:
            try:
                new = rule.function(op, builder)
            except Exception as error:
                error.add_note(f"in rule {rule.name}, on %{op.name}")
                blame(error, rule.function)
                raise
            try:
                if new is not None and new is not op and self._accepts(rule, op, new, builder):
                    return _fire(rule, op, new, builder, keep)
            except Exception as error:
                blame(error, rule.function, op, Builder(builder.computation))
                raise
            journal.next_caveat = ""
            if len(changes) > mark:
                _require_no_edits(rule, builder, changes[mark:])
                _discard(builder)
                del changes[mark:]
        return None

    def _accepts(
        self, rule: BoundRule, op: Instruction, new: Instruction, builder: Builder
    ) -> bool:
        if not isinstance(new, Instruction):
            raise TypeError(f"rule {rule.name} returned {new!r}, not an instruction or None")
        if rule.only_on and not rule.only_on(op):
            return False
        if new.shape is not op.shape:
            if not new.shape.compatible(op.shape):
                if similar(new.shape, op.shape):  # XLA lets an op mix floating-point types
                    decline(op, f"{rule.name} would change its precision")
                    return False
                raise ShapeError(
                    f"rule {rule.name} replaces %{op.name}, a {op.shape.text_without_layout}, "
                    f"with a {new.shape.text_without_layout}",
                    op.location,
                )
            is_free = new in builder.created and not new.reads_layout and not new.users
            if is_free and not (rule.own_layout and rule.own_layout(op)):
                builder.computation.update(new, shape=op.shape)
            elif not builder.computation.can_replace(op, new):
                decline(op, f"{rule.name} would change a layout that a bitcast reads")
                return False
        old_sharding, new_sharding = op.annotations.sharding, new.annotations.sharding
        if old_sharding and new_sharding and old_sharding != new_sharding:
            decline(op, f"{rule.name} would lose its sharding")
            return False
        for guard in self._guards:
            if not guard(op, new):
                return False
        return not (caveat := rule.caveat_on(op)) or shortcut(op, caveat)


def _fire(
    rule: BoundRule, op: Instruction, new: Instruction, builder: Builder, keep: bool
) -> list[Instruction]:
    computation = builder.computation
    neighbours = list(op.users)
    if new.is_parameter and op.annotations is not NO_ANNOTATIONS:
        _annotate_parameter(op, new)
    if keep:
        _hand_over_uses(op, new)
    else:
        computation.replace(op, new, sparing=builder.created)
    if builder.created:
        computation.remove_dead([each for each in builder.created if each is not new])
    if builder.created_computations:
        computation.module.remove_unused(builder.created_computations)
    computation.fired(rule.name, op, new)
    # Rules look at who else uses an operand, and many want it to be nobody.
    for operand in op.operands:
        if (users := operand.users) and operand.operands:
            neighbours.append(operand)
        if len(users) == 1:
            neighbours += users
    return neighbours


def _hand_over_uses(op: Instruction, new: Instruction) -> None:
    if not new.users and (sharding := op.annotations.sharding):
        annotate(new, sharding=sharding)
    op.parent.replace_uses(op, new)


def _annotate_parameter(op: Instruction, parameter: Instruction) -> None:
    """As in XLA, the sharding of a copy that goes away stays with the parameter it copied."""
    theirs, own = op.annotations, parameter.annotations
    merged = own._replace(
        sharding=own.sharding or theirs.sharding,
        frontend_attributes=own.frontend_attributes or theirs.frontend_attributes,
    )
    parameter.parent.update(parameter, annotations=merged)


def _require_no_edits(rule: BoundRule, builder: Builder, changes: Iterable[Change]) -> None:
    own = {op.id for op in builder.created}
    if any(c.computation == builder.computation.id and c.instruction not in own for c in changes):
        raise TypeError(f"rule {rule.name} edited the module; a rule only returns a replacement")


def _discard(builder: Builder) -> None:
    """Undo what a rule built before it gave up."""
    computation = builder.computation
    for op in reversed(builder.created):
        computation.remove(op)
    computation.module.remove_unused(builder.created_computations)
    builder.created.clear()
    builder.created_computations.clear()


def _loop_report(computation: Computation, budget: int, firings: Sequence[Firing]) -> str:
    rules = ", ".join(sorted({firing.rule for firing in firings[-_BASE_BUDGET // 2 :]}))
    return f"no end after {budget} firings in %{computation.name}; rules still firing: {rules}"
