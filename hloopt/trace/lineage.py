"""Following an instruction through a trace."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from hloopt.ir import HloError, HloWarning, Module
from hloopt.ir.garbage import collection_paused
from hloopt.trace.descent import Descent, descents
from hloopt.trace.link import Event, Link, link_from_journal, link_from_matches
from hloopt.trace.matching import match_stages
from hloopt.trace.stage import Contents, Stage, Trace

# Keyed by stage, so that traces which share their first stages share this work too.
_links: WeakKeyDictionary[Stage, Link] = WeakKeyDictionary()
_descents: WeakKeyDictionary[Stage, dict[int, Descent]] = WeakKeyDictionary()
_readable: WeakSet[Contents] = WeakSet()


class Step(NamedTuple):
    """An event in an instruction's life, at a position of the trace, with its id there."""

    position: int
    instruction: int
    event: Event


class Lineage:
    """Identity across a trace's stages: exact where a stage has a journal, else by structure.

    Instructions are named by id, and each id belongs to the position given with it.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._in_use: tuple[Module, ...] = ()

    def link(self, position: int) -> Link:
        """From the stage before `position` to it."""
        stage = self.trace[position]
        if position == 0 or not stage.changed:
            return Link()
        if (link := _links.get(stage)) is None:
            with collection_paused():
                link = _links[stage] = self._make_link(position)
        return link

    def _make_link(self, position: int) -> Link:
        stage = self.trace[position]
        try:
            if stage.changes is not None:
                snapshots = self.trace[position - 1].contents.snapshot, stage.contents.snapshot
                return link_from_journal(*snapshots, stage.changes, stage.firings)
            after = stage.contents.module
        except HloError as error:
            # An empty link hands ids through, and the next stage is matched across the gap.
            warnings.warn(f"skipping stage {position}: {error}", HloWarning, stacklevel=1)
            return Link()
        if (before := self._last_readable(position - 1)) is None:
            return Link()
        self._in_use = before, after  # the next link needs one of them again
        return link_from_matches(before, after, match_stages(before, after))

    def descents(self, position: int) -> dict[int, Descent]:
        """For each collective that the stage created or enlarged, those that it replaces."""
        stage = self.trace[position]
        if stage not in _descents:
            with collection_paused():
                before, after = self._last_readable(position - 1), self._last_readable(position)
                link = self.link(position)
                _descents[stage] = descents(before, after, link) if before and after else {}
        return _descents[stage]

    def _earlier_ids(self, instruction: int, position: int) -> list[int]:
        """Its ids at the stages before, as far back as passes are known to have left it alone."""
        ids = [instruction]
        for stage in map(self.trace.__getitem__, range(position, 0, -1)):
            if not stage.changed:
                ids.append(ids[-1])
            elif stage not in _links and stage.left_alone and (same := stage.left_alone(ids[-1])):
                ids.append(same)
            else:
                break
        # Links pass over an unreadable stage, and so do not know its ids.
        while ids[-1] != instruction and not self._is_readable(position + 1 - len(ids)):
            ids.pop()
        return ids[1:]

    def _is_readable(self, position: int) -> bool:
        if (contents := self.trace[position].contents) not in _readable:
            with suppress(HloError):
                self._in_use = (contents.module,)
                _readable.add(contents)
        return contents in _readable

    def _last_readable(self, position: int) -> Module | None:
        for stage in reversed(self.trace[: position + 1]):
            try:
                return stage.contents.module
            except HloError:
                continue
        return None

    def follow(self, instruction: int, start: int, end: int) -> int | None:
        """Its id at `end`, or the id of what stands in its place there; None if nothing does."""
        current: int | None = instruction
        for position in range(start + 1, end + 1):
            current = current and self.link(position).forward(current)
        for position in range(start, end, -1):
            current = current and self.link(position).backward(current)
        return current

    def past(self, instruction: int, position: int) -> Iterator[Step]:
        """What happened to it up to `position`, latest first, back to its creation if any."""
        for at, current, event in self._backwards(instruction, position):
            if event:
                yield Step(at, current, event)

    def birth(self, instruction: int, position: int) -> tuple[int, int]:
        """The position of the stage that created it, or 0 for the input, and its id there."""
        *_, (at, first, _) = self._backwards(instruction, position)
        return at, first

    def identities(self, instruction: int, position: int) -> Iterator[tuple[int, int]]:
        """Its id at `position` and at each stage before, back to the one that created it."""
        return (each[:2] for each in self._backwards(instruction, position))

    def _backwards(
        self, instruction: int, position: int
    ) -> Iterator[tuple[int, int, Event | None]]:
        """Its id and its event, if it has one, at each stage back to its first."""
        while True:
            for earlier in self._earlier_ids(instruction, position):
                yield position, instruction, None
                position, instruction = position - 1, earlier
            link = self.link(position)
            yield position, instruction, link.events.get(instruction)
            if position == 0 or (origin := link.origin(instruction)) is None:
                return
            position, instruction = position - 1, origin

    def future(self, instruction: int, position: int) -> Iterator[Step]:
        """What happens to it after `position`, in order, up to its removal if any."""
        for at in range(position + 1, len(self.trace)):
            link = self.link(at)
            if (heir := link.heir(instruction)) is None:
                if event := link.removals.get(instruction):
                    yield Step(at, instruction, event)
                return
            instruction = heir
            if event := link.events.get(instruction):
                yield Step(at, instruction, event)
