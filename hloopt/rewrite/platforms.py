"""The passes that each back end runs, in the syntax of `--passes`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from hloopt.machine import Gpu, Machine, host_cpu
from hloopt.rewrite.pipeline import IF_COLLECTIVES, IF_SHARDED, PassCall, Pipeline, parse_pipeline

# Not text, since reading that loads the passes, which most modules do not need.
_PARTITIONING = (
    PassCall("shardy-xla"),
    PassCall("sharding-propagation", {"interface": True}),
    PassCall("spmd-partitioning"),
)
PARTITION = Pipeline(IF_SHARDED, (Pipeline("partitioning", _PARTITIONING),))

_ONLY_ROUNDING = {"shortcuts": False}
_COMBINED = {"max_bytes": 32 << 20, "max_count": 256}
_COLLECTIVE_PASSES = (
    PassCall("all-reduce-simplifier"),
    PassCall("all-reduce-folder", _ONLY_ROUNDING),
    PassCall("all-gather-bcast-reorder"),
    PassCall("schedule-aware-collective-cse"),
    PassCall("collective-quantizer", _ONLY_ROUNDING),
    PassCall("all-reduce-reassociate", _ONLY_ROUNDING),
    PassCall("reduce-scatter-reassociate", _ONLY_ROUNDING),
    PassCall("while-loop-all-reduce-code-motion", _ONLY_ROUNDING),
    PassCall("while-loop-invariant-code-motion", {"only_resharding": True}),
    PassCall("all-gather-combiner", _COMBINED),
    PassCall("all-reduce-combiner", _COMBINED),
    PassCall("reduce-scatter-combiner", _COMBINED),
    PassCall("dce"),
)
COLLECTIVES = Pipeline(IF_COLLECTIVES, (Pipeline("collectives", _COLLECTIVE_PASSES),))
"""It follows the simplification, which lays bare what each collective stands next to."""

# What has no kernel, library call or thunk of its own.
EXPAND = (
    "rng-sequencer,single-device-lowering,tiled-bitcast-expander,batchnorm_expander,"
    "dynamic-dimension-simplifier{static_modules=false},dynamic_padder,scan-expander,"
    "special-dot-expander,rng-bit-generator-expander,lapack-lowering,"
    "combiner-expander"
)

SIMPLIFY = """
    inlining(defuser,call-inliner,zero_sized_hlo_elimination),
    simplification(fix(
        algsimp,tuple-simplifier,while-loop-constant-sinking,simplify-while-loops,
        simplify-conditional,simplify-sorts,constant_folding,cse,dce
    ))
"""
LAY_OUT = "fusion-legalizer,row-major-layout,interface-layout-expander"
SCHEDULE = "reshape-to-bitcast,protective-copy-insertion,hlo-memory-scheduler"

CPU = f"""
    expansion({EXPAND},hlo-descheduler),
    {SIMPLIFY},
    cpu-lowering(
        transpose-folding,change-op-data-type,convolution-to-dot,blas-dot-rewriter,
        simplify-fp-conversions,reduction-splitter,cse
    ),
    layout(row-major-interface,{LAY_OUT}),
    kernel-formation(kernel-fusion,dce,thread-task-assigner),
    scheduling({SCHEDULE},rematerialization{{memory_limit_bytes={host_cpu().memory_bytes}}})
"""
CPU_LOWERING = f"{EXPAND},{LAY_OUT},{SCHEDULE}"

_GPU_EXPAND = f"{EXPAND},cholesky_expander,triangular_solve_expander"
GPU = f"""
    expansion({_GPU_EXPAND},dot-algorithm-rewriter),
    {SIMPLIFY},
    top-k(
        topk-to-custom-call,topk-splitter{{split_threshold=16384}},topk-specializer{{max_k=16}},
        topk-decomposer
    ),
    gpu-lowering(
        operand_converter,dot_dimension_sorter,cublas-dot-rewriter,reduce-window-rewriter,
        map-inline,tuple-simplifier,cse,dce
    ),
    layout({LAY_OUT}),
    attention(attention-fusion),
    reductions(
        reduction-degenerate-dim-remover,reduction-layout-normalizer,reduction-dimension-grouper,
        gpu-reduction-splitter
    ),
    kernel-formation(gpu-kernel-fusion,dce),
    scheduling({SCHEDULE})
"""
GPU_LOWERING = f"{_GPU_EXPAND},topk-decomposer,{LAY_OUT},{SCHEDULE}"

_TEXTS = {"cpu": (CPU, CPU_LOWERING), "gpu": (GPU, GPU_LOWERING)}
_OTHER_NAMES = {"cpu": (), "gpu": ("cuda", "cuda-sim", "rocm")}


class PlatformPipelines(NamedTuple):
    """A platform's whole pipeline, and the lowering that its back end cannot do without."""

    whole: Pipeline
    lowering: Pipeline

    def around(self, passes: Pipeline, name: str) -> Pipeline:
        """The user's passes and then the lowering, unless they are a form of the whole pipeline."""
        names = self.whole.name, *_OTHER_NAMES[self.whole.name]
        last = self.lowering.steps[-1].name
        match passes.as_steps():
            case [Pipeline() as own] if own.name in names and last in own.names():
                return replace(own, name=name, settings=passes.settings)
        return Pipeline(name, (passes, self.lowering), settings=passes.settings)


@cache
def pipelines_of(kind: str) -> PlatformPipelines:
    """For `cpu` or `gpu`. Reading their text loads the passes, so it waits until it is needed."""

    def read(text: str, name: str) -> Pipeline:
        own = parse_pipeline(text, name).without_shortcuts()
        steps: list[PassCall | Pipeline] = [PARTITION]
        for step in own.steps:
            steps += (step, COLLECTIVES) if step.name == "simplification" else (step,)
        return replace(own, steps=tuple(steps))

    whole, lowering = _TEXTS[kind]
    return PlatformPipelines(read(whole, kind), read(lowering, "lowering"))


def named_pipelines(machine: Machine | None) -> dict[str, Pipeline]:
    """What `--passes` takes besides passes: `gpu`, `gpu/layout`, and for `machine` `layout`."""
    named = {}
    for kind in ("cpu", "gpu") if isinstance(machine, Gpu) else ("gpu", "cpu"):
        whole, lowering = pipelines_of(kind)
        parts = {part.name: part for part in (*_parts(whole), lowering)}
        for name in (kind, *_OTHER_NAMES[kind]):
            named[name] = whole
            named |= {f"{name}/{part}": each for part, each in parts.items()}
        named |= parts
    return named


def _parts(pipeline: Pipeline) -> Iterator[Pipeline]:
    for step in pipeline.steps:
        if isinstance(step, Pipeline):
            yield step
            yield from _parts(step)
