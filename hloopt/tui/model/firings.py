"""A pass taken apart: a stage for each of its firings, a window of them at a time."""

from dataclasses import replace

from hloopt.ir import HloError
from hloopt.ir.journal import Action, Change
from hloopt.trace import Contents, Scope, Stage, Trace
from hloopt.trace.link import Index
from hloopt.tui.model.version import Firings, Version

WINDOW = 40


def first_firing(stage: Stage, instruction: int) -> int:
    """The number of the first firing that touched this instruction, or 0."""
    touches = (at for at, each in enumerate(stage.changes or ()) if each.instruction == instruction)
    touch = next(touches, 0)
    return next((number for number, each in enumerate(stage.firings) if each.end > touch), 0)


def open_firing(version: Version, position: int, number: int) -> tuple[Version, int]:
    """A version that has the stage's firing of that number, and the firing's position in it."""
    whole, previous = version.trace[position].explained, version.trace[position - 1]
    first = number - number % WINDOW
    window = range(first, min(first + WINDOW, len(whole.firings)))
    start, *fired = version.producer.settings.firings(previous.module, whole, window)
    if len(fired) <= number - first:
        raise HloError(f"{whole.name} fires less often now than when this stage was made")
    path = (*whole.path, Scope(whole.name, -1))
    stages = [*version.trace[:position]]
    if first:
        changes = _changes_between(previous.contents, start.contents)
        stages.append(
            Stage(whole.name, start.contents, path, True, f"firings 1-{first}", None, changes)
        )
    firings = Firings(version, position, window, len(stages))
    for stage in fired:
        stages.append(replace(stage, path=path, call=stage.call if stage.error else _label(stage)))
    fork = position - 1 if version.fork is None else min(version.fork, position - 1)
    opened = Version(
        version.producer, Trace(tuple(stages)), fork, (), len(stages) - 1, firings=firings
    )
    return opened, firings.start + number - first


def _label(stage: Stage) -> str:
    (firing,) = stage.firings
    return f"{firing.rule} %{firing.instruction_name}"


def _changes_between(before: Contents, after: Contents) -> tuple[Change, ...]:
    """A journal for the firings before the window, which names each instruction they touched."""
    old, new = Index(before.snapshot), Index(after.snapshot)
    return tuple(
        Change(Action.EDITED, instruction=number)
        for number in {**old, **new}
        if number not in old or number not in new or old[number].record is not new[number].record
    )
