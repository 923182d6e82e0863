"""Find faults of a JAX program that cost memory or traffic, and say what to change.

It looks for arguments that could be donated, donations that went unused, dots upcast to f32,
layout copies, copies in loops, large constants and large replicated arrays. Give it XLA's dump if
you can: a single file does not show all of these, and notes then say what was not checked.

examples:
  hloopt lint xla_dump/
  hloopt lint example:mlp_train --all --json
"""

import argparse

from hloopt.cli.output import print_json, print_notes, print_report_table
from hloopt.cli.source_flags import SOURCE_HELP, add_source_flags, viewer_from
from hloopt.driver import TRANSFORMS
from hloopt.tools.lint import lint_report, lint_table


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help=SOURCE_HELP)
    add("--all", action="store_true", help="also list the findings that are too small to matter")
    add("--check", action="store_true", help="exit with 1 if anything is listed")
    add("--json", action="store_true", help="print the findings as JSON")
    add_source_flags(parser, TRANSFORMS)


def run(arguments: argparse.Namespace) -> int:
    producer = viewer_from(arguments, arguments.source)
    trace = producer.trace()
    report = lint_report(trace, producer.position_in(trace))
    if arguments.all:
        report = report.with_minor()
    if producer.backend:
        note = f"the copies are those of hloopt's {producer.backend.name} pipeline, not XLA's"
        report = report._replace(notes=[*report.notes, note])
    if arguments.json:
        print_json(report.as_json())
    else:
        table = lint_table(report)
        print_report_table(
            table._replace(headline=table.headline + " (--all)" * bool(report.minor))
        )
        print_notes(table.notes)
    return int(arguments.check and bool(report.findings))
