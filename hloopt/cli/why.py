"""Tell which pass and rule made an instruction, what changed it since, and its source line.

A file is first run through --passes, or else the CPU pipeline. A dump folder has its own stages.
Given FILE:LINE, it lists what that line of your program costs, and the instructions that it became.
Given two instructions of which one reads the other, it also tells why they are not fused.

examples:
  hloopt why xla_dump/ train.py:7
  hloopt why xla_dump/ wrapped_copy abs_reduce_fusion
  hloopt why model.hlo dot_general.1 --passes=dot_decomposer,algsimp --json
"""

import argparse
import itertools
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from hloopt.cli.output import print_json, print_notes, print_report_table
from hloopt.cli.source_flags import SOURCE_HELP, add_source_flags, producer_from
from hloopt.driver import TRANSFORMS, complaint_about
from hloopt.ir import HloWarning, SourceInfo, source_info
from hloopt.ops import Fusion
from hloopt.text import PrintOptions, print_instruction
from hloopt.tools.origins import Origin
from hloopt.tools.reasons import feeds
from hloopt.tools.top import costs_of
from hloopt.tools.why import Story, why
from hloopt.tools.why_line import LineStory, line_table, names_a_line, why_line
from hloopt.trace import Trace
from hloopt.trace.lineage import Lineage, Step
from hloopt.trace.link import Event
from hloopt.trace.summary import CAVEAT, blame, is_undumped

_SHOWN_CHARACTERS = 200
_SHOWN_LINES = 12
_SHOWN_NAMES = 3
_NAME = re.compile(r"%[\w.-]+")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=SOURCE_HELP)
    parser.add_argument(
        "names", nargs="+", metavar="NAME", help="an instruction's name, or FILE:LINE"
    )
    parser.add_argument(
        "--top",
        type=int,
        default=10,
        metavar="N",
        help="how many instructions to list for a line; default 10, 0 for all",
    )
    parser.add_argument("--stack", action="store_true", help="show the whole Python call stack")
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    add_source_flags(parser, TRANSFORMS)


def run(arguments: argparse.Namespace) -> int:
    producer = producer_from(arguments, arguments.source, tolerant=True).on_cpu_by_default()
    trace = producer.trace()
    stages = trace.stages[: producer.position_in(trace) + 1]
    if error := stages[-1].error:
        if producer.settings.passes is not None and not complaint_about(trace[0].module):
            raise error
        warnings.warn(f"the stages end early: {error}", HloWarning, stacklevel=1)
        stages = stages[:-1]
    lineage = Lineage(Trace(stages))
    costs = cache(lambda: costs_of(stages[-1].module, producer.machine_for(trace)))
    limit = arguments.top if arguments.top > 0 else None
    answers = [
        why_line(lineage, costs(), name, limit) if names_a_line(name) else why(lineage, name)
        for name in arguments.names
    ]
    if arguments.json:
        print_json([entry for answer in answers for entry in _entries(answer)])
        return 0
    for number, answer in enumerate(answers):
        print(end="\n" * bool(number))
        if isinstance(answer, Story):
            print("\n".join(_tell(answer, arguments.stack)))
        else:
            print_report_table(table := line_table(answer))
            print_notes(table.notes)
    for line in _tell_missed_fusions([each for each in answers if isinstance(each, Story)]):
        print(line)
    if any(stage.follows_gap and stage.changed for stage in stages):
        print_notes(["this dump lacks some passes; --xla_dump_hlo_pass_re=.* dumps them all"])
    return 0


def _entries(answer: Story | LineStory) -> list[dict[str, Any]]:
    if isinstance(answer, Story):
        return [answer.as_json()]
    seconds = answer.row.instructions
    return [
        story.as_json() | {"line": answer.line, "estimated_seconds": seconds.get(story.op, 0)}
        for story in answer.stories
    ]


def _tell(story: Story, whole_stack: bool) -> Iterator[str]:
    trace = story.lineage.trace
    text = print_instruction(story.op, PrintOptions(large_constants=False, metadata=False))
    yield textwrap.shorten(text, _SHOWN_CHARACTERS, placeholder=" ...")
    origin = (
        f"created by  {_author(story.creation, trace)}" if story.creation else "part of the input"
    )
    doubted = dict.fromkeys(step.position for step in story.guesses)
    doubts = ", ".join(f"{trace[position].name} (stage {position})" for position in doubted)
    yield f"  {origin}"
    if isinstance(story.op, Fusion):
        yield f"  holds       {_contents(story.op)}"
    because = [f"{each.text}, says {each.author}" for each in story.reasons if each.is_cause]
    yield from _tell_list("because", because)
    yield from _tell_origins(story)
    yield from _tell_list("cause", story.causes)
    yield from _tell_list("sharding", list(map(str, story.routes)))
    if doubts:
        yield f"  not certain: the dump does not show for sure what it was before {doubts}"
    yield from _tell_source(story.source, whole_stack)
    for relation, op in story.neighbours.items():
        yield f"  {relation:11} %{op.name}, from {source_info(op).line or 'the arguments'}"
    if story.source.op_name:
        yield f"  op name     {story.source.op_name}"
    for (position, author), steps in itertools.groupby(
        story.steps, key=lambda step: (step.position, _author(step, trace))
    ):
        told = " | ".join(_tell_event(step.event) for step in steps)
        yield f"  stage {position:<5} {author}: {told}"
    yield from (f"  left alone by {r.author}: {r.text}" for r in story.reasons if not r.is_cause)
    dumped = (trace[at] for at in story.unexplained if not is_undumped(trace[at]))
    if unexplained := dict.fromkeys(stage.name for stage in dumped):
        yield f"  only the diff is known of {', '.join(unexplained)}: no replay gives XLA's graph"


def _contents(fusion: Fusion) -> str:
    opcodes = Counter(op.opcode for op in fusion.body.post_order() if not op.is_parameter)
    return ", ".join(name + f" x{count}" * (count > 1) for name, count in opcodes.items())


def _tell_missed_fusions(stories: list[Story]) -> Iterator[str]:
    """For each of the instructions that another of them reads."""
    for producer, consumer in itertools.permutations(stories, 2):
        if feeds(producer.op, consumer.op) and not producer.op.parent.is_fused:
            reasons = [each for each in producer.reasons if each.is_about_fusion]
            names = dict.fromkeys(f"%{step.event.name}" for step in consumer.steps)
            own = {f"%{consumer.op.name}", *names}
            # Where none names this consumer, another user kept the producer out of them all.
            reasons = [x for x in reasons if own & {*_NAME.findall(x.text)[:1]}] or reasons
            names.pop(f"%{consumer.op.name}", None)
            earlier = f" (earlier {', '.join(names)})" if names else ""
            yield f"\n%{producer.op.name} is not fused into %{consumer.op.name}{earlier}"
            yield from (f"  {each.author}: {each.text}" for each in reasons)
            if not reasons:
                yield "  no pass is known to have given a reason"


def _tell_source(source: SourceInfo, whole_stack: bool) -> Iterator[str]:
    labelled = [("source", source.frame)] if source.frame else []
    if whole_stack:
        labelled += [("" if depth else "stack", frame) for depth, frame in enumerate(source.stack)]
    for label, frame in labelled:
        yield f"  {label:11} {frame}" + f" in {frame.function}" * bool(frame.function)
    if source.scope:
        yield f"  scope       {source.scope}"
    if source.phase:
        yield f"  phase       {source.phase}"


def _tell_event(event: Event) -> str:
    what = [] if event.kind == "changed" else [f"{event.kind} %{event.name}"]
    caveat = [f"{CAVEAT}: {event.caveat}"] if event.caveat else []
    return "; ".join([*what, *event.details, *caveat]) + " (a guess)" * event.is_guess


def _tell_origins(story: Story) -> Iterator[str]:
    """Nothing where they would only repeat that it is part of the input."""
    if story.creation is None and [origin.position for origin in story.origins] == [0]:
        return
    yield from _tell_list("began as", [_tell_origin(x, story.lineage.trace) for x in story.origins])


def _tell_list(label: str, lines: list[str]) -> Iterator[str]:
    if len(lines) > _SHOWN_LINES + 1:
        lines = [*lines[:_SHOWN_LINES], f"and {len(lines) - _SHOWN_LINES} more, which --json lists"]
    yield from (f"  {'' if at else label:11} {line}" for at, line in enumerate(lines))


def _tell_origin(origin: Origin, trace: Trace) -> str:
    maker = f"made by {blame(trace[origin.position])}"
    words = [f"%{origin.name},", maker if origin.position else "part of the input"]
    if names := [f"%{name}" for name in origin.made_for]:
        names[_SHOWN_NAMES:] = ["another"] * (len(names) > _SHOWN_NAMES)
        words.append(f"for the {origin.made_for_opcode} {' or '.join(names)}")
    if origin.source:
        words.append(f"at {origin.source}")
    return " ".join(words) + f" ({origin.op_name})" * bool(origin.op_name)


def _author(step: Step, trace: Trace) -> str:
    stage = trace[step.position]
    rule = f"/{step.event.rule}" if step.event.rule else ""
    part = f" ({stage.part})" if stage.part else ""
    replayed = " (replayed)" if step.event.rule and stage.replayer else ""
    return blame(stage, rule + replayed + part)
