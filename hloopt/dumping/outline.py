"""What a dumped module takes and gives, read without parsing its body."""

import hashlib
import re
from pathlib import Path

from hloopt.dumping.stage_files import contents_of, read_text, without_metadata
from hloopt.ir import Module
from hloopt.text import parse

_ENTRY = "\nENTRY "
_COMPUTATION = re.compile(r"\n[^\s\d][^\n]* \{\r?\n")
_PARAMETER = re.compile(r'\n +(?:ROOT )?(%?[\w.-]++ = [^"\n]*? parameter\(\d[^\n]*+)')
_FRAME = re.compile(r"stack_frame_id=\d+")


def read_outline(path: Path) -> Module:
    """A module with the file's header, stack frames and entry parameters, and no work.

    `config.entry_computation_layout` has its result. Its root has the call stack of the last
    instruction of the entry that has one.
    """
    text = read_text(path)
    head, body = _split(text)
    if "entry_computation_layout=" not in head or _ENTRY not in body:
        whole = contents_of(path).module.copy()
        whole.configure(entry_computation_layout=whole.signature)
        return whole
    entry = body[body.index(_ENTRY) :].partition("\n}")[0]
    frame = _FRAME.match(entry, max(entry.rfind("stack_frame_id="), 0))
    root = "ROOT %outline.root = () tuple()" + (f", metadata={{{frame[0]}}}" if frame else "")
    lines = [head, "ENTRY %outline {", *_PARAMETER.findall(entry), root, "}"]
    return parse("\n".join(lines), name=f"{path} (its header and parameters)")


def program_digest(path: Path) -> bytes:
    """A hash that is equal for files whose texts differ only in source locations and op names."""
    head, body = _split(read_text(path))
    program = head.partition("\n")[0] + without_metadata(body)
    return hashlib.blake2b(program.encode(errors="surrogateescape")).digest()


def _split(text: str) -> tuple[str, str]:
    """The header with its tables, and the computations."""
    start = found.start() if (found := _COMPUTATION.search(text)) else len(text)
    return text[:start], text[start:]
