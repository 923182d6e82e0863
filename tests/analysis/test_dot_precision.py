"""One reading of a dot's precision, for the estimate, the kernels and the judge."""

import pytest

import hloopt
from hloopt.analysis.dot_precision import dot_precision
from hloopt.analysis.matmuls import matmul_of
from hloopt.ir import F32
from hloopt.machine.gpu_dots import tensor_core_type
from hloopt.tools.check.rounding import _operand_epsilon


@pytest.mark.parametrize(
    ("attribute", "in_xla", "in_hloopt", "bits"),
    [
        ("operand_precision={default,default}", True, False, None),
        ("operand_precision={default,high}", True, True, 10),
        ("operand_precision={high,highest}", False, False, None),
        ("operand_precision={high,high}, algorithm=unset", True, True, 10),
        ("algorithm=dot_tf32_tf32_f32", True, True, 10),
        ("algorithm=dot_tf32_tf32_f32_x3", True, False, 20),
        ("algorithm=dot_f32_f32_f32", False, False, None),
    ],
)
def test_who_may_use_tf32(attribute, in_xla, in_hloopt, bits):
    dims = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    text = f"ENTRY e {{ x = f32[64,64] parameter(0) y = dot(x, x), {dims}, {attribute} }}"
    dot = hloopt.parse(text).entry.root
    assert matmul_of(dot).tf32 is in_xla
    assert (tensor_core_type(dot) is F32) is in_hloopt
    assert _operand_epsilon(dot, F32) == (2.0**-bits if bits else 0)


def test_a_library_calls_config_reads_alike():
    config = {"algorithm": "ALG_UNSET", "operand_precision": ["HIGH", "HIGHEST"]}
    assert not dot_precision(config).permits_tf32
    assert dot_precision(config | {"algorithm": "ALG_DOT_BF16_BF16_F32_X6"}).passes == 6
