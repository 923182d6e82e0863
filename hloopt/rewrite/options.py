"""Pass options: the keyword-only parameters of a pass or a rule."""

import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from hloopt.ir import ElementType, HloError
from hloopt.ir.element_type import ELEMENT_TYPES


class Option(NamedTuple):
    name: str
    type: Any
    default: Any

    @property
    def choices(self) -> dict[str, Any]:
        """The spellings it takes, if it takes only some."""
        if self.type is bool:
            return {"true": True, "false": False}
        if self.type is ElementType:
            return ELEMENT_TYPES
        if typing.get_origin(self.type) is typing.Literal:
            return {str(choice): choice for choice in typing.get_args(self.type)}
        return {}

    @property
    def type_name(self) -> str:
        if self.type is ElementType:
            return "an element type"
        return " or ".join(self.choices) or str(self.type.__name__)

    def read(self, text: str) -> Any:
        if self.default is None and text.lower() == "none":
            return None
        try:
            if choices := self.choices:
                return choices[text if text in choices else text.lower()]
            return self.type(json.loads(text) if text.startswith('"') else text)
        except (KeyError, ValueError):
            raise HloError(f"option {self.name} takes {self.type_name}, not '{text}'") from None


SHORTCUTS = Option("shortcuts", bool, True)
"""The option of every pass that can change a value by more than rounding."""


def spell(value: Any) -> str:
    """An option's value as `Option.read` takes it: in quotes, if a pipeline's text needs them."""
    if isinstance(value, str) and re.search(r'^$|[\s,{}"]', value):
        return json.dumps(value, ensure_ascii=False)
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def bind(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    """`function`, given those of the options that are its own."""
    own = {name: options[name] for name in option_names(function) if name in options}
    return partial(function, **own) if own else function


def option_names(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(getattr(function, "__kwdefaults__", None) or ())


@lru_cache(maxsize=1024)
def options_of(function: Callable[..., Any]) -> Mapping[str, Option]:
    """Its keyword-only parameters that have a default, typed by annotation or by that default."""
    if not (names := option_names(function)):
        return {}
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name: _option(parameters[name]) for name in names}


def _option(parameter: inspect.Parameter) -> Option:
    kind = parameter.annotation
    if kind is inspect.Parameter.empty:
        kind = str if parameter.default is None else type(parameter.default)
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        kind = next(member for member in typing.get_args(kind) if member is not type(None))
    return Option(parameter.name, kind, parameter.default)
