import pytest

import hloopt
from tests.codegen.running import THREADS, assert_agrees, entry


def sort_module(type, comparison, dims="3,100", dimension=1):
    comparator = f"""first {{ i = s32[] parameter(0)  j = s32[] parameter(1)
      a = {type}[] parameter(2)  b = {type}[] parameter(3)  {comparison} }}"""
    body = f"""x = {type}[{dims}] parameter(0)  n = s32[{dims}] iota(), iota_dimension={dimension}
    y = sort(n, x), dimensions={{{dimension}}}, is_stable=true, to_apply=first"""
    return entry(body, comparator)


def is_radix_sort(module):
    return "[256 x i32]" in hloopt.emit(module, "cpu", "llvm-before-optimizations", passes="")


@pytest.mark.parametrize(
    ("type", "comparison"),
    [
        ("f32", "c = compare(a, b), direction=LT, type=TOTALORDER"),
        ("bf16", "c = compare(a, b), direction=GT, type=TOTALORDER"),
        ("s8", "c = compare(a, b), direction=LT"),
        ("u32", "c = compare(a, b), direction=GT"),
        ("s32", "p = abs(a)  q = abs(b)  c = compare(p, q), direction=LT"),
    ],
)
def test_a_key_is_sorted_by_its_bytes_and_stably(type, comparison):
    module = sort_module(type, comparison)
    assert is_radix_sort(module)
    assert_agrees(module, THREADS, special=True)


def test_columns():
    module = sort_module("s16", "c = compare(a, b), direction=LT", "70,2", dimension=0)
    assert is_radix_sort(module)
    assert_agrees(module, special=True)


@pytest.mark.parametrize(
    ("type", "comparison"),
    [
        ("f32", "c = compare(a, b), direction=LT"),
        ("s32", "p = abs(a)  q = negate(b)  c = compare(p, q), direction=LT"),
        ("s32", "p = add(a, i)  q = add(b, j)  c = compare(p, q), direction=LT"),
        ("s32", "c = compare(b, a), direction=LT"),
        ("s64", "c = compare(a, b), direction=LT"),
    ],
)
def test_any_other_comparator_is_called(type, comparison):
    assert not is_radix_sort(sort_module(type, comparison))
