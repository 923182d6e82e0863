import numpy as np
import pytest

import hloopt
from hloopt.ir import F32, F64

TASKS = "thread-task-assigner{max_parallelism=5,task_microseconds=0}"


def multiplied(lhs, rhs, attributes, dims, passes=""):
    type = F64 if lhs.dtype == np.float64 else F32
    module = hloopt.parse(f"""ENTRY main {{
      x = {type}{list(lhs.shape)} parameter(0)  y = {type}{list(rhs.shape)} parameter(1)
      z = {type}{list(dims)} dot(x, y), {attributes} }}""")
    assert "@hloopt_matmul" in hloopt.emit(module, "cpu", "llvm", passes=passes)
    return hloopt.compile(module, passes=passes)(lhs, rhs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("flips", [(0, 0), (0, 1), (1, 0), (1, 1)], ids=str)
@pytest.mark.parametrize(
    ("rows", "columns", "depth"), [(1, 1, 8), (5, 3, 9), (55, 150, 27), (13, 33, 1030)]
)
def test_every_edge_of_a_tile_and_a_block(dtype, flips, rows, columns, depth):
    random = np.random.default_rng(0)
    x, y = (
        random.integers(-9, 9, dims).astype(dtype) for dims in [(rows, depth), (depth, columns)]
    )
    attributes = f"lhs_contracting_dims={{{1 - flips[0]}}}, rhs_contracting_dims={{{flips[1]}}}"
    operands = x.T if flips[0] else x, y.T if flips[1] else y
    passes = TASKS if depth % 2 else ""
    assert np.array_equal(multiplied(*operands, attributes, (rows, columns), passes), x @ y)


def test_batches_in_the_middle_and_merged_dimensions():
    random = np.random.default_rng(0)
    x = random.integers(-9, 9, (3, 4, 2, 5, 2)).astype(np.float32)
    y = random.integers(-9, 9, (17, 2, 5, 2)).astype(np.float32)
    attributes = """lhs_batch_dims={2}, lhs_contracting_dims={3,4},
        rhs_batch_dims={1}, rhs_contracting_dims={2,3}"""
    expected = np.einsum("ijbkl,nbkl->bijn", x, y)
    assert np.array_equal(multiplied(x, y, attributes, expected.shape, TASKS), expected)


def test_an_infinity_stays_in_its_row():
    x, y = np.ones((7, 9), np.float32), np.ones((9, 3), np.float32)
    x[6, 8] = np.inf
    result = multiplied(x, y, "lhs_contracting_dims={1}, rhs_contracting_dims={0}", (7, 3))
    assert result.tolist() == [[9] * 3] * 6 + [[np.inf] * 3]
