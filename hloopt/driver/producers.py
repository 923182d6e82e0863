"""The producers of a trace. Outside `driver`, only their interface is known."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hloopt.driver.producer import Engine, OnStage, Prepare, Producer
from hloopt.driver.settings import TRANSFORMS, Settings, complaint_about
from hloopt.driver.source import Source
from hloopt.ir import HloError, HloWarning, Module, UnsupportedError
from hloopt.rewrite import run_passes
from hloopt.trace import INPUT, Contents, Stage, Trace
from hloopt.trace.stage import XLA_IMPORT

if TYPE_CHECKING:
    from hloopt.backends import Backend
    from hloopt.backends.backend import Runner
    from hloopt.machine import Machine


def producer_for(
    source: Source | str, settings: Settings | None = None, engine: str | None = None
) -> Producer:
    """`engine` is `hloopt` or `xla`. Without one, a dump or a profile stands for what it holds."""
    source = Source.parse(source) if isinstance(source, str) else source
    if source.is_profile and not engine:
        return ProfiledProgram(source, settings or Settings())
    kind = RealXla if engine == "xla" else Dump if source.is_folder and not engine else OwnPasses
    return kind(source, settings or Settings())


class OwnPasses(Engine):
    """hloopt's passes, and then its back end."""

    @property
    def title(self) -> str:
        return self.settings.platform

    @property
    def backend(self) -> Backend | None:
        return self.settings.backend

    def results(self, split: bool = False) -> Iterator[Trace]:
        for module in self.source.modules(split):
            yield self.run(module, in_place=self.selector in (None, "last"))

    def run(self, module: Module, on_stage: OnStage | None = None, in_place: bool = False) -> Trace:
        settings, pipeline = self.settings, self.settings.pipeline()
        if complaint := settings.tolerant and settings.verifies and complaint_about(module):
            warnings.warn(f"the module is not valid: {complaint}", HloWarning, stacklevel=1)
        return run_passes(
            module,
            pipeline,
            machine=settings.machine,
            verifies=settings.verifies and not complaint,
            exact=settings.exact,
            disable_rules=settings.disable_rules,
            in_place=in_place,
            on_stage=on_stage,
        )

    def with_outputs(self, trace: Trace, eagerly: bool = False) -> Trace:
        if trace.error or trace.outputs or not self.backend:
            return trace
        if self.settings.tolerant and (complaint := complaint_about(trace[0].module)):
            refusal = UnsupportedError(
                f"no code is made for an invalid module: {complaint.message}"
            )
            return replace(trace, output_error=refusal)
        trace = trace.with_outputs(self.backend.outputs(trace[-1].module))
        if not eagerly:
            return trace
        made = trace.with_outputs(output for output in trace.outputs if output.text is not None)
        return made if made.output_error else trace

    def emit(self, trace: Trace, stage: str) -> str:
        if not self.backend:
            return super().emit(trace, stage)
        return self.backend.emit(trace[self.position_in(trace)].module, stage)

    def load(self, trace: Trace, seed: int = 0) -> Runner | None:
        from hloopt.backends.compiler import Compiler

        backend = self.backend
        return backend.load(trace[-1].module, seed) if isinstance(backend, Compiler) else None


class RealXla(Engine):
    """XLA's own compiler, through jaxlib."""

    @property
    def title(self) -> str:
        return f"XLA {self._platform}"

    def run(self, module: Module, on_stage: OnStage | None = None) -> Trace:
        from hloopt.driver.xla.capture import compile_with_xla

        asked = self.settings
        if asked.insertions or (asked.passes is None and (asked.disable_rules or asked.exact)):
            raise HloError(
                "real XLA runs its own pipeline, so --engine=xla does not go with --insert-after "
                "or --insert-before, nor without --passes with --disable-rule or --exact; "
                "try --xla_disable_hlo_passes, or hloopt.jax.passes"
            )
        if asked.reshards:
            raise HloError("--mesh and --shard go with hloopt's partitioner, not with --engine=xla")
        if asked.target:
            raise HloError("--engine=xla compiles for this machine's CPU, not for a --target")
        own = self._own_passes.run(module, on_stage) if asked.passes is not None else None
        if own and own.error:
            return own
        given = own[-1].module if own else module
        trace = compile_with_xla(given, self._platform, asked.xla_flags(), self._absent_gpu)
        if own:
            imported = replace(trace[0], name=XLA_IMPORT, call=XLA_IMPORT, changed=True)
            trace = replace(trace, stages=(*own, imported, *trace[1:]))
        return replace(trace, original=module)

    def load(self, trace: Trace, seed: int = 0) -> Runner:
        from hloopt.driver.benchmarking import measure_xla

        if self._absent_gpu:
            raise UnsupportedError("real XLA runs code only on this machine's GPU: leave out --gpu")
        module, flags = trace.original or trace[0].module, self.settings.xla_flags()
        if self.settings.passes is not None:
            module = trace[trace.position(XLA_IMPORT) - 1].module
        return lambda *arguments: measure_xla(module, self._platform, arguments, 1, flags)[1]

    @property
    def _own_passes(self) -> OwnPasses:
        """Just `passes`, with no lowering after them. XLA's flags are for XLA."""
        asked = self.settings
        plain = replace(asked.running(asked.passes or ""), platform=TRANSFORMS, pass_flags=())
        return OwnPasses(self.source, replace(plain, gpu=asked.tuned_gpu))

    @property
    def _absent_gpu(self) -> str | None:
        return self.settings.gpu if self._platform != "cpu" else None

    def arguments(self) -> list[str]:
        return [*super().arguments(), "--engine=xla"]

    def _own_machine(self, trace: Trace) -> Machine | None:
        from hloopt.machine import host_cpu

        return host_cpu() if self._platform == "cpu" else self.settings.machine

    @property
    def _platform(self) -> str:
        return backend.name if (backend := self.settings.backend) else "cpu"


class _Reader(Producer):
    """A producer of a trace that is stored. hloopt's own passes compile its source afresh."""

    @property
    def engine(self) -> Engine:
        return OwnPasses(self.source, self.settings)

    def load(self, trace: Trace, seed: int = 0) -> Runner:
        raise UnsupportedError(f"a {self.title}'s kernels cannot be run")


class Dump(_Reader):
    """The reader of a folder that XLA or hloopt wrote."""

    @property
    def title(self) -> str:
        return "dump"

    def traces(
        self, prepare: Prepare | None = None, on_stage: OnStage | None = None, split: bool = False
    ) -> Iterator[Trace]:
        yield self.source.open_dump()

    def _own_machine(self, trace: Trace) -> Machine | None:
        from hloopt.dumping.target import dumped_machine

        return trace[-1].machine or dumped_machine(Path(self.source.location), self.source.module)


class ProfiledProgram(_Reader):
    """The reader of the compiled module that a profile holds, which is its trace's only stage."""

    @property
    def title(self) -> str:
        return "profile"

    def traces(
        self, prepare: Prepare | None = None, on_stage: OnStage | None = None, split: bool = False
    ) -> Iterator[Trace]:
        if self.selector not in (None, "last"):
            raise HloError(
                f"a profile holds only a module's last stage, not '{self.selector}'; the others "
                "are in the dump that XLA_FLAGS=--xla_dump_to=FOLDER writes"
            )
        yield Trace((Stage(INPUT, Contents.of(next(self.source.modules()))),))

    def _own_machine(self, trace: Trace) -> Machine | None:
        profile = self.source.read_profile()
        return profile.machine if profile else None
