"""Modules in dump files, read only when they are needed."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from hloopt.dumping.constants import StoredConstants
from hloopt.ir import HloError, Module
from hloopt.ir.instruction import next_id
from hloopt.text import parse
from hloopt.trace import Contents

_INSTRUCTION_LINE = re.compile(r"\n[ \t]++(?:ROOT )?%?[\w.-]++ = ")
_SIGNATURE = re.compile(r"entry_computation_layout=\{(.*?)\}(?:, [a-z_]+=|$)")
_DIMENSIONS = re.compile(r"\[([\d,?]*)\]")
_METADATA = re.compile(r', metadata=\{(?:[^}"]++|"(?:[^"\\]++|\\.)*+")*+\}')
_TAIL_BYTES = 16


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise HloError(f"cannot read {path}: {error.strerror}") from None


def read_header(path: Path) -> str:
    """Its `HloModule` line, or nothing if it cannot be read."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.readline()
    except OSError:
        return ""


def without_metadata(text: str) -> str:
    return _METADATA.sub("", text)


def signature_sizes(header: str) -> list[str]:
    """The dimensions of each argument and result in an `HloModule` line, if it has them."""
    found = _SIGNATURE.search(header)
    return _DIMENSIONS.findall(found[1].replace("<=", "")) if found else []


def contents_of(
    path: Path,
    constants: StoredConstants | None = None,
    id_of: Callable[[str, str], int] | None = None,
    complete: Callable[[Module], None] | None = None,
) -> Contents:
    """`id_of` is as for `Module.renumber`; by default the file has ids of its own.

    `complete` adds to the module what the dump's other files tell of it.
    """
    own_ids: dict[tuple[str, str], int] = defaultdict(next_id)

    def load() -> Module:
        text = read_text(path)
        if "\nENTRY " not in text:
            raise HloError(f"{path} is cut short: it has no ENTRY computation")
        module = parse(text, name=str(path))
        if constants:
            constants.restore(module, path)
        if complete:
            complete(module)
        return module.renumber(id_of or (lambda *place: own_ids[place]))

    return Contents(load, lambda: len(_INSTRUCTION_LINE.findall(read_text(path))))


def is_whole(path: Path) -> bool:
    """Whether XLA finished writing it. Only a file with an odd ending is read to find out."""
    try:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
            return file.read().rstrip().endswith(b"\n}") or bool(contents_of(path).module)
    except (OSError, HloError):
        return False
