"""The record that mutators keep of every change to a module."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple


class Action(Enum):
    ADDED = "added"
    """`other` is the instruction it is a clone of, or 0."""
    REMOVED = "removed"
    REPLACED = "replaced"
    """`other` took over its uses."""
    EDITED = "edited"
    """Its name, shape, attributes, callees or annotations changed."""
    REWIRED = "rewired"
    """Its operands or control edges changed."""
    COMPUTATION = "computation"
    """The computation came or went, or its name, root or order changed."""
    MODULE = "module"
    """The module's header changed."""


# Looking up an enum's member is slow, and every mutation needs one.
ADDED, REMOVED, REPLACED, EDITED, REWIRED, COMPUTATION, MODULE = Action


class Change(NamedTuple):
    """One mutation. It holds ids, which stay the same from stage to stage."""

    action: Action
    computation: int = 0
    instruction: int = 0
    other: int = 0


class Firing(NamedTuple):
    """One named rewrite: the changes after the previous firing's `end`, up to its own.

    `caveat` says how it can change a value by more than rounding, and is empty if it cannot.
    """

    rule: str
    instruction: int
    instruction_name: str
    replacement: int
    end: int
    caveat: str = ""


class Journal:
    """The changes and firings since the runner last took them."""

    def __init__(self) -> None:
        self.changes: list[Change] = []
        self.firings: list[Firing] = []
        self.on_change: Callable[[Change], None] | None = None
        self.on_firing: Callable[[Firing], None] | None = None
        self.next_caveat = ""

    def fire(self, rule: str, instruction: int, name: str, replacement: int = 0) -> None:
        fields = rule, instruction, name, replacement, len(self.changes), self.next_caveat
        firing = tuple.__new__(Firing, fields)
        self.next_caveat = ""
        self.firings.append(firing)
        if self.on_firing:
            self.on_firing(firing)

    def take(self) -> tuple[tuple[Change, ...], tuple[Firing, ...]]:
        taken = tuple(self.changes), tuple(self.firings)
        self.changes.clear()
        self.firings.clear()
        self.next_caveat = ""
        return taken
