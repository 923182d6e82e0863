"""A module's arguments from files and literals, and its results into a file."""

import gzip
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from hloopt.driver.saving import Destination, is_same_file, save
from hloopt.evaluate import Value, literal_value
from hloopt.evaluate.values import convert, leaves, type_of, widen, working_type
from hloopt.ir import Array, ElementType, HloError, Instruction, Module, Shape
from hloopt.text import parse_literal
from hloopt.tools.arguments import argument_name

_Path: TypeAlias = tuple[str, ...]


def read_arguments(module: Module, inputs: Sequence[str], whole: Sequence[Shape]) -> list[Any]:
    """Each input is a .npz file, a .npy file or an HLO literal; together they fill the parameters,
    whose `whole` shapes are those that a caller sees.

    Arrays go in order, a tuple parameter taking one for each of its own. Arrays whose keys
    name the parameters may come in any order.
    """
    parameters = module.entry.parameters
    arrays: list[tuple[str, Array]] = []
    for text in inputs:
        if text.lower().endswith((".npz", ".npy")) or "[" not in text:
            arrays += _load(text).items()
        else:
            arrays += (("", array) for array in leaves(literal_value(parse_literal(text))))
    wanted = [leaf for shape in whole for _, leaf in shape.leaves() if leaf.is_array]
    if len(arrays) != len(wanted):
        shapes = ", ".join(shape.text_without_layout for shape in wanted)
        raise HloError(f"{module.name} takes {len(wanted)} arrays ({shapes}), not {len(arrays)}")
    is_flat = len(arrays) == len(parameters)
    remaining = iter(_in_order(arrays, parameters) if is_flat else [array for _, array in arrays])
    return [_fill(shape, remaining) for shape in whole]


def _load(path: str) -> dict[str, Array]:
    try:
        with gzip.open(path) if path.lower().endswith(".gz") else open(path, "rb") as file:
            loaded = np.load(file)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib raise a dozen kinds for a damaged file
        raise HloError(f"{path} is not a .npz or .npy file of plain arrays") from error


def _in_order(
    arrays: Sequence[tuple[str, Array]], parameters: Sequence[Instruction]
) -> list[Array]:
    """One array for each parameter: by their keys if each key names one, else as they come."""
    places = _places_by_path(parameters)
    named = [places.get(_path(key), []) for key, _ in arrays]
    if sorted(named) == [[place] for place in range(len(parameters))]:
        by_place = {place: array for (place,), (_, array) in zip(named, arrays, strict=True)}
        return [by_place[place] for place in sorted(by_place)]
    for place, ((key, _), own) in enumerate(zip(arrays, named, strict=True)):
        # With one key misspelt, the others would silently go by their order.
        if own and place not in own:
            names = [argument_name(each) for each in parameters]
            raise HloError(
                f"the array '{key}' would fill the parameter {names[place]}; give the arrays in "
                f"order, or give each the key of its parameter: {', '.join(names)}"
            )
    return [array for _, array in arrays]


def _places_by_path(parameters: Sequence[Instruction]) -> dict[_Path, list[int]]:
    """The parameters that each key may mean. A whole name wins over the end of another.

    `%x.1` answers to `x` too, and JAX's `params['mlp']['w']` to `mlp/w` and `w`.
    """
    exact: dict[_Path, list[int]] = {}
    whole, ends = defaultdict[_Path, list[int]](list), defaultdict[_Path, list[int]](list)
    for place, parameter in enumerate(parameters):
        exact[_path(parameter.name)] = [place]
        path = _path(argument_name(parameter))
        for name in {_path(parameter.name)[:1], path}:
            whole[name].append(place)
        for start in range(1, len(path)):
            if not path[start].isdecimal():  # a key such as `0` only counts the arrays
                ends[path[start:]].append(place)
    return {**ends, **whole, **exact}


def _path(name: str) -> _Path:
    return tuple(re.findall(r"[\w-]+", name))


def _fill(shape: Shape, arrays: Iterator[Array]) -> Any:
    if shape.is_tuple:
        return tuple(_fill(element, arrays) for element in shape.elements)
    if not shape.is_array:
        return None
    array, wanted = next(arrays), shape.element_type
    if array.dtype.type is np.void and array.itemsize == wanted.byte_size:
        return array.view(wanted.dtype)  # as NumPy itself saves the types of ml_dtypes
    if _is_numpys(wanted) or array.dtype != working_type(wanted).dtype:
        return array
    with np.errstate(all="ignore"):
        narrow = convert(array, wanted)
    if not np.array_equal(widen(narrow), array, equal_nan=True):
        raise HloError(
            f"the {array.dtype} array for a {shape.text_without_layout} has values that {wanted} "
            f"cannot hold; round them first, with astype(ml_dtypes.{wanted.numpy_name})"
        )
    return narrow


def _is_numpys(element_type: ElementType) -> bool:
    return hasattr(np, element_type.numpy_name)


def require_not_read(output: Destination, sources: Iterable[str]) -> None:
    """Refuse an output that is one of the files that the command reads."""
    if any(is_same_file(output, source) for source in sources):
        raise HloError(f"-o names the input {output}, which would be lost")


def save_results(path: Destination, results: Value) -> None:
    """As arr_0, arr_1, ..., with nested tuples flattened.

    A type that NumPy lacks is saved as float32, int8 or uint8, which hold its values exactly.
    """
    content = io.BytesIO()
    np.savez(content, *(x if _is_numpys(type_of(x)) else widen(x) for x in leaves(results)))
    save(content.getvalue(), path)
