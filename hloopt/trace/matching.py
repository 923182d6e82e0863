"""Finding, without a journal, which instruction of one module continues which of another."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from hloopt.ir import Computation, Fingerprints, Instruction, Module
from hloopt.ops import Fusion
from hloopt.trace.flat_view import FlatView
from hloopt.trace.names import family, is_made_afresh, is_named_after, stem

# How many candidates of one kind are weighed for an instruction; it keeps matching linear.
_CANDIDATES = 24
_ENOUGH = 2
"""The score of the same form and one more sign of identity, or of two strong signs."""
_CLEAR_LEAD = 0.5
"""More than all the tie-breakers together."""


class Matching(NamedTuple):
    """A pairing of two modules' instructions. `origins` has each later instruction that is not new,
    with the one that it continues or was cloned from. `guesses` are the later ones, new or not, for
    which the evidence is weak."""

    origins: dict[Instruction, Instruction]
    guesses: set[Instruction]


def match_stages(before: Module, after: Module) -> Matching:
    """For two stages of one compilation, where a name that survives is the same instruction."""
    matcher = _Matcher(before, after, allow_clones=True)
    matcher.pair_by_name()
    return matcher.finish()


def match_modules(before: Module, after: Module, fingerprints: Fingerprints) -> Matching:
    """For unrelated modules: one to one, with names only breaking ties."""
    matcher = _Matcher(before, after, allow_clones=False)
    matcher.pair_identical_computations(fingerprints)
    return matcher.finish()


class _Matcher:
    def __init__(self, before: Module, after: Module, allow_clones: bool) -> None:
        self._before, self._after = FlatView(before), FlatView(after)
        self._allow_clones = allow_clones
        self._origins: dict[Instruction, Instruction] = {}
        self._heirs: dict[Instruction, Instruction] = {}
        self._survivors: set[Instruction] = set()
        self._guesses: set[Instruction] = set()
        self._lasting = {each.name for each in self._before.computations}
        self._lasting &= {each.name for each in self._after.computations}
        """The names of the computations that both modules have."""
        self._alike: dict[Hashable, deque[Instruction]] = defaultdict(deque)
        self._twins: dict[Hashable, list[Instruction]] = defaultdict(list)

    def _pair(self, old: Instruction, new: Instruction, is_guess: bool = False) -> None:
        self._origins[new] = old
        self._heirs.setdefault(old, new)
        if is_guess:
            self._guesses.add(new)

    def pair_by_name(self) -> None:
        by_name: dict[str, Instruction | None] = {}
        for op in self._before.order:
            by_name[op.name] = None if op.name in by_name else op
        is_unique = len(by_name) == len(self._before.order)
        by_place = {} if is_unique else {(x.parent.name, x.name): x for x in self._before.order}
        for new in self._after.order:
            old = by_name.get(new.name) or by_place.get((new.parent.name, new.name))
            if old and type(old) is type(new):
                self._pair(old, new)
        self._survivors = set(self._heirs)

    def pair_identical_computations(self, fingerprints: Fingerprints) -> None:
        """Shared reducers pair here. Fused bodies wait for their fusions, which tell them apart."""
        unpaired: dict[Hashable, deque[Computation]] = defaultdict(deque)
        for old in self._before.computations:
            if not old.is_fused:
                unpaired[fingerprints[old], old.is_entry].append(old)
        for new in self._after.computations:
            if not new.is_fused and (twins := unpaired[fingerprints[new], new.is_entry]):
                self._pair_equal_members(twins.popleft(), new, fingerprints)
        self._pair_equal_members(self._before.module.entry, self._after.module.entry, fingerprints)

    def _pair_equal_members(
        self, old: Computation, new: Computation, fingerprints: Fingerprints
    ) -> None:
        whole = fingerprints[old] == fingerprints[new]
        unpaired: dict[int, deque[Instruction]] = defaultdict(deque)
        for op in old.post_order():
            if op not in self._heirs and (whole or op.is_parameter):
                unpaired[fingerprints[op]].append(op)
        for op in new.post_order():
            if twins := unpaired.get(fingerprints[op]):
                self._pair(twin := twins.popleft(), op)
                if isinstance(op, Fusion):
                    self._pair_equal_members(twin.called[0], op.body, fingerprints)

    def finish(self) -> Matching:
        pending = [op for op in self._after.order if op not in self._origins]
        if not pending:
            return Matching(self._origins, set())
        self._index_candidates(pending)
        self._pair_ends(self._before.module.entry, self._after.module.entry, is_guess=False)
        readers = self._readers_of(pending)
        # What one direction settles is evidence for the other.
        for with_leaves in (False, True):
            self._from_operands(op for op in pending if with_leaves or not self._after.is_leaf(op))
            self._from_users(readers)
        return Matching(self._origins, set(filter(self._is_doubtful, pending)))

    def _index_candidates(self, pending: Sequence[Instruction]) -> None:
        shapes = {(type(op), op.shape.plain) for op in pending}
        stems = {(type(op), stem(op)) for op in pending if stem(op) != op.opcode}
        for old in self._before.order:
            if (type(old), old.shape.plain) in shapes or (type(old), stem(old)) in stems:
                for key in self._likeness_keys(self._before, old):
                    self._alike[key].append(old)
                if old.operands:
                    self._twins[self._twin_key(self._before, old, lambda op: op)].append(old)

    def _is_doubtful(self, new: Instruction) -> bool:
        if (old := self._origins.get(new)) is None:
            alike = self._alike.get((self._after.form(new), stem(new)), ())
            gone = (each for each in islice(alike, _CANDIDATES) if each not in self._heirs)
            return any(not {each.parent.name, new.parent.name} <= self._lasting for each in gone)
        if is_named_after(new, old):
            return False
        # Renaming in place looks just like replacing with an equal instruction.
        stays = new.parent.name == old.parent.name and not new.parent.is_fused
        return new in self._guesses or (stays and not isinstance(new, Fusion))

    def _likeness_keys(self, side: FlatView, op: Instruction) -> Iterator[Hashable]:
        form, source = side.form(op), side.source(op)
        if side.is_leaf(op):
            yield side.leaf_value(op), source
        yield form, source
        yield form, stem(op)
        yield form, family(op)
        if self._allow_clones and source.op_name:
            yield type(op), stem(op), source

    @staticmethod
    def _twin_key(
        side: FlatView, op: Instruction, as_old: Callable[[Instruction], Instruction | None]
    ) -> Hashable:
        """Equal where two instructions do the same to the same values."""
        inputs = (
            side.leaf_value(each) if side.is_leaf(each) else as_old(each)
            for each in side.operands(op)
        )
        return side.form(op), *inputs

    def _from_operands(self, pending: Iterable[Instruction]) -> None:
        for new in pending:
            if new in self._origins or self._after.is_plumbing(new):
                continue
            scores = {old: self._score(old, new) for old in self._candidates(new)}
            best = max(scores, key=scores.__getitem__, default=None)
            if best and (score := scores.pop(best)) >= _ENOUGH:
                rivals = (each for old, each in scores.items() if not is_named_after(new, old))
                is_close = score - max(rivals, default=0) < _CLEAR_LEAD
                self._pair(best, new, is_guess=is_close or not self._is_evident(best, new))

    def _is_evident(self, old: Instruction, new: Instruction) -> bool:
        """By its name or a source that no other has; or it reads no guess, and has the same
        source or the same inputs."""
        is_in_copy = old.parent.name in new.parent.name != old.parent.name  # as %wide.body.clone
        if is_named_after(new, old) or (is_in_copy and stem(old) == stem(new)):
            return True
        source = self._after.source(new)
        if source.frame and list(islice(self._alike[self._after.form(new), source], 2)) == [old]:
            return True
        operands = self._after.operands(new)
        anchors = [op for op in operands if not self._after.is_leaf(op)]
        if not self._guesses.isdisjoint(anchors):
            return False
        if source.continues(self._before.source(old)):
            return True
        return bool(anchors) and all(map(self._same_input, self._before.operands(old), operands))

    def _candidates(self, new: Instruction) -> Iterable[Instruction]:
        twins = self._twins.get(self._twin_key(self._after, new, self._origins.get), [])
        if len(twins) <= _CANDIDATES and (free := [op for op in twins if op not in self._heirs]):
            return free  # nothing else can score as high
        found = twins[:_CANDIDATES]
        for operand in self._after.operands(new)[:_CANDIDATES]:
            if (origin := self._origins.get(operand)) and not self._before.is_leaf(origin):
                users = islice(self._before.users(origin), _CANDIDATES * 8)
                found += islice((user for user in users if type(user) is type(new)), _CANDIDATES)
        for key in self._likeness_keys(self._after, new):
            alike = self._alike.get(key, deque())
            while len(alike) > 1 and alike[0] in self._heirs:
                alike.popleft()  # the last stays, as the source of further clones
            found += islice(alike, _CANDIDATES)
        return dict.fromkeys(found)

    def _same_form(self, old: Instruction, new: Instruction) -> bool:
        return self._before.form(old) == self._after.form(new)

    def _same_input(self, old: Instruction, new: Instruction) -> bool:
        if (origin := self._origins.get(new)) is old:
            return True
        if origin and old in self._before.receivers.get(origin, ())[:_CANDIDATES]:
            return True  # the call was inlined
        before, after = self._before, self._after
        return after.is_leaf(new) and after.leaf_value(new) == before.leaf_value(old)

    def _may_pair(self, old: Instruction, new: Instruction) -> bool:
        """An instruction has several heirs only where it was copied to another computation."""
        if type(old) is not type(new) or (self._allow_clones and is_made_afresh(new, old)):
            return False
        if old not in self._heirs:
            return True
        moved = new.parent.name != old.parent.name
        return self._allow_clones and moved and self._same_form(old, new)

    def _may_change_form(self, old: Instruction, new: Instruction) -> bool:
        """In one compilation, only a clone does: it has a name of the user's, and its source."""
        if new.is_parameter or not self._allow_clones:
            return True
        is_named_alike = stem(old) == stem(new) != new.opcode
        return is_named_alike and self._after.source(new) == self._before.source(old)

    def _score(self, old: Instruction, new: Instruction) -> float:
        if not self._may_pair(old, new) or self._before.is_plumbing(old):
            return 0
        same_form = self._same_form(old, new)
        if not (same_form or self._may_change_form(old, new)):
            return 0
        ours, theirs = self._after.operands(new), self._before.operands(old)
        agreeing = sum(map(self._same_input, theirs, ours))
        same_inputs = agreeing / max(len(ours), len(theirs), 1)
        is_in_new_computation = new.parent.name not in self._lasting
        if old in self._survivors and not is_in_new_computation and same_inputs < 1:
            return 0
        old_source, source = self._before.source(old), self._after.source(new)
        same_source = source.continues(old_source)
        same_stem = stem(old) == stem(new)
        if not same_form and self._allow_clones and source.op_name:
            return _ENOUGH + same_inputs  # as a shard of it, whose inputs are new
        if not same_form:
            return _ENOUGH * (same_inputs > 0 and (same_source or same_stem))
        is_copied_body = is_in_new_computation and same_stem and self._allow_clones
        is_clone = is_named_after(new, old) and self._allow_clones
        signs = 4 * same_inputs + 4 * is_clone + 2 * same_source + is_copied_body
        ties = (
            (old.shape is new.shape) + (old not in self._heirs) + same_stem + (source == old_source)
        )
        return 1 + signs + (ties + (old.name == new.name)) / 10

    def _readers_of(self, pending: Sequence[Instruction]) -> list[Instruction]:
        """Those that read one of `pending`, or call a computation that it begins or ends."""
        found = {user for op in pending for user in (*op.users, *self._after.users(op))}
        bodies = {op.parent for op in pending if op.is_parameter or op.is_root}
        found.update(caller for body in bodies for caller in body.callers)
        return sorted(found, key=self._after.places.__getitem__)

    def _from_users(self, readers: Sequence[Instruction]) -> None:
        for new in reversed(readers):
            if (old := self._origins.get(new)) is None:
                continue
            is_guess = new in self._guesses
            for theirs, ours in zip(old.called, new.called, strict=False):
                self._pair_ends(theirs, ours, is_guess)
            if len(old.operands) == len(new.operands):
                values = zip(self._before.operands(old), self._after.operands(new), strict=True)
                for their, our in (*values, *zip(old.operands, new.operands, strict=True)):
                    if not self._after.is_plumbing(our):
                        self._pair_in_place(their, our, is_guess)

    def _pair_ends(self, old: Computation, new: Computation, is_guess: bool) -> None:
        """A fusion's parameters come in any order, so their values count first."""
        by_value = {self._before.value(op): op for op in old.parameters}
        for our in filter(self._after.is_plumbing, new.parameters):
            if their := by_value.get(self._origins.get(self._after.value(our), our)):
                self._pair_in_place(their, our, is_guess)
        for their, our in zip(old.parameters, new.parameters, strict=False):
            self._pair_in_place(their, our, is_guess)
        self._pair_in_place(old.root, new.root, is_guess)

    def _pair_in_place(self, old: Instruction, new: Instruction, is_guess: bool) -> None:
        """Pair two instructions that play the same part, if they are alike enough."""
        if origin := self._origins.get(new):
            if origin is old and not is_guess:
                self._guesses.discard(new)
        elif self._may_pair(old, new) and (
            self._same_form(old, new) or self._may_change_form(old, new)
        ):
            self._pair(old, new, is_guess)
