"""List what the devices exchange, over which mesh axes, and which of your lines causes it.

"runs" counts a collective once for each iteration of its loop. "bytes" is the size of its operands
or its results on one device, whichever is larger, over all those runs. The first line gives the
traffic instead: an all-reduce sends up to twice its size. "overlap" is the share of the estimated
time during which other work runs.

examples:
  hloopt collectives xla_dump/
  hloopt collectives example:mlp_train --mesh d=4 --shard '*=d'
  hloopt collectives xla_dump/ --by instruction --top 0
"""

import argparse

from hloopt.cli.output import print_json, print_notes, print_report_table
from hloopt.cli.source_flags import (
    ESTIMATED_GPU_HELP,
    SOURCE_HELP,
    add_source_flags,
    estimator_from,
)
from hloopt.driver import TRANSFORMS
from hloopt.ir.garbage import collection_paused
from hloopt.tools.collectives import cause_table, collective_report, collective_table, totals_table
from hloopt.tools.top import costs_of

_TABLES = {"cause": cause_table, "instruction": collective_table}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help=SOURCE_HELP)
    add("--by", choices=_TABLES, default="cause", help="how to group; default cause")
    add("--top", type=int, default=12, metavar="N", help="how many rows; default 12, 0 for all")
    add("--json", action="store_true", help="print every collective as JSON")
    add_source_flags(parser, TRANSFORMS, gpu_help=ESTIMATED_GPU_HELP)


@collection_paused()
def run(arguments: argparse.Namespace) -> int:
    producer = estimator_from(arguments, arguments.source)
    trace = producer.trace()
    position = producer.position_in(trace)
    costs = costs_of(trace[position].module, producer.machine_for(trace))
    report = collective_report(trace, position, costs)
    if arguments.json:
        print_json(report.as_json())
        return 0
    print_report_table(totals_table(report))
    if report.rows:
        print()
        limit = arguments.top if arguments.top > 0 else None
        print_report_table(_TABLES[arguments.by](report, limit))
    print_notes(report.notes)
    return 0
