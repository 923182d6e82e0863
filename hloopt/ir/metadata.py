"""Where an instruction came from in the user's program."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple

_FIELD = re.compile(r'(\w+)=("(?:[^"\\]++|\\.)*+"|\{[^}]*\}|[^\s,]+)')
_ESCAPES = {
    **{byte: f"\\{byte:03o}" for byte in range(256) if not 32 <= byte < 127},
    **{ord(raw): f"\\{code}" for raw, code in zip("\n\r\t\"'\\", "nrt\"'\\", strict=True)},
}


def quote(text: str) -> str:
    """`text` as XLA writes a string: in quotes, its UTF-8 bytes escaped as in C."""
    raw = text.encode(errors="surrogateescape")
    return f'"{raw.decode("latin-1").translate(_ESCAPES)}"'


def unquote(quoted: str) -> str:
    """The inverse of `quote`. Bytes that are not UTF-8 survive as surrogates."""
    if "\\" not in quoted:
        return quoted[1:-1]
    raw = codecs.escape_decode(quoted[1:-1].encode(errors="surrogateescape"))[0]
    return raw.decode(errors="surrogateescape")


@lru_cache(maxsize=1 << 14)  # each stage of a dump repeats the same few
def _fields(text: str) -> Mapping[str, str]:
    found = _FIELD.findall(text)
    return MappingProxyType({name: unquote(x) if x[0] == '"' else x for name, x in found})


class Metadata(NamedTuple):
    """The text between the braces of `metadata={...}`, in XLA's form, decoded on demand."""

    text: str

    @property
    def fields(self) -> Mapping[str, str]:
        """Each field's text by its name, without quotes."""
        return _fields(self.text)

    @property
    def op_name(self) -> str:
        """The framework's name for the op, such as `jit(f)/sin`; empty if it has none."""
        return self.fields.get("op_name", "")


class Frame(NamedTuple):
    """One level of a Python call stack."""

    file: str
    line: int
    function: str = ""
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class FileLocation(NamedTuple):
    file_name_id: int
    function_name_id: int
    line: int
    end_line: int
    column: int
    end_column: int


class StackFrame(NamedTuple):
    """A row of the table of frames. `parent_frame_id` is the real id, 0 for none; the text has it
    plus 1."""

    file_location_id: int
    parent_frame_id: int


@dataclass(frozen=True)
class StackFrames:
    """A module's four tables of source locations, each keyed by id."""

    file_names: Mapping[int, str] = field(default_factory=dict)
    function_names: Mapping[int, str] = field(default_factory=dict)
    file_locations: Mapping[int, FileLocation] = field(default_factory=dict)
    frames: Mapping[int, StackFrame] = field(default_factory=dict)

    def call_stack(self, metadata: Metadata | None) -> list[Frame]:
        """The stack that `metadata` names, innermost first. Real tables lack some ids."""
        fields: Mapping[str, str] = metadata.fields if metadata else {}
        frame_id = int(fields.get("stack_frame_id", 0))
        stack: dict[int, Frame] = {}
        while frame_id not in stack and (frame := self.frames.get(frame_id)):
            if (at := self.file_locations.get(frame.file_location_id)) is None:
                break
            file = self.file_names.get(at.file_name_id, "")
            function = self.function_names.get(at.function_name_id, "")
            stack[frame_id] = Frame(file, at.line, function, at.column)
            frame_id = frame.parent_frame_id
        # PyTorch/XLA writes a line of -1 where it had no Python frames.
        if not stack and "source_file" in fields and fields.get("source_line") != "-1":
            return [Frame(fields["source_file"], int(fields.get("source_line", 0)))]
        return list(stack.values())
