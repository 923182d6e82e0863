"""The flags that say what to run on a source, shared by every command."""

import argparse
from dataclasses import replace
from functools import partial

from hloopt.cli.xla_flags import XlaFlags, split_names
from hloopt.driver import (
    GPU_PLATFORMS,
    PARTITION_IF_SHARDED,
    TRANSFORMS,
    Producer,
    Settings,
    Source,
    producer_for,
)
from hloopt.driver.loading import FORMATS
from hloopt.driver.pass_flags import PASS_FLAGS
from hloopt.rewrite.insertion import Insertion
from hloopt.rewrite.pipeline import RunSettings, split_settings

SOURCE_HELP = (
    "a module's file, a dump folder, a profile, example:NAME, or - for stdin; "
    "add @STAGE to choose a stage"
)
ESTIMATED_GPU_HELP = (
    "estimate for this GPU, such as a100, b200 or mi300; default: the dump's machine, or h100"
)
_GPU_HELP = "compile for this GPU, such as a100, b200 or mi300; default h100"
_SHARD_HELP = "shard parameters by number, name or pattern, as in 'x=data; weights*=_,model'"
_PLATFORM_HELP = (
    "what to compile for: cpu, gpu (or cuda), cuda-sim, rocm, interpreter, "
    "or transforms, which adds no passes to yours"
)


def add_source_flags(
    parser: argparse.ArgumentParser, platform: str, gpu_help: str = _GPU_HELP
) -> None:
    parser.set_defaults(default_platform=platform)
    add = parser.add_argument_group("what to read").add_argument
    add("--module", metavar="ID|NAME", help="which module of a dump folder; default the largest")
    add("--format", choices=FORMATS, help="the input's format; default: by the file's suffix")
    group = parser.add_argument_group("what to run")
    add = group.add_argument
    add("--passes", metavar="LIST", help="passes to run, such as 'algsimp,fix(cse,dce)'")
    add(
        "--like",
        metavar="PLATFORM/PIPELINE",
        help="give --passes the options that they have in a pipeline of XLA's, such as "
        "gpu/simplification",
    )
    for side in ("after", "before"):
        add(
            f"--insert-{side}",
            action="append",
            default=[],
            dest="insertions",
            type=partial(Insertion, side),
            metavar="PASS[@N]:LIST",
            help=f"also run the passes of LIST {side} every PASS in the pipeline, or only the Nth",
        )
    add("--platform", help=_PLATFORM_HELP + f"; default {platform}" * (platform != TRANSFORMS))
    add(
        "--target",
        metavar="TRIPLE[:CPU]",
        help="generate code for another processor, such as aarch64-linux-gnu",
    )
    add("--gpu", metavar="NAME", help=gpu_help)
    add("--mesh", metavar="AXES", help="shard over this mesh, such as data=4,model=2")
    add("--shard", action="append", default=[], metavar="PARAMETER=SPEC", help=_SHARD_HELP)
    add("--exact", action="store_true", help="turn off the rules that can change rounding")
    add(
        "--disable-rule",
        action="append",
        default=[],
        metavar="PASS/RULE",
        help="turn off this rule",
    )
    add("--plugin", action="append", default=[], metavar="FILE.py", help="load your own passes")
    add(
        "--engine",
        choices=("hloopt", "xla"),
        default="hloopt",
        help="compile with hloopt's passes (the default) or with real XLA",
    )


def producer_from(
    arguments: argparse.Namespace, source: str, *, tolerant: bool = False
) -> Producer:
    """With its plugins loaded. A `tolerant` one takes what the verifier rejects."""
    xla: XlaFlags = arguments.xla
    stated, passes = _stated_in_passes(arguments)
    is_xla, described_gpu = arguments.engine == "xla", xla.gpu_target_config_filename
    platform = _platform(arguments, stated.gpu or (described_gpu if is_xla else None))
    skips_passes = ("--xla_disable_all_hlo_passes",) * xla.disable_all_hlo_passes
    settings = Settings(
        platform=platform or arguments.default_platform,
        passes="" if skips_passes and not is_xla else passes,
        like=arguments.like,
        exact=arguments.exact or stated.exact,
        disable_rules=split_names(",".join(arguments.disable_rule)) + stated.disable_rules,
        disable_passes=xla.disable_hlo_passes,
        only_passes=xla.enable_hlo_passes_only,
        pass_flags=tuple(each for each in xla.given.items() if each[0] in PASS_FLAGS),
        other_xla_flags=(*skips_passes, *xla.others) if is_xla else (),
        insertions=tuple(arguments.insertions),
        plugins=tuple(arguments.plugin),
        target=arguments.target,
        gpu=arguments.gpu or stated.gpu or described_gpu or None,
        cuda_data_dir=xla.gpu_cuda_data_dir or None,
        mesh=arguments.mesh or "",
        shard="; ".join(arguments.shard),
        tolerant=tolerant,
    )
    if settings.like is not None and settings.passes is None:
        arguments.parser.error("--like gives options to the passes of --passes, so name some")
    settings.load_plugins()
    if arguments.target or arguments.gpu:
        _check_target(settings)
    asks_to_compile = arguments.passes is not None or platform or arguments.engine == "xla"
    return producer_for(
        Source.parse(source, arguments.format, arguments.module),
        settings,
        arguments.engine if asks_to_compile or settings.reshards else None,
    )


def _stated_in_passes(arguments: argparse.Namespace) -> tuple[RunSettings, str | None]:
    """The settings that --passes starts with, which count as flags, and the text that remains.

    The GPU also stays in the text, so that its passes are tuned for it on any platform.
    """
    if arguments.passes is None:
        return RunSettings(), None
    stated, steps = split_settings(arguments.passes)
    if stated.gpu and arguments.gpu and stated.gpu.lower() != arguments.gpu.lower():
        arguments.parser.error(f"--passes says gpu={stated.gpu}, but --gpu says {arguments.gpu}")
    return stated, ",".join([*RunSettings(stated.gpu).items(), steps])


def _platform(arguments: argparse.Namespace, stated_gpu: str | None) -> str | None:
    """The one that was named, or that a target, a GPU or an insertion implies."""
    platform: str | None = arguments.platform and arguments.platform.lower()
    if gpu := arguments.gpu or (not (platform or arguments.target) and stated_gpu):
        from hloopt.machine import find_gpu

        platform = platform or find_gpu(gpu).platform.replace("sycl", "gpu")
        if platform not in (*GPU_PLATFORMS, TRANSFORMS):
            arguments.parser.error(f"--gpu goes with a GPU's platform, not with {platform}")
    if arguments.target:
        platform = platform or "cpu"
        if platform != "cpu":
            arguments.parser.error(f"--target goes with the platform cpu, not with {platform}")
    needs_a_pipeline = arguments.insertions and arguments.passes is None
    return platform or ("cpu" if needs_a_pipeline else None)


def _check_target(settings: Settings) -> None:
    """A misspelt one is an error even where no code would be generated for it."""
    from hloopt.backends.compiler import Compiler

    if isinstance(backend := settings.backend, Compiler):
        backend.make_target()


def viewer_from(arguments: argparse.Namespace, source: str) -> Producer:
    """A file is looked at as it is, but a stage of it is a stage of the CPU pipeline."""
    producer = producer_from(arguments, source, tolerant=True)
    return producer.on_cpu_by_default() if producer.selector else producer


def estimator_from(arguments: argparse.Namespace, source: str) -> Producer:
    """A viewer for which --gpu names the machine to estimate for, and compiles nothing.

    A sharded file is partitioned for that machine, unless a stage, passes or a profile are named.
    """
    parsed = Source.parse(source)
    needs_stages = (
        parsed.stage not in (None, "input", "0") and not parsed.is_folder and not parsed.is_profile
    )
    if needs_stages or arguments.platform or (arguments.insertions and arguments.passes is None):
        return viewer_from(arguments, source)
    without_gpu = argparse.Namespace(**vars(arguments) | {"gpu": None})
    producer = producer_from(without_gpu, source, tolerant=True)
    if arguments.passes is not None and arguments.gpu:
        producer = producer.with_settings(gpu=arguments.gpu)
    is_as_asked = arguments.passes is not None or parsed.stage or vars(arguments).get("profile")
    if producer.compiles and arguments.engine != "xla" and not is_as_asked:
        from hloopt.machine import DEFAULT_GPU

        gpu = arguments.gpu or DEFAULT_GPU
        producer = producer.with_settings(passes=PARTITION_IF_SHARDED, gpu=gpu)
    return replace(producer, estimated_gpu=arguments.gpu)
