"""A report as a table of text, which the command line, the TUI and pages each draw in their way."""

import linecache
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from hloopt.ir import Frame, Instruction

NO_LINES = (
    "the module has no source lines: JAX leaves them out of some exports, and PyTorch/XLA writes "
    "them only under XLA_HLO_DEBUG=1"
)
NO_LINE = "(no line)"


class Column(NamedTuple):
    heading: str
    kind: Literal["number", "line", "name", "text"] = "text"

    @property
    def alignment(self) -> str:
        return ">" if self.kind == "number" else "<"


class TableRow(NamedTuple):
    """A row's cells, the instructions that it stands for, and a sentence to show below it."""

    cells: Sequence[str]
    ops: Sequence[Instruction] = ()
    remark: str | None = None


class Table(NamedTuple):
    """`notes` say what the figures assume or leave out."""

    headline: str
    columns: Sequence[Column]
    rows: Sequence[TableRow]
    notes: Sequence[str] = ()

    def without_empty_columns(self) -> "Table":
        kept = [at for at in range(len(self.columns)) if any(row.cells[at] for row in self.rows)]
        rows = [row._replace(cells=[row.cells[at] for at in kept]) for row in self.rows]
        return self._replace(columns=[self.columns[at] for at in kept], rows=rows)


def line_shortener(lines: Iterable[str | None]) -> Callable[[str | None], str]:
    """A function that drops a `file:line`'s folders, but for those that tell its files apart."""
    files = {_file_of(line) for line in lines if line}
    paths = {file: file.replace("\\", "/").split("/") for file in files}
    short: dict[str, str] = {}
    for depth in range(1, max(map(len, paths.values()), default=0) + 1):
        tails = {file: "/".join(parts[-depth:]) for file, parts in paths.items()}
        counts = Counter(tails.values())
        short = {file: tail for file, tail in tails.items() if counts[tail] == 1} | short

    def shorten(line: str | None) -> str:
        if line is None:
            return NO_LINE
        file = _file_of(line)
        return short.get(file, file) + line.removeprefix(file)

    return shorten


def _file_of(line: str) -> str:
    return line.rpartition(":")[0] or line


def percent(part: float, whole: float) -> str:
    """Only nothing is 0%, and only all is 100%."""
    share = part / whole if whole else 0
    if 0.995 <= share < 1 and not math.isclose(share, 1):
        return ">99%"
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def code_at(frame: Frame | None) -> str:
    """The line itself, where the program is on this machine."""
    with suppress(OSError, ValueError):
        if frame and frame.file.endswith(".py") and Path(frame.file).is_file():
            return linecache.getline(frame.file, frame.line).strip()
    return ""
