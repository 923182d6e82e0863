"""List the modules of a dump folder, and why a function was compiled more than once.

Each module is compared with the previous one of its name. The arguments' shapes, types, shardings,
layouts and donation come first. If those are the same, it compares the constants, the body and
XLA's options. The other commands take an id from this list as --module.

Given a profile, it lists the programs that ran, the longest first.

examples:
  hloopt ls xla_dump/
  hloopt ls xla_dump/ --recompiled --json
"""

import argparse
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hloopt.analysis.cost import first_few
from hloopt.cli.output import print_json, print_notes, print_report_table
from hloopt.driver import Source
from hloopt.dumping.profiles.programs import Profile
from hloopt.export.units import seconds_text
from hloopt.ir import counted
from hloopt.tools.profiled_programs import list_programs
from hloopt.tools.recompiles import ListedModule, list_compilations
from hloopt.tools.tables import Column, Table, TableRow, line_shortener

_WIDEST_SIGNATURE = 72


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="a dump folder of XLA's or hloopt's, or a profile")
    add("--module", metavar="NAME", help="only the modules of this name")
    add("--recompiled", action="store_true", help="only the functions compiled more than once")
    add("--json", action="store_true", help="print the rows as JSON, with whole signatures")


def run(arguments: argparse.Namespace) -> int:
    if (source := Source(arguments.folder)).is_profile and (profile := source.read_profile()):
        return _list_profile(profile, arguments)
    rows = list_compilations(Path(arguments.folder), arguments.module)
    # Largest first, or the many single ops that run outside jit would hide the user's step.
    counts = Counter(row.name for row in sorted(rows, key=lambda row: -row.file_bytes))
    if arguments.recompiled:
        rows = [row for row in rows if counts[row.name] > 1]
    advice = {cause: cause.advice for row in rows for cause in row.causes}
    if arguments.json:
        print_json({"rows": [row.as_json() for row in rows], "advice": advice})
        return 0
    print_report_table(_table(rows, counts))
    if advice:
        print()
    print_notes([f"[{cause}] {text}" for cause, text in advice.items()])
    return 0


def _list_profile(profile: Profile, arguments: argparse.Namespace) -> int:
    rows = list_programs(profile, arguments.module)
    counts = Counter(row["name"] for row in rows)
    rows = [row for row in rows if counts[row["name"]] > 1 or not arguments.recompiled]
    if arguments.json:
        print_json({"rows": rows, "advice": {}})
        return 0
    cells = [
        [
            "" if row["id"] is None else str(row["id"]),
            row["name"],
            seconds_text(row["seconds"]),
            str(row["devices"]),
            _short(row["signature"]),
        ]
        for row in rows
    ]
    numbers = Column("in all runs", "number"), Column("devices", "number")
    columns = [Column("id", "number"), Column("name"), *numbers, Column("signature")]
    headline = f"{counted(counts.total(), 'program')} ran; {_repeated(counts)}"
    print_report_table(Table(headline, columns, [*map(TableRow, cells)]).without_empty_columns())
    if counts.total() > len(counts):
        print_notes(["only the dump that --xla_dump_to writes tells why one was compiled again"])
    return 0


def _repeated(counts: Counter[str]) -> str:
    """In the order of `counts`."""
    if repeated := [f"{name} ({count:,} times)" for name, count in counts.items() if count > 1]:
        return f"compiled more than once: {first_few(repeated)}"
    return "no function was compiled twice"


def _table(rows: Sequence[ListedModule], counts: Counter[str]) -> Table:
    """A change has a line of its own, since it is long."""
    modules = counted(counts.total(), "module")
    shorten = line_shortener(str(row.traced_at) for row in rows if row.traced_at)

    def cells(row: ListedModule) -> list[str]:
        traced_at = shorten(str(row.traced_at)) if row.traced_at else ""
        return [str(row.id), row.name, str(row.stages or ""), traced_at, _short(row.signature)]

    columns = [Column("id", "number"), Column("name"), Column("stages", "number")]
    return Table(
        f"{modules}; {_repeated(counts)}",
        [*columns, Column("traced at", "line"), Column("signature")],
        [TableRow(cells(row), remark=row.error or (row.change and _remark(row))) for row in rows],
    ).without_empty_columns()


def _short(signature: str | None) -> str:
    return textwrap.shorten(signature or "", _WIDEST_SIGNATURE, placeholder=" ...")


def _remark(row: ListedModule) -> str:
    return f"[{', '.join(row.causes)}] Compared with module {row.previous}: {row.change}"
