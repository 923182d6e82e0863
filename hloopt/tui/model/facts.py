"""What the inspector knows about an instruction or a stage."""

from contextlib import suppress
from typing import NamedTuple

from hloopt.analysis import Cost, cost, uncounted
from hloopt.ir import HloError, SourceInfo, source_info
from hloopt.ir.snapshot import InstructionRecord
from hloopt.rewrite import find_pass, find_rule
from hloopt.tools.tables import code_at
from hloopt.tools.why import Story, story_of
from hloopt.trace import Stage
from hloopt.trace.lineage import Lineage, Step
from hloopt.trace.link import Event
from hloopt.tui.model.listing import Listing
from hloopt.tui.model.session import Anchor


class Facts(NamedTuple):
    """What the inspector says of an instruction.

    `story` is None until the whole trace has been linked.
    """

    op: InstructionRecord
    position: int
    cost: Cost | None
    operands: list[InstructionRecord]
    users: list[InstructionRecord]
    computation: str
    source: SourceInfo
    source_text: str
    story: Story | None = None
    uncounted: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()


def facts_about(
    listing: Listing,
    op: InstructionRecord,
    position: int,
    lineage: Lineage | None,
    replays: bool = False,
) -> Facts:
    live = listing.revive(op)
    work, left_out = None, tuple[str, ...]()
    with suppress(HloError, ValueError, IndexError):  # a failed pass may leave anything behind
        work, left_out = cost(live), tuple(uncounted(live))
    story = story_of(lineage, position, live, replays) if lineage else None
    source = story.source if story else source_info(live)
    neighbours = listing.operands(op), listing.users(op)
    home = listing.block_of(op).record.name
    text = code_at(source.frame)
    routes = tuple(map(str, story.routes)) if story else ()  # too slow to find while drawing
    return Facts(op, position, work, *neighbours, home, source, text, story, left_out, routes)


def next_touch(lineage: Lineage, anchor: Anchor, position: int, direction: int) -> Step | None:
    """The nearest stage beyond `position` that makes, changes or removes the instruction."""
    number = lineage.follow(anchor.id, anchor.position, position)
    start = (number, position) if number else (anchor.id, anchor.position)
    steps = (*reversed([*lineage.past(*start)]), *lineage.future(*start))[::direction]
    return next((step for step in steps if (step.position - position) * direction > 0), None)


def told(event: Event) -> str:
    what = () if event.kind == "changed" else (f"{event.kind} %{event.name}",)
    return "; ".join((*what, *event.details)) + (" (a guess)" if event.is_guess else "")


def rule_doc(stage: Stage, rule: str) -> str | None:
    try:
        return " ".join(find_rule(f"{stage.name}/{rule}").doc.split())
    except HloError:
        return None  # a named step of a whole-module pass, or a plugin that is not loaded


def pass_summary(stage: Stage) -> str:
    """Nothing for XLA's stages: hloopt's pass of the same name is another program."""
    try:
        return find_pass(stage.name).summary if stage.changes is not None else ""
    except HloError:
        return ""
