"""What must keep happening while a module shrinks."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hloopt.driver import Engine
from hloopt.ir import HloError, Module, UnsupportedError
from hloopt.rewrite.blame import describe
from hloopt.tools.bisect import Diagnosis, Finding
from hloopt.tools.bisect.back_end import check_back_end
from hloopt.tools.bisect.search import bisect_trace
from hloopt.tools.check import CheckOptions, Reference, Verdict
from hloopt.tools.reduce.witness import Witness
from hloopt.trace import Trace

_PARTICULARS = re.compile(r"%[\w.\-]+|\w+\[[^\]]*\](\{[^}]*\})?|'[^']*'|(?<![:\d])\d+")
_TIME_FACTOR, _SPARE_SECONDS = 10, 5


class Failure(ABC):
    description: str

    def witness(self, module: Module) -> Witness:
        """For the module in which the failure was found."""
        return Witness(module)

    @abstractmethod
    def shown_by(self, candidate: Module, parent: Witness) -> Witness | None: ...


def failure_of(
    engine: Engine, module: Module, options: CheckOptions, show: Callable[[str], None]
) -> tuple[Module, Failure]:
    """What goes wrong when the engine runs on `module`, which comes back as it was run."""
    if options.fake_constants:
        module = options.runnable(module)
    trace = engine.run(module)
    if error := _error_of(engine, trace):
        return module, _Crash(engine, error)
    finding = bisect_trace(engine, trace, options, show)
    if finding.kind in (Diagnosis.WRONG_PASS, Diagnosis.BACK_END):
        return module, _WrongResult(engine, options, finding)
    if finding.kind is Diagnosis.INCONCLUSIVE:
        raise HloError(
            f"nothing to reduce: the passes cannot be checked ({finding.detail}); "
            "with --test, a command of your own says what must keep happening"
        )
    reason = f" ({finding.detail})" if finding.detail else ""
    raise HloError(
        f"nothing to reduce: no pass fails or is seen to change the result{reason}; "
        "try --special, --input, --test or another --engine"
    )


def _error_of(engine: Engine, trace: Trace) -> HloError | None:
    """A back end's refusal is no failure, but a bug in it that raises is."""
    if trace.error or engine.backend is None:
        return trace.error
    try:
        engine.backend.outputs(trace[-1].module)
    except UnsupportedError:
        return None
    except Exception as error:
        return HloError(f"the back end failed: {describe(error)}")
    return None


class _Crash(Failure):
    """The same message, but for names, shapes and numbers other than a line's."""

    def __init__(self, engine: Engine, error: HloError) -> None:
        self.description = error.message
        self._engine = engine

    def shown_by(self, candidate: Module, parent: Witness) -> Witness | None:
        try:
            error = _error_of(self._engine, self._engine.run(candidate))
        except HloError:
            return None
        is_same = error is not None and _gist(error.message) == _gist(self.description)
        return Witness(candidate) if is_same else None


def _gist(message: str) -> str:
    return _PARTICULARS.sub("", message)


@dataclass
class _WrongResult(Failure):
    """The same pass turns a right result into a wrong one, with the same rule among its firings."""

    engine: Engine
    options: CheckOptions
    finding: Finding

    def __post_init__(self) -> None:
        self.description = f"{self.finding.culprit or 'the back end'} changes the result"

    def witness(self, module: Module) -> Witness:
        return Witness(module, Reference(module, self.options), not self.options.inputs)

    def shown_by(self, candidate: Module, parent: Witness) -> Witness | None:
        try:
            trace = self.engine.run(candidate)
        except HloError:
            return None
        if trace.error or not (self.finding.kind is Diagnosis.BACK_END or self._suspects(trace)):
            return None
        for witness in parent.for_candidate(candidate, self.options):
            with contextlib.suppress(HloError):
                if witness.reference and self._is_wrong(trace, witness.reference):
                    return witness
        return None

    def _suspects(self, trace: Trace) -> list[int]:
        if self.finding.stage == 0:
            return [0]
        name, rule = self.finding.pass_name, self.finding.rule
        return [
            position
            for position, stage in enumerate(trace)
            if stage.changed and stage.name == name and (not rule or rule in stage.rule_counts)
        ]

    def _is_wrong(self, trace: Trace, reference: Reference) -> bool:
        def is_wrong(position: int) -> bool:
            results = reference.evaluate(trace[position].module)
            return reference.judge(results).verdict is Verdict.WRONG

        if self.finding.kind is Diagnosis.BACK_END:
            return not is_wrong(-1) and check_back_end(self.engine, trace, reference).is_fault
        first = next(filter(is_wrong, self._suspects(trace)), None)
        return first is not None and not (first and is_wrong(first - 1))


class TestCommand(Failure):
    """A program that gets the candidate's path as its last argument, and exits with 0 to keep it.

    `timeout` defaults to ten times what the first module took.
    """

    __test__ = False
    description = "the test command exits with 0"

    def __init__(self, words: Sequence[str], timeout: float | None = None) -> None:
        self._words, self._timeout = words, timeout

    def witness(self, module: Module) -> Witness:
        started = time.perf_counter()
        if (status := self._status(module)) != 0:
            outcome = "runs out of time" if status is None else f"exits with {status}"
            raise HloError(
                f"nothing to reduce: the test command {outcome} on the module as given; "
                "it must exit with 0 while the failure is there"
            )
        seconds = time.perf_counter() - started
        self._timeout = self._timeout or _TIME_FACTOR * seconds + _SPARE_SECONDS
        return Witness(module)

    def shown_by(self, candidate: Module, parent: Witness) -> Witness | None:
        return Witness(candidate) if self._status(candidate) == 0 else None

    def _status(self, module: Module) -> int | None:
        with tempfile.TemporaryDirectory(prefix="hloopt-reduce-") as folder:
            path = Path(folder, "candidate.hlo")
            path.write_text(module.to_text(), "utf-8", "surrogateescape")
            quiet = subprocess.DEVNULL
            # In a session of its own, so that a script's children end with it.
            process = subprocess.Popen(
                [*self._words, path],
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
            )
            try:
                return process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                return None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
