"""Cut out an instruction, a fusion or a computation as a module that runs by itself.

Operands that are not included become parameters, but constants are always included.

examples:
  hloopt extract xla_dump/ abs_reduce_fusion -o fusion.hlo
  hloopt extract model.hlo dot_general.1 --depth 2 | hloopt run -
"""

import argparse

from hloopt.cli.names import refuse_names_of_the_input
from hloopt.cli.output import add_output_flag, write_module
from hloopt.cli.source_flags import SOURCE_HELP, add_source_flags, viewer_from
from hloopt.driver import TRANSFORMS
from hloopt.driver.saving import check_module_output
from hloopt.ops import verify
from hloopt.tools.extract import extract


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="FILE", help=SOURCE_HELP)
    add("name", metavar="NAME", help="the instruction or computation to cut out")
    add(
        "--depth",
        type=_depth,
        default=0,
        metavar="N",
        help="how many levels of operands to include, or 'all'; default 0",
    )
    add_output_flag(parser, "FILE", "where to write; default: standard output", "-")
    add_source_flags(parser, TRANSFORMS)


def _depth(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is neither a number from 0 up nor 'all'")
    return None if text == "all" else int(text)


def run(arguments: argparse.Namespace) -> int:
    producer = viewer_from(arguments, arguments.source)
    check_module_output(arguments.output, [producer.source.location])
    trace = producer.trace()
    refuse_names_of_the_input(producer, trace, [arguments.name])
    part = extract(trace[producer.position_in(trace)].module, arguments.name, arguments.depth)
    verify(part)
    write_module(arguments.output, part)
    return 0
