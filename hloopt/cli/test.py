"""Run tests of passes, written as .hlo files with RUN and CHECK lines.

A file starts with `// RUN: hloopt %s --passes=LIST | FileCheck %s`. Each output must match its
CHECK lines, pass the verifier, and compute the same values as the input on random arguments.

examples:
  hloopt test pass_tests/ --plugin my_pass.py --update    # writes the CHECK lines
  hloopt test pass_tests/ --plugin my_pass.py
"""

import argparse
import os
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from hloopt.cli import report
from hloopt.cli.in_process import run_hloopt
from hloopt.cli.output import print_json
from hloopt.export.style import printable
from hloopt.ir import HloError, counted
from hloopt.rewrite import load_plugin
from hloopt.tools.prove import Prover
from hloopt.tools.prove.report import summary_of
from hloopt.tools.testing import (
    EXPECTATIONS,
    Case,
    Coverage,
    Expectation,
    Failure,
    Outcome,
    read_cases,
    run_cases,
    update_file,
)
from hloopt.tools.testing.cases import Directive
from hloopt.tools.testing.proofs import is_proved

_SHOWN_LINES, _SHOWN_COLUMNS = 60, 400
_WIDTH, _LISTED_RULES = 100, 20
_NO_RUN_LINE = "there is no RUN line, such as `// RUN: hloopt %s --passes=LIST | FileCheck %s`"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a test file, or a folder of .hlo files")
    add("--plugin", action="append", default=[], metavar="FILE.py", help="load your own passes")
    add("--update", action="store_true", help="write the CHECK lines that are missing or fail")
    add("--prove", action="store_true", help="also prove each rewrite for every input")
    add("-v", "--verbose", action="store_true", help="list each case, and show diffs whole")
    add("--json", action="store_true", help="print the report as JSON")


def run(arguments: argparse.Namespace) -> int:
    files = _files(arguments.paths)
    for plugin in arguments.plugin:
        load_plugin(plugin)
    coverage, rows = Coverage(arguments.plugin), []
    expectations = [*EXPECTATIONS]
    if arguments.prove:
        expectations.append(partial(is_proved, Prover()))
    skipped: list[str] = []
    updated: dict[str, int] = {}
    for path, is_named in files.items():
        outcomes = _outcomes(path, is_named, expectations)
        if arguments.update and (count := _update(path, outcomes)):
            updated[str(path)] = count
            outcomes = _outcomes(path, is_named, expectations)
        skipped += [str(path)] * (not outcomes)
        for outcome in outcomes:
            coverage.see(outcome.execution)
            rows.append(outcome.as_json() | {"printed": outcome.execution.messages})
        for line in () if arguments.json else describe(outcomes, arguments.verbose):
            print(printable(line), flush=True)
    if not rows:
        raise HloError(f"found no .hlo file with a RUN line in {', '.join(arguments.paths)}")
    counts = Counter("passed" if row["passed"] else "failed" for row in rows)
    if arguments.json:
        totals = {"passed": counts["passed"], "failed": counts["failed"], "rows": rows}
        print_json(totals | {"unfired": coverage.unfired, "updated": updated, "skipped": skipped})
    else:
        uncompared = sum(row["not_compared"] is not None for row in rows)
        if arguments.prove:
            print(summary_of([each for row in rows for each in row["proofs"]]))
        for line in _summary(counts, uncompared, coverage.unfired, updated, skipped):
            print(printable(line))
    return int(bool(counts["failed"]))


def _files(names: Sequence[str]) -> dict[Path, bool]:
    """Each test file, and whether it was named itself."""
    files: dict[Path, bool] = {}
    for path in map(Path, names):
        os.stat(path)  # a misspelt name is an error before any test runs
        if path.is_dir():
            found = (each for each in path.rglob("*.hlo") if each.is_file())
            files |= {each: False for each in sorted(found) if each not in files}
        else:
            files[path] = True
    return files


def _outcomes(path: Path, is_named: bool, expectations: Sequence[Expectation]) -> list[Outcome]:
    """A folder may hold modules that are no tests, but one with CHECK lines is meant as a test."""
    try:
        cases = read_cases(path)
    except HloError as error:
        return [_failed(path, error.message)]
    if outcomes := run_cases(cases, run_hloopt, expectations):
        return outcomes
    if is_named or any(case.directives(r"CHECK[\w-]*") for case in cases):
        return [_failed(path, _NO_RUN_LINE)]
    return []


def _failed(path: Path, message: str) -> Outcome:
    return Outcome(Case(path, 1, ""), Directive(1, ""), failures=[Failure(1, message)])


def _update(path: Path, outcomes: Sequence[Outcome]) -> int:
    """A file that cannot be updated does not stop the others."""
    try:
        return update_file(path, outcomes)
    except (HloError, OSError) as error:
        report(error)
        outcomes[0].failures.append(Failure(outcomes[0].case.line, "the file was not updated"))
        return 0


def describe(outcomes: Sequence[Outcome], verbose: bool = False) -> Iterator[str]:
    """A file's failures and notes. A bad RUN line is told once, however many cases take it."""
    lines = {number: text for each in outcomes for number, text in each.case.lines.items()}
    told = set()
    for outcome in outcomes:
        path, messages = outcome.case.path, outcome.execution.messages
        for failure in outcome.failures:
            if failure not in told:
                told.add(failure)
                yield f"{path}:{failure.line}: error: {failure.message}"
                yield from _indented(lines[failure.line].strip(), verbose)
                yield from _indented(failure.details, verbose)
        if verbose and not outcome.failures:
            yield f"{outcome.case}: passed"
        if (outcome.failures or verbose) and all(x.details != messages for x in outcome.failures):
            yield from _indented(messages, verbose)
        if outcome.why_not_compared and (verbose or not outcome.case.directives("NO-COMPARE")):
            yield f"{outcome.case}: note: values are not compared: {outcome.why_not_compared}"
        yield from (f"{outcome.case}: note: {note}" for note in outcome.notes)


def _indented(text: str, whole: bool) -> Iterator[str]:
    lines = text.splitlines()
    for line in lines if whole else lines[:_SHOWN_LINES]:
        is_cut = not whole and len(line) > _SHOWN_COLUMNS
        yield f"    {line[:_SHOWN_COLUMNS]} ..." if is_cut else f"    {line}"
    if not whole and len(lines) > _SHOWN_LINES:
        yield f"    ... -v shows {len(lines) - _SHOWN_LINES} more lines"


def _summary(
    counts: Counter[str],
    uncompared: int,
    unfired: Sequence[str],
    updated: dict[str, int],
    skipped: Sequence[str],
) -> Iterator[str]:
    for path, count in updated.items():
        yield f"{path}: wrote the CHECK lines of {counted(count, 'case')}"
    yield from (f"{path}: skipped, since it has no RUN line" for path in skipped)
    by_pass = defaultdict(list)
    for name in unfired:
        by_pass[name.partition("/")[0]].append(name)
    for owner, names in by_pass.items():
        if names == [owner]:
            yield f"no test is changed by {owner}"
        elif counts["failed"] and len(names) > _LISTED_RULES:  # they would bury the failures
            yield f"no test fires {len(names)} rules of {owner}"
        else:
            text = f"no test fires {', '.join(names)}"
            yield from textwrap.wrap(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    caveat = f"; the values of {uncompared} were not compared" * bool(uncompared)
    yield f"{counts['passed']} passed, {counts['failed']} failed{caveat}"
