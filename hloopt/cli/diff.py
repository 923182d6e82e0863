"""Compare two modules, and show which lines of your program became cheaper or costlier.

Names, the order of instructions and metadata are ignored. The exit status is 0 if the modules
are the same, and 1 if they differ. A@STAGE alone compares that stage with the one before it.

If you give a flag twice, such as --module, --passes, --shard or one of XLA's, the first applies
to A and the second to B.

examples:
  hloopt diff old.hlo new.hlo
  hloopt diff xla_dump/@input xla_dump/@fusion
  hloopt diff example:softmax@kernel-fusion
  hloopt diff example:mlp_train --mesh d=4 --shard 'inputs,targets=d' --shard '*=d' --summary
  hloopt diff model.hlo --passes=dce --passes=algsimp
  hloopt diff model.hlo --engine=xla --b-flags=--xla_disable_hlo_passes=fusion
"""

import argparse
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hloopt.analysis import module_flops, peak_memory, uncounted
from hloopt.cli.output import print_json, print_notes, print_report_table, print_table
from hloopt.cli.source_flags import SOURCE_HELP, add_source_flags, estimator_from, viewer_from
from hloopt.cli.xla_flags import XlaFlags, separate_xla_flags, without_repeats
from hloopt.driver import TRANSFORMS, Producer, complaint_about
from hloopt.dumping.folder import choose_module
from hloopt.ir import HloError, Instruction, Module, SourceMap
from hloopt.ops import Constant
from hloopt.text import PrintOptions, print_instruction
from hloopt.tools.line_changes import LineChanges, LineCosts, changes_table, line_changes
from hloopt.trace import Trace
from hloopt.trace.diff import Diff, diff_modules, parting
from hloopt.trace.summary import GAP

Figure = TypeVar("Figure")
_SHOWN_DIFFERENCES = 12
_MEASURES: dict[str, Callable[[Module], int]] = {
    "instructions": lambda module: module.instruction_count,
    "flops": module_flops,
    "peak_bytes": peak_memory,
    "host_peak_bytes": partial(peak_memory, host=True),
}


class _ForEachSide(argparse.Action):
    """Stores a flag's value, and keeps each one that it was given in `given`."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: Any,
        flag: str | None = None,
    ) -> None:
        values = [*namespace.given.get(self.dest, ()), value]
        if len(values) > 2:
            parser.error(f"{flag} can be given twice at most: for A and for B")
        namespace.given = namespace.given | {self.dest: values}
        setattr(namespace, self.dest, value)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help=SOURCE_HELP)
    parser.add_argument(
        "second",
        metavar="B",
        nargs="?",
        help="the source to compare it with; default: the stage before A",
    )
    parser.add_argument(
        "--summary", action="store_true", help="do not list the instructions that differ"
    )
    parser.add_argument(
        "--top",
        type=int,
        default=10,
        metavar="N",
        help="how many source lines to list; default 10, 0 for all",
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--b-flags", default="", metavar="FLAGS", help="XLA's flags for B alone")
    parser.register("action", None, _ForEachSide)
    parser.set_defaults(given={})
    add_source_flags(parser, TRANSFORMS)


class _Side(NamedTuple):
    producer: Producer
    trace: Trace
    position: int

    @staticmethod
    def of(producer: Producer) -> "_Side":
        trace = producer.trace()
        return _Side(producer, trace, producer.position_in(trace))

    @property
    def module(self) -> Module:
        return self.trace[self.position].module

    @property
    def is_last(self) -> bool:
        return self.position == len(self.trace) - 1

    def as_json(self) -> dict[str, Any]:
        stage = self.trace[self.position]
        name = stage.call or stage.name
        return {"stage": self.position, "pass": name, "follows_gap": stage.follows_gap}


def run(arguments: argparse.Namespace) -> int:
    first, second = _sides(arguments)
    diff = diff_modules(first.module, second.module)
    report = _report(diff)
    are_results = first.is_last and second.is_last
    is_one_pass = first.trace is second.trace
    steps = first.trace[first.position + 1 : second.position + 1] if is_one_pass else ()
    report["modules"] = [side.producer.source.module for side in (first, second)]
    report["stages"] = None if are_results else [first.as_json(), second.as_json()]
    report["follows_gap"] = any(stage.follows_gap for stage in steps)
    report["parting"] = _parting(first, second) if are_results and not diff.is_same else None
    report["input_differences"] = None
    if report["parting"] and report["parting"][0]["stage"] == 0:
        report["input_differences"] = _input_differences(first.trace, second.trace)
    changes = None if diff.is_same else _line_changes(first, second)
    report["lines"] = changes and [row.as_json() for row in changes.rows]
    report["notes"] = changes.notes if changes else []
    if arguments.json:
        print_json(report)
    else:
        _print_stages(report)
        if changes:
            limit = arguments.top if arguments.top > 0 else None
            print_report_table(changes_table(changes, limit))
            print_notes(changes.notes)
            print()
        _print_summary(report)
        if not arguments.summary:
            _print_instructions(report)
    return int(not diff.is_same)


def _sides(arguments: argparse.Namespace) -> tuple[_Side, _Side]:
    twice = {flag: values[0] for flag, values in arguments.given.items() if len(values) == 2}
    if len(arguments.shard) > 2:
        arguments.parser.error("--shard can be given twice at most; join one side's rules with ;")
    if len(arguments.shard) == 2:
        twice["shard"] = [arguments.shard.pop(0)]
    if (first_words := without_repeats(arguments.words)) != arguments.words or arguments.b_flags:
        twice["xla"] = separate_xla_flags(first_words, arguments.parser)[1]
        arguments.xla = _flags_of_second(arguments)
    producer = _producer(argparse.Namespace(**vars(arguments) | twice), arguments.first)
    first = _Side.of(_with_module(producer))
    if arguments.second or twice:
        producer = _producer(arguments, arguments.second or arguments.first)
        return first, _Side.of(_with_module(producer, first.trace[0].module))
    if first.position == 0:
        arguments.parser.error("give a second module, or a stage after the first: A@STAGE")
    start = first.position - 1
    while producer.selector == first.trace[start].name and first.trace[start].part:
        start -= 1  # a pass's name stands for all its steps
    return first._replace(position=start), first


def _producer(arguments: argparse.Namespace, source: str) -> Producer:
    """New shardings are partitioned as for `top`, so that the two commands' figures agree."""
    producer = viewer_from(arguments, source)
    is_only_resharded = (arguments.mesh or arguments.shard) and arguments.passes is None
    if is_only_resharded and not producer.backend:
        return estimator_from(arguments, source)
    return producer


def _flags_of_second(arguments: argparse.Namespace) -> XlaFlags:
    try:
        added = shlex.split(arguments.b_flags)
    except ValueError as error:
        arguments.parser.error(f"cannot read --b-flags: {error}")
    if strays := [word for word in added if not word.startswith("--xla_")]:
        arguments.parser.error(f"--b-flags takes only --xla_ flags, not '{strays[0]}'")
    return separate_xla_flags([*arguments.words, *added], arguments.parser)[1]


def _with_module(producer: Producer, counterpart: Module | None = None) -> Producer:
    """With one module of its folder chosen, by the prefix of its files; a file has none."""
    source, prefix = producer.source, producer.source.module if producer.source.is_profile else None
    if source.is_folder:
        prefix = choose_module(Path(source.location), source.module, counterpart).name.prefix
    return producer.with_source(replace(source, module=prefix))


def _line_changes(first: _Side, second: _Side) -> LineChanges | None:
    """None unless both have source lines."""

    def costs(side: _Side) -> LineCosts | None:
        if not any(map((module := side.module).call_stack, module.instructions())):
            return None
        machine = side.producer.machine_for(side.trace)
        return _measured(lambda _: LineCosts.of(side.trace, side.position, machine), module)

    before = costs(first)
    after = before and costs(second)
    return line_changes(before, after) if before and after else None


def _parting(first: _Side, second: _Side) -> list[dict[str, Any]] | None:
    if min(len(first.trace), len(second.trace)) == 1:
        return None
    if (positions := parting(first.trace, second.trace)) is None:
        return None
    pairs = zip((first, second), positions, strict=True)
    return [side._replace(position=position).as_json() for side, position in pairs]


def _input_differences(first: Trace, second: Trace) -> list[str]:
    diff = diff_modules(first[0].module, second[0].module)
    added, removed, changed = map(len, (diff.added, diff.removed, diff.changed))
    counts = f"instructions: {added} added, {removed} removed, {changed} changed"
    return [*diff.other, counts] if added or removed or changed else [*diff.other]


def _measured(measure: Callable[[Module], Figure], module: Module) -> Figure | None:
    """None where the module, being invalid or too unusual, has no such figure."""
    try:
        return measure(module)
    except HloError:
        return None
    except Exception:
        if not complaint_about(module):  # analyses take a valid module for granted
            raise
        return None


def _entry(op: Instruction, sources: SourceMap) -> dict[str, str | None]:
    text = print_instruction(op, PrintOptions(large_constants=False, metadata=False)).strip()
    source = sources.of(op).line
    return {"name": op.name, "computation": op.parent.name, "text": text, "source": source}


def _report(diff: Diff) -> dict[str, Any]:
    sides = diff.before, diff.after
    was, now = (SourceMap(side, infer=False) for side in sides)
    constants = (op for side in sides for op in side.instructions() if isinstance(op, Constant))
    return {
        "same": diff.is_same,
        **{
            name: [_measured(measure, side) for side in sides]
            for name, measure in _MEASURES.items()
        },
        "flops_leave_out": [_measured(uncounted, side) or [] for side in sides],
        "opcodes": diff.opcode_counts,
        "elided_constants": sum(op.literal.is_elided for op in constants),
        "other": diff.other,
        "added": [_entry(op, now) for op in diff.added],
        "removed": [_entry(op, was) for op in diff.removed],
        "changed": [
            {"before": _entry(old, was), "after": _entry(new, now), "details": details}
            for old, new, details in diff.changed
        ],
    }


def _print_stages(report: dict[str, Any]) -> None:
    def told(stage: dict[str, Any], follows_gap: bool) -> str:
        return f"stage {stage['stage']}, {stage['pass']}{GAP * follows_gap}"

    first, second = report["modules"]
    if first and second and (first != second or report["same"]):
        print(f"A is {first}; B is {second}")
    if stages := report["stages"]:
        print(f"A is {told(stages[0], False)}; B is {told(stages[1], report['follows_gap'])}")
    if report["input_differences"]:
        print("their inputs already differ:")
        _print_differences(report["input_differences"], indent="  ")
    elif stages := report["parting"]:
        places = (told(stage, stage["follows_gap"]) for stage in stages)
        print("they first differ at A's {}, and B's {}".format(*places))


def _print_differences(differences: Sequence[str], indent: str = "") -> None:
    for difference in differences[:_SHOWN_DIFFERENCES]:
        print(indent + difference)
    if (more := len(differences) - _SHOWN_DIFFERENCES) > 0:
        print(f"{indent}and {more} more, which --json lists")


def _figure_row(name: str, old: int | None, new: int | None) -> list[str]:
    figures = ("unknown" if each is None else f"{each:,}" for each in (old, new))
    return [name, *figures, "" if old is None or new is None else f"{new - old:+,}"]


def _print_summary(report: dict[str, Any]) -> None:
    if report["same"]:
        print("the same, up to names, order and metadata")
    else:
        figures = [(name.replace("_", " "), report[name]) for name in _MEASURES]
        figures = [each for each in figures if each[0] != "host peak bytes" or any(each[1])]
        figures += [(f"  {opcode}", counts) for opcode, counts in report["opcodes"].items()]
        rows = [_figure_row(name, *pair) for name, pair in figures]
        print_table(["", "A", "B", "change"], rows, "<>>>")
        for side, phrases in zip("AB", report["flops_leave_out"], strict=True):
            print("".join(f"flops of {side}: {phrase}\n" for phrase in phrases), end="")
        print(", ".join(f"{len(report[kind])} {kind}" for kind in ("added", "removed", "changed")))
    told = set(report["input_differences"] or ())
    _print_differences([each for each in report["other"] if each not in told])
    if report["elided_constants"]:
        print(f"the values of {report['elided_constants']} elided constants were not compared")


def _print_instructions(report: dict[str, Any]) -> None:
    for kind, sign in (("added", "+"), ("removed", "-"), ("changed", "~")):
        computation = None
        for entry in report[kind]:
            shown = entry.get("after", entry)
            if shown["computation"] != computation:
                computation = shown["computation"]
                print(f"\n{kind} in %{computation}:")
            print(f"{sign} {shown['text']}" + f"  // {shown['source']}" * bool(shown["source"]))
            if "details" in entry:
                print(f"    was %{entry['before']['name']}: {'; '.join(entry['details'])}")
