"""Compile a module, and write every stage and back-end output to a folder, as XLA does.

Each module gets a new folder under dumps/, unless -o names one. A table then lists the passes
that changed the module. Given a dump folder, it only prints that table, with XLA's passes.

examples:
  hloopt dump example:softmax
  hloopt dump model.hlo --platform=gpu -o out --html
  hloopt dump xla_dump/
"""

import argparse
import itertools
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hloopt.cli import report, xla_flags
from hloopt.cli.batch import add_sources, run_each
from hloopt.cli.check_flags import add_check_flags
from hloopt.cli.checking import checked_traces, print_check
from hloopt.cli.dump_flags import dump_options, write_dump_to
from hloopt.cli.output import add_output_flag, print_json, print_table, progress
from hloopt.cli.source_flags import add_source_flags, producer_from
from hloopt.driver import Producer, Source, complaint_about
from hloopt.dumping.names import safe
from hloopt.dumping.writer import CHANGING_PASSES
from hloopt.ir import HloWarning, UnsupportedError, counted
from hloopt.text.writing import require_writable_folder, write_whole
from hloopt.trace import Trace
from hloopt.trace.summary import (
    ALIGNMENT,
    HEADINGS,
    Passes,
    caveat_lines,
    changing_passes,
    replay_lines,
    table_row,
)

_DEFAULT_PARENT = "dumps"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_sources(parser)
    add_output_flag(parser, "DIR", "where to write; default: a new folder under dumps/")
    add(
        "--html",
        action="store_true",
        help="also write the report, one page to share",
    )
    add("--json", action="store_true", help="print the summary as JSON")
    add("--check", action="store_true", help="test that each pass keeps the module's result")
    add_source_flags(parser, "cpu")
    add_check_flags(parser)
    parser.epilog = f"{xla_flags.HELP}\n\n{parser.epilog}"


def run_one(arguments: argparse.Namespace, source: str) -> int:
    summary = _dump(producer_from(arguments, source, tolerant=not arguments.check), arguments)
    if arguments.json:
        print_json(summary)
    return int(not summary["passed"])


def run(arguments: argparse.Namespace) -> int:
    return run_each(run_one, arguments)


def _dump(producer: Producer, arguments: argparse.Namespace) -> dict[str, Any]:
    options = dump_options(arguments.xla, producer.settings, CHANGING_PASSES)
    chosen = arguments.output or arguments.xla.dump_to
    source, is_new = producer.source, producer.compiles  # a stored trace is only summarised
    is_printed = chosen == "-" and is_new
    if chosen == "-" and (arguments.html or arguments.json):
        arguments.parser.error("a dump to standard output does not go with --html or --json")
    if (arguments.html or is_new) and not is_printed:
        require_writable_folder(Path(chosen or _DEFAULT_PARENT))
    trace, checked = next(checked_traces(producer, arguments, title=f"compiling {source}" * is_new))
    if checked:
        print_check(checked)
    files = []
    with progress(f"{'dumping' if is_new else 'reading'} {source}") as show:
        replayed = None if is_new else _start_replays(producer, trace, arguments)
        show("code generation")
        trace = producer.with_outputs(trace, eagerly=True)
        show("writing")
        if arguments.html or is_new:
            folder = Path(chosen) if chosen else _new_folder(source)
            files = write_dump_to(str(folder), trace, options) if is_new else []
        if arguments.html:
            show("the report")
            from hloopt.tools.report import report_of

            files.append(_write_page(report_of(producer, trace, replayed), trace, folder, files))
        show("replaying")
        passes = replayed() if replayed else changing_passes(trace, replays=True)
    has_failed = _is_fault(trace, is_new)
    summary = {
        "source": str(source),
        "folder": str(files[0].parent) if files else None,
        "files": [file.name for file in files],
        "page": str(files[-1]) if arguments.html else None,
        "passes": passes,
        "check": checked and checked.as_json(),
        "passed": not has_failed and (not checked or checked.passed),
        "error": trace.error and str(trace.error),
    }
    if not (arguments.json or is_printed):
        _print_summary(summary)
    if trace.error and has_failed:
        report(trace.error)
    elif trace.error:
        what = "stages" if trace[-1].error else "back end's outputs"
        warnings.warn(f"the {what} end early: {trace.error}", HloWarning, stacklevel=1)
    return summary


def _start_replays(
    producer: Producer, trace: Trace, arguments: argparse.Namespace
) -> Callable[[], Passes] | None:
    """On the cores that writing the page leaves free. A child would lack the plugins' passes."""
    from hloopt.machine.cpu import usable_cores
    from hloopt.tools.replaying import replay_in_children

    if (cores := usable_cores()) == 1 or arguments.plugin:
        return None
    return replay_in_children(producer.source, trace, cores - arguments.html)


def _is_fault(trace: Trace, is_new: bool) -> bool:
    """Whether it ends at an error other than a refusal of an unsupported or invalid module."""
    if not trace.error or (is_new and complaint_about(trace[0].module)):
        return False
    if error := trace[-1].error:
        return not isinstance(error.__cause__, UnsupportedError)
    return is_new and not isinstance(trace.output_error, UnsupportedError)


def _write_page(page: str, trace: Trace, folder: Path, beside: list[Path]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    stem = beside[0].name.rsplit(".", 2)[0] if beside else safe(trace[0].contents.module.name)
    names = (folder / f"{each}.trace.html" for each in _numbered(stem))
    write_whole(path := _first_free(names, partial(Path.touch, exist_ok=False)), page)
    return path


def _new_folder(source: Source) -> Path:
    path = Path(source.location.removeprefix("example:").removesuffix(".gz"))
    stem = safe(path.resolve().stem).strip(".-") or "stdin"
    folders = (Path(_DEFAULT_PARENT, each) for each in _numbered(stem))
    return _first_free(folders, partial(Path.mkdir, parents=True))


def _numbered(stem: str) -> Iterator[str]:
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


def _first_free(paths: Iterator[Path], create: Callable[[Path], None]) -> Path:
    """Creating it is the test, so that two runs at once cannot take the same."""
    while True:
        with suppress(FileExistsError):
            create(path := next(paths))
            return path


def _print_summary(summary: dict[str, Any]) -> None:
    if summary["passes"]:
        rows = list(map(table_row, summary["passes"]))
        is_filled = [any(column) for column in zip(*rows, strict=True)]  # XLA records no times
        headings, sides, *rows = (
            [*itertools.compress(x, is_filled)] for x in (HEADINGS, ALIGNMENT, *rows)
        )
        print_table(headings, rows, "".join(sides))
        for line in *caveat_lines(summary["passes"]), *replay_lines(summary["passes"]):
            print(line)
    else:
        print("no pass changed the module")
    if summary["folder"]:
        print(f"{counted(len(summary['files']), 'file')} written to {summary['folder']}")
    if summary["page"]:
        print(f"the report is {summary['page']}")
