"""The command line that opens a stage again."""

import os
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

from hloopt.driver import TRANSFORMS, Producer, Source, producer_for
from hloopt.text.writing import write_whole
from hloopt.trace import Stage
from hloopt.tui.model.version import Version


def command_line(version: Version, position: int) -> str:
    producer, source = version.producer, version.producer.source
    names_its_input = producer.compiles and source.is_folder
    if version.fork is not None and position > version.fork:
        producer = _replay(version, version.fork, position)
    elif not names_its_input:
        producer = producer.with_source(source.at(position))
    elif position < len(version.trace) - 1 or version.fork is not None:
        producer = _replay(version, position, position)
    else:
        producer = producer.with_source(source.at(source.stage or 0))
    return shlex.join(["hloopt", "tui", *producer.arguments()])


def _replay(version: Version, fork: int, position: int) -> Producer:
    """The passes that changed something, from the last stage that passes did not make."""
    producer, trace, source = version.producer, version.trace, version.producer.source
    first = 0 if producer.compiles else fork
    fixed = (at for at in range(position, first, -1) if _is_given(trace[at]))
    root = next(fixed, first)
    stages = trace[root + 1 : position + 1]
    passes = ",".join(each.call for each in stages if each.call and (each.changed or each.error))
    if root > first:
        source = Source(str(keep(trace[root])), "last")
    elif source.is_folder:
        source = source.at(source.stage or 0 if producer.compiles else root)
    else:
        source = source.at("last")
    settings = replace(producer.settings.running(passes), platform=TRANSFORMS)
    return producer_for(source, settings, "hloopt")


def _is_given(stage: Stage) -> bool:
    return stage.seconds is None and stage.changed


def keep(stage: Stage) -> Path:
    """Write a stage to a temporary file, which outlives the program."""
    text = stage.contents.module.to_text(large_constants=True)
    descriptor, name = tempfile.mkstemp(".hlo", "hloopt-")
    os.close(descriptor)
    write_whole(Path(name), text)
    return Path(name)
