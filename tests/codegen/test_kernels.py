"""Each kind of kernel: its results, and what its code is like."""

import os
import re

import numpy as np
import pytest

import hloopt
from hloopt.evaluate import random_arguments
from tests.analysis import random_modules as aliasing
from tests.codegen.running import REDUCERS, THREADS, assert_agrees, entry
from tests.passes import random_modules

MODULES = int(os.environ.get("HLOOPT_RANDOM_MODULES", "36"))
AVX2 = "x86_64-linux-gnu:haswell"

SOFTMAX = """
x = f32[19,ROW] parameter(0)
low = f32[] constant(-inf)
zero = f32[] constant(0)
top = f32[19] reduce(x, low), dimensions={1}, to_apply=max
tops = f32[19,ROW] broadcast(top), dimensions={0}
shifted = f32[19,ROW] subtract(x, tops)
e = f32[19,ROW] exponential(shifted)
sum = f32[19] reduce(e, zero), dimensions={1}, to_apply=add
sums = f32[19,ROW] broadcast(sum), dimensions={0}
y = f32[19,ROW] divide(e, sums)
ROOT both = (f32[19,ROW], f32[19]) tuple(y, sum)
"""
SPLIT_ROWS = """
bias = f32[48] parameter(0)
rows = f32[10,48] broadcast(bias), dimensions={1}
flat = f32[480] reshape(rows)
ROOT y = f32[480] tanh(flat)
"""

TRANSPOSED = ("f32", 150, 77), ("bf16", 8, 9), ("c64", 20, 16), ("s8", 64, 130)
BODIES = {
    **{f"softmax of {row}": SOFTMAX.replace("ROW", str(row)) for row in (3, 33, 300, 9000)},
    "split rows": SPLIT_ROWS,
    **{
        f"transpose of {type}[{rows},{columns}]": f"""
            x = {type}[3,{rows},{columns}] parameter(0)
            t = {type}[3,{columns},{rows}] transpose(x), dimensions={{0,2,1}}
            ROOT y = {type}[3,{columns},{rows}] add(t, t)"""
        for type, rows, columns in TRANSPOSED
    },
    "uneven reshape": """
        x = f32[6,35] parameter(0)
        t = f32[35,6] transpose(x), dimensions={1,0}
        ROOT y = f32[10,21] reshape(t)""",
    "rotation": """
        x = f32[37,50] parameter(0)
        ROOT y = f32[37,50] shuffle(x), dimensions={1,0}, mode=rotate, shifts={-3,40}""",
    "other layouts": """
        x = f32[9,20,3]{0,2,1} parameter(0)
        ROOT y = f32[9,20,3]{1,0,2} negate(x)""",
    "pad": """
        x = f16[5,40] parameter(0)
        fill = f16[] parameter(1)
        ROOT y = f16[8,81] pad(x, fill), padding=-1_0_1x5_-3_1""",
    "aligned concatenation": """
        x = f32[3,64] parameter(0)
        w = f32[3,32] parameter(1)
        both = f32[3,160] concatenate(x, w, x), dimensions={1}
        ROOT y = f32[3,160] abs(both)""",
    "odd reducer": """
        x = f32[40,9] parameter(0)
        start = f32[] parameter(1)
        ROOT y = f32[9] reduce(x, start), dimensions={0}, to_apply=minus""",
    "sum that does not start at zero": """
        x = f32[5,7,45] parameter(0)
        start = f32[] constant(100)
        ROOT y = f32[7] reduce(x, start), dimensions={0,2}, to_apply=add""",
    "running totals": """
        x = f32[40,50] parameter(0)
        start = f32[] parameter(1)
        down = f32[40,50] reduce-window(x, start), window={size=40x1 pad=39_0x0_0}, to_apply=add
        ROOT y = f32[40,50] reduce-window(down, start), window={size=1x50 pad=0_0x0_49},
            to_apply=max""",
    "running total of an odd reducer": """
        x = f32[20,30] parameter(0)
        start = f32[] parameter(1)
        ROOT y = f32[20,30] reduce-window(x, start), window={size=1x30 pad=0_0x29_0},
            to_apply=minus""",
    "dilated window": """
        x = f32[3,21] parameter(0)
        zero = f32[] constant(0)
        ROOT y = f32[3,42] reduce-window(x, zero), window={size=1x3 pad=0_0x2_1 lhs_dilate=1x2},
            to_apply=add""",
    "overlapping pools": """
        x = f32[9,9,20] parameter(0)
        g = f32[5,5,20] parameter(1)
        zero = f32[] constant(0)
        ROOT y = f32[9,9,20] select-and-scatter(x, g, zero),
            window={size=3x3x1 stride=2x2x1 pad=1_1x1_1x0_0}, select=ge, scatter=add""",
    "colliding rows": """
        x = f32[3,50] parameter(0)
        rows = s32[20,1] parameter(1)
        new = f32[20,50] parameter(2)
        ROOT y = f32[3,50] scatter(x, rows, new), update_window_dims={1},
            inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
            index_vector_dim=1, to_apply=add""",
    **{
        f"best {k}": f"""
            x = s8[3,200] parameter(0)
            ROOT y = (s8[3,{k}], s32[3,{k}]) topk(x), k={k}, largest={largest}"""
        for k, largest in ((1, "true"), (5, "true"), (100, "false"), (200, "true"))
    },
    "wider and narrower bits": """
        x = u8[20,4] parameter(0)
        wide = s32[20] bitcast-convert(x)
        ROOT y = u16[20,2] bitcast-convert(wide)""",
    "mixed precision": """
        x = bf16[20] parameter(0)
        w = f32[20] parameter(1)
        sum = f16[20] add(x, w)
        ROOT y = f32[40] concatenate(sum, x), dimensions={0}""",
    "products with users": """
        x = f32[2,23,30] parameter(0)
        ws = f32[5,30,72] parameter(1)
        at = s32[] parameter(2)
        zero = s32[] constant(0)
        one = f32[1,30,72] dynamic-slice(ws, at, zero, zero), dynamic_slice_sizes={1,30,72}
        w = f32[30,72] reshape(one)
        flipped = f32[2,23,30] reverse(x), dimensions={1}
        p = f32[2,23,72] dot(x, w), lhs_contracting_dims={2}, rhs_contracting_dims={0}
        q = f32[2,23,72] dot(flipped, w), lhs_contracting_dims={2}, rhs_contracting_dims={0}
        t = f32[2,23,72] tanh(p)
        ROOT y = f32[2,23,72] add(t, q)""",
    "convolution with its user": """
        x = f32[2,9,14,5] parameter(0)
        w = f32[3,3,5,24] parameter(1)
        c = f32[2,9,14,24] convolution(x, w), window={size=3x3 pad=1_1x1_1},
            dim_labels=b01f_01io->b01f
        ROOT y = f32[2,9,14,24] abs(c)""",
    "widening integer product": """
        x = s8[13,40] parameter(0)
        w = s8[40,37] parameter(1)
        ROOT y = s32[13,37] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}""",
}  # fmt: skip


@pytest.mark.parametrize("passes", [None, "", THREADS], ids=["whole", "unfused", "threads"])
@pytest.mark.parametrize("name", BODIES)
def test_kernel(name, passes):
    assert_agrees(entry(BODIES[name]), passes)


@pytest.mark.parametrize("sizes", [random_modules.SIZES, (1, 2, 3, 8, 9, 16, 20, 33, 70)])
def test_random_integer_modules(sizes, monkeypatch):
    monkeypatch.setattr(random_modules, "SIZES", sizes)
    monkeypatch.setattr(random_modules, "MOST_ELEMENTS", 80 * max(sizes))
    for seed in range(MODULES):
        module = random_modules.random_module(seed, types=random_modules.INTEGERS)
        assert_agrees(module, (None, "", THREADS)[seed % 3], seed, special=bool(seed % 2))


def test_random_modules_that_update_in_place():
    for seed in range(MODULES // 4):
        assert_agrees(aliasing.random_module(seed), (None, THREADS)[seed % 2], seed)


def test_a_declared_alias_does_not_skip_what_an_update_starts_from():
    update = """update {
        x = f32[10] parameter(0)  new = f32[5] parameter(1)  at = s32[] constant(2)
        negated = f32[10] negate(x)
        ROOT y = f32[10] dynamic-update-slice(negated, new, at) }"""
    body = """x = f32[10] parameter(0)  new = f32[5] parameter(1)
    y = f32[10] fusion(x, new), kind=kLoop, calls=update,
        output_to_operand_aliasing={{}: (0, {})}"""
    assert_agrees(entry(body, update), "")


def test_a_long_sort_is_stable():
    less = """less {
        a = s32[] parameter(0)  b = s32[] parameter(1)
        c = s32[] parameter(2)  d = s32[] parameter(3)
        ROOT e = pred[] compare(a, b), direction=LT }"""
    module = entry(
        """x = s32[1000] parameter(0)
        i = s32[1000] iota(), iota_dimension=0
        ROOT y = (s32[1000], s32[1000]) sort(x, i), dimensions={0}, to_apply=less""",
        less,
    )
    [x] = random_arguments(module)
    np.testing.assert_array_equal(hloopt.compile(module)(x)[1], np.argsort(x, stable=True))


def test_a_running_total_is_one_pass_whatever_its_reducer():
    module = entry(BODIES["running total of an odd reducer"].replace("20,30", "1,30"))
    assert hloopt.emit(module, "cpu", "llvm-before-optimizations").count(" phi ") == 1


def test_a_long_chain_is_cut_into_kernels():
    links = "\n".join(f"x{n + 1} = f32[4] sine(x{n})" for n in range(3))
    links += "\n" + "\n".join(f"x{n + 1} = f32[4] add(x{n}, x0)" for n in range(3, 1500))
    module = entry(f"x0 = f32[4] parameter(0)\n{links}")
    assert_agrees(module)
    fused = f"chain {{ x0 = f32[4] parameter(0)\n{links} }}"
    assert_agrees(
        entry("x = f32[4] parameter(0) y = f32[4] fusion(x), kind=kLoop, calls=chain", fused), ""
    )


def test_maths_is_inline_and_on_vectors():
    assembly = hloopt.emit(entry(SPLIT_ROWS), "cpu", "asm", target=AVX2)
    assert re.search(r"vfmadd\w+ps.*ymm", assembly) and "call" not in assembly
    assert ".4s" in hloopt.emit(entry(SPLIT_ROWS), "cpu", "asm", target="aarch64-linux-gnu")


def test_a_reshape_costs_no_division():
    ir = hloopt.emit(entry(SPLIT_ROWS), "cpu", "llvm-before-optimizations", passes="kernel-fusion")
    assert "udiv" not in ir and "urem" not in ir


def test_softmax_is_one_kernel_that_takes_each_exponential_once():
    module = entry(SOFTMAX.replace("ROW", "256"))
    ir = hloopt.emit(module, "cpu", "llvm-before-optimizations", target=AVX2)
    assert ir.count("define ") == 1 and len(re.findall(r"fcmp olt .*0xC066", ir)) == 1


def test_identical_kernels_are_written_once():
    module = entry("x = f32[9] parameter(0)  y = f32[9] tanh(x)  z = f32[9] tanh(y)", REDUCERS)
    assert hloopt.emit(module, "cpu", "thunks", passes="").count("kernel kernel_y") == 2
    assert hloopt.emit(module, "cpu", "llvm", passes="").count("define ") == 1


@pytest.mark.parametrize(("width", "copies"), [(511, 1), (510, 2)], ids=["fresh", "in place"])
def test_a_last_vector_overlaps_unless_the_result_may_overwrite_an_operand(width, copies):
    cut = "slice(t), slice={[0:9], [1:511]}" if width == 511 else "negate(t)"
    module = entry(f"""
        x = f32[9,{width}] parameter(0)
        bias = f32[510] parameter(1)
        sorted = f32[9,{width}] sort(x), dimensions={{1}}, to_apply=ge
        t = f32[9,{width}] opt-barrier(sorted)
        part = f32[9,510] {cut}
        biases = f32[9,510] broadcast(bias), dimensions={{1}}
        y = f32[9,510] divide(part, biases)""")
    assert hloopt.emit(module, "cpu", "llvm", target=AVX2).count(" fdiv ") == copies
    assert_agrees(module)


def test_the_branch_for_infinite_weights_is_short():
    module = entry("""
        x = f32[4,12,12,16] parameter(0)
        w = f32[3,3,16,16] parameter(1)
        y = convolution(x, w), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f""")
    kernels = hloopt.emit(module, "cpu", "llvm", target=AVX2).split("define ")[1:]
    *_, rare, usual = sorted(len(re.findall("call .*@llvm.fmuladd", each)) for each in kernels)
    assert rare == 1 < usual
    x, w = random_arguments(module)
    w[0, 0, 0, 0] = np.inf
    assert_agrees(module, arguments=[x, w])
