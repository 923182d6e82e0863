"""Run passes on an HLO module and print the result, as hlo-opt does.

With --stage, it prints what a back end makes of the module, such as LLVM IR or PTX.
hloopt's other commands are listed at the end.

examples:
  hloopt example:softmax --passes=algsimp,dce
  hloopt model.hlo --platform=gpu --stage=ptx
  hloopt model.hlo --plugin my_pass.py --passes=my-pass --check
  hloopt --explain algsimp/merge_transposes
"""

import argparse
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from hloopt.cli import xla_flags
from hloopt.cli.batch import add_sources, run_each
from hloopt.cli.check_flags import add_check_flags
from hloopt.cli.checking import checked_traces, print_check
from hloopt.cli.dump_flags import dump_options, write_dump_to
from hloopt.cli.output import add_output_flag, print_json, write_result
from hloopt.cli.pass_log import add_logging_flags, limit_warnings, log_passes
from hloopt.cli.source_flags import add_source_flags, producer_from, viewer_from
from hloopt.driver import TRANSFORMS, Producer, Settings
from hloopt.driver.saving import (
    check_module_output,
    check_output,
    encode_module,
    is_same_file,
    module_format,
)
from hloopt.ir import HloError, HloWarning, Module
from hloopt.ir.garbage import collection_paused
from hloopt.ops import Constant
from hloopt.rewrite import all_passes
from hloopt.trace import Trace

if TYPE_CHECKING:
    from hloopt.tools.check import Report

_MODULE_STAGES = ("hlo", "html")
_HLO_STAGES = ("hlo", "hlo-backend")
_TERMINAL_BYTES = 1024  # of a constant whose values still fit a screen


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_sources(parser, "*")
    add_output_flag(parser, "FILE", "where to write; the name's suffix chooses the format", "-")
    add("--stage", help="what to print, such as hlo (the default), llvm or ptx")
    add("--list-stages", action="store_true", help="list the values that --stage takes")
    add("--list-passes", action="store_true", help="list the passes")
    add("--print-pipeline", action="store_true", help="print what would run, as text for --passes")
    add("--explain", metavar="NAME", help="document a pass or a rule, with an example")
    add("--split-input-file", action="store_true", help="start a new module at each '// -----'")
    add("--no-verify", action="store_true", help="do not verify the input or the passes' results")
    add("--check", action="store_true", help="test that each pass keeps the module's result")
    add("--json", action="store_true", help="with --check, print its report instead of the module")
    emit = partial(parser.add_mutually_exclusive_group().add_argument, action="store_const")
    emit("--emit-proto", dest="emit", const="pbtxt", help="print the module as a text proto")
    emit("--emit-stablehlo", dest="emit", const="stablehlo", help="print the module as StableHLO")
    add_logging_flags(parser)
    add_source_flags(parser, TRANSFORMS)
    add_check_flags(parser)
    parser.epilog = f"{xla_flags.HELP}\n\n{parser.epilog}"


def run(arguments: argparse.Namespace) -> int:
    limit_warnings(arguments)
    if (text := listing(arguments)) is not None:
        check_output(arguments.output, "text", arguments.sources)
        write_result(arguments.output, text)
        return 0
    if not arguments.sources:
        arguments.parser.error("give a FILE, or - for standard input; try example:softmax")
    if not arguments.check and (arguments.json or len(arguments.sources) > 1):
        arguments.parser.error("--json and several files go with --check, or with `hloopt dump`")
    if arguments.check and arguments.no_verify:
        arguments.parser.error("only a valid module can be evaluated: drop --check or --no-verify")
    if arguments.emit and (arguments.stage or "hlo") not in _HLO_STAGES:
        arguments.parser.error(f"--stage={arguments.stage} is no module, so it has no other format")
    if arguments.json and arguments.xla.dump_to == "-":
        arguments.parser.error("--json and --xla_dump_to=- cannot share standard output")
    if arguments.xla.dump_hlo_pass_re and not arguments.xla.dump_to:
        message = "--xla_dump_hlo_pass_re has no effect without --xla_dump_to"
        warnings.warn(message, HloWarning, stacklevel=1)
    if arguments.check:
        return run_each(run_one, arguments)
    if arguments.split_input_file:
        return run_one(arguments, arguments.sources[0])
    with collection_paused(long_lived=True):  # one module, which lives until the process ends
        return run_one(arguments, arguments.sources[0])


def run_one(arguments: argparse.Namespace, source: str) -> int:
    is_one_of_many = arguments.sources != [source]
    if is_one_of_many and arguments.output != "-":
        arguments.parser.error("-o holds one module, so it cannot go with several sources")
    producer = producer_of(arguments, source)
    _check_output(arguments, producer)
    results: list[bytes] = []
    reports: list[Report] = []
    try:
        for trace, report in _traces(producer, arguments):
            reports += filter(None, [report])
            results.append(result_of(producer, trace, arguments))
        if arguments.json:
            data = [report.as_json() for report in reports]
            print_json({"modules": data} if arguments.split_input_file else data[0])
        if not is_one_of_many and (arguments.output != "-" or not arguments.json):
            with suppress(BrokenPipeError):  # the work is done, and the reader has seen enough
                write_result(arguments.output, b"".join(results))
                sys.stdout.flush()
    finally:
        with suppress(BrokenPipeError):
            for report in reports:  # last, or the module would push the verdicts off the screen
                print_check(report)
    return int(not all(report.passed for report in reports))


def _traces(
    producer: Producer, arguments: argparse.Namespace
) -> Iterable[tuple[Trace, "Report | None"]]:
    if arguments.check or arguments.xla.dump_to:
        return checked_traces(producer, arguments, arguments.split_input_file)
    return ((trace, None) for trace in producer.results(arguments.split_input_file))


def producer_of(arguments: argparse.Namespace, source: str) -> Producer:
    producer = viewer_from(arguments, source)
    is_unspecified = arguments.check and arguments.platform is None
    producer = _for_stage(
        producer.on_cpu_by_default() if is_unspecified else producer, arguments.stage
    )
    # A module that the verifier rejects can be printed, but not transformed or run.
    is_printing = producer.settings.passes is None and not producer.backend and not arguments.check
    return producer.with_settings(tolerant=is_printing, verifies=not arguments.no_verify)


def _check_output(arguments: argparse.Namespace, producer: Producer) -> None:
    output, inputs = arguments.output, [producer.source.location]
    if (stage := arguments.stage or "hlo") not in _HLO_STAGES:
        kind = stage.partition("-")[0]
        check_output(output, kind if kind in ("html", "llvm", "ptx", "asm") else "text", inputs)
        return
    check_module_output(output, inputs, arguments.emit)
    is_hlo = module_format(output, arguments.emit) == "hlo"
    if arguments.split_input_file and output != "-" and not is_hlo:
        raise HloError(f"{output} holds one module, so it cannot go with --split-input-file")
    if arguments.xla.elides_result and is_same_file(output, producer.source.location):
        raise HloError(f"{output} is the input, and would lose the values of its constants")


def listing(arguments: argparse.Namespace) -> str | None:
    if arguments.print_pipeline:
        producer = _for_stage(producer_from(arguments, "-").on_cpu_by_default(), arguments.stage)
        if arguments.engine == "xla":
            arguments.parser.error("XLA's own pipeline shows in `hloopt tui --engine=xla` only")
        return producer.settings.pipeline_text() + "\n"
    if not (arguments.list_passes or arguments.list_stages or arguments.explain):
        return None
    producer = producer_from(arguments, "-")
    if arguments.explain:
        from hloopt.rewrite.explain import explain

        return explain(arguments.explain)
    stages = _stages(producer.settings)
    return ("\n".join(stages) if arguments.list_stages else ",".join(all_passes())) + "\n"


def _stages(settings: Settings) -> list[str]:
    return sorted({*_MODULE_STAGES, *(settings.backend.stages if settings.backend else ())})


def _for_stage(producer: Producer, stage: str | None) -> Producer:
    """Only a back end's stage brings its lowering in after `--passes`."""
    settings = producer.settings
    _stages(settings)  # an unknown platform is an error even where it would go unused
    if stage is None and settings.passes is not None:
        return producer.with_settings(platform=TRANSFORMS, gpu=settings.tuned_gpu)
    if stage not in (None, *_MODULE_STAGES) and settings.platform == TRANSFORMS:
        producer = producer.with_settings(platform="cuda" if stage == "ptx" else "cpu")
    if stage and producer.backend:
        producer.backend.check_stage(stage)
    return producer


def result_of(producer: Producer, trace: Trace, arguments: argparse.Namespace) -> bytes:
    xla: xla_flags.XlaFlags = arguments.xla
    log_passes(trace, arguments)
    if xla.dump_to and producer.compiles:
        _dump(producer, trace, arguments)
    module = trace[producer.position_in(trace)].module
    stage = arguments.stage or "hlo"
    if stage not in _HLO_STAGES:
        text = _stage_text(producer, trace, module, stage)
    elif (format := module_format(arguments.output, arguments.emit)) != "hlo":
        return encode_module(module, format)
    else:
        text = module.to_text(_prints_values(module, arguments), compact_gte=xla.dump_compact_gte)
    return text.encode(errors="surrogateescape")


def _dump(producer: Producer, trace: Trace, arguments: argparse.Namespace) -> None:
    options = dump_options(arguments.xla, producer.settings, None)
    if options.wants_module(trace[0].contents.snapshot.name):
        wants_code = arguments.stage not in (None, *_MODULE_STAGES)
        dumped = producer.with_outputs(trace, eagerly=True) if wants_code else trace
        write_dump_to(arguments.xla.dump_to, dumped, options)


def _prints_values(module: Module, arguments: argparse.Namespace) -> bool:
    """Whether large constants print in full: unasked, only a terminal is spared them."""
    xla: xla_flags.XlaFlags = arguments.xla
    if xla.elides_result:
        return False
    if xla.dump_large_constants or arguments.output != "-" or not sys.stdout.isatty():
        return True
    literals = [op.literal for op in module.instructions() if isinstance(op, Constant)]
    if all(each.is_elided or each.shape.byte_size <= _TERMINAL_BYTES for each in literals):
        return True
    message = "large constants are shown as {...}; a file or a pipe gets their values"
    warnings.warn(message, HloWarning, stacklevel=1)
    return False


def _stage_text(producer: Producer, trace: Trace, module: Module, stage: str) -> str:
    if stage == "html":
        from hloopt.export import draw

        return draw(module, "html").decode()
    return producer.emit(trace, stage)
