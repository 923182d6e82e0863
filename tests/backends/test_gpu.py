import numpy as np
import pytest

import hloopt
from hloopt.backends import backend_for
from hloopt.codegen.gpu import toolkit
from hloopt.codegen.targets.nvptx import architecture_for
from hloopt.evaluate import evaluate, mismatch, random_arguments, tolerance_for
from hloopt.ir import HloError
from hloopt.machine import GPUS
from tests.codegen.gpu.test_kernels import needs_toolkit
from tests.codegen.running import entry
from tests.machine.test_gpus import DESCRIPTION

NEGATE = entry("x = f32[8] parameter(0)  ROOT y = f32[8] negate(x)")
EXP = entry("x = f16[8] parameter(0)  ROOT y = f16[8] exponential(x)")


def lowered(module, backend, passes=None):
    return backend.lower(module, passes)


@pytest.mark.parametrize(
    ("lhs", "rhs", "result", "title"),
    [
        ("f32[2,40,50]", "f32[2,50,30]", "f32[2,40,30]", "NN m=30 n=40 k=50 batch=2"),
        ("bf16[2,40,50]{1,2,0}", "bf16[2,50,30]", "f32[2,40,30]", "NT m=30"),
        ("c64[2,40,50]", "c64[2,50,30]{1,2,0}", "c64[2,40,30]", "TN m=30"),
        ("f64[2,40,50]{2,0,1}", "f64[2,50,30]", "f64[2,40,30]{1,2,0}", "TT m=40 n=30"),
        ("f32[2,40,50]{0,1,2}", "f32[2,50,30]", "f32[2,40,30]", "kernel"),
    ],
)
def test_cublas_takes_the_layouts_that_it_can(lhs, rhs, result, title):
    module = entry(f"""x = {lhs} parameter(0)  y = {rhs} parameter(1)
        ROOT d = {result} dot(x, y), lhs_batch_dims={{0}}, rhs_batch_dims={{0}},
          lhs_contracting_dims={{2}}, rhs_contracting_dims={{1}}""")
    scheduled = hloopt.run_passes(module, "hlo-memory-scheduler")[-1].module
    run, arguments = backend_for("cuda-sim").load(scheduled), random_arguments(module)
    assert title in run.program.thunks[0].title
    got, want = run(*arguments), evaluate(module, arguments)
    assert mismatch(got, want, rtol=tolerance_for(module)) is None


def test_the_host_runs_what_has_no_kernel():
    module = entry("""x = c64[8] parameter(0)  n = c64[8] negate(x)
        f = c64[8] fft(n), fft_type=FFT, fft_length={8}  ROOT y = f32[8] real(f)""")
    assert "on the host, numpy.fft" in hloopt.emit(module, "cuda", "thunks")
    result = hloopt.compile(module, "cuda-sim")(np.ones(8, np.complex64))
    assert result.tolist() == [-8] + [0] * 7


@pytest.mark.parametrize("gpu", GPUS.values(), ids=GPUS)
def test_every_gpu_of_the_table(gpu):
    platform, stage = ("cuda", "ptx") if gpu.platform == "cuda" else ("rocm", "asm")
    assert gpu.architecture in hloopt.emit(NEGATE, platform, stage, target=gpu.name)


def test_a_description_reaches_the_passes_and_the_code(write):
    path = str(write("a, {card}.txtpb", DESCRIPTION))
    assert backend_for("cuda", path).machine.cores == 46
    assert ".target sm_86" in hloopt.emit(NEGATE, target=path)


@pytest.mark.parametrize(
    ("platform", "gpu", "message"),
    [
        ("cuda", "mi200", "needs the platform rocm"),
        ("rocm", "h100", "needs the platform cuda"),
        ("cuda", "sm_35", "not for sm_35"),
    ],
)
def test_wrong_targets(platform, gpu, message):
    with pytest.raises(HloError, match=message):
        hloopt.emit(NEGATE, platform, "llvm", target=gpu)


def test_rocm_does_not_run():
    with pytest.raises(HloError, match="cannot run"):
        hloopt.compile(NEGATE, "rocm")


def test_a_newer_device_gets_the_newest_known_architecture():
    assert [architecture_for(x) for x in ("sm_89", "sm_101")] == ["sm_89", "sm_100"]


def test_without_the_toolkit(monkeypatch, tmp_path):
    monkeypatch.setattr(toolkit, "_homes", lambda: [tmp_path])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ".entry" in hloopt.emit(NEGATE)
    with pytest.raises(HloError, match=r"libdevice.*`cuda` extra"):
        hloopt.emit(EXP)
    with pytest.raises(HloError, match="needs ptxas"):
        hloopt.emit(NEGATE, stage="resources")


@needs_toolkit
def test_a_data_directory(tmp_path, write):
    backend = backend_for("cuda", None, str(toolkit.find_libdevice(None).parents[2]))
    assert "__nv_expf" in backend.emit(lowered(EXP, backend), "llvm-before-optimizations")
    assert "ex2.approx" in backend.emit(lowered(EXP, backend), "ptx")
    with pytest.raises(HloError, match="has no nvvm"):
        backend_for("cuda", None, str(tmp_path)).emit(lowered(EXP, backend), "ptx")
    write("nvvm/libdevice/libdevice.10.bc", "no bitcode")
    with pytest.raises(HloError, match=r"cannot link .*libdevice"):
        backend_for("cuda", None, str(tmp_path)).emit(lowered(EXP, backend), "ptx")


@needs_toolkit
def test_resources_end_the_outputs():
    backend = backend_for("cuda")
    *_, last = backend.outputs(lowered(NEGATE, backend))
    assert (last.stage, last.kernels) == ("resources", {"y": "kernel_y"})
    assert last.text.splitlines()[-1].split()[:3] == ["kernel_y", "1", "32"]
    assert last.resources["kernel_y"][:2] == (1, 32)


@pytest.mark.parametrize(
    ("program", "message"),
    [("#!/bin/sh\necho too new >&2\nexit 1\n", "ptxas failed: too new"), ("junk", "cannot run")],
)
def test_a_ptxas_that_fails_spoils_only_its_own_stage(write, tmp_path, program, message):
    write("bin/ptxas", program).chmod(0o755)
    backend = backend_for("cuda", None, str(tmp_path))
    *_, ptx, report = backend.outputs(lowered(NEGATE, backend))
    assert ".entry" in ptx.text and report.text.startswith(message) and not report.resources
    with pytest.raises(HloError, match=message):
        backend.emit(lowered(NEGATE, backend), "resources")


@needs_toolkit
@pytest.mark.parametrize("gpu", ["sm_75", "sm_86", "sm_120"])
def test_occupancy_is_of_the_architectures_own_threads(gpu):
    text = hloopt.emit(hloopt.load("example:softmax"), stage="resources", target=gpu)
    assert text.split()[-1] == "100%"


LONG_ROWS = """
add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
ENTRY main {
  x = f32[90,500000] parameter(0)
  zero = f32[] constant(0)
  ROOT sums = f32[90] reduce(x, zero), dimensions={1}, to_apply=add
}"""


@pytest.mark.parametrize("passes", [None, "gpu-reduction-splitter,gpu-kernel-fusion"])
@pytest.mark.parametrize(("gpu", "launches"), [("v100", 1), ("h100", 2)])
def test_the_chosen_gpu_holds_with_any_passes(gpu, launches, passes):
    """The rows fill a V100's 80 cores, but not an H100's 132."""
    thunks = hloopt.emit(hloopt.parse(LONG_ROWS), stage="thunks", target=gpu, passes=passes)
    assert thunks.count("<<<") == launches


def test_a_passs_own_option_overrides_the_runs_gpu():
    passes = "gpu-reduction-splitter{gpu=v100}"
    assert not hloopt.run_passes(hloopt.parse(LONG_ROWS), passes, machine=GPUS["h100"])[-1].changed
