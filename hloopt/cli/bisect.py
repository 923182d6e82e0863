"""Find the first pass that changes a module's result, and the rule in it that does.

If every pass is right, it checks the compiled code, one kernel at a time.
The exit status is 1 when it finds a fault, or when the check is incomplete.

examples:
  hloopt bisect model.hlo --plugin my_pass.py --passes=my-pass,algsimp
  hloopt bisect xla_dump/ --input inputs.npz
  hloopt bisect model.hlo --engine=xla --special --json
"""

import argparse
from collections.abc import Iterator
from textwrap import shorten

from hloopt.cli.check_flags import add_check_flags, check_options
from hloopt.cli.output import print_json, progress
from hloopt.cli.source_flags import SOURCE_HELP, add_source_flags, producer_from
from hloopt.ir import source_info
from hloopt.ir.wording import counted
from hloopt.tools.bisect import Diagnosis, Finding, bisect, finding_so_far
from hloopt.tools.check import StageCheck
from hloopt.trace.summary import GAP

_SHOWN_CHARACTERS = 200


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=SOURCE_HELP)
    parser.add_argument("--json", action="store_true", help="print the finding as JSON")
    add_source_flags(parser, "cpu")
    add_check_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    producer, options = producer_from(arguments, arguments.source), check_options(arguments)
    checked: list[StageCheck] = []
    try:
        with progress(f"bisecting {producer.source}") as show:
            finding = bisect(producer, options, show, checked.append)
    except KeyboardInterrupt:
        _print(finding_so_far(checked), arguments.json)
        raise
    _print(finding, arguments.json)
    return int(finding.is_fault or finding.kind is Diagnosis.INCONCLUSIVE)


def _print(finding: Finding, as_json: bool) -> None:
    if as_json:
        print_json(finding.as_json())
    else:
        print("\n".join(_tell(finding)))


def _headline(finding: Finding) -> str:
    who = finding.culprit + GAP * finding.follows_gap
    where = f"stage {finding.stage}" + f", firing {finding.firing}" * bool(finding.firing)
    match finding.kind:
        case Diagnosis.WRONG_PASS:
            return f"{who} changes the result ({where})"
        case Diagnosis.FAILED_PASS:
            return f"{who} fails ({where})"
        case Diagnosis.BACK_END:
            return "every HLO stage is right, but the back end is not"
        case Diagnosis.DRIFT:
            return "no single pass is wrong, but the result drifts beyond the tolerance"
        case Diagnosis.ROUNDING:
            return f"no fault, but {who} ({where}) brings large drift" if who else "no fault"
        case Diagnosis.INCONCLUSIVE:
            return "no fault found, but the check is incomplete"
    return f"no fault on these inputs ({counted(len(finding.stages), 'stage')} changed the module)"


def _tell(finding: Finding) -> Iterator[str]:
    yield _headline(finding)
    if finding.detail:
        yield f"  {finding.detail}"
    if op := finding.instruction:
        source = source_info(op).line
        yield f"  at %{op.name} in %{op.parent.name}" + f", from {source}" * bool(source)
    for title, lines in (("before", finding.before), (finding.kernel or "after", finding.after)):
        if lines:
            yield f"{title}:"
            yield from (
                f"  {shorten(line, _SHOWN_CHARACTERS, placeholder=' ...')}" for line in lines
            )
    if finding.elements:
        yield "values:"
    for at, expected, got in finding.elements:
        yield f"  {list(at)}  expected {expected}, got {got}"
    yield from (f"note: {note}" for note in finding.notes)
