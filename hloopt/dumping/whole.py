"""The whole shapes of a dump's partitioned stages, and their result's sharding.

XLA's text has neither, but the last stage before its partitioner does.
"""

import bisect
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hloopt.dumping.stage_files import contents_of, read_text
from hloopt.ir import HloError, Module

if TYPE_CHECKING:
    from hloopt.analysis import Partitioning

_ENTRY_NAME = re.compile(r"\nENTRY (\S*)")


class WholeInterface:
    """Reads that stage once, when the first partitioned one is loaded."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files
        self._found: Partitioning | None = None

    def restore(self, module: Module) -> None:
        if module.config.num_partitions == 1:
            return
        from hloopt.analysis import is_partitioned, partitioning_between, partitioning_of

        if not is_partitioned(module):
            return
        with suppress(HloError):  # a damaged file must not take the later stages with it
            if self._found is None:
                is_recorded = (stated := partitioning_of(module)) and stated.is_recorded
                if not is_recorded and (whole := self._last_whole()):
                    self._found = partitioning_between(whole, module)
            if self._found:
                self._found.imply(module)
                module.journal.take()

    def _last_whole(self) -> Module | None:
        count = bisect.bisect_left(self._files, True, key=_is_partitioned)
        return contents_of(self._files[count - 1]).module if count else None


def _is_partitioned(path: Path) -> bool:
    from hloopt.analysis import PARTITIONED_MARK

    return any(PARTITIONED_MARK in name for name in _ENTRY_NAME.findall(read_text(path)))
