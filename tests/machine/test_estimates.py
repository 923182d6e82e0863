import pytest

import hloopt
from hloopt.analysis import module_cost
from hloopt.machine import GPUS, host_cpu

N = 1 << 24
BIG, BYTES = f"f32[{N}]", 4 * N
MATRIX = "bf16[4096,4096]"
DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
ADD = "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"


def estimate(body, before="", header="", gpu="h100"):
    text = f"HloModule m{header}\n{before}\nENTRY main {{\n{body}\n}}"
    found = hloopt.estimate(hloopt.parse(text), gpu=gpu)
    assert found.seconds == pytest.approx(sum(row.seconds for row in found.ops.values()))
    return found


def row(found, name):
    return next(each for op, each in found.ops.items() if op.name == name)


def says(found, words):
    return any(words in phrase for phrase in found.assumptions + found.uncounted)


CHAIN = f"""x = {BIG} parameter(0)
    a = {BIG} negate(x)
    b = {BIG} multiply(a, x)
    ROOT c = {BIG} add(a, b)"""


def test_a_module_that_is_not_compiled_yet_is_timed_as_it_would_be_fused():
    fused, apart = estimate(CHAIN), estimate(CHAIN, header=", is_scheduled=true")
    assert (fused.flops, fused.bytes, apart.bytes) == (3 * N, 2 * BYTES, 8 * BYTES)
    assert {each.kernel.name for each in fused.ops.values()} == {"c"}
    assert fused.seconds == pytest.approx(2e-6 + 2 * BYTES / GPUS["h100"].bandwidth)
    assert says(fused, "fusions are guessed") and not apart.assumptions
    assert str(fused).startswith("estimated, not measured")


def test_assumed_kernels_reach_across_calls_and_read_only_what_they_slice():
    found = estimate(
        f"""x = f32[2,{N}] parameter(0)
        first = f32[1,{N}] slice(x), slice={{[0:1], [0:{N}]}}
        flat = {BIG} reshape(first)
        once = {BIG} call(flat), to_apply=f
        ROOT twice = {BIG} call(once), to_apply=f""",
        f"f {{ p = {BIG} parameter(0)  ROOT e = {BIG} exponential(p) }}",
    )
    assert (found.bytes, row(found, "e").runs) == (2 * BYTES, 2)


def test_a_dot_takes_in_a_view_but_not_other_arithmetic():
    found = estimate(f"""x = {MATRIX} parameter(0)
        t = {MATRIX} transpose(x), dimensions={{1,0}}
        e = {MATRIX} exponential(x)
        ROOT d = {MATRIX} dot(t, e), {DOT}""")
    assert [row(found, name).kernel.name for name in "te"] == ["d", "e"]
    assert (found.dot_flops, row(found, "d").bound) == (2 * 4096**3, "compute")


def test_softmax_is_one_kernel():
    assert (
        len({x.kernel for x in hloopt.estimate(hloopt.load("example:softmax")).ops.values()}) == 1
    )


def test_calls_that_double_at_each_level_take_no_longer_to_estimate():
    levels = ["f0 { p = f32[8] parameter(0)  ROOT r = f32[8] negate(p) }"]
    levels += [
        f"""f{n} {{ p = f32[8] parameter(0)  a = f32[8] call(p), to_apply=f{n - 1}
            ROOT b = f32[8] call(a), to_apply=f{n - 1} }}"""
        for n in range(1, 41)
    ]
    body = "x = f32[8] parameter(0)  ROOT y = f32[8] call(x), to_apply=f40"
    assert estimate(body, "\n".join(levels)).flops == 8 * 2**40


def loop(trips):
    state = f"({MATRIX}, pred[])"
    config = f', backend_config={{"known_trip_count":{{"n":"{trips}"}}}}' * (trips is not None)
    before = f"""body {{ s = {state} parameter(0)
          x = {MATRIX} get-tuple-element(s), index=0
          go = pred[] get-tuple-element(s), index=1
          d = {MATRIX} dot(x, x), {DOT}
          ROOT t = {state} tuple(d, go) }}
        test {{ s = {state} parameter(0)  ROOT go = pred[] get-tuple-element(s), index=1 }}"""
    return (
        f"s = {state} parameter(0) ROOT w = {state} while(s), condition=test, body=body{config}",
        before,
    )


@pytest.mark.parametrize("header", ["", ", is_scheduled=true"])
def test_a_loop_counts_by_its_trips_or_says_that_it_does_not(header):
    unknown, ten, never = (estimate(*loop(trips), header) for trips in (None, 10, 0))
    assert (row(ten, "d").runs, ten.dot_flops) == (10, 10 * unknown.dot_flops)
    assert (ten.seconds, never.seconds) == (pytest.approx(10 * unknown.seconds), 0)
    assert says(unknown, "unknown trip count") and not ten.uncounted


def test_a_conditional_counts_as_its_slowest_branch():
    found = estimate(
        f"""x = {MATRIX} parameter(0)  p = pred[] parameter(1)
        ROOT c = {MATRIX} conditional(p, x, x), true_computation=cheap, false_computation=dear""",
        f"""cheap {{ x = {MATRIX} parameter(0)  ROOT n = {MATRIX} negate(x) }}
        dear {{ x = {MATRIX} parameter(0)  ROOT d = {MATRIX} dot(x, x), {DOT} }}""",
    )
    assert [op.name for op in found.ops] == ["d"] and says(found, "slowest branch")


def test_cublas_and_triton_cost_what_their_dot_does():
    numbers = '{"lhs_contracting_dimensions":["1"],"rhs_contracting_dimensions":["0"]}'
    start = f"x = {MATRIX} parameter(0)  y = {MATRIX} parameter(1)"
    plain = f"{start}  ROOT d = {MATRIX} dot(x, y), {DOT}"
    cublas = f"""{start}  ROOT d = ({MATRIX}, s8[33554432]) custom-call(x, y),
        custom_call_target="__cublas$gemm",
        backend_config={{"gemm_backend_config":{{"alpha_real":1,"dot_dimension_numbers":{numbers}}}}}"""
    triton = f"{start}  ROOT f = {MATRIX} fusion(x, y), kind=kCustom, calls=inner"
    found = estimate(plain), estimate(cublas), estimate(triton, f"inner {{ {plain} }}")
    assert len({(each.seconds, each.dot_flops, each.bytes) for each in found}) == 1


def test_a_convolution_runs_on_the_matrix_units_but_is_no_dot():
    found = estimate("""x = bf16[64,64,64,256] parameter(0)  w = bf16[3,3,256,256] parameter(1)
        ROOT c = bf16[64,64,64,256] convolution(x, w), window={size=3x3 pad=1_1x1_1},
          dim_labels=b01f_01io->b01f""")
    assert found.dot_flops == 0 and 400e12 < found.flops / found.seconds < 990e12


@pytest.mark.parametrize(
    ("rhs", "result", "dims"),
    [
        ("4,32,16", "64,16", "rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}"),
        ("32,16", "4,64,16", "rhs_contracting_dims={0}, lhs_ragged_dims={1}"),
    ],
)
def test_each_element_of_a_ragged_dot_is_in_one_group(rhs, result, dims):
    found = estimate(f"""x = f32[64,32] parameter(0)  y = f32[{rhs}] parameter(1)
        g = s32[4] parameter(2)
        ROOT d = f32[{result}] ragged-dot(x, y, g), lhs_contracting_dims={{1}}, {dims}""")
    assert found.dot_flops == 2 * 64 * 32 * 16


def overlapped(order, config=""):
    lines = {
        "s": f"s = {BIG} all-reduce-start(x), replica_groups={{}}, to_apply=sum{config}",
        "S": f"S = {BIG} all-reduce-start(x), replica_groups={{}}, to_apply=sum",
        "w": f"w = {BIG} all-reduce-done(s)",
        "W": f"W = {BIG} all-reduce-done(S)",
        "d": f"d = {MATRIX} dot(m, m), {DOT}",
    }
    body = [f"x = {BIG} parameter(0)  m = {MATRIX} parameter(1)", *(lines[x] for x in order)]
    return estimate("\n".join(body), ADD, ", is_scheduled=true, replica_count=8")


def test_a_collective_hides_behind_what_is_scheduled_before_its_end():
    serial, parallel = overlapped("swd"), overlapped("sdw")
    alone, dot = row(serial, "s").seconds, row(serial, "d").seconds
    assert alone > dot and row(serial, "s").bound == "link"
    assert (serial.seconds, parallel.seconds) == pytest.approx((alone + dot, alone))
    start = row(parallel, "s")
    assert (start.hidden_seconds, start.busy_seconds) == pytest.approx((dot, alone))
    synchronous = ', backend_config={"collective_backend_config":{"is_sync":true}}'
    assert overlapped("sdw", synchronous).seconds == pytest.approx(serial.seconds)


def test_collectives_queue_for_the_links():
    found = overlapped("sSWw")
    assert row(found, "s").seconds == pytest.approx(row(found, "S").seconds)
    assert found.seconds == pytest.approx(2 * overlapped("sw").seconds)


def test_a_copy_to_the_host_is_bound_by_its_link():
    found = estimate(f"x = {BIG} parameter(0)  ROOT c = {BIG}{{0:S(5)}} copy(x)")
    assert row(found, "c").bound == "link"
    assert found.seconds == pytest.approx(BYTES / 64e9, rel=0.01)


def test_what_is_assumed_or_left_out_is_named():
    sharded = estimate(CHAIN.replace("parameter(0)", "parameter(0), sharding={devices=[8]<=[8]}"))
    assert says(sharded, "not yet partitioned")
    unknown = f'x = {BIG} parameter(0)  ROOT y = {BIG} custom-call(x), custom_call_target="mine"'
    assert says(estimate(unknown), "unknown custom calls is left out: mine")
    assert says(estimate(CHAIN, gpu="a100"), "fitted to the h100")
    assert not says(estimate(CHAIN, gpu="b200"), "fitted to")
    assert says(estimate(CHAIN, gpu=host_cpu()), "typical")
    with pytest.raises(hloopt.HloError, match="unknown GPU 'h10'"):
        estimate(CHAIN, gpu="h10")


@pytest.mark.parametrize(
    "body",
    [
        "x = f32[4] parameter(0) ROOT d = f32[] dot(x, x), lhs_contracting_dims={3}",
        "x = f32[?,4] parameter(0) ROOT d = f32[?,?] dot(x, x), "
        "lhs_contracting_dims={1}, rhs_contracting_dims={1}",
        "x = f32[?] parameter(0) ROOT n = f32[?] negate(x)",
    ],
)
def test_an_op_that_cannot_be_counted_is_named(body):
    found = estimate(body)
    assert found.uncounted and found.seconds >= 0 and found.bytes >= 0


@pytest.mark.parametrize("name", ["mlp_train", "attention", "softmax"])
def test_flops_are_those_of_the_cost_analysis_at_any_stage(name):
    module = hloopt.load(f"example:{name}")
    fused = hloopt.run_passes(module, "call-inliner,gpu-kernel-fusion")[-1].module
    for each in module, fused:
        assert hloopt.estimate(each).flops == module_cost(each).flops
    assert hloopt.estimate(module).dot_flops == hloopt.estimate(fused).dot_flops


def test_a_reduction_of_an_unbounded_array_reads_no_negative_bytes():
    body = """x = f32[?,4] parameter(0)  z = f32[] constant(0)
        ROOT r = f32[4] reduce(x, z), dimensions={0}, to_apply=sum"""
    assert all(each.bytes >= 0 and each.seconds > 0 for each in estimate(body, ADD).ops.values())
