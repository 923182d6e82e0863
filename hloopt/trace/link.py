"""What became of each instruction between two modules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hloopt.ir import Instruction, Module
from hloopt.ir.journal import Action, Change, Firing
from hloopt.ir.snapshot import ComputationRecord, InstructionRecord, Snapshot
from hloopt.trace.edits import edits, rewirings
from hloopt.trace.matching import Matching

EventKind = Literal["created", "changed", "removed"]


class Event(NamedTuple):
    """What one pass did to one instruction. `rule` is empty where it is not known.

    `is_guess` says that identity was inferred from weak evidence: a created instruction may
    continue an old one, and a changed one may be new, or continue another. `caveat` says how a
    firing that touched the instruction can change a value.
    """

    kind: EventKind
    name: str
    details: tuple[str, ...] = ()
    rule: str = ""
    is_guess: bool = False
    caveat: str = ""


@dataclass
class Link:
    """Ids of one stage against those of the next.

    `events` is keyed by ids after, and `removals` by ids before. With `keeps_ids`, an id that is
    in neither `origins` nor `heirs` stands for itself.
    """

    keeps_ids: bool = True
    origins: dict[int, int | None] = field(default_factory=dict)
    heirs: dict[int, int | None] = field(default_factory=dict)
    replacements: dict[int, int] = field(default_factory=dict)
    events: dict[int, Event] = field(default_factory=dict)
    removals: dict[int, Event] = field(default_factory=dict)

    def origin(self, after: int) -> int | None:
        """The instruction that this one continues or was cloned from; None if it is new."""
        return self.origins.get(after, after if self.keeps_ids else None)

    def heir(self, before: int) -> int | None:
        """The instruction that continues this one; None if it is gone."""
        return self.heirs.get(before, before if self.keeps_ids else None)

    def forward(self, before: int) -> int | None:
        """Its heir, or else what took its place."""
        return self.heir(before) or self.replacements.get(before)

    def backward(self, after: int) -> int | None:
        """Its origin, or else what it took the place of."""
        replaced = (old for old, new in self.replacements.items() if new == after)
        return self.origin(after) or next(replaced, None)


class Placed(NamedTuple):
    record: InstructionRecord
    computation: ComputationRecord


class Index(Mapping[int, Placed]):
    """A snapshot's instructions by id. Few are ever looked up, so each is placed only then."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.computations = {each.id: each for each in snapshot.computations}
        self._records = {x.id: x for each in snapshot.computations for x in each.instructions}
        self._homes = {x.id: each for each in snapshot.computations for x in each.instructions}

    def __getitem__(self, number: int) -> Placed:
        return Placed(self._records[number], self._homes[number])

    def __contains__(self, number: object) -> bool:
        return number in self._records

    def __iter__(self) -> Iterator[int]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)


def names_in(placed: Mapping[int, Placed]) -> Callable[[int], str]:
    return lambda number: placed[number].record.name


def link_from_journal(
    before: Snapshot, after: Snapshot, changes: Sequence[Change], firings: Sequence[Firing]
) -> Link:
    old, new = Index(before), Index(after)
    link = Link()
    cloned_from: dict[int, int] = {}
    replaced_by: dict[int, int] = {}
    rules: dict[int, str] = {}
    last_rules: dict[int, str] = {}
    caveats: dict[int, str] = {}
    for change, rule, caveat in _with_rules(changes, firings):
        if caveat:
            caveats.setdefault(change.instruction, caveat)
        rules.setdefault(change.instruction, rule)
        last_rules[change.instruction] = rule
        if change.action is Action.ADDED and change.other:
            cloned_from[change.instruction] = cloned_from.get(change.other, change.other)
        elif change.action is Action.REPLACED:
            replaced_by[change.instruction] = change.other
    for number in rules:
        if number in new and number not in old:
            link.origins[number] = source if (source := cloned_from.get(number)) in old else None
        elif number in old and number not in new:
            link.heirs[number] = None
    for number, source in link.origins.items():
        if source in link.heirs and link.heirs[source] is None:
            link.heirs[source] = number
    for number, replacement in reversed(replaced_by.items()):
        # Later replacements come first, so one step reaches the end of a chain.
        replaced_by[number] = replacement if replacement in new else replaced_by.get(replacement, 0)
    link.replacements = {
        number: heir for number, heir in replaced_by.items() if number in old and heir in new
    }
    _describe(link, old, new, (number for number in rules if number in new), rules, last_rules)
    for events in (link.events, link.removals):
        for number in caveats.keys() & events.keys():
            events[number] = events[number]._replace(caveat=caveats[number])
    return link


def _with_rules(
    changes: Sequence[Change], firings: Iterable[Firing]
) -> Iterator[tuple[Change, str, str]]:
    """Each change with the rule and the caveat of its firing, if it is part of one."""
    start = 0
    for firing in firings:
        yield from ((change, firing.rule, firing.caveat) for change in changes[start : firing.end])
        start = firing.end
    yield from ((change, "", "") for change in changes[start:])


def link_from_matches(before: Module, after: Module, matching: Matching) -> Link:
    matches = matching.origins
    link = Link(keeps_ids=False, origins={new.id: old.id for new, old in matches.items()})
    link.heirs = dict.fromkeys(op.id for op in before.instructions())
    for new, old in matches.items():
        if link.heirs[old.id] is None or new.name == old.name:
            link.heirs[old.id] = new.id
    removed = [op for op in before.instructions() if link.heirs[op.id] is None]
    created = [op for op in after.instructions() if op not in matches]
    gone, made = _by_source(removed), _by_source(created)
    link.replacements = {gone[key].id: made[key].id for key in gone if key in made}
    bereft = {user for op in removed for user in op.users}
    bereft.update(each for op in removed if op.is_root for each in op.parent.parameters)
    for new, old in matches.items():
        if old not in bereft:
            continue
        places = [(old.parent.root, new.parent.root)] if old.is_parameter else []
        if len(old.operands) == len(new.operands):
            own = set(old.operands)  # one that only changed sides replaces nothing
            pairs = zip(old.operands, new.operands, strict=True)
            places += ((was, heir) for was, heir in pairs if matches.get(heir) not in own)
        link.replacements.update(
            (was.id, heir.id) for was, heir in places if link.heirs[was.id] is None
        )
    if (touched := [op.id for op in after.instructions() if not _is_kept(op, matches)]) or removed:
        _describe(link, Index(before.snapshot()), Index(after.snapshot()), touched, {}, {})
    for op in matching.guesses:
        if event := link.events.get(op.id):
            link.events[op.id] = event._replace(is_guess=True)
    return link


def _is_kept(new: Instruction, matches: Mapping[Instruction, Instruction]) -> bool:
    """A quick test that most instructions pass, and then need no description."""
    return (
        (old := matches.get(new)) is not None
        and (old.name, old.parent.name, old.shape) == (new.name, new.parent.name, new.shape)
        and (old.attribute_values, old.annotations) == (new.attribute_values, new.annotations)
        and old.operands == tuple(map(matches.get, new.operands))
        and not (old.control_predecessors or new.control_predecessors)
        and [each.name for each in old.called] == [each.name for each in new.called]
    )


def _by_source(instructions: Iterable[Instruction]) -> dict[Hashable, Instruction]:
    """Those that are alone with their opcode and metadata."""
    found: dict[Hashable, list[Instruction]] = defaultdict(list)
    for op in instructions:
        if op.metadata:
            found[type(op), op.metadata].append(op)
    return {key: ops[0] for key, ops in found.items() if len(ops) == 1}


def _describe(
    link: Link,
    old: Index,
    new: Index,
    touched: Iterable[int],
    rules: Mapping[int, str],
    last_rules: Mapping[int, str],
) -> None:
    details: tuple[str, ...]
    names = names_in(old), names_in(new)
    replaced = {heir: number for number, heir in link.replacements.items()}
    before, after = old.computations, new.computations
    earlier_names = _earlier_names(link, old, before, after)
    for number in touched:
        now, rule = new[number], rules.get(number, "")
        if (origin := link.origin(number)) is None:
            was = old.get(replaced.get(number, 0))
            details = (f"in place of %{was.record.name}",) if was else ()
            link.events[number] = Event("created", now.record.name, details, rule)
            continue
        then, is_clone = old[origin], link.heir(origin) != number
        has_moved = then.computation.name != earlier_names[now.computation.id]
        details = tuple(_relocation(then, now, is_clone, has_moved))
        details += tuple(edits(then.record, now.record))
        if not has_moved:
            details += tuple(rewirings(then.record, now.record, link.origin, *names))
            details += tuple(_new_callees(then.record, now.record, before, after, earlier_names))
        if details:
            link.events[number] = Event("changed", now.record.name, details, rule)
    for number, heir in link.heirs.items():
        if heir is None:
            successor = new.get(link.replacements.get(number, 0))
            details = (f"replaced by %{successor.record.name}",) if successor else ()
            name = old[number].record.name
            link.removals[number] = Event("removed", name, details, last_rules.get(number, ""))


def _earlier_names(
    link: Link,
    old: Mapping[int, Placed],
    before: Mapping[int, ComputationRecord],
    after: Mapping[int, ComputationRecord],
) -> dict[int, str]:
    """By the id of each later computation, its name before the pass.

    Without a journal, one with a new name counts as renamed if it continues the root and most
    instructions of one whose name is gone.
    """
    old_names, new_names = ({each.name for each in side.values()} for side in (before, after))

    def earlier_name(now: ComputationRecord) -> str:
        if link.keeps_ids and now.id in before:
            return before[now.id].name
        if now.name in old_names or (root := link.origin(now.root) or 0) not in old:
            return now.name
        was = old[root].computation
        origins = (old.get(link.origin(each.id) or 0) for each in now.instructions)
        shared = sum(each is not None and each.computation is was for each in origins)
        is_mostly_kept = 2 * shared > max(len(was.instructions), len(now.instructions))
        is_renamed = was.name not in new_names and was.root == root and is_mostly_kept
        return was.name if is_renamed else now.name

    return {number: earlier_name(each) for number, each in after.items()}


def _new_callees(
    was: InstructionRecord,
    now: InstructionRecord,
    before: Mapping[int, ComputationRecord],
    after: Mapping[int, ComputationRecord],
    earlier_names: Mapping[int, str],
) -> Iterator[str]:
    """How the computations that an instruction calls differ, beyond renaming."""
    if len(was.called) != len(now.called):
        yield f"{len(was.called)} called computations -> {len(now.called)}"
        return
    for gone, callee in zip(was.called, now.called, strict=True):
        if before[gone].name != earlier_names[callee]:
            yield f"calls %{before[gone].name} -> %{after[callee].name}"


def _relocation(was: Placed, now: Placed, is_clone: bool, has_moved: bool) -> Iterator[str]:
    if is_clone:
        yield f"cloned from %{was.record.name} into %{now.computation.name}"
        return
    if has_moved:
        yield f"moved from %{was.computation.name} into %{now.computation.name}"
    if was.record.name != now.record.name:
        yield f"renamed from %{was.record.name}"
