"""Compile and run a module, and compare its results with the interpreter's.

It also tells where a NaN starts. The code is hloopt's own, even for one of XLA's dumps.
The exit status is 1 when the results differ by more than rounding explains.

examples:
  hloopt run example:softmax
  hloopt run example:attention --benchmark --profile
  hloopt run model.hlo --input inputs.npz -o results.npz
  hloopt run example:softmax --platform=cuda-sim --profile
  hloopt run modules/ --jobs 4
  hloopt run add.hlo --input 'f32[2] {1, 2}' --input 'f32[2] {3, 4}'
"""

import argparse
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from hloopt.backends import Backend
from hloopt.backends.compiler import Compiler
from hloopt.cli import comparing, timings
from hloopt.cli.batch import add_sources, run_each
from hloopt.cli.check_flags import add_check_flags, check_options
from hloopt.cli.output import add_output_flag, print_json
from hloopt.cli.source_flags import add_source_flags, producer_from
from hloopt.driver.benchmarking import measure, measure_xla, one_run
from hloopt.driver.saving import check_output
from hloopt.evaluate import Limits, Value, mismatch
from hloopt.evaluate.values import leaves
from hloopt.ir import Array, ElementType, HloError, Shape
from hloopt.ops import verify
from hloopt.tools.check import CheckOptions, Reference, Verdict
from hloopt.tools.check.blind import hide_everything, shared_with_interpreter
from hloopt.tools.check.devices import Sharing, on_devices
from hloopt.tools.check.inputs import require_not_read, save_results
from hloopt.tools.check.reference import Results
from hloopt.tools.check.tf32 import judge_of_xla
from hloopt.trace import Trace

_SHOWN_ELEMENTS = 8
_FOR_OWN_CODE = "benchmark", "output", "no_compare", "passes", "gpu", "exact"
_ONE_OUTPUT = "-o saves the results of one module, not of several"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_sources(parser)
    add("--no-compare", action="store_true", help="do not compare with the interpreter")
    add("--benchmark", action="store_true", help="time it, beside real XLA if that is installed")
    add(
        "--runs",
        type=int,
        metavar="N",
        help="how many runs --benchmark times; default: what fits in a second",
    )
    add(
        "--profile",
        action="store_true",
        help="time each kernel; on cuda-sim, count its memory accesses",
    )
    add(
        "--their-kernels",
        action="store_true",
        help="check XLA's own kernels in an XLA:GPU dump, on the simulator",
    )
    add_output_flag(parser, "FILE.npz", "save the results")
    add("--json", action="store_true", help="print the report as JSON")
    add_check_flags(parser)
    add_source_flags(parser, "cpu")


def run(arguments: argparse.Namespace) -> int:
    if arguments.runs is not None and not (arguments.benchmark and arguments.runs > 0):
        arguments.parser.error("--runs takes a number from 1 up, and goes with --benchmark")
    if arguments.jobs > 1 and (arguments.benchmark or arguments.profile):
        arguments.parser.error("modules that run side by side spoil the times; drop --jobs")
    if arguments.output and len(arguments.sources) > 1:
        arguments.parser.error(_ONE_OUTPUT)
    if arguments.output == "-":
        arguments.parser.error("-o needs a file, since the report goes to standard output")
    if arguments.their_kernels:
        if given := [name for name in _FOR_OWN_CODE if getattr(arguments, name)]:
            flag = "-o" if given[0] == "output" else f"--{given[0].replace('_', '-')}"
            arguments.parser.error(f"--their-kernels runs a dump's own code, so it takes no {flag}")
        return run_each(run_theirs, arguments)
    return run_each(run_one, arguments)


def run_theirs(arguments: argparse.Namespace, source: str) -> int:
    from hloopt.cli import their_kernels  # it imports the simulator

    dump = producer_from(arguments, source).source
    return their_kernels.report(dump, check_options(arguments), arguments.json)


def run_one(arguments: argparse.Namespace, source: str) -> int:
    if arguments.output and arguments.sources != [source]:  # it is from a folder of modules
        arguments.parser.error(_ONE_OUTPUT)
    if arguments.engine == "xla":
        raise HloError(
            "`run` runs hloopt's own code; `hloopt bisect --engine=xla` checks XLA's result, "
            "and `hloopt run --benchmark` times it"
        )
    engine = producer_from(arguments, source).engine
    if (backend := engine.backend) is None:
        raise HloError("`run` needs one of hloopt's platforms, such as cpu or interpreter")
    options = check_options(arguments, Limits())
    if arguments.output:
        require_not_read(
            arguments.output, [engine.source.location, *options.inputs, *engine.settings.plugins]
        )
        check_output(arguments.output, "npz")
    module = options.runnable(next(engine.source.modules()))
    verify(module, strict=True)
    arguments_per_device = options.arguments(module)
    if arguments.benchmark:
        timings.warm_up(backend)

    started = time.perf_counter()
    lowered = engine.run(module)
    executable = backend.load(lowered[-1].module, options.seed)
    compiled = time.perf_counter()
    sharing, distribution = Sharing(module, lowered[-1].module), executable.distribution
    shares = sharing.split(arguments_per_device)
    running = time.perf_counter()
    per_device = on_devices(executable, shares)
    run_seconds = time.perf_counter() - running
    inputs, results = distribution.join_arguments(shares), distribution.join(per_device)
    report: dict[str, Any] = {
        "platform": backend.name,
        "devices": executable.device_count,
        "compile_seconds": compiled - started,
        "run_seconds": run_seconds,
        "results": _describe(results),
        "results_by_device": distribution.lacks_result_sharding,
    }
    if arguments.output:
        save_results(arguments.output, results)
    if arguments.profile:
        report["profile"] = timings.profile(executable, inputs)
        report["profile_note"] = timings.whose_code(backend, engine.source.is_folder, len(shares))
    reference = cache(partial(Reference, module, options, arguments_per_device))
    if arguments.benchmark:
        ours = measure(one_run(executable, inputs), compiled - started, arguments.runs)
        theirs = partial(measure_xla, module, backend.name, inputs, arguments.runs)
        judge = None if arguments.no_compare else reference
        compare = partial(_compare_with_xla, results, judge, options, backend.name)
        report["benchmark"] = timings.beside_xla(ours, theirs, compare)
    if not arguments.no_compare:
        joined = sharing.join(per_device, reference().results)
        report |= _compare(joined, reference, lowered, backend)
    (print_json if arguments.json else _print_report)(report)
    # Where the two references disagree, the interpreter has the last word.
    return int(report.get("matches", report.get("benchmark", {}).get("matches")) is False)


def _compare(
    results: Results, reference: Callable[[], Reference], lowered: Trace, backend: Backend
) -> dict[str, Any]:
    if isinstance(backend, Compiler):
        shared = shared_with_interpreter(reference().module, lowered[-1].module)
        return comparing.compare(results, reference(), shared)
    if any(stage.changed for stage in lowered.stages[1:]):
        return comparing.compare(results, reference(), ())
    return comparing.nothing_to_compare()


def _compare_with_xla(
    results: Value,
    reference: Callable[[], Reference] | None,
    options: CheckOptions,
    platform: str,
    theirs: Value,
) -> tuple[bool | None, str | None]:
    """Whether they agree, or None if that is not known; and if not, why."""
    if options.has_tolerance:
        difference = mismatch(results, theirs, rtol=options.rtol, atol=options.atol)
        return difference is None, difference
    if reference is None:
        return None, "with --no-compare, only --rtol or --atol says how close they must be"
    spots = list(reference().not_finite)
    sides = ("XLA", theirs, judge_of_xla(reference(), platform)), ("hloopt", results, reference())
    for owner, value, judge in sides:
        judgement = judge.judge((value,))
        spots += judgement.loose
        if judgement.verdict in (Verdict.WRONG, Verdict.UNCHECKED):
            matches = False if judgement.verdict is Verdict.WRONG else None
            return matches, f"for {owner}, against the interpreter, {judgement.detail}"
    if hide_everything(spots, list(leaves(theirs))):
        return None, "the comparison shows nothing"
    return True, None


def _describe(results: Value) -> list[dict[str, str]]:
    return [
        {
            "shape": Shape(ElementType.of(array.dtype), array.shape).text_without_layout,
            "values": _excerpt(array),
        }
        for array in leaves(results)
    ]


def _excerpt(array: Array) -> str:
    text = np.array2string(array.ravel(), threshold=_SHOWN_ELEMENTS, edgeitems=3, separator=",")
    return "".join(text.split()).replace(",", ", ")  # NumPy pads the numbers to one width


def _print_report(report: dict[str, Any]) -> None:
    for number, result in enumerate(report["results"]):
        print(f"result {number}: {result['shape']} {result['values']}")
    if report["results_by_device"]:
        print("the module does not say how its result is sharded, so the first axis is the device")
    devices = f", {report['devices']} devices" * (report["devices"] > 1)
    print(
        f"{report['platform']}{devices}: compiled in {report['compile_seconds'] * 1000:.0f} ms, "
        f"first run took {report['run_seconds'] * 1000:.2f} ms"
    )
    if "verdict" in report:
        print(*comparing.tell(report), sep="\n")
    if "profile" in report:
        show = timings.print_counts if report["platform"] == "cuda-sim" else timings.print_profile
        show(report["profile"], report["profile_note"])
    if "benchmark" in report:
        timings.print_benchmark(report["benchmark"])
