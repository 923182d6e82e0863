"""Checking the arguments of a module, and making some up."""

from __future__ import annotations  # or naming np.random would import it, slowly

from collections.abc import Sequence
from typing import Any

import numpy as np

from hloopt.evaluate.limits import DEFAULT_LIMITS, Limits
from hloopt.evaluate.values import TOKEN_VALUE, Value, build_value, convert, integer_range
from hloopt.ir import PRED, Array, ElementType, HloError, Module, Shape, UnsupportedError, counted
from hloopt.ir.shape import UNBOUNDED

_LARGEST_INTEGER = 4
_SPECIAL_SHARE = 0.25
_SIZE_OF_UNBOUNDED = 3


def check_arguments(module: Module, arguments: Sequence[Any]) -> list[Value]:
    """The arguments as arrays and tuples, once their count, types and sizes are seen to be right.

    No array is converted, but a Python number takes the parameter's type if that is of its kind.
    """
    shapes = [parameter.shape for parameter in module.entry.parameters]
    check_count(module, arguments, shapes)
    return [
        check_value(argument, shape, name_of_argument(module, number))
        for number, (shape, argument) in enumerate(zip(shapes, arguments, strict=True))
    ]


def check_count(module: Module, arguments: Sequence[Any], shapes: Sequence[Shape]) -> None:
    if len(arguments) != len(shapes):
        first = ", ".join(shape.text_without_layout for shape in shapes[:8])
        listed = f" ({first}{', ...' * (len(shapes) > 8)})" if shapes else ""
        count = counted(len(shapes), "argument")
        raise HloError(f"{module.name} takes {count}{listed}, but got {len(arguments)}")


def name_of_argument(module: Module, number: int) -> str:
    return f"argument {number} (%{module.entry.parameters[number].name})"


def check_value(value: Any, shape: Shape, what: str) -> Value:
    wanted = shape.text_without_layout
    if shape.is_token:
        return TOKEN_VALUE
    if shape.is_tuple:
        if not isinstance(value, tuple | list) or len(value) != len(shape.elements):
            raise HloError(f"{what} must be a tuple of {len(shape.elements)}: {wanted}")
        parts = enumerate(zip(value, shape.elements, strict=True))
        return tuple(check_value(*part, f"element {index} of {what}") for index, part in parts)
    if not shape.is_array:
        raise UnsupportedError(f"{what} has the type {wanted}, which NumPy cannot hold")
    try:
        array = _as_array(value, shape.element_type)
    except (ValueError, TypeError, OverflowError) as error:
        raise HloError(f"{what} must be {wanted}: {error}") from None
    if array.dtype.name != shape.element_type.numpy_name or not _fits(array.shape, shape):
        expected = f"{wanted} (NumPy's {shape.element_type.numpy_name})"
        raise HloError(f"{what} must be {expected}, not {array.dtype.name}{list(array.shape)}")
    return array.astype(shape.element_type.dtype, copy=False)  # to this machine's byte order


def _as_array(value: Any, element_type: ElementType) -> Array:
    is_inexact = element_type.is_float or element_type.is_complex
    adapts = {int: element_type is not PRED, float: is_inexact, complex: element_type.is_complex}
    return np.asarray(value, element_type.dtype if adapts.get(type(value)) else None)


def _fits(dims: tuple[int, ...], shape: Shape) -> bool:
    if not shape.dynamic or len(dims) != shape.rank:
        return dims == shape.dims
    return all(
        (size <= bound or bound == UNBOUNDED) if is_dynamic else size == bound
        for size, bound, is_dynamic in zip(dims, shape.dims, shape.dynamic, strict=True)
    )


def random_arguments(
    module: Module, seed: int = 0, special: bool = False, limits: Limits = DEFAULT_LIMITS
) -> list[Value]:
    """Normal floats, and integers from 0 to 4 so that indices are mostly in range.

    `special` turns a quarter of the elements into NaN, infinities, signed zeros and the ends of
    integer types.
    """
    total = 0
    for parameter in module.entry.parameters:
        total += parameter.shape.byte_size
        limits.require_bytes(total, parameter)
    random = np.random.default_rng(seed)
    return [
        build_value(parameter.shape, lambda shape: random_array(shape, random, special))
        for parameter in module.entry.parameters
    ]


def random_array(shape: Shape, random: np.random.Generator, special: bool = False) -> Array:
    dims = tuple(_SIZE_OF_UNBOUNDED if size == UNBOUNDED else size for size in shape.dims)
    element_type = shape.element_type
    if element_type.is_complex:
        parts = random_array(Shape(element_type.component, (*dims, 2)), random, special)
        return parts.view(element_type.dtype).reshape(dims)
    with np.errstate(all="ignore"):
        array = convert(_ordinary(element_type, dims, random), element_type)
        if special and element_type is not PRED:
            rare = random.choice(_special(element_type), dims)
            array = np.where(random.random(dims) < _SPECIAL_SHARE, rare, array)
    return array


def _ordinary(
    element_type: ElementType, dims: tuple[int, ...], random: np.random.Generator
) -> Array:
    if element_type.is_float:
        values = random.standard_normal(dims, np.float64 if element_type.bits == 64 else np.float32)
        return np.asarray(np.abs(values) if element_type is ElementType.F8E8M0FNU else values)
    highest = 1 if element_type is PRED else integer_range(element_type)[1]
    return np.asarray(random.integers(min(highest, _LARGEST_INTEGER) + 1, size=dims, dtype=np.int8))


def _special(element_type: ElementType) -> Array:
    if element_type.is_float:
        return convert(np.array([np.nan, np.inf, -np.inf, 0.0, -0.0]), element_type)
    low, high = integer_range(element_type)
    return np.array([low, high, 0, -1 if low else high], element_type.dtype)
