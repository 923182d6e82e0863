"""Each module of a folder, set against the earlier ones of its name."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hloopt.analysis.cost import first_few
from hloopt.dumping import names
from hloopt.dumping.folder import DumpedModule, require_modules
from hloopt.dumping.outline import program_digest, read_outline
from hloopt.dumping.stage_files import contents_of, is_whole, read_text
from hloopt.ir import Frame, HloError, Module
from hloopt.ir.garbage import collection_paused
from hloopt.ir.user_code import user_frame
from hloopt.tools.recompiles.body import body_differences
from hloopt.tools.recompiles.causes import Cause, Difference, differences_text
from hloopt.tools.recompiles.interface import Interface, argument_differences, result_differences

_DEVICE = re.compile(r"replica_device_ids: (\d+)")
_ELIDED = "constant({...})"


class ListedModule(NamedTuple):
    """One compilation. `differences` are from `previous`, the last module of that name.

    Where an earlier one than that had the same arguments, they do not explain the compilation:
    `twin` is that module, and `twin_differences` do. `traced_at` is the line that called the
    function when JAX traced it. `error` is why the module could not be read.
    """

    id: int
    name: str
    stages: int
    file_bytes: int
    signature: str | None = None
    traced_at: Frame | None = None
    previous: int | None = None
    differences: Sequence[Difference] = ()
    twin: int | None = None
    twin_differences: Sequence[Difference] = ()
    error: str | None = None

    @property
    def causes(self) -> list[Cause]:
        """Why JAX compiled it again."""
        return list(dict.fromkeys(each.cause for each in self.twin_differences or self.differences))

    @property
    def change(self) -> str | None:
        text = differences_text(self.differences)
        if self.twin is not None:
            twin = differences_text(self.twin_differences)
            return (
                f"{text}. But module {self.twin} had the same arguments. Compared with that: {twin}"
            )
        return text or None

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "signature": self.signature,
            "change": self.change,
            "causes": self.causes,
            "previous": self.previous,
            "same_arguments_as": self.twin,
            "traced_at": self.traced_at and str(self.traced_at),
            "stages": self.stages,
            "error": self.error,
        }


def list_compilations(folder: Path, wanted: str | None = None) -> list[ListedModule]:
    """In order of their numbers. Bodies are parsed only where the arguments explain nothing."""
    by_name: dict[str, list[DumpedModule]] = defaultdict(list)
    for dumped in require_modules(folder, wanted):
        by_name[dumped.name.name].append(dumped)
    rows = [row for namesakes in by_name.values() for row in _rows(namesakes)]
    return sorted(rows, key=lambda row: row.id)


class _Compilation:
    """A module's first file, read as far as is needed."""

    def __init__(self, dumped: DumpedModule) -> None:
        self.dumped, self.id, self.file = dumped, dumped.name.id, dumped.first_file
        if not is_whole(self.file):
            raise HloError(f"{self.file.name} is cut short or unreadable")
        outline = read_outline(self.file)
        self.interface = Interface.of(outline)
        self.traced_at = _call_site(outline)

    @cached_property
    def digest(self) -> bytes:
        return program_digest(self.file)

    @cached_property
    def module(self) -> Module:
        return contents_of(self.file).module

    def release(self) -> None:
        vars(self).pop("module", None)


def _rows(namesakes: Sequence[DumpedModule]) -> Iterator[ListedModule]:
    previous: _Compilation | None = None
    latest: dict[Hashable, _Compilation] = {}
    by_program: dict[tuple[Hashable, bytes], _Compilation] = {}
    for dumped in namesakes:
        row = ListedModule(dumped.name.id, dumped.name.name, len(dumped.stages), dumped.size)
        try:
            this = _Compilation(dumped)
            row = row._replace(signature=this.interface.signature, traced_at=this.traced_at)
            twin = latest.get(call := this.interface.call)
            if twin:
                by_program[call, twin.digest] = twin
                twin = by_program.get((call, this.digest), twin)
            if previous:
                row = row._replace(previous=previous.id, differences=_differences(previous, this))
                previous.release()
            if twin and twin is not previous:
                row = row._replace(twin=twin.id, twin_differences=_differences(twin, this))
                twin.release()
            previous = latest[call] = this
        except HloError as error:
            row = row._replace(error=str(error))
        yield row


def _differences(old: _Compilation, new: _Compilation) -> list[Difference]:
    if differences := argument_differences(old.interface, new.interface):
        return differences
    if not (old.dumped.before and new.dumped.before) and old.digest != new.digest:
        return [Difference(Cause.UNSEEN, "the dump lacks the programs before optimizations")]
    differences += result_differences(old.interface, new.interface)
    if old.digest != new.digest:
        is_resized = any(each.cause is Cause.SHAPE for each in differences)
        with collection_paused():
            differences += body_differences(old.module, new.module, is_resized)
    differences += _option_differences(old.dumped, new.dumped)
    if differences:
        return differences
    text = "the same program"
    if scalars := [each.name for each in new.interface.inputs if each.shape.is_scalar]:
        text += f" (a weak type of {first_few(scalars)} would not show)"
    if _ELIDED not in read_text(new.file):
        return [Difference(Cause.NOTHING, text)]
    unseen = "large constants may differ: the dump has no values for them"
    return [Difference(Cause.NOTHING, text), Difference(Cause.UNSEEN, unseen)]


def _option_differences(old: DumpedModule, new: DumpedModule) -> Iterator[Difference]:
    if old.results and new.results and old.results.keys() != new.results.keys():
        yield Difference(Cause.OPTIONS, "another platform")
        return
    if flags := sorted({line.partition(":")[0].strip() for line in _flags(old) ^ _flags(new)}):
        yield Difference(Cause.OPTIONS, f"options: {first_few(flags)}")
    was, now = _devices(old), _devices(new)
    if was and now and was != now:
        yield Difference(Cause.SHARDING, f"device {first_few(was)} -> {first_few(now)}")


def _flags(dumped: DumpedModule) -> set[str]:
    """The lines of its options, but for those that only concern dumping and logging."""
    file = dumped.others.get(names.DEBUG_OPTIONS)
    lines = read_text(file).splitlines() if file else []
    return {line for line in lines if "xla_dump" not in line and "logging" not in line}


def _devices(dumped: DumpedModule) -> list[str]:
    file = dumped.first_file.with_name(dumped.name.prefix) / names.COMPILE_OPTIONS
    return _DEVICE.findall(read_text(file)) if file.is_file() else []


def _call_site(outline: Module) -> Frame | None:
    """The user's innermost frame outside the function that the module is named after."""
    stack = outline.call_stack(outline.entry.root)
    function = outline.name.partition("_")[2].strip("_")
    inside = [
        at
        for at, frame in enumerate(stack)
        if frame.function.split(".")[-1].strip("<>_") == function
    ]
    return user_frame(stack[max(inside, default=-1) + 1 :])
