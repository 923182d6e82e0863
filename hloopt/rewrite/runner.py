"""Running a pipeline into a Trace."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from hloopt.ir import HloError, Module
from hloopt.ir.errors import Location
from hloopt.ir.garbage import collection_paused
from hloopt.ir.journal import Change, Firing
from hloopt.ops import Collective
from hloopt.ops.verifier import IncrementalVerifier
from hloopt.rewrite.blame import Authors, UserCodeError, describe, place_of
from hloopt.rewrite.context import PassContext
from hloopt.rewrite.like import XlaPipeline
from hloopt.rewrite.pipeline import IF_COLLECTIVES, IF_SHARDED, PassCall, Pipeline, parse_pipeline
from hloopt.rewrite.rules import find_rule
from hloopt.trace import INPUT, Contents, Scope, Stage, Trace

if TYPE_CHECKING:
    from hloopt.machine import Machine

MAX_ROUNDS = 100


class PassError(UserCodeError):
    """The error for a pass that raised, left an invalid module or never settled. Its `__cause__`
    has the traceback."""


def run_passes(
    module: Module,
    passes: str | Iterable[str] | Pipeline,
    *,
    exact: bool = False,
    disable_rules: Iterable[str] = (),
    like: str | None = None,
    machine: Machine | None = None,
    into_fusions: bool = False,
    verifies: bool = True,
    in_place: bool = False,
    on_stage: Callable[[Stage], None] | None = None,
) -> Trace:
    """Run passes on a copy of `module`, verifying it first and after each change.

    A pass that fails ends the trace: see `Trace.error`. `exact` turns off the rules that can
    change a floating-point result, and `disable_rules` those it names as PASS/RULE.
    `like`, such as "gpu/simplification", gives each pass its options in that pipeline of XLA's.
    `machine` is the CPU or GPU that the passes tune for.
    `into_fusions` takes every rule set into fusions, but for the custom ones.
    `verifies=False` runs the passes on a module that the verifier rejects.
    `in_place` saves time where only the result matters: the passes change `module` itself unless
    it is read-only, and only the last stage has a module.
    `on_stage` sees each stage as it is made.
    """
    if not isinstance(passes, Pipeline):
        text = passes if isinstance(passes, str) else ",".join(passes)
        passes = parse_pipeline(text, machine=machine)
    if like is not None:
        xla = XlaPipeline.named(like)
        passes, machine = xla.configure(passes), machine or xla.machine
    stated = passes.settings
    disabled = frozenset((*disable_rules, *stated.disable_rules))
    settings = PassContext(exact or stated.exact, disabled, into_fusions, stated.machine(machine))
    stages = []
    with collection_paused():
        run = _Run(module, settings, verifies, in_place)
        for stage in itertools.chain([Stage(INPUT, run.contents)], run.pipeline(passes, ())):
            stages.append(stage)
            if on_stage:
                on_stage(stage)
            if stage.error:
                return Trace(tuple(stages))
    run.contents.pin(run.module)
    return Trace(tuple(stages))


def trace_firings(
    module: Module,
    call: str,
    window: range,
    *,
    exact: bool = False,
    disable_rules: Iterable[str] = (),
    machine: Machine | None = None,
) -> Trace:
    """Run one pass, with a stage for each of its firings whose number, from 0, is in `window`.

    The first stage is the module just before them. The pass is stopped after the window, so
    looking at firing n costs only n firings.
    """
    (only_call,) = parse_pipeline(call).calls()
    run = _Run(module, PassContext(exact, frozenset(disable_rules), machine=machine))
    stages = [Stage(INPUT, run.contents)]
    numbers = itertools.count()
    journal = run.module.journal

    def record(firing: Firing) -> None:
        number = next(numbers)
        if number == window.start - 1:
            stages[0] = Stage(INPUT, Contents.of(run.module))
        elif number in window:
            start = journal.firings[-2].end if number else 0
            changes = tuple(journal.changes[start:])
            own = (firing._replace(end=len(changes)),)
            contents = Contents.of(run.module)
            stages.append(Stage(only_call.name, contents, (), True, call, None, changes, own))
        if number + 1 >= window.stop:
            raise _WindowEnded

    journal.on_firing = record
    try:
        if (whole := run.call(only_call, ())).error:
            stages.append(whole)
    except _WindowEnded:
        pass
    return Trace(tuple(stages))


class _WindowEnded(BaseException):
    """The signal to stop a pass. It is no Exception, so that nothing takes it for a failure."""


class _Run:
    """The working copy of a module, and its latest contents."""

    def __init__(
        self, module: Module, settings: PassContext, verifies: bool = True, in_place: bool = False
    ) -> None:
        self._settings = settings
        for name in settings.disabled_rules:
            find_rule(name)
        self._verifier = IncrementalVerifier(module) if verifies else None
        self._contents_of = Contents.not_kept if in_place else Contents.of
        self.contents = self._contents_of(module)
        self.module = module if in_place and not module.is_frozen else module.copy()
        self._serials = itertools.count()

    def pipeline(self, pipeline: Pipeline, outer: tuple[Scope, ...]) -> Iterator[Stage]:
        if not _applies(pipeline, self.module):
            return
        for number in range(1, MAX_ROUNDS + 1):
            scope = Scope(pipeline.name, next(self._serials), number if pipeline.fixed_point else 0)
            path = (*outer, scope)
            changing: list[Stage] = []
            for step in pipeline.steps:
                for stage in self._step(step, path):
                    yield stage
                    if stage.changed:
                        changing.append(stage)
            if not (pipeline.fixed_point and changing):
                return
        yield Stage(pipeline.name, self.contents, path, error=_unsettled(pipeline, changing))

    def _step(self, step: PassCall | Pipeline, path: tuple[Scope, ...]) -> Iterable[Stage]:
        return self.pipeline(step, path) if isinstance(step, Pipeline) else [self.call(step, path)]

    def call(self, call: PassCall, path: tuple[Scope, ...]) -> Stage:
        definition = call.definition
        context = self._settings.for_a_pass(call.takes_shortcuts)
        error, authors = None, Authors()
        watch = authors.watching(self.module) if definition.runs_user_code else nullcontext()
        started = time.perf_counter()
        try:
            with context.active(), watch:
                definition.run(self.module, call.options)
        except (Exception, SystemExit) as cause:
            place = place_of(cause) or authors.latest
            error = _failure(f"{call.name} failed: {describe(cause)}", cause, place)
        seconds = time.perf_counter() - started
        changes, firings = self.module.journal.take()
        if changes:
            invalid = self._take_contents(call, changes, authors)
            error = error or invalid
        return Stage(
            call.name,
            self.contents,
            path,
            changed=bool(changes),
            call=str(call),
            seconds=seconds,
            changes=changes,
            firings=firings,
            notes=tuple(context.notes),
            error=error,
            machine=context.machine,
        )

    def _take_contents(
        self, call: PassCall, changes: Sequence[Change], authors: Authors
    ) -> PassError | None:
        """Snapshot and verify what the pass left. A cyclic module is not worth keeping."""
        try:
            for computation in self.module.computations():
                computation.require_acyclic()
            self.contents = self._contents_of(self.module)
            if self._verifier:
                self._verifier.check(self.module, changes)
        except HloError as cause:
            place = authors.of(cause.message, self.module)
            return _failure(f"{call.name} left an invalid module: {cause.message}", cause, place)
        return None


def _failure(message: str, cause: BaseException, place: Location | None) -> PassError:
    """It points at the user's own pass if it can, and else at the module's text."""
    in_module = cause.location if isinstance(cause, HloError) else None
    error = PassError.at(message, place) if place else PassError(message, in_module)
    error.__cause__ = cause
    return error


def _unsettled(pipeline: Pipeline, changing: Sequence[Stage]) -> PassError:
    culprits = dict.fromkeys(
        f"{stage.name}/{rule}".rstrip("/")
        for stage in changing
        for rule in stage.rule_counts or [""]
    )
    return PassError(
        f"{pipeline.name} reached no fixed point in {MAX_ROUNDS} rounds; "
        f"still changing the module: {', '.join(culprits)}"
    )


def _applies(pipeline: Pipeline, module: Module) -> bool:
    if pipeline.name == IF_SHARDED:
        from hloopt.analysis import awaits_partitioning  # most runs need no analysis

        return awaits_partitioning(module)
    if pipeline.name == IF_COLLECTIVES:
        return any(isinstance(op, Collective) for op in module.instructions())
    return True
