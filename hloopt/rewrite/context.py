"""What a running pass may ask of the run, or tell it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hloopt.ir import Instruction
from hloopt.trace import Note

if TYPE_CHECKING:
    from hloopt.machine import Cpu, Gpu, Machine


@dataclass
class PassContext:
    exact: bool = False
    disabled_rules: frozenset[str] = frozenset()
    """Each as PASS/RULE."""
    into_fusions: bool = False
    machine: Machine | None = None
    shortcuts: bool = True
    notes: dict[Note, None] = field(default_factory=dict)

    def for_a_pass(self, shortcuts: bool) -> PassContext:
        """The same settings, without notes."""
        own = self.exact, self.disabled_rules, self.into_fusions, self.machine
        return PassContext(*own, shortcuts)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[PassContext] = ContextVar("pass context")


def current_context() -> PassContext:
    return _current.get(None) or PassContext()


def is_exact() -> bool:
    """Whether this run forbids rewrites that can change a floating-point result."""
    return current_context().exact


def current_machine() -> Machine:
    """The CPU or GPU that this run compiles for. Without a platform, it is this machine's CPU."""
    return current_context().machine or current_cpu()


def current_cpu() -> Cpu:
    """For a pass that is meant for CPUs: the run's, or else this machine's."""
    from hloopt.machine import Cpu, host_cpu  # most runs ask for no machine

    machine = current_context().machine
    return machine if isinstance(machine, Cpu) else host_cpu()


def current_gpu() -> Gpu:
    """For a pass that is meant for GPUs: the run's, or else an H100."""
    from hloopt.machine import DEFAULT_GPU, GPUS, Gpu

    machine = current_context().machine
    return machine if isinstance(machine, Gpu) else GPUS[DEFAULT_GPU]


def takes_shortcuts() -> bool:
    """Whether this pass may change a value by more than rounding, as XLA's does."""
    context = current_context()
    return context.shortcuts and not context.exact


def shortcut(op: Instruction, caveat: str) -> bool:
    """Whether `op` may be rewritten in a way that can change a value, as `caveat` describes.

    If so, the next firing is marked with the caveat.
    """
    if takes_shortcuts():
        op.parent.module.journal.next_caveat = caveat
        return True
    decline(op, f"rewriting it can change a value: {caveat}")
    return False


def decline(op: Instruction | None, reason: str) -> None:
    """Record why the pass leaves `op` alone, or with None the whole module."""
    note = Note(reason, op.id, op.name) if op else Note(reason)
    current_context().notes[note] = None
