"""What became of one line of the user's program."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hloopt.analysis.cost import first_few
from hloopt.ir import Frame, HloError, Instruction, Module, SourceInfo, SourceMap
from hloopt.tools.tables import NO_LINES, Column, Table
from hloopt.tools.top import Costs, TopRow, instruction_table, row_summary
from hloopt.tools.why import Story, story_of
from hloopt.trace import INPUT
from hloopt.trace.lineage import Lineage
from hloopt.trace.summary import blame

_LINE = re.compile(r"(.+):(\d{1,9})")


class LineStory(NamedTuple):
    """A line's costs in the last stage, and the stories of its costliest instructions there.

    If that has nothing of it, they are the input's instructions. `calls` says that the line makes
    none itself, and that these are of what it calls.
    """

    line: str
    row: TopRow
    ops: Sequence[Instruction]
    stories: Sequence[Story]
    calls: bool

    @property
    def is_gone(self) -> bool:
        return any(story.position < len(story.lineage.trace) - 1 for story in self.stories)


def names_a_line(name: str) -> bool:
    return _LINE.fullmatch(name) is not None


def why_line(lineage: Lineage, costs: Costs, wanted: str, limit: int | None) -> LineStory:
    """`costs` are the last stage's. `wanted` is `file:line`, with any end of the file's path."""
    last, modules = len(lineage.trace) - 1, [costs.module]
    if last:
        modules.append(lineage.trace[0].contents.module)
    maps = [SourceMap(module, infer=False) for module in modules]
    stated = [
        {op: sources.of(op) for op in module.instructions()}
        for module, sources in zip(modules, maps, strict=True)
    ]
    infos = {part.source for part in costs.parts}.union(*(each.values() for each in stated))
    file, number = _resolve(wanted, {frame for info in infos for frame in info.stack}, costs.module)

    def is_it(frame: Frame | None) -> bool:
        return frame is not None and frame[:2] == (file, number)

    calls = not any(is_it(info.frame) for info in infos)

    def matches(info: SourceInfo) -> bool:
        return any(map(is_it, info.stack)) if calls else is_it(info.frame)

    row = TopRow(None, [part for part in costs.parts if matches(part.source)], costs)
    position, ops = last, [*row.instructions] or _matching(stated[0].items(), matches)
    if not ops:
        position, ops = 0, _matching(stated[-1].items(), matches)
    stories = [story_of(lineage, position, op) for op in ops[:limit]]
    return LineStory(f"{file}:{number}", row, ops, stories, calls)


def _matching(
    stated: Iterable[tuple[Instruction, SourceInfo]], matches: Callable[[SourceInfo], bool]
) -> list[Instruction]:
    return [op for op, info in stated if matches(info) and not op.is_parameter]


def _resolve(wanted: str, frames: set[Frame], module: Module) -> tuple[str, int]:
    found = _LINE.fullmatch(wanted)
    assert found
    if not frames:
        raise HloError(NO_LINES)
    given, number = _parts(found[1]), int(found[2])
    known = sorted({frame.file for frame in frames})
    files = [file for file in known if _parts(file) == given] or [
        file for file in known if all(a == b for a, b in zip(_parts(file), given, strict=False))
    ]
    if not files:
        raise HloError(f"{module.name} has nothing of {found[1]}; it has {first_few(known)}")
    lines = {frame[:2] for frame in frames if frame.file in files}
    if not (exact := sorted(each for each in lines if each[1] == number)):
        near = sorted(sorted({line for _, line in lines}, key=lambda x: abs(x - number))[:2])
        listed = " and ".join(map(str, near))
        raise HloError(f"{module.name} has nothing of {wanted}; the nearest lines: {listed}")
    if len(exact) > 1:
        raise HloError(f"'{wanted}' could be in {first_few([file for file, _ in exact])}")
    return exact[0]


def _parts(path: str) -> list[str]:
    """From the file's name outwards."""
    return [part for part in re.split(r"[/\\]", path)[::-1] if part not in ("", ".")]


def line_table(story: LineStory) -> Table:
    ops = [each.op for each in story.stories]
    table = instruction_table(story.row.costs, ops, story.row.instructions)
    fate = _remover if story.is_gone else maker_text
    rows = [
        row._replace(cells=[*row.cells, fate(each)])
        for row, each in zip(table.rows, story.stories, strict=True)
    ]
    columns = [*table.columns, Column("removed by" if story.is_gone else "created by")]
    summary = "nothing of it is left in the last stage" if story.is_gone else row_summary(story.row)
    more = len(story.ops) - len(ops)
    notes = [f"--top 0 lists {more:,} more"] * bool(more)
    return Table(
        f"{story.line}{', with all that it calls' * story.calls}: {summary}", columns, rows, notes
    )


def maker_text(story: Story) -> str:
    """A collective's maker is that of the first ones that it takes the place of."""
    trace = story.lineage.trace
    own = blame(trace[story.creation.position]) if story.creation else INPUT
    first = [
        *dict.fromkeys(blame(trace[x.position]) if x.position else INPUT for x in story.origins)
    ]
    if first and first != [own]:
        return f"{', '.join(first)}, then {own}"
    return own if story.creation else "(part of the input)"


def _remover(story: Story) -> str:
    steps = (step for step in story.steps if step.event.kind == "removed")
    return next((blame(story.lineage.trace[step.position]) for step in steps), "(lost its line)")
