import numpy as np
import pytest

import hloopt
from hloopt.tools.check import CheckOptions, Reference, Verdict
from hloopt.tools.check.tf32 import judge_of_xla

DOT = """ENTRY main {{
  x = f32[16,64] parameter(0)
  y = f32[64,16] parameter(1)
  ROOT z = f32[16,16] dot(x, y), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}{}
}}"""


def in_tf32(x):
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


@pytest.mark.parametrize(
    ("platform", "precision", "verdict"),
    [
        ("cuda", "", Verdict.DRIFT),
        ("cuda", ", operand_precision={highest,highest}", Verdict.WRONG),
        ("cpu", "", Verdict.WRONG),
    ],
)
def test_xla_may_use_tf32_only_on_a_gpu_and_by_default(platform, precision, verdict):
    reference = Reference(hloopt.parse(DOT.format(precision)), CheckOptions())
    result = np.matmul(*map(in_tf32, reference.arguments[0]))
    assert judge_of_xla(reference, platform).judge((result,)).verdict is verdict
    assert reference.judge((result,)).verdict is Verdict.WRONG
