"""A dump folder as a Trace."""

import filecmp
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from hloopt.dumping import names
from hloopt.dumping.constants import StoredConstants
from hloopt.dumping.folder import DumpedModule, choose_module
from hloopt.dumping.gaps import find_gaps
from hloopt.dumping.nesting import nest
from hloopt.dumping.outputs import outputs_of
from hloopt.dumping.record import read_record
from hloopt.dumping.replay import with_replays
from hloopt.dumping.reuse import last_run
from hloopt.dumping.stage_files import contents_of, is_whole
from hloopt.dumping.untouched import FileIds, Untouched
from hloopt.dumping.whole import WholeInterface
from hloopt.ir import HloError, HloWarning
from hloopt.trace import INPUT, Contents, Scope, Stage, Trace
from hloopt.trace.summary import RESULT


def open_dump(folder: str | Path, module: str | int | None = None) -> Trace:
    """Open a folder written by XLA's `--xla_dump_to` or by hloopt. Stages are parsed on demand.

    `module` chooses by number or name among the folder's modules; the default is the largest.
    A file that is cut short is left out with a warning. Files of several runs that cannot be told
    apart are refused.
    """
    dumped = last_run(choose_module(Path(folder), module))
    constants = StoredConstants(dumped.others.get(names.CONSTANTS))
    if record := dumped.others.get(names.RECORD):
        try:
            return read_record(record, constants)
        except HloError as error:
            _warn(f"{error}; reading the folder by its file names instead")
    stages = tuple(with_replays(list(_stages(dumped, constants)), dumped))
    if not stages:
        raise HloError(f"every HLO file of {dumped.name.prefix} in {folder} is cut short")
    if dumped.before and dumped.stages and not dumped.after:
        _warn(f"{dumped.name.prefix} has no file after optimizations: its compilation did not end")
    return Trace(stages, tuple(outputs_of(dumped, stages[-1].contents)))


def _stages(dumped: DumpedModule, constants: StoredConstants) -> Iterator[Stage]:
    previous: tuple[Stage, Path] | None = None
    gap = False
    paths = dumped.before, *map(dumped.stages.get, dumped.ordered_stages), dumped.after
    whole = WholeInterface(list(filter(None, paths)))
    ids = cache(FileIds)

    def read(path: Path) -> Contents:
        return contents_of(path, constants, ids(path).id_of, whole.restore)

    for stage, path, is_marker in _files(dumped, read):
        if not is_whole(path):
            _warn(f"{path.name} is cut short or unreadable, and is left out")
            gap = True
            continue
        follows_gap, gap = gap or stage.follows_gap, False
        if previous is None:
            stage = Stage(INPUT, stage.contents)
        elif not (filecmp.cmp(previous[1], path, False) and constants.agree(previous[1], path)):
            left_alone = Untouched(ids(previous[1]), ids(path)).earlier_id
            stage = replace(stage, changed=True, follows_gap=follows_gap, left_alone=left_alone)
        elif is_marker:
            continue
        else:
            stage = replace(stage, contents=previous[0].contents, follows_gap=False)
            path = previous[1]  # the file that its contents come from
        previous = stage, path
        yield stage


def _files(
    dumped: DumpedModule, read: Callable[[Path], Contents]
) -> Iterator[tuple[Stage, Path, bool]]:
    """Each HLO file as a stage, and whether it only marks where a pipeline starts or ends."""
    if dumped.before:
        yield Stage(INPUT, read(dumped.before)), dumped.before, True
    ordered = dumped.ordered_stages
    pipelines = {name.pipeline for name in ordered if name.before}
    paths, gaps = nest(ordered), find_gaps(dumped)
    for at, (name, path, gap) in enumerate(zip(ordered, paths, gaps, strict=False)):
        if name.before is None:
            label, call = name.pipeline, f"{name.pipeline}: {name.after.replace('_', ' ')}"
        elif name.after == names.PIPELINE_START:
            running = "" if gap else _pass_around(at, ordered, paths)
            is_known = running and running not in pipelines
            label = running if is_known else f"before {name.pipeline}"
            call = f"{running}: before {name.pipeline}" if is_known else label
        else:
            label = call = name.after
        is_marker = name.after == names.PIPELINE_START or name.after in pipelines
        file = dumped.stages[name]
        yield Stage(label, read(file), path, call=call, follows_gap=gap), file, is_marker
    if dumped.after:
        last = Stage(RESULT, read(dumped.after), call=RESULT, follows_gap=gaps[-1])
        yield last, dumped.after, True


def _pass_around(
    at: int, ordered: Sequence[names.StageName], paths: Sequence[tuple[Scope, ...]]
) -> str:
    """The step of the outer pipeline that is running at this file: the next of its own to end.

    The SPMD partitioner, for one, does its work and then runs a pipeline to clean up.
    """
    outer = paths[at][:-1]
    for later in range(at + 1, len(ordered) if outer else 0):
        if paths[later][: len(outer)] != outer:
            break
        if paths[later] == outer and ordered[later].before:
            return ordered[later].after
    return ""


def _warn(message: str) -> None:
    warnings.warn(message, HloWarning, stacklevel=3)
