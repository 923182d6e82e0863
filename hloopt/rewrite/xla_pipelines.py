"""The options that XLA gives its passes, by platform and pipeline, as of JAX 0.10.2.

A pipeline is named as in XLA's dump files. Its rows are written as in `--passes`, and leave out the
passes that run with hloopt's defaults. A pass that a pipeline runs with several sets of options has
a row for each: `like` takes the first, and the replay of a dump tries them all. So it does with
the rows for JAX 0.12, which come last.
"""

Rows = tuple[str, ...]

_THREADS = 2, 4, 6, 8, 10, 12, 16, 24, 32, 48, 64, 96, 128


def _algsimp(*options: str) -> str:
    # This XLA takes the shortcuts of `fast_math` under any flags.
    everywhere = "dot_strength_reduction=false,canonical_dots,prefixes,fast_math"
    return "algsimp{" + ",".join((everywhere, *options)) + "}"


def _as_of_0_12(row: str) -> str:
    """Its algsimp no longer takes the shortcuts that XLA counts as fast math."""
    kept = row.replace(",fast_math", "").replace(",reciprocals", "")
    return kept.removesuffix("}") + ",regroup_floats=false}"


_CPU_SIMPLIFICATION: Rows = (
    _algsimp("sweeps=50,reciprocals,vector_dots"),
    "tree_reduction_rewriter{ynnpack}",
)

_CPU: dict[str, Rows] = {
    "async-collective": (),
    "pre-spmd-partitioner": (),
    "sharding-removal": (),
    "spmd-partitioner": (),
    "spmd-cleanup": (),
    "SubbytePacker_pipeline": (),
    "HLO_passes_through_layout_assignment": (
        "call-inliner{single_call_site}",
        "convolution-group-converter{convert_batch_groups_only,masked}",
        "convolution-group-converter",
        "scatter_expander{mode=simple}",
        "gemv-rewriter{layout_sensitive=false}",
        "reduce-window-rewriter{recursive}",
        "float-normalization-bf16{ynnpack}",
        "topk-rewriter{only_f32}",
        "transpose-folding{convolutions=false}",
    ),
    "simplification": _CPU_SIMPLIFICATION,
    "post_scatter_expansion_simplification": _CPU_SIMPLIFICATION,
    "hlo_normalization": (),
    "dot-library-passes": (),
    "HLO_passes_after_layout_assignment": (
        "optimize_input_output_buffer_alias{donors_only}",
        "cpu-parallel-task-assigner",
        # A dump does not say how many threads its machine had.
        *(f"cpu-parallel-task-assigner{{max_parallelism={threads}}}" for threads in _THREADS),
    ),
    "after_layout_assignment": (),
    "simplification_after_layout_assignment": (
        _algsimp("sweeps=50,reciprocals,vector_dots,layout_sensitive,retyping_bitcasts"),
        "cse{layout_sensitive}",
    ),
    "HLO_passes_after_scheduling": (),
}

# XLA:GPU's algsimp makes one sweep. Some pipelines repeat it, up to 25 times.
_ON_GPU = "unequal_parts=false,simplify_conditionals,transpose_scatters"
_GPU_ALGSIMP = _algsimp(_ON_GPU, "sweeps=1,reduce_first,keep_transposes,cudnn")
_GPU_CONV_ALGSIMP = _algsimp(_ON_GPU, "sweeps=1,swap_convolutions=false")
_GPU_LAYOUT_ALGSIMP = _algsimp(_ON_GPU, "sweeps=25,layout_sensitive,retyping_bitcasts")
_GPU_RESHAPE_MOVER = "reshape-mover{cheap_broadcasts}"

_GPU: dict[str, Rows] = {
    "annotate-host-compute": (),
    "pre-spmd-partitioner": (),
    "sharding-removal": (),
    "spmd-partitioner": (),
    "spmd-simplify": (
        _GPU_ALGSIMP,
        _GPU_RESHAPE_MOVER,
        "scatter_expander{mode=simple}",
    ),
    "spmd-cleanup": (),
    "host-compute": (),
    "optimization": (
        "comparison-expander{bf16_as_f32}",
        "reduce-window-rewriter{recursive}",
        "dot-merger{max_bytes=67108864,pairwise}",
        "transpose-folding{dots=strided}",
    ),
    "simplification": (
        _GPU_ALGSIMP,
        "transpose-folding{dots=none}",
        _GPU_RESHAPE_MOVER,
        "scatter_expander{mode=simple}",
    ),
    "simplification-2": (_GPU_ALGSIMP,),
    "collective-optimizations": (_GPU_ALGSIMP,),
    "conv_canonicalization": (_algsimp(_ON_GPU, "sweeps=25,swap_convolutions=false"),),
    "reshape_mover_after_conv_canonicalization": (_GPU_CONV_ALGSIMP, _GPU_RESHAPE_MOVER),
    "simplify_after_conv_canonicalization": (_GPU_CONV_ALGSIMP,),
    "layout_assignment": (
        "layout-assignment{platform=gpu}",
        "optimize_input_output_buffer_alias{donors_only}",
    ),
    "layout_normalization": (_GPU_LAYOUT_ALGSIMP,),
    "nvptx_post-layout_assignment_part_1": (),
    "hlo_normalization": (
        _GPU_LAYOUT_ALGSIMP,
        "transpose-folding{dots=strided,convolutions=false}",
        "cse{layout_sensitive}",
    ),
    "post-layout_assignment": (
        _GPU_LAYOUT_ALGSIMP,
        "cse{layout_sensitive}",
    ),
    "float_normalization": ("float-normalization-bf16{gpu}",),
    "remove-no-op-reduce-precision-algebraic-simplifier": (_GPU_LAYOUT_ALGSIMP,),
    "nvptx_post-layout_assignment_part_2": (),
    "dynamic-slice": (),
    "pre-fusion": (),
    "fusion": ("cse{layout_sensitive,fusions_only}",),
    "post-fusion_optimization": (),
    "async-collective-conversion": (),
    "post-fusion-simplification-pipeline_optimization": (
        _algsimp(_ON_GPU, "sweeps=1,layout_sensitive,retyping_bitcasts"),
    ),
    "post-fusion-verification-pipeline_optimization": (),
    "collective-schedule-linearizer": (),
    "invariant-checkers": (),
    "async-wrapper": (),
    "autotuner": ("fusion-wrapper{platform=gpu}",),
    "propagate-call-metadata": (),
    "pre-scheduling-copy-insertion": ("copy-insertion{platform=gpu}",),
    "pre-scheduling-passes": ("fusion-wrapper{platform=gpu}",),
    "latency-hiding-scheduler": (),
    "scheduled-gpu-module": (),
    "post-scheduler-xla-transforms": (),
    "post-scheduling-passes": (),
    "async-to-sync-converter": (),
    "remat-pipeline": (),
    "fusion-wrapper": ("fusion-wrapper{platform=gpu}",),
    "fusion-dispatch-pipeline": (),
    "sanitize-constant-names": (),
}

PIPELINES = {
    platform: {
        name: (*rows, *(_as_of_0_12(row) for row in rows if row.startswith("algsimp{")))
        for name, rows in pipelines.items()
    }
    for platform, pipelines in {"cpu": _CPU, "gpu": _GPU}.items()
}
