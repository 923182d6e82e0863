"""Draw a module, or a part of it. The output's extension chooses the format.

examples:
  hloopt graph example:attention -o attention.svg
  hloopt graph xla_dump/ --around wrapped_copy --depth 3 -o copy.png
  hloopt graph example:softmax@algsimp --diff -o algsimp.html
"""

import argparse
import warnings
from pathlib import Path

from hloopt.cli.names import refuse_names_of_the_input
from hloopt.cli.output import add_output_flag, write_result
from hloopt.cli.source_flags import SOURCE_HELP, add_source_flags, viewer_from
from hloopt.driver import TRANSFORMS
from hloopt.driver.saving import is_same_file
from hloopt.export import FORMATS, View, draw
from hloopt.ir import HloError, HloWarning
from hloopt.trace.lineage import Lineage
from hloopt.trace.summary import GAP


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="FILE", help=SOURCE_HELP)
    outputs = f"where to write: a .{', .'.join(FORMATS)} file; default: DOT on standard output"
    add_output_flag(parser, "OUT", outputs, "-")
    part = parser.add_mutually_exclusive_group().add_argument
    part("--around", metavar="NAME", help="only this instruction's neighbourhood")
    part("--between", nargs=2, metavar=("A", "B"), help="only the paths between two instructions")
    part("--computation", metavar="NAME", help="this computation instead of the entry")
    add(
        "--depth",
        type=int,
        default=2,
        metavar="N",
        help="how many steps --around reaches; default 2",
    )
    kinds = "every fusion, while, call or conditional, or of all"
    add(
        "--expand",
        action="append",
        default=[],
        metavar="WHAT",
        help=f"draw the inside of the instruction so named, of {kinds}",
    )
    add(
        "--collapse",
        action="append",
        default=[],
        metavar="WHAT",
        help="draw as one box; it takes the same values as --expand",
    )
    add("--diff", action="store_true", help="colour what the stage's pass changed")
    add_source_flags(parser, TRANSFORMS)


def run(arguments: argparse.Namespace) -> int:
    format = "dot" if arguments.output == "-" else Path(arguments.output).suffix[1:].lower()
    if format not in FORMATS:
        arguments.parser.error(f"the output's name must end in one of .{', .'.join(FORMATS)}")
    if arguments.depth < 0:
        arguments.parser.error("--depth cannot be negative")
    producer = viewer_from(arguments, arguments.source)
    if is_same_file(arguments.output, producer.source.location):
        raise HloError(f"{arguments.output} is the input, and its graph would replace it")
    trace = producer.trace()
    names = arguments.around, arguments.computation, *(arguments.between or ())
    refuse_names_of_the_input(producer, trace, names)
    position = producer.position_in(trace)
    module = trace[position].module
    changes = None
    if arguments.diff:
        if position == 0:
            arguments.parser.error("--diff needs a pass: give --passes, or FILE@STAGE")
        if trace[position].follows_gap:
            message = f"these are the changes of {trace[position].name}{GAP}"
            warnings.warn(message, HloWarning, stacklevel=1)
        changes = trace[position - 1].module, Lineage(trace).link(position)
    view = View(
        around=arguments.around,
        depth=arguments.depth,
        between=arguments.between and tuple(arguments.between),
        computation=arguments.computation,
        expand=arguments.expand,
        collapse=arguments.collapse,
        changes=changes,
        changed_by=trace[position].name + GAP * trace[position].follows_gap,
    )
    write_result(arguments.output, draw(module, format, view))
    return 0
