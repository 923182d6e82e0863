"""Modules for each kind of GPU kernel, with ragged sizes, and a word that its PTX must hold."""

from typing import NamedTuple

from tests.codegen.running import REDUCERS, entry

_COMPUTATIONS = f"""{REDUCERS}
second {{ a = f32[] parameter(0)  ROOT b = f32[] parameter(1) }}
less {{
  a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT
}}
by_key {{
  a = s8[] parameter(0)  b = s8[] parameter(1)  c = f64[] parameter(2)  d = f64[] parameter(3)
  ROOT e = pred[] compare(a, b), direction=GT
}}
argmax {{
  a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)  j = s32[] parameter(3)
  keep = pred[] compare(a, b), direction=GT
  c = f32[] select(keep, a, b)  k = s32[] select(keep, i, j)
  ROOT both = (f32[], s32[]) tuple(c, k)
}}
sums {{
  a = s32[] parameter(0)  i = s64[] parameter(1)  b = s32[] parameter(2)  j = s64[] parameter(3)
  c = s32[] add(a, b)  k = s64[] add(i, j)
  ROOT both = (s32[], s64[]) tuple(c, k)
}}
""" + "".join(
    f"add_{t} {{ a = {t}[] parameter(0)  b = {t}[] parameter(1)  ROOT c = {t}[] add(a, b) }}\n"
    for t in ("s8", "s32", "f64", "c64", "bf16")
)


class Case(NamedTuple):
    body: str
    ptx: str
    kernels: int = 1

    @property
    def module(self):
        return entry(self.body, _COMPUTATIONS)


def _reduce(source, result, dimensions, reducer="add"):
    type = source.partition("[")[0]
    return f"""x = {source} parameter(0)  z = {type}[] constant({"(0,0)" if "c" in type else 0})
        ROOT r = {type}[{result}] reduce(x, z), dimensions={{{dimensions}}}, to_apply={reducer}"""


def _softmax(rows, length):
    x = f"f32[{rows},{length}]"
    return f"""x = {x} parameter(0)  low = f32[] constant(-inf)  z = f32[] constant(0)
        m = f32[{rows}] reduce(x, low), dimensions={{1}}, to_apply=max
        ms = {x} broadcast(m), dimensions={{0}}  d = {x} subtract(x, ms)  e = {x} exponential(d)
        s = f32[{rows}] reduce(e, z), dimensions={{1}}, to_apply=add
        ss = {x} broadcast(s), dimensions={{0}}  ROOT y = {x} divide(e, ss)"""


def _scatter(type, reducer):
    """Some windows collide, and some lie outside."""
    return f"""x = {type}[7,5] parameter(0)  u = {type}[90,5] parameter(1)
        n = s32[90] iota(), iota_dimension=0  c = s32[] constant(9)
        cs = s32[90] broadcast(c), dimensions={{}}  i = s32[90] remainder(n, cs)
        ROOT s = {type}[7,5] scatter(x, i, u), update_window_dims={{1}}, inserted_window_dims={{0}},
          scatter_dims_to_operand_dims={{0}}, index_vector_dim=1, to_apply={reducer}"""


def _sort(dims, axis):
    return f"""k = s8[{dims}] parameter(0)  v = f64[{dims}] parameter(1)
        ROOT s = (s8[{dims}], f64[{dims}]) sort(k, v), dimensions={{{axis}}}, is_stable=true,
          to_apply=by_key"""


def _argmax(rows, length):
    return f"""x = f32[{rows},{length}] parameter(0)  low = f32[] constant(-inf)
        i = s32[{rows},{length}] iota(), iota_dimension=1  z = s32[] constant(0)
        ROOT r = (f32[{rows}], s32[{rows}]) reduce(x, i, low, z), dimensions={{1}},
          to_apply=argmax"""


CASES = {
    "loop": Case("x = f32[33,36] parameter(0)  ROOT y = f32[33,36] tanh(x)", ".v4."),
    "padded loop": Case(
        """x = f32[40,40] parameter(0)  z = f32[] constant(2)
        ROOT y = f32[43,44] pad(x, z), padding=1_2x4_0""",
        "st.global.v4",
    ),
    "short rows": Case(_reduce("f32[70,9]", "70", "1"), "shfl.sync"),
    "warp rows": Case(_reduce("f64[11,301]", "11", "1", "add_f64"), "shfl.sync"),
    "block rows": Case(_reduce("c64[3,2500]", "3", "1", "add_c64"), "bar.sync"),
    "whole array": Case(_reduce("f32[100003]", "", "0", "max"), "shfl.sync", 2),
    "narrow sum": Case(_reduce("bf16[2,40000]", "2", "1", "add_bf16"), "shfl.sync", 2),
    "columns": Case(_reduce("f32[130,45]", "45", "0"), "bar.sync"),
    "few columns": Case(_reduce("s8[2,301,3]", "2,3", "1", "add_s8"), "shfl.sync"),
    "tall columns": Case(_reduce("s32[4000,20]", "20", "0", "add_s32"), "bar.sync", 2),
    "scalar with a loop of its own": Case(
        "x = s32[] parameter(0)  p = s32[] power(x, x)  ROOT n = s32[] not(p)", "st.global"
    ),
    "argmax": Case(_argmax(5, 333), "shfl.sync"),
    "long argmax": Case(_argmax(1, 50000), "bar.sync", 2),
    "initial values count once": Case(
        """x = s32[3,200] parameter(0)  y = s64[3,200] parameter(1)
        a = s32[] constant(5)  b = s64[] constant(7)
        ROOT r = (s32[3], s64[3]) reduce(x, y, a, b), dimensions={1}, to_apply=sums""",
        "shfl.sync",
    ),
    "softmax": Case(_softmax(19, 100), "shfl.sync"),
    "short softmax": Case(_softmax(67, 10), "shfl.sync"),
    "long softmax": Case(_softmax(9, 2100), "bar.sync"),
    "scaled by a small sum": Case(
        """x = f32[40] parameter(0)  y = f32[9,300] parameter(1)  z = f32[] constant(0)
        s = f32[] reduce(x, z), dimensions={0}, to_apply=add
        ss = f32[9,300] broadcast(s), dimensions={}  ROOT p = f32[9,300] multiply(y, ss)""",
        "shfl.sync",
    ),
    "transpose": Case(
        """x = f32[3,45,70] parameter(0)  y = f32[3,70,45] parameter(1)
        t = f32[3,70,45] transpose(x), dimensions={0,2,1}  ROOT s = f32[3,70,45] add(t, y)""",
        "ld.shared",
    ),
    "complex transpose": Case(
        "x = c64[33,20] parameter(0)  ROOT y = c64[20,33] transpose(x), dimensions={1,0}",
        "ld.shared",
    ),
    "window of a transpose": Case(
        """x = f32[4,17,18] parameter(0)  t = f32[18,4,17] transpose(x), dimensions={2,0,1}
        z = f32[] constant(0)  ROOT w = f32[18,4,17] reduce-window(t, z),
        window={size=1x4x1 pad=0_0x0_3x0_0}, to_apply=add""",
        "ld.global",
    ),
    "scatter sum": Case(_scatter("f32", "add"), "add.f32"),
    "complex scatter": Case(_scatter("c64", "add_c64"), "add.f32"),
    "integer scatter": Case(_scatter("s32", "add_s32"), "add.u32"),
    "byte scatter": Case(_scatter("s8", "add_s8"), ".cas."),
    "scatter maximum": Case(_scatter("f32", "max"), ".cas."),
    "scatter overwrite": Case(_scatter("f32", "second"), "st.global"),
    "select and scatter": Case(
        """x = f32[9,10] parameter(0)  s = f32[5,5] parameter(1)  z = f32[] constant(0)
        ROOT y = f32[9,10] select-and-scatter(x, s, z), select=ge, scatter=add,
          window={size=3x3 stride=2x2 pad=1_1x0_1}""",
        "add.f32",
        2,
    ),
    "many short sorts": Case(_sort("5,301", 0), "ld.shared"),
    "sort in a tile": Case(_sort("3,700", 1), "ld.shared"),
    "sort across tiles": Case(_sort("2,9000", 1), "ld.shared", 7),
    "top k": Case(
        """x = bf16[3,1500] parameter(0)
        ROOT t = (bf16[3,5], s32[3,5]) topk(x), k=5, largest=true""",
        "shfl.sync",
    ),
    "fused dot": Case(
        """x = f32[2,70,37] parameter(0)  y = f32[2,66,37] parameter(1)  n = f32[2,70,37] negate(x)
        d = f32[2,70,66] dot(n, y), lhs_batch_dims={0}, rhs_batch_dims={0},
          lhs_contracting_dims={2}, rhs_contracting_dims={2}
        ROOT t = f32[2,70,66] abs(d)""",
        "ld.shared.v4",
    ),
    "integer dot": Case(
        """x = s8[50,70] parameter(0)  y = s8[50,20] parameter(1)
        ROOT d = s32[70,20] dot(x, y), lhs_contracting_dims={0}, rhs_contracting_dims={0}""",
        "ld.shared.v4",
    ),
    "deep dot": Case(
        """x = s32[20,1100] parameter(0)  y = s32[1100,70] parameter(1)  c = s32[20,70] parameter(2)
        d = s32[20,70] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        ROOT s = s32[20,70] add(d, c)""",
        "ld.shared.v4",
        2,
    ),
    "grouped convolution": Case(
        """x = f64[2,9,8,6] parameter(0)  w = f64[3,2,3,20] parameter(1)
        ROOT c = f64[2,5,15,20] convolution(x, w), dim_labels=b01f_01io->b01f,
          window={size=3x2 stride=2x1 pad=1_1x0_1 lhs_dilate=1x2 rhs_reversal=1x0},
          feature_group_count=2""",
        "ld.shared",
    ),
}
