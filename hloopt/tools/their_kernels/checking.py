"""Judging each of a dump's kernels, on the values that reach it when the interpreter runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from hloopt.analysis import device_grid
from hloopt.driver.source import Source
from hloopt.evaluate import Value, evaluate, evaluate_replicated
from hloopt.evaluate.values import leaves
from hloopt.ir import HloError, Instruction, Module
from hloopt.runtime.counters import Counters
from hloopt.runtime.gpu import KernelFault
from hloopt.tools.check import CheckOptions, Reference, Verdict
from hloopt.tools.check.blind import describe, hide_everything
from hloopt.tools.check.options import naming_flags
from hloopt.tools.check.tf32 import allow_tf32
from hloopt.tools.extract import module_of
from hloopt.tools.their_kernels.dumped import DumpedKernels, Step
from hloopt.tools.their_kernels.launching import launch_all


class Outcome(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    FAULT = "fault"
    """A thread did what a GPU does not allow."""
    UNCONFIRMED = "unconfirmed"
    """It ran, but the comparison shows nothing."""
    NOT_RUN = "not run"


@dataclass(frozen=True)
class KernelCheck:
    """One instruction's kernels. `counters` are those of the first time that it ran, and `times`
    is how often the interpreter came to it, if that is known."""

    step: Step
    outcome: Outcome
    detail: str = ""
    counters: Counters | None = None
    times: int | None = None


@dataclass(frozen=True)
class Report:
    module: Module
    checks: Sequence[KernelCheck]
    notes: Sequence[str]

    def count(self, outcome: Outcome) -> int:
        return sum(check.outcome is outcome for check in self.checks)

    @property
    def passes(self) -> bool:
        failures = self.count(Outcome.WRONG) + self.count(Outcome.FAULT)
        return not failures and self.count(Outcome.RIGHT) > 0


def check_kernels(source: Source, options: CheckOptions) -> Report:
    """A kernel that the interpreter does not come to gets random operands of its own."""
    dump = DumpedKernels(source)
    steps = {step.op.name: step for step in dump.steps if step.op}
    checks, times, notes = dict[str, KernelCheck](), Counter[str](), list[str]()

    def observe(device: int, op: Instruction, operands: Sequence[Value], value: Value) -> Value:
        if device == 0 and op.name in steps:
            times[op.name] += 1
            if op.name not in checks:
                checks[op.name] = _check(dump, steps[op.name], options, operands)
        return value

    try:
        module = options.runnable(dump.module)
        shares, limits, seed = options.arguments(module), options.limits, options.seed
        with naming_flags():
            if len(shares) == 1:
                evaluate(module, shares[0], limits=limits, seed=seed, observer=observe)
            else:
                partitions = device_grid(module).partitions
                evaluate_replicated(
                    module,
                    shares,
                    partitions=partitions,
                    limits=limits,
                    seed=seed,
                    observer=observe,
                )
    except HloError as error:
        if options.inputs and not checks:
            raise
        notes.append(f"the interpreter stops short of the module's end: {error.message}")
    alone = replace(options, inputs=())
    found = [checks.get(step.name) or _check(dump, step, alone, None) for step in dump.steps]
    return Report(
        dump.module, [x if notes else replace(x, times=times[x.step.name]) for x in found], notes
    )


def _check(
    dump: DumpedKernels, step: Step, options: CheckOptions, operands: Sequence[Value] | None
) -> KernelCheck:
    if not step.launches:
        return KernelCheck(step, Outcome.NOT_RUN, f"XLA calls a library for it ({step.kind})")
    if step.op is None:
        return KernelCheck(step, Outcome.NOT_RUN, "thunk_metadata.txt names no instruction for it")
    remarks = ["on random operands of its own"] * (operands is None)
    try:
        module = _alone(step.op)
        if any(dump.uses_tf32(each.symbol) for each in step.launches) and allow_tf32(module):
            remarks.append("to the precision of TF32, which XLA uses for it")
        names = [each.name for each in step.op.operands]
        parameters = [each.name for each in module.entry.parameters]
        given = None if operands is None else [[operands[names.index(x)] for x in parameters]]
        reference = Reference(module, options, given)
        values = dict(zip(parameters, reference.arguments[0], strict=True))
        result, counters = launch_all(dump, step.launches, step.op, [values[x] for x in names])
    except KernelFault as fault:
        return KernelCheck(step, Outcome.FAULT, "; ".join([fault.message, *remarks]))
    except HloError as error:
        return KernelCheck(step, Outcome.NOT_RUN, error.message)
    outcome, findings = _judge(reference, result)
    return KernelCheck(step, outcome, "; ".join([*findings, *remarks]), counters)


def _alone(op: Instruction) -> Module:
    """The instruction as a module for one device."""
    module = module_of(op.parent, [op], [op], op.name)
    module.configure(replica_count=1, num_partitions=1)
    for each in module.entry.instructions:
        module.entry.update(each, annotations=each.annotations._replace(sharding=None))
    return module


def _judge(reference: Reference, result: Value) -> tuple[Outcome, list[str]]:
    verdict, _, detail, loose = reference.judge((result,))
    if verdict in (Verdict.WRONG, Verdict.UNCHECKED):
        return Outcome.WRONG if verdict is Verdict.WRONG else Outcome.UNCONFIRMED, [detail]
    arrays, spots = list(leaves(result)), [*loose, *reference.not_finite]
    outcome = Outcome.UNCONFIRMED if hide_everything(spots, arrays) else Outcome.RIGHT
    return outcome, describe(spots, len(arrays))
