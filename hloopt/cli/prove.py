"""Prove that a rewrite keeps every result, or find the input that breaks it.

Given two modules, it proves that they compute the same. Given one, it proves each rewrite that
--passes makes, or else the CPU pipeline. Given a dump folder, it proves the rewrites of the dump's
passes. The exit status is 0 only if everything is proved.

examples:
  hloopt prove old.hlo model.hlo -o counter.npz
  hloopt prove model.hlo --plugin my_pass.py --passes=my-pass || echo 'not proved'
  hloopt prove xla_dump/@algsimp --json || echo 'not proved'
"""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from hloopt.cli.output import add_output_flag, print_json, progress
from hloopt.cli.source_flags import SOURCE_HELP, add_source_flags, producer_from, viewer_from
from hloopt.driver import TRANSFORMS
from hloopt.driver.saving import save_module
from hloopt.export.style import printable
from hloopt.ir import HloError, Module
from hloopt.tools.check.inputs import require_not_read, save_results
from hloopt.tools.prove import Answer, ProofLimits, Prover, Rewrite, Verdict, prove_stage, worst
from hloopt.tools.prove.answer import together
from hloopt.tools.prove.report import describe, details, summary


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help=SOURCE_HELP)
    add("other", nargs="?", metavar="OTHER", help="a second module, to compare the first with")
    add_output_flag(parser, "FILE.npz", "save the counter-example, which `run --input` reads")
    add(
        "--timeout",
        type=float,
        default=10,
        metavar="SECONDS",
        help="the solver's time for one rewrite; default 10",
    )
    add("-v", "--verbose", action="store_true", help="list every rewrite")
    add("--json", action="store_true", help="print the answer as JSON")
    add_source_flags(parser, TRANSFORMS)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.timeout > 0:
        arguments.parser.error("--timeout takes a number of seconds above 0")
    if arguments.output:
        if not arguments.output.lower().endswith(".npz"):
            arguments.parser.error("-o saves a counter-example as NumPy does, in a .npz file")
        for path in (arguments.output, *_cut_out_paths(arguments.output)):
            require_not_read(path, filter(None, (arguments.source, arguments.other)))
    prover = Prover(ProofLimits(arguments.timeout))
    verdict = _two_modules(arguments, prover) if arguments.other else _rewrites(arguments, prover)
    return int(verdict is not Verdict.PROVED)


def _two_modules(arguments: argparse.Namespace, prover: Prover) -> Verdict:
    if arguments.passes is not None:
        arguments.parser.error("--passes goes with one source, whose rewrites are then proved")
    before, after = (_module(arguments, each) for each in (arguments.source, arguments.other))
    with progress(f"comparing {arguments.source} with {arguments.other}"):
        answer = prover.prove(before, after)
    if arguments.json:
        print_json(answer.as_json())
    else:
        _print([answer.headline, *(f"  {line}" for line in details(answer))])
    _save(answer, arguments.output)
    return answer.verdict


def _module(arguments: argparse.Namespace, source: str) -> Module:
    producer = viewer_from(arguments, source)
    trace = producer.trace()
    return trace[producer.position_in(trace)].module


def _rewrites(arguments: argparse.Namespace, prover: Prover) -> Verdict:
    producer = producer_from(arguments, arguments.source).on_cpu_by_default()
    rewrites: list[Rewrite] = []
    try:
        with progress(f"proving the rewrites of {producer.source}") as show:
            trace = producer.trace(on_stage=show)
            if len(trace) < 2:
                raise HloError(
                    f"{producer.source} has only one stage, so there is no rewrite to prove; "
                    "give a second module or --passes, or dump with --xla_dump_hlo_pass_re=.*"
                )
            chosen = [producer.position_in(trace)] if producer.selector else range(len(trace))
            for position in filter(None, chosen):
                for each in prove_stage(trace, position, producer.settings, prover, show):
                    rewrites.append(each)  # one by one, so that Ctrl-C keeps them
    except KeyboardInterrupt:
        _report(arguments, rewrites, "it was interrupted")
        raise
    verdict = _report(arguments, rewrites, "a pass failed" * bool(trace.error))
    trace.raise_error()
    return verdict


def _report(arguments: argparse.Namespace, rewrites: Sequence[Rewrite], why_cut: str) -> Verdict:
    answers = [each.answer for each in rewrites]
    verdict = worst([*(each.verdict for each in answers), *[Verdict.UNKNOWN] * bool(why_cut)])
    if verdict is Verdict.PROVED:
        culprit, answer = None, together(answers)
    else:
        culprit = next((each for each in rewrites if each.answer.verdict is verdict), None)
        answer = culprit.answer if culprit else Answer(verdict, cause=why_cut)
    if arguments.json:
        blame = {"rule": culprit and culprit.culprit, "is_complete": not why_cut}
        print_json(answer.as_json() | blame | {"rows": [each.as_json() for each in rewrites]})
    else:
        counts = [summary(rewrites)] if rewrites or not why_cut else []
        rest = f"; the rest is not checked, since {why_cut}" * bool(why_cut)
        _print([*describe(rewrites, arguments.verbose), *counts, f"verdict: {verdict}{rest}"])
    _save(answer, arguments.output)
    return verdict


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def _cut_out_paths(output: str) -> list[Path]:
    return [Path(output).with_suffix(f".{side}.hlo") for side in ("before", "after")]


def _save(answer: Answer, output: str | None) -> None:
    """The inputs of a cut-out fit only the cut-out, so its modules go beside them."""
    if not output or answer.inputs is None or not answer.modules:
        return
    save_results(output, tuple(answer.inputs))
    paths = _cut_out_paths(output) if answer.is_cut_out else []
    for module, path in zip(answer.modules, paths, strict=False):
        save_module(module, path)
    print(f"wrote {', '.join(map(str, [output, *paths]))}", file=sys.stderr)
