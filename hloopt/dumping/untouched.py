"""The instructions that a pass of XLA's left alone, found in two files without parsing either."""

import re
import sys
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

from hloopt.dumping.stage_files import read_text, without_metadata
from hloopt.ir import HloError
from hloopt.ir.instruction import next_id
from hloopt.text.names import are_unique

_HEADING = re.compile(r"\n(?:ENTRY )?%([\w.-]+) [^\n]*\{(?=\n)")
_LINE = re.compile(r"\n  (?:ROOT )?%([\w.-]+) = (.*)")
_OPCODE = re.compile(r" ([a-z][\w-]*)\(")
_ELIDED = "constant({...})"

_Lines = dict[str, dict[str, str]]
"""What follows each instruction's name, by the names of its computation and itself."""


class FileIds:
    """The ids of one file's instructions, which can be given out before it is parsed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.places: dict[int, tuple[str, str]] = {}
        self._ids: dict[tuple[str, str], int] = defaultdict(next_id)

    def id_of(self, computation: str, name: str) -> int:
        number = self._ids[place := (computation, name)]
        self.places[number] = place
        return number


class Untouched:
    """Those whose line is the same in both files, but for its metadata."""

    def __init__(self, before: FileIds, after: FileIds) -> None:
        self._before, self._after = before, after

    def earlier_id(self, instruction: int) -> int | None:
        computation, name = self._after.places.get(instruction, ("", ""))
        if name in self._names.get(computation, ()):
            return self._before.id_of(computation, name)
        return None

    @cached_property
    def _names(self) -> dict[str, frozenset[str]]:
        try:
            after, before = _lines_of(self._after), _lines_of(self._before)
        except HloError:
            return {}
        return {name: _kept(before[name], after[name]) for name in after.keys() & before.keys()}


def _kept(before: dict[str, str], after: dict[str, str]) -> frozenset[str]:
    kept = {name for name, text in after.items() if before.get(name) == text}
    for name in (before.keys() & after.keys()) - kept:
        if _opcode(before[name]) != _opcode(after[name]):
            return frozenset()  # it is another instruction, so its users have changed too
        if without_metadata(before[name]) == without_metadata(after[name]):
            kept.add(name)
    return frozenset(sys.intern(name) for name in kept if _ELIDED not in after[name])


def _opcode(text: str) -> str | None:
    return (found := _OPCODE.search(text)) and found[1]


@lru_cache(maxsize=2)  # a walk through the stages needs each file twice in a row
def _lines_of(file: FileIds) -> _Lines:
    """Nothing if the parser would give some instruction or computation another name."""
    _, *parts = _HEADING.split(read_text(file.path))
    found = [_LINE.findall(body) for body in parts[1::2]]
    if not (are_unique(parts[::2]) and are_unique([name for each in found for name, _ in each])):
        return {}
    return dict(zip(parts[::2], map(dict, found), strict=True))
