import itertools

import numpy as np
import pytest

import hloopt
from tests.codegen.running import THREADS, assert_agrees, entry


def reduction(type, operator, dims, reduced, start="parameter(1)"):
    reducer = f"r {{ a = {type}[] parameter(0)  b = {type}[] parameter(1)  c = {operator}(a, b) }}"
    body = f"""x = {type}[{dims}] parameter(0)  start = {type}[] {start}
    y = reduce(x, start), dimensions={{{reduced}}}, to_apply=r"""
    return entry(body, reducer)


@pytest.mark.parametrize(
    ("type", "operator", "dims", "reduced"),
    [
        ("f32", "add", "33,131", "0"),
        ("s32", "add", "5,3,7,2,70", "0,2"),
        ("bf16", "maximum", "4,40,259", "1"),
        ("bf16", "add", "40,259", "0"),
    ],
)
def test_totals_of_long_columns(type, operator, dims, reduced):
    assert_agrees(reduction(type, operator, dims, reduced), THREADS, special=operator != "add")


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize("operator", ["maximum", "minimum"])
def test_an_extreme_keeps_nans_and_the_signs_of_zeros(type, operator):
    dtype = np.dtype(f"float{type[1:]}")
    longest_nan = np.array([-1], f"int{type[1:]}").view(dtype)[0]
    sizes = np.array([0, np.finfo(dtype).smallest_subnormal, 1, np.inf, np.nan, longest_nan], dtype)
    pairs = np.array(list(itertools.product([*sizes, *-sizes], repeat=2)))
    x = np.repeat(pairs, [36, 1], axis=1)
    start = "constant(-inf)" if operator == "maximum" else "constant(inf)"
    got = hloopt.compile(reduction(type, operator, f"{len(x)},37", "1", start))(x)
    want = getattr(np, operator)(*pairs.T)
    np.testing.assert_array_equal(got, want)
    zeros = (pairs == 0).all(axis=1)
    is_negative = (np.all if operator == "maximum" else np.any)(np.signbit(pairs[zeros]), axis=1)
    assert np.array_equal(np.signbit(got[zeros]), is_negative)
