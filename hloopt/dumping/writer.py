"""Writing a Trace as a folder of files with XLA's names."""

import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from hloopt.dumping import names
from hloopt.dumping.constants import ConstantStore
from hloopt.dumping.debug_options import format_options
from hloopt.dumping.folder import choose_module
from hloopt.dumping.record import write_record
from hloopt.dumping.stage_files import contents_of, read_text
from hloopt.ir import HloError, HloWarning, Module
from hloopt.text.writing import require_writable_folder, write_whole
from hloopt.trace import Contents, Scope, Trace

CHANGING_PASSES = ".*"
"""As in XLA, this very pattern leaves out the passes that changed nothing; `.+` does not."""
_LARGE_CONSTANT = re.compile(r" constant\((?:\(|\{[{ /*=i\d]*\(|\{(?:[^,)]*+,){10})")
_PRINTED = (".txt", ".dot", ".html", ".ll", ".ptx", ".s", names.DEBUG_OPTIONS)

Store = Callable[[Path, str | bytes], None]


@dataclass(frozen=True)
class DumpOptions:
    """What a dump holds. A stage is written when `pass_pattern` is found in the name of its pass or
    of the next, and `pipeline_pattern` in that of its pipeline.

    Each stage is also drawn in each of `picture_formats`, and converted by `to_proto`. With
    `large_constants` each file holds the values of its own; otherwise they are stored once, beside
    the files. `flags` are those of XLA's that were set.
    """

    pass_pattern: str | None = CHANGING_PASSES
    pipeline_pattern: str = ""
    module_pattern: str = ""
    large_constants: bool = False
    compact_gte: bool = False
    metadata: bool = True
    platform: str = ""
    picture_formats: tuple[str, ...] = ()
    to_proto: Callable[[Module], bytes] | None = None
    flags: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for pattern in self.pass_pattern, self.pipeline_pattern, self.module_pattern:
            try:
                re.compile(pattern or "")
            except (re.error, OverflowError) as error:
                raise HloError(f"'{pattern}' is no regular expression: {error}") from None

    def wants_module(self, name: str) -> bool:
        return bool(re.search(self.module_pattern, name))


def write_dump(trace: Trace, folder: Path, options: DumpOptions) -> list[Path]:
    """Write the trace under a module number that the folder does not have yet."""
    with _claim_prefix(folder, trace[0].contents.snapshot.name) as prefix:
        return _store_files(trace, _ModuleFiles(folder / prefix, options, write_whole))


def print_dump(trace: Trace, stream: TextIO, options: DumpOptions) -> None:
    """Print each text file between two lines that name it, as XLA's `--xla_dump_to=-`."""

    def store(path: Path, content: str | bytes) -> None:
        if path.name.endswith(_PRINTED):
            text = content if isinstance(content, str) else content.decode(errors="surrogateescape")
            stream.write(f"*** Begin {path.name} ***\n{text}\n*** End {path.name} ***\n")

    stem = Path(f"module_0000.{names.safe(trace[0].contents.snapshot.name)}")
    _store_files(trace, _ModuleFiles(stem, options, store))


class _ModuleFiles:
    """The files of one module, as they are written."""

    def __init__(self, stem: Path, options: DumpOptions, store: Store) -> None:
        self._stem = stem
        self._store = store
        self._constants = ConstantStore()
        self.options = options
        self.written: list[Path] = []

    def write(self, suffix: str, content: str | bytes) -> str:
        self.written.append(self._stem.with_name(f"{self._stem.name}.{suffix}"))
        self._store(self.written[-1], content)
        return self.written[-1].name

    def write_module(self, module: Module, suffixes: Sequence[str]) -> list[str]:
        """The same text under each suffix, with its large constants set aside."""
        options = self.options
        text = module.to_text(
            options.large_constants, metadata=options.metadata, compact_gte=options.compact_gte
        )
        if not options.large_constants:
            self._constants.add(module, suffixes)
        return [self.write(suffix, text) for suffix in suffixes]

    def write_constants(self) -> None:
        if archive := self._constants.archive():
            self.write(names.CONSTANTS, archive)


def _store_files(trace: Trace, files: _ModuleFiles) -> list[Path]:
    if trace.folder:
        _copy_files(trace.folder, files)
    else:
        _make_files(trace, files)
    return files.written


def _make_files(trace: Trace, files: _ModuleFiles) -> None:
    stage_files: dict[Contents, str] = {}
    for contents, group in itertools.groupby(_plan(trace, files.options), key=lambda x: x[1]):
        module, suffixes = contents.module, [suffix for suffix, _ in group]
        stage_files.setdefault(contents, files.write_module(module, suffixes)[0])
        for ending, content in _other_forms(module, files.options):
            for suffix in suffixes:
                files.write(suffix.removesuffix("txt") + ending, content)
    files.write_constants()
    files.write(names.DEBUG_OPTIONS, format_options(files.options.flags))
    outputs = [files.write(output.suffix.lstrip("."), output.text) for output in trace.outputs]
    files.write(names.RECORD, write_record(trace, stage_files, outputs))


def _other_forms(module: Module, options: DumpOptions) -> Iterator[tuple[str, bytes]]:
    from hloopt.export import draw  # most users of this package only read or write one file

    for format in options.picture_formats:
        yield format, draw(module, format)
    if options.to_proto:
        try:
            yield "hlo.pb", options.to_proto(module)
        except HloError as error:
            warnings.warn(f"a stage has no proto: {error.message}", HloWarning, stacklevel=1)


def _copy_files(source: Path, files: _ModuleFiles) -> None:
    """XLA's own files are worth more than a reprint, unless each repeats a large constant."""
    dumped = choose_module(source, None)
    for suffix, path in dumped.hlo_files.items():
        if not files.options.large_constants and (module := _with_large_constants(path)):
            files.write_module(module, [suffix])
        else:
            files.write(suffix, path.read_bytes())
    files.write_constants()
    for suffix, path in dumped.others.items():
        files.write(suffix, path.read_bytes())


def _with_large_constants(path: Path) -> Module | None:
    try:
        return contents_of(path).module if _LARGE_CONSTANT.search(read_text(path)) else None
    except HloError:
        return None


@contextmanager
def _claim_prefix(folder: Path, module_name: str) -> Iterator[str]:
    """A module number that no file has and, while this lasts, that no other run can take."""
    require_writable_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        taken = (re.match(r"\.?module_(\d+)\.", path.name) for path in folder.iterdir())
        number = max((int(found[1]) + 1 for found in taken if found), default=0)
        claim = folder / f".module_{number:04}.claimed"
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            continue
        try:
            if not any(folder.glob(f"module_{number:04}.*")):  # a run may have come and gone
                yield f"module_{number:04}.{names.safe(module_name)}"
                return
        finally:
            claim.unlink()


def _plan(trace: Trace, options: DumpOptions) -> Iterator[tuple[str, Contents]]:
    yield names.BEFORE_OPTIMIZATIONS if options.platform else names.BEFORE_PASSES, trace[0].contents
    if options.pass_pattern:
        pattern = re.compile(options.pass_pattern)
        steps = itertools.count()
        for pipeline, after, before, contents, changed in _points(trace):
            is_wanted = pattern.search(after) or pattern.search(before)
            is_wanted = is_wanted and re.search(options.pipeline_pattern, pipeline)
            if is_wanted and (changed or options.pass_pattern != CHANGING_PASSES):
                place = map(names.safe, (pipeline, after, before))
                yield names.StageName(next(steps), *place).suffix, contents
    if not trace[-1].error:
        compiled = f"{options.platform}_after_optimizations.txt"
        yield compiled if options.platform else names.AFTER_PASSES, trace[-1].contents


def _points(trace: Trace) -> Iterator[tuple[str, str, str, Contents, bool]]:
    """Each place where XLA would dump: (pipeline, after, before, module, whether it changed)."""

    def next_step(position: int, path: tuple[Scope, ...]) -> str:
        if position >= len(trace) or trace[position].path[: len(path)] != path:
            return names.PIPELINE_END
        inner = trace[position].path[len(path) :]
        return inner[0].name if inner else trace[position].name

    entered: list[Contents] = []
    for position, stage in enumerate(trace[1:], 1):
        path, start = stage.path, trace[position - 1].contents
        for depth in range(len(entered), len(path)):
            entered.append(start)
            first = next_step(position, path[: depth + 1])
            yield path[depth].name, names.PIPELINE_START, first, start, True
        pipeline = path[-1].name if path else stage.name
        yield pipeline, stage.name, next_step(position + 1, path), stage.contents, stage.changed
        following = trace[position + 1].path if position + 1 < len(trace) else ()
        for depth in reversed(range(len(path))):
            if following[: depth + 1] == path[: depth + 1]:
                break
            changed = entered.pop() is not stage.contents
            repeats = len(following) > depth and following[depth].round > 1
            if depth and not repeats:
                after, before = path[depth].name, next_step(position + 1, path[:depth])
                changed = changed or path[depth].round > 1
                yield path[depth - 1].name, after, before, stage.contents, changed
