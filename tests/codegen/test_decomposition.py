"""Factorisations and solves: as kernels where they are small, and by NumPy where they are not."""

import itertools

import numpy as np
import pytest

import hloopt
from hloopt.codegen.kernels import decomposition
from hloopt.ir import ElementType
from tests.codegen.running import assert_agrees, entry


def matrices(type, *dims):
    random, dtype = np.random.default_rng(0), ElementType[type.upper()].dtype
    imaginary = 1j * random.normal(size=dims) if dtype.kind == "c" else 0
    return (random.normal(size=dims) + imaginary).astype(dtype)


def solve_module(type, size, left, lower, transpose, unit):
    dims = f"2,{size},11" if left else f"2,11,{size}"
    options = f"left_side={left}, lower={lower}, unit_diagonal={unit}".lower()
    return entry(
        f"""a = {type}[2,{size},{size}] parameter(0)  b = {type}[{dims}] parameter(1)
        x = {type}[{dims}] triangular-solve(a, b), {options}, transpose_a={transpose}"""
    )


@pytest.mark.parametrize(
    ("left", "lower", "transpose"),
    list(itertools.product((True, False), (True, False), ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"))),
)
def test_triangular_solve(left, lower, transpose):
    module = solve_module("c128", 10, left, lower, transpose, unit=left == lower)
    assert "kernel" in hloopt.emit(module, "cpu", "thunks")
    assert_agrees(module)


@pytest.mark.parametrize(("type", "size"), [("f32", 1), ("f64", 20), ("c128", 9)])
@pytest.mark.parametrize("lower", ["true", "false"])
def test_cholesky_reads_one_triangle_and_fails_one_matrix(type, size, lower):
    x = matrices(type, 2, size, size)
    a = x @ x.mT.conj() + np.eye(size, dtype=x.dtype)
    a[1, -1, -1] = -1
    shape = f"{type}[2,{size},{size}]"
    module = entry(f"a = {shape} parameter(0)  l = {shape} cholesky(a), lower={lower}")
    assert_agrees(module, arguments=[np.tril(a) if lower == "true" else np.triu(a)])


@pytest.mark.parametrize(
    ("type", "rows", "columns", "runs_as"),
    [
        ("f64", 1, 1, "kernel"),
        ("f64", 21, 13, "kernel"),
        ("c128", 10, 17, "kernel"),
        ("f64", 90, 67, "kernel"),
        ("c128", 66, 75, "kernel"),
        ("f64", 30, 25, "elimination"),
        ("c128", 25, 30, "elimination"),
    ],
)
def test_lu_with_a_singular_matrix(monkeypatch, type, rows, columns, runs_as):
    if runs_as == "elimination":
        monkeypatch.setattr(decomposition, "_MOST_LU_MULTIPLIES", 0)
    shape, target = f"{type}[2,{rows},{columns}]{{1,2,0}}", "dgetrf" if type == "f64" else "zgetrf"
    module = entry(
        f"""a = {shape} parameter(0)
        lu = ({shape}, s32[2,{min(rows, columns)}], s32[2]) custom-call(a),
            custom_call_target="lapack_{target}_ffi", operand_layout_constraints={{{shape}}},
            output_to_operand_aliasing={{{{0}}: (0, {{}})}}"""
    )
    a = matrices(type, 2, rows, columns)
    a[1, :, columns // 2] = 0
    assert f"%lu: {runs_as}" in hloopt.emit(module, "cpu", "thunks")
    assert_agrees(module, arguments=[a])
