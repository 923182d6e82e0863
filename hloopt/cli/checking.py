"""Making a source's traces, and checking them if `--check` asks for it."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from hloopt.cli.check_flags import check_options
from hloopt.cli.output import print_table, progress
from hloopt.driver import Producer
from hloopt.trace import Trace

if TYPE_CHECKING:
    from hloopt.tools.check import CheckOptions, Report


def checked_traces(
    producer: Producer, arguments: argparse.Namespace, split: bool = False, title: str = ""
) -> Iterator[tuple[Trace, "Report | None"]]:
    """One for each module of the source. With a `title`, progress is shown under it."""
    options = check_options(arguments) if arguments.check else None
    prepare = options.runnable if options else None
    traces: Iterable[Trace] = producer.traces(prepare, split=split)
    if title:
        with progress(title) as show:
            traces = [producer.trace(prepare, show)]
    for trace in traces:
        yield trace, _check(trace, options) if options else None


def _check(trace: Trace, options: "CheckOptions") -> "Report":
    from hloopt.tools.check import check_trace

    with progress("checking") as show:
        return check_trace(trace, options, lambda at: show(f"{at.position} of {len(trace) - 1}"))


def print_check(report: "Report") -> None:
    """To standard error, since the module itself goes to standard output.

    A detail that only repeats the one above is left out.
    """
    details = ["", *(stage.detail for stage in report.stages)]
    rows = [
        [
            str(stage.position),
            stage.title if stage.is_culprit else stage.name,
            stage.verdict.upper() if stage.is_culprit else stage.verdict,
            f"{stage.drift:.1e}" if stage.drift else "",
            "" if stage.detail == earlier else stage.detail,
        ]
        for stage, earlier in zip(report.stages, details, strict=False)
    ]
    with redirect_stdout(sys.stderr):
        if rows:
            print_table(["stage", "pass", "verdict", "error", ""], rows, "><<><")
        if report.warning:
            print(f"hloopt: warning: {report.warning}")
        print(report.summary)
