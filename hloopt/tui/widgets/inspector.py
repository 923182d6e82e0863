"""What is known about the instruction under the cursor, or else about the stage."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import PurePath

from rich.style import Style
from rich.text import Text
from textual import events
from textual.strip import Strip

from hloopt.analysis import Cost
from hloopt.export.units import byte_text, flops_text
from hloopt.ir import Frame, counted
from hloopt.ir.snapshot import InstructionRecord
from hloopt.tools.why import Story
from hloopt.trace import Stage, Trace
from hloopt.trace.lineage import Step
from hloopt.trace.replay import Replay
from hloopt.tui import palette
from hloopt.tui.model.facts import Facts, pass_summary, rule_doc, told
from hloopt.tui.model.listing import opcode_of
from hloopt.tui.palette import clipped
from hloopt.tui.widgets.bars import run_clicked, runs
from hloopt.tui.widgets.lines import Scroller, strip_of

Entry = tuple[str, Text]
"""A label and a value. A run of entries with one label shows it once."""

_LABEL_WIDTH = 9
_SHOWN = 12
_LONGEST = 240


class Inspector(Scroller):
    BORDER_TITLE = "Inspector"

    def __init__(self) -> None:
        super().__init__()
        self._entries: Sequence[Entry] = ()
        self._lines: list[Text] = []

    def show(self, title: str, entries: Sequence[Entry]) -> None:
        self.border_title = Text(palette.printable(title))
        self._entries = entries
        self.resized()

    def resized(self) -> None:
        width = max(self.scrollable_content_region.width - _LABEL_WIDTH, 10)
        self._lines = [
            Text.assemble((("" if row else label).ljust(_LABEL_WIDTH), palette.MUTED), line)
            for label, run in groupby(self._entries, itemgetter(0))
            for row, line in enumerate(
                line for _, value in run for line in value.wrap(self.app.console, width)
            )
        ]
        self.border_subtitle = "i shows all" if len(self._lines) > self.size.height else None
        self.set_height(len(self._lines))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        row = self.scroll_offset.y + y
        line = self._lines[row] if row < len(self._lines) else Text()
        return strip_of(self, line, self.scrollable_content_region.width)

    async def on_click(self, event: events.Click) -> None:
        await run_clicked(self, event)


def _text(value: str, style: Style = palette.PLAIN) -> Text:
    return Text.assemble((clipped(value, _LONGEST), style))


def stage_entries(stage: Stage, replay: Replay | None = None) -> Iterator[Entry]:
    yield from replay_entries(replay)
    fired, notes = (
        (replay and replay.own) or stage,
        (*replay.logged, *replay.notes) if replay else stage.notes,
    )
    if summary := pass_summary(stage):
        yield "pass", _text(summary)
    if stage.path:
        yield "in", _text(" / ".join(scope.name for scope in stage.path))
    if stage.follows_gap:
        yield (
            "gap",
            _text("passes before it were not dumped, and their changes show here", palette.NOTABLE),
        )
    for rule, caveat in fired.caveats.items():
        yield "caveat", _text(f"{rule} can change a value: {caveat}", palette.NOTABLE)
    for rule, count in fired.rule_counts.most_common():
        yield "fired", _text(rule, palette.OPCODE).append(f" {count:,}x")
    for note in notes[:_SHOWN]:
        subject = f"%{note.instruction_name}: " if note.instruction else ""
        yield "declined", _text(subject + note.reason)
    yield "", _text("Move the cursor to an instruction to inspect it.", palette.FAINT)


def replay_entries(replay: Replay | None) -> Iterator[Entry]:
    if replay:
        yield "replay", _text(replay.remark, palette.PLAIN if replay.own else palette.NOTABLE)


def instruction_entries(facts: Facts, trace: Trace, position: int) -> Iterator[Entry]:
    """The most wanted first: a small screen has room for seven lines."""
    op, story = facts.op, facts.story
    if facts.position != position:
        yield "note", _text(f"not here; as in stage {facts.position}", palette.NOTABLE)
    size = sum(leaf.padded_byte_size for _, leaf in op.shape.leaves())
    yield "shape", _text(str(op.shape), palette.SHAPE).append(f"  {byte_text(size)}")
    if facts.cost:
        yield "cost", _text(_cost(facts.cost))
        yield from (("cost", _text(each, palette.NOTABLE)) for each in facts.uncounted)
    if story:
        yield from _maker(story, trace)
        causes = (each for each in story.reasons if each.is_cause)
        yield from (("because", _text(f"{each.author}: {each.text}")) for each in causes)
        for origin in story.origins:
            made_for = f" for a {origin.made_for_opcode}" if origin.made_for else ""
            yield "began as", _text(f"%{origin.name}, by {origin.created_by}{made_for}")
        yield from (("cause", _text(cause)) for cause in story.causes)
        yield from (("sharding", _text(route)) for route in facts.routes)
        caveats = dict.fromkeys(step.event.caveat for step in story.steps if step.event.caveat)
        yield from (("caveat", _text(caveat, palette.NOTABLE)) for caveat in caveats)
    else:
        yield "made by", _text("… matching stages", palette.FAINT)
    if frame := facts.source.frame:
        place = _text(f"{PurePath(frame.file).name}:{frame.line}", palette.STRING)
        function = _text(f" {_function(frame)}", palette.MUTED)
        yield "source", Text.assemble(place, function, no_wrap=True, overflow="ellipsis")
    for label, others in ("operands", facts.operands), ("users", facts.users):
        if others:
            yield label, _names(others, facts.position)
    if story:
        yield from (("history", _step(step, trace, position)) for step in story.steps)
        declined = (each for each in story.reasons if not each.is_cause)
        yield from (("declined", _text(f"{each.author}: {each.text}")) for each in declined)
    if facts.source_text:
        yield "code", _text(facts.source_text)
    yield "in", _text(f"%{facts.computation}")
    told_of = {"scope": facts.source.scope, "phase": facts.source.phase}
    yield from ((label, _text(text)) for label, text in told_of.items() if text)
    if facts.source.op_name:
        yield "op name", _text(facts.source.op_name)
    for frame in facts.source.stack:
        yield "stack", _text(f"{frame} {_function(frame)}", palette.MUTED)


def _cost(cost: Cost) -> str:
    parts = [f"{byte_text(cost.bytes_accessed)} moved"]
    if cost.flops or not cost.transcendentals:
        parts.insert(0, flops_text(cost.flops))
    if cost.transcendentals:
        parts.append(counted(cost.transcendentals, "transcendental"))
    return ", ".join(parts)


def _function(frame: Frame) -> str:
    return frame.function.rpartition("<locals>.")[2]


def instruction_title(op: InstructionRecord) -> str:
    return f"%{op.name} = {opcode_of(op)}"


def _maker(story: Story, trace: Trace) -> Iterator[Entry]:
    if (step := story.creation) is None:
        yield "made by", _text("no pass: it is in the input")
        return
    yield "made by", _author(step, trace)
    if doc := rule_doc(trace[step.position], step.event.rule):
        yield "made by", _text(doc, Style(italic=True))


def _author(step: Step, trace: Trace) -> Text:
    stage = trace[step.position]
    name = "/".join(filter(None, (stage.name, step.event.rule)))
    text = Text.assemble((f"{step.position} ", palette.MUTED), _text(name, palette.OPCODE))
    text.stylize(runs(f"visit({step.position})"))
    text.append(" replayed" * bool(step.event.rule and stage.replayer), palette.MUTED)
    return text.append(" or a pass that was not dumped" * stage.follows_gap, palette.MUTED)


def _step(step: Step, trace: Trace, position: int) -> Text:
    style = palette.NOTABLE if step.position == position else palette.PLAIN
    return _author(step, trace).append(" ") + _text(told(step.event), style)


def _names(ops: Sequence[InstructionRecord], position: int) -> Text:
    names = Text(" ").join(
        _text(f"%{op.name}", palette.NAME + runs(f"point({position}, {op.id}, {op.name!r})"))
        for op in ops[:_SHOWN]
    )
    more = len(ops) - _SHOWN
    return names.append(f" and {more:,} more" if more > 0 else "", palette.MUTED)
