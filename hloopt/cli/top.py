"""Show where a module's time, flops and bytes go, the costliest first.

The times are estimates for one run on one device; nothing is run. A loop counts once for each
iteration, and a fusion's cost is shared among its lines. "bytes" is memory traffic, and "bound"
is what limits a row's speed. To see measured times too, give the folder that jax.profiler wrote,
as SOURCE or with --profile.

examples:
  hloopt top example:mlp_train
  hloopt top xla_dump/ --by scope --depth 2
  hloopt top xla_dump/@input --by opcode --gpu a100 --json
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
from hloopt.tools.top import (
    GROUPINGS,
    costs_of,
    critical_path_summary,
    critical_path_table,
    top_report,
    top_table,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help=SOURCE_HELP)
    add("--profile", metavar="PATH", help="what jax.profiler wrote for a run of this module")
    add("--by", choices=GROUPINGS, help="how to group; default line, if the module has lines")
    add("--depth", type=int, metavar="N", help="with --by scope: only the N outer names")
    add("--top", type=int, default=15, metavar="N", help="how many rows; default 15, 0 for all")
    add("--critical-path", action="store_true", help="list the longest chain of dependent kernels")
    add("--json", action="store_true", help="print the report as JSON, with every row")
    add_source_flags(parser, TRANSFORMS, gpu_help=ESTIMATED_GPU_HELP)


@collection_paused()
def run(arguments: argparse.Namespace) -> int:
    if arguments.depth is not None and (arguments.by != "scope" or arguments.depth < 1):
        arguments.parser.error("--depth is a number from 1, and goes with --by scope")
    producer = estimator_from(arguments, arguments.source)
    if arguments.profile:
        producer = producer.with_source(producer.source.beside(arguments.profile))
    trace = next(producer.results())
    module = trace[producer.position_in(trace)].module
    costs = costs_of(module, producer.machine_for(trace), producer.measurement(module))
    report = top_report(costs, arguments.by, arguments.depth)
    if arguments.json:
        print_json(report.as_json())
        return 0
    table = top_table(report, arguments.top if arguments.top > 0 else None)
    print_report_table(table)
    print(f"\n{critical_path_summary(report)}")
    if arguments.critical_path:
        print()
        print_report_table(critical_path_table(costs))
    print_notes(table.notes)
    return 0
