"""Checking what runs the last stage, once every stage is known to be right."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from hloopt.driver import Producer
from hloopt.evaluate import LimitError
from hloopt.evaluate.values import leaves
from hloopt.ir import HloError, Module, UnsupportedError
from hloopt.runtime import Executable
from hloopt.tools.bisect.finding import Diagnosis, Finding, line_of, worst_elements
from hloopt.tools.bisect.kernels import WrongKernel, first_wrong_kernel, require_an_end
from hloopt.tools.check import Reference, Verdict
from hloopt.tools.check.blind import BlindSpot, describe, hide_everything, shared_with_interpreter
from hloopt.tools.check.devices import Sharing, on_devices
from hloopt.tools.check.distance import Gap
from hloopt.tools.check.reference import Results
from hloopt.tools.check.tf32 import judge_of_xla
from hloopt.trace import Trace

_NO_KERNEL = (
    "each kernel is right on the operands that it gets, so suspect the buffer assignment, "
    "a missing copy, or a loop that is compiled whole"
)
_WHOLE_ONLY = "jaxlib runs only whole programs, so the kernel is not known"
_OPEN_ORDER = {
    "sort": "XLA leaves a sort's result open where its comparator is no strict order, as LT on NaN",
    "scatter": "XLA leaves open in which order a scatter applies updates that collide",
}


def check_back_end(producer: Producer, trace: Trace, reference: Reference) -> Finding:
    try:
        load = partial(producer.load, trace, reference.options.seed)
        match load():
            case None:
                return Finding(Diagnosis.NONE)
            case Executable() as executable:
                return _check_kernels(executable, load, trace[-1].module, reference)
            case _ if len(reference.arguments) > 1:
                return _unchecked("real XLA is run only on modules that take whole arrays")
            case run:
                backend = producer.settings.backend
                judge = judge_of_xla(reference, backend.name if backend else "cpu")
                finding = _judged((run(*reference.arguments[0]),), judge)
                return replace(finding, notes=(_WHOLE_ONLY,)) if finding.is_fault else finding
    except UnsupportedError as error:
        return _unchecked(error.message)
    except HloError as error:
        return Finding(Diagnosis.BACK_END, f"it failed: {error.message}")


def _unchecked(reason: str) -> Finding:
    return Finding(Diagnosis.NONE, notes=(f"the back end was not checked: {reason}",))


def _judged(results: Results, reference: Reference, shared: Iterable[BlindSpot] = ()) -> Finding:
    judgement, arrays = reference.judge(results), list(leaves(results[0]))
    if judgement.verdict is Verdict.UNCHECKED:
        return _unchecked(judgement.detail)
    if judgement.verdict is Verdict.WRONG:
        return Finding(Diagnosis.BACK_END, judgement.detail)
    if hide_everything(reference.not_finite, arrays):
        return Finding(Diagnosis.INCONCLUSIVE)
    spots = [*shared, *judgement.loose]
    notes = [f"not confirmed for the back end: {each}" for each in describe(spots, len(arrays))]
    if not hide_everything(spots, arrays):
        drift = f", with a drift of {judgement.drift:.1e}" if judgement.drift else ""
        notes.append(f"the back end's result is {'otherwise ' * bool(spots)}right too{drift}")
    return Finding(Diagnosis.NONE, notes=tuple(notes))


def _check_kernels(
    executable: Executable, load: Callable[[], Any], lowered: Module, reference: Reference
) -> Finding:
    try:
        require_an_end(executable, reference)
    except LimitError as error:
        # The interpreter skips a loop that changes nothing in use, so this alone is no fault.
        finding, without_kernel = (
            Finding(Diagnosis.BACK_END, error.message),
            _unchecked(error.message),
        )
    else:
        if lowered.entry.has_side_effects:  # each call draws other random numbers
            executable = load()
        shared = shared_with_interpreter(reference.module, lowered)
        sharing = Sharing(reference.module, lowered)
        results = on_devices(executable, sharing.split(reference.arguments))
        finding = _judged(sharing.join(results, reference.results), reference, shared)
        without_kernel = replace(finding, notes=(_NO_KERNEL,))
    if not finding.is_fault:
        return finding
    kernel = first_wrong_kernel(executable, reference)
    return _with_kernel(finding, kernel) if kernel else without_kernel


def _with_kernel(finding: Finding, kernel: WrongKernel) -> Finding:
    pairs = zip(leaves(kernel.got), leaves(kernel.want), strict=True)
    got, want = max(pairs, key=lambda pair: Gap.between(*pair))
    where = "" if kernel.device is None else f"the values are those of device {kernel.device}"
    return replace(
        finding,
        instruction=kernel.op,
        kernel=kernel.title,
        after=(line_of(kernel.op),),
        elements=worst_elements(got, want),
        notes=tuple(filter(None, [where, _OPEN_ORDER.get(kernel.op.opcode)])),
    )
