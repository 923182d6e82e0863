"""Shrink a module for as long as it keeps failing in the same way.

A failure is a pass or back end that crashes or changes the result, or what --test looks for.
The module stays valid throughout. Ctrl-C keeps the smallest one so far.

examples:
  hloopt reduce model.hlo --plugin my_pass.py --passes=my-pass -o small.hlo
  hloopt reduce model.hlo --test ./still_crashes.sh
"""

import argparse
import itertools
import shlex
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hloopt.cli.check_flags import add_check_flags, check_options
from hloopt.cli.output import add_output_flag, print_json, progress, write_module, write_result
from hloopt.cli.source_flags import SOURCE_HELP, add_source_flags, producer_from
from hloopt.driver import Engine
from hloopt.driver.saving import check_module_output
from hloopt.dumping.names import safe
from hloopt.ir import HloError, HloWarning, Module
from hloopt.ops import verify
from hloopt.tools.check.inputs import require_not_read, save_results
from hloopt.tools.reduce import Failure, Reduction, TestCommand, failure_of
from hloopt.tools.reduce.witness import Witness

_INTERRUPTED = 130
_SECONDS_BETWEEN_LINES = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="FILE", help=SOURCE_HELP)
    add_output_flag(parser, "FILE", "where to write; default: standard output", "-")
    add(
        "--test",
        metavar="COMMAND",
        help="a command that gets a smaller module's path, and exits with 0 to keep it",
    )
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="the time limit of --test; default: 5 s plus 10 times its first run",
    )
    add("--json", action="store_true", help="print a summary, with the module, as JSON")
    add_source_flags(parser, "cpu")
    add_check_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    engine, output = producer_from(arguments, arguments.source).engine, arguments.output
    _check_usage(arguments, engine)
    require_not_read(
        output, [engine.source.location, *(arguments.input or ()), *engine.settings.plugins]
    )
    check_module_output(output)
    with progress(f"reducing {engine.source}") as show:
        reduction = _start(engine, arguments, show)
        before, is_interrupted = reduction.best.module.instruction_count, False
        try:
            reduction.run(_reporter(reduction, output, show))
        except KeyboardInterrupt:
            is_interrupted = True
    best = reduction.best
    text = best.module.to_text()
    is_lost = output != "-" and not _try_to_write(output, best.module)
    if (output == "-" or is_lost) and not arguments.json:
        write_result("-", text)
    summary = {
        "failure": reduction.failure.description,
        "before": before,
        "after": best.module.instruction_count,
        "attempts": reduction.attempts,
        "interrupted": is_interrupted,
        "inputs": _save_inputs(best, output),
    }
    if arguments.json:
        print_json(summary | {"module": text})
    else:
        _print_summary(summary, had_inputs=bool(best.reference and arguments.input))
    return _INTERRUPTED if is_interrupted else int(is_lost)


def _is_file(output: str) -> bool:
    """Or will be one, unlike standard output, a pipe or a device."""
    return output != "-" and (Path(output).is_file() or not Path(output).exists())


def _try_to_write(output: str, module: Module) -> bool:
    try:
        write_module(output, module)
    except (OSError, HloError) as error:
        reason = error.strerror if isinstance(error, OSError) else error.message
        warnings.warn(f"cannot write {output}: {reason}", HloWarning, stacklevel=1)
        return False
    return True


def _print_summary(summary: dict[str, Any], had_inputs: bool) -> None:
    form = "{after} instructions from {before}, in {attempts} attempts; still: {failure}"
    ending = "interrupted at" if summary["interrupted"] else "down to"
    print(ending, form.format_map(summary), file=sys.stderr)
    if summary["inputs"]:
        print(f"it needs --input {shlex.quote(summary['inputs'])}", file=sys.stderr)
    elif had_inputs:
        print("it needs no --input", file=sys.stderr)


def _check_usage(arguments: argparse.Namespace, engine: Engine) -> None:
    error = arguments.parser.error
    if arguments.timeout is not None and not (arguments.test and arguments.timeout > 0):
        error("--timeout takes a number above 0, and goes with --test")
    if Path(arguments.output).is_dir():
        error("-o names a folder")
    if (
        arguments.output != "-"
        and Path(arguments.output).resolve() == Path(engine.source.location).resolve()
    ):
        error("-o names the input, which would be lost")


def _start(engine: Engine, arguments: argparse.Namespace, show: Callable[[str], None]) -> Reduction:
    if engine.selector:
        trace = engine.trace()
        module = trace[engine.position_in(trace)].module
    else:
        module = next(engine.source.modules())
    verify(module, strict=True)
    failure: Failure
    if arguments.test is None:
        module, failure = failure_of(engine, module, check_options(arguments), show)
    else:
        failure = TestCommand(_words(arguments), arguments.timeout)
    return Reduction(module, failure)


def _words(arguments: argparse.Namespace) -> list[str]:
    try:
        words = shlex.split(arguments.test)
    except ValueError as error:
        arguments.parser.error(f"--test: {error}")
    if not words:
        arguments.parser.error("--test needs a command")
    return words


def _reporter(
    reduction: Reduction, output: str, show: Callable[[str], None]
) -> Callable[[str], None]:
    """Every few seconds it also writes the file, so that even a killed run leaves something."""
    last = time.monotonic()

    def report(doing: str) -> None:
        nonlocal last
        module = reduction.best.module
        line = f"{module.instruction_count} instructions, attempt {reduction.attempts}, {doing}"
        show(line)
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            if not sys.stderr.isatty():
                print(line, file=sys.stderr)
            if _is_file(output):
                _try_to_write(output, module)
            last = time.monotonic()

    return report


def _save_inputs(best: Witness, output: str) -> str | None:
    """Beside the output, or else among the temporary files; never over another file."""
    if (values := best.own_arguments) is None:
        return None
    stem = Path(output).with_suffix("") if Path(output).is_file() else safe(best.module.name)
    paths = (Path(f"{stem}.inputs{f'-{n}' * (n > 1)}.npz") for n in itertools.count(1))
    path = next(each for each in paths if not each.exists())
    try:
        save_results(path, tuple(values))
    except OSError:
        path = Path(tempfile.mkdtemp(prefix="hloopt-reduce-"), path.name)
        save_results(path, tuple(values))
    return str(path)
