import numpy as np
import pytest

from hloopt.ir import BF16, F32, Literal, Shape
from hloopt.text import parse_literal, parse_shape
from hloopt.text.literals import write_literal
from hloopt.text.plain_literals import plain_literal


def test_floats_agree_with_the_general_reader_and_printer():
    bits = np.random.default_rng(0).integers(0, 2**32, 2000, dtype=np.uint32)
    for value in [*bits.view(np.float32), 0.0, -0.0, np.inf, -np.inf, 1e-45, 0.1]:
        if np.isfinite(value) or np.isinf(value):
            general = Literal.of(value, F32)
            quick = plain_literal(Shape(F32), write_literal(general))
            assert (quick, hash(quick), quick.splat) == (general, hash(general), general.splat)


@pytest.mark.parametrize(
    "text", ["pred[] true", "pred[] false", "s32[] -7", "bf16[0] {}", "u32[] 4294967295"]
)
def test_integers_and_truth_values(text):
    shape, value = text.split()
    assert plain_literal(parse_shape(shape), value) == parse_literal(text)


@pytest.mark.parametrize("text", ["s32[3] {0, -2, 4}", "f32[2] {0.161, -inf}", "u32[1,1] { {7} }"])
def test_small_arrays_agree_with_the_general_reader_and_printer(text):
    shape, value = text.split(" ", 1)
    quick, general = plain_literal(parse_shape(shape), value), parse_literal(text)
    assert (quick, write_literal(quick)) == (general, write_literal(general))
    assert quick.array.tolist() == general.array.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "f32[] 1.0",
        "f32[] 1e39",
        "f32[] -nan",
        "f32[] 1_0",
        "s32[] 2147483648",
        "s32[2] 1",
        "bf16[] 0.1",
        "s32[2] {1,2}",
        "s32[2] {1, 2, 3}",
        "s32[2] {1, 2",
        "s32[1,1] {1}",
        "pred[1] {true}",
    ],
)
def test_any_other_spelling_is_left_to_the_general_reader(text):
    shape, value = text.split(" ", 1)
    assert plain_literal(parse_shape(shape), value) is None


def test_bf16_agrees_with_the_general_reader_and_printer():
    for value in np.arange(0, 2**16, 17, dtype=np.uint16).view(BF16.dtype):
        if not np.isnan(np.float32(value)):
            general = Literal.of(value, BF16)
            quick = plain_literal(Shape(BF16), write_literal(general))
            assert (quick, repr(quick.splat_number)) == (general, repr(general.splat_number))
