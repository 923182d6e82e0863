"""Calling jaxlib in a child process, and the text to hand to XLA there."""

import importlib.util
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from hloopt import ops
from hloopt.ir import HloError, Module, UnsupportedError
from hloopt.ir.wording import installing
from hloopt.runtime.child import run_in_child

T = TypeVar("T")

_FATAL_LOG_LINE = re.compile(r"^F\d{4} [^\]]*\] (.*)", re.MULTILINE)
_REJECTED_FLAG = re.compile(
    r"(Unknown flags? in XLA_FLAGS|Couldn't interpret value|Flag parsing failed|Illegal value).*"
)
_CONSTANT_VALUES = re.compile(r' constant\([^"\n]*')
_NEGATIVE_ZERO = re.compile(r"(?<=[({ ])-0(?=[,)} ])")
_TOTAL_ORDER = re.compile(r"(\), direction=\w\w, )order=TOTAL\b")
_LONGEST_REASON = 2000


def require_extra(purpose: str) -> None:
    if importlib.util.find_spec("jaxlib") is None:
        raise UnsupportedError(f"{purpose} needs JAX; {installing('xla')}")
    if importlib.util.find_spec("jaxlib._hlo") is None:
        raise UnsupportedError(f"{purpose} needs a newer JAX; {installing('xla')}")


def in_child(
    purpose: str,
    function: Callable[..., T],
    *arguments: Any,
    environment: Mapping[str, str] | None = None,
) -> T:
    """The result of a module-level function, whose arguments and result can be pickled.

    An exception or a crash becomes an `HloError` that starts with `purpose`: "reading x.pb".
    """
    require_extra(purpose)
    # The user's XLA_FLAGS are meant for hloopt, and XLA aborts on unknown ones.
    child = run_in_child(function, *arguments, environment={"XLA_FLAGS": "", **(environment or {})})
    if child.status:
        if rejected := _REJECTED_FLAG.search(child.err):
            raise HloError(f"XLA rejects a flag: {rejected[0].strip()[:_LONGEST_REASON]}")
        fatal, last_line = _FATAL_LOG_LINE.search(child.err), child.err.strip().rpartition("\n")[2]
        reason = fatal[1] if fatal else last_line or f"status {child.status}"
        raise HloError(f"{purpose}: XLA crashed: {reason[:_LONGEST_REASON]}")
    if child.failure:
        raise HloError(f"{purpose}: {child.failure[:_LONGEST_REASON]}")
    result: T = child.value
    return result


def flags_text(flags: Iterable[str]) -> str:
    """As a value of XLA_FLAGS, in which only quotes keep a space inside a flag."""

    def quoted(flag: str) -> str:
        name, equals, value = flag.partition("=")
        escaped = re.sub(r'["\\]', r"\\\g<0>", value)
        return f'{name}="{escaped}"' if equals else name

    return " ".join(map(quoted, flags))


def text_for_xla(module: Module) -> str:
    """Text from which XLA's parser gets the same module.

    It would invent the values of an elided constant, and read `-0` as the integer 0. Older XLA
    knows a compare's total order only as a `type`, which newer XLA still reads.
    """
    for op in module.instructions():
        if isinstance(op, ops.Constant) and op.literal.is_elided:
            message = f"the values of %{op.name} are elided, and XLA would make some up"
            raise HloError(f"{message}; dump again with --xla_dump_large_constants", op.location)
    text = _TOTAL_ORDER.sub(r"\1type=TOTALORDER", module.to_text())
    return _CONSTANT_VALUES.sub(lambda found: _NEGATIVE_ZERO.sub("-0.0", found[0]), text)
