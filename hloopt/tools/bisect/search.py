"""Choosing the stage to blame."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hloopt.driver import Producer
from hloopt.ir import counted
from hloopt.tools.bisect.back_end import check_back_end
from hloopt.tools.bisect.finding import Diagnosis, Finding
from hloopt.tools.bisect.passes import narrow
from hloopt.tools.check import CheckOptions, Report, StageCheck, Verdict, check_trace
from hloopt.tools.check.report import NOTHING_FINITE
from hloopt.trace import Trace

_RIGHT = Verdict.SAME, Verdict.DRIFT, Verdict.LARGE_DRIFT


def bisect(
    producer: Producer,
    options: CheckOptions,
    show: Callable[[str], None] = lambda step: None,
    on_check: Callable[[StageCheck], None] = lambda stage: None,
) -> Finding:
    """Every changing stage is evaluated, since a wrong one may be followed by right ones."""
    trace = producer.trace(options.runnable, lambda stage: show(stage.name))
    return bisect_trace(producer, trace, options, show, on_check, producer.position_in(trace))


def finding_so_far(stages: Sequence[StageCheck]) -> Finding:
    """What is known after these stages, for a search that was interrupted."""
    if wrong := next((stage for stage in stages if stage.is_culprit), None):
        finding = replace(_about(wrong), notes=("interrupted before it was narrowed down",))
    else:
        reached = f"after stage {stages[-1].position}" if stages else "before any stage was checked"
        finding = Finding(Diagnosis.INCONCLUSIVE, f"interrupted {reached}")
    return replace(finding, stages=tuple(stages))


def bisect_trace(
    producer: Producer,
    trace: Trace,
    options: CheckOptions,
    show: Callable[[str], None],
    on_check: Callable[[StageCheck], None] = lambda stage: None,
    last: int | None = None,
) -> Finding:
    """Where the stages are checked only up to `last`, the back end is not."""
    is_partial = last is not None and last < len(trace) - 1
    trace = trace if last is None else trace.until(last)

    def checked(stage: StageCheck) -> None:
        on_check(stage)
        show(f"{stage.position} of {len(trace) - 1}")

    report = check_trace(trace, options, checked)
    show("narrowing down")
    if report.first_wrong:
        finding = _blame(report.first_wrong, producer, trace, report)
    else:
        finding = _without_wrong_pass(producer, trace, report, is_partial)
    notes = (*finding.notes, *filter(None, [report.warning]))
    return replace(finding, notes=notes, stages=report.stages)


def _about(stage: StageCheck) -> Finding:
    kinds = {Verdict.WRONG: Diagnosis.WRONG_PASS, Verdict.FAILED: Diagnosis.FAILED_PASS}
    kind = kinds.get(stage.verdict, Diagnosis.ROUNDING)
    return Finding(kind, stage.detail, stage.position, stage.name, follows_gap=stage.follows_gap)


def _blame(stage: StageCheck, producer: Producer, trace: Trace, report: Report) -> Finding:
    finding, at = _about(stage), report.stages.index(stage)
    if finding.kind is not Diagnosis.FAILED_PASS and (
        unseen := _unchecked_before(report.stages[:at])
    ):
        names = ", ".join(f"{each.name} (stage {each.position})" for each in unseen)
        note = f"it may be an earlier pass, as these could not be checked: {names}"
        return replace(finding, notes=(f"{note}: {unseen[0].detail}",))
    finding = replace(finding, notes=tuple(_caveats(stage, trace, report.stages[at + 1 :])))
    return narrow(
        finding, producer.settings, trace, stage.position, report.reference_for(stage.position)
    )


def _unchecked_before(earlier: tuple[StageCheck, ...]) -> tuple[StageCheck, ...]:
    def is_unseen(stage: StageCheck) -> bool:
        return stage.verdict is Verdict.UNCHECKED and not stage.new_reference

    return tuple(itertools.takewhile(is_unseen, reversed(earlier)))[::-1]


def _caveats(stage: StageCheck, trace: Trace, later: tuple[StageCheck, ...]) -> Iterator[str]:
    if trace[stage.position].follows_gap:
        yield "it may be a pass just before, which was not dumped; use --xla_dump_hlo_pass_re=.*"
    if stage.verdict is not Verdict.WRONG or stage.new_reference:
        return
    later = tuple(itertools.takewhile(lambda each: not each.new_reference, later))
    if healed := next((each for each in later if each.verdict in _RIGHT), None):
        yield f"the result is right again after {healed.name} (stage {healed.position})"
        relapses = (each for each in later if each.position > healed.position and each.is_culprit)
        if again := next(relapses, None):
            yield f"it is {again.verdict} once more after {again.name} (stage {again.position})"


def _without_wrong_pass(
    producer: Producer, trace: Trace, report: Report, is_partial: bool
) -> Finding:
    if blind := report.blind_spot:
        detail = f"stage {blind.position}, {blind.name}, cannot be checked: {blind.detail}"
        return Finding(Diagnosis.INCONCLUSIVE, detail)
    unchecked = [each for each in report.stages if each.verdict is Verdict.UNCHECKED]
    large = next((each for each in report.stages if each.verdict is Verdict.LARGE_DRIFT), None)
    if large and not report.passed:
        note = f"the sum passes the tolerance at stage {large.position}; --check shows each stage"
        return Finding(Diagnosis.DRIFT, large.detail, notes=(note,))
    if trace.output_error:
        return Finding(Diagnosis.BACK_END, f"it failed: {trace.output_error.message}")
    finding = Finding(Diagnosis.NONE)
    if not is_partial:
        finding = check_back_end(producer, trace, report.reference_for(len(trace)))
    if finding.is_fault:
        return finding
    if report.shows_nothing or finding.kind is Diagnosis.INCONCLUSIVE:
        return Finding(Diagnosis.INCONCLUSIVE, NOTHING_FINITE)
    notes = list(finding.notes)
    if unchecked:
        skipped = counted(len(unchecked), "stage")
        notes.append(f"{skipped} on the way could not be checked: {unchecked[0].detail}")
    if large and large.is_inherited:
        finding = Finding(Diagnosis.ROUNDING, large.detail)
    elif large:
        finding = _blame(large, producer, trace, report)
        notes = [*finding.notes, *notes, "with --rtol or --atol, this counts as a fault"]
    return replace(finding, notes=tuple(notes))
