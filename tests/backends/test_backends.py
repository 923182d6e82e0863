import subprocess
import sys
import threading

import numpy as np
import pytest

import hloopt
from hloopt.backends import backend_for
from hloopt.codegen.llvm import load_for_host
from hloopt.ir import F32, HloError, Shape, UnsupportedError
from hloopt.rewrite import find_pass
from tests.codegen.running import THREADS, assert_agrees, entry

DOUBLE = "x = f32[2,3] parameter(0)  ROOT y = f32[2,3] add(x, x)"
X = np.arange(6, dtype=np.float32).reshape(2, 3)

LOOP = """
keep { ROOT x = s32[] parameter(0) }
bump { x = s32[] parameter(0)  three = s32[] constant(3)  ROOT y = s32[] add(x, three) }
below {
  state = (s32[], s32[]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  limit = s32[] constant(2500)
  ROOT more = pred[] compare(i, limit), direction=LT
}
turn {
  state = (s32[], s32[]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  total = s32[] get-tuple-element(state), index=1
  one = s32[] constant(1)
  next = s32[] add(i, one)
  new = s32[] conditional(i, total, total), branch_computations={keep, bump}
  ROOT result = (s32[], s32[]) tuple(next, new)
}
"""
COUNT = """state = (s32[], s32[]) parameter(0)
ROOT end = (s32[], s32[]) while(state), condition=below, body=turn"""


def test_every_stage_has_text():
    backend = backend_for("CPU")
    lowered = hloopt.run_passes(entry(DOUBLE), backend.pipeline())[-1].module
    texts = {stage: backend.emit(lowered, stage) for stage in backend.stages if stage != "html"}
    assert "is_scheduled=true" in texts["hlo"] and "allocation 0" in texts["buffer-assignment"]
    assert texts["llvm"] == texts["llvm-after-optimizations"] != texts["llvm-before-optimizations"]
    for output in list(backend.outputs(lowered))[2:]:
        assert output.kernels["y"] in output.text


def test_listing_needs_no_llvm():
    program = (
        "import sys; from hloopt.backends import backend_for\n"
        "backend_for('cpu').pipeline(), backend_for('cpu').stages\n"
        "sys.exit('llvmlite' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_own_passes_replace_the_optimisations():
    names = [call.name for call in backend_for("cpu").pipeline("cse").calls()]
    assert (
        names[0] == "cse" and "protective-copy-insertion" in names and "kernel-fusion" not in names
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"platform": "cpuu"}, "did you mean 'cpu'"),
        ({"stage": "ptx"}, "has no stage 'ptx'"),
        ({"target": "mips"}, "x86_64 or aarch64"),
        ({"target": "x86_64-ibm-aix"}, "try x86_64-linux-gnu"),
        ({"target": "x86_64:haswel"}, "did you mean 'haswell'"),
    ],
)
def test_unknown_names(options, message):
    with pytest.raises(HloError, match=message):
        hloopt.emit(entry(DOUBLE), **{"platform": "cpu", "stage": "asm", **options})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('y = f32[2] custom-call(), custom_call_target="mystery"', "'mystery'"),
        ("t = token[] after-all()  y = (f32[2], token[]) infeed(t)", "infeed %y: .* host program"),
        ("x = f32[<=4,<=4] parameter(0)  y = cholesky(x)", "cholesky %y: .* dynamic"),
        ("y = f32[20] constant({...})", "left out of the text"),
    ],
)
def test_what_cannot_run_is_named(body, message):
    with pytest.raises(UnsupportedError, match=message):
        hloopt.compile(entry(body))


def test_layouts_that_disagree_are_refused():
    module = entry("x = f32[2,3]{0,1} parameter(0)  y = (f32[2,3]{1,0}) tuple(x)")
    backend = backend_for("cpu")
    lowered = hloopt.run_passes(module, backend.pipeline("").without("row-major-layout"))
    with pytest.raises(UnsupportedError, match="one buffer cannot be both"):
        backend.load(lowered[-1].module)


def test_a_missing_symbol_is_an_error_and_no_crash():
    ir = "declare void @no_such_symbol()\ndefine void @f() { call void @no_such_symbol() ret void }"
    with pytest.raises(UnsupportedError, match="cannot link"):
        load_for_host(ir, "f", optimize=False)


def test_too_much_memory_is_an_error():
    with pytest.raises(HloError, match="out of memory"):
        hloopt.compile(entry("y = f32[1000000000,1000000] iota(), iota_dimension=0"))()


def test_wrong_arguments_are_refused():
    with pytest.raises(HloError, match="must be f32"):
        hloopt.compile(entry(DOUBLE))(X[:1])


def test_strided_and_unaligned_arguments():
    run = hloopt.compile(entry(DOUBLE))
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3)
    for x in (np.asfortranarray(X), X[::-1], unaligned):
        np.testing.assert_array_equal(run(x), 2 * x)


def test_results_are_fresh():
    body = """x = f32[2,3] parameter(0)  c = f32[2] constant({1, 2})
    ROOT y = (f32[2,3], f32[2,3], f32[2]) tuple(x, x, c)"""
    run = hloopt.compile(entry(body))
    for result in run(X):
        result[...] = -1
    assert [each.sum() for each in run(X)] == [15, 15, 3]


def test_an_aliased_argument_stays_as_it_was():
    run = hloopt.compile(entry(DOUBLE, "HloModule m, input_output_alias={ {}: (0, {}) }"))
    assert run(X).sum() == 30 and X.sum() == 15


def test_calls_from_several_threads():
    body = """x = f32[300,300] parameter(0)
    square = f32[300,300] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    t = f32[300,300] transpose(square), dimensions={1,0}
    ROOT y = f32[300,300] add(square, t)"""
    run, sums = hloopt.compile(entry(body), passes=THREADS), {}

    def call(value):
        x = np.full((300, 300), value, np.float32)
        sums[value] = {float(each) for _ in range(3) for each in np.unique(run(x))}

    threads = [threading.Thread(target=call, args=[value]) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {value: {600.0 * value**2} for value in range(4)}


@pytest.mark.parametrize(("start", "end"), [(-1, (2500, 7500)), (3000, (3000, 0))])
def test_a_small_loop_is_compiled_whole(start, end):
    module = entry(COUNT, LOOP)
    assert "while, compiled as" in hloopt.emit(module, "cpu", "thunks")
    assert hloopt.compile(module)((start, 0)) == end


def test_a_profile_has_the_time_of_each_instruction():
    [(op, seconds)] = hloopt.compile(entry(DOUBLE), passes="").profile(X).items()
    assert op.name == "y" and seconds > 0


def test_stepping_through_llvm():
    backend = backend_for("cpu")
    lowered = hloopt.run_passes(entry(SUM), backend.pipeline(""))[-1].module
    first, second, *rest = backend.llvm_steps(lowered, "y")
    assert "alloca" in first.text and second.name == "SROAPass" and "alloca" not in second.text
    assert any("Instruction Selection" in step.name for step in rest)
    with pytest.raises(HloError, match="%x has no kernel"):
        backend.llvm_steps(lowered, "x")


SUM = """x = f32[500] parameter(0)  zero = f32[] constant(0)
ROOT y = f32[] reduce(x, zero), dimensions={0}, to_apply=add"""

LIBRARY_CALLS = {
    "BLAS": """x = c64[300,2,200] parameter(0)
    y = c64[2,300,300] dot(x, x), lhs_batch_dims={1}, lhs_contracting_dims={2},
        rhs_batch_dims={1}, rhs_contracting_dims={2}""",
    "numpy.fft": "x = f32[3,8] parameter(0)  y = c64[3,5] fft(x), fft_type=RFFT, fft_length={8}",
    "cholesky": """i = f32[2,40,40] iota(), iota_dimension=1
    j = f32[2,40,40] iota(), iota_dimension=2
    x = f32[2,40,40] minimum(i, j)
    second = f32[2,40,40] iota(), iota_dimension=0
    w = f32[2,40,40] add(x, second)  y = f32[2,40,40] cholesky(w), lower=true""",
    "substitution": """a = f16[2,3,3] parameter(0)  b = f16[2,4,3] parameter(1)
    y = f16[2,4,3] triangular-solve(a, b), lower=true, transpose_a=ADJOINT""",
    "Python function": """x = f32[3,3] parameter(0)
    y = (f32[3,3], f32[3]) custom-call(x), custom_call_target="lapack_sgeqrf_ffi" """,
    "random state": "y = u64[2] rng-get-and-update-state(), delta=5",
}


@pytest.mark.parametrize("name", LIBRARY_CALLS)
def test_library_call(name):
    module = entry(LIBRARY_CALLS[name])
    assert name in hloopt.emit(module, "cpu", "thunks")
    assert_agrees(module)


def test_random_numbers_stay_in_their_range():
    body = """a = bf16[] constant(1)  b = bf16[] constant(2)
    y = bf16[5000] rng(a, b), distribution=rng_uniform"""
    numbers = hloopt.compile(entry(body))().astype(np.float32)
    assert numbers.min() == 1 and 1.9 < numbers.max() < 2


def test_an_own_pass_that_leaves_an_invalid_module_is_named(monkeypatch):
    def spoil(module, options):
        module.entry.update(module.entry.root, shape=Shape(F32, [5]))

    module = entry("x = f32[4] parameter(0)  y = f32[4] negate(x)")
    monkeypatch.setattr("hloopt.backends.backend.packages_with_passes", {"hloopt_passes"})
    monkeypatch.setattr(find_pass("rematerialization"), "run", spoil)
    with pytest.raises(HloError, match="rematerialization left an invalid module"):
        hloopt.compile(module)
    assert module.entry.root.shape.dims == (4,)
